"""Reads the text of a message or a result, from a string or a list of typed parts."""

import re
from typing import Any

from perturb.schemas import jsontext
from perturb.schemas.analysis.results import is_error
from perturb.schemas.dialects.base import unsupported
from perturb.schemas.dialects.gaps import unreadable
from perturb.schemas.errors import RecordError

_TEXT_PARTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")
_MEDIA_PART = re.compile(r"(?:input_|output_)?(?:image|audio|video|file|document)(?:_url)?")
_MEDIA_PAYLOADS = ("source", "data", "image", "image_url", "file_id", "file_data", "input_audio")


def read_text(content: Any) -> str:
    if isinstance(content, str):
        return content
    if content is None:
        return ""
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if (text := part if isinstance(part, str) else part_text(part)) is None:
            kind = part.get("type") if isinstance(part, dict) else type(part).__name__
            text = unreadable(f"content of type {kind!r}")
        texts.append(text)
    return "\n".join(texts)


def part_text(part: Any) -> str | None:
    """The text of a text part, and None for anything else."""
    if not isinstance(part, dict) or part.get("type") not in _TEXT_PARTS:
        return None
    text = part.get("refusal" if part["type"] == "refusal" else "text")
    return text if isinstance(text, str) else None


def read_result(content: Any) -> str:
    """A result's text. Unlike a message, a result may be any JSON value."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and content:
        if media := next(filter(_is_media, content), None):
            return unreadable(f"a result of type {media['type']!r}")
        texts = [part_text(part) for part in content]
        if any(text is not None for text in texts):
            pairs = zip(content, texts, strict=True)
            return "\n".join(json_text(part) if text is None else text for part, text in pairs)
    return json_text(content)


def _is_media(part: Any) -> bool:
    # A directory listing may say `"type": "file"` too, but it carries no payload.
    return (
        isinstance(part, dict)
        and bool(_MEDIA_PART.fullmatch(str(part.get("type"))))
        and any(part.get(key) for key in _MEDIA_PAYLOADS)
    )


def as_error(text: str, repairs: set[str]) -> str:
    """A result that its source flags as failed. Rows have no such flag, so the text must say it."""
    if is_error(text):
        return text
    repairs.add("errors_marked")
    return f"Error: {text}" if text else "Error"


def optional_text(value: Any) -> str | None:
    """An id or a name, which some corpora store as a number."""
    if value is None or isinstance(value, str):
        return value or None
    if not isinstance(value, int | float):
        raise RecordError("bad_messages", "an id or a name is neither text nor a number")
    return jsontext.scalar_text(value)


def json_text(value: Any) -> str:
    try:
        return jsontext.dumps(value)
    except TypeError:
        raise unsupported("a value that is not JSON, such as bytes") from None
