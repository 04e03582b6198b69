"""What providers and their SDKs really write, and what their APIs take back."""

import pytest

from perturb.schemas import Message, Tool, ToolCall, Trajectory, read_record
from perturb.schemas.analysis.arguments import fits_schema
from perturb.schemas.dialects.writers.base import Loss
from perturb.schemas.dialects.writers.openai import write_openai
from tests.schemas.dialects.records import ANSWER, ASKED, CHAT, FUNCTION, TOOL, say

ASK = {"role": "user", "parts": [{"text": ASKED, "function_call": None, "video_metadata": None}]}
HISTORY = [
    ASK,
    {
        "role": "model",
        "parts": [{"function_call": {"id": None, "name": "get_tide", "args": {"day": 2}}}],
    },
    {
        "role": "user",
        "parts": [
            {"function_response": {"name": "get_tide", "response": {"h": 6}, "will_continue": None}}
        ],
    },
]
REPLY = {"candidates": [{"content": {"role": "model", "parts": [{"text": ANSWER}]}}]}


def calls(record):
    return [(s.call.name, s.call.arguments) for s in read_record(record).trajectory.steps]


@pytest.mark.parametrize("contents", [ASKED, [ASKED], [ASK], None])
def test_gemini_runs_functions_itself(contents):
    response = REPLY | {"automatic_function_calling_history": HISTORY}
    record = {"request": {"contents": contents}, "response": response} if contents else response
    assert calls(record) == [("get_tide", {"day": 2})]
    assert read_record(record).trajectory.messages[-1].content == ANSWER


@pytest.mark.parametrize(
    "schema",
    [
        {
            "type": "OBJECT",
            "properties": {"day": {"type": "INTEGER", "format": "enum", "enum": ["1", "2"]}},
        },
        {
            "type_": 6,
            "required": [],
            "properties": {"day": {"type_": 3, "enum": ["1", "2"], "max_items": "0"}},
        },
        {"type": 6, "properties": {"day": {"type": 3, "enum": ["1", "2"]}}},
        {
            "type": "OBJECT",
            "any_of": None,
            "properties": {
                "day": {"type": "INTEGER", "enum": ["1", "2"], "min_items": None, "default": None}
            },
        },
    ],
)
def test_gemini_sdk_dumps_and_integer_enums(schema):
    declared = [
        {"name": "get_tide", "description": "Tides.", "parameters": schema, "response": None}
    ]
    tools = [
        {"function_declarations": declared, "retrieval": None},
        {"function_declarations": None, "google_search": {}},
    ]
    config = {"tools": tools, "system_instruction": ["Be brief."], "temperature": None}
    row = read_record({"contents": HISTORY, "config": config}).trajectory
    assert [tool.name for tool in row.tools] == ["get_tide"] and row.messages[0].role == "system"
    assert [fits_schema(row.tools[0], {"day": day}) for day in (2, 3, "2")] == [True, False, False]


def test_namespaces_keep_their_tools_apart():
    spaces = [{"type": "namespace", "name": name, "tools": [FUNCTION]} for name in ("sea", "lake")]
    call = {"type": "function_call", "call_id": "a", "namespace": "lake", "name": "get_tide"}
    row = read_record({"input": [say("user", ASKED)], "tools": spaces, "output": [call]}).trajectory
    assert [tool.name for tool in row.tools] == ["sea__get_tide", "lake__get_tide"]
    assert row.steps[0].call.name == "lake__get_tide"


def test_a_custom_tool_of_chat_completions():
    call = {"id": "a", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}
    tools = [{"type": "custom", "custom": {"name": "sql", "description": "Run SQL."}}]
    record = {
        "messages": [say("user", ASKED), say("assistant", None, tool_calls=[call])],
        "tools": tools,
    }
    assert calls(record) == [("sql", {"input": "SELECT 1"})]
    assert read_record(record).trajectory.tools[0].required == ["input"]


def test_vllm_reasoning():
    response = {"choices": [{"message": say("assistant", ANSWER, reasoning="Hm.")}]}
    row = read_record({"request": {"messages": CHAT[:-1]}, "response": response}).trajectory
    assert row.messages[-1].reasoning == "Hm."


def test_the_export_keeps_to_openais_limits():
    long, listed = "x" * 41, {"type": "object", "properties": {"type": {"type": "array"}}}
    messages = (
        Message("user", ASKED, name="Harbour Office"),
        Message("assistant", tool_calls=(ToolCall(long, "get_tide", {}),)),
        Message("tool", "6", tool_call_id=long),
        Message("assistant", ANSWER),
    )
    record = write_openai(Trajectory(messages, (Tool("get_tide", "", listed),)), losses := set())
    asked, call, result, _ = record["messages"]
    assert "name" not in asked and losses == {Loss.names, Loss.long_call_ids}
    assert (
        call["tool_calls"][0]["id"] == result["tool_call_id"] and len(result["tool_call_id"]) <= 40
    )
    assert record["tools"][0]["function"]["parameters"]["properties"] == {
        "type": {"type": "array", "items": {}}
    }


@pytest.mark.parametrize(
    "record",
    [
        {"messages": CHAT, "finish_reason": "length"},
        {"messages": [*CHAT[:-1], CHAT[-1] | {"stop_reason": "max_tokens"}, *CHAT[1:]]},
        {"messages": [*CHAT[:-1], CHAT[-1] | {"response_metadata": {"done_reason": "length"}}]},
        {
            "contents": HISTORY,
            "response": {"candidates": [REPLY["candidates"][0] | {"finish_reason": 2}]},
        },
    ],
)
def test_a_cut_reply_ends_the_dialogue_before_it(record):
    source = read_record(record)
    assert source.trajectory.messages[-1].role == "tool" and "cut_reply_dropped" in source.repairs
    assert ANSWER not in repr(source.trajectory)


def test_a_whole_reply_stays_whatever_else_is_called_length():
    source = read_record(
        {"messages": CHAT, "tools": [TOOL], "finish_reason": "stop", "reason": "length"}
    )
    assert source.trajectory.messages[-1].content == ANSWER


def test_harmony_writes_a_union_over_several_lines():
    listed = "type f = (_: {\nday?:\n | string // a name\n | number // or a count\n,\n}) => any;"
    prompt = f"namespace functions {{\n\n{listed}\n\n}} // namespace functions"
    (tool,) = read_record(
        {"messages": [say("system", prompt), *CHAT[1:2], CHAT[-1]]}
    ).trajectory.tools
    assert tool.properties == {"day": {"anyOf": [{"type": "string"}, {"type": "number"}]}}
