"""A broken log gives what the model really saw and said, or a reject with the true reason."""

import json

import pytest

from perturb.pipeline import build_dataset
from perturb.pipeline.inputs.containers import read_raw
from perturb.pipeline.inputs.discovery import discover
from perturb.pipeline.inputs.files import Limits, Span
from perturb.pipeline.inputs.reader import Reader
from tests.corpora import SHARED, needs_shared
from tests.dialogues import agent, call, result, user
from tests.pipeline.support import rows_of, with_call, write_jsonl

CASES = SHARED / "cases" / "broken_logs"


def read(path):
    """The sources, and the reasons of the rejects."""
    files = discover([str(path)], Limits()).files
    raws = (raw for file in files for raw in read_raw(Span(file), Limits()))
    entries = [entry for raw in raws for entry in Reader(include_failed=True).entries(raw)]
    return [e.source for e in entries if e.source], [str(e.error) for e in entries if e.error]


@pytest.fixture
def logs(tmp_path):
    def read_files(*files):
        for number, records in enumerate(files):
            write_jsonl(tmp_path / f"{number}.jsonl", records)
        return read(tmp_path)

    return read_files


def texts(source):
    return [message.content for message in source.trajectory.messages]


def learned(sources):
    replies = (m for one in sources for m in one.trajectory.messages if m.role == "assistant")
    return sorted(reply.content for reply in replies if reply.content and reply.weight != 0)


REJECTS = {
    "attr_cap.json": "missing_history: OpenTelemetry's cap",
    "masked.json": "masked_content: ",
    "no_request.jsonl": "no_request: ",
    "tag_free_text.jsonl": "bad_call: ",
    "codex_history_base.jsonl": "missing_history: ",
}
# The length of each row, a text in the last row, that row's ending, and a repair.
ROWS = {
    "otel_attribute_cap.json": ([43], '{"status": "shipped"}', "Order A17 has shipped.", None),
    "otel_stream_error.jsonl": ([4], "You help.", "shipped", "cut_reply_dropped"),
    "otel_two_choices.jsonl": ([5], "shipped", "It shipped.", "other_replies_dropped"),
    "lc_refusal.jsonl": ([4], "I can't open a locker", "Hi.", None),
    "react_parens.jsonl": ([4], "high tide 14:20", "14:20", "tools_inferred"),
    "claude_preserved_messages.jsonl": ([3, 6], "port = 8431", "It is up on 8431.", None),
    "claude_attachment.jsonl": ([4], "port = 8431", "It is up on 8431.", None),
    "claude_image_result.jsonl": ([4], "List files", "a.png", "cut_at_unsupported_content"),
    "codex_web_search.jsonl": ([5], "3 passed", "They pass.", "cut_at_unsupported_content"),
    "trace_rotated": ([6] * 3, "pending", "Order A27 is cancelled.", None),
    "trace_last_span_missing.jsonl": ([5] * 3, "A27", '{"cancelled": true}', None),
    "trace_spans.jsonl": ([6] * 5, "pending", "Order A47 is cancelled.", None),
    "mixed_parts.jsonl": ([5], '{"count":9}', "Nine.", None),
    "role_is_tool.jsonl": ([4], "Is dock 3 open?", "Yes, it is open.", None),
    "inspect_pooled_inputs.json": ([4, 4], "shipped", "Shipped.", None),
    "langfuse_blob_v2.jsonl": ([4], "shipped", "It shipped.", None),
    "otel_log_records.jsonl": ([4], "Where is order A17?", "It shipped.", None),
}


@needs_shared
@pytest.mark.parametrize("name", REJECTS)
def test_a_case_is_rejected_for_its_true_reason(name):
    sources, (reason,) = read(CASES / name)
    assert not sources and reason.startswith(REJECTS[name])


@needs_shared
@pytest.mark.parametrize("name", ROWS)
def test_a_case_gives_what_the_model_saw(name):
    sources, rejects = read(CASES / name)
    lengths, shown, ending, repair = ROWS[name]
    assert not rejects and [len(texts(source)) for source in sources] == lengths
    assert shown in "".join(texts(sources[-1])[:-1]) and texts(sources[-1])[-1] == ending
    assert repair in (None, *sources[-1].repairs)


@needs_shared
def test_the_cases_keep_their_sessions():
    forks, _ = read(CASES / "codex_fork")
    assert learned(forks) == ["It has 212 lines.", "It has 30 lines.", "It has 31 lines."]
    assert [source.metadata["session_id"] for source in forks] == ["parent-1"] * 3
    assert read(CASES / "langfuse_blob_v2.jsonl")[0][0].metadata["session_id"] == "sess9"


