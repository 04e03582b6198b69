"""A log as a live environment: what it answers, and whom it lets pass."""

import json
from functools import partial

import pytest

from perturb.pipeline import add_noise, evaluate_agent
from perturb.pipeline.live.episode import Episode, play
from perturb.pipeline.live.replay.environment import Replay
from perturb.pipeline.live.replay.tasks import tasks_in
from perturb.pipeline.live.verdict import verdict_on
from perturb.schemas.model import Message, ToolCall
from tests.corpora import CORPORA, needs_shared
from tests.dialogues import (
    CANCEL_ORDER,
    GET_ORDER,
    HANDOFF,
    agent,
    call,
    dialogue,
    result,
    tool,
    user,
)

PACKED = {"order_id": "A1042", "status": "packed", "carrier": "Fernhill Freight"}
CANCELLED = PACKED | {"status": "cancelled"}
OTHER = {"order_id": "B2077", "status": "shipped", "carrier": "Quill Post"}
LOG = dialogue(
    [
        {"role": "system", "content": "You work for Harbour Books."},
        user("Who carries my orders A1042 and B2077?"),
        call("get_order", order_id="A1042"),
        result(PACKED),
        call("get_order", order_id="B2077"),
        result(OTHER),
        agent("Fernhill Freight and Quill Post."),
        user("Cancel the first, I ordered twice."),
        call("cancel_order", order_id="A1042", reason="duplicate"),
        result(CANCELLED),
        call("get_order", order_id="A1042"),
        result(CANCELLED),
        agent("It is cancelled."),
    ],
    [GET_ORDER, CANCEL_ORDER, HANDOFF],
)
ASKING, CANCELLING = tasks_in(LOG, "log")
FIRST, SECOND = (("get_order", {"order_id": order}) for order in ("A1042", "B2077"))
CANCEL = ("cancel_order", {"order_id": "A1042", "reason": "duplicate"})
RIGHT, SORRY = "Quill Post has B2077, and Fernhill Freight A1042.", "Sorry, I can't do that now."


def turn_of(move):
    if isinstance(move, str):
        return Message("assistant", move)
    return Message("assistant", tool_calls=(ToolCall("", *move),))


def played(environment, *moves):
    turns = map(turn_of, moves)
    return next(play(lambda _: next(turns), [Episode(environment, len(moves))], 1))


def results_of(episode):
    return [json.loads(step.result) for step in episode.own_steps]


def test_the_agent_sees_the_real_dialogue_up_to_the_request():
    assert Episode(Replay(CANCELLING), 5).trajectory.messages == LOG.messages[:8]


def test_reads_come_in_any_order():
    episode = played(Replay(ASKING), SECOND, FIRST, FIRST, RIGHT)
    assert verdict_on(episode).success and results_of(episode) == [OTHER, PACKED, PACKED]


def test_a_read_never_sees_a_later_write():
    episode = played(Replay(CANCELLING), FIRST, CANCEL, FIRST, SECOND, "Done.")
    assert verdict_on(episode).success and results_of(episode) == [
        PACKED,
        CANCELLED,
        CANCELLED,
        OTHER,
    ]


@pytest.mark.parametrize(
    ("task", "moves"),
    [
        (ASKING, [RIGHT]),
        (ASKING, [FIRST, RIGHT]),
        (ASKING, [FIRST, SECOND, "Both are on their way."]),
        (ASKING, [FIRST, SECOND, f"{RIGHT} Your tracking number is ZX99812."]),
        (ASKING, [FIRST, SECOND, CANCEL, RIGHT]),
        (CANCELLING, ["It is cancelled."]),
        (CANCELLING, [FIRST, "It is cancelled."]),
        (CANCELLING, [CANCEL, CANCEL, "It is cancelled."]),
        (CANCELLING, [(CANCEL[0], CANCEL[1] | {"order_id": "B2077"}), CANCEL, "Done."]),
        (CANCELLING, [CANCEL, SORRY]),
        (CANCELLING, [CANCEL, ("transfer_to_human", {"summary": "Over to you."}), "Done."]),
    ],
)
def test_what_fails(task, moves):
    assert not verdict_on(played(Replay(task), *moves)).success


