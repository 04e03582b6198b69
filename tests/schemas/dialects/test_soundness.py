"""The check that every dialogue passes: what it cuts, what it rejects, and what it leaves alone."""

import pytest

from perturb.schemas import RecordError, read_record
from perturb.schemas.dialects.layouts.chat import read_message
from tests.dialogues import GET_ORDER, agent, call, result, user

SYSTEM = {"role": "system", "content": "You help with orders."}
LOOKUP = [call("get_order", id="a", order_id="A17"), result("shipped"), agent("It shipped.")]
SOUND = [user("Where is A17?"), *LOOKUP]
MASKS = [
    *("__REDACTED__", "[REDACTED]", "<redacted>", "REDACTED", "redacted-by-litellm", '"[MASKED]"'),
    *("[Scrubbed due to 'auth']", "[Filtered]", "<fully masked due to failed mask function>"),
    *("<truncated due to size exceeding limit>", "****", "<elided>", "[object Object]"),
    *("attachment://0a1b", "[Old tool result content cleared]", "<content not captured>"),
]


def read(*messages, **fields):
    return read_record({"messages": [*messages], "tools": [GET_ORDER], **fields})


def kind_of(*messages):
    with pytest.raises(RecordError) as caught:
        read(*messages)
    return caught.value.kind


def texts(source):
    return [message.content for message in source.trajectory.messages]


@pytest.mark.parametrize("mask", MASKS)
def test_a_mask_in_any_turn_is_never_learned(mask):
    assert kind_of(user(mask), *LOOKUP) == "masked_content"
    assert kind_of(SYSTEM | {"content": mask}, *SOUND) == "masked_content"
    assert kind_of(*SOUND[:2], result(mask), SOUND[3]) == "masked_content"
    source = read(*SOUND, user("And B2?"), agent(mask))
    assert texts(source) == texts(read(*SOUND)) and "cut_at_masked_content" in source.repairs


def test_an_unknown_mask_fills_every_role():
    assert kind_of(user("<pii-7>"), LOOKUP[0], result("<pii-7>"), agent("Ok")) == "masked_content"


def test_masked_arguments():
    whole = agent(None, tool_calls=[{"name": "get_order", "arguments": "__REDACTED__"}])
    assert kind_of(SOUND[0], whole) == "masked_content"
    scrubbed = call("get_order", order_id="[REDACTED]")
    assert kind_of(SOUND[0], scrubbed) == "masked_content"
    assert read(user("Where is [REDACTED]?"), scrubbed).trajectory.has_call


@pytest.mark.parametrize(
    "text",
    [
        *(
            "removed",
            "hidden",
            "[3 rows removed]",
            "<error: file too large>",
            "<no output>",
            '{"token": "[REDACTED]"}',
            '["masked"]',
            "[]",
            "...",
        ),
        *("The name is redacted.", "line one\n[output truncated]", "{'truncated': False}"),
    ],
)
def test_what_a_tool_really_returned_stays(text):
    assert len(texts(read(*SOUND[:2], result(text), SOUND[3]))) == 4


def test_a_cut_note_is_the_logs_if_the_reply_uses_what_is_gone():
    cut = result('{"status": "shipped", "parc...[truncated]')
    assert kind_of(*SOUND[:2], cut, agent("It is parcel P-9921.")) == "masked_content"
    assert len(texts(read(*SOUND[:2], cut, agent("A17 has shipped.")))) == 4
    assert texts(read(*SOUND[:3], agent("It sh... (truncated 90 chars)")))[-1] == "shipped"


def test_a_request_is_needed_unless_the_system_prompt_is_the_task():
    assert kind_of(*LOOKUP) == kind_of(agent("Hello.")) == "no_request"
    assert kind_of(SYSTEM, *LOOKUP) == kind_of(SYSTEM, user(" "), *LOOKUP) == "no_request"
    assert kind_of(SYSTEM, user([]), agent("Yes.")) == "no_request"
    assert kind_of(SYSTEM, *LOOKUP[1:]) == "orphan_result"
    task = SYSTEM | {"content": "Report on order A17."}
    assert read(task, *LOOKUP).trajectory.has_call and read(task, user(""), *LOOKUP)
    assert len(texts(read(agent("How can I help?"), *SOUND))) == 5


@pytest.mark.parametrize("empty", [agent(""), agent("\n"), agent(None), agent([])])
def test_an_empty_turn_ends_the_dialogue(empty):
    source = read(*SOUND, user("And B2?"), empty, user("Yes, the second."), agent("Done."))
    assert texts(source) == texts(read(*SOUND)) and "cut_at_empty_turn" in source.repairs
    assert kind_of(user("Hi"), empty) == "empty_turn"


def test_reasoning_that_the_user_broke_into_is_dropped():
    source = read(user("Hm"), agent("", reasoning_content="Let me"), *SOUND)
    assert len(texts(source)) == 5 and "empty_turns_dropped" in source.repairs


def parts(role, *given, key="parts"):
    return {"role": role, key: [*given]}


def said(role, text):
    return {
        "openai": {"role": role, "content": text},
        "anthropic": parts(role, {"type": "text", "text": text}, key="content"),
        "gemini": parts(role, {"text": text}),
        "genai": parts(role, {"type": "text", "content": text}),
        "bedrock": parts(role, {"text": text}, key="content"),
        "llamaindex": parts(role, {"block_type": "text", "text": text}, key="blocks"),
        "langchain": {"type": role, "content": text},
        "vercel": parts(role, {"type": "text", "text": text}),
        "responses": {"role": role, "content": text},
    }


