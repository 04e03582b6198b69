"""Loads the model to train, whole or with LoRA, and saves an adapter merged with its base."""

import shutil
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import GenerationConfig, set_seed

from perturb.pipeline.models.local.loading import load_model, load_tokenizer, uses_bf16
from perturb.pipeline.storage import explaining
from perturb.pipeline.train.settings import TrainSettings
from perturb.schemas.errors import UsageError


def compile_layers(model: Any) -> None:
    for module in model.modules():
        if type(module).__name__ in (model._no_split_modules or ()):
            module.compile(dynamic=True)  # the layers are alike, so one compilation serves all


def load_for_training(settings: TrainSettings) -> Any:
    """An adapter goes on learning under LoRA, and is merged for full training."""
    set_seed(settings.seed)  # a new adapter's first weights are random
    # Weights that learn stay in fp32: a small update would be lost in bf16.
    is_half = settings.lora_rank and uses_bf16(settings.precision)
    model = load_model(settings.model, torch.bfloat16 if is_half else torch.float32)
    if not settings.lora_rank:
        merged = model.merge_and_unload() if isinstance(model, PeftModel) else model
        return merged.requires_grad_(True)
    if not isinstance(model, PeftModel):
        named = settings.lora_targets
        targets = named if named == "all-linear" else named.split(",")
        rank = settings.lora_rank
        config = LoraConfig(r=rank, lora_alpha=rank, target_modules=targets, task_type="CAUSAL_LM")
        try:
            model = get_peft_model(model, config)
        except ValueError as error:
            raise UsageError(f"--lora-targets: {error}") from None
    elif (rank := model.peft_config["default"].r) != settings.lora_rank:
        raise UsageError(f"the adapter {settings.model} has rank {rank}; give that as --lora-rank")
    return model


def save_merged(adapter: Path, merged: Path) -> None:
    """On the CPU, in the base's own precision. The folder appears only once it is whole."""
    model = load_model(str(adapter), "auto").merge_and_unload(safe_merge=True)
    tokenizer = load_tokenizer(str(adapter))
    # The template's end token may not be the base's, and servers read it from any of these files.
    model.generation_config = GenerationConfig.from_pretrained(adapter)
    model.config.get_text_config().eos_token_id = model.generation_config.eos_token_id
    partial = merged.with_name(f".{merged.name}.partial")
    with explaining(f"write {merged}"):
        shutil.rmtree(partial, ignore_errors=True)
        model.save_pretrained(partial)
        tokenizer.save_pretrained(partial)
        partial.rename(merged)
