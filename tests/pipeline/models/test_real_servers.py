"""What real servers do beyond the protocol: other APIs, lost replies, strict names, cut prompts."""

import json
import os
import re
from random import Random

import pytest
from msgspec.structs import replace

from perturb.pipeline.models.endpoint.messages import ToolNames
from perturb.pipeline.models.turns import MALFORMED, is_cut
from perturb.schemas.errors import PerturbError, UsageError
from perturb.schemas.model import Message, Tool, ToolCall, Trajectory
from tests.pipeline.models.test_endpoint_agent import FINE, calling, dialogue, request_in
from tests.pipeline.rewrite.stand_in import Answer, completion

NO_TOOLS_HERE = (
    "Function tools with reasoning_effort are not supported for tiny in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
CALL = {"type": "function_call", "call_id": "theirs", "name": "sky_get", "arguments": '{"a": 1}'}


def ok(**body):
    return Answer(200, json.dumps(body))


def said(text, **fields):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **fields}


def reasoning_model(seen):
    if seen.path == "/v1/chat/completions":
        if "max_tokens" in seen.body:
            return Answer(400, "Unsupported parameter: 'max_tokens'")
        return FINE if seen.body.get("reasoning_effort") == "none" else Answer(400, NO_TOOLS_HERE)
    known = {"model", "input", "tools", "store", "include", "max_output_tokens", "reasoning"}
    if refused := seen.body.keys() - known:
        return Answer(400, f"Unsupported parameter: {refused.pop()!r}")
    if seen.body["input"][-1].get("type") == "function_call_output":
        return ok(status="completed", error=None, output=[said("Sunny.")])
    return ok(status="completed", output=[THOUGHT, said("Wait.", phase="commentary"), CALL])


def test_options_are_merged_and_null_removes(server, connect):
    options = {"temperature": None, "top_k": 3, "max_tokens": 77, "extra": {"a": None}}
    connect(max_new_tokens=9, request_options=options).act([dialogue()])
    body = server.seen[0].body
    assert "temperature" not in body
    assert (body["top_k"], body["max_tokens"], body["extra"]) == (3, 77, {"a": None})


def test_refused_option_is_named_and_never_dropped(server, connect):
    server.answer = lambda seen: (
        Answer(400, "no temperature") if "temperature" in seen.body else FINE
    )
    with pytest.raises(PerturbError, match="check --request-option temperature"):
        connect(request_options={"temperature": 1}).act([dialogue()])
    with pytest.raises(UsageError, match="cannot set stream"):
        connect(request_options={"stream": True})


@pytest.mark.parametrize("route", ["", "/responses"])
def test_reasoning_model_gets_its_reasoning_back(server, connect, route):
    server.answer = reasoning_model
    agent = connect(route=route, max_new_tokens=99)
    start = Trajectory((Message("user", "Weather?"),), (Tool("sky.get"),))
    turn, *others = agent.act([start] * 4)
    assert others == [turn] * 3 and turn.tool_calls == (ToolCall("", "sky.get", {"a": 1}),)
    turn = replace(turn, tool_calls=(replace(turn.tool_calls[0], id="ours"),))
    messages = (*start.messages, turn, Message("tool", "sun", tool_call_id="ours"))
    assert agent.act([replace(start, messages=messages)])[0].content == "Sunny."
    body = server.seen[-1].body
    result = {"type": "function_call_output", "call_id": "theirs", "output": "sun"}
    assert body["input"][1:] == [THOUGHT, said("Wait.", phase="commentary"), CALL, result]
    assert (body["store"], body["max_output_tokens"]) == (False, 99) and "reasoning" not in body
    assert (body["tools"][0]["name"], body["tools"][0]["strict"]) == ("sky_get", False)
    assert agent.unsupported == {"temperature"} and not agent.rejections
    assert not route or {seen.path for seen in server.seen} == {"/v1/responses"}


def test_logged_calls_become_items(server, connect):
    server.answer = reasoning_model
    calls = (ToolCall("x", "get_weather", {}),)
    turns = Message("assistant", "", calls), Message("tool", "sun", tool_call_id="x")
    connect().act([replace(dialogue(), messages=(*dialogue().messages, *turns))])
    _, call, result = server.seen[-1].body["input"]
    assert (call["name"], call["arguments"], call["call_id"]) == (
        "get_weather",
        "{}",
        result["call_id"],
    )


