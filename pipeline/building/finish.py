"""Ends a build: judges the summed counts, then writes the card and the manifest."""

from collections.abc import Iterator, Mapping

from perturb.pipeline.building.counters import Counters
from perturb.pipeline.building.folder.claim import LostClaim, release
from perturb.pipeline.building.folder.handle import BuildHandle
from perturb.pipeline.building.folder.lifecycle import abandon, commit, finished_as
from perturb.pipeline.building.plan import VERSION, Plan
from perturb.pipeline.building.warnings import build_warnings
from perturb.pipeline.dataset.manifest import (
    RULES_EDITION,
    Counts,
    Manifest,
    Rejects,
    Rewrites,
    TransformCounts,
)
from perturb.pipeline.dataset.validation import overlap_warning
from perturb.pipeline.inputs.fields import FIRST_REQUEST, SOURCE_ID
from perturb.pipeline.models.endpoint.address import model_label
from perturb.pipeline.rewrite.replies import note_finished
from perturb.pipeline.rewrite.settings import RewriteSettings
from perturb.pipeline.storage import explaining
from perturb.pipeline.text import plural
from perturb.schemas.errors import PerturbError, UsageError
from perturb.transforms import Recipe

_MOST_FIELDS_NAMED = 30


@explaining("write the output")
def finish(reports: Mapping[int, Counters], handle: BuildHandle) -> Manifest:
    """A runner may retry this, so a folder that is already finished is no error."""
    folder = handle.folder
    try:
        plan = handle.plan()
    except LostClaim:
        if done := finished_as(folder, handle.name):
            return done
        raise
    counters = Counters()
    for unit in plan.units:
        counters.extend(reports[unit.number])
    manifest = _manifest(counters, plan, handle.perturber(plan).recipe)
    if failure := next(_failures(manifest, counters, plan), None):
        rejects = [] if isinstance(failure, UsageError) else manifest.rejected_files
        if abandon(folder, rejects) and rejects:
            failure = PerturbError(f"{failure} (see rejected/ in the output folder)")
        raise failure
    # Equal dialogues have equal openings, so only an id or the user's own split can part them.
    may_overlap = manifest.split_by.keys() - {FIRST_REQUEST, SOURCE_ID}
    if may_overlap and (overlap := overlap_warning(folder, manifest.shards)):
        manifest.warnings.append(overlap)
    commit(folder, manifest)
    release(folder, handle.token)
    if rewrite := plan.settings.rewrite:
        note_finished(rewrite, plan.name)
    return manifest


def _failures(manifest: Manifest, counters: Counters, plan: Plan) -> Iterator[PerturbError]:
    reader, counts = plan.settings.reader, manifest.counts
    for path in reader.wanted_fields:
        could_have_it = counts.read > counts.rejected if path in reader.keep else counts.written
        if could_have_it and not counters.total("has_field", path):
            flag = "--keep" if path in reader.keep else "--group-by"
            by_depth = sorted(counters.fields_seen, key=lambda seen: ("." in seen, seen))
            seen = ", ".join(by_depth[:_MOST_FIELDS_NAMED]) or "none besides the dialogue"
            yield UsageError(f"{flag}: no record has the field {path!r}; fields seen: {seen}")
    rejects = "; ".join(
        f"{one.count:,} {kind}, such as {one.example}"
        for kind, one in list(manifest.rejects.items())[:3]
    )
    if "unknown_dialect" in manifest.rejects and not reader.messages_field:
        rejects += "; --messages-field names an unusual field"
    if not counts.written:
        unmatched, fields = counts.filtered - counts.failed, ", ".join([*manifest.failed_by][:5])
        failed = f"{counts.failed:,} marked as failed (by {fields}), which --include-failed keeps"
        fates = [f"{unmatched:,} did not match --keep"] if unmatched else []
        fates += [failed] if counts.failed else []
        fates += [f"{counts.rejected:,} rejected: {rejects}"] if rejects else []
        yield PerturbError(f"nothing usable in {plural(counts.read, 'record')}; {'; '.join(fates)}")
    if plan.settings.options.strict and rejects:
        yield PerturbError(f"--strict met {plural(counts.rejected, 'rejected record')}: {rejects}")


def _manifest(counters: Counters, plan: Plan, recipe: Recipe) -> Manifest:
    settings = plan.settings
    rejects = counters.breakdown("rejected")
    names = [*recipe.transform_names, *counters.breakdown("rows")]
    manifest = Manifest(
        version=VERSION,
        rules_edition=RULES_EDITION,
        plan=plan.name,
        recipe=settings.recipe,
        alpha=settings.alpha,
        seed=settings.options.seed,
        copies=settings.options.copies,
        options=settings.options.for_manifest(),
        inputs=plan.inputs,
        passed_over=plan.passed_over,
        shards=sorted(counters.shards, key=lambda shard: (shard.split != "train", shard.path)),
        rejected_files=sorted(counters.rejected_files),
        counts=Counts(**{name: counters.total(name) for name in Counts.__struct_fields__}),
        families=counters.breakdown("family"),
        transforms={name: _transform_counts(counters, name) for name in names},
        outcomes=counters.breakdown("outcome"),
        clean=counters.breakdown("clean"),
        rejects={kind: Rejects(n, counters.examples[kind]) for kind, n in rejects.items()},
        dialects=counters.breakdown("dialect"),
        repairs=counters.breakdown("repair"),
        failed_by=counters.breakdown("failed_run"),
        split_by=counters.breakdown("split_by"),
        first_unseen_id=counters.first_unseen_id,
        rewrites=_rewrites(counters, settings.rewrite) if settings.rewrite else None,
        warnings=[],
    )
    manifest.warnings.extend([*build_warnings(manifest, counters), *plan.warnings])
    return manifest


def _rewrites(counters: Counters, settings: RewriteSettings) -> Rewrites:
    return Rewrites(
        model=model_label(settings.model),
        kinds=list(settings.kinds),
        rows=counters.total("rewrite", "rows"),
        accepted=counters.breakdown("rewrite", "accepted"),
        fell_back=counters.breakdown("rewrite", "fell_back"),
        rows_reverted=counters.breakdown("rewrite", "rows_reverted"),
    )


def _transform_counts(counters: Counters, name: str) -> TransformCounts:
    skipped, failed = counters.breakdown("skipped", name), counters.breakdown("failed", name)
    draws = counters.total("applied", name) + sum(skipped.values()) + sum(failed.values())
    return TransformCounts(counters.total("rows", name), draws, skipped, failed)
