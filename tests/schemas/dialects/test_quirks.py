"""Quirks of published files, each of which was once misread or needlessly rejected."""

import json
import time
from typing import Any

import pytest

from perturb.schemas import Message, RecordError, read_record
from tests.schemas.dialects.records import ARGUMENTS, CALLS, CHAT, RECORDS, RESULTS, TOOL, say, turn

CALL = json.dumps(CALLS[0])
ASK = say("user", "Bergen?")


def reply(message: dict[str, Any]) -> Message:
    return read_record({"messages": [ASK, message], "tools": [TOOL]}).trajectory.messages[-1]


def texts(record: dict[str, Any]) -> list[tuple[str, str]]:
    return [(m.role, m.content) for m in read_record(record).trajectory.messages]


def parallel(ids: list[str], answered: list[str]) -> dict[str, Any]:
    calls = [{"id": i, **CALLS[0]} for i in ids]
    results = [say("tool", i, tool_call_id=i) for i in answered]
    return {"messages": [ASK, say("assistant", "", tool_calls=calls), *results]}


def test_results_follow_the_order_of_their_calls() -> None:
    source = read_record({"messages": [*CHAT[:3], CHAT[4], CHAT[3], CHAT[5]], "tools": [TOOL]})
    ordered = read_record(RECORDS["openai"])
    assert (source.trajectory, source.source_id) == (ordered.trajectory, ordered.source_id)
    assert source.repairs == ("results_reordered",)


def test_a_result_with_an_unknown_id_does_not_take_the_call_of_another() -> None:
    source = read_record(parallel(["a", "b"], ["lost", "a"]))
    assert [step.result for step in source.trajectory.steps] == ["a", "lost"]
    assert "results_paired_by_order" in source.repairs


def test_many_parallel_calls_are_read_or_rejected_quickly() -> None:
    ids = [f"id{number}" for number in range(20_000)]
    start = time.process_time()
    steps = read_record(parallel(ids, ids[::-1])).trajectory.steps
    assert [step.result for step in steps] == ids
    unanswered = parallel(["same"] * len(ids), [])
    assert len({step.call.id for step in read_record(unanswered).trajectory.steps}) == len(ids)
    for record in (parallel(ids, ids[::-1]), unanswered):
        with pytest.raises(RecordError, match="too_many_messages"):
            read_record(record, max_messages=10_000)
    assert time.process_time() - start < 10  # quadratic work takes minutes


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"[TOOL_CALLS] [{CALL}]",
        f"<|python_tag|>{CALL}",
        f"Looking. <TOOLCALL>[{CALL}]</TOOLCALL>",
        f"<function_call>{CALL}</function_call>",
        '[TOOL_CALLS]get_tide[ARGS]{"harbour": "Bergen"}',
        "<tool_call>get_tide<arg_key>harbour</arg_key><arg_value>Bergen</arg_value></tool_call>",
        '<minimax:tool_call>\n<invoke name="get_tide"></invoke>\n</minimax:tool_call>',
        "<start_function_call>call:get_tide{harbour:Bergen}<end_function_call>",
        '<|tool_calls_section_begin|><|tool_call_begin|>functions.get_tide:0<|arg|>{"h": 1}',
        "```tool_code\nget_tide(harbour='Bergen')\n```",
        "ResponseFunctionToolCall(arguments='{}', name='get_tide')",
        f"functools[{CALL}]",
        f"```json\n{CALL}\n```",
        "<seed:tool_call>\n<fn=get_tide></fn>",
    ],
)
def test_a_call_in_an_unread_syntax_is_not_learned_as_prose(text: str) -> None:
    record = {"messages": [ASK, say("assistant", text)]}
    for given in (record, {**record, "tools": [TOOL]}, {"messages": [*CHAT, *record["messages"]]}):
        with pytest.raises(RecordError, match="bad_call"):
            read_record(given)
        assert read_record(given, dialect="openai").trajectory.messages[-1].content == text


@pytest.mark.parametrize(
    "text",
    [
        "<get_tide>\n<harbour>Bergen</harbour>\n</get_tide>",
        'get_tide(harbour="Bergen")',
        'Let me look.\nCALL: get_tide {"harbour": "Bergen"}',
        f"Let me look.\n```json\n{CALL}\n```",
    ],
)
def test_a_declared_name_in_the_place_of_a_call_is_one(text: str) -> None:
    with pytest.raises(RecordError, match="syntax that is not read"):
        reply(say("assistant", text))


@pytest.mark.parametrize(
    "text",
    [
        "I can use get_tide (the tide table) for that.",
        'Call `get_tide(harbour="Bergen")`, or write `<tool_use>{"name": "x"}</tool_use>`.',
        f"A call looks like this:\n```json\n{CALL}\n```\nShall I make one?",
        '{"name": "Bergen", "high": "06:12"}',
        "Use <Tooltip><b>High</b></Tooltip>, or `std::function<int(int)>`.",
        'Define it so:\n```python\ndef get_tide(harbour="Bergen"):\n    pass\n```',
    ],
)
def test_talk_of_calls_stays_prose(text: str) -> None:
    assert read_record({"messages": [ASK, say("assistant", text)], "tools": [TOOL]})


def test_the_search_for_unread_calls_is_linear() -> None:
    start = time.process_time()
    reply(say("assistant", "Action:" * 100_000 + " Input:"))
    assert time.process_time() - start < 5