@pytest.mark.parametrize(
    ("effort", "sent"),
    [("none", {"reasoning_effort": "none"}), ("high", {"reasoning": {"effort": "high"}})],
)
def test_effort_reaches_the_api_that_takes_it(server, connect, effort, sent):
    server.answer = reasoning_model
    connect(request_options={"reasoning_effort": effort}).act([dialogue()])
    assert sent.items() <= server.seen[-1].body.items()


def test_gateway_without_responses_is_told_the_option(server, connect):
    server.answer = lambda seen: Answer(400, NO_TOOLS_HERE) if "chat" in seen.path else Answer(404)
    with pytest.raises(PerturbError, match="--request-option 'reasoning_effort="):
        connect().act([dialogue()])


def incomplete(reason):
    return ok(status="incomplete", incomplete_details={"reason": reason}, output=[said("It is")])


@pytest.mark.parametrize(
    ("answer", "cause", "attempts"),
    [
        (completion("It is", "content_filter"), "content_filter", 1),
        (completion(None, "SAFETY"), "content_filter", 1),
        (ok(choices=[{"finish_reason": "content_filter"}]), "content_filter", 1),
        (Answer(400, '{"error": {"code": "content_filter"}}'), "content_filter", 1),
        (incomplete("content_filter"), "content_filter", 1),
        (completion("It is", "error"), "server_error", 6),
        (completion("It is", "insufficient_system_resource"), "server_error", 6),
        (ok(error={"code": 502, "message": "upstream"}), "server_error", 6),
        (ok(error={"code": 400, "message": "upstream"}), "server_error", 1),
        (ok(choices=[{"message": {"content": "It"}, "error": {"code": 502}}]), "server_error", 6),
        (ok(status="failed", error={"code": "server_error"}, output=[]), "server_error", 6),
        (incomplete("reasoning_deadline_exceeded"), "server_error", 6),
        (Answer(500, "template error"), "server_error", 6),
    ],
)
def test_lost_reply_is_no_answer_and_spares_the_batch(server, connect, answer, cause, attempts):
    server.answer = lambda seen: answer if request_in(seen) == "bad" else FINE
    agent = connect()
    good, bad = agent.act([dialogue(), dialogue("bad")])
    assert (good.content, bad.cause) == ("Sunny.", cause) and not agent.rejections
    assert [*map(request_in, server.seen)].count("bad") == attempts


def test_passing_error_is_retried_and_a_lasting_one_ends_the_run(server, connect):
    server.script(completion("It", "error"), ok(error={"code": 429}), FINE)
    assert connect().act([dialogue()])[0].content == "Sunny."
    server.script(ok(error={"message": "no such model"}))
    with pytest.raises(PerturbError, match=r"answered 200: .*no such model"):
        connect().act([dialogue()])


def test_what_the_model_did_wrong_is_still_its_turn(server, connect):
    server.script(completion(None, "function_call_filter: MALFORMED_FUNCTION_CALL"), FINE)
    assert connect().act([dialogue()])[0].tool_calls[0].name == MALFORMED
    server.script(incomplete("max_output_tokens"))
    assert is_cut(connect().act([dialogue()])[0])


def test_names_are_legal_on_the_wire_and_real_in_the_turn(server, connect):
    def call_all(seen):
        return calling(*({"function": {"name": t["function"]["name"]}} for t in seen.body["tools"]))

    names = ["a.b", "a_b", "a/b", "查询", "天气", "2fa", "x" * 70, "x" * 71, "a b"]
    old = Message("assistant", "", (ToolCall("1", "gone.tool", {}), ToolCall("2", "a.b", {})))
    server.answer = call_all
    (turn,) = connect().act([Trajectory((Message("user", "?"), old), tuple(map(Tool, names)))])
    assert [call.name for call in turn.tool_calls] == names
    body = server.seen[0].body
    sent = [tool["function"]["name"] for tool in body["tools"]]
    assert sent[1] == "a_b" and "查询" in body["tools"][3]["function"]["description"]
    called = [call["function"]["name"] for call in body["messages"][1]["tool_calls"]]
    assert called == ["gone_tool", sent[0]]


