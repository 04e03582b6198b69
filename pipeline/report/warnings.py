"""What in a dataset would harm training."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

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


def _refusals(manifest: Manifest) -> Iterator[Hazard]:
    refused, rows = manifest.outcomes.get("refused", 0), manifest.counts.written
    if refused > _MOST_REFUSALS * rows:
        yield Hazard(
            "refusals",
            f"{share(refused, rows)} of the rows end in a refusal",
            "A model may learn to refuse what it could do. Keep refusals near a tenth of the rows, "
            "with max_refusals in the recipe or a lower alpha.",
        )


def _too_long(survey: Survey, limit: int | None) -> Iterator[Hazard]:
    if limit is None or survey.longest <= limit:
        return
    over = sum(n for size, n in survey.lengths.items() if size > limit)
    if survey.measured + survey.unrendered == survey.manifest.counts.written:
        rows = f"{plural(over, 'row')} ({share(over, survey.measured)})"
    else:
        rows = f"about {share(over, survey.measured)} of the rows" if over else "a few rows"
    yield Hazard(
        "too_long",
        f"The limit of {limit:,} tokens is passed by {rows}",
        "A trainer cuts off their end, where the agent's reaction often is. The longest measured "
        f"has {survey.longest:,} tokens. Raise the trainer's limit, or leave such rows out.",
    )


def _template_faults(survey: Survey) -> Iterator[Hazard]:
    if survey.tokens and not survey.tokens.shows_tools:
        yield Hazard(
            "template_drops_tools",
            "The chat template leaves out the tools",
            "A model trained through it never sees them, and the lengths here do not count them. "
            "--chat-template FILE measures with another.",
        )
    if survey.unrendered:
        yield Hazard(
            "template_fails",
            f"The chat template fails on {survey.unrendered:,} of "
            f"{plural(survey.unrendered + survey.measured, 'row')} tried",
            "Training through it would fail too. Some templates refuse parallel calls, system "
            "messages or certain call ids.",
        )


def _repeated_wording(survey: Survey) -> Iterator[Hazard]:
    for one in survey.wordings.repeats():
        if one.total >= _FEWEST_TO_JUDGE and one.count > _MOST_OF_ONE_SENTENCE * one.total:
            yield Hazard(
                "repeated_wording",
                f"One sentence is in {share(one.count, one.total)} of the {one.turns} that "
                f"{one.transform} injects",
                "A model may learn the phrase and not the situation. Add wording to the recipe. "
                f'It reads: "{one.sentence[:200]}"',
            )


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
