"""`perturb export`."""

from typing import Annotated

from perturb.pipeline.cli.options import DatasetFolder, option, switch
from perturb.pipeline.cli.terminal import say, say_table
from perturb.pipeline.export.formats import FORMATS
from perturb.pipeline.text import plural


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
