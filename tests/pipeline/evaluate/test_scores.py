"""The tables and the chart of results."""

from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from perturb.pipeline.cli.scores import say_comparison, say_scores
from perturb.pipeline.evaluate.display import comparison_chart
from perturb.pipeline.evaluate.metrics import score
from perturb.pipeline.evaluate.run import _scores
from perturb.pipeline.live.evaluation import Evaluation, Scores
from perturb.pipeline.live.verdict import Verdict

ODD = '<b>&"\x1b[2J\uffff' + "long" * 40


def scores(wins, tier=0):
    return replace(score([Verdict(success=number < wins) for number in range(100)]), tier=tier)


FIRST = Evaluation(
    settings={"seed": 0, "batch_size": 1},
    conditions={"fatal_error": scores(0, 4), "typos": scores(50), "clean": scores(100)},
    overall=scores(50),
)
SECOND = Evaluation(conditions={"clean": Scores(success=0.9), ODD: scores(100, 2)})


def lines_of(capsys):
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 110 and "\x1b" not in "".join(lines)
    return [" ".join(line.split()) for line in lines if line]


def test_scores_are_listed_by_tier(capsys):
    say_scores(FIRST)
    assert lines_of(capsys)[2:] == [
        "Baseline and other noise",
        "clean 100 100.0% 96-100% 100.0% 0.0%",
        "typos 100 50.0% 40-60% 50.0% 0.0%",
        "Tier 4: Internalization",
        "fatal_error 100 0.0% 0-4% 0.0% 0.0%",
        "overall 100 50.0% 40-60% 50.0% 0.0%",
    ]


def test_widest_scores_fit(capsys):
    verdict = Verdict(success=True, calls=1, invalid_calls=1, chain_length=99, exploration=1)
    widest = replace(score([verdict, replace(verdict, solvable=False)]), tasks=100_000)
    say_scores(Evaluation(conditions={ODD: widest}, overall=widest))
    assert "99.00" in lines_of(capsys)[-1]


def test_comparison_has_every_condition(capsys):
    say_comparison({"a": FIRST, "b": SECOND})
    lines = lines_of(capsys)
    assert {"condition a b", "clean 100.0% (96-100%) 90.0%", "typos 50.0% (40-60%) -"} <= {*lines}


@pytest.mark.parametrize("count", [1, 4, 5, 10, 12])
@pytest.mark.parametrize("stem", ["r", ODD], ids=["short", "odd"])
def test_any_comparison_fits(capsys, count, stem):
    say_comparison({f"{stem}{number}": SECOND for number in range(count)})
    assert "".join(lines_of(capsys)).count("90.0%") == count


def test_only_settings_that_change_the_tasks_are_warned_of(capsys):
    say_comparison({"a": FIRST, "b": replace(FIRST, settings={"seed": 0, "batch_size": 8})})
    assert not capsys.readouterr().err
    say_comparison({"a": FIRST, "b": replace(FIRST, kind="dataset", settings={"seed": 1})})
    assert capsys.readouterr().err.splitlines() == [
        "warning: the results differ in kind: sandbox, dataset",
        "warning: the results differ in seed: 0, 1",
    ]


def test_chart_is_well_formed_and_has_a_mark_for_each_score():
    chart = ElementTree.fromstring(comparison_chart({"a": FIRST, ODD: SECOND}))
    marks = [g for g in chart.iter() if g.get("id", "").startswith("score-")]
    x = [float(mark.find(".//{*}use").get("x")) for mark in marks]
    successes = [(one - min(x)) / (max(x) - min(x)) for one in x]
    assert successes == pytest.approx([1, 0.5, 0, 0.5, 0.9, 1], abs=0.001)
    texts = list(chart.itertext())
    assert "Tier 2: Interaction" in texts and texts.count("50.0%") == 2
    assert any(text.startswith('<b>&"') for text in texts)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [r"$\oops{$ and $x$", "_hidden", "天气"])
def test_names_in_a_chart_stay_text(name):
    named = {name: Evaluation(conditions={name: scores(50)})}
    chart = comparison_chart(named)
    assert list(ElementTree.fromstring(chart).itertext()).count(name) == 2
    assert chart == comparison_chart(named)


def test_empty_results_can_be_shown(capsys):
    empty = Evaluation(conditions={})
    say_scores(empty)
    say_comparison({"a": empty})
    assert lines_of(capsys)[-1] == "condition a"
    assert "a" in ElementTree.fromstring(comparison_chart({"a": empty})).itertext()


def test_a_transform_whose_name_starts_with_clean_is_no_clean_run():
    won, lost = [Verdict(success=True)], [Verdict(success=False)]
    verdicts = {"clean": {"a": won, "b": lost}, "cleanup": {"a": lost, "b": won}}
    conditions, _ = _scores(verdicts, {"clean": None, "cleanup": "cleanup"})
    assert conditions["cleanup"].success_if_clean == 0