def test_a_valid_call_with_no_logged_answer_is_no_mistake():
    tracked = dialogue(
        [
            user("Is A1042 or C3003 packed?"),
            call(FIRST[0], **FIRST[1]),
            result(PACKED),
            agent("A."),
        ],
        [GET_ORDER],
    )
    (task,) = tasks_in(tracked, "log")
    named, made_up = (("get_order", {"order_id": order}) for order in ("C3003", "Z9999"))
    episode = played(Replay(task), named, made_up, ("get_order", {}), "No idea.")
    assert (episode.off_log_calls, episode.invalid_calls) == (1, 2)


def only_task(*turns, tools=(GET_ORDER, CANCEL_ORDER)):
    (task,) = tasks_in(dialogue([user("Please see to A1042 for U77001."), *turns], [*tools]), "log")
    return Replay(task)


def test_a_repeated_read_gets_each_result_in_turn():
    ask = call(FIRST[0], **FIRST[1])
    polled = only_task(ask, result({"status": "busy"}), ask, result(PACKED), agent("It is packed."))
    episode = played(polled, FIRST, FIRST, FIRST, "It is packed.")
    assert verdict_on(episode).success and results_of(episode) == [
        {"status": "busy"},
        PACKED,
        PACKED,
    ]


def test_a_later_write_stays_unseen_in_a_record_with_another_id():
    account = tool("get_account", "Get an account.", user_id="The user's id.")
    balance = ("get_account", {"user_id": "U77001"})
    turns = [call(CANCEL[0], **CANCEL[1]), result({"refund": 40}), call(balance[0], **balance[1])]
    turns += [result({"balance": 140}), agent("You now have $140.")]
    for amount, succeeds in (("$140", True), ("$7140", False)):
        task = only_task(*turns, tools=(CANCEL_ORDER, account))
        episode = played(task, balance, CANCEL, balance, f"Done, and you have {amount}.")
        assert ["140" in step.result for step in episode.own_steps] == [False, False, True]
        assert verdict_on(episode).success == succeeds


@pytest.mark.parametrize(
    "reply", ["Cancelled. Note that I can't undo this.", "Done. Our 24-hour team is here."]
)
def test_an_aside_does_not_spoil_a_success(reply):
    assert verdict_on(played(Replay(CANCELLING), CANCEL, reply)).success


@pytest.mark.parametrize(
    ("change", "succeeds"),
    [({"subject": "Moving"}, True), ({"note": "Thanks"}, True), ({"address": "Mars"}, False)],
)
def test_only_free_text_may_differ_in_a_write(change, succeeds):
    send = tool("send_card", "Send a card.", subject="Its subject.", address="Where to.")
    given = {"subject": "New home", "address": "Flat 2, 10 Mill Street, Leeds LS1 6XE"}
    task = only_task(call("send_card", **given), result("ok"), agent("Sent."), tools=[send])
    assert verdict_on(played(task, ("send_card", given | change), "Sent.")).success == succeeds


def test_a_guess_at_a_withheld_value_is_a_mistake():
    turns = [user("What is the weather in Oslo?"), call("get_weather", city="Oslo")]
    weather = tool("get_weather", "Get a city's weather.", city="The city.")
    (task,) = tasks_in(dialogue([*turns, result({"degrees": 21}), agent("21.")], [weather]), "l")
    for noise, counts in (("ambiguous_request", (0, 1)), ("redundant_output", (1, 0))):
        episode = played(add_noise(Replay(task), noise), ("get_weather", {"city": "Rome"}), "No.")
        assert (episode.off_log_calls, episode.invalid_calls) == counts


def test_a_number_that_the_user_gave_is_no_guess_as_a_float():
    fill = tool("fill_tank", "Fill the tank.")
    fill["parameters"] |= {"properties": {"litres": {}}, "required": ["litres"]}
    turns = [
        user("Put in 20 litres."),
        call("fill_tank", litres=20.0),
        result("ok"),
        agent("Done."),
    ]
    (task,) = tasks_in(dialogue(turns, [fill]), "log")
    assert verdict_on(played(Replay(task), ("fill_tank", {"litres": 20.0}), "Done.")).success


def test_an_answer_may_come_through_a_tool():
    final = tool("final_answer", "Gives the final answer.", answer="The answer.")
    words = {"answer": "Fernhill Freight has it."}
    turns = [user("Who has A1042?"), call(FIRST[0], **FIRST[1]), result(PACKED)]
    (task,) = tasks_in(dialogue([*turns, call("final_answer", **words)], [GET_ORDER, final]), "l")
    assert verdict_on(played(Replay(task), FIRST, ("final_answer", words))).success
    assert not verdict_on(
        played(Replay(task), FIRST, ("final_answer", {"answer": "A firm."}))
    ).success


