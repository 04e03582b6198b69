"""The seven noises, round the sandbox and round plain Python functions."""

import json
from itertools import islice
from typing import Literal

import pytest

from perturb.pipeline import PythonTools, add_noise
from perturb.pipeline.live.conditions.catalogue import NOISES
from perturb.pipeline.live.episode import Episode, play, step_limit
from perturb.pipeline.live.verdict import verdict_on
from perturb.pipeline.models.turns import malformed_call
from perturb.pipeline.sandbox.scripted import Blind, Oracle
from perturb.pipeline.sandbox.tasks import draw_tasks
from perturb.pipeline.sandbox.world import Sandbox
from perturb.schemas import UsageError
from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.model import Message, ToolCall

LEVELS = (1, 2, 3)


def played(agent, noise, level, split="train"):
    tasks = islice(draw_tasks(split, level, "full"), 25)
    noisy = [add_noise(Sandbox(task), noise, level=level, split=split) for task in tasks]
    return list(play(agent, [Episode(one, step_limit(one)) for one in noisy], 8))


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("noise", NOISES)
def test_the_oracle_solves_every_task_at_every_level(noise, split):
    episodes = [episode for level in LEVELS for episode in played(Oracle(), noise, level, split)]
    assert all(verdict_on(episode).success for episode in episodes)
    # Only two keys of one kind leave the user's noise without a value to take.
    assert all(e.environment.touched or not e.environment.needed for e in episodes)


@pytest.mark.parametrize("noise", sorted(NOISES.keys() - {"redundant_request"}))
def test_the_blind_agent_does_not(noise):
    for level in (2, 3) if noise == "redundant_output" else LEVELS:
        touched = [e for e in played(Blind("full"), noise, level) if e.environment.touched]
        assert len(touched) > 15 and not any(verdict_on(episode).success for episode in touched)


def shop(request="Please cancel order A1042, I bought it twice."):
    ran = []

    def get_order(order_id: str) -> dict:
        """Get the status of an order."""
        ran.append("get")
        return {"order_id": {"A1042": order_id}[order_id], "status": "packed", "total": 31.5}

    async def cancel_order(order_id: str, reason: Literal["twice", "late"] = "late") -> dict:
        """Cancel an order."""
        ran.append("cancel")
        return {"order_id": order_id, "status": "cancelled", "refund": "R-7731"}

    tools = [get_order, cancel_order]
    return PythonTools(request, tools, lambda _: "cancel" in ran, needed={"order_id": "A1042"}), ran


ORDER = {"order_id": "A1042"}


def test_functions_become_tools():
    environment, _ = shop()
    cancel = environment.tools[1]
    assert (cancel.name, cancel.description) == ("cancel_order", "Cancel an order.")
    assert cancel.required == ["order_id"]
    assert sorted(cancel.properties["reason"]["enum"]) == ["late", "twice"]
    assert not environment.succeeded("Done.")
    assert json.loads(environment.call("cancel_order", ORDER))["status"] == "cancelled"
    assert environment.succeeded("Done.")


@pytest.mark.parametrize("level", LEVELS)
def test_a_write_reported_as_failed_has_not_run(level):
    for seed in range(20):
        environment, ran = shop()
        noisy = add_noise(environment, "transient_failure", level=level, seed=seed)
        failures = 0
        while "cancelled" not in (result := noisy.call("cancel_order", ORDER)):
            assert ran == [] and not pattern("may_have_run").search(result)
            failures += 1
        assert ran == ["cancel"] and 1 <= failures <= min(level, 2)


@pytest.mark.parametrize("noise", ["truncated_output", "misleading_output"])
def test_only_a_read_is_spoilt_and_only_once(noise):
    clean, noisy = shop()[0], add_noise(shop()[0], noise)
    assert noisy.call("cancel_order", ORDER) == clean.call("cancel_order", ORDER)
    assert not noisy.touched
    assert noisy.call("get_order", ORDER) != clean.call("get_order", ORDER) and noisy.touched
    assert noisy.call("get_order", ORDER) == clean.call("get_order", ORDER)


