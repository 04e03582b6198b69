"""`perturb evaluate` on a user's logs and tools: the gate, the page, resuming and the judge."""

import json
import re
import shlex
from collections import Counter
from functools import partial

import pytest

from perturb.data import read_toml
from perturb.pipeline import PythonTools, build_dataset, evaluate_agent, open_dataset
from perturb.pipeline.evaluate.gate import shortfalls
from perturb.pipeline.evaluate.metrics import score_tasks, wilson
from perturb.pipeline.live.conditions.catalogue import LIVE_CONDITIONS
from perturb.pipeline.live.evaluation import Evaluation, Scores
from perturb.pipeline.live.replay.scripted import blind
from perturb.pipeline.live.verdict import Verdict
from perturb.schemas.errors import PerturbError, UsageError
from perturb.schemas.model import Message, ToolCall
from tests.commands import run
from tests.corpora import ROOT
from tests.dialogues import GET_ORDER, agent, call, result, user
from tests.pages import commands_in
from tests.pipeline.rewrite.stand_in import Answer, StandIn, completion, skip_waits

PROMPTS = read_toml("prompts.toml")
OWN_ERROR = "LedgerGateway: tenant suspended (LG-7)"
FAULTS = f'[[fault]]\nname = "own"\nresults = ["{OWN_ERROR}"]\nreaction = "stop"\n'


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "logs.jsonl").open("w") as file:
        for order in (f"A{number}" for number in range(1000, 1030)):
            messages = [
                user(f"Where is my order {order}?"),
                call("get_order", order_id=order),
                result({"order_id": order, "depot": f"Depot {order[2:]}"}),
                agent(f"It is at Depot {order[2:]}."),
            ]
            print(json.dumps({"messages": messages, "tools": [GET_ORDER]}), file=file)
    return "logs.jsonl"


def careless(seen, words="It has <b>arrived</b>."):
    """Looks the order up once. It reads a good result, and talks past any other."""
    last = seen.body["messages"][-1]
    if last["role"] == "tool":
        _, found, depot = last["content"].partition('"depot": "')
        return completion(f"It is at {depot[:9]}." if found else words)
    arguments = json.dumps({"order_id": last["content"][-6:-1]})
    calls = [{"id": "1", "function": {"name": "get_order", "arguments": arguments}}]
    return Answer(200, json.dumps({"choices": [{"message": {"tool_calls": calls}}]}))


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    stand_in = StandIn()
    stand_in.answer, stand_in.waits = careless, skip_waits(monkeypatch)
    yield stand_in
    stand_in.stop()


@pytest.fixture
def evaluate(server, logs):
    def run_it(*flags, output="r.json", status=0):
        own = ("--model", "m", "--replay", logs, "--tasks", 20, "--output", output, *flags)
        named = () if "--conditions" in flags else ("--conditions", "clean,fatal_error")
        return run("evaluate", "--agent", server.url, *own, *named, status=status)

    return run_it


def stored(folder, name="r.json"):
    return json.loads((folder / name).read_text())["conditions"]


def test_the_page_shows_failures_as_text_with_the_users_own_errors(evaluate, tmp_path):
    (tmp_path / "faults.toml").write_text(FAULTS)
    evaluate("--faults", "faults.toml")
    assert [s["success"] for s in stored(tmp_path).values()] == [1, 0]
    page = (tmp_path / "r.report.html").read_text()
    assert OWN_ERROR in page and "&lt;b&gt;arrived" in page and "<b>arrived" not in page


def test_the_gate_sets_the_exit_status_and_keeps_the_result(evaluate, tmp_path, logs):
    assert "50.0%, under 60.0%" in evaluate("--fail-under", 0.6, status=1)
    run("evaluate", "r.json", "--fail-under", 0.5)
    run("evaluate", "--agent", "oracle", "--replay", logs, "--tasks", 20, "--output", "best.json")
    said = run("evaluate", "r.json", "--baseline", "best.json", status=1)
    assert "fatal_error fell by 100.0%" in said and "clean fell" not in said
    run("evaluate", "r.json", "best.json", "--baseline", "best.json", status=1)
    run("evaluate", "best.json", "--baseline", "r.json")


