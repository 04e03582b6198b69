"""Checks a training run, and hands it to its method."""

import gc
import os
from collections.abc import Callable
from typing import Any

from perturb.pipeline.dataset.reading import Dataset, open_dataset
from perturb.pipeline.live.own_environments import Environments
from perturb.pipeline.models.local.chat import Chat
from perturb.pipeline.models.local.loading import load_tokenizer, require_train_extra
from perturb.pipeline.storage import Location
from perturb.pipeline.train.environments import environments_named
from perturb.pipeline.train.rollout_noise import RolloutNoise
from perturb.pipeline.train.run_folder import Report, RunFolder
from perturb.pipeline.train.settings import TrainSettings, is_main_process, resolve_settings
from perturb.schemas.errors import UsageError
from perturb.schemas.identity import stable_hash


def train_model(
    source: Location | Environments | None,
    output: Location,
    *,
    config: Location | None = None,
    overwrite: bool = False,
    progress: Report | None = None,
    on_step: Callable[[int, int], None] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train as `perturb train` does; `options` are its flags. Returns the run's summary.

    For GRPO, `source` may be a function that gives a new `Environment` for a task's number.
    `progress` is called with each line of the log, and `on_step` with the steps done and their
    total.
    """
    settings = resolve_settings(config, options)
    data: Dataset | RolloutNoise
    if settings.method == "grpo":
        named = source if callable(source) else os.fspath(source or "sandbox")
        environments = environments_named(named, settings)
        data, marks = RolloutNoise(environments, settings), [environments(0).request]
    elif source is None or callable(source):
        raise UsageError("SFT needs DIR, the output folder of a build")
    else:
        data = open_dataset(source)
        marks = [shard.sha256 for shard in data.manifest.shards if shard.split == "train"]
        marks.append(repr(data.manifest.recipe.get("stages")))
    folder = RunFolder(output, settings, f"{stable_hash(*marks):016x}", overwrite)

    def report(line: dict[str, Any]) -> None:
        if on_step and "done" in line:
            on_step(line["done"], line["steps"])
        elif progress and "done" not in line:
            progress(line)

    summary = folder.summary or _train(data, settings, folder, report)
    if not (settings.merge and settings.lora_rank):
        return summary
    if not folder.merged.exists() and is_main_process():
        require_train_extra("merging")
        from perturb.pipeline.train.fitting import save_merged

        gc.collect()  # the trainer's copy of the model
        save_merged(folder.path, folder.merged)
    return summary | {"merged": str(folder.merged)}


def _train(
    data: Dataset | RolloutNoise, settings: TrainSettings, folder: RunFolder, report: Report
) -> dict[str, Any]:
    require_train_extra("training")
    chat = Chat(load_tokenizer(settings.model), settings.chat_template)

    if isinstance(data, RolloutNoise):
        from perturb.pipeline.train.grpo import run_grpo

        return run_grpo(data, chat, settings, folder, report)
    from perturb.pipeline.train.sft import run_sft

    return run_sft(data, chat, settings, folder, report)
