"""Asks an OpenAI-compatible server for completions, and words its failures.

The `openai` library retries and waits. It is slow to import, so import this module late.
"""

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
import openai
from msgspec import Struct
from openai.lib import rate_limit_retry_budget

from perturb.pipeline.models.endpoint.address import RESPONSES, ApiKey, beside
from perturb.pipeline.models.endpoint.connection import Connection, OversizedReply
from perturb.pipeline.models.endpoint.context_window import Window
from perturb.pipeline.models.endpoint.replies import Body, Completion, Rejection
from perturb.pipeline.models.endpoint.responses import as_request
from perturb.pipeline.text import printable
from perturb.schemas.errors import PerturbError, UsageError

BAD_REQUEST = (400, 413, 422)
_RETRIES = 5
_RATE_LIMIT_SECONDS = 600
_RATE_LIMIT_RETRIES = 100
_NO_CREDIT = re.compile("insufficient_quota|insufficient balance|credit balance", re.IGNORECASE)
_OPTIONAL_FIELDS = ("max_tokens", "temperature", "top_p", "seed", "reasoning_content", "include")
_OWN_FIELDS = ("model", "messages", "input", "tools", "stream")
_WANTS_RESPONSES = re.compile(
    r"/responses|responses (?:api|endpoint)|with reasoning", re.IGNORECASE
)
_LEAST_LIMIT = 16  # the Responses API takes no lower one
_MOST_QUOTED = 200
_MOST_LISTED = 8

Item = TypeVar("Item")
Result = TypeVar("Result")


class Caller(Struct, frozen=True, kw_only=True):
    """How messages name the server and its flags, and the statuses that can reject one request."""

    server: str
    url_flag: str
    model_flag: str
    timeout_flag: str
    most_megabytes: int
    rejecting: tuple[int, ...] = BAD_REQUEST
    needs_limit: bool = False  # a refused `max_tokens` goes under its newer name


