"""The fields beside a dialogue: by dotted path for `--keep` and `--group-by`, and by meaning."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Any

from perturb.data import read_toml
from perturb.schemas import jsontext
from perturb.schemas.model import Source

MISSING: Any = object()
# What `--group-by` takes besides the fields of a record.
FIRST_REQUEST, SOURCE_ID = "first_request", "source_id"
LEXICON = read_toml("record_fields.toml")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
# `1,0` is a decimal, and `1,000` may be a thousand.
_DECIMAL_COMMA = re.compile(r"\s*[-+]?(?:\d+,(?!\d{3}\b)|0,)\d+\s*")
_DIGEST = "sha256:"
_DEEPEST = 4
_VALUES = {name: re.compile(pattern) for name, pattern in LEXICON["values"].items()}
_LONGEST_LABEL = 80


def first_request(source: Source) -> str | None:
    messages = (source.original or source.trajectory).messages
    return next((message.content for message in messages if message.role == "user"), None)


def look_up(value: Any, path: str) -> Any:
    """The value at a path such as `info.reward` or `turns.0.id`, or MISSING."""
    if isinstance(value, str):  # tables often store an object as JSON text
        value = jsontext.container(value)
    if isinstance(value, dict) and path in value:  # a key may hold a dot itself
        return value[path]
    key, dot, rest = path.partition(".")
    if isinstance(value, dict):
        inner = value.get(key, MISSING)
    elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
        inner = value[int(key)]
    else:
        return MISSING
    return look_up(inner, rest) if dot else inner


def matches(value: Any, wanted: str) -> bool:
    """Whether `value` is what a user means by the text `wanted`: `1` is also 1.0, 1,0 and true."""
    if value is None:
        return wanted.lower() in ("null", "none")
    text = jsontext.scalar_text(value)
    if text == wanted or (wanted.startswith(_DIGEST) and digest(text) == wanted):
        return True
    return (number := number_in(text)) is not None and number == number_in(wanted)


def digest(text: str) -> str:
    """A form of a wanted value that still `matches`, and can be stored."""
    return _DIGEST + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def number_in(text: str) -> Decimal | None:
    """The number that a cell spells. True is 1 and false is 0."""
    if (word := text.strip().lower()) in ("true", "false"):
        return Decimal(word == "true")
    with suppress(InvalidOperation):
        number = Decimal(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
        return number if number.is_finite() else None
    return None


def words_of(text: str) -> str:
    return " ".join(_WORD.findall(text)).lower()


def run_fields(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str, Any]]:
    """The path, meaning and value of each known field that describes the whole run."""
    for key, value in fields.items():
        meaning, is_holder = _meaning(key)
        if meaning:
            yield prefix + key, meaning, value
        if is_holder and prefix.count(".") < _DEEPEST:
            inner = jsontext.container(value) if isinstance(value, str) else value
            if isinstance(inner, dict) and not inner.keys() & {"tool", "tool_name", "tool_call_id"}:
                yield from run_fields(inner, f"{prefix}{key}.")


@lru_cache(maxsize=4096)
def _meaning(key: object) -> tuple[str | None, bool]:
    """A table's column may be a whole path, such as `info.reward`."""
    *outer, name = map(words_of, str(key).split("."))
    if not set(outer) <= set(LEXICON["holders"]):
        return None, False
    known = (kind for kind, pattern in LEXICON["names"].items() if re.fullmatch(pattern, name))
    return next(known, None), name in LEXICON["holders"]


def scalar_paths(record: Mapping[str, Any], depth: int = 2) -> Iterator[str]:
    """The paths that a user could filter or group by."""
    for key, value in record.items():
        if isinstance(value, dict):
            if depth > 1:
                yield from (f"{key}.{path}" for path in scalar_paths(value, depth - 1))
        elif not isinstance(value, list):
            yield key


def failed_by(fields: Mapping[str, Any]) -> str | None:
    """The path of the field by which a log says that its run failed, or None."""
    found = [*run_fields(fields), *_benchmark_verdicts(fields)]
    failing = [(path, meaning) for path, meaning, value in found if _is_failure(meaning, value)]
    # A run that was judged right may still have met a limit, or have some score of 0.
    if failing and any(m in ("verdict", "reward") and _truth(value) for _, m, value in found):
        failing = [one for one in failing if one[1] not in ("ending", "score")]
    return min((path for path, _ in failing), key=lambda path: path.count("."), default=None)


def _benchmark_verdicts(fields: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Verdicts under names that mean something else in other logs."""
    if "exit_status" in fields and isinstance(fields.get("target"), bool):  # SWE-agent's datasets
        yield "target", "verdict", fields["target"]
    if "epoch" in fields and isinstance(scores := fields.get("scores"), dict):
        # Inspect's scorers have any name. One of several that gives 0 may count something bad.
        for value in scores.values():
            if value in ("I", "N") or all(_truth(one) is False for one in scores.values()):
                yield "scores", "verdict", value


def _is_failure(meaning: str, value: Any) -> bool:
    if meaning == "error":
        return _is_error(value)
    if isinstance(value, dict):
        value = value.get("value")
    if not isinstance(value, str | int | float) or len(text := str(value)) > _LONGEST_LABEL:
        return False
    match meaning:
        case "verdict" | "score":  # below 0, a score is on some other scale
            return _truth(value) is False
        case "reward":
            return _truth(value) is False or (number_in(text) or 0) < 0
        case "status":
            return bool(_VALUES["failed"].fullmatch(words_of(text)))
        case "ending":
            return bool(_VALUES["cut_short"].search(words_of(text)))
    return False


def _is_error(value: Any) -> bool:
    """A flag that is set, or a message. Any other number is a count or a measurement."""
    if isinstance(value, dict):
        return any(isinstance(one, str) and _is_error(one) for one in value.values())
    if not isinstance(value, str) or number_in(value) is not None:
        return _truth(value) is True
    head = value[:_LONGEST_LABEL]
    is_blank = _VALUES["nothing"].fullmatch(words_of(head)) and head.isascii()
    return not is_blank and _truth(head) is not False


def _truth(value: Any) -> bool | None:
    """True for 1 and its like, False for 0 and its like, and None for all else."""
    if not isinstance(value, str | int | float):
        return None
    text = jsontext.scalar_text(value)[:_LONGEST_LABEL].strip().lower()
    if (number := number_in(text)) is not None:
        return bool(number) if number in (0, 1) else None
    if _VALUES["no"].fullmatch(text):
        return False
    return True if _VALUES["yes"].fullmatch(text) else None
