"""`perturb validate`, `report`, `export` and `transforms`, which change no dataset."""

from typing import Annotated

from perturb.pipeline.cli.options import DatasetFolder, option, switch
from perturb.pipeline.cli.terminal import progress_bar, say, say_table, say_wrapped
from perturb.pipeline.export.formats import FORMATS
from perturb.pipeline.text import plural
from perturb.schemas.errors import PerturbError

_MOST_SHOWN = 50


def validate(folder: DatasetFolder) -> None:
    """Check a built dataset's checksums and rows."""
    from perturb.pipeline import validate_dataset

    result = validate_dataset(folder)
    for prefix, found, count in (
        ("warning: ", result.warnings, result.warning_count),
        ("", result.problems, result.problem_count),
    ):
        for problem in found[:_MOST_SHOWN]:
            say(f"{prefix}{problem.where}: {problem.rule}: {problem.message}")
        if count > _MOST_SHOWN:
            say(f"{prefix}and {count - _MOST_SHOWN:,} more")
    checked = f"{plural(result.rows, 'row')} ({result.perturbed:,} perturbed)"
    if not result.ok:
        raise PerturbError(f"{folder} has {plural(result.problem_count, 'problem')} in {checked}")
    say(f"{folder} is valid: {checked} in {plural(result.shards, 'shard')}")
    if count := result.warning_count - sum(one.rule == "splits" for one in result.warnings):
        warnings = plural(count, "warning")
        say(f"Rules newer than the dataset give {warnings}. Build it again to mend those rows.")


def report(
    folder: DatasetFolder,
    output: Annotated[
        str, option("FILE", "The HTML file to write.", "--output", "-o")
    ] = "report.html",
    samples: Annotated[int, option("N", "Rows to show for each transform.")] = 8,
    tokenizer: Annotated[
        str | None, option("NAME|DIR", "Measure rows in this model's tokens.")
    ] = None,
    chat_template: Annotated[
        str | None, option("FILE", "Render with this Jinja template instead.")
    ] = None,
    max_length: Annotated[
        int | None, option("N", "Warn of longer rows.  [default: the tokenizer's limit]")
    ] = None,
    overwrite: Annotated[
        bool, switch("--overwrite", "Replace a file that is not a report.")
    ] = False,
) -> None:
    """Write an HTML report of a built dataset."""
    from perturb.pipeline import report_dataset

    with progress_bar("Reading", "rows") as progress:
        hazards = report_dataset(
            folder,
            output,
            samples=samples,
            tokenizer=tokenizer,
            chat_template=chat_template,
            max_length=max_length,
            overwrite=overwrite,
            progress=progress,
        )
    say(f"Wrote {output}")
    for hazard in hazards:
        say_wrapped("warning: ", f"{hazard.title}. {hazard.advice}")


def transforms() -> None:
    """List the transforms."""
    from perturb.transforms import catalogue

    known = catalogue().values()
    families = list(dict.fromkeys(transform.family for transform in known))
    by_family = sorted(known, key=lambda transform: families.index(transform.family))
    rows = [(transform.name, transform.family, transform.summary) for transform in by_family]
    say_table([("name", "family", "what the row teaches"), *rows], "<<")


def export(
    folder: DatasetFolder,
    format: Annotated[str, option("NAME", f"One of: {', '.join(FORMATS)}.")],
    output: Annotated[
        str,
        option(
            "PATH",
            "A folder, or a .jsonl, .json or .parquet file. Beside out.jsonl, the test split "
            "goes to out.test.jsonl.",
        ),
    ],
    split: Annotated[str | None, option("NAME", "Export only train, or only test.")] = None,
    mistral_ids: Annotated[
        bool, switch("--mistral-ids", "Rewrite call ids to nine letters and digits.")
    ] = False,
    overwrite: Annotated[bool, switch("--overwrite", "Replace existing files.")] = False,
) -> None:
    """Write a built dataset in a trainer's format."""
    from perturb.pipeline import export_dataset

    report = export_dataset(
        folder, output, format=format, split=split, mistral_ids=mistral_ids, overwrite=overwrite
    )
    say(f"Exported {report.rows - report.skipped.total():,} of {plural(report.rows, 'row')}")
    for file in report.files:
        say(f"  {file.path}: {plural(file.records, 'record')} ({file.split})")
    if report.dataset_names:
        say(f"  dataset_info.json beside them names: {', '.join(report.dataset_names)}")
    losses = [(f"{count:,}", loss.value) for loss, count in report.losses.most_common()]
    skipped = [(f"{count:,}", reason) for reason, count in report.skipped.most_common()]
    for title, rows in (("written with", losses), ("skipped because", skipped)):
        if rows:
            say()
            say_table([("rows", title), *rows], ">")
