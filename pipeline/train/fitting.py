"""What SFT and GRPO share: the model, the trainer's arguments, its log, resuming and saving."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import torch
from accelerate.utils import parse_flag_from_env
from peft import LoraConfig, PeftModel, get_peft_model
from peft.helpers import disable_input_dtype_casting
from transformers import (
    GenerationConfig,
    PrinterCallback,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)
from transformers.integrations import INTEGRATION_TO_CALLBACK, get_available_reporting_integrations

from perturb.pipeline.models.local.loading import load_model, load_tokenizer, uses_bf16
from perturb.pipeline.storage import explaining
from perturb.pipeline.train.run_folder import SAVED_WHOLE, Report, RunFolder
from perturb.pipeline.train.settings import TrainSettings
from perturb.pipeline.train.step.planning import Row
from perturb.pipeline.train.step.trainer import WholeSteps
from perturb.schemas.errors import PerturbError, UsageError, unknown_choice

Made = TypeVar("Made", bound=WholeSteps)
_TESTS_A_RUN, _STEPS_A_TEST = 5, 100  # at most that many, and at least that far apart
_TOTALS = ("num_tokens", "num_input_tokens_seen", "train_runtime", "train_tokens_per_second")
# Transformers has renamed this argument.
_CHECKPOINTING = next(
    name
    for name in ("activation_checkpointing", "gradient_checkpointing")
    if name in TrainingArguments.__dataclass_fields__
)


def common_arguments(settings: TrainSettings, folder: RunFolder) -> dict[str, Any]:
    # Whole weights are checkpointed as each step needs. Sharded ones cannot be measured.
    fsdp_does = parse_flag_from_env("FSDP_ACTIVATION_CHECKPOINTING")
    checkpoints = is_sharded() and settings.gradient_checkpointing is not False and not fsdp_does
    return {
        "output_dir": str(folder.path),
        "use_cpu": not (torch.cuda.is_available() or torch.backends.mps.is_available()),
        "bf16": uses_bf16(settings.precision),
        "learning_rate": settings.rate,
        "warmup_steps": 0.03,
        "per_device_train_batch_size": settings.batch_size,
        "gradient_accumulation_steps": settings.accumulate,
        _CHECKPOINTING: checkpoints,
        "ddp_find_unused_parameters": False,
        "dataloader_pin_memory": torch.cuda.is_available(),
        "save_steps": settings.save_every,
        "logging_steps": settings.log_every,
        "seed": settings.seed,
        "report_to": _tracker(settings.report_to),
        "run_name": folder.path.resolve().name,
        "disable_tqdm": True,
    }


def is_sharded() -> bool:
    return any(map(parse_flag_from_env, ("ACCELERATE_USE_FSDP", "ACCELERATE_USE_DEEPSPEED")))


def _tracker(name: str | None) -> str:
    if name is None or name == "none":
        return "none"
    if name not in INTEGRATION_TO_CALLBACK:
        raise unknown_choice("tracker", name, INTEGRATION_TO_CALLBACK)
    if name not in get_available_reporting_integrations():
        raise UsageError(f"--report-to {name} needs that tracker's package, which is not installed")
    return name


def use_one_device(arguments: Any, report: Report) -> None:
    """Without a launcher, the trainer would wrap the model in DataParallel, which TRL fails on."""
    if (count := arguments.n_gpu) > 1:
        arguments._n_gpu = 1
        advice = "`accelerate launch --no_python perturb train ...` uses all"
        report({"warning": f"training on one of {count} GPUs; {advice}"})


class _Logbook(TrainerCallback):  # type: ignore[misc]
    """Writes each log line with the tokens a second, and keeps one whole checkpoint."""

    def __init__(
        self, trainer: WholeSteps, folder: RunFolder, report: Report, tests: Sequence[Row]
    ) -> None:
        self._trainer, self._folder, self._report, self._tests = trainer, folder, report, tests

    def on_train_begin(self, _: Any, state: Any, __: Any, **___: Any) -> None:
        self._since = (time.monotonic(), state.num_input_tokens_seen)
        self._count(state)

    def on_step_end(self, _: Any, state: Any, control: Any, **__: Any) -> None:
        self._count(state)
        # A line for every saved step, so that a resumed run's totals leave nothing out.
        is_last = state.global_step >= state.max_steps
        control.should_log = control.should_log or control.should_save or is_last
        apart = max(_STEPS_A_TEST, -(-state.max_steps // _TESTS_A_RUN))
        if self._tests and (is_last or state.global_step % apart == 0):
            began = time.monotonic()
            loss = self._trainer.mean_loss(list(self._tests))
            self._trainer._metrics["train"]["test_loss"].append(loss)  # TRL logs these
            self._since = (self._since[0] + time.monotonic() - began, self._since[1])
            control.should_log = True

    def _count(self, state: Any) -> None:
        if state.is_world_process_zero:
            self._report({"done": state.global_step, "steps": state.max_steps})

    def on_log(self, _: Any, state: Any, __: Any, logs: dict[str, Any], **___: Any) -> None:
        if "loss" not in logs or not state.is_world_process_zero:
            return
        now = (time.monotonic(), state.num_input_tokens_seen)
        seconds, tokens = now[0] - self._since[0], now[1] - self._since[1]
        self._since = now
        line = {"step": state.global_step, "steps": state.max_steps}
        line |= {name: value for name, value in logs.items() if name not in _TOTALS}
        line |= {"tokens": tokens, "seconds": seconds, "tokens_per_second": tokens / seconds}
        self._folder.log(line)
        self._report(line)

    def on_save(self, _: Any, state: Any, __: Any, **___: Any) -> None:
        if torch.distributed.is_initialized():
            torch.distributed.barrier()
        if state.is_world_process_zero:
            (self._folder.checkpoint(state.global_step) / SAVED_WHOLE).touch()
            self._folder.drop_checkpoints(keep=state.global_step)


@contextmanager
def prepared(make: Callable[[], Made], settings: TrainSettings, report: Report) -> Iterator[Made]:
    """The trainer that `make` gives, once it knows its model's attention and its memory."""
    try:
        trainer = make()
        # Under autocast, PEFT's cast of each input to fp32 is undone at once.
        with disable_input_dtype_casting(trainer.model) if trainer.args.bf16 else nullcontext():
            reason = trainer.prepare(settings)
            if reason and not settings.separate_rows and trainer.is_world_process_zero():
                report({"note": f"Rows share no prefix, as {reason}."})
            if settings.compile:
                compile_layers(trainer.model)
            yield trainer
    except torch.OutOfMemoryError:
        raise PerturbError(
            "the device ran out of memory; stop other programs on it, or try "
            "--gradient-checkpointing, --lora-rank or a smaller model"
        ) from None


