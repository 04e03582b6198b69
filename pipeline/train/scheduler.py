"""NoisyAgent's scheduler: a noise's share and level rise once the agent copes with it."""

import math
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from random import Random
from statistics import fmean
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from perturb.schemas.errors import UsageError, unknown_choice

THRESHOLD = 0.05
FLOOR = 0.25
CAP = 0.5
TOP_LEVEL = 3
_Count = Annotated[int, Meta(ge=0)]


class Readiness(Enum):
    READY = auto()
    WIDE_GAP = auto()
    FAILS_CLEAN = auto()
    TOO_FEW = auto()


class RiseRule(Struct, frozen=True, kw_only=True):
    """NoisyAgent's rule for when a noise may rise, which the curriculum follows too."""

    threshold: float
    min_samples: int
    floor: float = FLOOR

    def judge(self, clean: float, noisy: float, samples: int | None) -> Readiness:
        """Judge two success rates. An unknown number of `samples` is taken to be enough."""
        if samples is not None and samples < self.min_samples:
            return Readiness.TOO_FEW
        if round(clean, 9) <= self.floor:
            return Readiness.FAILS_CLEAN
        # Unrounded, 0.85 - 0.8 is under 0.05.
        return Readiness.READY if round(clean - noisy, 9) < self.threshold else Readiness.WIDE_GAP


def check_share(name: str, value: float, most: float = 1) -> None:
    if not 0 <= value <= most:
        raise UsageError(f"{name} is {value}; it must be from 0 to {most}")


class _Settings(RiseRule, frozen=True, kw_only=True):
    threshold: float = THRESHOLD
    window: int
    confirmations: int = 2
    start_share: float
    step: float
    cap: float
    adaptive: bool = True

    def __post_init__(self) -> None:
        check_share("cap", self.cap, CAP)
        check_share("start_share", self.start_share, self.cap)
        for name in ("threshold", "step", "floor"):
            check_share(name, getattr(self, name))
        for name in ("window", "min_samples", "confirmations"):
            if getattr(self, name) < 1:
                raise UsageError(f"{name} is {getattr(self, name)}; it must be 1 or more")
        if self.min_samples > self.window:
            raise UsageError(
                f"min_samples is {self.min_samples}, more than the window of {self.window}"
            )


class _TaskRates(Struct, frozen=True, array_like=True):
    """One task's two success rates, and the number of its noisy rollouts."""

    clean: float
    noisy: float
    samples: Annotated[int, Meta(ge=1)]


class _Track(Struct):
    """`fresh` counts the latest tasks, which no check has seen; `passed` the checks in a row."""

    rises: _Count = 0
    passed: _Count = 0
    fresh: _Count = 0
    tasks: list[_TaskRates] = []  # msgspec makes a new list for each instance


class _State(Struct):
    settings: _Settings
    noises: dict[str, _Track]


