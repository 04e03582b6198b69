"""What a build says: its notices, and the closing summary."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from perturb.data import read_toml
from perturb.pipeline.cli.terminal import say, say_table, say_wrapped
from perturb.pipeline.dataset.manifest import Manifest, Rewrites, TransformCounts
from perturb.pipeline.dataset.source_notes import REPLACED, source_notes
from perturb.pipeline.text import plural, share

_WHY_CLEAN = read_toml("reports.toml")["left_clean"]
_MOST_NAMES = 20
_MOST_REASONS = 2


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def notices() -> Iterator[None]:
    """Print what the build logs, such as that it resumes."""
    logger, handler = logging.getLogger("perturb.pipeline"), _Say()
    level, propagates = logger.level, logger.propagate
    logger.setLevel(logging.INFO)
    logger.propagate = False  # Beam gives the root logger a handler
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagates
        logger.setLevel(level)


def print_summary(manifest: Manifest, output: str) -> None:
    splits = ", ".join(f"{rows:,} {split}" for split, rows in manifest.splits.items())
    say(f"Wrote {plural(manifest.counts.written, 'row')} to {output} ({splits})")
    say()
    say_table(_overview(manifest), "<")
    if any(counts.draws or counts.rows for counts in manifest.transforms.values()):
        say()
        head = ("transform", "rows", "draws", "failed", "most often skipped because")
        ranked = sorted(manifest.transforms.items(), key=lambda item: -item[1].rows)
        say_table([head, *(_transform_row(*item) for item in ranked)], "<>>>")
    if manifest.rejects:
        say()
        rows = [(kind, f"{one.count:,}", one.example) for kind, one in manifest.rejects.items()]
        say_table([("rejected as", "records", "the first (all are in rejected/)"), *rows], "<>")
    if manifest.warnings:
        say()
    for warning in manifest.warnings:
        say_wrapped("warning: ", warning)


def _overview(manifest: Manifest) -> list[tuple[str, str]]:
    counts = manifest.counts
    families = [f"{name} {share(n, counts.written)}" for name, n in manifest.families.items()]
    duplicates = f" ({plural(counts.duplicates, 'duplicate')})" if counts.duplicates else ""
    reasons: dict[str, list[str]] = {}
    for name, reason in manifest.passed_over.items():
        reasons.setdefault(reason, []).append(name)
    rows = [
        (
            "Read",
            f"{plural(counts.read, 'record')} from {plural(len(manifest.inputs), 'file')}: "
            f"{counts.filtered:,} filtered out{duplicates}, {counts.rejected:,} rejected",
        ),
        *source_notes(manifest).items(),
        ("Dialects", _listed(manifest.dialects)),
        ("Repaired", _listed({k: n for k, n in manifest.repairs.items() if k not in REPLACED})),
        *(("Passed over", f"{_some(names)} ({reason})") for reason, names in reasons.items()),
        (
            "Perturbed",
            f"{plural(counts.perturbed, 'row')}: {share(counts.perturbed, counts.written)} of all "
            f"(alpha {manifest.alpha:g}), {share(counts.perturbed, counts.with_call)} of those "
            "with a call",
        ),
        ("Families", ", ".join(families)),
        ("Outcomes", _listed(manifest.outcomes)),
        ("Left clean", _listed({_WHY_CLEAN.get(k, k): n for k, n in manifest.clean.items()})),
        *(_rewrites(manifest.rewrites) if manifest.rewrites else ()),
    ]
    return [row for row in rows if row[1]]


def _rewrites(rewrites: Rewrites) -> list[tuple[str, str]]:
    return [
        ("Rewritten", f"{plural(rewrites.rows, 'row')} by {rewrites.model}"),
        ("Texts accepted", _listed(rewrites.accepted)),
        ("Texts fell back", _listed(rewrites.fell_back)),
        ("Rows reverted", _listed(rewrites.rows_reverted)),
    ]


def _transform_row(name: str, counts: TransformCounts) -> tuple[str, ...]:
    reasons = list(counts.skipped.items())[:_MOST_REASONS]
    skipped = ", ".join(f"{reason.replace('_', ' ')} ({count:,})" for reason, count in reasons)
    numbers = counts.rows, counts.draws, sum(counts.failed.values())
    return name, *(f"{number:,}" for number in numbers), skipped


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")