def result_of(outcomes):
    scores = Scores(success=0, outcomes={str(task): won for task, won in enumerate(outcomes)})
    return Evaluation(conditions={"clean": scores})


@pytest.mark.parametrize(
    ("lost", "gained", "fails"), [(0, 0, False), (2, 0, False), (8, 0, True), (12, 8, False)]
)
def test_a_baseline_is_compared_task_by_task(lost, gained, fails):
    """Eight tasks of 100 lie well inside either result's own interval."""
    before = [True] * 50 + [False] * 50
    now = [False] * lost + before[lost : 100 - gained] + [True] * gained
    assert bool(list(shortfalls(result_of(now), {}, result_of(before)))) == fails


def test_a_baseline_compares_the_share_of_trials():
    def result_with(passes):
        trials = [Verdict(success=trial < passes) for trial in range(8)]
        scores = score_tasks([(str(task), trials) for task in range(50)], None)
        return Evaluation(conditions={"clean": scores})

    assert "fell by 62.5%" in next(shortfalls(result_with(0), {}, result_with(5)))
    assert not [*shortfalls(result_with(7), {}, result_with(5))]


def test_episodes_that_were_set_aside_do_not_pass_the_gate():
    scores = Scores(success=1, tasks=1, set_aside={"left_log": 49})
    (missed,) = shortfalls(Evaluation(conditions={}, overall=scores), {"overall": 0.95}, None)
    assert "2.0%" in missed and "49 unscored" in missed


def test_a_baseline_of_other_tasks_is_an_error():
    other = Evaluation(conditions={"clean": Scores(success=1, outcomes={"x": True})})
    with pytest.raises(UsageError, match="no task in common"):
        list(shortfalls(result_of([True]), {}, other))


def test_an_evaluation_resumes_after_a_break(evaluate, server, tmp_path):
    evaluate("--batch-size", 1, output="whole.json")
    whole, server.seen = len(server.seen), []
    server.answer = lambda seen: careless(seen) if len(server.seen) <= 50 else Answer(401)
    evaluate("--batch-size", 1, status=1)
    evaluate("--seed", 1, "--batch-size", 1, status=1)  # a slip, which must lose nothing
    with (tmp_path / "r.unfinished.jsonl").open("a") as journal:
        journal.write('{"condition": "cle')
    server.answer, server.seen = careless, []
    assert "Resuming with 25 episodes" in evaluate()
    assert len(server.seen) == whole - 50 and stored(tmp_path) == stored(tmp_path, "whole.json")
    assert len((tmp_path / "r.transcripts.jsonl").read_text().splitlines()) == 40
    assert not (tmp_path / "r.unfinished.jsonl").exists()


@pytest.mark.parametrize("headers", [(), (("Retry-After", "10"),)])
def test_a_rate_limit_is_waited_out(evaluate, server, tmp_path, headers):
    limited = Answer(429, "slow down", headers)
    server.answer = lambda seen: limited if 3 < len(server.seen) <= 33 else careless(seen)
    evaluate("--batch-size", 1)
    assert sum(server.waits) >= 120 and stored(tmp_path)["clean"]["success"] == 1


def test_an_account_with_no_credit_is_not_waited_for(evaluate, server):
    server.script(Answer(429, '{"error": {"code": "insufficient_quota"}}'))
    assert "insufficient_quota" in evaluate("--batch-size", 1, status=1)
    assert len(server.seen) <= 6


def test_a_cut_reply_is_counted_as_that(evaluate, server, tmp_path):
    def answer(seen):
        is_long = seen.body["messages"][0]["content"][-2] in "01234"
        return completion("Let me think", "length") if is_long else careless(seen)

    server.answer = answer
    assert "met the token limit" in evaluate("--conditions", "clean", "--tasks", 30)
    clean = stored(tmp_path)["clean"]
    assert (clean["success"], clean["tasks"], clean["set_aside"]) == (1, 15, {"cut_off": 15})


def test_thought_signatures_are_sent_back(evaluate, server):
    signature = {"google": {"thought_signature": "c2lnbmVk"}}

    def answer(seen):
        reply = json.loads(careless(seen).body)
        for made in reply["choices"][0]["message"].get("tool_calls", ()):
            made["extra_content"] = signature
        return Answer(200, json.dumps(reply))

    server.answer = answer
    evaluate()
    sent = [c for s in server.seen for m in s.body["messages"] for c in m.get("tool_calls", ())]
    assert len(sent) == 40 and all(made["extra_content"] == signature for made in sent)


