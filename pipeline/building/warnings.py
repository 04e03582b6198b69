"""The warnings of a build: what a user should know before training on it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from perturb.data import read_toml
from perturb.pipeline.building.counters import Counters
from perturb.pipeline.dataset.manifest import Manifest
from perturb.pipeline.dataset.source_notes import OWN_SPLIT
from perturb.pipeline.inputs.discovery import TOOL_LIST
from perturb.pipeline.inputs.files import MB
from perturb.pipeline.redaction.personal_data import find_private, pattern_for
from perturb.pipeline.redaction.redactor import texts_of
from perturb.pipeline.text import plural, share
from perturb.schemas.dialects.layouts.own_rows import NAME as OWN_ROWS
from perturb.schemas.model import Source

_PRIVATE_KINDS = read_toml("reports.toml")["private_kinds"]
_TOLERANCE = 0.01
_MOST_SEARCHED = MB // 2


def build_warnings(manifest: Manifest, counters: Counters) -> Iterator[str]:
    yield from _missed_alpha(manifest)
    if rewrites := manifest.rewrites:
        lost, accepted = sum(rewrites.fell_back.values()), sum(rewrites.accepted.values())
        if lost > accepted:
            yield (
                f"{share(lost, lost + accepted)} of the model's rewrites were not usable, so most "
                "wording is the built-in one; another --rewrite-model may do better."
            )
    if inferred := manifest.repairs.get("tools_inferred"):
        lists = [name for name, reason in manifest.passed_over.items() if reason == TOOL_LIST]
        yield (
            f"For {plural(inferred, 'source')}, undeclared tools were inferred from the calls and "
            "have no description; --tools FILE supplies definitions"
            + (f" (tool lists among the inputs: {', '.join(lists[:5])})." if lists else ".")
        )
    if repeated := counters.total("repeated"):
        yield (
            f"--copies makes {plural(repeated, 'row')} exact repeats, as only a source's perturbed "
            "copies differ; a higher --alpha gives fewer."
        )
    for path in manifest.options["keep"]:
        counts = manifest.counts
        if (lacking := counts.read - counts.rejected - counters.total("has_field", path)) > 0:
            yield f"--keep also left out {plural(lacking, 'record')} without the field {path!r}."
    test_size = manifest.options["test_size"]
    for split, is_wanted in (("test", test_size > 0), ("train", test_size < 1)):
        if is_wanted and split not in manifest.splits:
            is_told = manifest.split_by.keys() == {OWN_SPLIT}
            why = "the records name their own split" if is_told else "there are too few groups"
            yield f"No row fell in the {split} split, as {why}, so it is left out."


def _missed_alpha(manifest: Manifest) -> Iterator[str]:
    counts, clean = manifest.counts, manifest.clean
    excess = counts.perturbed - manifest.alpha * counts.written
    if abs(excess) < max(_TOLERANCE * counts.written, 1):
        return
    reached = f"{share(counts.perturbed, counts.written)} of the rows are perturbed"
    asked = f"and alpha asks for {share(manifest.alpha, 1)}"
    if excess > 0:
        kept = " Rows that an earlier build perturbed are kept." * (OWN_ROWS in manifest.dialects)
        yield f"{reached}, {asked}.{kept}"
        return
    causes = read_toml("reports.toml")["missed_alpha"]
    why = ", ".join(f"{clean[key]:,} {cause}" for key, cause in causes.items() if key in clean)
    yield f"Too few rows are eligible: {reached}, {asked}. Of the others, {why}."


def privacy_warnings(samples: Sequence[Sequence[Source]]) -> Iterator[str]:
    """Of personal data in the plan's sample, which only `--redact` replaces."""
    sources = (source for row in zip_longest(*samples) for source in row if source)
    rows: Counter[str] = Counter()
    searched: set[str] = set()
    count = size = 0
    for count, source in enumerate(sources, 1):  # noqa: B007
        texts = set(texts_of(source))
        found = (one for text in texts for one in find_private(text[:_MOST_SEARCHED]))
        real = {kind for kind, value in found if not pattern_for("reserved").search(value)}
        rows.update({name for kind, name in _PRIVATE_KINDS.items() if kind in real})
        size += sum(map(len, texts - searched))
        searched |= texts
        if size > _MOST_SEARCHED:
            break
    if rows:
        kinds = ", ".join(f"{kind} in {number:,}" for kind, number in sorted(rows.items()))
        yield (
            f"A sample of {plural(count, 'source')} holds what may be private: {kinds}. "
            "--redact replaces such values."
        )
