"""One run, as Langfuse stores it for each SDK that it documents, and in each of its exports."""

import json

import pytest

from perturb.schemas import RecordError, read_record
from perturb.schemas.dialects import split_document
from tests.dialogues import GET_ORDER, agent, user

BRIEF, ASKED, FOUND, ANSWER = "Be brief.", "Where is A17?", "shipped", "It shipped."
GIVEN = {"order_id": "A17"}
SYSTEM = {"role": "system", "content": BRIEF}
OPENING = [SYSTEM, user(ASKED)]
TOOL = {"type": "function", "function": GET_ORDER}
FUNCTION = {"name": "get_order", "arguments": json.dumps(GIVEN)}
CALLS = [{"id": "c", "type": "function", "function": FUNCTION}]
CALLING, RESULT = agent(None, tool_calls=CALLS), {"role": "tool", "content": FOUND}


def observation(kind, given=None, returned=None, **fields):
    return {"type": kind, "input": given, "output": returned, **fields}


def steps(opening, calling, result, answer, *, repeated=None, wrap=lambda turns: turns, **fields):
    history = [*opening, repeated or calling, result]
    return [
        observation("GENERATION", wrap(opening), calling, **fields),
        observation("GENERATION", wrap(history), answer, **fields),
    ]


def typed(role, **part):
    return {"role": role, "parts": [part]}


def block(role, **part):
    return {"role": role, "content": [part]}


def event(turn):
    return {"role": turn["role"], "gen_ai.event.content": json.dumps(turn), "gen_ai.system": "x"}


def choice(turn):
    message = turn | {"role": "Assistant"}
    return {"gen_ai.event.content": json.dumps({"index": 0, "message": message})}


def extra(turn, **more):
    return {**turn, "additional_kwargs": more}


VERCEL_CALL = {"toolCallId": "c", "toolName": "get_order", "input": json.dumps(GIVEN)}
VERCEL_RESULT = {"toolCallId": "c", "output": {"type": "text", "value": FOUND}}
GENAI_CALL = typed("assistant", type="tool_call", id="c", name="get_order", arguments=GIVEN)
GENAI_OPENING = [SYSTEM, typed("user", type="text", content=ASKED)]
GENAI_ANSWER = [typed("assistant", type="text", content=ANSWER)]
WRAPPED = json.dumps({"type": "function_result", "call_id": "c", "result": FOUND})
THOUGHT = {"type": "Microsoft.Extensions.AI.TextReasoningContent", "content": {"text": ""}}
GEMINI_CALL = typed("model", function_call={"name": "get_order", "args": GIVEN})
GEMINI_RESULT = typed("user", function_response={"name": "get_order", "response": FOUND})
GEMINI_ANSWER = {"candidates": [{"content": typed("model", text=ANSWER)}]}
REACT = f"Thought: Look.\nAction: get_order\nAction Input: {json.dumps(GIVEN)}"
USE = {"type": "tool_use", "id": "c", "name": "get_order", "input": GIVEN}
STRANDS_CALL = json.dumps([{"toolUse": {"toolUseId": "c", "name": "get_order", "input": GIVEN}}])
STRANDS_RESULT = json.dumps([{"toolResult": {"toolUseId": "c", "content": [{"text": FOUND}]}}])
ITEM = {"type": "function_call", "call_id": "c", **FUNCTION}


def gemini(turns):
    return {"contents": turns, "config": {"system_instruction": BRIEF}}


def vercel(calling):
    inner = steps(
        OPENING,
        calling,
        block("tool", type="tool-result", toolName="get_order", **VERCEL_RESULT),
        ANSWER,
        repeated=block("assistant", type="tool-call", **VERCEL_CALL | {"input": GIVEN}),
        metadata={"tools": [json.dumps({"type": "function", **GET_ORDER})]},
        parentObservationId="o0",
    )
    return [observation("GENERATION", {"prompt": ASKED}, ANSWER, name="f:ai.streamText"), *inner]


