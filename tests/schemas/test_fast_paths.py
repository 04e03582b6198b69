"""Each quick way of reading or searching gives what the plain way does."""

import re
from collections import UserDict
from random import Random

import pytest

from perturb.schemas.analysis.evidence import Evidence, mentions
from perturb.schemas.analysis.references import SCANS_WORTH_AN_INDEX, TextIndex, refers_to
from perturb.schemas.dialects.layouts.chat import read_message
from perturb.schemas.dialects.layouts.plain_chat import read_plain
from perturb.schemas.errors import RecordError

NAMES = ["get_user", "get-user", "users.get", "getUser", "search", "Get Weather", "查询", "70"]
JOINTS = [*" -_`xé\n", "", "\\n", "\\\\n", "\\u00e9", "\\ubad_", " tool ", "kg"]


def texts(rng):
    pieces = ([rng.choice(JOINTS), rng.choice(NAMES), rng.choice(JOINTS)] * 2 for _ in range(3))
    return ["".join(rng.sample(own, 4)) for own in pieces]


def test_an_index_finds_the_references_that_a_scan_finds():
    rng, answers = Random(0), set()
    for _ in range(200):
        index = TextIndex(own := texts(rng))
        for _ in range(SCANS_WORTH_AN_INDEX):
            index.places("other")
        for name in NAMES:
            answers.add(expected := any(refers_to(text, name) for text in own))
            assert index.refers_to(name) == expected, (name, own)
    assert answers == {True, False}


def test_evidence_finds_the_same_first_place_after_many_questions():
    rng = Random(0)
    for _ in range(50):
        seen = Evidence(own := texts(rng))
        for number in range(SCANS_WORTH_AN_INDEX):
            seen.first_seen(f"other {number}")
        for name in NAMES:
            first = next((at for at, text in enumerate(own) if mentions(text, name)), None)
            assert seen.first_seen(name) == first, (name, own)


def test_plain_messages_are_read_as_any_others_are():
    functions = [
        {"name": name, "arguments": arguments}
        for name in ("f", "")
        for arguments in ('{"a": 1}', {"a": [1]}, "", "{'a': 1}", '"{}"', "[1]", "{", None)
    ]
    fields = {
        "role": ["system", "user", "assistant", "assistant", "tool", "Tool"],
        "content": ["text", "", None],
        "tool_calls": [
            None,
            [],
            *([{"id": i, "function": f}] for i in ("c", "") for f in functions),
        ],
        "tool_call_id": ["c", "", None, 7],
        "name": ["f", "", None],
        "refusal": [None, None, "No."],
        "function_call": [None],
    }
    rng, read = Random(0), 0
    for _ in range(3000):
        message = {k: rng.choice(v) for k, v in fields.items() if k == "role" or rng.random() < 0.6}
        repairs, own_repairs = set(), set()
        try:
            plain = read_plain([message], repairs)
        except RecordError as error:
            with pytest.raises(RecordError, match=re.escape(str(error))):
                read_message(message)
            continue
        if plain:
            read += 1
            assert (plain, repairs) == ([read_message(message, own_repairs)], own_repairs)
    assert read > 300


def test_a_mapping_that_is_no_dict_loses_no_key_in_silence():
    assert read_plain([UserDict(role="assistant", content="Hi", weight=0)], set()) is None
