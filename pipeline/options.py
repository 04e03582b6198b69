"""Options are fields of a struct. One declaration gives the checked keyword and the flag.

    copies: Annotated[int, Option("N", "Rows for each source.", least=1)] = 1

`checked` turns keywords into the struct, and `cli.options.with_flags` turns the struct into flags.
"""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec
from msgspec import Struct
from msgspec.structs import FieldInfo

from perturb.schemas.errors import UsageError, unknown_choice

Thinking = Literal["auto", "on", "off"]
Precision = Literal["auto", "bf16", "fp32"]
Options = TypeVar("Options", bound=Struct)


class Option(Struct, frozen=True):
    """`metavar` names the value in the help, and `default` describes a default of None there.

    A number must lie from `least` to `most`, and over `above`. `convert` brings the forms that a
    user may give into the field's type. A flag that `repeats` gives a list.
    """

    metavar: str
    help: str
    default: str = ""
    least: float | None = None
    most: float | None = None
    above: float | None = None
    convert: Callable[[Any], Any] | None = None
    repeats: bool = False
    in_manifest: bool = True


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def declared(kind: type[Struct]) -> Iterator[tuple[FieldInfo, Option]]:
    return ((field, field.type.__metadata__[-1]) for field in msgspec.structs.fields(kind))


def checked(kind: type[Options], keywords: Mapping[str, Any]) -> Options:
    """An option that is None keeps its default."""
    known = {field.name: (field.type, option) for field, option in declared(kind)}
    if unknown := keywords.keys() - known.keys():
        raise unknown_choice("option", min(unknown), known)
    given = {name: value for name, value in keywords.items() if value is not None}
    return kind(**{name: _checked(flag(name), given[name], *known[name]) for name in given})


def choices_of(annotation: Any) -> tuple[Any, ...]:
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return next(filter(None, map(choices_of, get_args(annotation))), ())


def names_in(listed: str | None, known: Iterable[str], what: str) -> list[str]:
    """The names of a comma-separated list, in the order of `known`. None means all."""
    known = list(known)
    wanted = known if listed is None else [name.strip() for name in listed.split(",")]
    for name in wanted:
        if name not in known:
            raise unknown_choice(what, name, known)
    return [name for name in known if name in wanted]


def read_text(name: str, path: str | os.PathLike[str]) -> str:
    """The file that the option `name` gives."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"cannot read {flag(name)} {path} as UTF-8 text: {error}") from None


def _checked(name: str, given: Any, annotation: Any, option: Option) -> Any:
    if (choices := choices_of(annotation)) and given not in choices:
        raise unknown_choice(name, given, map(str, choices))
    try:
        value = msgspec.convert((option.convert or _plain)(given), annotation)
    except (msgspec.ValidationError, TypeError) as error:
        raise UsageError(f"{name} is {given!r}. {error}") from None
    if isinstance(value, int | float) and (expected := _unmet_range(value, option)):
        raise UsageError(f"{name} is {given}; it must be {expected}")
    return value


def _plain(value: Any) -> Any:
    """Paths and NumPy's numbers, as the built-in types."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Real) and not isinstance(value, bool):
        return int(value) if isinstance(value, Integral) else float(value)
    return value


def _unmet_range(number: float, option: Option) -> str | None:
    least, most, above = option.least, option.most, option.above
    if least is not None and not least <= number <= (math.inf if most is None else most):
        return f"{least} or more" if most is None else f"from {least} to {most}"
    if not abs(number) < math.inf:
        return "a finite number"
    return f"above {above}" if above is not None and number <= above else None
