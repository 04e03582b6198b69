"""Writes the oracle's clean trajectories, as a corpus for `build-dataset`."""

from collections import Counter
from itertools import islice
from typing import get_args

from perturb.pipeline.live.episode import Episode, play
from perturb.pipeline.outputs import new_file
from perturb.pipeline.sandbox.bookings import Bookings
from perturb.pipeline.sandbox.domain import domain_named, links_of
from perturb.pipeline.sandbox.scripted import Oracle
from perturb.pipeline.sandbox.tasks import Task, draw_tasks
from perturb.pipeline.sandbox.world import Sandbox
from perturb.pipeline.storage import Location
from perturb.schemas import jsontext
from perturb.schemas.errors import UsageError, unknown_choice
from perturb.schemas.model import Split, Trajectory
from perturb.schemas.rows import message_dict, tool_dict

_TASKS_A_WRITE = 6


def clean_run(task: Task, domain: str = "places", writes: bool = False) -> Trajectory:
    world = Bookings(task) if writes else Sandbox(task, domain)
    (episode,) = play(Oracle(), [Episode(world, world.expected_calls + 1)], 1)
    if not world.succeeded(episode.answer or ""):
        raise RuntimeError(f"the oracle failed the clean task {task.id}")
    return episode.trajectory


def write_sandbox_corpus(
    output: Location,
    tasks: int,
    *,
    size: str = "full",
    domain: str = "places",
    split: Split = "train",
    seed: int = 0,
    overwrite: bool = False,
) -> Counter[int]:
    """Write `tasks` trajectories as JSONL. Returns how many have each number of calls."""
    if tasks < 1:
        raise UsageError(f"--tasks must be 1 or more, not {tasks}")
    if split not in get_args(Split):
        raise unknown_choice("split", split, get_args(Split))
    links_of(size), domain_named(domain)
    lengths: Counter[int] = Counter()
    with new_file(output, overwrite) as file:
        for number, task in enumerate(islice(draw_tasks(split, seed, size), tasks), 1):
            trajectory = clean_run(task, domain, writes=number % _TASKS_A_WRITE == 0)
            lengths[len(trajectory.steps)] += 1
            record = {
                "task_id": task.id,
                "messages": list(map(message_dict, trajectory.messages)),
                "tools": list(map(tool_dict, trajectory.tools)),
            }
            file.write(jsontext.utf8(record) + b"\n")
    return lengths
