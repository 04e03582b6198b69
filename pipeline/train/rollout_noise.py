"""Decides which rollouts of a task are noisy, and gives their advantages and their gaps."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from random import Random
from statistics import fmean, stdev
from typing import NamedTuple

from perturb.pipeline.live.conditions.catalogue import LIVE_CONDITIONS, NOISES, add_noise
from perturb.pipeline.live.environment import Condition, Environment
from perturb.pipeline.live.own_environments import Environments
from perturb.pipeline.options import names_in
from perturb.pipeline.train.scheduler import CAP, TOP_LEVEL, Scheduler
from perturb.pipeline.train.settings import GRPO_STEPS, TrainSettings, process_count

Noise = tuple[str, int]  # its name and level
_FIXED_SHARES = {"none": 0.0, "fixed": CAP, "all": 1.0}
_WINDOW, _SHORT_WINDOW = 256, 64
_EPSILON = 1e-4  # as in TRL, so that the arm without noise is plain GRPO


class TaskSuccesses(NamedTuple):
    noise: Noise | None
    clean: list[float]
    noisy: list[float]


class RolloutNoise:
    def __init__(self, environments: Environments, settings: TrainSettings) -> None:
        self.environments, self._settings = environments, settings
        known = LIVE_CONDITIONS if settings.noises else NOISES
        self._noises = names_in(settings.noises, known, "noise")
        a_step = settings.batch_size * settings.accumulate * process_count()
        a_noise = (settings.steps or GRPO_STEPS) * a_step * CAP / 2 / len(self._noises)
        window = settings.window or (_WINDOW if a_noise >= 2 * _WINDOW else _SHORT_WINDOW)
        is_scheduled = settings.noise == "scheduled"
        self.scheduler = Scheduler(
            self._noises, window=window, min_samples=window // 4, adaptive=is_scheduled
        )
        self.warning = None
        if is_scheduled and a_noise < window / 2:
            self.warning = (
                f"the noise is unlikely to rise: each gets about {a_noise:.0f} rollouts, "
                f"and a rise takes {window // 2}; raise --steps, or name fewer --noises"
            )

    def set_up(self, task: int) -> list[tuple[Environment, Noise | None]]:
        """A task's noisy rollouts all meet the same noise, so that only the policy differs."""
        rng = Random(f"{self._settings.seed} {task}")
        seed = rng.getrandbits(32)
        return [
            (add_noise(fresh, noise[0], level=noise[1], seed=seed) if noise else fresh, noise)
            for noise in self._draw(rng)
            for fresh in [self.environments(task)]
        ]

    def record(self, outcomes: Sequence[TaskSuccesses]) -> dict[str, float]:
        """Tell the scheduler of a step's tasks. Returns the step's figures for the log."""
        is_scheduled = self._settings.noise == "scheduled"
        for noise, clean, noisy in outcomes:
            if noise:
                level = noise[1] if is_scheduled else None
                self.scheduler.record(noise[0], clean, noisy, level=level)
        series: dict[str, list[float]] = {
            "success": [s for outcome in outcomes for s in outcome.clean + outcome.noisy],
            "clean_success": [s for outcome in outcomes for s in outcome.clean],
            "noisy_success": [s for outcome in outcomes for s in outcome.noisy],
            "gap": [fmean(o.clean) - fmean(o.noisy) for o in outcomes if o.clean and o.noisy],
            "level": [outcome.noise[1] for outcome in outcomes if outcome.noise],
        }
        figures = {name: fmean(values) for name, values in series.items() if values}
        gaps = {f"gap/{noise}": self.scheduler.gap(noise) for noise in self._noises}
        figures |= {name: gap for name, gap in gaps.items() if gap is not None}
        if not is_scheduled:
            return figures | {"share": len(series["noisy_success"]) / len(series["success"])}
        shares, levels = self.scheduler.shares, self.scheduler.levels
        figures |= {"share": sum(shares.values()), "level": fmean(levels.values())}
        figures |= {f"share/{noise}": share for noise, share in shares.items()}
        return figures | {f"level/{noise}": level for noise, level in levels.items()}

    def _draw(self, rng: Random) -> list[Noise | None]:
        count = self._settings.rollouts
        if self._settings.noise == "scheduled":
            return self.scheduler.draw(count, rng)
        noisy = int(count * _FIXED_SHARES[self._settings.noise])
        drawn: list[Noise | None] = [(rng.choice(self._noises), rng.randint(1, TOP_LEVEL))]
        return [None] * (count - noisy) + drawn * noisy


def noise_met(set_up: Sequence[tuple[Environment, Noise | None]]) -> list[Noise | None]:
    """After the episodes, each rollout's noise. One that struck none of them counts as absent.

    A single rollout that failed before the noise came stays noisy, or the gap would be biased.
    """
    struck = any(noise and isinstance(one, Condition) and one.touched for one, noise in set_up)
    return [noise if struck else None for _, noise in set_up]


def advantages(rewards: Sequence[float], groups: Sequence[Hashable]) -> list[float]:
    """Each reward less its group's mean, over the group's sample deviation. 0 in a group of one.

    In NoisyAgent, a rollout's group holds only those of its task that were as clean or as noisy.
    """
    members: defaultdict[Hashable, list[float]] = defaultdict(list)
    for reward, group in zip(rewards, groups, strict=True):
        members[group].append(reward)
    return [_standardised(r, members[group]) for r, group in zip(rewards, groups, strict=True)]


def _standardised(reward: float, own: Sequence[float]) -> float:
    return (reward - fmean(own)) / (stdev(own) + _EPSILON) if len(set(own)) > 1 else 0.0
