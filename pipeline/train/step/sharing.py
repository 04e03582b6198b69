"""Decides whether a model computes the same for a prefix tree as for its rows."""

from typing import Any

import numpy as np
import torch

from perturb.pipeline.train.step.attention import tree_attention
from perturb.pipeline.train.step.passes import Passes
from perturb.pipeline.train.step.planning import Batch, Row, Tree, common_start

_FORK, _SIZE = 6, 14
# Of the mean cross-entropy. Rounding stays far below these, and a trained model's errors far above.
_TOLERANCES = {False: 1e-4, True: 2e-2}


def why_not_shared(passes: Passes) -> str | None:
    """The structure rules out what short rows would not show. A trial rules out the rest."""
    model = passes.model
    config = model.config.get_text_config()
    kinds = set(getattr(config, "layer_types", None) or ())
    if others := sorted(kinds - {"full_attention"}):
        return f"the model has {others[0].replace('_', ' ')} layers"
    if not kinds and getattr(config, "sliding_window", None):
        return "the model has sliding attention layers"
    if _depends_on_length(getattr(config, "rope_parameters", None)):
        return "the model's positions depend on a row's length"
    if model.config._attn_implementation != "sdpa" or not model.is_backend_compatible():
        return "the model's attention is not plain"
    try:
        is_same = not _leaks(passes) and _error(passes) < _TOLERANCES[passes.bf16]
    except torch.OutOfMemoryError:
        raise
    except Exception:  # a model that cannot take a tree may raise anything
        is_same = False
    return None if is_same else "the model gave other results for a shared prefix in a trial"


def _depends_on_length(rope: Any) -> bool:
    if not isinstance(rope, dict):
        return False
    is_scaled = rope.get("rope_type") in ("dynamic", "longrope")
    return is_scaled or any(map(_depends_on_length, rope.values()))


def _rows(passes: Passes, weights: list[float]) -> list[Row]:
    """Rows with a common start, which learn only what follows it."""
    vocabulary = passes.model.config.get_text_config().vocab_size
    tokens = np.random.default_rng(0).integers(min(vocabulary, 1000), size=(3, _SIZE + 1))
    tokens[:, : _FORK + 1], tokens[:, _FORK + 1] = tokens[0, : _FORK + 1], range(3)
    learned = np.arange(_SIZE) > _FORK
    rows = [Row(row, np.ones(_SIZE)) for row in tokens]
    for row, weight in zip(rows, weights, strict=True):
        row.weights = (weight * learned).astype(np.float32)
    return rows


def _leaks(passes: Passes) -> bool:
    """Whether a row depends on its neighbour in the layout, as under a convolution. It is exact."""
    embedded = []

    def keep(_: Any, __: Any, output: torch.Tensor) -> torch.Tensor:
        embedded.append(output.detach().requires_grad_())
        return embedded[-1].clone()

    hook = passes.model.get_input_embeddings().register_forward_hook(keep)
    with hook, tree_attention(passes.model):
        loss, _ = passes.tree_loss(Tree(_rows(passes, [0, 1, 1])), {})
        (gradient,) = torch.autograd.grad(loss, embedded)
    return bool(gradient[0, _FORK:_SIZE].any())


@torch.no_grad()
def _error(passes: Passes) -> float:
    errors = []
    for weights in ([0.0, 1.0, 0.0], [0.0, 0.0, 1.0]):
        rows = _rows(passes, weights)
        branches = [Tree(rows[:1], _FORK), Tree(rows[1:], _FORK)]
        tree = Tree([common_start(rows, _FORK)], 0, branches)
        errors.append(abs(float(passes.run([tree]) / passes.run([Batch(rows)])) - 1))
    return max(errors)