def test_no_two_names_meet():
    for rng in map(Random, range(200)):
        names = {"".join(rng.choices("a._-1é ", k=rng.choice([1, 2, 3, 70]))) for _ in range(20)}
        start = Trajectory((), tuple(map(Tool, sorted(names))))
        sent = {tool.name for tool in ToolNames(start).sent(start).tools}
        assert len(sent) == len(names)
        assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII) for name in sent)


def chat(turns, text="Please look at my order. "):
    roles = ["user", "assistant"] * turns
    messages = [Message(role, f"{n} {text * 16}") for n, role in enumerate(roles[:turns])]
    return Trajectory((Message("system", "Be kind. " * 300), *messages))


def counting(count, **fields):
    def answer(seen):
        texts = [turn["content"] or "" for turn in seen.body["messages"]]
        usage = count(texts)
        usage = usage if isinstance(usage, dict | None) else {"prompt_tokens": usage}
        return ok(**json.loads(FINE.body), usage=usage, **fields)

    return answer


def tokens(texts):
    return len("".join(texts)) // 4


def without_old_turns(texts):
    while tokens(texts) > 2048 and len(texts) > 2:
        del texts[1]
    return tokens(texts)


def halved(texts):
    return tokens(texts) if tokens(texts) <= 2048 else 1026


@pytest.mark.parametrize(
    ("count", "turns", "fingerprint"),
    [(without_old_turns, 15, "fp_ollama"), (without_old_turns, 41, None), (halved, 15, None)],
)
def test_cut_prompt_stops_the_run(server, connect, count, turns, fingerprint):
    server.answer = counting(count, system_fingerprint=fingerprint)
    agent = connect()
    assert agent.act([chat(13)])[0].content == "Sunny."
    with pytest.raises(PerturbError, match=r"cut a prompt to .* OLLAMA_CONTEXT_LENGTH"):
        agent.act([chat(turns)])


def test_shorter_prompt_of_more_tokens_is_cut_too(server, connect):
    def count(texts):
        return min(2048, tokens(texts) + sum(map(str.isdigit, "".join(texts))))

    server.answer = counting(count, system_fingerprint="fp_ollama")
    (agent := connect()).act([chat(13)])
    with pytest.raises(PerturbError, match="cut a prompt to 2,048"):
        agent.act([chat(9, "4417 1234 5678 9113 ")])


def only_uncached():
    held = [""]

    def count(texts):
        held.append(prompt := "".join(texts))
        known = max(len(os.path.commonprefix([prompt, old])) for old in held[:-1])  # noqa: RUF071
        return (len(prompt) - known) // 4 + 1

    return count


@pytest.mark.parametrize("fingerprint", [None, "fp_ollama"])
@pytest.mark.parametrize("text", ["Please look at my order. ", "请帮我查询一下我的订单状态。"])
@pytest.mark.parametrize(
    "count",
    [
        tokens,
        lambda texts: tokens(texts) // 3,
        lambda texts: None,
        lambda texts: 0,
        lambda texts: 10,
        lambda texts: {
            "prompt_tokens": 7,
            "prompt_tokens_details": {"cached_tokens": tokens(texts)},
        },
        only_uncached(),
    ],
)
def test_low_count_alone_is_no_alarm(server, connect, count, text, fingerprint):
    server.answer = counting(count, system_fingerprint=fingerprint)
    agent = connect()
    for turns in (39, 41, 41):
        assert agent.act([chat(turns, text)])[0].content == "Sunny."


def test_usual_counts_and_shorter_prompts_cost_no_request(server, connect):
    server.answer = counting(tokens)
    connect().act([chat(41)])
    assert len(server.seen) == 1
    server.answer = counting(tokens, system_fingerprint="fp_ollama")
    agent = connect()
    agent.act([chat(41)])
    agent.act([chat(39), chat(5)])
    assert len(server.seen) == 1 + 2 + 2
