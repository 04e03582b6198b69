"""Finds the live tasks that GRPO trains on: a dataset's logs, the sandbox's, or the user's own."""

from collections.abc import Callable

from msgspec.structs import replace

from perturb.pipeline.building.logged_tasks import logged_tasks
from perturb.pipeline.dataset.reading import open_dataset
from perturb.pipeline.live.environment import Environment
from perturb.pipeline.live.own_environments import Environments, own_environments
from perturb.pipeline.live.replay.environment import Replay
from perturb.pipeline.sandbox.tasks import task_numbered
from perturb.pipeline.sandbox.world import Sandbox
from perturb.pipeline.train.settings import TrainSettings
from perturb.schemas.errors import PerturbError
from perturb.schemas.model import Trajectory
from perturb.transforms.faults.own_faults import read_faults

_FIRST_TASK = 1_000_000  # past the tasks of any SFT corpus
_MOST_LOGS = 10_000


class Replays:
    """The tasks of a dataset's train split, in turn. Those that `fits` refuses are skipped."""

    def __init__(self, dataset: str, seed: int, include_failed: bool = False) -> None:
        recipe = open_dataset(dataset).manifest.recipe  # first, as it says why this is no dataset
        options = {"include_failed": include_failed}
        self._tasks, context = logged_tasks([dataset], options, "train", _MOST_LOGS, seed)
        self._context = replace(context, faults=read_faults(recipe.get("faults", {})))
        self.fits: Callable[[Trajectory], bool] | None = None
        self._fitting: dict[str, bool] = {}

    def __call__(self, number: int) -> Environment:
        for at in range(number, number + len(self._tasks)):
            task = self._tasks[at % len(self._tasks)]
            if self.fits and task.id not in self._fitting:
                self._fitting[task.id] = self.fits(task.so_far)
            if self._fitting.get(task.id, True):
                return Replay(task, self._context)
        raise PerturbError("no logged task fits the model's context and chat template")


def environments_named(source: str | Environments, settings: TrainSettings) -> Environments:
    if source == "sandbox":
        size, seed = settings.size, settings.seed
        return lambda task: Sandbox(task_numbered(_FIRST_TASK + task, "train", seed, size))
    if isinstance(source, str) and (":" not in source or "/" in source):
        return Replays(source, settings.seed, settings.include_failed)
    return own_environments(source)
