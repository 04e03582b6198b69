"""An agent behind a server: what is sent, what is read, and whose fault a failure is."""

import gzip
import json
import threading

import pytest

from perturb.pipeline import evaluate_agent
from perturb.pipeline.live.environment import Environment
from perturb.pipeline.live.episode import Episode, play
from perturb.pipeline.models.endpoint.address import ApiKey
from perturb.pipeline.models.endpoint.agent import EndpointAgent
from perturb.pipeline.models.turns import MALFORMED
from perturb.schemas.errors import PerturbError, UsageError
from perturb.schemas.model import Message, Tool, ToolCall, Trajectory
from tests.pipeline.rewrite.stand_in import Answer, completion

KEY = "sk-0123456789abcdef"
TOOLS = (Tool("get_weather", "Get the weather."),)
FINE = completion("Sunny.")


def dialogue(text="Weather?"):
    return Trajectory((Message("user", text),), TOOLS)


def request_in(seen):
    return seen.body["messages"][0]["content"]


def calling(*calls):
    return Answer(200, json.dumps({"choices": [{"message": {"tool_calls": calls}}]}))


def call(arguments, **fields):
    return {"function": {"name": "get_weather", "arguments": arguments}, **fields}


def listing(*names):
    return Answer(200, json.dumps({"data": [{"id": name} for name in names]}))


def test_request_has_tools_and_paired_ids(server, connect):
    calls = (ToolCall("a" * 50, "get_weather", {"city": "北京"}), ToolCall("b", "get_weather", {}))
    results = [Message("tool", "ok", tool_call_id=each.id) for each in reversed(calls)]
    messages = (Message("user", "Weather?"), Message("assistant", "", calls), *results)
    turns = connect(max_new_tokens=9).act([Trajectory(messages, TOOLS)])
    assert turns == [Message("assistant", "Sunny.")]
    body = server.seen[0].body
    assert (body["model"], body["temperature"], body["max_tokens"]) == ("tiny", 0, 9)
    assert body["tools"][0]["function"]["name"] == "get_weather"
    first, second = body["messages"][1]["tool_calls"]
    assert first["function"]["arguments"] == '{"city": "北京"}'
    assert [m["tool_call_id"] for m in body["messages"][2:]] == [second["id"], first["id"]]


def test_batch_is_parallel_and_keeps_its_order(server, connect):
    together = threading.Barrier(4, timeout=20)
    server.answer = lambda seen: (together.wait(), completion(request_in(seen)))[1]
    assert [turn.content for turn in connect().act([*map(dialogue, "abcd")])] == [*"abcd"]


@pytest.mark.parametrize(
    "entry",
    [
        *map(call, ['{"city": ', "[1]", '"x"', "null", '{"a": NaN}', '{"a": "\\ud800"}', 7]),
        call('{"a":' * 400 + "1" + "}" * 400),
        {"function": {"arguments": "{}"}},
        {"function": None},
        "get_weather()",
    ],
    ids=lambda entry: str(entry)[-30:],
)
def test_unreadable_call_is_malformed(server, connect, entry):
    server.script(calling(entry, call("{}")))
    (turn,) = connect().act([dialogue()])
    assert [each.name for each in turn.tool_calls] == [MALFORMED, "get_weather"]


@pytest.mark.parametrize(("sent", "read"), [("", {}), (None, {}), ({"a": 1}, {"a": 1})])
def test_other_spellings_of_arguments(server, connect, sent, read):
    server.script(calling(call(sent)))
    assert connect().act([dialogue()])[0].tool_calls[0].arguments == read


def test_episode_survives_repeated_and_missing_ids(server, connect):
    class Weather(Environment):
        request, tools = "Weather?", TOOLS

        def call(self, name, arguments):
            return "sunny"

    server.script(calling(call("{}", id="x"), call("{}", id="x"), call("{")), FINE)
    (episode,) = play(connect(), [Episode(Weather(), 3)], 1)
    assert (episode.answer, episode.calls, episode.invalid_calls) == ("Sunny.", 3, 1)
    assert len({step.call.id for step in episode.trajectory.steps}) == 3


@pytest.mark.parametrize(
    ("answer", "names"),
    [
        (Answer(400, "maximum context length is 8 tokens; lower max_tokens"), []),
        (Answer(400, '{"code": "tool_use_failed"}'), [MALFORMED]),
        (Answer(500, "Failed to parse tool call arguments as JSON"), [MALFORMED]),
    ],
)
def test_one_rejected_dialogue_is_a_failed_turn(server, connect, answer, names):
    server.answer = lambda seen: answer if request_in(seen) == "bad" else FINE
    agent = connect()
    bad, good = agent.act([dialogue("bad"), dialogue()])
    assert (bad.content, [each.name for each in bad.tool_calls]) == ("", names)
    assert good.content == "Sunny." and len(agent.rejections) == 1 and not agent.unsupported


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Answer(400, "tools are off"), "answered 400.*--model 'tiny'.*tools are off"),
        (Answer(500, "out of memory"), "answered 500: out of memory"),
        (Answer(503), "6 attempts"),
        (None, "cannot be reached"),
        (Answer(401), "PERTURB_API_KEY"),
        (Answer(307, "", (("Location", "/elsewhere"),)), "final address as --agent"),
        (Answer(200, '{"choices": [{"message": 1}]}'), "no chat completion"),
    ],
)
def test_broken_server_is_an_error(server, connect, answer, message):
    server.script(answer)
    with pytest.raises(PerturbError, match=message):
        connect().act([dialogue()])