PICTURES = {
    "openai": parts("user", {"type": "image_url", "image_url": {"url": "x"}}, key="content"),
    "anthropic": parts("user", {"type": "document", "source": {}}, key="content"),
    "gemini": parts("user", {"inlineData": {"data": "AA"}}),
    "genai": parts("user", {"type": "blob", "content": "AA"}),
    "bedrock": parts("user", {"image": {"format": "png"}}, key="content"),
    "llamaindex": parts("user", {"block_type": "image"}, key="blocks"),
    "langchain": {"type": "human", "content": [{"type": "image", "url": "x"}]},
    "vercel": parts("user", {"type": "file", "url": "x"}),
    "responses": {"type": "computer_call"},
}


@pytest.mark.parametrize("layout", PICTURES)
def test_the_turns_before_an_unsupported_item_are_kept(layout):
    hi, hello, cat = (
        said(*one)[layout] for one in [("user", "Hi"), ("ai", "Hello."), ("ai", "Cat")]
    )
    source = read_record({"messages": [hi, hello, hi, PICTURES[layout], cat]}, dialect=layout)
    assert texts(source) == ["Hi", "Hello."] and "cut_at_unsupported_content" in source.repairs
    with pytest.raises(RecordError, match="unsupported_content"):
        read_record({"messages": [hi, PICTURES[layout], cat]}, dialect=layout)


def test_a_stored_row_is_not_cut():
    with pytest.raises(RecordError, match="unsupported_content"):
        read_message(PICTURES["openai"])


def test_a_cut_leaves_no_parallel_call_unanswered():
    both = agent(None, tool_calls=[*LOOKUP[0]["tool_calls"]] * 2)
    picture = {"role": "tool", "content": [{"type": "image", "data": "AA"}]}
    assert len(texts(read(*SOUND[:3], both, result("one"), picture, agent("Cat")))) == 3


@pytest.mark.parametrize("reason", ["error", "content_filter", "SAFETY", "content-filter"])
def test_a_reply_that_broke_off_is_dropped(reason):
    response = {"choices": [{"message": agent("It costs 41"), "finish_reason": reason}]}
    source = read(*SOUND[:3], response=response)
    assert texts(source)[-1] == "shipped" and "cut_reply_dropped" in source.repairs
    with pytest.raises(RecordError, match="cut_reply"):
        read(SOUND[0], response=response)


def test_a_call_that_broke_off_costs_only_itself():
    broken = agent(None, tool_calls=[{"name": "get_order", "arguments": '{"order_id": "B'}])
    response = {"choices": [{"message": broken, "finish_reason": "length"}]}
    assert texts(read(*SOUND, user("And B2?"), response=response)) == texts(read(*SOUND))


@pytest.mark.parametrize("given", ["A17", '"A17"', "order_id='A17'", '{"order_id": "A17"}'])
def test_react_in_parentheses(given):
    source = read(SOUND[0], agent(f"Action: get_order({given})"), user("Observation: shipped"))
    assert source.trajectory.steps[0].call.arguments == {"order_id": "A17"}


@pytest.mark.parametrize("rest", [') and get_order(order_id="B2")', ', order_id="B2")'])
def test_react_in_parentheses_loses_no_call_or_value(rest):
    action = agent(f'Action: get_order(order_id="A17"{rest}')
    assert kind_of(SOUND[0], action, user("Observation: shipped; lost")) == "bad_arguments"


@pytest.mark.parametrize(
    ("reply", "following"),
    [
        ("<tool_call>order A17</tool_call>", "Go on."),
        ("Let me look.\n<function_call>the order</function_call>", "Go on."),
        ("<get_order>A17</get_order>", "Go on."),
        ("get_order(A17)", "Go on."),
        ("<search>order A17</search>", "<information>shipped</information>"),
        ("Action: look up A17", "Observation: shipped"),
        ("CALL track(A17)", "Result: shipped"),
        ("Function Name: track\nFunction Input: A17", "Go on."),
        ("**Tool:** track\n**Arguments:** A17", "Go on."),
    ],
)
def test_a_call_left_as_prose_is_rejected(reply, following):
    assert kind_of(SOUND[0], agent(reply), user(following), *LOOKUP) == "bad_call"


@pytest.mark.parametrize(
    ("reply", "following"),
    [
        ("Write `<function_call>x</function_call>` there.", "Thanks."),
        ("Run it and tell me what it prints.", "Output: 3"),
        ("Try this:\n```py\nprint(x)\n```", "Output: 3"),
        ("Tool: a hammer\nIt drives nails.", "Thanks."),
    ],
)
def test_talk_of_calls_stays(reply, following):
    assert len(texts(read(user("How?"), agent(reply), user(following), agent("Good.")))) == 4


def test_reasoning_whose_tag_the_template_opened():
    reply = read(SOUND[0], agent("Hm.\n</think>\n\nSoon.")).trajectory.messages[-1]
    assert (reply.reasoning, reply.content) == ("Hm.", "Soon.")


def test_a_bare_response_is_the_last_turn():
    assert texts(read(*SOUND[:3], response="It shipped.")) == texts(read(*SOUND))


def test_a_react_episodes_reward_is_kept():
    ending = user("Observation: Episode finished, reward = False")
    source = read(SOUND[0], agent("Thought: Easy.\nAction: finish[Leeds]"), ending)
    assert source.metadata["reward"] == 0
