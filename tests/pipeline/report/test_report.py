"""`perturb report`: its figures, its warnings and its limits."""

import re
import shutil
import sys
from collections import Counter

import pytest

from perturb.pipeline import build_dataset, open_dataset, report_dataset
from perturb.pipeline.report import run as report_run
from perturb.pipeline.report import survey
from perturb.pipeline.report.charts import length_columns
from perturb.pipeline.storage import Folder
from perturb.transforms import Recipe
from tests.pipeline.support import rows_of, with_call, write_jsonl


@pytest.fixture
def warnings_of(tmp_path):
    def warnings(**options):
        source = write_jsonl(tmp_path / "a.jsonl", map(with_call, range(100)))
        build_dataset(source, tmp_path / "out", test_size=0, overwrite=True, **options)
        found = report_dataset(tmp_path / "out", tmp_path / "report.html")
        return {hazard.kind: f"{hazard.title}. {hazard.advice}" for hazard in found}

    return warnings


def test_the_default_recipe_does_no_harm(built, tmp_path):
    found = report_dataset(built, tmp_path / "report.html")
    kinds = {hazard.kind for hazard in found if not re.search("--copies|--group-by", hazard.advice)}
    assert kinds <= {"never_fired"}  # a rare one, in so few rows


def test_too_many_refusals(warnings_of):
    assert "30.0% of the rows" in warnings_of(only="fatal_error", alpha=0.3)["refusals"]
    assert "refusals" not in warnings_of(only="fatal_error", alpha=0.1)


def test_repeated_wording(warnings_of):
    steps = {"transform": "fatal_error", "level": 1}
    assert "repeated_wording" not in warnings_of(recipe=Recipe.from_dict({"steps": steps}), alpha=1)
    lines = {"ours": ["Sadly this is beyond me today. I cannot {action}: {reason}."]}
    banks = {
        "en": {
            "refuse.fatal": {"train": lines, "test": {"theirs": ["I cannot {action}: {reason}."]}}
        }
    }
    settings = {"steps": steps, "wording": banks, "language": {"own_wording_only": True}}
    warning = warnings_of(recipe=Recipe.from_dict(settings), alpha=1)["repeated_wording"]
    assert "Sadly this is beyond me today" in warning and "fatal_error" in warning


def test_a_transform_that_never_fired(warnings_of):
    warning = warnings_of(only="rename_tools,deprecate_value")["never_fired"]
    assert warning.startswith("deprecate_value never fired") and "no call holds a code" in warning
    unwanted = {"one_of": ["rename_tools", {"transform": "deprecate_value", "weight": 0}]}
    assert "never_fired" not in warnings_of(recipe=Recipe.from_dict({"steps": unwanted}))
    assert "never_fired" not in warnings_of(only="deprecate_value", alpha=0)


def test_the_builds_warnings_are_passed_on(warnings_of):
    assert "Too few rows are eligible" in warnings_of(only="deprecate_value")["build"]
    assert "build" not in warnings_of(only="rename_tools")


def test_the_figures_are_those_of_the_rows(built):
    found = survey.Survey(open_dataset(built).manifest, 2, None)
    found.read(Folder(built), None)
    rows = [row.trajectory for row in rows_of(built)]
    labels = [label for row in rows for label in row.perturbations]
    assert found.levels == Counter(label.level for label in labels)
    assert found.positions.total() == sum(label.position is not None for label in labels)
    columns = length_columns(found)
    assert sum(column.total for column in columns) == len(rows)
    assert sum(column.marked for column in columns) == sum(bool(r.perturbations) for r in rows)
    assert {label.name for row in found.sampled for label in row.labels} == {p.name for p in labels}


def test_a_moved_dataset_gives_the_same_page(tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", [*map(with_call, range(20)), {"x": 1}])
    build_dataset(source, tmp_path / "out")
    report_dataset(tmp_path / "out", tmp_path / "before.html")
    source.unlink()
    shutil.rmtree(tmp_path / "out" / "rejected")
    report_dataset(shutil.move(tmp_path / "out", tmp_path / "far" / "out"), tmp_path / "after.html")
    html = (tmp_path / "after.html").read_text()
    assert html == (tmp_path / "before.html").read_text()
    assert "a.jsonl:21" in html and str(tmp_path) not in html


def test_the_size_is_capped_without_losing_a_transform(built, tmp_path, monkeypatch):
    monkeypatch.setattr(report_run, "_MOST_BYTES_OF_ROWS", 200_000)
    report_dataset(built, tmp_path / "report.html", samples=100)
    html = (tmp_path / "report.html").read_text()
    assert len(html.encode()) < 270_000
    offered = set(re.findall(r'<option value="(\w+)"', html))
    used = {name for name, counts in open_dataset(built).manifest.transforms.items() if counts.rows}
    assert offered == {*used, "clean"}


def test_only_a_report_is_replaced_unasked(built, tmp_path, perturb):
    file = tmp_path / "notes.html"
    file.write_text("mine")
    assert "--overwrite" in perturb("report", built, "-o", file).only_error(2)
    assert file.read_text() == "mine"
    assert perturb("report", built, "-o", file, "--overwrite", "--samples", 0).status == 0
    assert perturb("report", built, "-o", file, "--samples", 0).out.startswith(f"Wrote {file}")
    assert "is a folder" in perturb("report", built, "-o", tmp_path).only_error(2)


@pytest.mark.parametrize(
    "flags", [("--max-length", 9), ("--samples", -1), ("--chat-template", "x")]
)
def test_wrong_usage(built, tmp_path, perturb, flags):
    assert flags[0] in perturb("report", built, "-o", tmp_path / "r.html", *flags).only_error(2)


def test_a_missing_library_is_named(built, tmp_path, perturb, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    result = perturb("report", built, "-o", tmp_path / "r.html", "--tokenizer", tmp_path)
    assert "extra `tokenizer`" in result.only_error(1)