@pytest.mark.parametrize(
    "message",
    [
        say("assistant", "At six.", reasoning_content="", reasoning="Hm."),
        say("assistant", "<think>Hm.</think>At six.", reasoning_content="Hm."),
        say("assistant", "At six.", thinking_blocks=[{"type": "thinking", "thinking": "Hm."}]),
        say("assistant", "At six.<|im_end|>\n", tool_plan="Hm.", tool_calls="null"),
        say("assistant", [{"type": "reasoning", "reasoning": "Hm."}, "At six."]),
    ],
)
def test_reasoning_is_kept_once(message: dict[str, Any]) -> None:
    assert reply(message) == Message("assistant", "At six.", reasoning="Hm.")


def test_loss_scale_is_a_weight() -> None:
    assert reply(say("tool_call", CALL, loss_scale=0)).weight == 0
    assert reply(say("assistant", "At six.", loss=False, loss_scale=2)).weight == 0


@pytest.mark.parametrize(
    ("message", "count"),
    [
        (say("assistant", f"<tool_call>{CALL}</tool_call>", tool_calls=CALLS[:1]), 1),
        (say("assistant", f"<tool_call>\n{CALL}\n{json.dumps(CALLS[1])}\n</tool_call>"), 2),
        (
            say("assistant", '<tool_call>{"arguments": {"harbour": "Bergen", "name": "get_tide"}}'),
            1,
        ),
        (say("function-call", CALL), 1),
        (say("function_call", "<function=get_tide><parameter=harbour>Bergen</parameter>"), 1),
    ],
)
def test_calls_leave_the_text(message: dict[str, Any], count: int) -> None:
    read = reply(message)
    assert read.content == ""
    assert [{"name": c.name, "arguments": c.arguments} for c in read.tool_calls] == CALLS[:count]


@pytest.mark.parametrize(
    ("listing", "call"),
    [
        (f"<tools>{[TOOL]}</tools>", f"<tool_call>{CALL}</tool_call>"),
        (f"Functions that you can invoke:\n{[TOOL]}", '[get_tide(harbour="Bergen")]'),
    ],
)
def test_tools_are_lifted_from_the_first_request(listing: str, call: str) -> None:
    record = {"conversations": [turn("human", f"{listing}\nBergen?"), turn("gpt", call)]}
    assert texts(record) == [("user", "Bergen?"), ("assistant", "")]
    assert read_record(record).trajectory.tools[0].description == "Tide times."


def test_an_empty_tool_list_is_lifted() -> None:
    prompt = say("system", "Be brief.\n<tools>\n</tools>")
    assert texts({"messages": [prompt, ASK, say("assistant", "No.")]})[0][1] == "Be brief."


def test_a_worked_example_of_the_syntax_is_cut_from_the_request() -> None:
    system, request, *rest = RECORDS["swe-smith"]["messages"]
    wrapped = (
        "Here's a running example of how to perform a task.\n<function=get_tide>\n</function>\n"
        f"----- NEW TASK DESCRIPTION -----\n{request['content']}\n\n"
        "----- END OF NEW TASK DESCRIPTION -----\nKeep to the format."
    )
    assert texts({"messages": [system, say("user", wrapped), *rest]}) == texts(RECORDS["swe-smith"])


@pytest.mark.parametrize("gap", [" ", "\n"])
def test_glaive_turns_need_no_blank_line(gap: str) -> None:
    chat = (
        f"USER: Bergen?\n\nASSISTANT: <functioncall> {CALL} <|endoftext|>{gap}"
        f"FUNCTION RESPONSE: {RESULTS[0]}{gap}ASSISTANT: At six. <|endoftext|>"
    )
    assert texts({"chat": chat})[2:] == [("tool", RESULTS[0]), ("assistant", "At six.")]


def test_xlam_may_answer_in_prose() -> None:
    record = {"query": "Sing.", "answers": "No tool can do that.", "tools": [TOOL]}
    assert texts(record)[-1] == ("assistant", "No tool can do that.")


def test_a_citation_does_not_break_its_sentence() -> None:
    blocks = [
        {"type": "thinking", "thinking": "Hm."},
        {"type": "text", "text": "It is "},
        {"type": "text", "text": "at six", "citations": [{"cited_text": "06:00"}]},
        {"type": "text", "text": " today."},
    ]
    assert reply(say("assistant", blocks)).content == "It is at six today."


def test_a_stored_conversation_is_missing_history() -> None:
    with pytest.raises(RecordError, match="missing_history"):
        read_record({"conversation": "c1", "input": "And?", "output": [say("assistant", "So.")]})


def test_gemini_parts_may_be_strings() -> None:
    contents = [{"role": "user", "parts": ["Bergen?"]}, {"role": "model", "parts": "At six."}]
    assert texts({"contents": contents}) == [("user", "Bergen?"), ("assistant", "At six.")]


def test_an_atif_note_beside_a_result_is_a_user_turn() -> None:
    step = {
        "source": "agent",
        "tool_calls": [{"tool_call_id": "a", "function_name": "f", "arguments": ARGUMENTS[0]}],
        "observation": {
            "results": [{"content": "Hurry."}, {"source_call_id": "a", "content": "6"}]
        },
    }
    record = {"schema_version": "ATIF-v1.5", "steps": [{"source": "user", "message": "Go"}, step]}
    assert texts(record)[2:] == [("tool", "6"), ("user", "Hurry.")]
