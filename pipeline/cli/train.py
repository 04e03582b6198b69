"""`perturb train`, and `perturb sandbox` and `perturb curriculum`, which supply its data."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from perturb.pipeline.cli.options import option, switch, with_flags
from perturb.pipeline.cli.terminal import progress_bar, say, say_table, say_wrapped
from perturb.pipeline.text import plural, share
from perturb.pipeline.train.scheduler import THRESHOLD
from perturb.pipeline.train.settings import TrainSettings, is_main_process
from perturb.schemas.errors import UsageError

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
    overwrite: Annotated[bool, switch("--overwrite", "Replace an earlier run in OUT.")] = False,
    **options: Any,
) -> None:
    """Fine-tune a model on a built dataset, or with GRPO under live noise."""
    from perturb.pipeline.train.run import train_model

    is_main = is_main_process()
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
        rows = f"{plural(stage['rows'], 'row')} ({stage['distinct']:,} distinct)"
        level = f", up to level {stage['level']}" if stage["level"] else ""
        say(f"{lead}: {rows}, {share(stage['perturbed'], stage['rows'])} perturbed{level}")
    sys.stdout.flush()


def curriculum(
    recipe: Annotated[
        str, typer.Argument(metavar="RECIPE", help="The last round's recipe: a name or a file.")
    ],
    evaluation: Annotated[
        str, typer.Argument(metavar="EVALUATION", help="The JSON file of `perturb evaluate`.")
    ],
    output: Annotated[str, option("FILE", "The TOML file to write.", "--output", "-o")],
    threshold: Annotated[
        float, option("GAP", "A transform rises when its gap is under this.")
    ] = THRESHOLD,
    overwrite: Annotated[bool, switch("--overwrite", "Replace the file.")] = False,
) -> None:
    """Write the next round's recipe from an evaluation's gaps."""
    from perturb.pipeline.outputs import new_file
    from perturb.pipeline.train.curriculum import next_recipe, round_toml

    next_round = next_recipe(recipe, evaluation, threshold=threshold)
    if Path(output).expanduser().resolve() == Path(evaluation).expanduser().resolve():
        raise UsageError(f"--output is the evaluation itself, {evaluation}; name another file")
    with new_file(output, overwrite) as file:
        file.write(round_toml(next_round).encode())
    if next_round.decisions:
        say_table([(one.transform, one.action, one.reason) for one in next_round.decisions], "<<")
        say()
    for remark in next_round.remarks:
        say_wrapped("", remark)
    say(f"Wrote {output}")


def sandbox(
    output: Annotated[str, option("FILE", "The JSONL file to write.")],
    tasks: Annotated[int, option("N", "How many trajectories.")] = 6050,
    size: Annotated[
        str, option("NAME", "full: 12 tools, 1 to 6 calls. small: 4 tools, 1 or 2 calls.")
    ] = "full",
    domain: Annotated[str, option("NAME", "places or clinic.")] = "places",
    split: Annotated[
        str, option("NAME", "The database: train, or test as in evaluation.")
    ] = "train",
    seed: Annotated[int, option("N", "Draws the database and the tasks.")] = 0,
    overwrite: Annotated[bool, switch("--overwrite", "Replace FILE.")] = False,
) -> None:
    """Write clean oracle trajectories from the sandbox, as input for build-dataset."""
    from perturb.pipeline.sandbox.corpus import write_sandbox_corpus

    options: dict[str, Any] = {"size": size, "domain": domain, "split": split, "seed": seed}
    lengths = write_sandbox_corpus(output, tasks, overwrite=overwrite, **options)
    say(f"Wrote {plural(tasks, 'task')} to {output}")
    rows = [(f"{count:,}", str(calls)) for calls, count in sorted(lengths.items())]
    say_table([("tasks", "calls"), *rows], ">")
