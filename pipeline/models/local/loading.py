"""Loads a model or a LoRA adapter, from safetensors only and never with its own code."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from perturb.pipeline.options import Precision
from perturb.pipeline.quiet import quiet_logger
from perturb.schemas.errors import UsageError, require_extra


def require_train_extra(what: str) -> None:
    for module in ("torch", "trl", "peft"):
        require_extra(module, what, "train")


def uses_bf16(precision: Precision) -> bool:
    """`auto` takes bf16 where the hardware computes in it, as some CPUs do too."""
    import torch

    if precision != "auto":
        return precision == "bf16"
    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    is_native = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
    return bool(is_native and is_native())


def load_tokenizer(name: str) -> Any:
    from transformers import AutoTokenizer

    with _loading(name):
        base = _adapter_base(name)
        try:
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        except (OSError, ValueError):
            if base is None:
                raise
            tokenizer = AutoTokenizer.from_pretrained(base, trust_remote_code=False)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


def context_length(name: str) -> int | None:
    from transformers import AutoConfig

    with _loading(name):
        config = AutoConfig.from_pretrained(_adapter_base(name) or name, trust_remote_code=False)
    return getattr(config.get_text_config(), "max_position_embeddings", None)


def load_for_inference(name: str, precision: Precision) -> Any:
    import torch

    model = load_model(name, torch.bfloat16 if uses_bf16(precision) else torch.float32)
    model = model.merge_and_unload() if hasattr(model, "merge_and_unload") else model
    return model.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def load_model(name: str, dtype: Any) -> Any:
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    with _loading(name):
        base = _adapter_base(name)
        # A new adapter records this name, and must load from any folder.
        whole = str(Path(name).resolve()) if Path(name).is_dir() else name
        model = AutoModelForCausalLM.from_pretrained(
            base or whole, dtype=dtype, use_safetensors=True, trust_remote_code=False
        )
        if base is None:
            return model
        from transformers.utils import cached_file

        cached_file(name, "adapter_model.safetensors")  # PEFT would fall back on a pickle
        return PeftModel.from_pretrained(model, name, is_trainable=True)


def _adapter_base(name: str) -> str | None:
    from peft import PeftConfig
    from transformers.utils import find_adapter_config_file

    if find_adapter_config_file(name) is None:
        return None
    return str(PeftConfig.from_pretrained(name).base_model_name_or_path)


@contextmanager
def _loading(name: str) -> Iterator[None]:
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        with quiet_logger("huggingface_hub"):
            yield
    except Exception as error:  # the loaders share no base class of errors
        reason = str(error).strip().partition("\n")[0]
        raise UsageError(f"cannot load the model {name!r}: {reason}") from None
