import json
import sys
import tomllib
from random import Random

import msgspec
import pytest

from perturb.pipeline.cli import main
from perturb.pipeline.live.evaluation import Evaluation
from perturb.pipeline.train.curriculum import next_recipe, round_toml
from perturb.pipeline.train.recipe_editor import RecipeEditor
from perturb.transforms import Recipe, Transform, load_recipe
from perturb.transforms.composition import requested_shares
from perturb.transforms.recipe_files import shipped_recipes
from perturb.transforms.registry import BUILT_IN
from perturb.transforms.steps import read_step

SHAPES = {name: load_recipe(name) for name in shipped_recipes()} | {
    name: Recipe.from_dict(settings)
    for name, settings in {
        "single": {"steps": {"transform": "typos", "level": 1}},
        "maybe": {"steps": {"maybe": "typos", "probability": 0.2}},
        "off": {"alpha": 0, "steps": {"one_of": ["typos", "rename_tools"]}},
        "never": {"steps": {"maybe": "typos", "probability": 0}},
        "high": {"alpha": 0.8, "steps": {"one_of": ["typos", "rename_tools"]}},
        "nested": {
            "alpha": 0.1,
            "steps": {
                "one_of": [
                    {"one_of": ["typos", {"maybe": "fatal_error", "weight": 3}]},
                    {"sequence": ["typos", {"maybe": {"one_of": ["rename_tools", "typos"]}}]},
                    {"transform": "format_shift", "weight": 0},
                ]
            },
        },
        "staged": {
            "steps": {"one_of": [{"transform": "typos", "level": 1}]},
            "stages": [{"alpha": 0.1, "level": 1}, {"alpha": 0.4, "level": 1, "length": 2}],
        },
    }.items()
}


class Shouting(Transform, frozen=True):
    name = "shouting"
    marks: int = 2


def evaluated(clean=0.9, tasks=100, **conditions):
    given = {"clean": clean, **conditions}
    scores = {k: v if isinstance(v, dict) else {"success": v} for k, v in given.items()}
    scores = {name: {"tasks": tasks} | one for name, one in scores.items()}
    return msgspec.convert({"conditions": scores}, Evaluation)


def shares(recipe):
    mix = requested_shares(read_step(recipe.steps)).items()
    return {name: recipe.alpha * share for name, share in mix if recipe.alpha * share}


def actions(next_round):
    return {decision.transform: decision.action for decision in next_round.decisions}


def test_a_small_gap_rises_a_large_one_holds_and_a_missing_transform_joins():
    old = load_recipe("paft")
    found = evaluated(rename_tools=0.88, deprecate_tool=0.5, format_shift=0.4, typos=0.9)
    result = next_recipe(old, found)
    rename = shares(old)["rename_tools"] * 1.5
    expected = shares(old) | {"rename_tools": rename, "format_shift": 0.03}
    assert shares(result.recipe) == pytest.approx(expected, abs=1e-5)
    levels = RecipeEditor(result.recipe).levels
    assert (levels("rename_tools"), levels("deprecate_tool")) == ([2, 3], [1, 2, 3])
    assert levels("format_shift") == [1]
    assert {name: action for name, action in actions(result).items() if action != "held"} == {
        "rename_tools": "raised",
        "format_shift": "added",
        "typos": "left out",
    }


@pytest.mark.parametrize(
    ("found", "reason"),
    [
        (evaluated(0.1, rename_tools=0.1, typos=0), "fails the clean tasks too"),
        (evaluated(tasks=5, rename_tools=0.9, typos=0), "from 5 tasks"),
        (evaluated(0.85, rename_tools=0.8), "gap 0.05 is not under 0.05"),
        (
            evaluated(rename_tools=0.9, opaque={"success": 0.3, "transform": "rename_tools"}),
            "gap 0.6 in 'opaque'",
        ),
        (evaluated(), "not evaluated"),
    ],
)
def test_what_shows_no_robustness_changes_nothing(found, reason):
    result = next_recipe("paft", found)
    assert result.recipe == load_recipe("paft")
    assert reason in next(d.reason for d in result.decisions if d.transform == "rename_tools")