@needs_shared
@pytest.mark.parametrize("name", ["codex_fork", "trace_rotated"])
def test_a_build_reads_related_files_together(name, out):
    assert not build_dataset(CASES / name, out, alpha=0).rejects
    assert len(rows_of(out)) == len(learned(rows_of(out))) == 3


def exchanges(*names):
    return [turn for name in names for turn in (user(f"{name}?"), agent(name))]


def codex(turns, *lineage, **settings):
    parents = [*lineage[1:], None]
    heads = [{"id": own, "forked_from_id": of} for own, of in zip(lineage, parents, strict=True)]
    events = [{"type": "session_meta", "payload": head | settings} for head in heads]
    events += [{"type": "response_item", "payload": turn} for turn in turns]
    return [event | {"ordinal": at} for at, event in enumerate(events)]


def claude(turns, session="s", **fields):
    return [
        {"type": turn["role"], "uuid": f"{session}{at}", "sessionId": session, **fields}
        | {"parentUuid": f"{session}{at - 1}" if at else None}
        | {"message": turn | {"id": f"m {turn['content']}"} if at % 2 else turn}
        for at, turn in enumerate(turns)
    ]


@pytest.mark.parametrize("is_one_file", [False, True])
def test_each_turn_of_codex_forks_is_learned_once(is_one_file, logs):
    grandchild = codex(exchanges(*"abcd"), "g", "c", "p")
    files = [grandchild, codex(exchanges(*"abce"), "c", "p"), codex(exchanges(*"af"), "p")]
    files.append(codex(exchanges("a"), "unrelated"))
    sources, rejects = logs(*([[e for file in files for e in file]] if is_one_file else files))
    assert not rejects and learned(sources) == [*"aabcdef"]
    assert [source.metadata["session_id"] for source in sources] == [*"ppp", "unrelated"]


def test_a_codex_subagent_says_where_its_own_turns_begin(logs):
    sources, _ = logs(codex(exchanges(*"ab"), "c", "p", subagent_history_start_ordinal=4))
    assert learned(sources) == ["b"] and sources[0].metadata["session_id"] == "p"


def test_an_encrypted_summary_is_missing_history(logs):
    carried = [user("a?"), {"type": "compaction", "encrypted_content": "AA"}]
    events = codex(exchanges(*"ab"), "p")
    events.insert(3, {"type": "compacted", "payload": {"replacement_history": carried}})
    sources, (reason,) = logs(events)
    assert learned(sources) == ["a"] and "encrypted" in reason


def test_a_killed_session_keeps_the_turns_before_its_lost_result(logs):
    lost = {"type": "function_call", "name": "shell", "call_id": "c", "arguments": "{}"}
    (source,), _ = logs(codex([*exchanges("a"), user("b?"), lost, *exchanges("c")], "p"))
    assert texts(source) == ["a?", "a"] and "cut_at_unanswered_call" in source.repairs


def test_each_turn_of_a_resumed_claude_session_is_learned_once(logs):
    files = claude(exchanges(*"abc"), "r"), claude(exchanges(*"ab"), "p")
    helper = claude(exchanges("h"), "r", isSidechain=True)
    sources, (reason,) = logs(*files, helper, claude(exchanges(*"ab"), "copy"))
    assert learned(sources) == [*"abch"] and "only repeats" in reason
    assert {source.metadata["session_id"] for source in sources} == {"p"}


def test_a_claude_fork_marks_its_copies(logs):
    events = claude(exchanges(*"ab"), "fork")
    events[:2] = [event | {"forkedFrom": {"sessionId": "p"}} for event in events[:2]]
    (source,), _ = logs(events)
    assert learned([source]) == ["b"] and source.metadata["session_id"] == "p"


def test_lost_claude_events_are_missing_history(logs):
    events = claude(exchanges(*"abc"))
    assert logs(events[2:]) == ([], ["missing_history: the log lacks earlier turns"])
    (source,), _ = logs(events[:3] + events[4:])
    assert texts(source) == ["a?", "a"] and "cut_at_missing_history" in source.repairs
    events[2]["parentUuid"] = "bookkeeping"
    assert learned(logs(events)[0]) == [*"abc"]


def test_an_interrupted_claude_reply_broke_off(logs):
    turns = [*exchanges("a", "It costs 41"), user("[Request interrupted by user]"), agent("Yes?")]
    assert learned(logs(claude(turns))[0]) == ["a"]


def test_a_compaction_may_name_only_the_ends_of_what_it_kept(logs):
    events = claude(exchanges(*"abc"))
    kept = {"preservedSegment": {"headUuid": "s2", "tailUuid": "s3", "anchorUuid": "sum"}}
    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": "b", "parentUuid": None}
    summary = events[0] | {"uuid": "sum", "parentUuid": "b", "message": user("So far")}
    events[4:4] = [boundary | {"compactMetadata": kept}, summary]
    sources, _ = logs(events)
    assert texts(sources[1]) == ["So far", "b?", "b", "c?", "c"] and learned(sources) == [*"abc"]


