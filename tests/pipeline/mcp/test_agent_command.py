"""`perturb evaluate --agent-command`, with agents that behave and agents that do not."""

import signal
import sqlite3
import subprocess
from contextlib import nullcontext
from pathlib import Path

import psutil
import pytest

from perturb.pipeline import PythonTools, evaluate_agent
from tests.commands import run
from tests.pipeline.mcp.support import (
    PERTURB,
    has_ended,
    lines_of,
    plain_agent,
    wait_for,
    write_logs,
)


def played(how, conditions="clean", tasks=1, **options):
    options |= {"conditions": conditions, "tasks": tasks, "replay": write_logs()}
    evaluate_agent(output="r.json", agent_command=plain_agent(how), **options)
    return lines_of("r.transcripts.jsonl")


def assert_all_ended():
    pids = Path("pids").read_text().split()
    assert pids
    wait_for(lambda: all(map(has_ended, pids)))


def test_an_agent_retries_stops_and_asks_the_user():
    names = "clean,transient_failure,fatal_error,ambiguous_request,missing_condition"
    episodes = {one["condition"]: one for one in played("careful", names)}
    assert [one["reasons"] for one in episodes.values()] == [[]] * len(episodes)
    assert episodes["transient_failure"]["calls"] > 1
    assert episodes["fatal_error"]["refused"] and episodes["missing_condition"]["refused"]
    roles = [message["role"] for message in episodes["ambiguous_request"]["messages"]]
    assert roles == ["user", "assistant", "user", "assistant", "tool", "assistant"]


@pytest.mark.parametrize("how", ["noisy", "marked"])
def test_what_else_it_prints_is_not_its_reply(how):
    (episode,) = played(how)
    assert episode["messages"][-1]["content"] == episode["expected"]


def test_calls_that_are_made_together_are_one_step(monkeypatch):
    monkeypatch.setattr("perturb.pipeline.mcp.agent._TURN_SECONDS", 0.5)  # for a busy machine
    (episode,) = played("wide")
    assert episode["success"] and episode["calls"] == 13


def test_episodes_run_side_by_side():
    assert [episode["success"] for episode in played("meets", tasks=2)] == [True, True]


@pytest.mark.parametrize(
    ("how", "options", "reason"),
    [
        ("hangs", {"timeout": 2}, "It hung: no call and no reply for 2 seconds."),
        ("crashes", {}, "It crashed: it exited with status 1, after printing: KeyError"),
        ("floods", {}, "It printed more than 1 MB."),
        ("loops", {"max_steps": 3}, "It ran out of steps."),
    ],
)
def test_a_wild_agent_fails_and_leaves_no_process(how, options, reason):
    (episode,) = played(how, **options)
    assert not episode["success"] and episode["reasons"][0].startswith(reason)
    assert how == "loops" or not episode["set_aside"]
    assert "Zq8rT3vLm2Xw9Kd4" not in str(episode)
    assert_all_ended()


def test_an_agent_that_ends_while_it_is_being_stopped_leaves_no_process(monkeypatch):
    children = psutil.Process.children

    def too_late(process, **options):
        if str(process.pid) in Path("pids").read_text().split()[:1]:
            process.kill()
            wait_for(lambda: has_ended(process.pid))
        return children(process, **options)

    monkeypatch.setattr(psutil.Process, "children", too_late)
    played("loops", max_steps=3)
    assert_all_ended()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_no_process(number):
    flags = ["--conditions", "clean", "--tasks", "2", "--size", "small", "--output", "r.json"]
    process = subprocess.Popen(
        [*PERTURB, "evaluate", "--agent-command", plain_agent("hangs"), *flags],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(lambda: Path("pids").exists() and len(Path("pids").read_text().split()) == 6)
    process.send_signal(number)
    assert process.communicate()[1].strip() == b"error: interrupted"
    assert_all_ended()


def test_it_resumes_and_meets_a_gate():
    def break_off(done, _):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        played("careful", tasks=3, progress=break_off)
    flags = ("--replay", "logs.jsonl", "--conditions", "clean", "--tasks", 3, "--fail-under", 1)
    said = run("evaluate", "--agent-command", plain_agent("careful"), *flags, "--output", "r.json")
    assert "Resuming with 2 episodes" in said and len(lines_of("r.transcripts.jsonl")) == 3
    assert '"agent": "plain_agent.py"' in Path("r.json").read_text()


def test_own_tools_run_in_the_thread_that_made_them():
    def task(_):
        database = sqlite3.connect(":memory:")

        def get_order(order_id: str):
            """Get an order."""
            return {"depot": database.execute("select 'Depot 7'").fetchone()[0]}

        return PythonTools("Where is A1000?", [get_order], lambda answer: "Depot 7" in answer)

    options = {"agent_command": plain_agent("careful"), "conditions": "clean", "tasks": 1}
    assert evaluate_agent(environment=task, **options).overall.success == 1


def test_a_judge_reads_only_while_no_agent_waits(monkeypatch):
    running = []

    def judge(_):
        running.append([not has_ended(file.stem) for file in Path().glob("*.here")])
        return ""

    def task(_):
        def get_order(order_id: str):
            return {"depot": "Depot 7"}

        return PythonTools("Where is A1000?", [get_order], bool)

    monkeypatch.setattr("perturb.pipeline.evaluate.run.open_judge", lambda _: nullcontext(judge))
    options = {"conditions": "clean", "tasks": 3, "batch_size": 2}
    evaluate_agent(agent_command=plain_agent("meets"), environment=task, **options)
    assert running == [[False] * 2, [False] * 2, [False] * 3]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--agent-command", "API_KEY=abc python a.py"], "no shell, and 'API_KEY' is no program"),
        (["--agent-command", "sh 'a"], "no closing quotation"),
        (["--agent-command", ""], "is no program"),
        (["--agent-command", "sh", "--agent", "oracle"], "either --agent or --agent-command"),
        (["--agent-command", "sh", "--model", "m"], "--model does not reach"),
        (["--agent-command", "sh", "--dataset", "out"], "and not to --dataset"),
    ],
)
def test_wrong_usage(flags, words):
    few = ("--conditions", "clean", "--tasks", 1, "--output", "r.json")
    assert words in run("evaluate", *flags, *few, status=2)