class ChatClient:
    """`url` comes from `completions_url`, and `trial` is a harmless request. Threads may share it.

    Requests and replies are chat completions, also where the server wants the Responses API.
    `request_options` go into every request, and one that is None takes that field out.
    `unsupported` names the fields of ours that the server refuses. With no `model`, it asks the
    server for its only one.
    """

    def __init__(
        self,
        caller: Caller,
        url: str,
        model: str | None,
        timeout: float,
        trial: Body,
        request_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._caller, self._url, self._timeout, self._trial = caller, url, timeout, trial
        self._options = dict(request_options or {})
        if taken := [name for name in _OWN_FIELDS if self._options.get(name)]:
            raise UsageError(f"--request-option cannot set {taken[0]}")
        self.model, self.key = model or "", ApiKey()
        self.unsupported: frozenset[str] = frozenset()
        self._window = Window(self._prompt_tokens, trial)
        self._checking = threading.Lock()
        self._openai = openai.OpenAI(
            base_url=url,
            api_key="unused",  # only the connection holds the key, so the library cannot log it
            max_retries=_RETRIES,
            http_client=Connection(self.key.headers(url), timeout, caller.most_megabytes),
        )
        self.model = model or self._only_model()

    def close(self) -> None:
        self._openai.close()

    def complete(self, body: Body) -> Completion | Rejection:
        manner, response = (self._url, self.unsupported), self._post(body)
        answer = response.extensions["answer"]
        if isinstance(answer, Completion):
            if self._window.has_cut(body, answer):
                raise self.error(
                    f"cut a prompt to {answer.prompt_tokens:,} tokens, so the model saw only part "
                    "of it; give the server a longer context (for Ollama, start it with "
                    "OLLAMA_CONTEXT_LENGTH=32768 or more, or set num_ctx in the Modelfile)"
                )
            return answer
        if not isinstance(answer, Rejection) or not (
            answer.status in (200, *self._caller.rejecting) or _wants_responses(response)
        ):
            raise self._failure(response)
        if answer.cause != "content_filter":
            self.check()  # tells a request that the server declines from a server that is broken
        return answer if manner == (self._url, self.unsupported) else self.complete(body)

    def check(self) -> None:
        """Raise unless the trial is answered. Learns which API and fields the server takes."""
        with self._checking:
            while isinstance((response := self._post(self._trial)).extensions["answer"], Rejection):
                named = {name for name in _OPTIONAL_FIELDS if name in response.text}
                named = {name for name in named if f'"{name}"'.encode() in response.request.content}
                if _wants_responses(response) and not self._uses_responses:
                    self._turn_to_responses(response)
                elif response.status_code in BAD_REQUEST and not named <= self.unsupported:
                    self.unsupported |= named
                else:
                    break
            if not isinstance(response.extensions["answer"], Completion):
                raise self._failure(response)

    def _only_model(self) -> str:
        response = self._send(self._openai.get, beside(self._url, "/models"))
        if response.status_code not in (200, 404, 405, *BAD_REQUEST):
            raise self._failure(response)
        try:
            names = [str(model["id"]) for model in response.json()["data"]]
        except (ValueError, RecursionError, LookupError, TypeError):
            names = []
        if len(names) == 1:
            return names[0]
        if not names:
            raise self.error("lists no model; give --model, and check the URL's path", UsageError)
        listed = printable(self.key.scrub(", ".join(names[:_MOST_LISTED])))
        more = ", ..." * (len(names) > _MOST_LISTED)
        raise self.error(f"lists {len(names)} models ({listed}{more}); give --model", UsageError)

    def quoted(self, body: str) -> str:
        return printable(self.key.scrub(body.replace("\\/", "/"))[:_MOST_QUOTED]) or "an empty body"

    def error(self, problem: str, kind: type[PerturbError] = PerturbError) -> PerturbError:
        return kind(f"{self._caller.server} at {urlsplit(self._url).netloc} {problem}")

    @property
    def _uses_responses(self) -> bool:
        return self._url == beside(self._url, RESPONSES)

    def _turn_to_responses(self, refusal: httpx2.Response) -> None:
        self._url, self.unsupported = beside(self._url, RESPONSES), frozenset()
        if self._post(self._trial).status_code in (404, 405):
            raise self.error(
                f"has no {RESPONSES}, and refuses chat completions: {self.quoted(refusal.text)}; "
                """--request-option 'reasoning_effort="none"' turns reasoning off"""
            )

    def _prompt_tokens(self, body: Body) -> int:
        answer = self._post(body | {"max_tokens": _LEAST_LIMIT}).extensions["answer"]
        return answer.prompt_tokens if isinstance(answer, Completion) else 0

    def _fields(self, body: Body, url: str) -> Body:
        removed = {name for name, value in self._options.items() if value is None}
        left_out = self.unsupported | removed
        fields = _without(body, left_out) | {"model": self.model}
        if self._caller.needs_limit and "max_tokens" in body.keys() & self.unsupported - removed:
            fields["max_completion_tokens"] = body["max_tokens"]
        fields["messages"] = [_without(turn, left_out) for turn in body["messages"]]
        fields |= _without(self._options, removed)
        if url == beside(url, RESPONSES):
            fields = as_request(fields)
        return _without(fields, removed | (self.unsupported - self._options.keys()))

    def _post(self, body: Body) -> httpx2.Response:
        url = self._url  # another thread may change it
        fields = self._fields(body, url)
        response = self._send(self._openai.post, url, body=fields)
        has_tried = response.request.headers.get("x-stainless-retry-count") == str(_RETRIES)
        if response.status_code != 429 or not has_tried or _NO_CREDIT.search(response.text):
            return response
        # A limit for each minute outlasts the usual retries, which suit an outage.
        patiently = {"max_retries": _RATE_LIMIT_RETRIES}
        return self._send(self._openai.post, url, body=fields, options=patiently)

    def _send(self, method: Callable[..., Any], url: str, **options: Any) -> httpx2.Response:
        """The last answer, whatever its status."""
        try:
            with rate_limit_retry_budget(_RATE_LIMIT_SECONDS):
                response: httpx2.Response = method(url, cast_to=httpx2.Response, **options)
            return response
        except openai.APIStatusError as error:
            return error.response
        except OversizedReply:
            problem = f"sent more than {self._caller.most_megabytes} MB for one reply"
        except openai.APITimeoutError:
            problem = f"did not answer within {self._caller.timeout_flag} {self._timeout:g}"
        except openai.APIConnectionError as error:
            cause: BaseException = error
            while cause.__context__:
                cause = cause.__context__
            # Not the error's text, which can hold the URL or bytes that the server sent.
            problem = f"cannot be reached: {getattr(cause, 'strerror', '') or type(cause).__name__}"
        raise self.error(problem)

    def _failure(self, response: httpx2.Response) -> PerturbError:
        if not isinstance(answer := response.extensions["answer"], Rejection):
            return self.error(f"sent no chat completion: {self.quoted(response.text)}")
        status, caller = answer.status, self._caller
        said = f"answered {status}"
        if status in (401, 403):  # such a body tends to quote the key
            if self.key.headers(self._url):
                return self.error(f"{said}; check the key in {self.key.variable}")
            return self.error(f"{said}; put its key in PERTURB_API_KEY")
        if 300 <= status < 400:
            return self.error(f"{said}, a redirect; give the final address as {caller.url_flag}")
        if status in BAD_REQUEST and (given := [k for k in self._options if k in answer.body]):
            said += f" (check --request-option {given[0]})"
        elif self.model and status in (404, *BAD_REQUEST):
            said += f" (check {caller.model_flag} {self.model!r} and the URL's path)"
        if (wait := response.headers.get("Retry-After", "")).isdecimal():
            said += f", asking for a wait of {float(wait):,.0f} s"
        retries = int(response.request.headers.get("x-stainless-retry-count", 0))
        attempts = f" ({retries + 1} attempts)" if retries else ""
        return self.error(f"{said}: {self.quoted(answer.body)}{attempts}")


def _wants_responses(response: httpx2.Response) -> bool:
    """OpenAI's reasoning models take tools only there."""
    return response.status_code in (400, 404) and bool(_WANTS_RESPONSES.search(response.text))


def _without(fields: Body, names: Set[str]) -> Body:
    return {name: value for name, value in fields.items() if name not in names}


def side_by_side(
    ask: Callable[[Item], Result], items: Sequence[Item], concurrency: int
) -> Iterator[tuple[int, Result]]:
    """Each item's index and result, as they come. The first error ends it."""
    # Unlike an executor, this pool is left without waiting for threads that are backing off.
    with ThreadPool(max(1, min(concurrency, len(items)))) as pool:
        yield from pool.imap_unordered(lambda at: (at, ask(items[at])), range(len(items)))