class Scheduler:
    """Decides which rollouts are noisy, from the gaps between clean and noisy success.

    `window` and `min_samples` count one noise's noisy rollouts. `start_share` (half of `cap`),
    `step` (a quarter of it) and `cap` are totals, which the noises split equally, so one that is
    mastered early cannot crowd out the others.

    A check after every task would sooner or later meet a lucky window. So each check takes
    `min_samples` rollouts that no other has seen, and a rise needs `confirmations` of them to pass
    in a row, and the whole window too.
    """

    def __init__(
        self, noises: Sequence[str], *, window: int = 256, cap: float = CAP, **settings: Any
    ) -> None:
        if isinstance(noises, str) or not noises or len(set(noises)) < len(noises):
            raise UsageError(f"the noises are {noises!r}; give one or more, each once")
        derived = {"min_samples": min(64, window), "start_share": cap / 2, "step": cap / 4}
        given = {name: value for name, value in settings.items() if value is not None}
        self._settings = _Settings(window=window, cap=cap, **{**derived, **given})
        self._tracks = {noise: _Track() for noise in noises}
        self._ceiling = _equal_part(cap, len(noises))

    @property
    def shares(self) -> dict[str, float]:
        """Each noise's share of all rollouts."""
        return {noise: self._share(track.rises) for noise, track in self._tracks.items()}

    @property
    def levels(self) -> dict[str, int]:
        return {noise: _level(track.rises) for noise, track in self._tracks.items()}

    def draw(self, count: int, rng: Random) -> list[tuple[str, int] | None]:
        """For each rollout of one task, None or its noise and level. The noisy ones come last."""
        shares = self.shares
        expected = round(count * sum(shares.values()), 9)
        # A group of one has no advantage to learn from, so a pair comes half as often instead.
        unit = 2 if expected < 2 <= count // 2 else 1
        noisy = min(unit * math.floor(expected / unit + rng.random()), count // 2)
        rollouts: list[tuple[str, int] | None] = [None] * (count - noisy)
        if noisy:
            (noise,) = rng.choices(list(shares), list(shares.values()))
            rollouts += [(noise, self.levels[noise])] * noisy
        return rollouts

    def record(
        self,
        noise: str,
        clean: Sequence[float],
        noisy: Sequence[float],
        *,
        level: int | None = None,
    ) -> None:
        """Take one task's successes, from 0 to 1. A task that lacks either kind tells nothing.

        Give the `level` that was drawn, and a task that was under way during a rise is left out.
        """
        track = self._track(noise)
        for success in (*clean, *noisy):
            check_share("a rollout's success", success)
        if not len(clean) or not len(noisy) or level not in (None, _level(track.rises)):
            return
        track.tasks.append(_TaskRates(fmean(clean), fmean(noisy), len(noisy)))
        while _samples(track.tasks) - track.tasks[0].samples >= self._settings.window:
            del track.tasks[0]
        if self._settings.adaptive and self._can_rise(track.rises):
            track.fresh += 1
            self._consider(noise, track)

    def gap(self, noise: str) -> float | None:
        """Clean minus noisy success over the window, or None while that is empty."""
        if not (tasks := self._track(noise).tasks):
            return None
        clean, noisy = _successes(tasks)
        return clean - noisy

    def state(self) -> dict[str, Any]:
        """Plain JSON for `restore`."""
        encoded = msgspec.json.encode(_State(self._settings, self._tracks))
        return msgspec.json.decode(encoded, type=dict[str, Any])

    def restore(self, state: Mapping[str, Any]) -> None:
        """Go on from the `state` of a scheduler with the same noises and settings."""
        try:
            saved = msgspec.convert(state, _State)
        except msgspec.ValidationError as error:
            raise UsageError(f"the scheduler's saved state is damaged: {error}") from None
        before = msgspec.structs.asdict(saved.settings) | {"noises": sorted(saved.noises)}
        now = msgspec.structs.asdict(self._settings) | {"noises": sorted(self._tracks)}
        if changed := [f"{k} was {before[k]}, now {now[k]}" for k in now if before[k] != now[k]]:
            raise UsageError(f"the scheduler was saved with other settings: {'; '.join(changed)}")
        self._tracks = {noise: saved.noises[noise] for noise in self._tracks}

    def _consider(self, noise: str, track: _Track) -> None:
        verdict = self._judge(track.tasks[-track.fresh :])
        if verdict is Readiness.TOO_FEW:
            return
        track.fresh = 0
        track.passed = track.passed + 1 if verdict is Readiness.READY else 0
        is_confirmed = track.passed >= self._settings.confirmations
        if is_confirmed and self._judge(track.tasks) is Readiness.READY:
            self._tracks[noise] = _Track(rises=track.rises + 1)  # the window was of easier noise

    def _judge(self, tasks: Sequence[_TaskRates]) -> Readiness:
        return self._settings.judge(*_successes(tasks), _samples(tasks))

    def _can_rise(self, rises: int) -> bool:
        return _level(rises) < TOP_LEVEL or self._share(rises + 1) > self._share(rises) + 1e-12

    def _share(self, rises: int) -> float:
        total = self._settings.start_share + rises * self._settings.step
        return min(total / len(self._tracks), self._ceiling)

    def _track(self, noise: str) -> _Track:
        if noise not in self._tracks:
            raise unknown_choice("noise", noise, self._tracks)
        return self._tracks[noise]


def _equal_part(whole: float, count: int) -> float:
    """A part that rounding cannot add up to more than the whole."""
    part = whole / count
    while max(sum([part] * count), part * count) > whole:
        part = math.nextafter(part, 0)
    return part


def _level(rises: int) -> int:
    return min(1 + rises, TOP_LEVEL)


def _samples(tasks: Sequence[_TaskRates]) -> int:
    return sum(task.samples for task in tasks)


def _successes(tasks: Sequence[_TaskRates]) -> tuple[float, float]:
    """Both rates weigh the tasks alike, so that the mix of easy and hard tasks cancels out."""
    weights = [task.samples for task in tasks]
    return fmean([t.clean for t in tasks], weights), fmean([t.noisy for t in tasks], weights)
