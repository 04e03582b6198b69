"""Decodes on a CPU with no padding, and reads only what no recent prompt began with.

`generate` reads every prompt anew, copies its cache for each token, and goes on with the rows that
have ended. Here one pass holds the unread tokens of many prompts, and each attends to its own.

On a GRPO task's rollouts it saves 45% of `generate`'s time with the qwen2.5 template, and 31% with
the shortest prompts; see docs/measurements/training-speed.md.
"""

from bisect import bisect, insort
from collections.abc import Callable, Collection, Sequence
from operator import attrgetter
from typing import Any

import torch
from transformers import AttentionInterface

_FULL_ATTENTION = ("llama", "qwen2", "qwen3", "mistral", "smollm3")
_ATTENTION = "perturb_packed"
_TOKENS_A_PASS = 256  # enough to repay reading the weights; prompts in one pass share nothing
_by_tokens = attrgetter("tokens")


def can_pack(model: Any) -> bool:
    """A cache that slides or recurs cannot be cut back to a prefix."""
    config = model.config
    return config.model_type in _FULL_ATTENTION and not getattr(config, "sliding_window", None)


class _Text:
    """`cache` is (layer, keys or values, head, token, width), and holds the first `read` tokens."""

    def __init__(self, tokens: Sequence[int], cache: torch.Tensor) -> None:
        self.tokens, self.cache, self.read = list(tokens), cache, 0


class PackedDecoder:
    """`choose` gives a token for each row of logits."""

    def __init__(
        self, model: Any, stop_ids: Collection[int], limit: int, choose: Callable[[Any], Any]
    ) -> None:
        self._model, self._stop_ids, self._limit, self._choose = model, stop_ids, limit, choose
        self._known: list[_Text] = []  # in the order of their tokens

    def complete(self, prompts: Sequence[Sequence[int]]) -> list[list[int]]:
        usual = self._model.config._attn_implementation
        self._model.set_attn_implementation(_ATTENTION)
        try:
            pairs = list(zip(self._start(prompts), map(len, prompts), strict=True))
            while running := [text for text, start in pairs if self._goes_on(text, start)]:
                self._advance(running)
        finally:
            self._model.set_attn_implementation(usual)
        self._known = sorted((text for text, _ in pairs), key=_by_tokens)
        return [text.tokens[start:] for text, start in pairs]

    def _goes_on(self, text: _Text, start: int) -> bool:
        return len(text.tokens) - start < self._limit and text.tokens[-1] not in self._stop_ids

    def _start(self, prompts: Sequence[Sequence[int]]) -> list[_Text]:
        """Each prompt with its first new token."""
        texts: list[_Text] = []
        waiting: list[_Text] = []
        for prompt in prompts:
            texts.append(self._resumed(prompt))
            waiting.append(texts[-1])
            unread = sum(len(text.tokens) - text.read for text in waiting)
            if unread >= _TOKENS_A_PASS or len(texts) == len(prompts):
                self._advance(waiting)
                while waiting:
                    insort(self._known, waiting.pop(), key=_by_tokens)
        return texts

    def _resumed(self, prompt: Sequence[int]) -> _Text:
        config = self._model.config
        width = getattr(config, "head_dim", 0) or config.hidden_size // config.num_attention_heads
        shape = config.num_hidden_layers, 2, config.num_key_value_heads, len(prompt) + self._limit
        text = _Text(prompt, torch.empty(*shape, width, dtype=self._model.dtype))
        at = bisect(self._known, text.tokens, key=_by_tokens)
        for known in self._known[max(at - 1, 0) : at + 1]:
            most = min(known.read, len(prompt) - 1)
            shared = next((n for n in range(most) if known.tokens[n] != prompt[n]), most)
            if shared > text.read:
                text.cache[..., :shared, :], text.read = known.cache[..., :shared, :], shared
        return text

    def _advance(self, texts: list[_Text]) -> None:
        """Read what is unread, and add one token to each text."""
        unread = [range(text.read, len(text.tokens)) for text in texts]
        logits = self._model(
            input_ids=torch.tensor([[t for text in texts for t in text.tokens[text.read :]]]),
            position_ids=torch.tensor([[place for places in unread for place in places]]),
            logits_to_keep=torch.tensor(list(map(len, unread))).cumsum(0) - 1,
            use_cache=False,
            texts=texts,
        ).logits[0]
        for text, token in zip(texts, self._choose(logits.float()).tolist(), strict=True):
            text.read = len(text.tokens)
            text.tokens.append(token)


def _attend(
    layer: Any, query: Any, key: Any, value: Any, _: Any, texts: list[_Text], **given: Any
) -> tuple[torch.Tensor, None]:
    counts = [len(text.tokens) - text.read for text in texts]
    news, outputs = torch.split(torch.cat([key, value]), counts, 2), []
    for text, asking, new in zip(texts, query.split(counts, 2), news, strict=True):
        seen = text.cache[layer.layer_idx, :, :, : len(text.tokens)]
        seen[:, :, text.read :] = new
        count, mask = asking.shape[2], None
        if count > 1 and text.read:
            mask = torch.ones(count, len(text.tokens), dtype=torch.bool).tril(text.read)
        outputs.append(
            torch.nn.functional.scaled_dot_product_attention(
                asking,
                seen[:1],
                seen[1:],
                mask,
                is_causal=not text.read,
                scale=given["scaling"],
                enable_gqa=True,
            )
        )
    return torch.cat(outputs, 2).transpose(1, 2), None


AttentionInterface.register(_ATTENTION, _attend)