def test_an_agents_log_says_that_its_run_failed(logs):
    verdict = {"type": "result", "subtype": "error_max_turns"}
    error = {"type": "event_msg", "payload": {"type": "error", "message": "stream closed"}}
    sample = {
        "id": 1,
        "epoch": 1,
        "messages": exchanges("e"),
        "events": [],
        "error": {"message": "x"},
    }
    runs = [
        {"id": "r", "run_type": "chain", "error": "Boom"},
        {"parent_run_id": "r", "run_type": "llm"},
    ]
    payloads = {"trace_id": "t", "inputs": {"messages": [user("f?")]}, "outputs": agent("f")}
    sources, _ = logs(
        [*claude(exchanges("a")), verdict],
        [*codex(exchanges("b"), "p"), error],
        [{"eval": {}, "samples": [sample]}],
        [run | payloads for run in runs],
        [span(0, {}, status={"code": "STATUS_CODE_ERROR"}), chat(1, exchanges("g"), parent_id="0")],
        [*codex(exchanges(*"cd"), "q"), error],
    )
    assert [source.metadata.get("status") for source in sources] == ["error"] * 5 + [None]


def span(at, attributes, trace="u", **fields):
    return {"trace_id": trace, "span_id": str(at), "start_time": at + 1, **fields} | {
        "name": "span",
        "attributes": attributes,
    }


def chat(at, turns, **fields):
    messages = {"gen_ai.input.messages": turns[:-1], "gen_ai.output.messages": turns[-1:]}
    return span(at, {key: json.dumps(value) for key, value in messages.items()}, **fields)


def spread(turns, prefix="gen_ai.prompt", first=0):
    pairs = enumerate(turns, first)
    return {f"{prefix}.{at}.{key}": value for at, turn in pairs for key, value in turn.items()}


def test_a_failed_call_that_was_tried_again_leaves_the_whole_dialogue(logs):
    broken = chat(0, [user("a?"), agent("It co")], status={"status_code": "ERROR"})
    (source,), _ = logs([broken, chat(1, exchanges("a"))])
    assert texts(source) == ["a?", "a"] and "status" not in source.metadata


def test_spread_choices_are_not_joined(logs):
    replies = spread([agent("a"), agent("b")], "gen_ai.completion")
    (source,), _ = logs([span(0, spread([user("a?")]) | replies)])
    assert texts(source) == ["a?", "a"] and "other_replies_dropped" in source.repairs


def test_a_cap_that_dropped_the_oldest_attributes(logs):
    reply = spread([agent("b")], "gen_ai.completion")
    sources, (reason,) = logs([span(0, spread([user("The second.")], first=9) | reply)])
    assert not sources and "cap on a span's attributes" in reason


def test_a_limit_on_length_is_named_and_a_whole_copy_is_used(logs):
    asked = user("Where is it? " * 20)
    cut = {"input.value": json.dumps({"messages": [asked]})[:200], "gen_ai.operation.name": "chat"}
    cut |= spread([agent("b")], "gen_ai.completion")
    sources, (reason,) = logs([span(0, cut | spread([user(asked["content"][:200])]))])
    assert not sources and "cut at 200 characters" in reason
    assert texts(logs([span(0, cut | spread([user("a?")]))])[0][0]) == ["a?", "b"]


def test_log_records_of_single_messages_in_another_file(logs):
    def record(name, body):
        return {"traceId": "u", "spanId": "0", "eventName": name, "body": body}

    asked = {"kvlistValue": {"values": [{"key": "content", "value": {"stringValue": "a?"}}]}}
    records = [
        record("gen_ai.user.message", asked),
        record("gen_ai.choice", {"message": agent("a")}),
    ]
    batch = {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}
    (source,), rejects = logs([span(0, {"gen_ai.operation.name": "chat"})], [batch])
    assert texts(source) == ["a?", "a"] and not rejects


def test_files_that_share_traces_lose_and_repeat_nothing(logs, tmp_path):
    turns = [user("a?"), call("get", id="c"), result("1"), agent("a")]
    first, last = chat(0, turns[:2]), chat(1, turns)
    logs([first], [first, last, with_call(1), chat(0, exchanges("b"), trace="v")])
    with (tmp_path / "1.jsonl").open("a") as file:
        file.write("{broken\n")
    sources, (reason,) = logs()
    assert len(sources) == 3 and learned(sources[:2]) == ["a", "b"] and "bad_json" in reason