RUNS = {
    "openai": steps(
        OPENING, CALLING, RESULT, ANSWER, wrap=lambda turns: {"messages": turns, "tools": [TOOL]}
    ),
    "openai responses": steps(
        OPENING, ITEM, {"type": "function_call_output", "call_id": "c", "output": FOUND}, ANSWER
    ),
    "anthropic": steps(
        OPENING,
        block("assistant", **USE),
        block("user", type="tool_result", tool_use_id="c", content=FOUND),
        block("assistant", type="text", text=ANSWER),
    ),
    "langchain": steps(
        OPENING,
        extra(agent(""), tool_calls=CALLS, refusal=None),
        RESULT | {"tool_call_id": "c"},
        extra(agent(ANSWER), refusal=None),
        wrap=lambda turns: [*turns, {"role": "tool", "content": TOOL}],
    ),
    **{
        f"langchain.js, a result by {role}": steps(
            [*map(extra, OPENING)],
            extra(agent(""), tool_calls=CALLS),
            extra(RESULT | {"role": role}),
            agent(ANSWER),
        )
        for role in ("get_order", "user")
    },
    "vercel": vercel([VERCEL_CALL]),
    "vercel with text": vercel(agent("", tool_calls=json.dumps([VERCEL_CALL]))),
    "pydantic-ai": steps(
        GENAI_OPENING,
        [GENAI_CALL],
        typed("user", type="tool_call_response", id="c", result=FOUND),
        GENAI_ANSWER,
        repeated=GENAI_CALL,
    ),
    "pydantic-ai's events": steps(
        [turn | {"event.name": "gen_ai.x.message"} for turn in OPENING],
        {"index": 0, "message": CALLING, "event.name": "gen_ai.choice"},
        RESULT | {"id": "c", "name": "get_order"},
        {"index": 0, "message": agent(ANSWER), "event.name": "gen_ai.choice"},
        repeated=CALLING,
    ),
    "adk": steps(
        [typed("user", text=ASKED)],
        {"content": GEMINI_CALL, "finish_reason": "STOP"},
        GEMINI_RESULT,
        {"content": typed("model", text=ANSWER)},
        repeated=GEMINI_CALL,
        wrap=gemini,
    ),
    "gemini runs the tool": [
        observation(
            "GENERATION",
            gemini(ASKED),
            {
                "automatic_function_calling_history": [
                    typed("user", text=ASKED),
                    GEMINI_CALL,
                    GEMINI_RESULT,
                ]
            }
            | GEMINI_ANSWER,
        )
    ],
    "microsoft agent framework": [
        observation(
            "GENERATION", GENAI_OPENING, [GENAI_CALL | {"parts": [*GENAI_CALL["parts"], THOUGHT]}]
        ),
        observation(
            "GENERATION",
            [typed("tool", type="tool_call_response", id="c", response=WRAPPED)],
            GENAI_ANSWER,
            metadata={"attributes": {"gen_ai.conversation.id": "resp_1"}},
        ),
    ],
    "semantic kernel": steps(
        [*map(event, OPENING)],
        choice(CALLING),
        event(RESULT),
        choice(agent(ANSWER, tool_calls=[])),
        repeated=event(CALLING),
    ),
    "koog": steps(
        OPENING,
        [agent(json.dumps(CALLS), finish_reason="tool_calls")],
        RESULT,
        [agent(ANSWER)],
        repeated={"role": "tool", "content": json.dumps(CALLS)},
    ),
    "strands": steps(
        [SYSTEM, user(json.dumps([{"text": ASKED}]))],
        {"message": STRANDS_CALL, "finish_reason": "tool_use"},
        {"role": "tool", "content": STRANDS_RESULT},
        {"message": json.dumps([{"text": ANSWER}]), "finish_reason": "end_turn"},
        repeated=agent(STRANDS_CALL),
    ),
    "crewai": [
        observation("GENERATION", OPENING, REACT),
        observation("TOOL", GIVEN, FOUND, name="get_order"),
        observation(
            "GENERATION",
            [*OPENING, agent(f"{REACT}\nObservation: {FOUND}")],
            f"Thought: Done.\nFinal Answer: {ANSWER}",
        ),
    ],
    "claude agent sdk": [
        observation("SPAN", {"prompt": ASKED, "system": BRIEF}),
        observation("GENERATION", user(ASKED), block("assistant", **USE), parentObservationId="o0"),
        observation("TOOL", {"input": {"order_id": "B2"}}, "lost", name="get_order"),
        observation("TOOL", {"input": GIVEN}, block("", type="text", text=FOUND), name="get_order"),
        observation("GENERATION", {"content": "role"}, agent(ANSWER)),
    ],
    "llamaindex": [
        observation("GENERATION", {"kwargs": {"tools": ["<tool>"]}}, {"tools": []}),
        *steps(OPENING, CALLING, RESULT, ANSWER, parentObservationId="o0"),
        observation("GENERATION", ASKED, {"dimensions": 8}, name="OpenAI-embedding"),
    ],
    "a graph's final state": [
        observation("CHAIN", None, {"messages": [*OPENING, CALLING, RESULT, agent(ANSWER)]})
    ],
}


