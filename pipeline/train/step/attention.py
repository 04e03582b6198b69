"""Attention over a prefix tree that is laid out as one sequence. It needs no special kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

_NAME = "perturb_tree"
_QUERIES_A_CALL = 768
# What models hand to their attention function, and this one does not compute.
_UNSUPPORTED = ("sliding_window", "softcap", "s_aux", "position_bias", "alibi", "indices")

KeysAndValues = dict[torch.nn.Module, tuple[torch.Tensor, torch.Tensor]]


class Layout:
    """Each row has a span: the places that it shares with the row before, and its own after them.

    The first row goes on from `trunk`. `path` gets the last row's keys and values if `is_trunk`.
    """

    def __init__(self, spans: list[tuple[int, int]], trunk: KeysAndValues, is_trunk: bool) -> None:
        self.spans, self.trunk, self.is_trunk = spans, trunk, is_trunk
        self.path: KeysAndValues = {}
        self._mask: torch.Tensor | None = None

    def mask(self, queries: int, keys: int, like: torch.Tensor) -> torch.Tensor:
        """Causal, with the last query at the last key. Every layer keeps a view of one tensor."""
        if self._mask is None:
            width = max(map(sum, self.spans))
            height = min(_QUERIES_A_CALL, max(own for _, own in self.spans))
            self._mask = like.new_full((height, width), -torch.inf).triu_(width - height + 1)
        return self._mask[-queries:, -keys:]


@contextmanager
def tree_attention(model: Any) -> Iterator[None]:
    """It must last through the backward pass, in which checkpointed layers run again."""
    usual = model.config._attn_implementation
    model.set_attn_implementation(_NAME)
    try:
        yield
    finally:
        model.set_attn_implementation(usual)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _attend(
    layer: Any, query: Any, key: Any, value: Any, mask: Any, layout: Layout, **given: Any
) -> tuple[torch.Tensor, None]:
    if mask is not None or any(given.get(name) is not None for name in _UNSUPPORTED):
        raise NotImplementedError("the model's attention is not plain")
    # Under autocast, the rotary embedding leaves queries and keys in fp32.
    query, key = query.to(value.dtype), key.to(value.dtype)
    options = {"scale": given.get("scaling"), "dropout_p": given.get("dropout", 0.0)}
    counts, outputs = [own for _, own in layout.spans], []
    keys, values = layout.trunk.get(layer, (key, value))
    parts = (part.split(counts, 2) for part in (query, key, value))
    for (start, own), asking, new_keys, new_values in zip(layout.spans, *parts, strict=True):
        keys = torch.cat([keys[:, :, :start], new_keys], 2) if start else new_keys
        values = torch.cat([values[:, :, :start], new_values], 2) if start else new_values
        if own:
            outputs += _causal(asking, keys, values, layout, options)
    if layout.is_trunk:
        layout.path.setdefault(layer, (keys, values))  # a checkpointed layer comes again
    return torch.cat([output.transpose(1, 2) for output in outputs], 1), None


def _causal(
    query: Any, key: Any, value: Any, layout: Layout, options: dict[str, Any]
) -> list[torch.Tensor]:
    """The output in pieces. The queries are those of the last keys."""
    own, whole = query.shape[2], key.shape[2]
    if query.is_cuda and not _takes_flash(query, value):  # only that kernel groups the heads
        key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
    options = options | {"enable_gqa": query.shape[1] != key.shape[1]}
    if own == whole:
        return [scaled_dot_product_attention(query, key, value, is_causal=True, **options)]
    if query.is_cuda:
        bias = causal_lower_right(own, whole)
        return [scaled_dot_product_attention(query, key, value, bias, **options)]
    outputs, end = [], whole - own
    for asking in query.split(_QUERIES_A_CALL, 2):  # other kernels compute what a mask hides
        end += asking.shape[2]
        seen = key[:, :, :end], value[:, :, :end], layout.mask(asking.shape[2], end, query)
        outputs.append(scaled_dot_product_attention(asking, *seen, **options))
    return outputs


def _takes_flash(query: torch.Tensor, value: torch.Tensor) -> bool:
    is_half = query.dtype != torch.float32 and torch.cuda.get_device_capability()[0] >= 8
    return is_half and query.shape[3] == value.shape[3] <= 256


AttentionInterface.register(_NAME, _attend)
