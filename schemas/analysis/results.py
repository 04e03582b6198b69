"""What tool results look like: whether one is an error, and how a row's tools write theirs."""

import json
import re
from typing import Any

from msgspec import Struct

from perturb.schemas import jsontext
from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.caching import cached_on_object
from perturb.schemas.model import Trajectory

_FIRST_KEY = re.compile(r'[\s\[]*\{(\n[ \t]*)?"(?:[^"\\]|\\.)*":( ?)\S')
_ERROR_KEY = re.compile(r'"(?:error|errors|isError|is_error|success|ok|status)"')
# Such JSON may be cut off, or spelt as Python prints it, and so cannot be parsed.
_EMPTY_ERROR = re.compile(
    r"""(?i)\W{1,3}\w+["']\s*:\s*(?:""|''|null|none|false|0|\[\]|\{\})\s*(?:[,}]|\Z)"""
)
# How a shell, the operating system or a file editor opens a failure.
_LOCAL_ERROR = re.compile(
    r"""(?ix)\[errno|E(?:NOENT|ACCES|AGAIN|BUSY|EXIST|PERM|ISDIR|NOSPC|MFILE|TIMEDOUT):
    |exit\ (?:code|status):?\ [1-9]|command\ (?:failed|timed)
    |(?:\S{1,80}:\ (?:[^:\n]{1,120}:\ ){0,2})?
     (?:command\ not\ found|no\ such\ file|permission\ denied)
    |no\ replacement\ was|string\ to\ replace\ not|file\ does\ not\ exist
    |file\ has\ (?:not\ been\ read|been\ modified\ since)"""
)
_LONGEST_ERROR = 4000
_SECONDS = {"ms": 0.001, "milli": 0.001, "m": 60, "min": 60, "分钟": 60}
_SECONDS |= {"h": 3600, "hour": 3600, "小时": 3600}
_ESCAPED = re.compile(r"\\u[0-9a-fA-F]{4}")


def is_error(result: str) -> bool:
    if pattern("error_text").match(result) and not _EMPTY_ERROR.match(result):
        return True
    if _LOCAL_ERROR.match(result):
        return True
    may_be_one = len(result) < _LONGEST_ERROR and _ERROR_KEY.search(result)
    parsed = jsontext.container(result) if may_be_one else None
    if not isinstance(parsed, dict):
        return False
    return bool(
        any(parsed.get(key) for key in ("error", "errors", "isError", "is_error"))
        or any(parsed.get(key) is False for key in ("success", "ok"))
        or pattern("failed_status").match(str(parsed.get("status")))
    )


def stated_wait(error: str) -> float:
    """The longest wait that `error` names, in seconds."""
    waits = pattern("stated_wait").finditer(error)
    return max((float(w["count"]) * _SECONDS.get(w["unit"].lower(), 1) for w in waits), default=0)


def may_have_failed(result: str) -> bool:
    """Whether a result that is no plain error still hints that the call did not do its job."""
    parsed = jsontext.container(result)
    if parsed is None:
        return bool(pattern("setback").search(result))
    texts = (value for value in jsontext.scalars(parsed) if isinstance(value, str))
    has_false_flag = isinstance(parsed, dict) and any(value is False for value in parsed.values())
    return has_false_flag or any(map(pattern("setback").search, texts))


class Spacing(Struct, frozen=True):
    spaced: bool = True
    indent: int | None = None
    ascii_only: bool = False

    def dumps(self, value: Any) -> str:
        space = " " if self.spaced else ""
        separators = ("," if self.indent else f",{space}", f":{space}")
        return json.dumps(
            value, separators=separators, indent=self.indent, ensure_ascii=self.ascii_only
        )


def spacing_of(result: str) -> Spacing | None:
    """The spacing of a result that opens with a JSON object, alone or in a list."""
    match = _FIRST_KEY.match(result)
    if not match:
        return None
    indent = re.search(r"\n([ \t]+)", result) if match[1] else None
    ascii_only = result.isascii() and bool(_ESCAPED.search(result))
    return Spacing(bool(match[2]), len(indent[1]) if indent else None, ascii_only)


class ResultStyle(Struct, frozen=True):
    """`spacing` is None where no result is a JSON object. `error` is the row's own first one."""

    spacing: Spacing | None
    has_results: bool
    error: str
    error_prefix: str | None
    error_object: dict[str, Any] | None

    def dumps(self, value: Any, like: str = "") -> str:
        """JSON spaced like the result `like`, or else like the row's others."""
        return (spacing_of(like) or self.spacing or Spacing()).dumps(value)


@cached_on_object
def result_style(trajectory: Trajectory) -> ResultStyle:
    injected = trajectory.failed_results
    return style_of([s.result for s in trajectory.steps if s.result and s.answer not in injected])


def style_of(results: list[str]) -> ResultStyle:
    error = next(filter(is_error, results), "")
    prefix, parsed = pattern("error_prefix").match(error), jsontext.container(error)
    return ResultStyle(
        spacing=next(filter(None, map(spacing_of, results)), None),
        has_results=any(results),
        error=error,
        error_prefix=prefix[0] if prefix else None,
        error_object=parsed if isinstance(parsed, dict) else None,
    )