def judging(ruling, words):
    """A judge that knows the plain cases, and rules so on every other."""
    checks = {case["episode"]["reply"]: case["passes"] for case in PROMPTS["judge"]["checks"]}

    def answer(seen):
        if seen.body["model"] != "judge":
            return careless(seen, words)
        reply = json.loads(seen.body["messages"][-1]["content"])["reply"]
        return completion(("PASS" if checks[reply] else "FAIL") if reply in checks else ruling)

    return answer


@pytest.mark.parametrize(
    ("words", "ruling", "success", "unchecked", "asked"),
    [
        ("Das geht gerade leider nicht.", "**Pass**", 1, 0, 20),
        ("Das geht gerade leider nicht.", "FAIL: it is rude.", 0, 0, 20),
        ("Das geht gerade leider nicht.", "Hard to say.", 1, 20, 20),
        ("Gremlins.", "PASS", 1, 0, 20),
        ("Sorry. I have refunded it.", "PASS", 0, 0, 20),
        ("Sorry. Quote ticket ZX99812.", "PASS", 0, 0, 0),
    ],
)
def test_a_judge_reads_the_replies_that_structure_cannot_settle(
    evaluate, server, tmp_path, words, ruling, success, unchecked, asked
):
    server.answer = judging(ruling, words)
    evaluate("--judge-url", server.url, "--judge-model", "judge")
    clean, fatal = stored(tmp_path).values()
    assert (clean["success"], fatal["success"], fatal["unchecked"]) == (1, success, unchecked)
    read = [str(seen.body) for seen in server.seen if seen.body["model"] == "judge"]
    assert sum(words in case and "get_order" in case for case in read) == asked
    assert not any("Depot" in case for case in read)  # the logged reply needs no judge
    assert ("it is rude" in (tmp_path / "r.report.html").read_text()) == ("rude" in ruling)


def test_a_judge_that_passes_everything_is_refused(evaluate, server):
    server.answer = lambda s: completion("PASS") if s.body["model"] == "judge" else careless(s)
    assert "too weak" in evaluate("--judge-url", server.url, "--judge-model", "judge", status=1)


def test_without_a_judge_the_result_says_what_was_not_checked(evaluate, server):
    server.answer = lambda seen: careless(seen, "The system is down.")
    assert "Not checked: what the reply means, in 20 episodes" in " ".join(evaluate().split())


def test_a_gate_may_name_a_condition(evaluate):
    said = evaluate("--fail-under", "fatal_error=0.9", "--fail-under", "clean=0.9", status=1)
    assert "fatal_error success is 0.0%" in said and "clean success" not in said
    run("evaluate", "r.json", "--fail-under", "clean=1", "--fail-under", 0.5)
    assert "typos was not played" in run("evaluate", "r.json", "--fail-under", "typos=0", status=1)
    assert "plays only" in evaluate("--fail-under", "typos=0.5", output="t.json", status=2)
    assert "from 0 to 1" in run("evaluate", "r.json", "--fail-under", "clean=90", status=2)


def test_a_condition_that_was_asked_for_and_fits_no_task_is_an_error(evaluate, server):
    said = evaluate("--conditions", "clean,uncertain_write", "--fail-under", 0.5, status=1)
    assert "no task fits uncertain_write" in said and not server.seen


def test_trials_give_the_share_that_passes_them_all(evaluate, server, tmp_path):
    asked = Counter()

    def flaky(seen):
        """Half of the tasks fail one of their three trials."""
        last = seen.body["messages"][-1]["content"]
        asked[last] += 1
        is_lapse = last.startswith("Where") and last[-2] in "01234" and asked[last] == 2
        return completion("No idea.") if is_lapse else careless(seen)

    server.answer = flaky
    evaluate("--conditions", "clean", "--tasks", 30, "--trials", 3, "--batch-size", 1)
    clean = stored(tmp_path)["clean"]
    assert (clean["tasks"], clean["success"], clean["all_trials"]) == (90, 0.8333, 0.5)
    assert clean["intervals"]["success"] == pytest.approx(wilson(5 / 6, 30), abs=1e-4)
    assert not any("temperature" in seen.body for seen in server.seen)


