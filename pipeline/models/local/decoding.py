"""Generates the next turn of many prompts at once."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from transformers import GenerationConfig

from perturb.pipeline.models.local.packed_decoding import PackedDecoder, can_pack


class Decoder:
    """A temperature of 0 is greedy. Make another once the model's weights have changed.

    Prompts are taken in groups of at most `at_once` tokens, counting those that may be drawn.
    """

    def __init__(
        self,
        model: Any,
        stop_ids: Collection[int],
        limit: int,
        temperature: float,
        at_once: int | None = None,
    ) -> None:
        self._model, self._stop_ids = model, stop_ids
        self._temperature, self._at_once = temperature, at_once
        packs = model.device.type == "cpu" and can_pack(model)
        self._packed = PackedDecoder(model, stop_ids, limit, self._choose) if packs else None
        sampling = {"temperature": temperature, "top_k": 0} if temperature else {}
        self._config = GenerationConfig(
            max_new_tokens=limit,
            do_sample=bool(temperature),
            eos_token_id=sorted(stop_ids),
            pad_token_id=min(stop_ids),
            use_cache=True,
            **sampling,
        )

    @torch.no_grad()
    def complete(self, prompts: Sequence[Sequence[int]]) -> list[list[int]]:
        """Each completion ends with its stop token, unless it reached the limit."""
        widest = max(map(len, prompts)) + self._config.max_new_tokens
        size = max(self._at_once // widest, 1) if self._at_once else len(prompts)
        complete = self._packed.complete if self._packed else self._generate
        return [
            one for at in range(0, len(prompts), size) for one in complete(prompts[at : at + size])
        ]

    def _generate(self, prompts: Sequence[Sequence[int]]) -> list[list[int]]:
        longest, pad = max(map(len, prompts)), self._config.pad_token_id
        ids = [[pad] * (longest - len(prompt)) + list(prompt) for prompt in prompts]
        mask = [[0] * (longest - len(prompt)) + [1] * len(prompt) for prompt in prompts]
        with _without_own_defaults(self._model):
            output = self._model.generate(
                input_ids=torch.tensor(ids, device=self._model.device),
                attention_mask=torch.tensor(mask, device=self._model.device),
                generation_config=self._config,
            )
        return [self._to_stop(row) for row in output[:, longest:].tolist()]

    def _choose(self, logits: torch.Tensor) -> torch.Tensor:
        if not self._temperature:
            return logits.argmax(1)
        return (logits / self._temperature).softmax(1).multinomial(1)[:, 0]

    def _to_stop(self, tokens: list[int]) -> list[int]:
        stop = next((at for at, token in enumerate(tokens) if token in self._stop_ids), len(tokens))
        return tokens[: stop + 1]


@contextmanager
def _without_own_defaults(model: Any) -> Iterator[None]:
    """`generate` fills what we leave unset from the model's own config, such as `min_p`.

    GRPO's gradient is right only for samples of the whole distribution, and a repetition penalty
    would bend copied values.
    """
    holders = [module for module in model.modules() if "generation_config" in vars(module)]
    own = [holder.generation_config for holder in holders]
    for holder in holders:
        holder.generation_config = GenerationConfig()
    try:
        yield
    finally:
        for holder, config in zip(holders, own, strict=True):
            holder.generation_config = config
