"""Tools and calls that are written as text."""

import json
from pathlib import Path
from typing import Any

import pytest

from perturb.schemas import RecordError, Source
from perturb.schemas.dialects import read_record
from tests.schemas.dialects.records import FUNCTION, RECORDS, TOOL, say, tagged

CALL = '{"name": "get_tide", "arguments": {"harbour": "Bergen"}}'
TOOLS = f"<tools>\n{json.dumps(TOOL)}\n</tools>"
NAMED = [{**FUNCTION, "name": name} for name in ("Tide Table (Beta)", "Tide Table", "get_tide")]
INVOKE = f"Functions that you can invoke:\n{json.dumps(NAMED)}"
PROSE_TOOLS = RECORDS["swe-smith"]["messages"][0]["content"]


def read(prompt: str, reply: str, *more: Any) -> Source:
    opening = [say("system", prompt), say("user", "Tide?"), say("assistant", reply)]
    return read_record({"messages": [*opening, *more]})


def calls(source: Source) -> list[tuple[str, dict[str, Any]]]:
    return [(step.call.name, step.call.arguments) for step in source.trajectory.steps]


@pytest.mark.parametrize(
    "reply",
    [
        f"<tool_call>{CALL}</tool_call>",
        f"<tool_call>\n{CALL}",
        f"<tool_call>\\n{json.loads(CALL)!r}\\n</tool_call>",
        f"<tool_call>[{CALL}]</tool_call>",
        f"<think>I could use <tool_call>.</think><tool_call>{CALL}</tool_call>",
        "<tool_call>\n<function=get_tide>\n<parameter=harbour>\nBergen\n</parameter>\n"
        "</function>\n</tool_call>",
        '<function=get_tide>{"harbour": "Bergen"}</function>',
        f"<functioncall> {CALL} </functioncall>",
    ],
)
def test_spellings_of_a_call(reply: str) -> None:
    for prompt in ("Be brief.", TOOLS):
        source = read(prompt, reply)
        assert calls(source) == [("get_tide", {"harbour": "Bergen"})]
        assert source.trajectory.messages[-1].content == ""


def test_an_argument_may_hold_the_closing_tag() -> None:
    call = {"name": "get_tide", "arguments": {"harbour": "</tool_call>"}}
    source = read(TOOLS, tagged("tool_call", [json.dumps(call)]))
    assert calls(source) == [("get_tide", {"harbour": "</tool_call>"})]


@pytest.mark.parametrize(
    "reply",
    [
        "Qwen wraps a call in <tool_call> tags.",
        "Write <function=name> first.",
        "Glaive has a <functioncall> marker.",
        "[Note (see below)] It is late.",
    ],
)
def test_talk_about_tags_is_no_call(reply: str) -> None:
    source = read("Be brief.", reply)
    assert (source.dialect, source.trajectory.messages[-1].content) == ("openai", reply)


def test_naming_the_layout_leaves_markup_as_text() -> None:
    assert not read_record(
        {"messages": [say("user", "Go"), say("assistant", f"<tool_call>{CALL}")]}, dialect="openai"
    ).trajectory.has_call


@pytest.mark.parametrize(
    ("prompt", "kept"),
    [
        (f"Obey <policy>.\n\n# Tools\n\nSee <tools></tools>:\n{TOOLS}", "Obey <policy>."),
        (f"Be kind. Here are the available tools: {TOOLS} Never guess.", "Be kind. Never guess."),
        (
            f"Be kind.\n{TOOLS}\nUse this pydantic model json schema for calls: "
            "{'title': 'Call. Of a tool', 'type': 'object'} Reply in <tool_call></tool_call> tags:"
            "\n<tool_call>\n{tool_call}\n</tool_call>",
            "Be kind.",
        ),
    ],
)
def test_the_prompt_keeps_only_its_own_words(prompt: str, kept: str) -> None:
    source = read(prompt, "Soon.")
    assert source.trajectory.messages[0].content == kept
    assert [tool.name for tool in source.trajectory.tools] == ["get_tide"]
    assert "tools_lifted_from_prompt" in source.repairs


def test_a_prompt_of_nothing_but_tools_goes() -> None:
    assert read(TOOLS, "Soon.").trajectory.messages[0].role == "user"


def test_a_user_may_speak_after_the_results_in_one_turn() -> None:
    answer = say("user", "<tool_response>06:12</tool_response>\nAnd tomorrow?")
    messages = read(TOOLS, f"<tool_call>{CALL}</tool_call>", answer).trajectory.messages
    assert [(m.role, m.content) for m in messages[2:]] == [
        ("tool", "06:12"),
        ("user", "And tomorrow?"),
    ]


def test_glaive_arguments_hold_bare_apostrophes_and_turns_quote_speakers() -> None:
    chat = (
        "USER: Quote this:\nASSISTANT: no\n\n\nASSISTANT: <functioncall> "
        '{"name": "get_tide", "arguments": \'{"harbour": "St John\'s \'}"}\'} <|endoftext|>'
    )
    source = read_record({"system": "SYSTEM: You have no functions.", "chat": chat})
    assert source.trajectory.messages[1].content == "Quote this:\nASSISTANT: no"
    assert calls(source) == [("get_tide", {"harbour": "St John's '}"})]


def test_python_calls_may_have_names_that_python_forbids() -> None:
    reply = (
        '[Tide Table (Beta)(from="a, (b)", page-size=-2, on=true), Tide Table(x={"k": (1, None)})]'
    )
    assert calls(read(INVOKE, reply)) == [
        ("Tide Table (Beta)", {"from": "a, (b)", "page-size": -2, "on": True}),
        ("Tide Table", {"x": {"k": [1, None]}}),
    ]


def test_python_calls_are_never_run(tmp_path: Path) -> None:
    with pytest.raises(RecordError, match="literal"):
        read(INVOKE, f"[get_tide(harbour=open({str(tmp_path / 'made')!r}, 'w'))]")
    assert not list(tmp_path.iterdir())


def test_tagged_values_take_their_declared_type_and_keep_their_indent() -> None:
    prompt = PROSE_TOOLS.replace("Its name.", "Its name.\n  (2) days (array, optional): Which.")
    reply = (
        "<function=get_tide>\n<parameter=harbour>\n  12\n\n</parameter>\n"
        "<parameter=days>[1, 2]</parameter>\n</function>"
    )
    assert calls(read(prompt, reply)) == [("get_tide", {"harbour": "  12\n", "days": [1, 2]})]


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        (TOOLS, '<tool_call>{"name": "get_tide", "arguments": {</tool_call>'),
        (TOOLS, f"<tool_call>{CALL} and more</tool_call>"),
        (TOOLS, f"<tool_call>{CALL}</tool_call><tool_response>06:12</tool_response>"),
        ('<tools>{"name": "get_tide"} and others</tools>', "Soon."),
        (INVOKE, '[get_tide("Bergen")]'),
        (INVOKE, "[get_tide(a=1, a=2)]"),
        (INVOKE, "[get_tide(a=2**9)]"),
        (INVOKE, "[get_tide(a=1)] It is at 06:12."),
        (INVOKE, "<get_tide|harbour:Bergen>"),
        ("Be an expert in composing functions.\n- get_tide: tides", "[get_tide()]"),
        (PROSE_TOOLS, "<function=get_tide><parameter=a>1<parameter=b>2</parameter></function>"),
    ],
)
def test_a_broken_call_is_never_left_as_prose(prompt: str, reply: str) -> None:
    with pytest.raises(RecordError, match=r"^bad_"):
        read(prompt, reply)
