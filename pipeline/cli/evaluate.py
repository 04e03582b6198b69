"""`perturb evaluate`."""

import sys
import warnings
from typing import Annotated, Any

import typer

from perturb.pipeline.build_options import BuildOptions
from perturb.pipeline.cli.options import option, switch, with_flags
from perturb.pipeline.cli.terminal import progress_bar, say
from perturb.pipeline.evaluate.settings import READING, EvaluateSettings
from perturb.schemas.errors import PerturbError, UsageError


@with_flags(BuildOptions, set(BuildOptions.__struct_fields__) - set(READING))
@with_flags(EvaluateSettings)
def evaluate(
    results: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RESULT]...",
            help="Earlier results to compare, with each other or with this one.",
            show_default=False,
        ),
    ] = None,
    agent: Annotated[
        str | None,
        option("A", "A local model or adapter, an OpenAI-compatible URL, oracle or blind."),
    ] = None,
    output: Annotated[
        str | None, option("FILE", "The result, as JSON. Transcripts go beside it.")
    ] = None,
    dataset: Annotated[
        str | None, option("DIR", "Score next actions in a build's test split, with no sandbox.")
    ] = None,
    replay: Annotated[
        list[str] | None,
        option("INPUT", "Play your logs, or a build's test split, as live tasks. Repeatable."),
    ] = None,
    environment: Annotated[
        str | None, option("MODULE:FUNCTION", "Play tasks with your own tools.")
    ] = None,
    fail_under: Annotated[
        list[str] | None,
        option("[CONDITION=]SHARE", "Fail under this success, overall or in one. Repeatable."),
    ] = None,
    baseline: Annotated[
        str | None, option("FILE", "Fail on a drop from this result, beyond its interval.")
    ] = None,
    chart: Annotated[str | None, option("FILE", "Also draw the results as SVG.")] = None,
    overwrite: Annotated[bool, switch("--overwrite", "Replace existing files.")] = False,
    **options: Any,
) -> None:
    """Score an agent under every test condition, or compare earlier results."""
    from perturb.pipeline.cli.scores import say_comparison, say_scores
    from perturb.pipeline.evaluate.gate import NOT_COMPARABLE, shortfalls, thresholds
    from perturb.pipeline.live.evaluation import read_evaluation
    from perturb.pipeline.outputs import check_free, new_file

    options |= {"agent": agent, "output": output, "dataset": dataset}
    options |= {"replay": replay or None, "environment": environment}
    has_agent = agent or options["agent_command"] is not None
    if not has_agent and (not results or any(value is not None for value in options.values())):
        raise UsageError("give --agent A and --output FILE, or only results to compare")
    if has_agent and not output:
        raise UsageError(f"{'--agent' if agent else '--agent-command'} needs --output FILE")
    if chart:
        if not chart.lower().endswith(".svg"):
            raise UsageError("--chart must name an .svg file")
        check_free(chart, overwrite)
    least = thresholds(fail_under or ())
    found = {path: read_evaluation(path) for path in results or ()}
    earlier = read_evaluation(baseline) if baseline else None
    if output:
        found[output] = _run(
            options | {"overwrite": overwrite, "must_play": least.keys() - {"overall"}}
        )
    named = dict(zip(_short_names(list(found)), found.values(), strict=True))
    if len(named) > 1:
        say_comparison(named)
    else:
        say_scores(*named.values())
    if chart:
        from perturb.pipeline.evaluate.display import comparison_chart

        with new_file(chart, overwrite) as file:
            file.write(comparison_chart(named).encode())
    newest = [one for path, one in found.items() if path != baseline] or [*found.values()]
    if earlier and baseline not in found and earlier.rules != newest[-1].rules:
        say(f"warning: this result and --baseline differ in {NOT_COMPARABLE}", sys.stderr)
    if missed := list(shortfalls(newest[-1], least, earlier)):
        raise PerturbError(f"the gate is not met: {'; '.join(missed)}")


def _run(options: dict[str, Any]) -> Any:
    from perturb.pipeline.cli.summary import notices
    from perturb.pipeline.evaluate.journal import beside
    from perturb.pipeline.evaluate.run import evaluate_agent

    with (
        notices(),
        progress_bar("Evaluating", "tasks") as bar,
        warnings.catch_warnings(record=True) as said,
    ):
        evaluation = evaluate_agent(progress=bar, **options)
    for warning in said:
        if warning.category is UserWarning:
            say(f"warning: {warning.message}", sys.stderr)
    others = (beside(options["output"], end) for end in ("transcripts.jsonl", "report.html"))
    say(f"Wrote {options['output']}, {' and '.join(others)}")
    return evaluation


def _short_names(paths: list[str]) -> list[str]:
    names = [path.rpartition("/")[2].removesuffix(".json") for path in paths]
    return names if len(set(names)) == len(names) else paths
