"""Saves an adapter and its base as one model, which a server can load."""

import shutil
from pathlib import Path

from transformers import GenerationConfig

from perturb.pipeline.models.local.loading import load_model, load_tokenizer
from perturb.pipeline.storage import explaining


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
