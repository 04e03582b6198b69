"""Writing and reading back gives the same trajectory, whatever its text holds."""

import json
from collections.abc import Callable
from random import Random
from typing import Any

import pytest

from perturb.schemas import Message, Tool, ToolCall, Trajectory, read_record
from perturb.schemas.dialects.writers.base import Loss, UnfitError
from perturb.schemas.dialects.writers.hermes import write_hermes
from perturb.schemas.dialects.writers.openai import write_openai
from perturb.schemas.dialects.writers.sharegpt import write_sharegpt, write_tagged_sharegpt
from tests.schemas.dialects.round_trip import assert_same
from tests.schemas.dialects.test_fuzz import EXAMPLES

Writer = Callable[[Trajectory, set[Loss]], dict[str, Any]]
TOOLS = (Tool("get_tide", "Lists </tools> too."), Tool("Tide Table"))
WORDS = [
    "Tide.",
    "潮",
    " ",
    "\n",
    '"',
    "42",
    "[1, 2]",
    '{"a":1}',
    "# Tools\n",
    "see <tools>.",
    "null",
]
TAGS = ["<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>", "<think>", "</think>"]
WRAPPED = '{"name": "get_tide", "content": "x"}'


def random_trajectory(rng: Random) -> Trajectory:
    def text(*extra: str) -> str:
        return "".join(rng.choices([*WORDS, *extra], k=rng.randint(1, 3)))

    messages = [Message("system", f"Be kind.{text()}")] if rng.random() < 0.5 else []
    messages += [Message("assistant", "Hello.")] * (rng.random() < 0.2)
    for number in range(rng.randint(1, 3)):
        messages += [Message("user", text(*TAGS) + "?") for _ in range(rng.choice((1, 1, 2)))]
        calls = tuple(
            ToolCall(f"c{number}{n}", rng.choice(TOOLS).name, {"q": text(*TAGS), "n": 0.3, "m": 1})
            for n in range(rng.randint(0, 3))
        )
        if calls:
            said, thought = rng.choice(["", text()]), rng.choice([None, f"Hm{text()}"])
            messages.append(Message("assistant", said, calls, reasoning=thought))
            for call in rng.sample(calls, len(calls)):
                result = rng.choice(["", WRAPPED, text(*TAGS), text()])
                messages.append(Message("tool", result, (), call.id, rng.choice([None, call.name])))
        messages.append(
            Message("assistant", text() + ".", weight=rng.choice([*[None] * 9, 0, 0.5, 1]))
        )
    return Trajectory(tuple(messages + [Message("user", "Bye.")] * rng.randint(0, 1)), TOOLS)


@pytest.mark.parametrize(
    "write", [write_openai, write_sharegpt, write_tagged_sharegpt, write_hermes]
)
def test_round_trip(write: Writer) -> None:
    written = 0
    for seed in range(EXAMPLES):
        trajectory, losses = random_trajectory(Random(seed)), set[Loss]()
        try:
            record = json.loads(json.dumps(write(trajectory, losses)))
        except UnfitError:
            continue
        written += 1
        assert_same(trajectory, read_record(record).trajectory, losses)
    assert written > EXAMPLES * 0.7


CALL = Message("assistant", tool_calls=(ToolCall("a", "get_tide", {}),))
RESULT = Message("tool", "06:12", tool_call_id="a")
ASK, DONE = Message("user", "Tide?"), Message("assistant", "Done.")


@pytest.mark.parametrize(
    ("write", "messages"),
    [
        (write_sharegpt, (ASK, CALL, RESULT, ASK, DONE)),
        (write_sharegpt, (ASK, DONE, Message("system", "Now be brief."), ASK, DONE)),
        (write_sharegpt, (ASK, Message("assistant", "Wrong.", weight=0), ASK, DONE)),
        (write_sharegpt, (CALL, RESULT, DONE, ASK, DONE)),
        (write_sharegpt, (Message("user", "What is <image>?"), DONE)),
        (write_hermes, (ASK, Message("assistant", "Wrong.", weight=0), ASK, DONE)),
        (write_hermes, (ASK, Message("assistant", "Use <tool_call>."))),
        (write_openai, (ASK, Message("assistant", "Wrong.", weight=0))),
    ],
)
def test_a_row_that_would_teach_something_else_is_refused(
    write: Writer, messages: tuple[Message, ...]
) -> None:
    with pytest.raises(UnfitError):
        write(Trajectory(messages, TOOLS), set())


def test_a_plain_row_loses_nothing_in_openai_and_only_ids_in_the_others() -> None:
    trajectory = Trajectory((ASK, CALL, RESULT, DONE), TOOLS[:1])
    for write in (write_openai, write_sharegpt, write_hermes):
        write(trajectory, losses := set[Loss]())
        assert losses == (set() if write is write_openai else {Loss.call_ids})


def test_sharegpt_has_one_bare_call_a_turn() -> None:
    calls = ToolCall("a", "get_tide", {"q": "<think>"}), ToolCall("b", "get_tide", {})
    turn, other = (
        Message("assistant", "Wait.", calls, reasoning="Hm."),
        Message("tool", "9", (), "b"),
    )
    record = write_sharegpt(
        Trajectory((ASK, turn, other, RESULT, turn), TOOLS), losses := set[Loss]()
    )
    _, first, result, second, late, last = (turn["value"] for turn in record["conversations"])
    assert json.loads(first) == {"name": "get_tide", "arguments": {"q": "<think>"}}
    assert (result, json.loads(second)["arguments"], late, last) == ("06:12", {}, "9", first)
    assert losses == {Loss.call_ids, Loss.beside_calls, Loss.parallel_calls, Loss.unanswered_calls}


def test_sharegpt_schemas_can_be_printed_and_keep_their_meaning() -> None:
    properties = {"n": {"enum": [1, 2]}, "pair": {"items": [{}]}, "any": True, "s": {"enum": ["a"]}}
    tools = Tool("f", "", {"properties": properties}), Tool("g", "", {"type": "object"})
    record = write_sharegpt(Trajectory((ASK, DONE), tools), losses := set[Loss]())
    first, second = (tool["parameters"]["properties"] for tool in json.loads(record["tools"]))
    assert first == {
        "n": {"description": '{"enum": [1, 2]}'},
        "pair": {"description": '{"items": [{}]}'},
        "any": {},
        "s": {"enum": ["a"]},
    }
    assert (second, losses) == ({}, {Loss.schema_parts})
