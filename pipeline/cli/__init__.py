"""The `perturb` command. Each command imports its stage when it runs, so that help is quick."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from perturb.pipeline.cli.build_dataset import build_dataset, faults, preview
from perturb.pipeline.cli.evaluate import evaluate
from perturb.pipeline.cli.inspecting import export, report, transforms, validate
from perturb.pipeline.cli.mcp import mcp
from perturb.pipeline.cli.publish import publish
from perturb.pipeline.cli.terminal import complain
from perturb.pipeline.cli.train import curriculum, sandbox, train
from perturb.schemas.errors import PerturbError, UsageError

__all__ = ["main"]

_INTERRUPTED = 130

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
_COMMANDS: tuple[Callable[..., None], ...] = (
    *(build_dataset, transforms, faults, preview, validate, report, export, publish),
    *(sandbox, train, evaluate, mcp, curriculum),
)
for _command in _COMMANDS:
    app.command()(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"perturb {version('perturb-trajectories')}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
def _perturb(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Perturb clean tool-use trajectories, together with the agent's right reaction."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    given = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if arguments is None:  # the command itself, and no program that calls it
        os.environ["PERTURB_OWN_PROCESS"] = "1"
    beam_options: list[str] = []
    if given[0] == "build-dataset" and "--" in given:  # the parser would take them for inputs
        given, beam_options = given[: given.index("--")], given[given.index("--") + 1 :]
    try:
        status = app(given, prog_name="perturb", standalone_mode=False, obj=beam_options)
    except typer.TyperException as error:
        complain(_with_choices(error))
        return error.exit_code
    except PerturbError as error:
        complain(str(error))
        return 2 if isinstance(error, UsageError) else 1
    if status == _INTERRUPTED:
        complain("interrupted")
    return status if isinstance(status, int) else 0


def _with_choices(error: typer.TyperException) -> str:
    message = " ".join(error.format_message().split()).rstrip(".")
    context: Any = getattr(error, "ctx", None)
    choices: list[str] = []
    if context and message.startswith("No such option"):
        message = error.message
        choices = [o for p in context.command.params for o in p.opts if o.startswith("--")]
        choices = choices or ["--help"]
    elif context and message.startswith(("No such command", "Missing command")):
        message = message.partition(". Did you mean")[0]
        choices = context.command.list_commands(context)
    message = message[:1].lower() + message[1:]
    return f"{message}; choose from: {', '.join(choices)}" if choices else message
