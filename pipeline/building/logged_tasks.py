"""The tasks in a user's logs, for replay, with what conditions may borrow from those logs."""

import heapq
from collections.abc import Mapping, Sequence
from typing import Any

from perturb.pipeline.building.planning.material import head_sample, learn_material, make_perturber
from perturb.pipeline.building.settings import resolve_settings
from perturb.pipeline.dataset.manifest import has_manifest
from perturb.pipeline.live.replay.tasks import LoggedTask, tasks_in
from perturb.pipeline.storage import Folder
from perturb.schemas.errors import PerturbError
from perturb.schemas.identity import stable_hash
from perturb.schemas.model import Split, Trajectory
from perturb.transforms.context import Context


def logged_tasks(
    inputs: Sequence[str], options: Mapping[str, Any], split: Split, most_logs: int, seed: int
) -> tuple[list[LoggedTask], Context]:
    """In a seeded order. `split` picks the wording, and the rows of a built dataset."""
    settings = resolve_settings(options)
    files = settings.discover(inputs).files
    built = [has_manifest(Folder(one)) for one in inputs if not one.startswith("hf://")]
    if any(built) and not options.get("input_split"):
        files = [file for file in files if file.split in (None, split)]
        if not files:
            raise PerturbError(f"the dataset has no {split} split; change its --test-size")
    material = learn_material(head_sample(files, settings), settings.reader)
    perturber = make_perturber(settings, material)
    kept: list[tuple[int, str]] = []  # those with the highest hashes are an even sample
    logs: dict[str, Trajectory] = {}
    rejection, failed = None, 0
    for entry in settings.reader.entries_in(files):
        rejection, failed = rejection or entry.error, failed + bool(entry.failed_by)
        if (source := entry.source) and source.source_id not in logs:
            if (log := source.original or source.trajectory).tools:
                logs[source.source_id] = log
                heapq.heappush(kept, (stable_hash(seed, source.source_id), source.source_id))
            if len(kept) > most_logs:
                del logs[heapq.heappop(kept)[1]]
    tasks = [task for name, log in logs.items() for task in tasks_in(log, name)]
    if not tasks:
        why = f"; a record was rejected as {rejection}" if rejection else ""
        why += f"; {failed:,} are marked as failed, which --include-failed keeps" * bool(failed)
        raise PerturbError(f"no log has tools, and a user's turn that the agent answers{why}")
    return sorted(tasks, key=lambda task: stable_hash(seed, task.id)), perturber._contexts[split]
