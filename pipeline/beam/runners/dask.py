"""Runs the graph on a Dask cluster that is already up."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from perturb.pipeline.beam.runners.base import Runner, parse_options, unwrapping
from perturb.pipeline.building.start import Build
from perturb.pipeline.quiet import quiet_logger
from perturb.schemas.errors import PerturbError, UsageError, require_extra


class Dask(Runner):
    def __init__(self, scheduler: str | None, beam_options: Sequence[str]) -> None:
        require_extra("distributed", "--runner dask", "dask")
        with quiet_logger("apache_beam"):
            from apache_beam.runners.dask.dask_runner import DaskOptions

            self._options = parse_options(beam_options)
            self._dask = dask = self._options.view_as(DaskOptions)
        dask.address = scheduler or dask.address
        if not (dask.address or dask.scheduler_file):
            raise UsageError("--runner dask needs --scheduler ADDRESS, such as tcp://HOST:8786")
        if not (dask.npartitions or dask.partition_size):
            dask.partition_size = 1  # by default one worker would get the first 128 units

    def run(self, build: Build) -> None:
        import apache_beam as beam
        from apache_beam.runners.dask.dask_runner import DaskRunner

        from perturb.pipeline.beam.graph import run_plan

        # Dask gives its client's logger a level of its own.
        with quiet_logger("apache_beam", "distributed", "distributed.client"), unwrapping():
            pipeline = beam.Pipeline(DaskRunner(), self._options)
            run_plan(pipeline, build)
            result = self._submit(pipeline)
            # Closing the client makes the scheduler drop the tasks that have not begun.
            with closing(result.client):
                try:
                    result.wait_until_finish()
                except PerturbError:
                    raise
                except Exception as error:  # lost workers, a lost scheduler, a missing module
                    cause = str(error).strip().partition("\n")[0]
                    raise PerturbError(f"Dask failed: {type(error).__name__}: {cause}") from None

    def _submit(self, pipeline: Any) -> Any:
        try:
            return pipeline.run()
        except (OSError, ValueError) as error:
            where = self._dask.address or self._dask.scheduler_file
            raise PerturbError(f"cannot reach the Dask scheduler at {where}: {error}") from None
