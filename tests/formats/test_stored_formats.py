"""What a release stored must open in every later one. Never rebuild these files.

Those named `1` are what commit 10581f8 read, and it had no faults files. Those named `6c89101` are
that commit's: it built the dataset and the evaluation from the bundled sample and the TOML files.
"""

from collections import Counter
from pathlib import Path

import pytest

from perturb.pipeline import (
    build_dataset,
    export_dataset,
    next_recipe,
    open_dataset,
    read_evaluation,
    report_dataset,
    validate_dataset,
)
from perturb.transforms import Recipe, load_recipe
from perturb.transforms.recipe_files import faults_in
from tests.commands import run

HERE = Path(__file__).parent
FAULTS = HERE / "faults-6c89101.toml"
# By release, the rows of its dataset and how many are perturbed.
ROWS = {"1": (14, 7), "6c89101": (28, 17)}
each_release = pytest.mark.parametrize("release", ROWS)


@each_release
def test_the_dataset_opens_whole_and_is_valid(release):
    dataset = open_dataset(path := HERE / f"dataset-{release}")
    rows = list(dataset.rows())
    assert (len(rows), sum(row.original is not None for row in rows)) == ROWS[release]
    labelled = Counter(n for row in rows for n in {p.name for p in row.trajectory.perturbations})
    assert labelled == {name: c.rows for name, c in dataset.manifest.transforms.items() if c.rows}
    assert dataset.manifest.format_version == 1 and validate_dataset(path).ok


@each_release
def test_the_dataset_exports_has_a_report_and_is_an_input(release, tmp_path):
    path, (rows, _) = HERE / f"dataset-{release}", ROWS[release]
    assert export_dataset(path, tmp_path / "openai", format="openai").rows == rows
    report_dataset(path, tmp_path / "report.html", samples=rows)
    assert next(open_dataset(path).rows()).id in (tmp_path / "report.html").read_text("utf-8")
    assert build_dataset(path, tmp_path / "again", alpha=0).counts.written == rows


@pytest.mark.parametrize(("release", "expected"), [("1", (0.5, 2, 4)), ("6c89101", (0.6, 2, 7))])
def test_the_recipe_loads_from_its_file_and_from_the_manifest(release, expected):
    recipe = load_recipe(HERE / f"recipe-{release}.toml")
    assert recipe == Recipe.from_dict(open_dataset(HERE / f"dataset-{release}").manifest.recipe)
    assert (recipe.alpha, len(recipe.stages), len(recipe.transform_names)) == expected


def test_the_faults_file_loads_whole_and_its_errors_reach_the_rows(tmp_path):
    faults = faults_in([str(FAULTS)])
    reactions = [fault.reaction for fault in faults.fault]
    assert reactions == ["stop", "retry", "verify", "switch", "hand_off"]
    assert [(one.old, one.new) for one in faults.migration] == [("get_weather", "weather_get")]
    build_dataset("sample", tmp_path, faults=FAULTS, only="transient_failure")
    said = [m.content for row in open_dataset(tmp_path).rows() for m in row.trajectory.messages]
    assert any("is busy, and did not run" in text for text in said)


@pytest.mark.parametrize(("release", "recipe"), [("1", "noisy-agent"), ("6c89101", "paft-paper")])
def test_the_evaluation_loads_is_shown_and_drives_a_curriculum(release, recipe):
    evaluation = read_evaluation(path := HERE / f"evaluation-{release}.json")
    assert [scores.success for scores in evaluation.conditions.values()] == [1, 0]
    assert "100.0%" in run("evaluate", path)
    assert next_recipe(load_recipe(recipe), evaluation).recipe.alpha > 0.3
