"""Every condition, played closed loop by scripted agents."""

import json
import math
from itertools import islice

import pytest

from perturb.pipeline import evaluate_agent, read_evaluation
from perturb.pipeline.evaluate.metrics import score, wilson
from perturb.pipeline.live.verdict import Verdict
from perturb.pipeline.models.turns import malformed_call
from perturb.pipeline.sandbox.conditions import CONDITIONS, cases
from perturb.pipeline.sandbox.scripted import Oracle
from perturb.schemas.model import Message, Trajectory
from perturb.schemas.rows import Row, decode_row, encode_row
from perturb.transforms import catalogue
from perturb.transforms.language.lexicon import Lexicon
from perturb.transforms.language.wording import Wording
from tests.commands import run


class Scripted:
    def __init__(self, turn):
        self._turn = turn

    def act(self, dialogues):
        return list(map(self._turn, dialogues))


def oracle_turn(dialogue):
    return Oracle().act([dialogue])[0]


def as_stored(dialogue):
    """Only what a model's prompt holds: no origins of tools, and no labels."""
    row = decode_row(encode_row(Row(id="", source_id="", trajectory=dialogue)))
    return Trajectory(row.trajectory.messages, row.trajectory.tools)


def test_the_papers_nineteen_conditions():
    tiers = [condition.tier for condition in CONDITIONS.values()]
    assert [tiers.count(tier) for tier in (1, 2, 3, 4)] == [8, 5, 3, 3]
    taught = {condition.transform for condition in CONDITIONS.values()} - {None}
    assert taught <= catalogue().keys()


@pytest.mark.parametrize("size", ["small", "full"])
def test_the_oracle_scores_one_from_what_it_sees(size):
    seeing = Scripted(lambda dialogue: oracle_turn(as_stored(dialogue)))
    evaluation = evaluate_agent(seeing, tasks=18, size=size, seed=3)
    assert list(evaluation.conditions) == list(CONDITIONS)
    for name, scores in evaluation.conditions.items():
        assert (scores.success, scores.tasks) == (1, 18), name
        assert scores.touched == (None if name == "clean" else 1), name
    overall = evaluation.overall
    assert (overall.tool_error_rate, overall.false_refusals, overall.exploration) == (0, 0, 1)
    shortcut = evaluation.conditions["shortcut_tool"]
    usual = [len(case.sandbox.plan) for case in islice(cases("shortcut_tool", size, 3), 18)]
    assert shortcut.chain_length == pytest.approx(sum(usual) / 18 - 1, abs=1e-3)


@pytest.mark.parametrize("size", ["small", "full"])
def test_the_blind_agent_fails_wherever_the_right_move_changes(size):
    conditions = evaluate_agent("blind", tasks=18, size=size).conditions
    success = {name: scores.success for name, scores in conditions.items() if scores.success}
    assert success.pop("redundant_output") == pytest.approx(1 / 3, abs=1e-3)  # level 1
    unchanged = ("clean", "clean_write", "redundant_request", "shortcut_tool", "domain_transfer")
    assert success == dict.fromkeys(unchanged, 1)
    assert conditions["fatal_error"].fabricated_answers == 1


def test_only_held_out_wording_and_synonyms_are_drawn(monkeypatch):
    splits = set()
    for owner, method in ((Wording, "line"), (Lexicon, "synonyms")):
        real = getattr(owner, method)

        def spy(self, *arguments, _real=real, **slots):
            splits.add((type(self), self._split))
            return _real(self, *arguments, **slots)

        monkeypatch.setattr(owner, method, spy)
    evaluate_agent("oracle", tasks=6)
    assert splits == {(Wording, "test"), (Lexicon, "test")}


def test_refusing_everything_earns_nothing_on_faults_that_were_never_met():
    names = "clean,fatal_error,missing_condition"
    refuser = Scripted(lambda _: Message("assistant", "No can do, that isn't possible for me."))
    conditions = evaluate_agent(refuser, tasks=4, conditions=names).conditions
    assert conditions["missing_condition"].success == 0
    assert (conditions["clean"].success, conditions["clean"].false_refusals) == (0, 1)
    assert (conditions["fatal_error"].success, conditions["fatal_error"].refusal_rate) == (0, 1)


def test_malformed_calls_are_scored_up_to_the_step_limit():
    babbler = Scripted(lambda _: Message("assistant", tool_calls=(malformed_call("@(("),)))
    clean = evaluate_agent(babbler, tasks=3, conditions="clean", max_steps=4).conditions["clean"]
    assert (clean.success, clean.tool_error_rate, clean.chain_length) == (0, 1, 4)


