"""A local model's text, read as a turn."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perturb.pipeline.models.local.parsing import read_compact, read_tagged
from perturb.pipeline.models.turns import MALFORMED


def calls_of(turn):
    return [(call.name, call.arguments) for call in turn.tool_calls]


def test_compact_turns():
    turn = read_compact(
        '<think>Hm.</think>\nOn it.\n@ find(q="a),b=",n=0.3,"x y"={"k":[1]})\n@now()'
    )
    assert (turn.reasoning, turn.content) == ("Hm.", "On it.")
    assert calls_of(turn) == [("find", {"q": "a),b=", "n": 0.3, "x y": {"k": [1]}}), ("now", {})]
    assert not read_compact("@kim wrote to kim@example.com").tool_calls


@pytest.mark.parametrize(
    "text", ["@find", '@find(q="a"', "@find(q=a)", "@find(1)", '@find(q="\\ud83d")', "@f(q=1) ok"]
)
def test_malformed_compact_calls(text):
    assert [call.name for call in read_compact(text).tool_calls] == [MALFORMED]


def test_tagged_turns():
    good = '<tool_call>\n{"name": "find", "arguments": {"n": 0.3}}\n</tool_call>'
    turn = read_tagged(f'On it.\n{good}<tool_call>{{"name": "f", "arguments": 1}}</tool_call>')
    assert turn.content == "On it." and calls_of(turn)[0] == ("find", {"n": 0.3})
    assert turn.tool_calls[1].name == read_tagged(good[:30]).tool_calls[0].name == MALFORMED


PIECES = ["@f(", "a=", '"', "\\", "1e999", "[", "{", ")", ",", "\n", "<tool_call>", "NaN", "9" * 30]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_no_text_is_a_crash(text):
    assert read_compact(text).role == read_tagged(text).role == "assistant"


def test_a_thought_that_is_cut_off_is_no_answer():
    assert read_tagged("<think>The tool said 4217, but wait").content == ""