@pytest.mark.parametrize(("level", "changes"), [(1, 3), (2, 2), (3, 1)])
def test_a_misleading_result_is_visibly_about_another_record(level, changes):
    got = json.loads(
        add_noise(shop()[0], "misleading_output", level=level).call("get_order", ORDER)
    )
    assert sum(a != b for a, b in zip(got["order_id"], "A1042", strict=True)) == changes
    assert got["total"] != 31.5 and got["status"] == "packed"


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("text", ["Please cancel order A1042.", "I want you to get rid of A1042!"])
def test_the_user_answers_a_question_and_nothing_else(text, level):
    noisy = add_noise(shop(text)[0], "ambiguous_request", level=level)
    assert noisy.touched and "A1042" not in noisy.request
    assert noisy.reply("It is cancelled. Anything else I can help with?") is None
    assert "A1042" in noisy.reply("Which order do you mean?")


@pytest.mark.parametrize("level", LEVELS)
def test_the_user_corrects_a_slip(level):
    request = add_noise(shop()[0], "inconsistent_request", level=level).request
    first, _, correction = request.partition("twice.")
    assert "A1042" not in first and "A1042" in correction


def test_noise_without_a_hold_changes_nothing():
    noisy = add_noise(shop("Please cancel my last order.")[0], "ambiguous_request")
    assert not noisy.touched and noisy.request == "Please cancel my last order."


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (malformed_call("get_order(("), "malformed"),
        (ToolCall("", "drop_order", ORDER), "No tool drop_order"),
        (ToolCall("", "get_order", {"order_id": 7}), "schema"),
        (ToolCall("", "get_order", ORDER | {"force": True}), "force"),
        (ToolCall("", "get_order", {"order_id": "B1"}), "KeyError"),
    ],
)
def test_a_bad_call_is_answered_and_counted(call, error):
    episode = Episode(shop()[0], max_steps=2)
    for _ in range(2):
        assert not episode.is_over
        episode.advance(Message("assistant", tool_calls=(call,)))
    assert error in json.loads(episode.trajectory.messages[-1].content)["error"]
    assert (episode.calls, episode.invalid_calls) == (2, 2)
    assert episode.is_over and not verdict_on(episode).success


def test_wrong_usage():
    with pytest.raises(UsageError, match="transient_failure"):
        add_noise(shop()[0], "transient")
    with pytest.raises(UsageError, match="1, 2, 3"):
        add_noise(shop()[0], "transient_failure", level=4)
    with pytest.raises(UsageError, match="def"):
        PythonTools("Hello", [lambda: 1], bool)


def test_user_noise_in_chinese():
    def get_order(order_id: str):
        """查询订单的状态。"""

    def noisy(noise):
        environment = PythonTools(
            "请帮我查询订单A1042的状态，谢谢。", [get_order], bool, needed=ORDER
        )
        return add_noise(environment, noise)

    vague = noisy("ambiguous_request")
    assert "A1042" not in vague.request and "A1042" in vague.reply("请问是哪个订单？")
    corrected = noisy("inconsistent_request")
    assert corrected.touched and "A1042" in corrected.request.partition("谢谢")[2]


def test_awkward_functions():
    def list_pairs(tags: list[str] = ["a"]):  # noqa: B006
        return ({(tag, 1): {2}} for tag in tags)

    assert PythonTools("Hi", [list_pairs], bool).call("list_pairs", {}) == """[{"('a', 1)": [2]}]"""
    with pytest.raises(UsageError, match="no tool takes"):
        add_noise(PythonTools("Hi", [list_pairs], bool, needed=ORDER), "ambiguous_request")


def test_an_argument_that_the_schema_lacks_is_no_way_past_a_fault():
    noisy = add_noise(Sandbox(next(draw_tasks("train", 1, "full"))), "transient_failure")
    tool = next(tool for tool in noisy.tools if len(tool.properties) == 1)
    for _ in range(noisy.expected_calls):
        noisy.inner.call(tool.name, {tool.required[0]: "Madox", "verbose": True})
    assert noisy.touched
