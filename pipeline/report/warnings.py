"""What in a dataset would harm training."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from perturb.data import read_toml
from perturb.pipeline.dataset.manifest import Manifest
from perturb.pipeline.report.survey import Survey
from perturb.pipeline.text import plural, share

_MOST_REFUSALS = 0.15
_MOST_OF_ONE_SENTENCE = 0.4
_FEWEST_TO_JUDGE = 30


class Hazard(Struct, frozen=True):
    """`kind` is one of those in docs/guides/inspecting.md."""

    kind: str
    title: str
    advice: str


def hazards(survey: Survey, max_length: int | None) -> list[Hazard]:
    manifest = survey.manifest
    return [
        *_refusals(manifest),
        *_too_long(survey, max_length),
        *_template_faults(survey),
        *_repeated_wording(survey),
        *_never_fired(manifest, survey.requested),
        *(Hazard("build", "The build warned", warning) for warning in manifest.warnings),
    ]


def _hazard(kind: str, **values: object) -> Hazard:
    words = read_toml("reports.toml")["warnings"][kind]
    return Hazard(kind, words["title"].format(**values), words["advice"].format(**values))


def _refusals(manifest: Manifest) -> Iterator[Hazard]:
    refused, rows = manifest.outcomes.get("refused", 0), manifest.counts.written
    if refused > _MOST_REFUSALS * rows:
        yield _hazard("refusals", share=share(refused, rows))


def _too_long(survey: Survey, limit: int | None) -> Iterator[Hazard]:
    if limit is None or survey.longest <= limit:
        return
    over = sum(n for size, n in survey.lengths.items() if size > limit)
    if survey.measured + survey.unrendered == survey.manifest.counts.written:
        rows = f"{plural(over, 'row')} ({share(over, survey.measured)})"
    else:
        rows = f"about {share(over, survey.measured)} of the rows" if over else "a few rows"
    yield _hazard("too_long", limit=limit, rows=rows, longest=survey.longest)


def _template_faults(survey: Survey) -> Iterator[Hazard]:
    if survey.tokens and not survey.tokens.shows_tools:
        yield _hazard("template_drops_tools")
    if survey.unrendered:
        tried = plural(survey.unrendered + survey.measured, "row")
        yield _hazard("template_fails", count=survey.unrendered, tried=tried)


def _repeated_wording(survey: Survey) -> Iterator[Hazard]:
    for one in survey.wordings.repeats():
        if one.total >= _FEWEST_TO_JUDGE and one.count > _MOST_OF_ONE_SENTENCE * one.total:
            yield _hazard("repeated_wording", share=share(one.count, one.total), one=one)


def _never_fired(manifest: Manifest, requested: Mapping[str, float]) -> Iterator[Hazard]:
    for name, counts in manifest.transforms.items():
        if counts.rows or not manifest.alpha or requested.get(name) == 0:
            continue
        if reasons := counts.skipped or counts.failed:
            verb = "skipped because" if counts.skipped else "thrown away by the rule"
            why = f"It was tried {plural(counts.draws, 'time')}, and most often {verb} "
            why += f"{max(reasons, key=reasons.__getitem__)}."
        else:
            why = "None of its draws was chosen. Raise its weight, alpha or --copies."
        yield Hazard("never_fired", f"{name} never fired", why)