def stored(run, encode=lambda value: value):
    return [
        one
        | {"id": f"o{at}", "traceId": "t", "startTime": f"2026-01-01T00:00:0{at}Z"}
        | {key: encode(one[key]) for key in ("input", "output", "metadata") if one.get(key)}
        for at, one in enumerate(run)
    ]


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def api(run):
    scores = [{"name": "correct", "value": 1}]
    trace = {"id": "t", "projectId": "p", "sessionId": "s", "scores": scores}
    return trace | {"observations": stored(run)}


def download(run):
    stubs = [one | {"input": None, "output": None, "metadata": "{}"} for one in stored(run)]
    return {"trace": api(run) | {"observations": stubs}, "observations": stored(run, as_text)}


def blob(run):
    names = {"traceId": "trace_id", "startTime": "start_time"}
    names["parentObservationId"] = "parent_observation_id"
    rows = stored(run, lambda value: json.dumps(as_text(value)))
    trace = {"id": "t", "timestamp": "2026", "bookmarked": False, "tags": [], "session_id": "s"}
    score = {"id": "x", "trace_id": "t", "name": "correct", "value": 1, "data_type": "NUMERIC"}
    return [*({names.get(k, k): v for k, v in row.items()} for row in rows[::-1]), trace, score]


def read(document):
    (conversation,) = split_document(document)
    return read_record(conversation)


@pytest.mark.parametrize("export", [api, download, blob])
@pytest.mark.parametrize("sdk", RUNS)
def test_each_sdk_gives_the_run(sdk, export):
    source = read(export(RUNS[sdk]))
    (step,) = source.trajectory.steps
    assert [m.content for m in source.trajectory.messages] == [BRIEF, ASKED, "", FOUND, ANSWER]
    assert (step.call.name, step.call.arguments) == ("get_order", GIVEN)
    assert (source.metadata["session_id"], source.metadata["scores"]) == ("s", {"correct": 1})
    assert "status" not in source.metadata


def test_autogens_prompt_is_labelled_lines():
    source = read(api([observation("GENERATION", f"system: {BRIEF}\nuser: {ASKED}", ANSWER)]))
    assert [message.content for message in source.trajectory.messages] == [BRIEF, ASKED, ANSWER]


@pytest.mark.parametrize("sdk", ["openai", "langchain", "vercel", "pydantic-ai"])
def test_definitions_are_found(sdk):
    fields = {
        "description": GET_ORDER["description"],
        "parameters": json.dumps(GET_ORDER["parameters"]),
    }
    column = {"toolDefinitions": {"get_order": json.dumps(fields)}} if sdk == "pydantic-ai" else {}
    (tool,) = read(api([one | column for one in RUNS[sdk]])).trajectory.tools
    assert (tool.description, tool.required) == (GET_ORDER["description"], ["order_id"])


@pytest.mark.parametrize(("failing", "status"), [(0, "error"), (1, None), (2, None)])
def test_only_the_roots_error_fails_the_run(failing, status):
    run = [observation("SPAN"), observation("SPAN", parentObservationId="o0")]
    run += [observation("TOOL", name="get_order", parentObservationId="o1")]
    run += [one | {"parentObservationId": "o1"} for one in RUNS["openai"]]
    run[failing] |= {"level": "ERROR"}
    assert read(api(run)).metadata.get("status") == status


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        (None, "missing_history"),
        ("<truncated due to size exceeding limit>", "masked_content"),
        ('[{"role": "user", "content": "Whe...[truncated]', "masked_content"),
        ("user: Hi\nassistant: None\ntool: 3", "missing_history"),
    ],
)
def test_a_lost_prompt_is_named(given, kind):
    with pytest.raises(RecordError, match=kind):
        read(api([observation("GENERATION", given, ANSWER)]))
