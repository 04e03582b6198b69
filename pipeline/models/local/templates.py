"""Finds chat templates, and puts our own lines before a model's."""

import re
from importlib.resources import files
from pathlib import Path
from typing import Any

from perturb.data import ROOT
from perturb.schemas.errors import UsageError

_PREFACE = re.compile(r"(?s)\{#- perturb: .*?\{#- perturb: end -#\}\n")
# DeepSeek's first templates garble calls, and LFM2's drop them. Later ones have the same tokens.
_SUCCESSORS = {
    "deepseekv3": "deepseekv3_v2_training",
    "deepseekv3_v3": "deepseekv3_v4_training",
    "lfm2": "lfm2_v2",
    "lfm2_v3": "lfm2_2_5_v4",
}


def read_template(name: str, tokenizer: Any) -> str:
    if name == "compact":
        if not tokenizer.eos_token:
            raise UsageError("the compact template needs a tokenizer with an end-of-text token")
        return bundled("compact")
    if name == "qwen2.5":
        if "<|im_end|>" not in tokenizer.get_vocab():
            raise UsageError("this tokenizer has no ChatML tokens; use --chat-template compact")
        return _from_trl("qwen2_5")
    try:
        return Path(name).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", error)
        raise UsageError(
            f"--chat-template takes compact, qwen2.5 or a file; cannot read {name}: {reason}"
        ) from None


def bundled(name: str) -> str:
    return (ROOT / "templates" / "chat" / f"{name}.jinja").read_text(encoding="utf-8")


def without_prefaces(template: str) -> str:
    """TRL knows a template only by its exact text."""
    return _PREFACE.sub("", template)


def thinking_by_default(template: str, thinks: bool) -> str:
    """The saved template carries the choice, so that a server prompts as training did."""
    if "enable_thinking" not in template:
        return template
    on, off = (bundled("thinking").replace("DEFAULT", word) for word in ("true", "false"))
    return (on if thinks else off) + template.replace(on, "").replace(off, "")


def training_variant(tokenizer: Any) -> str | None:
    """TRL's mended version of the tokenizer's template, if it has one."""
    from trl.chat_template_utils import get_training_chat_template

    for old, new in _SUCCESSORS.items():
        if tokenizer.get_chat_template().strip() == _from_trl(old).strip():
            return _from_trl(new)
    try:
        variant: str | None = get_training_chat_template(tokenizer)
    except ValueError:
        return None
    return variant


def _from_trl(name: str) -> str:
    return (files("trl") / "chat_templates" / f"{name}.jinja").read_text(encoding="utf-8")
