"""Learns how a corpus wraps its own errors, so that injected ones can be wrapped alike."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from perturb.schemas import jsontext
from perturb.schemas.analysis.habits import language_of
from perturb.schemas.analysis.results import Spacing, result_style, spacing_of
from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.model import Trajectory

_MESSAGE_KEYS = ("message", "error_message", "errmsg", "msg", "detail", "error", "errors", "reason")
_CODE_KEYS = ("code", "error_code", "errcode", "error", "type")
_FLAG_KEYS = ("status", "success", "ok", "error", "isError", "is_error")
_STATUS = "\0status"
_MOST_TOOLS = 1000


class ErrorEnvelope(Struct, frozen=True):
    """`template` has the slots {message}, {status}, and {code} or {CODE}."""

    template: str
    language: str = "en"


def envelope_of(error: str) -> ErrorEnvelope | None:
    """The wrapping of `error`, with nothing left of its own incident."""
    parsed = jsontext.container(error)
    language = "zh" if language_of(jsontext.dumps(parsed or error)) == "zh" else "en"
    if isinstance(parsed, dict):
        text = (spacing_of(error) or Spacing()).dumps(_blanked(parsed))
        return ErrorEnvelope(text.replace(jsontext.dumps(_STATUS), "{status}"), language)
    prefix = pattern("error_prefix").match(error)
    return ErrorEnvelope(prefix[0] + "{message}", language) if prefix else None


def learn_envelopes(rows: Iterable[Trajectory]) -> dict[str, ErrorEnvelope]:
    """For each tool, the commonest envelope in the rows that list it: they share a backend."""
    seen: dict[str, Counter[ErrorEnvelope]] = defaultdict(Counter)
    for row in rows:
        if envelope := envelope_of(result_style(row).error):
            for tool in row.tools:
                seen[tool.name][envelope] += 1
    return {name: seen[name].most_common(1)[0][0] for name in list(seen)[:_MOST_TOOLS]}


def _blanked(error: dict[str, Any]) -> dict[str, Any]:
    holders = (
        key for kind in (dict, str, list) for key in _MESSAGE_KEYS if type(error.get(key)) is kind
    )
    holder = next(holders, None)
    blank: dict[str, Any] = {}
    for key, value in error.items():
        if key == holder:
            blank[key] = _blanked_message(value)
        elif key in (*_CODE_KEYS, "status", "status_code") and type(value) is int:
            blank[key] = _STATUS
        elif key in (*_CODE_KEYS, "status") and type(value) is str and value.isdigit():
            blank[key] = "{status}"
        elif key in _CODE_KEYS and type(value) is str and value != "error":
            blank[key] = "{CODE}" if value.isupper() else "{code}"
        elif key in (*_FLAG_KEYS, "type") and isinstance(value, str | bool):
            blank[key] = re.split(r"\W", value)[0] if isinstance(value, str) else value
    return blank if holder else blank | {"message": "{message}"}


def _blanked_message(value: Any) -> Any:
    if isinstance(value, list):
        return [_blanked_message(value[0] if value else "")]
    return _blanked(value) if isinstance(value, dict) else "{message}"
