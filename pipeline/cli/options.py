"""Gives a command one flag for each field of a struct of options (see pipeline/options.py)."""

import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any, get_args

import typer
from msgspec import NODEFAULT, Struct
from msgspec.structs import FieldInfo

from perturb.pipeline.options import Option, choices_of, declared, flag

Command = Callable[..., None]
DatasetFolder = Annotated[str, typer.Argument(metavar="DIR", help="The output folder of a build.")]


def option(metavar: str, text: str, *names: str) -> Any:
    """A flag of the command itself."""
    return typer.Option(*names, metavar=metavar, help=text)


def switch(name: str, text: str) -> Any:
    """Naming it keeps Typer from adding a `--no-` form."""
    return typer.Option(name, help=text)


def with_flags(kind: type[Struct], leave_out: Collection[str] = ()) -> Callable[[Command], Command]:
    """The command gets them in its `**options`, with None for a flag that was not given."""

    def add_flags(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        added = [_parameter(*one) for one in declared(kind) if one[0].name not in leave_out]
        # Typer reads a command's flags from its signature.
        command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        return command

    return add_flags


def _parameter(field: FieldInfo, declaration: Option) -> inspect.Parameter:
    annotation, choices = field.type.__origin__, choices_of(field.type)
    kinds = (annotation, *get_args(annotation), *map(type, choices))
    kind: Any = next((one for one in (bool, int, float) if one in kinds), str)
    text = declaration.help
    if choices:
        text += f" One of {', '.join(map(str, choices))}."
    if declaration.repeats:
        kind, text = list[str], f"{text} Repeatable."
    if declaration.default or (kind is not bool and field.default not in (None, NODEFAULT, "", ())):
        text += f"  [default: {declaration.default or field.default}]"
    info = typer.Option(flag(field.name), metavar=declaration.metavar or None, help=text)
    return inspect.Parameter(
        field.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, info],
    )
