"""A recipe's `steps` and `stages`, read and written. A mistake is named with its place."""

import sys
from itertools import pairwise
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from perturb.schemas.errors import UsageError, unknown_choice
from perturb.transforms.base import Share
from perturb.transforms.composition import LEVELS, Apply, Maybe, OneOf, RecipeStep, Sequence
from perturb.transforms.registry import transform_named

_KINDS = ("transform", "one_of", "sequence", "maybe")
_Table = TypeVar("_Table", bound=msgspec.Struct)


def read_step(step: Any, where: str = "steps") -> RecipeStep:
    """Imports nothing that the steps name, so they may be anyone's. They run only after `bind`."""
    if isinstance(step, str):
        step = {"transform": step}
    kinds = [kind for kind in _KINDS if kind in step] if isinstance(step, dict) else []
    if len(kinds) != 1:
        found = f" (found: {', '.join(step)})" if isinstance(step, dict) and step else ""
        raise UsageError(f"{where} needs exactly one of: {', '.join(_KINDS)}{found}")
    kind = kinds[0]
    if kind == "transform":
        return _read_transform(step, where)
    check_keys(step, [kind, "probability"] if kind == "maybe" else [kind], where)
    if kind == "maybe":
        probability = _number(step.get("probability", 0.5), f"{where}.probability", most=1)
        return Maybe(parts=(read_step(step[kind], f"{where}.maybe"),), probability=probability)
    parts = step[kind]
    if not isinstance(parts, list) or not parts:
        raise UsageError(f"{where}.{kind} must be a list of one or more steps")
    places = [f"{where}.{kind}[{index}]" for index in range(len(parts))]
    if kind == "sequence":
        return Sequence(parts=tuple(map(read_step, parts, places)))
    options = tuple(map(_read_option, parts, places))
    if not any(option.weight for option in options):
        raise UsageError(f"{where}.one_of needs a weight above 0")
    return OneOf(parts=options)


def bind(leaf: Apply) -> Apply:
    """Find the transform's class, which may import a module, and give it its options."""
    cls = transform_named(leaf.written)
    check_keys(leaf.options, ["transform", *cls.__struct_fields__], leaf.place)
    variants = (read_table(leaf.options | {"level": n}, cls, leaf.place) for n in leaf.levels)
    return replace(leaf, name=cls.name, variants=tuple(variants))


def plain_step(step: RecipeStep) -> dict[str, Any]:
    """What `read_step` reads, without the levels and weights that go without saying."""
    weight = {} if step.weight == 1 else {"weight": step.weight}
    if isinstance(step, Apply):
        levels = list(step.levels) if len(step.levels) > 1 else step.levels[0]
        level = {} if step.levels == LEVELS else {"level": levels}
        return {"transform": step.written} | weight | level | step.options
    tables = map(plain_step, step.parts)
    parts = [table["transform"] if table.keys() == {"transform"} else table for table in tables]
    if isinstance(step, Maybe):
        return {"maybe": parts[0], "probability": step.probability} | weight
    return {"one_of" if isinstance(step, OneOf) else "sequence": parts} | weight


def read_table(table: Any, cls: type[_Table], where: str) -> _Table:
    check_keys(table, list(cls.__struct_fields__), where)
    try:
        return msgspec.convert(table, cls)
    except msgspec.ValidationError as error:
        raise UsageError(f"{where}: {str(error).replace('$.', '')}") from None


def check_keys(table: Any, allowed: list[str], where: str) -> None:
    for key in table if isinstance(table, dict) else ():
        if key not in allowed:
            raise UsageError(f"{where}: {unknown_choice('key', key, allowed)}")


def _read_option(option: Any, where: str) -> RecipeStep:
    if not isinstance(option, dict):
        return read_step(option, where)
    step = read_step({key: value for key, value in option.items() if key != "weight"}, where)
    return replace(step, weight=_number(option.get("weight", 1), f"{where}.weight"))


def _read_transform(step: dict[str, Any], where: str) -> Apply:
    options = dict(step)
    name, level = options.pop("transform"), options.pop("level", list(LEVELS))
    if not isinstance(name, str):
        raise UsageError(f"{where}.transform is {name!r}; it must be a transform's name")
    levels = level if isinstance(level, list) and level else [level]
    if not all(type(each) is int and each in LEVELS for each in levels):
        raise UsageError(f"{where}.level is {level!r}; choose from: 1, 2, 3, or a list of them")
    return Apply(written=name, name=name, levels=tuple(levels), options=options, place=where)


def _number(value: Any, where: str, most: float = sys.float_info.max) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= most:
        bounds = "from 0 to 1" if most == 1 else "0 or more"
        raise UsageError(f"{where} is {value!r}; it must be a number {bounds}")
    return value


class Stage(Struct, frozen=True, kw_only=True):
    """`level` is the highest that a row may have; `length` is relative to the other stages'."""

    alpha: Share
    level: Annotated[int, Meta(ge=1, le=3)]
    length: Annotated[float, Meta(gt=0, le=sys.float_info.max)] = 1.0


def read_stages(tables: Any) -> tuple[Stage, ...]:
    """Unlike loading the recipe, this imports no plugin, so it suits a manifest's `stages` too."""
    if not isinstance(tables, list | tuple):
        raise UsageError("stages must be a list of tables; write each as [[stages]]")
    stages = tuple(read_table(table, Stage, f"stages[{n}]") for n, table in enumerate(tables))
    for index, (before, after) in enumerate(pairwise(stages), start=1):
        for key in ("alpha", "level"):
            if getattr(after, key) < getattr(before, key):
                raise UsageError(
                    f"stages[{index}].{key} falls from {getattr(before, key)} to "
                    f"{getattr(after, key)}; it may only stay or rise"
                )
    return stages
