"""Loads corpora for the measurements, by the product's own readers."""

import json
from pathlib import Path

from perturb.schemas import RecordError, read_record
from perturb.schemas.dialects.tools.definitions import read_tools
from perturb.transforms.faults.envelopes import learn_envelopes
from perturb.transforms.lookups import lookups_in
from perturb.transforms.perturber import Perturber
from tests.corpora import CORPORA, SAMPLE

# The file, and the tool list that goes with it.
FILES = {
    "sample": (SAMPLE, None),
    "tau airline": (
        CORPORA / "tau_bench_airline/gpt-4o-airline.json",
        CORPORA / "tau_bench_airline/tools.json",
    ),
    "Zava retail": (CORPORA / "zava_retail/sft_test.jsonl", None),
    "Glaive en": (CORPORA / "glaive_sharegpt/glaive_toolcall_en_demo.json", None),
    "Glaive zh": (CORPORA / "glaive_sharegpt/glaive_toolcall_zh_demo.json", None),
}


def available():
    return [name for name, (path, _) in FILES.items() if path.exists()]


def sources(name):
    """The corpus's sources that have an answered call."""
    path, tool_file = FILES[name]
    tools = read_tools(Path(tool_file).read_text()) if tool_file else ()
    text = path.read_text(encoding="utf-8")
    records = json.loads(text) if path.suffix == ".json" else map(json.loads, text.splitlines())
    found = []
    for record in records:
        try:
            found.append(read_record(record, tools=tools))
        except RecordError:
            continue
    return [s for s in found if any(step.answer is not None for step in s.trajectory.steps)]


def perturber_for(corpus, recipe):
    """One with what a build would borrow from `corpus`."""
    rows = [source.trajectory for source in corpus]
    return Perturber(
        recipe,
        pool={tool.name: tool for row in rows for tool in row.tools}.values(),
        lookups={"train": lookups_in(rows)},
        error_envelopes=learn_envelopes(rows),
    )
