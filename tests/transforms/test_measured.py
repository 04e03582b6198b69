"""Holds the figures of the docs to what is measured."""

from itertools import takewhile

import pytest

from perturb.transforms import catalogue
from tests.benchmarks.corpora import sources
from tests.benchmarks.coverage import coverage
from tests.benchmarks.shortcuts import describe, errors, habits, shares
from tests.benchmarks.tells import auc, examples
from tests.corpora import ROOT, needs_shared

CORPORA = ("tau airline", "Zava retail", "Glaive en", "Glaive zh")


def documented_coverage():
    """The docs' table, as the percentage for each transform and corpus."""
    lines = (ROOT / "docs/measurements/data-quality.md").read_text("utf-8").splitlines()
    start = next(n for n, line in enumerate(lines) if line.startswith("| transform | sample ("))
    heading, _, *rows = (line.split("|")[1:-1] for line in takewhile(bool, lines[start:]))
    return {
        (row[0].strip(" `"), column.partition("(")[0].strip()): int(cell.strip(" %"))
        for row in rows
        for column, cell in zip(heading[1:], row[1:], strict=True)
    }


@needs_shared
@pytest.mark.parametrize("corpus", CORPORA)
def test_coverage_and_failed_draws_on_real_corpora(corpus):
    read, documented = sources(corpus), documented_coverage()
    for name in catalogue():
        share, applied, failed = coverage(name, read)
        assert 100 * share == pytest.approx(documented[name, corpus], abs=0.51), name
        assert failed <= 0.01 * applied, name


@needs_shared
def test_a_corpus_that_recycles_call_ids_has_no_tell():
    calls, _ = examples("noisy-agent", sources("tau airline"), 8)
    assert auc(calls) <= 0.6


@pytest.mark.parametrize("plant", [False, True])
def test_the_default_recipe_has_no_tell_and_a_planted_one_is_found(plant):
    for rows in examples("paft", sources("sample"), 6 if plant else 12, plant):
        assert len(rows) > 200
        assert auc(rows) > 0.9 if plant else auc(rows) <= 0.6


def test_no_shortcut_gives_the_right_move_away():
    found = {feature: share for feature, (share, _) in shares([sources("sample")], 1).items()}
    # In a fifth of these rows, no pattern can reword the description safely.
    assert found.pop("a fallback has the dead tool's description") < 0.21
    assert found.pop("a decoy has no arguments") == 0
    assert found.pop("four or more renamed tools keep their order") < 0.01
    assert len(found) == 8
    for feature, share in found.items():
        assert 0.1 < share < 0.85, (feature, share)


def test_a_twin_predicts_neither_a_failure_nor_a_switch():
    found = {habit: share for habit, (share, _) in habits([sources("sample")], 2).items()}
    assert found.pop("the user hears that a write went through another tool") == 1
    on_twins = {habit: share for habit, share in found.items() if "twin" in habit}
    assert len(on_twins) == 4
    for habit, share in on_twins.items():
        assert 0.1 < share < 0.7, habit


@needs_shared
def test_injected_errors_look_like_the_corpus_own():
    injected, own = errors(sources("tau airline"), 2)
    wrapped, length, short = describe(injected, own[0])
    assert wrapped == 1 and length < 1.5 * describe(own, own[0])[1] and short > 0.9
