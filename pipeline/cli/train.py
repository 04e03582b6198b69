"""`perturb train`."""

import os
import sys
from contextlib import nullcontext
from typing import Annotated, Any

import typer

from perturb.pipeline.cli.options import option, with_flags
from perturb.pipeline.cli.terminal import progress_bar, say
from perturb.pipeline.text import plural, share
from perturb.pipeline.train.settings import TrainSettings

_SHOWN = ("loss", "test_loss", "success", "clean_success", "noisy_success", "gap", "share", "level")


@with_flags(TrainSettings)
def train(
    output: Annotated[str, option("OUT", "The model's folder. The same command resumes in it.")],
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[DIR]",
            help="The output folder of a build. GRPO also takes `sandbox` (its default), or "
            "your own environments as module:function.",
            show_default=False,
        ),
    ] = None,
    config: Annotated[
        str | None, option("NAME|FILE", "Settings in TOML, or paft-qwen2.5-7b. Flags win.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier run in OUT.")
    ] = False,
    **options: Any,
) -> None:
    """Fine-tune a model on a built dataset, or with GRPO under live noise."""
    from perturb.pipeline.train.run import train_model

    is_main = os.environ.get("RANK", "0") == "0"
    with progress_bar("Training", "steps", "Preparing") if is_main else nullcontext() as bar:
        options |= {"config": config, "overwrite": overwrite, "progress": _show, "on_step": bar}
        summary = train_model(source, output, **options)
    if is_main:
        say(
            f"{output} holds the model: {plural(summary['steps'], 'step')}, "
            f"{plural(summary['tokens'], 'token')}, {summary['tokens_per_second']:,.0f} a second"
        )
        if "test_loss" in summary:
            rows = plural(summary["test_rows"], "row")
            say(f"Its loss on {rows} of the test split is {summary['test_loss']:.3f}.")
        if "merged" in summary:
            say(f"{summary['merged']} holds it merged with its base, for a server.")


def _show(line: dict[str, Any]) -> None:
    if "step" in line:
        shown = [f"{key} {line[key]:.3f}" for key in _SHOWN if line.get(key) is not None]
        speed = f"{line['tokens_per_second']:,.0f} tokens/s"
        say("  ".join([f"step {line['step']}/{line['steps']}", *shown, speed]))
    if "note" in line:
        say(line["note"])
    if "warning" in line:
        say(f"warning: {line['warning']}")
    for reason, count in line.get("left_out", {}).items():
        say(f"warning: left out {plural(count, 'row')}: {reason}")
    for change, count in line.get("changed", {}).items():
        say(f"warning: to fit the chat template, in {plural(count, 'row')} {change}")
    for number, stage in enumerate(line.get("stages", ()), 1):
        lead = f"Stage {number}" if len(line["stages"]) > 1 else "Training"
        say(
            f"{lead}: {plural(stage['rows'], 'row')} ({stage['distinct']:,} distinct), "
            f"{share(stage['perturbed'], stage['rows'])} perturbed"
            + f", up to level {stage['level']}"
            * bool(stage["level"])
        )
    sys.stdout.flush()
