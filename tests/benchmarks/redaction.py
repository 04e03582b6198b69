"""What redaction finds and costs: python -m tests.benchmarks.redaction [cost] [found] [redact]"""

import re
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from itertools import islice
from pathlib import Path
from unittest.mock import patch

from faker import Faker

from perturb.pipeline import build_dataset, open_dataset, validate_dataset
from perturb.pipeline.building.block import records_in
from perturb.pipeline.building.settings import resolve_settings
from perturb.pipeline.inputs.containers import read_raw
from perturb.pipeline.inputs.files import Span
from perturb.pipeline.redaction.personal_data import find_private
from perturb.pipeline.redaction.redactor import Redactor, credentials_in, texts_of
from perturb.schemas.rows import message_dict, tool_dict
from tests.benchmarks.corpora import available, sources
from tests.benchmarks.synthetic import KINDS, _tau, real_records
from tests.corpora import SHARED

# Values come from Faker, in the formats of several countries, and not from our own patterns.
_LOCALES = ("en_US", "en_GB", "de_DE", "fr_FR", "en_IN", "pt_BR")
_KINDS = {
    "email": ("Write to {}.", lambda fake: fake.free_email()),
    "phone": ("My phone number is {}.", lambda fake: fake.phone_number().partition("x")[0]),
    "card": ("My card number is {}.", lambda fake: fake.credit_card_number()),
    "iban": ("Refund it to {} please.", lambda fake: fake.iban()),
    "ipv4": ("I am on {}.", lambda fake: fake.ipv4_public()),
    "ipv6": ("I am on {}.", lambda fake: fake.ipv6()),
    "token": ("I sent Bearer {} with it.", lambda fake: fake.sha1()),
    "password": ("My password is {} for now.", lambda fake: fake.password(special_chars=False)),
}


def planted(corpus, count=None):
    """Records with one value of each kind in a request, a result and the metadata."""
    records, values, fakes = [], [], [Faker(locale) for locale in _LOCALES]
    for number, source in enumerate(sources(corpus)[:count]):
        (fake := fakes[number % len(fakes)]).seed_instance(number)
        own = {kind: make(fake) for kind, (_, make) in _KINDS.items()}
        messages = [*map(message_dict, source.trajectory.messages)]
        request = next(message for message in messages if message["role"] == "user")
        request["content"] += "".join(f" {_KINDS[k][0].format(v)}" for k, v in own.items())
        result = next(message for message in messages if message["role"] == "tool")
        result["content"] += "\n" + "\n".join(value.replace(" ", "") for value in own.values())
        tools = [*map(tool_dict, source.trajectory.tools)]
        records.append({"messages": messages, "tools": tools, "notes": [*own.values()]})
        values.append(own)
    return records, values


def leaks(folder, values):
    found = []
    for row in open_dataset(folder).rows():
        stored = re.sub(r"[ ()-]", "", repr(row))
        own = values[row.metadata["perturb"]["position"] - 1]
        found += [(k, v) for k, v in own.items() if re.sub(r"[ ()-]", "", v)[-10:] in stored]
    return found


def false_alarms(corpus):
    """All that is found where nothing was planted, by kind, for a reader to judge."""
    found = defaultdict(set)
    for text in {text for source in sources(corpus) for text in texts_of(source)}:
        for kind, value in find_private(text):
            found[kind].add(value)
        for value in credentials_in(text):
            found["credential"].add(value)
    return found


def replaced_by_default():
    """Each credential that is found in the public corpora and traces, for a reader to judge."""
    settings = resolve_settings({"allow_secrets": True, "include_failed": True})
    for folder in sorted([*SHARED.glob("corpora/*/"), *SHARED.glob("traces/*/")]):
        files, found = settings.discover([str(folder)]).files, set()
        raws = ((f, raw) for f in files for raw in read_raw(Span(f), settings.reader.limits))
        for record in records_in(raws, settings.reader):
            found.update(credentials_in(record.entry.source or record.entry.record))
        if found:
            print(folder.name, sorted(found))


def cost_of_the_default(records=4000):
    """Both times are of one build, so that a busy machine slows them alike."""
    print("| clean corpus | rows | CPU seconds | the search, of the rest of the build |")
    search, spent = Redactor.source, []

    def timed(redactor, source):
        start = time.thread_time()
        result = search(redactor, source)
        spent.append(time.thread_time() - start)
        return result

    kinds = KINDS | ({"tau": partial(real_records, _tau)} if "zava" in KINDS else {})
    with tempfile.TemporaryDirectory() as scratch, patch.object(Redactor, "source", timed):
        build_dataset("sample", Path(scratch, "warm"), workers=1)  # loads the libraries
        for kind in (kind for kind in ("zava", "tau", "short") if kind in kinds):
            with Path(scratch, "in.jsonl").open("w", encoding="utf-8") as file:
                file.writelines(f"{line}\n" for line in islice(kinds[kind](), records))
            spent.clear()
            start = time.process_time()
            rows = build_dataset(file.name, Path(scratch, kind), workers=1).counts.written
            seconds = time.process_time() - start
            print(
                f"| {kind} | {rows} | {seconds:.1f} | {sum(spent) / (seconds - sum(spent)):.3f} |"
            )


def recall_of_redact():
    print("| corpus | planted | left | valid | time, of a plain build's | found unplanted |")
    for corpus in available():
        records, values = planted(corpus)
        with tempfile.TemporaryDirectory() as scratch:
            seconds = []
            for redact in (False, False, True):  # the first warms up
                start = time.perf_counter()
                build_dataset(records, Path(scratch), redact=redact, overwrite=True, workers=1)
                seconds.append(time.perf_counter() - start)
            left, is_valid = leaks(scratch, values), validate_dataset(scratch).ok
        unplanted = {kind: len(found) for kind, found in false_alarms(corpus).items()}
        cells = len(values) * len(_KINDS), left, is_valid, f"{seconds[2] / seconds[1]:.1f}"
        print(f"| {corpus} |", *(f"{cell} |" for cell in (*cells, unplanted)))


if __name__ == "__main__":
    parts = {"cost": cost_of_the_default, "found": replaced_by_default, "redact": recall_of_redact}
    for part in sys.argv[1:] or parts:
        parts[part]()