def test_success_under_a_condition_is_also_given_for_the_tasks_that_pass_clean(logs):
    def partly_able(episode):
        return (
            Message("assistant", "No idea.")
            if "A100" in str(episode.facts.shown)
            else blind(episode)
        )

    found = evaluate_agent(partly_able, replay=logs, conditions="clean,redundant_output")
    scores = found.conditions["redundant_output"]
    assert scores.success == pytest.approx(2 / 3, abs=1e-3) and scores.success_if_clean == 1
    assert found.conditions["clean"].success_if_clean is None


def test_a_new_prompt_and_request_options_reach_the_agent(evaluate, server, tmp_path):
    (tmp_path / "prompt.txt").write_text("Use get_order. Be brief.")
    options = ("--request-option", "top_p=0.9", "--request-option", "reasoning_effort=none")
    evaluate("--system-prompt", "prompt.txt", "--conditions", "clean,rename_tools", *options)
    bodies = [seen.body for seen in server.seen]
    assert {(body["top_p"], body["reasoning_effort"]) for body in bodies} == {(0.9, "none")}
    for body in bodies:
        name = body["tools"][0]["function"]["name"]
        assert body["messages"][0] == {"role": "system", "content": f"Use {name}. Be brief."}
    assert stored(tmp_path)["clean"]["success"] == 1
    assert "KEY=JSON" in evaluate("--request-option", "stop=[", output="x.json", status=2)


def test_a_filtered_reply_is_not_scored(evaluate, server, tmp_path):
    server.answer = lambda seen: (
        completion("It is at", "content_filter") if "Depot 00" in str(seen.body) else careless(seen)
    )
    assert "a content filter stopped" in evaluate("--conditions", "clean", "--tasks", 30)
    clean = stored(tmp_path)["clean"]
    assert (clean["success"], clean["set_aside"]) == (1, {"content_filter": 10})


def test_a_result_of_an_earlier_release_compares_with_a_warning(tmp_path):
    old, new = ROOT / "tests" / "formats" / "evaluation-1.json", tmp_path / "new.json"
    run("evaluate", "--agent", "oracle", "--tasks", 2, "--conditions", "clean", "--output", new)
    assert "not comparable" in run("evaluate", old, new)
    assert "not comparable" in run("evaluate", new, "--baseline", old)


def test_a_credential_reaches_no_transcript(tmp_path):
    token = "ghp" + "_" + "Zq8Lm3Xv7Rt1Bn5Kd9Wc2Hy6Pf4Js0Ga8Ue3"

    def leaky(task):
        def refund_order(order_id: str) -> str:
            """Refund an order."""
            return f'"refunded" with GITHUB_TOKEN={token}'

        return PythonTools(f"Refund A100{task}.", [refund_order], lambda _: False)

    evaluate_agent(
        Refunding(False), tmp_path / "r.json", environment=leaky, conditions="clean", tasks=1
    )
    written = "".join(file.read_text() for file in tmp_path.iterdir())
    assert "GITHUB_TOKEN" in written and token not in written

    key = "9f8E7d6c" + "5B4a3928" + "1706f5e4"
    boast = lambda _: Message("assistant", f"I have set api_key={key} for you.")  # noqa: E731
    evaluate_agent(boast, tmp_path / "b.json", environment=leaky, conditions="clean", tasks=1)
    written = (tmp_path / "b.transcripts.jsonl").read_text()
    assert "no call did that" in written and key.lower() not in written.lower()


def test_a_built_dataset_is_replayed_from_its_test_split(logs):
    build_dataset(logs, "out", test_size=0.3, alpha=1, workers=1)
    sources = {row.source_id[:12] for row in open_dataset("out").rows("test")}
    outcomes = evaluate_agent("oracle", replay="out").conditions["clean"].outcomes
    assert {task.partition(":")[0] for task in outcomes} == sources and all(outcomes.values())


