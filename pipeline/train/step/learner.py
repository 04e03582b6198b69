"""Computes the loss and gradient of any rows, within the device's memory."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

from perturb.pipeline.train.settings import TrainSettings
from perturb.pipeline.train.step.memory import Memory
from perturb.pipeline.train.step.passes import Passes
from perturb.pipeline.train.step.planning import (
    Batch,
    Limits,
    Load,
    Row,
    Tree,
    batch_load,
    plan,
    work,
)
from perturb.pipeline.train.step.sharing import why_not_shared

# `enough`, `a_pass` and `a_row` of `Limits`. They are estimates, and change only the speed.
_CPU_COSTS, _GPU_COSTS = (1024, 48, 8), (16384, 512, 64)
_CHECKPOINT = partial(checkpoint, use_reentrant=False)
_A_COMPILED_ROW = 128
_RECOMPUTING = 0.5  # what checkpointing adds to a layer's work
_TRUNKS_KEYS = 5  # a row's own copy of its keys, and two trunks' keys with their gradients


class Learner:
    """`unshared` says why no prefix is shared, if none is."""

    def __init__(self, model: Any, settings: TrainSettings, bf16: bool, processes: int = 1) -> None:
        self.passes = Passes(model, bf16, settings.temperature)
        self._costs = _CPU_COSTS if self.passes.device.type == "cpu" else _GPU_COSTS
        if settings.compile:  # a tree's attention cuts each compiled layer in pieces
            self._costs = (*self._costs[:2], _A_COMPILED_ROW)
        model.eval()
        self.unshared = why_not_shared(self.passes)
        model.train()
        self.memory = Memory(self.passes, self.unshared is None, processes)
        self._shares = self.unshared is None and not settings.separate_rows
        layers = len(self.memory.layers) if model.supports_gradient_checkpointing else 0
        always, never = settings.gradient_checkpointing, settings.gradient_checkpointing is False
        self._choices = range(layers if always else 0, 1 if never else layers + 1)

    def least_memory(self, load: Load) -> float:
        """With all the checkpointing that is allowed."""
        return self.memory.needed(load, self._choices[-1])

    def layers_to_checkpoint(self, load: Load) -> int:
        """The fewest that leave room, or else all that are allowed."""
        at = bisect_left(self._choices, True, key=lambda count: self._fits(count, load))
        return self._choices[min(at, len(self._choices) - 1)]

    def checkpoint(self, count: int) -> None:
        """The first layers, whose activations would wait longest."""
        for number, layer in enumerate(self.memory.layers):
            layer.gradient_checkpointing = number < count
            layer._gradient_checkpointing_func = _CHECKPOINT

    def plan(self, rows: list[Row]) -> tuple[Sequence[Batch | Tree], int]:
        """The passes, and how many layers they checkpoint. Trunks may be worth a few more."""
        loads = [batch_load([row]) for row in rows]
        with_trunks = [load._replace(keys=_TRUNKS_KEYS * load.tokens) for load in loads]
        needs = (loads, with_trunks) if self._shares else (loads,)
        plans = []
        for count in sorted({max(map(self.layers_to_checkpoint, n), default=0) for n in needs}):
            limits = Limits(partial(self._fits, count), *self._costs)
            passes = plan(rows, limits, self._shares)
            again = _RECOMPUTING * count / max(len(self.memory.layers), 1)
            plans.append((work(passes, limits) * (1 + again), count, passes))
        _, count, passes = min(plans, key=lambda one: one[0])
        return passes, count

    def learn(self, rows: list[Row]) -> torch.Tensor:
        """The loss, whose gradient is added to the weights'."""
        passes, count = self.plan(rows)
        self.checkpoint(count)
        return self.passes.run(passes)

    def _fits(self, checkpointed: int, load: Load) -> bool:
        return self.memory.needed(load, checkpointed) <= self.memory.free
