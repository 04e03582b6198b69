"""Makes one of TRL's trainers compute each step as a whole."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

import torch
from accelerate.utils import gather_object
from transformers import Trainer

from perturb.pipeline.train.settings import TrainSettings
from perturb.pipeline.train.step.learner import Learner
from perturb.pipeline.train.step.passes import Passes
from perturb.pipeline.train.step.planning import Batch, Load, Row
from perturb.schemas.errors import PerturbError

_GIB = 2**30
_TOKENS = ("input_ids", "prompt_ids", "completion_ids")  # in a batch of SFT, and of GRPO
_LOGITS_A_TILE = 1024  # about what TRL's loss holds at once, in tokens
_LONGEST_EVER = 2**24


class WholeSteps(Trainer):  # type: ignore[misc]
    """Comes before TRL's trainer among the bases.

    The trainer deals out and counts its batches as ever. Their rows wait here for the step's last
    batch, and are then regrouped. Where the batches matter, TRL's own loss takes them as they are.
    """

    learner: Learner | None = None
    _regroups = False

    def rows_in(self, batch: Any, count: Any) -> Iterable[Row]:
        """The step's loss is the mean of the processes' sums. SFT's learns `count` tokens."""
        raise NotImplementedError

    def logged_loss(self, loss: torch.Tensor, rows: list[Row]) -> torch.Tensor:
        return loss

    def prepare(self, settings: TrainSettings) -> str | None:
        """Try the model out. Returns the reason if it can share no prefix."""
        self._waiting: list[Row] = []
        self._settings = settings
        if self.is_fsdp_enabled or self.is_deepspeed_enabled:
            return "the weights are sharded"  # so all processes must make the same passes
        self.learner = Learner(self.model, settings, self.args.bf16, self.args.world_size)
        # All processes must refuse the same rows.
        self.learner.memory.free = min(gather_object([self.learner.memory.free]))
        if self.aux_loss_enabled:
            return "the experts' balancing loss depends on the batch"
        if self.accelerator.scaler is not None:
            return "the loss is scaled for fp16"
        self._regroups = True
        return self.learner.unshared

    def fits(self, tokens: int, targets: int) -> bool:
        """Whether a row of that many tokens, of which `targets` are learned, can be trained on."""
        return self._needed(tokens, targets) <= self._free

    def longest(self) -> int:
        """The most tokens that fit in a row, even if all are learned."""
        return bisect_right(range(1, _LONGEST_EVER), False, key=lambda n: not self.fits(n, n))

    def too_large(self, what: str, tokens: int, targets: int, remedy: str) -> PerturbError:
        settings, remedies = self._settings, [remedy] * self.fits(1, 1)
        remedies += ["lower --batch-size"] * (not self._regroups and settings.batch_size > 1)
        remedies += ["allow gradient checkpointing"] * (settings.gradient_checkpointing is False)
        remedies += ["train with --lora-rank 16"] * (not settings.lora_rank)
        remedies.append("take a smaller model or a device with more memory")
        needed, free = self._needed(tokens, targets) / _GIB, max(self._free, 0) / _GIB
        return PerturbError(
            f"{what} of {tokens:,} tokens needs {needed:.2f} GiB, and the model and its optimiser "
            f"leave {free:.2f}; {', or '.join(remedies)}"
        )

    def compute_loss(self, model: Any, inputs: Any, *others: Any, **options: Any) -> Any:
        if self.learner and not self._regroups:
            width = sum(inputs[key].shape[1] for key in _TOKENS if key in inputs)
            self.learner.checkpoint(self.learner.layers_to_checkpoint(self._load(width, width)))
        if not (self.learner and self._regroups):
            return super().compute_loss(model, inputs, *others, **options)
        self._waiting += self.rows_in(inputs, options.get("num_items_in_batch"))
        loss = torch.zeros((), device=self.args.device)
        if self.accelerator.sync_gradients:
            rows, self._waiting = self._waiting, []
            loss = self.logged_loss(self.learner.learn(rows), rows)
            self._average_gradients()
        return loss.requires_grad_()  # the trainer's own backward pass finds nothing to do

    @torch.no_grad()
    def mean_loss(self, rows: list[Row]) -> float:
        """Of a learned token. Every process is given the same rows."""
        rank, count = self.args.process_index, self.args.world_size
        self.model_wrapped.eval()
        with torch.compiler.set_stance("force_eager"):  # compiling again would take longer
            if self.learner:
                total = self.learner.learn(rows[rank::count])
            else:
                passes = Passes(self.model_wrapped, self.args.bf16)
                total = torch.zeros((), device=self.args.device)
                for at in range(rank, len(rows) + -len(rows) % count, count):
                    total += passes.batch_loss(Batch([rows[at % len(rows)]])) * (at < len(rows))
        self.model_wrapped.train()
        return float(self.accelerator.reduce(total, "sum")) / sum(row.targets for row in rows)

    @property
    def _free(self) -> float:
        return self.learner.memory.free if self.learner else 0

    def _needed(self, tokens: int, targets: int) -> float:
        return self.learner.least_memory(self._load(tokens, targets)) if self.learner else 0

    def _load(self, tokens: int, targets: int) -> Load:
        if self._regroups:
            return Load(tokens, 0, tokens**2, targets)
        rows = self._settings.batch_size
        return Load(rows * tokens, 0, rows * tokens**2, min(rows * tokens, _LOGITS_A_TILE))

    def _average_gradients(self) -> None:
        """Processes make different numbers of passes, which DDP's own averaging cannot follow."""
        learning = [weight for weight in self.model.parameters() if weight.requires_grad]
        for weight in learning:
            if weight.grad is None:  # no row had any loss
                weight.grad = torch.zeros_like(weight)
            if self.args.world_size > 1:
                torch.distributed.all_reduce(weight.grad.div_(self.args.world_size))