def test_false_refusals_hold_the_refusing_transforms():
    timid = {"success": 0.88, "false_refusals": 0.08}
    found = evaluated(fatal_error=1, missing_condition=0.2, transient_failure=timid)
    result = next_recipe(Recipe.only(["fatal_error", "transient_failure"]), found)
    assert actions(result)["fatal_error"] == "held"
    assert actions(result)["missing_condition"] == "left out"
    assert actions(result)["transient_failure"] == "raised"
    assert any("contrast_pairs" in remark for remark in result.remarks)


@pytest.mark.parametrize("name", ["uncertain_write", "stale_write"])
def test_a_write_is_compared_with_the_clean_write(name):
    result = next_recipe("paft", evaluated(clean_write=0.6, **{name: 0.6}))
    assert actions(result)[name] == "raised"
    assert not any("clean_write" in remark for remark in result.remarks)


def test_a_successor_brings_spare_tools():
    result = next_recipe("noisy-agent", evaluated(deprecate_tool=0.2))
    assert actions(result)["deprecate_tool"] == actions(result)["spare_tools"] == "added"


def test_at_the_cap_only_a_mastered_transform_makes_room():
    old = Recipe.only(["typos", "rename_tools"]).with_alpha(0.5)
    result = next_recipe(old, evaluated(typos=0.9, rename_tools=0.3, format_shift=0.3))
    expected = {"typos": 0.24, "rename_tools": 0.25, "format_shift": 0.01}
    assert shares(result.recipe) == pytest.approx(expected)
    assert actions(result)["typos"] == "traded"
    stuck = next_recipe(old, evaluated(typos=0.3, format_shift=0.3))
    assert stuck.recipe == old
    assert "no room" in stuck.decisions[-1].reason


@pytest.mark.parametrize("shape", SHAPES)
def test_any_shape_keeps_its_held_transforms_over_many_rounds(shape):
    for seed in range(4):
        recipe, rng = SHAPES[shape], Random(seed)
        for _ in range(5):
            scores = {name: rng.choice([0.9, 0.4]) for name in rng.sample(list(BUILT_IN), 10)}
            result = next_recipe(recipe, evaluated(**scores))
            new = Recipe.from_dict(tomllib.loads(round_toml(result)))
            assert new == result.recipe
            assert new.alpha <= max(0.5, recipe.alpha)
            before, after = RecipeEditor(recipe), RecipeEditor(new)
            for name, share in shares(recipe).items():
                if scores.get(name) != 0.9:
                    assert shares(new)[name] == pytest.approx(share, rel=1e-4)
                    assert after.levels(name) == before.levels(name)
            assert all(after.fitting(stage.level) for stage in new.stages)
            recipe = new


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape not in ("off", "never")])
def test_rounds_converge_at_the_caps(shape):
    recipe, perfect = SHAPES[shape], evaluated(**dict.fromkeys(BUILT_IN, 0.9))
    for _ in range(5):
        recipe = next_recipe(recipe, perfect).recipe
    assert next_recipe(recipe, perfect).recipe == recipe
    assert recipe.alpha == max(0.5, SHAPES[shape].alpha)
    assert all(RecipeEditor(recipe).levels(name) == [3] for name in shares(recipe))
    assert all(stage.alpha <= 0.5 and stage.level == 3 for stage in recipe.stages)


def test_a_transform_of_your_own_keeps_its_options(monkeypatch):
    monkeypatch.setitem(sys.modules, "own", sys.modules[__name__])
    step = {"transform": "own:Shouting", "marks": 5, "level": 1}
    old = Recipe.from_dict({"steps": {"sequence": [step, "typos"]}})
    new = next_recipe(old, evaluated(shouting=0.9)).recipe
    assert new.steps["one_of"][1] == step | {"level": 2, "weight": 0.5}


