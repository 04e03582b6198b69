"""Takes a build from its options to its manifest, on whichever runner."""

import atexit
import gc
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from typing import Any, overload

from perturb.pipeline.beam.runners.base import Runner
from perturb.pipeline.beam.runners.dask import Dask
from perturb.pipeline.beam.runners.dataflow import Dataflow
from perturb.pipeline.beam.runners.local import Local
from perturb.pipeline.build_options import BuildKeyword
from perturb.pipeline.building.folder.claim import LostClaim, every
from perturb.pipeline.building.folder.lifecycle import finished_as, settle
from perturb.pipeline.building.start import Build
from perturb.pipeline.building.unit import seldom_collecting
from perturb.pipeline.dataset.manifest import Manifest
from perturb.pipeline.dataset.workspace import read_progress
from perturb.pipeline.inputs.memory import PathsOrRecords, as_files
from perturb.pipeline.storage import Folder, Location, best_effort, explaining
from perturb.schemas.errors import PerturbError, UsageError, unknown_choice

Progress = Callable[[int, int | None], None]

_RUNNERS = ("local", "dask", "dataflow")
_POLL_SECONDS_ON_DISK, _POLL_SECONDS_IN_BUCKET = 0.2, 2.0


@overload
def build_dataset(
    inputs: PathsOrRecords, output: Location, *, beam_options: Sequence[str], **options: Any
) -> Manifest | None: ...


@overload
def build_dataset(inputs: PathsOrRecords, output: Location, **options: Any) -> Manifest: ...


def build_dataset(
    inputs: PathsOrRecords,
    output: Location,
    *,
    workers: int | None = None,
    runner: str = "local",
    scheduler: str | None = None,
    beam_options: Sequence[str] = (),
    progress: Progress | None = None,
    **options: BuildKeyword,
) -> Manifest | None:
    """Build a dataset in the folder `output`, or resume one, as `perturb build-dataset` does.

    `inputs` are paths, or the records themselves: a list of dicts or a `datasets.Dataset`.
    `progress` is called with the records done and their total, which is None while they are being
    counted. Raises `UsageError` for a wrong option or path, and `PerturbError` if the build fails.
    Returns None for a Dataflow job that it does not wait for, and for a dry run.
    """
    if "PERTURB_OWN_PROCESS" in os.environ:
        atexit.register(gc.freeze)  # or Python walks all of Beam's objects several times as it ends
    chosen = _choose_runner(runner, workers, scheduler, beam_options)
    folder, report = Folder(output), progress or (lambda done, total: None)
    with as_files(inputs) as locations, seldom_collecting(), ExitStack() as stack:
        chosen.check(locations, folder)
        build = Build(locations, folder, options, chosen.is_dry_run)
        stack.callback(build.close)
        if chosen.is_dry_run:
            build.make_plan(lambda seen: report(seen, None))
            chosen.run(build)
            return None
        with build.claim, closing(chosen):
            build.begin(lambda seen: report(seen, None), chosen.start_pool)
            with _watching(build, progress) if progress else nullcontext():
                manifest = _run(chosen, build)
    if manifest:
        report(build.plan.records, build.plan.records)
    return manifest


def _choose_runner(
    name: str, workers: int | None, scheduler: str | None, beam_options: Sequence[str]
) -> Runner:
    if name not in _RUNNERS:
        raise unknown_choice("--runner", name, _RUNNERS)
    if workers is not None and workers < 1:
        raise UsageError(f"--workers must be 1 or more, not {workers}")
    if scheduler and name != "dask":
        raise UsageError("--scheduler needs --runner dask")
    if name == "dataflow":
        return Dataflow(workers, beam_options)
    if name == "dask":
        if workers:
            raise UsageError("--runner dask uses all workers of its scheduler; leave out --workers")
        return Dask(scheduler, beam_options)
    if beam_options:
        raise UsageError("the options after -- are for --runner dask or dataflow")
    return Local(workers)


def _run(runner: Runner, build: Build) -> Manifest | None:
    try:
        return _outcome(runner, build)
    except (PerturbError, KeyboardInterrupt) as error:
        kept, has_failed = 0, isinstance(error, PerturbError)
        if not build.claim.is_handed_over:
            with best_effort():  # the first error is what counts
                build.handle.confirm()
                kept = settle(build.folder, build.plan, has_failed)
        if kept and has_failed:
            done = f"{kept:,} of {len(build.plan.units):,} units are done"
            raise type(error)(f"{error} ({done}; the same command resumes)") from error.__cause__
        raise


def _outcome(runner: Runner, build: Build) -> Manifest | None:
    """The folder, and not the runner, tells whether the build is done."""
    failure = PerturbError("the runner stopped before the build was done")
    try:
        runner.run(build)
    except LostClaim as error:
        # A runner that loses a worker after the last step does all steps again, to no claim.
        failure = error
    if build.claim.is_handed_over:
        return None
    with explaining(f"read {build.folder.label}"):
        if manifest := finished_as(build.folder, build.plan.name):
            return manifest
    raise failure


def _watching(build: Build, progress: Progress) -> AbstractContextManager[None]:
    build.is_watched, done, total = True, 0, build.plan.records

    def poll() -> None:
        nonlocal done
        progress(done := max(done, read_progress(build.folder)), total)

    progress(0, total)
    return every(_POLL_SECONDS_ON_DISK if build.folder.is_local else _POLL_SECONDS_IN_BUCKET, poll)