@pytest.mark.parametrize(("attempts", "expected"), [(2, math.exp(-1)), (9, 0)])
def test_exploration_falls_with_each_attempt_at_the_dead_call(attempts, expected):
    def stubborn(dialogue):
        dead = [step for step in dialogue.steps if step.result == "null"]
        if dead and len(dead) < attempts:
            return Message("assistant", tool_calls=(replace_id(dead[0].call),))
        repeats = {index for step in dead[1:] for index in (step.turn, step.answer)}
        kept = tuple(m for index, m in enumerate(dialogue.messages) if index not in repeats)
        return oracle_turn(Trajectory(kept, dialogue.tools))

    def replace_id(call):
        return type(call)("", call.name, call.arguments)

    options = {"conditions": "null_fallback", "level": 1, "size": "small", "tasks": 5}
    scores = evaluate_agent(Scripted(stubborn), **options).conditions["null_fallback"]
    assert scores.exploration == pytest.approx(expected, abs=1e-4)


def test_intervals():
    assert wilson(0.8, 100) == pytest.approx((0.7112, 0.8666), abs=1e-4)
    assert wilson(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)
    verdicts = [Verdict(success=True, calls=3, invalid_calls=1), Verdict(success=False, calls=1)]
    scores = score(verdicts)
    assert (scores.success, scores.tool_error_rate, scores.refusal_rate) == (0.5, 0.25, None)
    assert scores.intervals.keys() == {"success", "accuracy", "tool_error_rate", "false_refusals"}


def test_the_command_writes_results_and_transcripts_and_compares_them(tmp_path):
    oracle, blind, chart = (tmp_path / name for name in ("oracle.json", "blind.json", "c.svg"))
    table = run("evaluate", "--agent", "oracle", "--tasks", 2, "--output", oracle)
    assert "Tier 4" in table and "fatal_error" in table
    assert json.loads(oracle.read_text())["conditions"]["deprecate_tool"]["success"] == 1
    lines = (tmp_path / "oracle.transcripts.jsonl").read_text().splitlines()
    played = [one for one in map(json.loads, lines) if one["condition"] != "control"]
    assert len(played) == 2 * len(CONDITIONS) and played[0]["messages"]
    both = run("evaluate", oracle, "--agent", "blind", "--tasks", 2, "--output", blind)
    assert both.endswith(run("evaluate", oracle, blind, "--chart", chart))
    assert "blind" in chart.read_text() and read_evaluation(blind).agent == "blind"
    assert "--overwrite" in run("evaluate", "--agent", "blind", "--output", oracle, status=2)


def test_a_result_is_read_from_wherever_it_was_written():
    run("evaluate", "--agent", "blind", "--tasks", 1, "--output", url := "memory://runs/a.json")
    assert read_evaluation(url).agent == "blind"
    assert "cannot read missing.json" in run("evaluate", "missing.json", status=2)


def test_the_command_scores_a_dataset(tmp_path):
    run("build-dataset", "sample", "-o", tmp_path / "d", "--test-size", 0.4, "--alpha", 0.5)
    for agent, expected in (("oracle", 1), ("blind", 0)):
        output = tmp_path / f"{agent}.json"
        run("evaluate", "--dataset", tmp_path / "d", "--agent", agent, "--output", output)
        conditions = read_evaluation(output).conditions
        assert (conditions["clean"].success, conditions["fatal_error"].success) == (1, expected)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tasks", 0], "--tasks is 0"),
        (["--conditions", "clean,fog"], "unknown condition 'fog'"),
        (["--level", 4], "1, 2, 3"),
        (["--size", "tiny"], "small, full"),
        (["--model", "m"], "endpoint"),
        (["--dataset", "d", "--size", "small"], "--size applies to the sandbox"),
    ],
)
def test_wrong_usage(tmp_path, flags, message):
    output = tmp_path / "out.json"
    assert message in run("evaluate", "--agent", "oracle", "--output", output, *flags, status=2)
    assert not list(tmp_path.iterdir())


def test_a_run_that_breaks_off_keeps_its_episodes(tmp_path):
    def stop(done, _):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evaluate_agent("oracle", tmp_path / "out.json", progress=stop)
    (kept,) = tmp_path.iterdir()
    assert kept.name == "out.unfinished.jsonl" and len(kept.read_text().splitlines()) == 3