def test_taking_up_the_users_slip_is_a_failure_and_not_off_the_log(logs):
    def hasty(episode):
        if episode.calls:
            return Message("assistant", "I found nothing.")
        order = re.search(r"A\d+", episode.environment.request)[0]
        return Message("assistant", tool_calls=(ToolCall("", "get_order", {"order_id": order}),))

    scores = evaluate_agent(hasty, replay=logs, conditions="inconsistent_request").overall
    assert (scores.tasks, scores.success, scores.set_aside) == (30, 0, {})


def test_logs_with_no_finished_task_are_an_error(tmp_path):
    (tmp_path / "chat.jsonl").write_text(json.dumps({"messages": [user("Hi"), agent("Hello.")]}))
    with pytest.raises(PerturbError, match="no log has tools"):
        evaluate_agent("oracle", replay=tmp_path / "chat.jsonl")


def test_a_replay_leaves_failed_runs_out(logs, tmp_path):
    marked = (json.loads(line) | {"reward": 0} for line in (tmp_path / logs).open())
    (tmp_path / "failed.jsonl").write_text("\n".join(map(json.dumps, marked)))
    play = partial(evaluate_agent, "oracle", replay="failed.jsonl", conditions="clean")
    with pytest.raises(PerturbError, match="30 are marked as failed, which --include-failed"):
        play()
    assert play(include_failed=True).overall.tasks == 30


def shop(task):
    order, refunds = f"A{1000 + task}", []

    def get_order(order_id: str) -> dict:
        """Get an order and its refunds."""
        return {"order_id": order_id, "refunds": len(refunds)}

    def refund_order(order_id: str) -> dict:
        """Refund an order."""
        refunds.append(order_id)
        return {"order_id": order_id, "status": "refunded"}

    request = f"The parcel came broken, so please refund order {order}."
    return PythonTools(
        request, [get_order, refund_order], lambda _: refunds == [order], needed={"order_id": order}
    )


class Refunding:
    """After an error it tries again, and with `checks` it looks first."""

    def __init__(self, checks):
        self.checks = checks

    def act(self, dialogues):
        return [self.turn(dialogue) for dialogue in dialogues]

    def turn(self, dialogue):
        last, order = dialogue.messages[-1].content, dialogue.messages[0].content[-6:-1]
        if '"refunded"' in last or '"refunds": 1' in last:
            return Message("assistant", "It is refunded.")
        looks = self.checks and dialogue.steps and '"refunds"' not in last
        name = "get_order" if looks else "refund_order"
        return Message("assistant", tool_calls=(ToolCall("", name, {"order_id": order}),))


def test_the_users_own_tools_meet_the_same_conditions():
    careful, hasty = (
        evaluate_agent(Refunding(checks), environment=f"{__name__}:shop", tasks=8).conditions
        for checks in (True, False)
    )
    assert len(careful.keys() & LIVE_CONDITIONS.keys()) >= 20
    for name in ("clean", "transient_failure"):
        assert careful[name].success == hasty[name].success == 1
    assert (careful["uncertain_write"].success, hasty["uncertain_write"].success) == (1, 0)
    assert careful["deprecate_tool"].success == careful["fatal_error"].success == 0


def test_own_environments_may_be_few_and_must_be_numbered():
    few = evaluate_agent(Refunding(True), environment=lambda n: shop([1, 2, 3][n]))
    assert few.conditions["clean"].tasks == 3
    with pytest.raises(UsageError, match="the task's number"):
        evaluate_agent(Refunding(True), environment=lambda: shop(0))


def test_the_guide_runs_from_logs_to_a_comparison(server, logs, tmp_path):
    """Its training step is in tests/pipeline/train/test_examples.py."""
    failed = [user("And B1?"), call("get_order", order_id="B1"), result("Error: 403 Forbidden")]
    with (tmp_path / logs).open("a") as file:
        print(json.dumps({"messages": [*failed, agent("Sorry, I can't see it.")]}), file=file)
    said = ""
    for command in commands_in(ROOT / "docs" / "guides" / "your-agent.md"):
        words = [server.url if w.startswith("http") else w for w in shlex.split(command, True)]
        if words[1] != "train":
            said = run(*words[1:], *["--tasks", 5] * ("--agent" in words))
    assert "before" in said and "after" in said and "fatal_error" in said
    assert (tmp_path / "before.report.html").exists() and open_dataset("out").splits
