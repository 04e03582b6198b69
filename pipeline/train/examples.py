"""Encodes a dataset's training split into an Arrow file, straight from the shards."""

from collections import Counter
from contextlib import suppress
from heapq import nsmallest
from pathlib import Path
from random import Random

import pyarrow as pa
from datasets.arrow_writer import ArrowWriter
from msgspec import Struct, field

from perturb.pipeline.dataset.reading import Dataset
from perturb.pipeline.models.local.chat import OFFER, Chat, Unrenderable
from perturb.pipeline.text import plural
from perturb.pipeline.train.encoding import NO_LOSS, Example, encode_row
from perturb.pipeline.train.settings import TrainSettings
from perturb.schemas.errors import PerturbError

_SCHEMA = pa.schema([("input_ids", pa.list_(pa.int32())), ("labels", pa.list_(pa.int32()))])
_MOST_UNRENDERABLE = 0.05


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
