"""Runs the graph as a Dataflow job, which needs no launcher once it is submitted."""

import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

from perturb.pipeline.beam.runners.base import Runner, parse_options
from perturb.pipeline.building.start import Build
from perturb.pipeline.inputs.datasets import is_on_hub
from perturb.pipeline.inputs.unpacking import ARCHIVE
from perturb.pipeline.quiet import quiet_logger
from perturb.pipeline.storage import Folder, reason_of
from perturb.schemas.errors import PerturbError, UsageError, require_extra

_log = logging.getLogger(__name__)
_WAYS_TO_INSTALL = ("sdk_container_image", "extra_packages", "setup_file", "requirements_file")
IMAGE_VERSIONS = ("3.11", "2.78.0")  # of Python and Beam in the Dockerfile
# As in apache/beam_python3.11_sdk:2.78.0, or in a tag of python3.11-beam2.78.0.
_NAMED_VERSIONS = re.compile(r"python(3\.\d+)(?:_sdk:|-beam)(\d+\.\d+\.\d+)")
_OUR_ERROR = re.compile(r"^perturb\.[\w.]+: (.*?)(?: \[while running '.*)?$", re.MULTILINE)


class Dataflow(Runner):
    def __init__(self, workers: int | None, beam_options: Sequence[str]) -> None:
        require_extra("google.cloud.dataflow_v1beta3", "--runner dataflow", "dataflow")
        # Beam's steps run as threads, and a unit keeps a core and its memory busy.
        defaults = ["--number_of_worker_harness_threads=1", "--runner=DataflowRunner"]
        # Beam would run `pip freeze`, and an environment may have no pip.
        defaults += ["--experiments=disable_logging_submission_environment"]
        defaults += [f"--max_num_workers={workers}"] if workers else []
        with quiet_logger("apache_beam"):
            self._options = parse_options([*defaults, *beam_options])
            self._given = given = self._options.get_all_options()
        # Left to itself, Beam would ask gcloud for a region and create a bucket.
        if missing := list(_missing(given)):
            raise UsageError(f"--runner dataflow needs, after --: {', '.join(missing)}")
        if image := given["sdk_container_image"] or given["worker_harness_container_image"]:
            _check_versions(image)
        self.is_dry_run = bool(given["dry_run"])

    def check(self, inputs: Sequence[str], folder: Folder) -> None:
        for location in () if self.is_dry_run else (*inputs, folder.url):
            is_local = "://" not in location.removeprefix("file://")
            if is_local or is_on_hub(location) or ARCHIVE.search(location):
                raise UsageError(
                    f"Dataflow workers cannot reach {location} on this machine; "
                    "use a gs:// URL of unpacked files"
                )

    def run(self, build: Build) -> None:
        with quiet_logger("apache_beam"):
            pipeline = self._pipeline(build)
            if not self.is_dry_run:
                build.claim.hand_over()
            try:
                result = pipeline.run()
            except Exception as error:  # Google's clients share no base class of errors
                build.claim.is_handed_over = False
                raise PerturbError(f"cannot submit the Dataflow job: {reason_of(error)}") from None
            if self.is_dry_run:
                _log.info("The Dataflow graph is valid. Nothing was submitted or written.")
            elif result.has_job:  # or it is a template, which the service runs
                self._follow(result, build)

    def _pipeline(self, build: Build) -> Any:
        import apache_beam as beam
        from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner

        from perturb.pipeline.beam.graph import run_plan

        try:
            pipeline = beam.Pipeline(DataflowRunner(), self._options)
        except ValueError as error:
            raise UsageError(reason_of(error)) from None
        run_plan(pipeline, build)
        return pipeline

    def _follow(self, result: Any, build: Build) -> None:
        from apache_beam.runners.dataflow.dataflow_runner import DataflowRuntimeException

        job = f"Dataflow job {result.job_id()}"
        _log.info("%s finishes %s even if this command exits.", job, build.folder.label)
        if self._given["no_wait_until_finish"]:
            return
        try:
            result.wait_until_finish()
        except DataflowRuntimeException as error:
            build.claim.is_handed_over = False
            ours = _OUR_ERROR.findall(str(error))
            raise PerturbError(f"{job} failed: {ours[-1] if ours else reason_of(error)}") from None
        except Exception as error:  # the job may well go on, so it keeps its claim
            raise PerturbError(f"lost sight of {job}: {reason_of(error)}") from None
        build.claim.is_handed_over = False


def _check_versions(image: str) -> None:
    """Beam's workers refuse a graph from other versions, but only once they run and are paid for.

    Without an image of the user's, Dataflow picks one that matches.
    """
    named = _NAMED_VERSIONS.search(image)
    if not named and "FLEX_TEMPLATE_PYTHON_PY_FILE" in os.environ:  # we run in the image itself
        return
    python, beam = named.groups() if named else IMAGE_VERSIONS
    ours = f"{sys.version_info.major}.{sys.version_info.minor}", version("apache-beam")
    if (python, beam) != (ours[0], ours[1].partition("rc")[0]):
        other = f". If the image has our versions, tag it python{ours[0]}-beam{ours[1]}"
        raise UsageError(
            f"{image if named else 'an image built from the Dockerfile'} has Python {python} and "
            f"Beam {beam}, so its workers would refuse a job from this Python {ours[0]} and Beam "
            f"{ours[1]}; launch from inside the image, or install its versions{other * (not named)}"
        )


def _missing(given: dict[str, Any]) -> Iterator[str]:
    if not given["project"]:
        yield "--project=ID"
    if not given["region"]:
        yield "--region=NAME"
    places = given["temp_location"], given["staging_location"]
    if not any(re.match(r"gs://[^/]+/", place or "") for place in places):
        yield "--temp_location=gs://BUCKET/FOLDER"
    if not (any(given[way] for way in _WAYS_TO_INSTALL) or given["dry_run"]):
        yield "--sdk_container_image=IMAGE (or another way to install perturb on the workers)"
