"""`perturb build-dataset`, `perturb preview` and `perturb faults`, which read the same inputs."""

from typing import Annotated, Any

import typer

from perturb.pipeline.build_options import BuildOptions, as_paths
from perturb.pipeline.cli.options import option, switch, with_flags
from perturb.pipeline.cli.publish import License, publish
from perturb.pipeline.cli.terminal import progress_bar, say, say_table
from perturb.pipeline.text import plural
from perturb.schemas.errors import PerturbError

InputArguments = Annotated[
    list[str], typer.Argument(metavar="INPUT", help="Files, folders, globs, URLs, or `sample`.")
]
_READING = {
    *("tools", "keep", "dialect", "messages_field", "tools_field", "input_config", "input_split"),
    *("max_record_mb", "max_depth", "max_messages"),
}
_MOST_SHOWN = 20
_NOT_FINISHED = (
    "warning: --license and --push-to-hub had no finished build to act on; run `perturb publish` "
    "once there is one"
)


@with_flags(BuildOptions)
def build_dataset(
    context: typer.Context,
    inputs: InputArguments,
    output: Annotated[str, option("DIR", "The folder to write.", "--output", "-o")],
    workers: Annotated[
        int | None, option("N", "Worker processes.  [default: up to one a core]")
    ] = None,
    runner: Annotated[str, option("NAME", "One of local, dask and dataflow.")] = "local",
    scheduler: Annotated[str | None, option("ADDRESS", "The scheduler of --runner dask.")] = None,
    license: License = None,
    push_to_hub: Annotated[
        str | None, option("REPO_ID", "Then publish to the Hub. A new repository is private.")
    ] = None,
    **options: Any,
) -> None:
    """Build a perturbed dataset from clean trajectories, or resume one that did not finish.

    Options after `--` go to Beam.
    """
    from perturb import pipeline
    from perturb.pipeline.cli.summary import notices, print_summary
    from perturb.pipeline.dataset.card import describe_build, license_id
    from perturb.pipeline.storage import Folder

    license = license_id(license)
    if push_to_hub is not None:
        from perturb.pipeline.publish.run import check_destination

        check_destination(push_to_hub, license)
    options |= {"workers": workers, "runner": runner, "scheduler": scheduler}
    with progress_bar() as progress, notices():
        manifest = pipeline.build_dataset(
            inputs, output, beam_options=context.obj, progress=progress, **options
        )
    if manifest is None:  # a dry run, or a job that goes on without us
        if license or push_to_hub:
            say(_NOT_FINISHED)
        return
    print_summary(manifest, output)
    describe_build(Folder(output), manifest, inputs, license)
    if push_to_hub is not None:
        say()
        publish(output, push_to_hub)


@with_flags(BuildOptions, leave_out=("dedup", "strict", "overwrite"))
def preview(
    inputs: InputArguments,
    rows: Annotated[int, option("N", "Rows to show.", "--rows", "-n")] = 3,
    skip: Annotated[int, option("N", "Start after this many records.")] = 0,
    full: Annotated[bool, switch("--full", "Fold nothing.")] = False,
    **options: Any,
) -> None:
    """Show a few rows before and after, without building."""
    from perturb.pipeline.building.preview import preview_rows
    from perturb.pipeline.cli.preview_output import print_preview

    found = preview_rows(inputs, rows=rows, skip=skip, **options)
    print_preview(found, full)
    if not found.rows:
        raise PerturbError("no row to show")


@with_flags(BuildOptions, set(BuildOptions.__struct_fields__) - _READING)
def faults(
    inputs: InputArguments,
    output: Annotated[str, option("FILE", "The TOML file to write.")] = "faults.toml",
    overwrite: Annotated[bool, switch("--overwrite", "Replace FILE.")] = False,
    **options: Any,
) -> None:
    """Draft a file for --faults from the errors in your logs."""
    from perturb.pipeline.building.fault_draft import draft_faults, draft_text, find_errors
    from perturb.pipeline.building.settings import resolve_settings
    from perturb.pipeline.outputs import check_free, new_file

    check_free(output, overwrite)
    found = find_errors(as_paths(inputs), resolve_settings(options))
    where = f"in {plural(found.records, 'record')}"
    where += f" ({found.rejected:,} more could not be read)" if found.rejected else ""
    if not found.records:
        raise PerturbError(f"there is nothing to read {where}, so nothing was written")
    drafted = draft_faults(found)
    with new_file(output, overwrite) as file:
        file.write(draft_text(drafted).encode())
    say(f"Found {plural(found.errors, 'error')} of {plural(len(found.groups), 'kind')} {where}")
    rows = [
        (f"{fault.group.count:,}", "left out" if fault.doubt else fault.reaction, fault.name)
        for fault in drafted[:_MOST_SHOWN]
    ]
    if rows:
        say_table([("count", "reaction", "name"), *rows], "><")
    used = sum(not fault.doubt for fault in drafted)
    say(f"Wrote {plural(used, 'fault')} to {output}, and {len(drafted) - used} more as comments")
    if not used:
        say("A build with this file uses the built-in errors until you add an entry")