def run(tmp_path, conditions, *flags, recipe="paft", output="next.toml"):
    (tmp_path / "found.json").write_text(json.dumps({"conditions": conditions}))
    files = [str(tmp_path / "found.json"), "--output", str(tmp_path / output)]
    return main(["curriculum", str(recipe), *files, *flags])


def test_the_file_needs_no_other_and_keeps_every_setting(tmp_path, capsys):
    (tmp_path / "words.toml").write_text('[en."error.timeout"]\ntrain.ours = ["{tool} 超时"]')
    (tmp_path / "nouns.toml").write_text('nouns.tenant = { train = ["workspace"] }')
    (tmp_path / "old.toml").write_text(
        'wording = "words.toml"\nlexicon = "nouns.toml"\ncontrast_pairs = 0.1\nmax_refusals = 0\n'
        'tools.protect = ["think"]\nsteps.transform = "typos"'
    )
    by_hand = {"clean": {"success": 0.9}, "typos": {"success": 0.9}}
    assert run(tmp_path, by_hand, recipe=tmp_path / "old.toml", output="new/next.toml") == 0
    written = tmp_path / "new" / "next.toml"
    old, new = load_recipe(tmp_path / "old.toml"), load_recipe(written)
    assert new.to_dict() == old.to_dict() | {"alpha": 0.45, "steps": new.steps}
    for text in (capsys.readouterr().out, written.read_text(encoding="utf-8")):
        assert "share 30.0% to 45.0%" in text
        assert "sample size is unknown" in text


def test_the_file_gives_a_step_a_line():
    steps = [
        {"transform": "fatal_error", "weight": 22, "after_retries": 0.45},
        "rewrite_descriptions",
    ]
    text = round_toml(next_recipe(Recipe(steps={"one_of": steps}), evaluated(typos=0.3)))
    lines = [line.strip() for line in text.splitlines()]
    assert '{ transform = "fatal_error", weight = 22, after_retries = 0.45 },' in lines
    assert '"rewrite_descriptions",' in lines


def test_the_evaluation_cannot_inject_anything(tmp_path, capsys):
    name = "x\nalpha = 1\r[tools]\x1b[2J\x7f\u202e"
    conditions = {
        "clean": {"success": 0.9},
        name: {"success": 0.2, "transform": "rename_tools", "false_refusals": 0.5},
        name + "2": {"success": 0.2, "transform": "this:Zen"},
    }
    assert run(tmp_path, conditions) == 0
    assert load_recipe(tmp_path / "next.toml") == load_recipe("paft")
    assert "this" not in sys.modules
    for text in (capsys.readouterr().out, (tmp_path / "next.toml").read_bytes().decode()):
        assert text.replace("\n", "").isprintable()


def test_mistakes_are_usage_errors_and_lose_nothing(tmp_path, capsys):
    clean = {"clean": {"success": 0.9}}
    (tmp_path / "next.toml").write_text("mine")
    for status, message in [
        (lambda: run(tmp_path, clean), "--overwrite replaces it"),
        (lambda: run(tmp_path, {"typos": {"success": 1}}, "--overwrite"), "no 'clean' condition"),
        (lambda: run(tmp_path, clean, "--overwrite", "--threshold", "5"), "threshold is 5"),
        (lambda: run(tmp_path, clean, "--overwrite", output="found.json"), "evaluation itself"),
        (lambda: run(tmp_path, clean, "--overwrite", output="."), "is a folder"),
    ]:
        assert status() == 2
        assert message in capsys.readouterr().err
    assert (tmp_path / "next.toml").read_text() == "mine"
    assert run(tmp_path, clean, "--overwrite") == 0


def test_an_evaluation_under_an_unexpanded_tilde_is_not_overwritten(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path))
    found = json.dumps({"conditions": {"clean": {"success": 0.9}}})
    (tmp_path / "found.json").write_text(found)
    assert main(["curriculum", "paft", "~/found.json", "-o", "~/found.json", "--overwrite"]) == 2
    assert "evaluation itself" in capsys.readouterr().err
    assert (tmp_path / "found.json").read_text() == found
