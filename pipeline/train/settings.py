"""The options of `perturb train`, from a config file and flags."""

from collections.abc import Mapping
from os import PathLike, environ
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Struct

from perturb.data import ROOT
from perturb.pipeline.options import Option, Precision, Thinking, checked, flag
from perturb.schemas.errors import UsageError

GRPO_STEPS = 500
_SFT_ONLY = ("epochs", "max_length", "skip_long", "compile")
_GRPO_ONLY = (
    *("noise", "noises", "rollouts", "temperature", "size", "window", "max_new_tokens"),
    "include_failed",
)


class TrainSettings(Struct, frozen=True, kw_only=True):
    model: Annotated[str, Option("NAME", "A model or adapter: Hub name or folder.")]
    method: Annotated[Literal["sft", "grpo"], Option("NAME", "How to train.")] = "sft"
    chat_template: Annotated[
        str | None, Option("NAME|FILE", "compact, qwen2.5 or a Jinja file.", "the model's")
    ] = None
    thinking: Annotated[Thinking, Option("NAME", "The template's enable_thinking.")] = "auto"
    lora_rank: Annotated[int, Option("N", "Train LoRA. 0 trains all weights.", least=0)] = 0
    lora_targets: Annotated[str, Option("A,B", "The modules that LoRA adapts.")] = "all-linear"
    learning_rate: Annotated[
        float | None,
        Option("X", "The peak.", "2e-5 for SFT, 1e-6 for GRPO; times 10 with LoRA", above=0),
    ] = None
    steps: Annotated[int | None, Option("N", "Optimiser steps.", "500 for GRPO", least=1)] = None
    batch_size: Annotated[int, Option("N", "Rows a batch, on each device.", least=1)] = 2
    accumulate: Annotated[int, Option("N", "Batches a step.", least=1)] = 4
    precision: Annotated[Precision, Option("NAME", "Of the arithmetic.")] = "auto"
    gradient_checkpointing: Annotated[
        bool | None, Option("", "Spend time to save memory, in every layer.", "as memory requires")
    ] = None
    separate_rows: Annotated[bool, Option("", "Compute a shared prefix for each row.")] = False
    merge: Annotated[bool, Option("", "With LoRA, also save a whole model in OUT/merged.")] = False
    report_to: Annotated[
        str | None, Option("NAME", "A tracker, such as wandb, mlflow or tensorboard.")
    ] = None
    save_every: Annotated[int, Option("N", "Steps a checkpoint.", least=1)] = 100
    log_every: Annotated[int, Option("N", "Steps a log line.", least=1)] = 10
    seed: Annotated[int, Option("N", "Of all that is random.", least=0, most=2**32 - 1)] = 0

    epochs: Annotated[float, Option("X", "SFT: used without --steps.", above=0)] = 1.0
    max_length: Annotated[
        int | None, Option("N", "SFT: the most tokens in a row.", "the model's context", least=1)
    ] = None
    skip_long: Annotated[bool, Option("", "SFT: leave out longer rows, and go on.")] = False
    compile: Annotated[bool, Option("", "SFT: compile the layers, with a C++ compiler.")] = False

    noise: Annotated[
        Literal["scheduled", "none", "fixed", "all"], Option("NAME", "GRPO: how noise is set.")
    ] = "scheduled"
    noises: Annotated[str | None, Option("A,B", "GRPO: which conditions.", "NoisyAgent's 7")] = None
    rollouts: Annotated[int, Option("N", "GRPO: rollouts a task.", least=2)] = 8
    temperature: Annotated[float, Option("X", "GRPO: of sampling.", above=0)] = 1.0
    size: Annotated[Literal["small", "full"], Option("NAME", "GRPO: the sandbox.")] = "full"
    window: Annotated[int | None, Option("N", "GRPO: noisy rollouts behind a gap.", least=4)] = None
    max_new_tokens: Annotated[int, Option("N", "GRPO: the most tokens in a turn.", least=1)] = 256
    include_failed: Annotated[bool, Option("", "GRPO: also replay runs marked as failed.")] = False

    @property
    def rate(self) -> float:
        full = 2e-5 if self.method == "sft" else 1e-6
        return self.learning_rate or (10 * full if self.lora_rank else full)


def is_main_process() -> bool:
    """Of those that a launcher started. This is known before Torch is imported."""
    return environ.get("RANK", "0") == "0"


def process_count() -> int:
    return int(environ.get("WORLD_SIZE", "1"))


def resolve_settings(config: str | PathLike[str] | None, flags: Mapping[str, Any]) -> TrainSettings:
    """A flag that is not None wins over the config."""
    given = _read_config(config) if config else {}
    given |= {name: value for name, value in flags.items() if value is not None}
    if "model" not in given:
        raise UsageError("--model is needed, as a flag or in --config")
    settings = checked(TrainSettings, given)
    for name in _GRPO_ONLY if settings.method == "sft" else _SFT_ONLY:
        if name in given:
            raise UsageError(f"{flag(name)} does not apply to --method {settings.method}")
    a_step = settings.batch_size * settings.accumulate
    if settings.method == "grpo" and a_step % settings.rollouts:
        raise UsageError(
            f"--batch-size times --accumulate is {a_step}; "
            f"it must be a multiple of --rollouts {settings.rollouts}"
        )
    return settings


def _read_config(config: str | PathLike[str]) -> dict[str, Any]:
    from perturb.transforms.recipe_files import read_toml_file  # too slow for `--help`

    shipped = {path.stem: path for path in (ROOT / "training").glob("*.toml")}
    path = shipped.get(str(config), Path(config))
    if not path.is_file():
        choices = ", ".join(sorted(shipped))
        raise UsageError(f"unknown config {str(config)!r}; give a TOML file or one of: {choices}")
    return read_toml_file(path)
