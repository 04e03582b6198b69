"""Runs planned passes through a model, forward and backward."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from perturb.pipeline.train.encoding import NO_LOSS
from perturb.pipeline.train.step.attention import KeysAndValues, Layout, tree_attention
from perturb.pipeline.train.step.planning import Batch, Tree, starts


class Passes:
    """With `is_fused`, TRL has given the model a head that computes its logits in tiles.

    That head is for GPUs. On a CPU it computes the logits of every token, learned or not, and our
    own loss saves 44% of a step's time; see docs/measurements/training-speed.md.
    """

    def __init__(self, model: Any, bf16: bool, temperature: float = 1.0) -> None:
        self.model, self.bf16, self._temperature = model, bf16, temperature
        self.device = next(model.parameters()).device
        self.is_fused = self.device.type == "cuda"

    def run(self, passes: Sequence[Batch | Tree]) -> torch.Tensor:
        """The summed loss. Unless gradients are off, its gradient is added to the weights'."""
        has_trees = any(isinstance(one, Tree) for one in passes)
        # Autocast keeps its copies of the weights until the outermost context ends.
        with (
            tree_attention(self.model) if has_trees else nullcontext(),
            torch.autocast(self.device.type, enabled=False),
        ):
            losses = [self._run(one, {}) for one in passes]
        return sum(losses, torch.zeros((), device=self.device))

    def batch_loss(self, batch: Batch, **given: Any) -> torch.Tensor:
        """A causal model never attends to padding on the right, and is faster without a mask."""
        longest = max(row.size for row in batch.rows)
        tokens = np.stack([np.pad(row.tokens, (0, longest - row.size)) for row in batch.rows])
        weights = np.stack([np.pad(row.weights, (0, longest - row.size)) for row in batch.rows])
        return self._loss(tokens[:, :-1], tokens[:, 1:], weights, **given)

    def tree_loss(self, tree: Tree, trunk: KeysAndValues) -> tuple[torch.Tensor, KeysAndValues]:
        """Also the keys and values that its branches go on from."""
        parts = list(zip(tree.rows, starts(tree.rows, tree.start), strict=True))
        tokens = np.concatenate([row.tokens[at:-1] for row, at in parts])
        labels = np.concatenate([row.tokens[at + 1 :] for row, at in parts])
        places = np.concatenate([np.arange(at, row.size) for row, at in parts])
        weights, path, laid = np.zeros(len(tokens), np.float32), np.arange(0), 0
        for row, at in parts:  # a shared token is learned once, with the weights of all its rows
            path = np.concatenate([path[: at - tree.start], laid + np.arange(row.size - at)])
            weights[path] += row.weights[tree.start :]
            laid += row.size - at
        layout = Layout([(at, row.size - at) for row, at in parts], trunk, bool(tree.branches))
        given = {"position_ids": self._tensor(places[None]), "layout": layout}
        return self._loss(tokens[None], labels[None], weights[None], **given), layout.path

    def _run(self, one: Batch | Tree, trunk: KeysAndValues) -> torch.Tensor:
        if isinstance(one, Batch):
            loss, path = self.batch_loss(one), KeysAndValues()
        else:
            loss, path = self.tree_loss(one, trunk)
        # The branches' gradients gather on these, and then go through the trunk together.
        ends = {layer: (_cut(keys), _cut(values)) for layer, (keys, values) in path.items()}
        branches = [self._run(b, ends) for b in one.branches] if isinstance(one, Tree) else []
        if loss.requires_grad:
            roots = [(loss, torch.ones_like(loss))]
            for layer, ended in ends.items():
                pairs = zip(path[layer], ended, strict=True)
                roots += [(whole, end.grad) for whole, end in pairs if end.grad is not None]
            torch.autograd.backward([root for root, _ in roots], [grad for _, grad in roots])
        path.clear()  # the graph refers to it, and it to the graph
        return sum(branches, loss.detach())

    def _loss(self, tokens: Any, labels: Any, weights: Any, **given: Any) -> torch.Tensor:
        given |= {"input_ids": self._tensor(tokens), "use_cache": False}
        labels, weights = self._tensor(np.where(weights, labels, NO_LOSS)), self._tensor(weights)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            if self.is_fused:
                labels[0, 0].clamp_(min=0)  # a trunk may learn nothing, and a kernel needs a row
                output = self.model(**given, shift_labels=labels, fused_lm_head=True)
                return -torch.sum(output.log_probs * weights)
            places = weights.any(0).nonzero().flatten()
            logits = self.model(**given, logits_to_keep=places).logits
        if logits.shape[1] != len(places):  # a model that ignores `logits_to_keep`
            logits = logits[:, places]
        labels, weights = labels[:, places].flatten(), weights[:, places].flatten()
        logits = logits.flatten(0, 1)
        if not weights.all():
            logits, labels, weights = (part[weights != 0] for part in (logits, labels, weights))
        logits = logits.float() if self._temperature == 1 else logits.float() / self._temperature
        losses = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        return torch.sum(losses * weights)

    def _tensor(self, array: Any) -> torch.Tensor:
        return torch.tensor(array, device=self.device)


def _cut(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().requires_grad_(tensor.requires_grad)
