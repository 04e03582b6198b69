"""The conditions by the names of their transforms, round any environment."""

from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import Any, get_args

from msgspec.structs import replace

from perturb.pipeline.build_options import as_paths
from perturb.pipeline.live.conditions import dead_ends, listings, objections, redirects
from perturb.pipeline.live.conditions.listings import listing
from perturb.pipeline.live.conditions.setup import Setup
from perturb.pipeline.live.conditions.tool_noise import Burying, Failing, Misleading, Truncating
from perturb.pipeline.live.conditions.user_noise import Chatty, Correcting, Vague
from perturb.pipeline.live.environment import Condition, Environment
from perturb.pipeline.live.episode import Episode
from perturb.pipeline.live.verdict import verdict_on
from perturb.pipeline.storage import Location
from perturb.schemas.errors import UsageError, unknown_choice
from perturb.schemas.model import Message, Split, ToolCall
from perturb.transforms.context import Context, Level, Situation, default_context
from perturb.transforms.recipe_files import faults_in
from perturb.transforms.symbolic.distractor_tools import DistractorTools
from perturb.transforms.symbolic.rename_parameters import RenameParameters
from perturb.transforms.symbolic.rename_tools import RenameTools
from perturb.transforms.symbolic.rewrite_descriptions import RewriteDescriptions
from perturb.transforms.symbolic.semantic_trap import SemanticTrap

SetUp = Callable[[Setup], Condition | None]  # None for a task that it has no hold on
# NoisyAgent's seven, which all leave the task solvable.
NOISES: dict[str, Callable[[Environment, Situation], Condition]] = {
    "ambiguous_request": Vague,
    "inconsistent_request": Correcting,
    "redundant_request": Chatty,
    "transient_failure": Failing,
    "truncated_output": Truncating,
    "misleading_output": Misleading,
    "redundant_output": Burying,
}


def _noise(name: str, setup: Setup) -> Condition | None:
    noisy = NOISES[name](setup.environment, setup.situation)
    return noisy if noisy.touched or not name.endswith("_request") else None


LIVE_CONDITIONS: dict[str, SetUp] = {
    **{name: partial(_noise, name) for name in NOISES},
    "typos": listings.typos,
    "rename_tools": listing(RenameTools),
    "rename_parameters": listing(RenameParameters),
    "nest_parameters": listings.nest_parameters,
    "rewrite_descriptions": listing(RewriteDescriptions),
    "semantic_trap": listing(SemanticTrap),
    "distractor_tools": listing(DistractorTools),
    "spare_tools": listings.spare_tools,
    "deprecate_tool": partial(redirects.dead_tool, death="notice"),
    "deprecate_value": redirects.deprecate_value,
    "deprecate_parameter": redirects.deprecate_parameter,
    "error_fallback": partial(redirects.dead_tool, death="error"),
    "null_fallback": partial(redirects.dead_tool, death="silence"),
    "format_shift": redirects.format_shift,
    "rejected_argument": objections.rejected_argument,
    "stale_write": objections.stale_write,
    "denied_call": objections.denied_call,
    "uncertain_write": dead_ends.uncertain_write,
    "fatal_error": dead_ends.fatal_error,
    "missing_tool": dead_ends.missing_tool,
    "missing_condition": dead_ends.missing_condition,
}


class _InOwnLoop(Condition):
    """Notes what a user's own loop shows the agent, as an episode would."""

    def __init__(self, inner: Environment) -> None:
        super().__init__(inner)
        self._episode = Episode(inner, max_steps=1)

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        result = self.pass_on(name, arguments)
        call = ToolCall(str(len(self._episode.messages)), name, arguments)
        self._episode.messages += (
            Message("assistant", "", (call,)),
            Message("tool", result, (), call.id),
        )
        self.task_facts.shown.append(result)
        return result

    def reply(self, text: str) -> str | None:
        if (answer := self.inner.reply(text)) is not None:
            self.task_facts.shown.append(answer)
        return answer

    def succeeded(self, answer: str) -> bool:
        self._episode.answer = answer
        return verdict_on(self._episode).success


def add_noise(
    environment: Environment,
    noise: str,
    *,
    level: int = 1,
    seed: int = 0,
    split: Split = "train",
    faults: Location | Sequence[Location] = (),
) -> Condition:
    """`environment` under one condition, in the wording of `split` or of your `faults` files.

    The result's `touched` turns true once the agent has met it. It stays false where the condition
    has no hold, such as a vague request with no `needed` value.
    """
    if noise not in LIVE_CONDITIONS:
        raise unknown_choice("noise", noise, LIVE_CONDITIONS)
    if split not in get_args(Split):
        raise unknown_choice("split", split, get_args(Split))
    context = environment.task_facts.wording or default_context(split)
    if faults:
        context = replace(context, faults=faults_in(as_paths(faults)))
    noisy = under(noise, environment, as_level(level), seed, context)
    return _InOwnLoop(noisy or Condition(environment))


def under(
    name: str, environment: Environment, level: Level, seed: int | str, context: Context
) -> Condition | None:
    """None where the condition has no hold, as on a turn that needs no call."""
    rng, facts = Random(f"{name} {seed} {environment.request}"), environment.task_facts
    if facts.clean_run and not environment.expected_calls:
        return None
    return LIVE_CONDITIONS[name](Setup(environment, level, rng, context))


def as_level(level: int) -> Level:
    levels: tuple[Level, ...] = get_args(Level)
    if level not in levels:
        raise UsageError(f"the level is {level!r}; choose from: 1, 2, 3")
    return levels[levels.index(level)]
