"""What the runners have in common."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from typing import Any

from perturb.pipeline.building.planning.index import Unit
from perturb.pipeline.building.planning.shares import Pool
from perturb.pipeline.building.start import Build
from perturb.pipeline.storage import Folder
from perturb.schemas.errors import PerturbError, UsageError

_BEAMS_REMARK = " [while running '"


class Runner(ABC):
    is_dry_run = False

    def check(self, inputs: Sequence[str], folder: Folder) -> None:  # noqa: B027
        """Raise `UsageError` if the workers could not reach these places."""

    def start_pool(self, units: Sequence[Unit], copies: int) -> Pool | None:
        """Workers that can help with the plan. They last until `run` ends, or until `close`."""
        return None

    def close(self) -> None:  # noqa: B027
        """End the workers of `start_pool`."""

    @abstractmethod
    def run(self, build: Build) -> None:
        """Return when the folder is finished, or its claim was handed to a job that goes on."""


def parse_options(arguments: Sequence[str]) -> Any:
    """Beam's `PipelineOptions`. Beam itself would pass over a misspelt option."""
    from apache_beam.options.pipeline_options import PipelineOptions

    options, unknown, said = PipelineOptions(list(arguments)), [], io.StringIO()
    try:
        with redirect_stderr(said):
            known = options.get_all_options()
            unknown = options.get_all_options(retain_unknown_options=True).keys() - known.keys()
    except SystemExit:
        problem = said.getvalue().rpartition("error: ")[2].strip()
        raise UsageError(f"wrong Beam option: {problem}") from None
    if unknown:
        raise UsageError(f"unknown Beam option --{min(unknown)}")
    return options


@contextmanager
def unwrapping() -> Iterator[None]:
    """Raise our own errors and Ctrl-C as they were before Beam wrapped them."""
    try:
        yield
    except Exception as wrapped:
        error: BaseException | None = wrapped
        while error:
            is_ours = isinstance(error, PerturbError | KeyboardInterrupt)
            if is_ours and _BEAMS_REMARK not in str(error):
                raise error from error.__cause__
            error = error.__context__
        raise
