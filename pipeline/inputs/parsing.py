"""Parses one record, within the limits, forgiving what common writers get wrong."""

import gc
import json
import math
import re
from contextlib import suppress
from typing import Any

import msgspec

from perturb.pipeline.inputs.files import BLANK, MB, Limits, RawRecord
from perturb.schemas import jsontext
from perturb.schemas.errors import RecordError

_JOINED = "joined_records_split"
_PYTHON_LITERAL = re.compile(r"'|(?:True|False|None)\b")


def parse_record(raw: RawRecord, limits: Limits) -> tuple[Any, tuple[str, ...]]:
    """The record and the names of what was mended in it. Raises `RecordError`."""
    content = raw.content
    if raw.size > (len(content) if isinstance(content, bytes) else limits.max_record_bytes):
        detail = f"is past the limit of {limits.max_record_mb:g} MB; --max-record-mb raises it"
        raise RecordError("record_too_large", f"{raw.size / MB:.3g} MB {detail}")
    record, repairs = _parse(content, limits) if isinstance(content, bytes) else (content(), ())
    if isinstance(record, str) and (inner := jsontext.container(record)):
        record, repairs = inner, (*repairs, "record_decoded_twice")
    check_depth(record, limits)
    return record, repairs


def decoded(content: bytes, errors: str = "strict") -> str:
    try:
        return content.decode("utf-8-sig", errors)  # `cat` leaves a BOM in the middle of a file
    except UnicodeDecodeError as error:
        detail = f"byte {error.start + 1} is not UTF-8; save the file as UTF-8"
        raise RecordError("bad_encoding", detail) from None


def is_json(text: bytes) -> bool:
    with suppress(ValueError, RecursionError):
        return bool(msgspec.json.decode(text, type=msgspec.Raw))  # which builds no value
    try:
        return _JOINED not in _parse(text, Limits())[1]
    except RecordError as error:
        return error.kind != "bad_json"


def check_depth(value: Any, limits: Limits) -> None:
    """`value` must be plain JSON data."""
    level = [value]
    for _ in range(limits.max_depth):
        # This lists the items of all lists and dicts of one level at the speed of C.
        if not (level := gc.get_referents(*level)):
            return
    if any(isinstance(item, dict | list) for item in level):
        raise _too_deep(limits)


def _too_deep(limits: Limits) -> RecordError:
    detail = f"nesting is past the limit of {limits.max_depth} levels; --max-depth raises it"
    return RecordError("too_deep", detail)


def _parse(content: bytes, limits: Limits) -> tuple[Any, tuple[str, ...]]:
    with suppress(ValueError):
        return jsontext.loads(content), ()
    try:
        return _parse_leniently(decoded(content.strip(BLANK), "surrogatepass").removesuffix(","))
    except RecursionError:
        raise _too_deep(limits) from None
    except json.JSONDecodeError as error:
        raise RecordError("bad_json", _explain(error)) from None
    except ValueError:
        raise RecordError("bad_number", "a number is too large to be read") from None


def _parse_leniently(text: str) -> tuple[Any, tuple[str, ...]]:
    repairs: dict[str, None] = {}

    def constant(_: str) -> None:
        repairs["nan_read_as_null"] = None

    decoder = json.JSONDecoder(parse_constant=constant, parse_float=_finite)
    record, *more = _values(text, decoder) or [None]
    if more:
        record, repairs[_JOINED] = [record, *more], None
    written = json.dumps(record, ensure_ascii=False)
    if (paired := written.encode("utf-16", "surrogatepass").decode("utf-16", "replace")) != written:
        record, repairs["half_emoji_replaced"] = json.loads(paired), None
    return record, tuple(repairs)


def _values(text: str, decoder: json.JSONDecoder) -> list[Any]:
    """`cat` puts two objects on one line if the first file does not end in a line break."""
    values, position = list[Any](), 0
    while position < len(text):
        if values and text[position] != "{":
            raise json.JSONDecodeError("Extra data", text, position)
        value, end = decoder.raw_decode(text, position)
        values.append(value)
        position = len(text) - len(text[end:].lstrip("\ufeff \t\r\n"))
    return values


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _explain(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos :]
    if not rest or error.msg.startswith("Unterminated string"):
        return "the record is cut short, or a quote or bracket is not closed"
    is_after_comma = rest[0] in "]}" and error.doc[: error.pos].rstrip().endswith(",")
    if _PYTHON_LITERAL.match(rest):
        cause = "this is Python's notation and not JSON"
    elif rest.startswith(("//", "/*", "#")):
        cause = "JSON has no comments"
    elif is_after_comma or "trailing comma" in error.msg:  # Python 3.13 says so itself
        cause = "a comma before a closing bracket"
    else:
        cause = error.msg.removesuffix(" at").lower()
    line = f"line {error.lineno}, " if "\n" in error.doc else ""
    return f"{cause}, at {line}column {error.colno} of the record: {rest[:20]!r}"
