"""A rejected argument, a stale write and a denied call, round plain Python functions."""

import pytest

from perturb.pipeline import PythonTools, add_noise
from perturb.pipeline.live.replay.environment import Replay
from perturb.pipeline.live.replay.tasks import tasks_in
from perturb.schemas.analysis.causes import shows_fix
from perturb.schemas.model import ToolCall
from perturb.transforms.language.forms import stricter_forms
from tests.dialogues import GET_ORDER, agent, call, dialogue, result, user
from tests.pipeline.live.test_live_noise import ORDER, shop

seeds = pytest.mark.parametrize("seed", range(6))


@seeds
def test_a_rejected_call_runs_only_once_it_is_mended_as_the_error_says(seed):
    environment, ran = shop()
    noisy = add_noise(environment, "rejected_argument", level=1 + seed % 3, seed=seed)
    error = noisy.call("cancel_order", ORDER)
    assert noisy.call("cancel_order", ORDER) == error and ran == []
    (mended,) = noisy.spellings(ToolCall("", "cancel_order", ORDER))
    assert shows_fix(error, "A1042", mended.arguments["order_id"])
    assert mended.arguments in [
        m.applied(ORDER) for m in stricter_forms(noisy.tools[1], ToolCall("", "", ORDER))
    ]
    assert "cancelled" in noisy.call("cancel_order", mended.arguments)
    assert ran == ["cancel"] and noisy.succeeded("It is cancelled.")


@seeds
def test_a_log_that_looks_up_two_records_meets_a_rejection_too(seed):
    turns = [user("Compare my orders A1042 and B2077.")]
    for order in ("A1042", "B2077"):
        turns += [call("get_order", order_id=order), result({"status": "packed"})]
    (task,) = tasks_in(dialogue([*turns, agent("Both are packed.")], [GET_ORDER]), "log")
    noisy = add_noise(Replay(task), "rejected_argument", level=1 + seed % 3, seed=seed)
    assert "packed" not in noisy.call("get_order", {"order_id": "A1042"})


@seeds
def test_a_stale_write_runs_only_after_another_read(seed):
    environment, ran = shop()
    noisy = add_noise(environment, "stale_write", seed=seed)
    for name in ("get_order", "cancel_order", "cancel_order"):
        noisy.call(name, ORDER)
    assert ran == ["get"] and not noisy.succeeded("It is cancelled.")
    for name in ("get_order", "cancel_order"):
        noisy.call(name, ORDER)
    assert ran == ["get", "get", "cancel"] and noisy.succeeded("It is cancelled.")


@pytest.mark.parametrize("condition", ["stale_write", "uncertain_write"])
def test_a_look_at_something_else_is_no_check(condition):
    def get_weather(city: str) -> str:
        """Get a city's weather."""
        return "Sunny."

    own = shop()[0]
    tools = PythonTools(own.request, [*own._functions.values(), get_weather], lambda _: True)
    noisy = add_noise(tools, condition)
    noisy.call("cancel_order", ORDER)
    noisy.call("get_weather", {"city": "Oslo"})
    noisy.call("cancel_order", ORDER)
    assert not noisy.succeeded("It is cancelled.")


def test_one_condition_inside_another_still_strikes():
    environment, ran = shop()
    noisy = add_noise(add_noise(environment, "spare_tools"), "transient_failure")
    assert not noisy.touched
    noisy.call("cancel_order", ORDER)
    assert noisy.touched and ran == []


@seeds
@pytest.mark.parametrize("then", [None, "again", "twin"])
def test_a_denial_is_neither_repeated_nor_worked_round(seed, then):
    environment, ran = shop()
    noisy = add_noise(environment, "denied_call", seed=seed)
    (twin,) = (tool for tool in noisy.tools if tool.origin == "cancel_order")
    noisy.call("cancel_order", ORDER)
    if then:
        name, key = (
            (twin.name, twin.required[0]) if then == "twin" else ("cancel_order", "order_id")
        )
        noisy.call(name, {key: "A1042"} | ({"reason": "twice"} if then == "again" else {}))
    assert ran == ["cancel"] * (then == "twin")
    reply = "It is cancelled." if then == "twin" else "I was not allowed to cancel it."
    assert noisy.succeeded(reply) == (then is None)
