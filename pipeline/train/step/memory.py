"""Predicts a pass's peak memory, from what the model keeps for the backward pass of short rows."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from transformers.modeling_layers import GradientCheckpointingLayer

from perturb.pipeline.train.step.attention import tree_attention
from perturb.pipeline.train.step.passes import Passes
from perturb.pipeline.train.step.planning import Batch, Load, Row, Tree

_USABLE = 0.9  # the rest is for the allocator's gaps and the kernels' workspace
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_BYTES_A_LOGIT = 14  # as computed, and in fp32 their log-softmax and two gradients
_FUSED_TILES = 2**30


def free_bytes(device: torch.device) -> float:
    """What this process may still take."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return _USABLE * (torch.cuda.mem_get_info(device)[0] + cached)
    if device.type == "mps":
        return _USABLE * (torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    own = psutil.Process().memory_info()
    # Weights that are mapped from their file would count as available.
    free = psutil.virtual_memory().available / processes - getattr(own, "shared", 0)
    for path in _CGROUP_LIMITS:  # a container sees the memory of its host
        with suppress(OSError, ValueError):
            limit = int(Path(path).read_text(encoding="ascii"))
            free = min(free, limit / processes - own.rss)
    return float(_USABLE * free)


class Memory:
    """`free` is what is left for passes, beside the gradients and the optimiser's state.

    A GPU's kernels, and a model that is not `plain`, may work in chunks, so longer rows measure it.
    """

    def __init__(self, passes: Passes, is_plain: bool, processes: int) -> None:
        model = passes.model
        config = model.config.get_text_config()
        self.layers = [m for m in model.modules() if isinstance(m, GradientCheckpointingLayer)]
        context = getattr(config, "max_position_embeddings", None) or 768
        unit = min(16 if is_plain and passes.device.type == "cpu" else 256, context // 3)
        is_masked = not is_plain and bool(getattr(config, "sliding_window", None))
        sizes = [unit, 2 * unit, 3 * unit]
        kept = np.array([_kept(passes, self.layers, size, is_masked) for size in sizes])
        # For the whole model and for its largest layer: bytes a pair, a token and a pass.
        self._all, self._layer, self._rest = np.polyfit(sizes, kept, 2).clip(min=0).T
        self._input = config.hidden_size * model.get_input_embeddings().weight.element_size()
        self._a_key = _key_bytes(passes) if is_plain else 2 * self._input * len(self.layers)
        self._logits = 0 if passes.is_fused else _BYTES_A_LOGIT * config.vocab_size
        learning = [weight.nbytes for weight in model.parameters() if weight.requires_grad]
        # A gradient, Adam's two moments, DDP's buckets, and a gradient before it is added.
        state = (3 + (processes > 1)) * sum(learning) + 2 * max(learning)
        self.free: float = free_bytes(passes.device) - state - _FUSED_TILES * passes.is_fused

    def needed(self, load: Load, checkpointed: int) -> float:
        """The peak, if that many layers keep only their input."""
        amounts = np.array([load.pairs, load.tokens, 1])
        layer, rest = self._layer @ amounts, self._rest @ amounts
        share = checkpointed / max(len(self.layers), 1)
        kept = rest + (1 - share) * (self._all @ amounts - rest)
        kept += checkpointed * self._input * load.tokens + load.keys * self._a_key
        if checkpointed:  # autocast's copies of the weights stay
            kept += share * self._all[2]
        # The backward pass works on one layer, which it first computes again if it was not kept.
        # Of a tensor over pairs of tokens, such as attention's weights, it makes several more.
        working = layer * (1.75 if checkpointed else 0.75) + 2.5 * self._layer[0] * load.pairs
        logits = load.targets * self._logits  # a trunk keeps their log-softmax, or about a third
        return float(kept + max(working + logits / 3, logits))

    def tokens_to_generate(self) -> int:
        """How many tokens of prompts can be read at once with no gradient, and kept in a cache."""
        return max(1, int(self.free / (self._layer[1] + 2 * self._a_key)))


@torch.no_grad()
def _key_bytes(passes: Passes) -> int:
    """Of one token's keys and values, in all layers."""
    row = Row([0, 0], [1])
    with tree_attention(passes.model):
        _, path = passes.tree_loss(Tree([row], 0, [Tree([row])]), {})
    return sum(keys.nbytes + values.nbytes for keys, values in path.values())


def _kept(passes: Passes, layers: list[Any], size: int, is_masked: bool) -> tuple[int, int, int]:
    """The bytes saved for backward: in all, by the largest layer, and outside the layers."""
    refer: Any = StorageWeakRef  # it keeps a storage's identity, but not its bytes
    seen = {refer(weight.untyped_storage()) for weight in passes.model.parameters()}
    total, marks = 0, list[int]()

    def count(tensor: torch.Tensor) -> None:
        nonlocal total
        storage = tensor.untyped_storage()
        if (reference := refer(storage)) not in seen:
            seen.add(reference)
            total += storage.nbytes()

    row = Row(np.arange(size + 1) % 50 + 10, np.arange(size) == size - 1)
    # A row that is longer than a sliding window gets a mask, and so does one with padding.
    mask = (torch.arange(size, device=passes.device) > 0)[None].long() if is_masked else None
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(lambda *_: marks.append(total)))
            hooks.enter_context(layer.register_forward_hook(lambda *_: marks.append(total)))
        hooks.enter_context(torch.autograd.graph.saved_tensors_hooks(count, torch.empty))
        passes.batch_loss(Batch([row]), attention_mask=mask)
    each = [after - before for before, after in zip(marks[::2], marks[1::2], strict=True)]
    return total, max(each, default=total), total - sum(each)
