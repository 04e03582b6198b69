"""Reads a server's answer, whose status of 200 does not yet say that the model replied."""

import json
import re
from typing import Any

import msgspec
from msgspec import Struct

from perturb.pipeline.models.endpoint.responses import as_completion
from perturb.pipeline.models.turns import Cause
from perturb.schemas.dialects.cut_replies import is_limit

Body = dict[str, Any]  # of a request, without the model

UNPARSED_CALL = re.compile(
    r"tool_use_failed|malformed_function_call"
    r"|(?:failed to parse|error parsing) (?:the )?(?:tool|function).?call",
    re.IGNORECASE,
)
# Any other end, such as `error`, `abort` or `incomplete`, leaves the reply in doubt.
_WHOLE = re.compile(
    r"(?:stop|end|eos|tool_|function_call|complete|finish|success|normal|null|none)\w*|", re.I
)
_FILTER = re.compile(
    r"content.?filter|polic(?:y_viol|yviol)|_policy|invalid_prompt|moderation|guardrail"
    r"|^(?:safety|sensitive|refusal|recitation|prohibited_content|blocklist|spii)$",
    re.IGNORECASE,
)


class Completion(Struct, frozen=True):
    """`message` has every field that the server sent. `prompt_tokens` is 0 if it gave no count."""

    message: dict[str, Any]
    finish_reason: str | None = None
    prompt_tokens: int = 0
    is_from_ollama: bool = False


class Rejection(Struct, frozen=True):
    """A server that works would not answer this one request. `body` may hold the key.

    `cause` is set if the fault is the server's, and not the request's or the model's.
    """

    status: int
    body: str
    cause: Cause | None = None


def read_answer(status: int, text: str) -> Completion | Rejection | None:
    """None for a 200 that holds neither a reply nor an error."""
    if status != 200:
        return Rejection(status, text, _cause(text, is_server_fault=status >= 500))
    try:
        # The lenient parser, since a reply that is cut short may end in half a character.
        body = json.loads(text)
        if not (error := body.get("error") or (body.get("object") == "error" and body)):
            body = body if "choices" in body else as_completion(body)
            choice = body["choices"][0]
            reason = str(choice.get("finish_reason") or "")
            is_whole = is_limit(reason) or _WHOLE.fullmatch(reason)
            if not (error := choice.get("error")) and not is_whole:
                return Rejection(200, f"the reply ended in {reason}", _cause(reason))
        if error:
            said = json.dumps(error, ensure_ascii=False)
            return Rejection(200, said, _cause(said))
        counted = {
            "prompt_tokens": _prompt_tokens(body.get("usage")),
            "is_from_ollama": body.get("system_fingerprint") == "fp_ollama",
        }
        return msgspec.convert(choice | counted, Completion)
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return None


def _cause(said: str, is_server_fault: bool = True) -> Cause | None:
    if UNPARSED_CALL.search(said):
        return None
    if _FILTER.search(said):
        return "content_filter"
    return "server_error" if is_server_fault else None


def _prompt_tokens(usage: Any) -> int:
    try:
        total = int(usage["prompt_tokens"])
        details = usage.get("prompt_tokens_details") or {}
        cached = int(details.get("cached_tokens") or usage.get("cache_read_input_tokens") or 0)
    except (ValueError, OverflowError, LookupError, TypeError, AttributeError):
        return 0
    return total + cached if cached > total else total  # some servers count the two apart