def fit(
    trainer: WholeSteps,
    folder: RunFolder,
    report: Report,
    facts: dict[str, Any],
    tests: Sequence[Row] = (),
) -> dict[str, Any]:
    """Train from the last checkpoint, and save. Returns the run's summary, with `facts`."""
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(_Logbook(trainer, folder, report, tests))
    is_main = trainer.is_world_process_zero()
    trainer.accelerator.wait_for_everyone()
    if is_main:
        folder.begin()
    trainer.accelerator.wait_for_everyone()
    with explaining(f"train into {folder.path}"):
        trainer.train(resume_from_checkpoint=folder.last_checkpoint())
        if trainer.is_fsdp_enabled:  # with any other type, nothing would be saved
            trainer.accelerator.state.fsdp_plugin.set_state_dict_type("FULL_STATE_DICT")
        trainer.save_model()
        if is_main:  # an adapter is saved without it, and it holds the end token
            trainer.model.generation_config.to_json_file(folder.path / "generation_config.json")
    lines = folder.read_log()
    total, seconds = (sum(line[key] for line in lines) for key in ("tokens", "seconds"))
    summary = facts | {
        "steps": trainer.state.global_step,
        "tokens": total,
        "seconds": round(seconds, 1),
        "tokens_per_second": round(total / seconds, 1) if seconds else 0,
    }
    if tested := [line["test_loss"] for line in lines if "test_loss" in line]:
        summary["test_loss"] = tested[-1]
    if is_main:
        folder.finish(summary)
        folder.drop_checkpoints()
    return summary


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
