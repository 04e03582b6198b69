"""Warns of personal data in the plan's sample, which only `--redact` replaces."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from perturb.pipeline.inputs.files import MB
from perturb.pipeline.redaction.personal_data import find_private, pattern_for
from perturb.pipeline.redaction.redactor import texts_of
from perturb.pipeline.text import plural
from perturb.schemas.model import Source

_MOST_SEARCHED = MB // 2
_KINDS = {
    "email": "emails",
    "phone": "phone numbers",
    "card": "cards",
    "iban": "bank accounts",
    "bank_account": "bank accounts",
    "ip": "IP addresses",
}


def private_values(samples: Sequence[Sequence[Source]]) -> Iterator[str]:
    sources = (source for row in zip_longest(*samples) for source in row if source)
    rows: Counter[str] = Counter()
    searched: set[str] = set()
    count = size = 0
    for count, source in enumerate(sources, 1):  # noqa: B007
        texts = set(texts_of(source))
        found = (one for text in texts for one in find_private(text[:_MOST_SEARCHED]))
        real = {kind for kind, value in found if not pattern_for("reserved").search(value)}
        rows.update({name for kind, name in _KINDS.items() if kind in real})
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