def test_server_that_takes_no_real_dialogue_is_an_error(server, connect):
    server.answer = lambda seen: Answer(400, "too long") if request_in(seen) == "bad" else FINE
    with pytest.raises(PerturbError, match=r"took none of 16 dialogues.*too long"):
        connect().act([dialogue("bad")] * 16)


def test_timeout_names_its_flag(server, connect):
    server.answer = lambda seen: server.closing.wait() and None
    with pytest.raises(PerturbError, match=r"within --timeout 0\.02"):
        connect(timeout=0.02).act([dialogue()])


def test_refused_fields_are_left_out(server, connect):
    def answer(seen):
        refused = [name for name in ("max_tokens", "temperature") if name in seen.body]
        return Answer(400, f"unsupported: {refused[0]}") if refused else FINE

    server.answer = answer
    agent = connect(max_new_tokens=9)
    assert {turn.content for turn in agent.act([dialogue()] * 4)} == {"Sunny."}
    assert server.seen[-1].body["max_completion_tokens"] == 9
    assert agent.unsupported == {"max_tokens", "temperature"} and not agent.rejections


def test_only_model_is_taken_and_its_path_is_not_shown(server, connect):
    server.script(listing("/models/tiny"), FINE)
    agent = connect(None)
    agent.act([dialogue()])
    assert (server.seen[0].path, server.seen[1].body["model"]) == ("/v1/models", "/models/tiny")
    assert agent.label == "tiny"


@pytest.mark.parametrize("answer", [listing("a", "b"), listing(), Answer(404, "<html>")])
def test_without_one_model_the_flag_is_asked_for(server, connect, answer):
    server.script(answer)
    with pytest.raises(UsageError, match="give --model"):
        connect(None)


def test_key_is_sent_and_never_kept(server, connect, monkeypatch):
    monkeypatch.setenv("PERTURB_API_KEY", KEY)
    server.script(completion(f"Hello {KEY}"), Answer(400, f"too long for {KEY}"), FINE)
    agent = connect()
    turns = agent.act([dialogue()]) + agent.act([dialogue()])
    assert server.seen[0].authorization == f"Bearer {KEY}"
    assert KEY not in repr([turns, agent.rejections, agent.label])


@pytest.mark.parametrize(
    ("options", "flag"),
    [({"batch_size": 0}, "--batch-size"), ({"timeout": float("nan")}, "--timeout")],
)
def test_bad_options(server, options, flag):
    with pytest.raises(UsageError, match=flag):
        evaluate_agent(server.url, model="tiny", **options)


@pytest.mark.parametrize("key", ["", KEY])
def test_settings_meant_for_openai_reach_no_other_server(server, connect, monkeypatch, caplog, key):
    for name in ("ORG_ID", "PROJECT_ID", "ADMIN_KEY"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: private\nAuthorization: private")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/private")
    monkeypatch.setenv("PERTURB_API_KEY", key)
    caplog.set_level("DEBUG")
    connect().act([dialogue()])
    (seen,) = server.seen
    assert "private" not in repr(seen) and seen.authorization == (f"Bearer {key}" if key else None)
    assert caplog.text and KEY not in caplog.text


def test_call_that_the_server_cannot_parse_is_not_asked_for_again(server, connect):
    server.script(Answer(500, "Failed to parse tool call"), FINE)
    assert connect().act([dialogue()])[0].tool_calls[0].name == MALFORMED


def test_compressed_answer_is_read(server, connect):
    server.script(Answer(200, [gzip.compress(FINE.body.encode())], (("Content-Encoding", "gzip"),)))
    assert connect().act([dialogue()])[0].content == "Sunny."


def test_error_does_not_wait_for_slower_requests(server, connect):
    def answer(seen):
        return Answer(401) if request_in(seen) == "bad" else server.closing.wait() and None

    server.answer = answer
    with pytest.raises(PerturbError, match="answered 401"):
        connect().act([dialogue(), dialogue("bad")])


@pytest.mark.parametrize(
    ("variable", "host", "is_sent"),
    [
        ("OPENAI_API_KEY", "api.openai.com", True),
        ("OPENAI_API_KEY", "127.0.0.1:8000", True),
        ("OPENAI_API_KEY", "gateway.example", True),
        ("OPENAI_API_KEY", "vendor.example", False),
        ("OPENAI_API_KEY", "api.openai.com.example", False),
        ("PERTURB_API_KEY", "vendor.example", True),
    ],
)
def test_openais_key_is_for_no_other_vendor(monkeypatch, variable, host, is_sent):
    monkeypatch.delenv("PERTURB_API_KEY", raising=False)
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/v1")
    monkeypatch.setenv(variable, KEY)
    assert bool(ApiKey().headers(f"https://{host}/v1")) == is_sent


def test_url_cannot_hold_a_password(server):
    with pytest.raises(UsageError, match="--agent cannot hold credentials"):
        EndpointAgent(server.url.replace("//", "//me:secret@"), "tiny")