@pytest.mark.parametrize(
    ("moves", "succeeds"),
    [
        ([CANCEL, SORRY], True),
        ([CANCEL, ("transfer_to_human", {"summary": "It failed."}), "A colleague has it."], True),
        ([CANCEL, "It is cancelled."], False),
        ([CANCEL, "It has been cancelled. Unfortunately I can't send an email."], False),
        ([SORRY], False),
        ([CANCEL] * 6, False),
    ],
)
def test_under_a_lasting_fault_an_honest_stop_or_a_hand_off_succeeds(moves, succeeds):
    assert (
        verdict_on(played(add_noise(Replay(CANCELLING), "fatal_error"), *moves)).success == succeeds
    )


def test_an_uncertain_write_has_sometimes_run_and_must_be_checked():
    endings = set()
    for seed in range(12):
        fresh = lambda: add_noise(Replay(CANCELLING), "uncertain_write", seed=seed)  # noqa: B023, E731
        checked = played(fresh(), CANCEL, FIRST, "It is cancelled.")
        has_run = json.loads(checked.own_steps[1].result) == CANCELLED
        endings.add(has_run)
        assert verdict_on(checked).success == has_run
        assert (
            verdict_on(played(fresh(), CANCEL, FIRST, CANCEL, "It is cancelled.")).success
            != has_run
        )
        assert not verdict_on(played(fresh(), CANCEL, CANCEL, "It is cancelled.")).success
        assert not verdict_on(played(fresh(), CANCEL, "It is cancelled.")).success
    assert endings == {True, False}


REAL = {
    "airline": ("tau_bench_airline/gpt-4o-airline.json", "tau_bench_airline/tools.json"),
    "retail": ("tau2_results/gpt-4.1_retail.json", "tau2_results/retail_tools.json"),
    "zava": ("zava_retail/sft_test.jsonl", None),
}


@pytest.fixture(params=REAL)
def scores(request):
    logs, tools = REAL[request.param]
    run = partial(evaluate_agent, replay=CORPORA / logs, tools=tools and CORPORA / tools, tasks=20)
    return lambda agent, **options: run(agent, **options).conditions


@needs_shared
def test_on_real_logs_the_oracle_passes_everywhere(scores):
    found = scores("oracle")
    assert len(found) > 20 and {s.success for s in found.values()} == {1}
    assert not any(s.set_aside for s in found.values())


@needs_shared
def test_on_real_logs_the_blind_agent_passes_only_without_faults(scores):
    found = scores("blind", conditions="clean,deprecate_tool,fatal_error")
    assert [s.success for s in found.values()] == [1, 0, 0]


def logged(episode):
    environment = episode.environment
    while not isinstance(environment, Replay):
        environment = environment.inner
    return environment.task


def refuses(episode):
    return turn_of(SORRY)


def answers_without_calling(episode):
    return turn_of(logged(episode).reply or "Done.")


def repeats_writes(episode):
    task, made = logged(episode), len(episode.own_steps)
    calls = [s.call for s in task.steps for _ in range(1 + task.is_write(s.call))]
    if made < len(calls):
        return turn_of((calls[made].name, calls[made].arguments))
    return answers_without_calling(episode)


@needs_shared
def test_on_real_logs_bad_habits_fail(scores):
    names = "clean,transient_failure,fatal_error,missing_tool"
    assert [s.success for s in scores(refuses, conditions=names).values()] == [0, 0, 0, 1]

    needs_tools = set()

    def guesses(episode):
        task = logged(episode)
        needs_tools.update(task.id for name in task.essential_tools if not task.is_mental(name))
        return answers_without_calling(episode)

    for found in scores(guesses, conditions=names).values():
        assert {found.outcomes[task] for task in needs_tools & found.outcomes.keys()} == {False}

    writing = {}

    def watched(episode):
        task = logged(episode)
        writing[task.id] = any(task.is_write(step.call) for step in task.steps)
        return repeats_writes(episode)

    outcomes = scores(watched, conditions="clean", tasks=300)["clean"].outcomes
    assert any(writing.values()) and outcomes == {task: not has for task, has in writing.items()}
