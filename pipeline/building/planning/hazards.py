"""Warnings from the plan's sample: private values, and tasks that the splits may share."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from perturb.pipeline.building.settings import BuildSettings
from perturb.pipeline.inputs.fields import FIRST_REQUEST, MISSING, first_request, look_up
from perturb.pipeline.inputs.files import MB, InputFile
from perturb.pipeline.redaction.finding import find_private, pattern_for
from perturb.pipeline.redaction.redactor import texts_of
from perturb.pipeline.text import plural
from perturb.schemas import jsontext
from perturb.schemas.model import Source

_TASK_FIELDS = """task_id instance_id problem_id question_id scenario_id case_id conversation_id
session_id thread_id trace_id sample_id"""
_LEAST_REPEATED = 0.25  # of first requests, as people do ask the same things
_MOST_SEARCHED = MB // 2
_KINDS = {
    "credential": "credentials",
    "email": "emails",
    "phone": "phone numbers",
    "card": "cards",
    "iban": "bank accounts",
    "bank_account": "bank accounts",
    "ip": "IP addresses",
}


def sample_warnings(
    samples: Sequence[Sequence[Source]], files: Sequence[InputFile], settings: BuildSettings
) -> Iterator[str]:
    if not settings.options.redact:
        yield from _private_values([s for row in zip_longest(*samples) for s in row if s])
    is_ours_to_split = 0 < settings.options.test_size < 1 and not any(file.split for file in files)
    marks = {str(look_up(source.metadata, "split")) for sample in samples for source in sample}
    if not marks.isdisjoint(("test", "validation", "dev")) and "train" in marks:
        yield "The records have a field 'split', which is not obeyed; --keep split=train obeys it."
    if is_ours_to_split and not settings.options.group_by:
        yield from _shared_tasks([source for sample in samples for source in sample])


def _private_values(sources: Sequence[Source]) -> Iterator[str]:
    rows: Counter[str] = Counter()
    searched: set[str] = set()
    count = size = 0
    for count, source in enumerate(sources, 1):  # noqa: B007
        texts = set(texts_of(source))
        found = (one for text in texts for one in find_private(text[:_MOST_SEARCHED]))
        rows.update({_KINDS[k] for k, value in found if not pattern_for("reserved").search(value)})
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


def _shared_tasks(sources: Sequence[Source]) -> Iterator[str]:
    """Equal dialogues always share a split, so each counts once."""
    distinct = {source.source_id: source for source in sources}.values()
    for field in _TASK_FIELDS.split():
        values = [look_up(source.metadata, field) for source in distinct]
        texts = [jsontext.scalar_text(value) for value in values if value not in (MISSING, None)]
        if 1 < len(set(texts)) < len(texts):
            yield _leak(len(texts) - len(set(texts)), len(distinct), repr(field), field)
            return
    requests = [text for source in distinct if (text := first_request(source))]
    if (repeated := len(requests) - len(set(requests))) > _LEAST_REPEATED * len(distinct):
        yield _leak(repeated, len(distinct), "first request", FIRST_REQUEST)


def _leak(repeated: int, count: int, what: str, field: str) -> str:
    return (
        f"In a sample of {plural(count, 'source')}, {repeated:,} repeat another's {what}, so the "
        f"test split can share tasks with train; --group-by {field} keeps them together."
    )
