"""What an evaluation plays: the sandbox, a dataset's next actions, logs, or the user's tools."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import count, takewhile
from typing import Any, NamedTuple

from msgspec.structs import replace

from perturb.pipeline.build_options import as_paths
from perturb.pipeline.building.logged_tasks import logged_tasks
from perturb.pipeline.dataset.reading import open_dataset
from perturb.pipeline.evaluate.jobs import (
    Pairing,
    Task,
    jobs_for,
    own_pairings,
    play_jobs,
    sandbox_pairings,
)
from perturb.pipeline.evaluate.metrics import CLEAN, Judged
from perturb.pipeline.evaluate.next_action import play_probes, probes
from perturb.pipeline.evaluate.settings import EvaluateSettings
from perturb.pipeline.live.conditions.catalogue import LIVE_CONDITIONS
from perturb.pipeline.live.environment import Environment
from perturb.pipeline.live.evaluation import Kind
from perturb.pipeline.live.own_environments import Environments, own_environments
from perturb.pipeline.live.replay.environment import Replay
from perturb.pipeline.live.verdict import Judge
from perturb.pipeline.options import flag, names_in, read_text
from perturb.pipeline.sandbox.conditions import CONDITIONS
from perturb.pipeline.storage import Location
from perturb.schemas.errors import PerturbError, UsageError
from perturb.schemas.model import Message
from perturb.transforms.context import Context, default_context
from perturb.transforms.recipe_files import faults_in

# The conditions, tasks and trials that an earlier try has judged.
Done = Collection[tuple[str, str, int]]
_RECORDED = ("tasks", "seed", "max_new_tokens")
_LOGS_A_TASK = 20
# The options that only some kinds take, and the flag that chooses each kind.
_ONLY_FOR: dict[str, tuple[Kind, ...]] = {
    "size": ("sandbox",),
    "wording": ("sandbox",),
    "agent_command": ("sandbox", "replay", "environment"),
    "level": ("sandbox", "replay", "environment"),
    "max_steps": ("sandbox", "replay", "environment"),
    "judge_url": ("sandbox", "replay", "environment"),
    "trials": ("sandbox", "replay", "environment"),
    "system_prompt": ("replay", "environment"),
    "faults": ("replay", "environment"),
}


class Suite(NamedTuple):
    """`conditions` maps each to the transform that teaches it. `mark` changes if the tasks do."""

    kind: Kind
    conditions: dict[str, str | None]
    total: int
    play: Callable[[Any, Done, Judge | None], Iterator[Judged]]
    recorded: tuple[str, ...]
    mark: str = ""

    def require(self, conditions: str | None, must_play: Collection[str]) -> None:
        """It is an error if a condition that `--conditions` or `--fail-under` names is left out."""
        asked = [name.strip() for name in conditions.split(",")] if conditions else []
        if unfit := " or ".join(name for name in asked if name not in self.conditions):
            raise PerturbError(f"no task fits {unfit}; give other tasks, or leave it out")
        if unplayed := {*must_play} - self.conditions.keys():
            name, played = min(unplayed), ", ".join(self.conditions)
            raise UsageError(f"--fail-under names {name!r}, and this run plays only: {played}")


def suite_for(
    dataset: Location | None,
    replay: Any,
    environment: str | Environments | None,
    settings: EvaluateSettings,
    options: Mapping[str, Any],
    reading: Mapping[str, Any],
) -> Suite:
    named: dict[Kind, Any] = {"dataset": dataset, "replay": replay, "environment": environment}
    kind, *others = [kind for kind, given in named.items() if given] or ["sandbox"]
    if others:
        raise UsageError("give only one of --dataset, --replay and --environment")
    for name, value in {**options, **reading}.items():
        kinds = _ONLY_FOR.get(name, ("replay",) if name in reading else (kind,))
        if value is not None and kind not in kinds:
            raise UsageError(
                f"{flag(name)} applies to {_called(kinds[0])}, and not to {_called(kind)}"
            )
    if dataset:
        return _dataset(dataset, settings)
    if replay:
        most = _LOGS_A_TASK * settings.tasks
        logged, context = logged_tasks(as_paths(replay), reading, "test", most, settings.seed)
        tasks = (Task(task.id, partial(Replay, task)) for task in logged)
        return _own(kind, tasks, context, settings)
    if environment:
        make = own_environments(environment)
        faults = faults_in(as_paths(reading.get("faults", ())))
        context = replace(default_context("test"), faults=faults)
        return _own(kind, _numbered(make), context, settings)
    names = names_in(settings.conditions, CONDITIONS, "condition")
    taught = {name: CONDITIONS[name].transform for name in names}
    return _live(kind, taught, [*sandbox_pairings(names, settings)], settings, ("size", "wording"))


def _numbered(make: Environments) -> Iterator[Task]:
    with suppress(IndexError):  # the end of a list of tasks
        for number in count():
            make(number)
            yield Task(str(number), partial(make, number))


def _called(kind: Kind) -> str:
    return "the sandbox" if kind == "sandbox" else flag(kind)


def _dataset(path: Location, settings: EvaluateSettings) -> Suite:
    dataset = open_dataset(path)
    found = probes(dataset, settings.tasks, settings.seed)
    names = names_in(settings.conditions, dict.fromkeys(p.condition for p in found), "condition")
    chosen = [probe for probe in found if probe.condition in names]

    def play(agent: Any, done: Done, _: object) -> Iterator[Judged]:
        left = [probe for probe in chosen if (probe.condition, probe.task, 0) not in done]
        return play_probes(agent, left, settings.batch_size)

    return Suite("dataset", _taught(names), len(chosen), play, _RECORDED, dataset.manifest.plan)


def _own(kind: Kind, tasks: Iterator[Task], context: Context, settings: EvaluateSettings) -> Suite:
    names = names_in(settings.conditions, (CLEAN, *LIVE_CONDITIONS), "condition")
    prompt = read_text("system_prompt", settings.system_prompt) if settings.system_prompt else None
    if prompt is not None:
        tasks = (Task(task.id, partial(_with_prompt, task.make, prompt)) for task in tasks)
    if not (pairings := [*own_pairings(tasks, names, context, settings)]):
        raise PerturbError(f"no task fits {' or '.join(names)}")
    fitting = [name for name in names if any(pairing.condition == name for pairing in pairings)]
    return _live(kind, _taught(fitting), pairings, settings, (), repr([context.faults, prompt]))


def _live(
    kind: Kind,
    conditions: dict[str, str | None],
    pairings: list[Pairing],
    settings: EvaluateSettings,
    recorded: tuple[str, ...],
    mark: str = "",
) -> Suite:
    jobs = jobs_for(pairings, settings.trials)

    def play(agent: Any, done: Done, judge: Judge | None) -> Iterator[Judged]:
        return play_jobs(agent, [job for job in jobs if job[:3] not in done], settings, judge)

    mark += repr([(job.task, job.environment.request) for job in jobs])
    recorded = (*_RECORDED, *recorded, "level", "max_steps", "trials", "judge_model")
    return Suite(kind, conditions, len(jobs), play, recorded, mark)


def _with_prompt(make: Callable[[], Environment], prompt: str) -> Environment:
    """Before any condition, which may rename the tools that the prompt speaks of."""
    task = make()
    facts, own = task.task_facts, task.earlier_turns
    skipped = len([*takewhile(lambda message: message.role == "system", own)])
    task.earlier_turns = (Message("system", prompt), *own[skipped:])
    if log := facts.clean_run:
        facts.clean_run = replace(log, messages=(task.earlier_turns[0], *log.messages[skipped:]))
    return task


def _taught(names: list[str]) -> dict[str, str | None]:
    return {name: None if name == CLEAN else name for name in names}
