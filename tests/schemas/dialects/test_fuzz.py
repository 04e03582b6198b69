"""Damaged records give a `RecordError` or a storable row, and nothing else.

PERTURB_FUZZ_EXAMPLES raises the number of examples for a longer run.
"""

import ast
import copy
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from random import Random
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perturb.schemas import RecordError
from perturb.schemas.dialects import DIALECTS, literals, read_record, read_tool_list, split_document
from perturb.schemas.dialects.normalise import check_linked
from perturb.schemas.dialects.tools.loose_schema import parameters_schema
from perturb.schemas.rows import Row, decode_row, encode_row
from tests.schemas.dialects.own_row import cells
from tests.schemas.dialects.records import REACT, RECORDS, XLAM, say

EXAMPLES = int(os.environ.get("PERTURB_FUZZ_EXAMPLES", "400"))
SEEDS = {**RECORDS, "xlam": XLAM, "react": REACT, "perturb": cells(parsed=True)}
ODD_VALUES = [None, True, 0, -1, 1.5, 10**30, "", " ", "x", "[]", "{}", "[[]]", "null", "\ud83d"]
ODD_VALUES += [[], {}, [None], [[]], [{}], {"": None}, {"type": []}, ["x"], b"x"]
FRAGMENTS = [*"{}[]()<>\"'\\,:=\n\x00", "\\u", "\\ud83d", "1e999", "<think>", "</think>", "None"]
FRAGMENTS += [
    f"<{end}{tag}>" for end in ("", "/") for tag in ("tools", "tool_call", "tool_response")
]
FRAGMENTS += ["<function=", "</function>", "<parameter=a>", "<functioncall>", "\n\nUSER: "]

json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def places(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


DONORS = [(key, holder[key]) for seed in SEEDS.values() for holder, key in places(seed)]


def damage(record: Any, rng: Random) -> None:
    holder, key = rng.choice(list(places(record)) or [(record, "messages")])
    value = holder.get(key) if isinstance(holder, dict) else holder[key]
    name, donated = rng.choice(DONORS)
    move = rng.random()
    if isinstance(value, str) and move < 0.5:
        start = rng.randint(0, len(value))
        end = start + rng.choice((0, 0, 1, 5, len(value)))
        holder[key] = value[:start] + rng.choice(["", *FRAGMENTS]) + value[end:]
    elif move < 0.6 and value is not None:
        del holder[key]
    elif move < 0.75 and isinstance(holder, dict) and isinstance(name, str):
        holder[name] = copy.deepcopy(rng.choice([donated, rng.choice(ODD_VALUES)]))
    else:
        holder[key] = copy.deepcopy(donated if move < 0.85 else rng.choice(ODD_VALUES))


def check(record: Any, dialect: str | None = None) -> None:
    split_document(record)
    with suppress(RecordError):
        read_tool_list(record)
    try:
        trajectory = read_record(record, dialect=dialect).trajectory
        stored = encode_row(Row(id="", source_id="", trajectory=trajectory))
    except RecordError as error:
        assert error.kind.isidentifier()
        return
    check_linked(trajectory)
    assert all(step.call.name in trajectory.tools_by_name for step in trajectory.steps)
    assert decode_row(stored).trajectory == trajectory


@pytest.mark.parametrize("dialect", SEEDS)
def test_damaged_records(dialect: str) -> None:
    for number in range(EXAMPLES):
        rng = Random(f"{dialect} {number}")
        record = copy.deepcopy(SEEDS[dialect])
        for _ in range(rng.randint(1, 3)):
            damage(record, rng)
        check(record, rng.choice(DIALECTS) if number % 8 == 0 else None)


@pytest.mark.parametrize(
    "piece", ["[", "{", '"', "<tool_call>", "<tools>", "<function=a>", "<tools>[", " ", "a.", "\n"]
)
@pytest.mark.parametrize("dialect", ["hermes", "glaive", "toolace", "swe-smith"])
def test_long_runs_of_one_token(dialect: str, piece: str) -> None:
    for holder, key in places(record := copy.deepcopy(SEEDS[dialect])):
        if isinstance(text := holder[key], str) and len(text) > 40:
            holder[key] = text[: len(text) // 2] + piece * 20_000 + text[len(text) // 2 :]
            check(record)
            holder[key] = text


def test_bytes_in_arguments_are_a_reject() -> None:
    call = {"name": "f", "arguments": {"blob": b"x"}}
    with pytest.raises(RecordError, match="bytes"):
        read_record({"messages": [say("user", "Go"), say("assistant", "", tool_calls=[call])]})


@pytest.mark.parametrize("parameters", [{"type": None}, {"type": "?"}, {"type": "?", "a": {}}])
def test_a_schema_without_a_known_type_is_stable(parameters: dict[str, Any]) -> None:
    tools = [{"name": "f", "parameters": parameters}]
    record = {"messages": [say("user", "Hello"), say("assistant", "Hi")], "tools": tools}
    assert read_record(record).trajectory.tools  # `check` would let a reject pass
    check(record)


def test_deep_nesting_is_a_reject() -> None:
    deep: Any = {}
    for _ in range(5000):
        deep = {"properties": {"a": deep}}
    call = {"name": "f", "arguments": deep}
    for record in (
        {"messages": [say("assistant", "", tool_calls=[call])]},
        {"messages": [say("assistant", "")], "tools": [call]},
    ):
        with pytest.raises(RecordError):
            read_record(record)


@settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)
@given(json_values)
def test_literals_agree_with_json_and_python(value: Any) -> None:
    for text in (json.dumps(value), json.dumps(value, ensure_ascii=False, indent=1), repr(value)):
        parsed, end = literals.parse_at(f"x {text}, y", 1)
        assert (repr(parsed), end) == (repr(value), len(text) + 2)


@settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"[](),-+. 019e", "'a'", "None", "True"]), max_size=9))
def test_literals_never_misread_what_python_reads(tokens: list[str]) -> None:
    text = "".join(tokens).strip()
    with suppress(ValueError):
        parsed = literals.parse(text)
        assert parsed == json.loads(json.dumps(ast.literal_eval(text)))


_WORDS = ["List", "Union", "Optional", "int", "str", "dict", "None", "[", "]", ",", "|", "[]", " "]


@settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(_WORDS), max_size=10).map("".join))
def test_tightening_a_schema_twice_changes_nothing(spelling: str) -> None:
    once = parameters_schema({"a": {"type": spelling, "nullable": True}})
    assert parameters_schema(once) == once
