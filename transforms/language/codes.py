"""Finds enum and code values among a call's arguments, and respells their whole set."""

import re
from collections.abc import Callable
from random import Random
from typing import NamedTuple

from perturb.schemas import jsontext
from perturb.schemas.analysis.arguments import schema_at
from perturb.schemas.analysis.names import name_words
from perturb.schemas.jsontext import Path
from perturb.schemas.model import Step, Tool, Trajectory
from perturb.transforms.language.phrases import phrase_table

_CODE = re.compile(r"[A-Z]{1,5}|[a-z]{2,12}(?:[_-][a-z]{2,12})?")
_MEMBER = re.compile(r"[A-Za-z][A-Za-z0-9 _-]{0,30}")
_CONSTRAINTS = frozenset({"pattern", "format", "const", "maxLength", "minLength", "anyOf", "oneOf"})


class Code(NamedTuple):
    """`kind` is the same for parameters that take one set, as two currencies do."""

    path: Path
    value: str
    kind: tuple[str, ...]
    is_enum: bool

    @property
    def keys(self) -> tuple[str, ...]:
        return jsontext.keys_of(self.path)


def codes_in(tool: Tool, step: Step) -> list[Code]:
    """Enum members, and values such as `USD` under a parameter that takes codes."""
    found = []
    for path, value in jsontext.leaves(step.call.arguments):
        schema = schema_at(tool, path)
        if not isinstance(value, str) or not schema or _CONSTRAINTS.intersection(schema):
            continue
        words = name_words(jsontext.keys_of(path)[-1])
        if isinstance(members := schema.get("enum"), list):
            if all(isinstance(m, str) and _MEMBER.fullmatch(m) for m in members):
                found.append(Code(path, value, tuple(members), True))
        elif set(words[-1:]) & set(phrase_table("coded").split()) and _CODE.fullmatch(value):
            found.append(Code(path, value, words[-1:], False))
    return found


def codes_like(code: Code, tool: Tool, trajectory: Trajectory) -> list[Code]:
    """Every code of the same set in the calls to `tool`."""
    steps = (step for step in trajectory.steps if step.call.name == tool.name)
    return [other for step in steps for other in codes_in(tool, step) if other.kind == code.kind]


def migration(code: Code, tool: Tool, trajectory: Trajectory, rng: Random) -> dict[str, str]:
    """A new spelling for each value of the code's set, all by one convention; or none."""
    alike = codes_like(code, tool, trajectory)
    values = [*dict.fromkeys([*(code.kind if code.is_enum else ()), *(c.value for c in alike)])]
    prefix = name_words(code.keys[-1]) if len({c.keys for c in alike}) == 1 else ()
    conventions: list[Callable[[str], str]] = [
        *[lambda value: "_".join(name_words(value)).upper()] * 3,
        lambda value: "_".join(name_words(value)),
    ]
    if code.is_enum and min(map(len, values)) > 3:
        conventions.append(lambda value: "".join(map(str.capitalize, name_words(value))))
        conventions.append(lambda value: "_".join([*prefix, *name_words(value)]).upper())
    conventions += [lambda value: phrase_table("equivalents").get(value, value)] * 3
    if not code.is_enum and len(values) > 1:
        return {}  # the notice gives one new value, and no schema lists the others
    given = {v for step in trajectory.steps for v in jsontext.scalars(step.call.arguments)}
    moves = ({value: spell(value) for value in values} for spell in conventions)
    whole = [m for m in moves if len(set(m.values()) - given - set(values)) == len(values)]
    return rng.choice(whole) if whole else {}
