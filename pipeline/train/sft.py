"""Supervised fine-tuning with TRL, on rows that are already tokens and labels."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import datasets
import numpy as np
from numpy.typing import ArrayLike
from trl import SFTConfig, SFTTrainer

from perturb.pipeline.dataset.reading import Dataset
from perturb.pipeline.models.local.chat import Chat
from perturb.pipeline.models.local.loading import context_length
from perturb.pipeline.train.encoding import NO_LOSS
from perturb.pipeline.train.examples import held_out, write_examples
from perturb.pipeline.train.fitting import common_arguments, fit, prepared, use_one_device
from perturb.pipeline.train.row_order import grouped_by_length, staged_rows
from perturb.pipeline.train.run_folder import Report, RunFolder
from perturb.pipeline.train.settings import TrainSettings
from perturb.pipeline.train.step.planning import Row
from perturb.pipeline.train.step.trainer import WholeSteps
from perturb.pipeline.train.weights import load_for_training
from perturb.transforms.steps import read_stages

_LEAST_TESTS, _ROWS_A_TEST = 32, 40  # one test row for every 40 that are trained on


class _Trainer(WholeSteps, SFTTrainer):  # type: ignore[misc]
    loss_is_scaled_for_ga = True

    def rows_in(self, batch: Any, count: Any) -> Iterator[Row]:
        weight = self.args.world_size / float(count)
        for tokens, labels in zip(batch["input_ids"].cpu(), batch["labels"].cpu(), strict=True):
            yield _row(tokens.numpy(), labels.numpy(), weight)

    def _get_num_items_in_batch(self, batches: list[Any], device: Any) -> Any:
        """The trainer would count them only for a model whose own loss takes the count."""
        own = sum((batch["labels"][:, 1:] != NO_LOSS).sum().to(device) for batch in batches)
        return self.accelerator.reduce(own, "sum")


def _row(tokens: ArrayLike, labels: ArrayLike, weight: float = 1) -> Row:
    return Row(tokens, weight * (np.asarray(labels)[1:] != NO_LOSS))


def run_sft(
    dataset: Dataset, chat: Chat, settings: TrainSettings, folder: RunFolder, report: Report
) -> dict[str, Any]:
    arguments = SFTConfig(
        **common_arguments(settings, folder),
        max_length=None,
        dataset_kwargs={"skip_prepare_dataset": True},
        include_num_input_tokens_seen="non_padding",
        train_sampling_strategy="sequential",
    )
    use_one_device(arguments, report)
    longest = settings.max_length or context_length(settings.model)
    with tempfile.TemporaryDirectory(prefix="perturb-") as scratch:
        path = Path(scratch) / "examples.arrow"
        examples = write_examples(dataset, chat, path, longest, settings)
        chat.think_by_default("on" if examples.thinks or settings.thinking == "on" else "off")
        a_step = settings.batch_size * settings.accumulate * arguments.world_size
        steps = settings.steps or math.ceil(settings.epochs * len(examples.lengths) / a_step)
        arguments.max_steps = steps
        planned = read_stages(dataset.manifest.recipe.get("stages", ()))
        stages = staged_rows(examples.levels, planned, steps * a_step, settings.seed)
        rng = Random(settings.seed)
        order = [
            row
            for stage in stages
            for row in grouped_by_length(stage, examples.lengths, settings.batch_size, rng)
        ]
        count = max(_LEAST_TESTS, steps * a_step // _ROWS_A_TEST)
        tests = [_row(*one) for one in held_out(dataset, chat, count, longest, settings)]
        rows = datasets.Dataset.from_file(str(path)).select(order, keep_in_memory=True)

        def make() -> _Trainer:
            model = load_for_training(settings)
            return _Trainer(model, arguments, train_dataset=rows, processing_class=chat.tokenizer)

        with prepared(make, settings, report) as trainer:
            _check_memory(trainer, [*zip(examples.lengths, examples.targets, strict=True)], order)
            tests = [row for row in tests if trainer.fits(row.size, row.targets)]
            facts = {
                "rows": len(examples.lengths),
                "test_rows": len(tests),
                "left_out": dict(examples.left_out),
                "changed": dict(examples.changed),
                "stages": [_described(stage, examples.levels) for stage in stages],
            }
            if arguments.process_index == 0:
                report(facts)
            return fit(trainer, folder, report, facts, tests)


def _check_memory(trainer: _Trainer, sizes: list[tuple[int, int]], order: list[int]) -> None:
    """Which rows are trained on never depends on the memory that happens to be free."""
    if too_large := [size for size in {sizes[n] for n in order} if not trainer.fits(*size)]:
        # Of all rows, since others take the place of those that are left out.
        shortest, _ = min(size for size in set(sizes) if not trainer.fits(*size))
        remedy = f"pass --max-length {shortest - 1} --skip-long to leave out such rows"
        raise trainer.too_large("a row", *max(too_large), remedy)


def _described(rows: list[int], levels: list[int]) -> dict[str, int]:
    return {
        "rows": len(rows),
        "distinct": len(set(rows)),
        "perturbed": sum(levels[row] > 0 for row in rows),
        "level": max((levels[row] for row in rows), default=0),
    }
