import re
import tomllib
from collections import Counter

import pytest

from perturb.pipeline.train.row_order import staged_rows
from perturb.schemas.errors import UsageError
from perturb.transforms import Recipe, load_recipe
from perturb.transforms.steps import Stage, read_stages
from tests.corpora import ROOT

LEVELS = [0] * 70 + [1] * 10 + [2] * 10 + [3] * 10
STAGES = [Stage(alpha=0.2, level=1), Stage(alpha=0.4, level=3)]


def test_a_recipe_without_stages_keeps_the_plain_form_that_plans_hash():
    assert list(load_recipe("paft").to_dict()) == [
        *("format_version", "name", "description", "alpha", "max_refusals", "contrast_pairs"),
        *("steps", "tools", "language", "wording", "lexicon"),
    ]


def test_the_documented_stages_load_and_travel_in_the_plain_form():
    page = (ROOT / "docs" / "guides" / "recipes.md").read_text(encoding="utf-8")
    block = re.search(r"## Stages.*?```toml\n(.*?)```", page, re.DOTALL)[1]
    recipe = Recipe.from_dict(tomllib.loads(block))
    assert recipe.stages == (Stage(alpha=0.1, level=1), Stage(alpha=0.5, level=3, length=2))
    assert Recipe.from_dict(recipe.to_dict()) == recipe
    assert read_stages(recipe.to_dict()["stages"]) == recipe.stages


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([{"alpha": 0.3, "level": 1}, {"alpha": 0.2, "level": 1}], r"stages\[1\].alpha falls"),
        ([{"alpha": 0.3, "level": 2}, {"alpha": 0.3, "level": 1}], r"stages\[1\].level falls"),
        ([{"alpha": 0.3, "level": 4}], "level"),
        ([{"alpha": 1.3, "level": 1}], "alpha"),
        ([{"alpha": float("nan"), "level": 1}], "alpha"),
        ([{"alpha": 0.3}], "level"),
        ([{"alpha": 0.3, "level": 1, "length": 0}], "length"),
        ([{"alpha": 0.3, "level": 1, "length": float("inf")}], "length"),
        ([{"alpha": 0.3, "levels": 1}], "unknown key 'levels'"),
        ({"alpha": 0.3, "level": 1}, r"\[\[stages\]\]"),
        ([3], r"stages\[0\]"),
    ],
)
def test_bad_stages_are_named(stages, message):
    with pytest.raises(UsageError, match=message):
        Recipe.from_dict({"steps": {"transform": "typos"}, "stages": stages})


def test_each_stage_meets_its_alpha_and_level_with_unused_rows():
    first, second = staged_rows(LEVELS, STAGES, 100, seed=0)
    assert Counter(LEVELS[row] for row in first) == {0: 40, 1: 10}
    assert Counter(LEVELS[row] for row in second) == {0: 30, 2: 10, 3: 10}
    assert sorted(first + second) == list(range(100))
    assert [LEVELS[row] for row in first] != sorted((LEVELS[row] for row in first), reverse=True)


@pytest.mark.parametrize("total", [0, 1, 2, 7, 101, 1003])
def test_the_lengths_add_up(total):
    stages = [Stage(alpha=0.3, level=3, length=length) for length in (1, 0.5, 2)]
    chosen = staged_rows(LEVELS, stages, total, seed=0)
    assert sum(map(len, chosen)) == total
    for stage, rows in zip(stages, chosen, strict=True):
        assert abs(len(rows) - total * stage.length / 3.5) <= 1
        assert abs(sum(LEVELS[row] > 0 for row in rows) - 0.3 * len(rows)) <= 0.5


def test_one_new_row_is_not_drilled():
    stages = [Stage(alpha=1, level=1), Stage(alpha=1, level=2)]
    _, second = staged_rows([1] * 9 + [2], stages, 100, seed=0)
    assert set(Counter(second).values()) == {5}


def test_no_stages_give_shuffled_epochs():
    (rows,) = staged_rows(LEVELS, [], 250, seed=0)
    assert sorted(rows[:100]) == sorted(rows[100:200]) == list(range(100))
    assert rows[:100] != rows[100:200]
    assert len(set(rows[200:])) == len(rows[200:]) == 50


def test_only_the_seed_changes_the_order():
    orders = [staged_rows(LEVELS, STAGES, 60, seed) for seed in (1, 1, 2)]
    assert orders[0] == orders[1] != orders[2]


@pytest.mark.parametrize(
    ("levels", "message"),
    [([0, 2], "level 1 or lower"), ([1, 2], "needs clean rows")],
)
def test_a_stage_that_no_row_fits_is_an_error(levels, message):
    with pytest.raises(UsageError, match=message):
        staged_rows(levels, STAGES, 20, seed=0)
