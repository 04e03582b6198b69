"""Other ways to write an argument: as a person gives it, and as a strict server wants it."""

import re
from datetime import date
from typing import Any, Literal, NamedTuple

from perturb.schemas.analysis.arguments import schema_at
from perturb.schemas.analysis.names import name_words, plural
from perturb.schemas.analysis.purpose import is_read_only, works_locally
from perturb.schemas.analysis.vocabulary import word_set
from perturb.schemas.model import Tool, ToolCall
from perturb.transforms.language.dates import date_pattern
from perturb.transforms.language.phrases import is_quotable, phrase_table

Kind = Literal[
    "value", "upper", "lower", "prefix", "date", "mask", "choice", "limit", "missing", "path"
]

_KEY = re.compile(r"(?=.*\d)[#A-Za-z0-9][A-Za-z0-9_-]{2,30}|[A-Z]{3,5}|[\w.]+@[\w.]+", re.ASCII)
_NAME = re.compile(r"[A-Z][a-z]{2,}(?: [A-Z][a-z]+){0,2}")
_PREFIXED = re.compile(r"(?:#|[A-Z]{1,4}[-_]?(?=\d+\Z))(.{3,})")
_PLAIN_KEYS = {"type", "title", "description"}
_PHONE = re.compile(r"(\d{3})-(\d{3})-(\d{4})")


class Mend(NamedTuple):
    """A server refuses `old` for `parameter`, and wants `new`. `old` is None if it was left out."""

    parameter: str
    old: Any
    new: Any
    kind: Kind = "value"
    choices: tuple[str, ...] = ()

    def applied(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments | {self.parameter: self.new}

    def undone(self, arguments: dict[str, Any]) -> dict[str, Any]:
        sent = arguments | {self.parameter: self.old}
        return {k: v for k, v in sent.items() if k != self.parameter or v is not None}

    def admits(self, value: Any) -> bool:
        """Whether a server that asks for this would take `value` too. None is no value."""
        text, new = str(value), str(self.new)
        if value in (None, self.old, self.new):
            return bool(value != self.old)
        return {
            "value": False,  # "Expected 'Italian'" rules out "Chinese"
            "upper": text == text.upper(),
            "lower": text == text.lower(),
            "prefix": text.startswith(new.removesuffix(str(self.old))),
            "date": bool(date_pattern(text)),
            "mask": re.sub(r"\d", "X", text) == re.sub(r"\d", "X", new),
            "limit": type(value) is type(self.new) is int and value <= self.new,
            "path": text.startswith("/"),
        }.get(self.kind, True)


def looser_forms(tool: Tool, call: ToolCall) -> list[Mend]:
    """How a person might write the values of `call`. Each mend's `new` is the call's own."""
    found = []
    for name, value in call.arguments.items():
        members = schema_at(tool, (name,)).get("enum")
        forms: list[tuple[str, Kind]] = []
        if not isinstance(value, str) or not is_quotable(name, value):
            continue
        if isinstance(members, list):
            choices = tuple(map(str, members))
            spellings = (" ".join(name_words(value)), "-".join(name_words(value)))
            found += [
                Mend(name, s, value, "choice", choices) for s in spellings if s not in choices
            ]
        elif date_pattern(value):
            day = date.fromisoformat(value)
            forms = [(f"{day.month:02}/{day.day:02}/{day.year}", "date")]
        elif works_locally(tool):
            is_path = re.fullmatch(r"(?:/[\w.-]+){2,}", value)
            forms = [(value.split("/", 2)[2], "path")] if is_path else []
        elif phone := _PHONE.fullmatch(value):
            forms = [(phone.expand(form), "mask") for form in (r"\1\2\3", r"(\1) \2-\3")]
        elif _is_key(tool, call, name):
            forms = _written_by_hand(value)
        found += [Mend(name, old, value, kind) for old, kind in forms]
    return [mend for mend in found if mend.old and mend.old != mend.new]


def stricter_forms(tool: Tool, call: ToolCall) -> list[Mend]:
    """How a server might want the keys in `call`. Each mend's `old` is the call's own."""
    found = []
    for name, value in call.arguments.items():
        schema = schema_at(tool, (name,))
        is_open = schema.get("type") == "string" and schema.keys() <= _PLAIN_KEYS
        if not (is_open and _is_key(tool, call, name) and value.isalnum()):
            continue
        thing = next((w for w in name_words(name) if w not in word_set("tools", "keys")), "id")
        prefixes = [f"{thing}:", f"{plural(thing)}/"] * (thing != "name")
        prefixes += [f"{thing[:3].upper()}-", f"{thing[:3]}_"] * (not value.isalpha())
        found += [Mend(name, value, prefix + value, "prefix") for prefix in prefixes]
        found += [
            Mend(name, value, value.upper(), "upper"),
            Mend(name, value, value.lower(), "lower"),
        ]
    return [mend for mend in found if mend.old != mend.new]


def free_choices(tool: Tool, call: ToolCall) -> list[Mend]:
    """For values that the agent may have chosen itself: a larger page, or no setting at all."""
    found = []
    for name, value in call.arguments.items():
        schema, words = schema_at(tool, (name,)), set(name_words(name))
        if type(value) is int and 1 < value < 100 and words & {*phrase_table("limits").split()}:
            found.append(Mend(name, 50 if value < 25 else 100, value, "limit"))
        is_setting = value == schema.get("default") or name in phrase_table("settings").split()
        if schema and is_setting and name not in tool.required and is_quotable(name, value):
            found.append(Mend(name, None, value, "missing"))
    return found


def _is_key(tool: Tool, call: ToolCall, parameter: str) -> bool:
    """Whether a server would match the value against its records. Free text has no right form."""
    value, words = call.arguments[parameter], name_words(parameter)
    is_text = not word_set("tools", "free_text").isdisjoint(words) or not words
    if not isinstance(value, str) or is_text or words[-1] in phrase_table("searched_by").split():
        return False
    is_name = _NAME.fullmatch(value) and is_read_only(tool, call) and "name" not in words[1:]
    is_code = _KEY.fullmatch(value) and not date_pattern(value)
    return bool(is_name or is_code) and is_quotable(parameter, value)


def _written_by_hand(key: str) -> list[tuple[str, Kind]]:
    forms: list[tuple[str, Kind]] = [(key.lower(), "upper" if key.isupper() else "value")]
    if key.islower():
        forms.append((key.capitalize(), "lower"))
    if bare := _PREFIXED.fullmatch(key):
        forms += [(bare[1], "prefix")] * 2
    elif key.isdigit() and len(key) != 5:  # nobody groups the digits of a postcode
        forms += [(key[: len(key) // 2] + gap + key[len(key) // 2 :], "value") for gap in " -"]
    if parts := re.fullmatch(r"([A-Z]+)(\d+)", key):
        forms.append((f"{parts[1]}-{parts[2]}", "value"))
    return forms
