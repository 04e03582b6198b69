"""Supervised fine-tuning with TRL, on rows that are encoded into an Arrow file first."""

import math
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from heapq import nsmallest
from pathlib import Path
from random import Random
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
from datasets.arrow_writer import ArrowWriter
from msgspec import Struct, field
from numpy.typing import ArrayLike
from trl import SFTConfig, SFTTrainer

from perturb.pipeline.dataset.reading import Dataset
from perturb.pipeline.models.local.chat import OFFER, Chat, Unrenderable
from perturb.pipeline.models.local.loading import context_length
from perturb.pipeline.text import plural
from perturb.pipeline.train.encoding import NO_LOSS, Example, encode_row
from perturb.pipeline.train.fitting import (
    common_arguments,
    fit,
    load_for_training,
    prepared,
    use_one_device,
)
from perturb.pipeline.train.row_order import grouped_by_length, staged_rows
from perturb.pipeline.train.run_folder import Report, RunFolder
from perturb.pipeline.train.settings import TrainSettings
from perturb.pipeline.train.step.planning import Row
from perturb.pipeline.train.step.trainer import WholeSteps
from perturb.schemas.errors import PerturbError
from perturb.transforms.steps import read_stages

_LEAST_TESTS, _ROWS_A_TEST = 32, 40  # one test row for every 40 that are trained on
_SCHEMA = pa.schema([("input_ids", pa.list_(pa.int32())), ("labels", pa.list_(pa.int32()))])
_MOST_UNRENDERABLE = 0.05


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


class Examples(Struct):
    """For each example: its tokens, those learned, and its row's highest level (0 if clean)."""

    lengths: list[int] = field(default_factory=list)
    targets: list[int] = field(default_factory=list)
    levels: list[int] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    changed: Counter[str] = field(default_factory=Counter)
    thinks: bool = False


def write_examples(
    dataset: Dataset, chat: Chat, path: Path, max_length: int | None, settings: TrainSettings
) -> Examples:
    """No row is ever cut: the end that would go often holds the reaction to be learned."""
    if "train" not in dataset.splits:
        raise PerturbError("the dataset has no train split")
    found, long, unrenderable = Examples(), list[tuple[int, bool]](), Counter[str]()
    kept = 0
    with ArrowWriter(_SCHEMA, path=str(path), writer_batch_size=256) as writer:
        for row in dataset.rows("train"):
            level = max((label.level for label in row.trajectory.perturbations), default=0)
            try:
                examples, changes, thinks = encode_row(row.trajectory, chat, settings.thinking)
            except Unrenderable as error:
                unrenderable[str(error)] += 1
                continue
            lengths = [len(example.input_ids) for example in examples]
            if not examples:
                found.left_out["no turn is to be learned"] += 1
            elif max_length and max(lengths) > max_length:
                long.append((max(lengths), level > 0))
            else:
                kept += 1
                found.lengths += lengths
                found.targets += [len(labels) - labels.count(NO_LOSS) for _, labels in examples]
                found.levels += [level] * len(lengths)
                found.changed.update(changes)
                found.thinks |= thinks
                for example in examples:
                    writer.write(example._asdict())
        writer.finalize()
    if unrenderable.total() > _MOST_UNRENDERABLE * (kept + len(long)):
        reason, count = unrenderable.most_common(1)[0]
        raise PerturbError(f"{plural(count, 'row')} cannot be shown, as {reason}; {OFFER}")
    found.left_out += unrenderable
    if long:
        reason = f"longer than {max_length:,} tokens ({sum(p for _, p in long):,} perturbed)"
        if not settings.skip_long:
            raise PerturbError(
                f"{plural(len(long), 'row')} would be {reason}, up to {max(long)[0]:,}; "
                "raise --max-length, or leave them out with --skip-long"
            )
        found.left_out[reason] = len(long)
    if not found.lengths:
        raise PerturbError(f"no row is left to train on: {'; '.join(found.left_out)}")
    return found


def held_out(
    dataset: Dataset, chat: Chat, count: int, max_length: int | None, settings: TrainSettings
) -> list[Example]:
    """The examples of up to `count` test rows, which are the same for every seed of training."""
    rng, found = Random(0), list[Example]()
    rows = dataset.rows("test") if "test" in dataset.splits else ()
    for row in nsmallest(count, rows, key=lambda _: rng.random()):
        with suppress(Unrenderable):
            found += encode_row(row.trajectory, chat, settings.thinking).examples
    return [example for example in found if not max_length or len(example.input_ids) <= max_length]
