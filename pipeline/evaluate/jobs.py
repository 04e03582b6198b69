"""Pairs tasks with conditions, and plays them, whatever the tasks come from."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from msgspec.structs import replace

from perturb.pipeline.evaluate.metrics import CLEAN, CONTROL, UNTROUBLED, Judged
from perturb.pipeline.evaluate.settings import EvaluateSettings
from perturb.pipeline.live.conditions.catalogue import as_level, under
from perturb.pipeline.live.environment import Condition, Environment
from perturb.pipeline.live.episode import Agent, Episode, OwnLoop, Script, play, step_limit
from perturb.pipeline.live.replay.scripted import Oracle
from perturb.pipeline.live.verdict import Judge, verdict_on
from perturb.pipeline.sandbox.conditions import cases
from perturb.pipeline.sandbox.world import Sandbox
from perturb.pipeline.text import plural
from perturb.schemas.identity import stable_hash
from perturb.schemas.rows import message_dict
from perturb.transforms.context import Context

_TRIES_A_TASK = 20
_SPARE_STEPS = 2  # someone else's plan may take more steps than the task's own


class Task(NamedTuple):
    id: str
    make: Callable[[], Environment]


class Pairing(NamedTuple):
    """`draw` sets the condition up afresh from a number, or gives None if that draw misses."""

    condition: str
    task: Task
    level: int | None
    draw: Callable[[int], Condition | None]
    first: Condition | None = None  # draw 0, if it is at hand


class Job(NamedTuple):
    condition: str
    task: str
    trial: int
    level: int | None
    environment: Condition


def own_pairings(
    tasks: Iterable[Task], names: Sequence[str], context: Context, settings: EvaluateSettings
) -> Iterator[Pairing]:
    """For each condition, the first tasks that it fits. They go task by task, to share prompts."""
    counts, unfair = dict.fromkeys(names, 0), 0
    for task in islice(tasks, _TRIES_A_TASK * settings.tasks):
        level = as_level(settings.level or 1 + stable_hash(task.id) % 3)
        for name in (name for name in names if counts[name] < settings.tasks):
            draw = partial(_drawn, name, task, level, context, settings.seed)
            if first := draw(0):
                counts[name] += 1
                yield Pairing(name, task, None if name == CLEAN else level, draw, first)
            unfair += name == CLEAN and not first
    if unfair:
        tasks_left = plural(unfair, "task")
        logging.getLogger(__name__).info(f"Left out {tasks_left} that the logged run itself fails.")


def _drawn(
    name: str, task: Task, level: int, context: Context, seed: int, trial: int
) -> Condition | None:
    """A logged task is tried first: it must be one that can be won, and that meets the trouble."""

    def draw() -> Condition | None:
        if name == CLEAN:
            return Condition(task.make())
        return under(name, task.make(), as_level(level), f"{seed}{'+' * trial}", context)

    if not (drawn := draw()) or not drawn.task_facts.clean_run:
        return drawn
    (tried,) = play(Oracle(), [Episode(drawn, step_limit(drawn) + _SPARE_STEPS)], 1)
    return draw() if (drawn.touched or name == CLEAN) and verdict_on(tried).success else None


def sandbox_pairings(names: Sequence[str], settings: EvaluateSettings) -> Iterator[Pairing]:
    terms = settings.size, settings.seed, settings.level, settings.wording or ""
    for row in zip(*(islice(cases(name, *terms), settings.tasks) for name in names), strict=True):
        for name, case in zip(names, row, strict=True):
            yield Pairing(name, Task(case.id, case.clean), case.level, case.draw)


def jobs_for(pairings: Sequence[Pairing], trials: int) -> list[Job]:
    """With `clean`, every task is also played clean, to tell what a condition itself costs."""
    clean = {pairing.task.id for pairing in pairings if pairing.condition in UNTROUBLED}
    others = {p.task.id: p.task for p in pairings if clean and p.task.id not in clean}
    controls = (Pairing(CONTROL, task, None, partial(_as_it_is, task)) for task in others.values())
    return [
        Job(pairing.condition, pairing.task.id, trial, pairing.level, environment)
        for pairing in (*pairings, *controls)
        for trial in range(trials)
        if (environment := (pairing.draw(trial) if trial else pairing.first) or pairing.draw(0))
    ]


def _as_it_is(task: Task, _: int) -> Condition:
    return Condition(task.make())


def play_jobs(
    agent: Agent | OwnLoop | Script,
    jobs: Sequence[Job],
    settings: EvaluateSettings,
    judge: Judge | None,
) -> Iterator[Judged]:
    running: dict[Episode, Job] = {}

    def episodes(batch: Sequence[Job]) -> Iterator[Episode]:
        for job in batch:
            steps = settings.max_steps or step_limit(job.environment) + _SPARE_STEPS
            running[episode := Episode(job.environment, steps)] = job
            yield episode

    size = settings.batch_size
    ended: Iterable[Episode] = play(agent, episodes(jobs), size)
    if judge and isinstance(agent, OwnLoop):  # its calls would time out while the judge reads
        batches = (episodes(jobs[start : start + size]) for start in range(0, len(jobs), size))
        ended = chain.from_iterable([*play(agent, batch, size)] for batch in batches)
    for episode in ended:
        job = running.pop(episode)
        start, task = len(job.environment.earlier_turns), job.environment.task
        expected = task.answer if isinstance(task, Sandbox) else episode.facts.right_reply or None
        transcript = {
            "messages": list(map(message_dict, episode.trajectory.messages[start:])),
            "tools": [tool.name for tool in job.environment.tools],
            "expected": expected,
        }
        verdict = replace(verdict_on(episode, judge), level=job.level)
        if job.condition in (CLEAN, CONTROL):
            verdict = replace(verdict, touched=None)
        yield Judged(job.condition, job.task, job.trial, verdict, transcript)
