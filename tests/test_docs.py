"""The examples in the docs are run as they stand."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from importlib import import_module

import pytest

from perturb.pipeline import PythonTools, add_noise, open_dataset
from perturb.pipeline.live.conditions.catalogue import LIVE_CONDITIONS
from perturb.pipeline.live.environment import Condition
from perturb.transforms import Recipe, load_recipe
from tests.benchmarks import commands, examples
from tests.commands import run
from tests.corpora import ROOT
from tests.pages import API, PAGES, QUICK_START, README, blocks_in, commands_in, prose_of

RECIPES = (ROOT / "docs" / "guides" / "recipes.md").read_text(encoding="utf-8")


def write_named_blocks(folder):
    for block in re.findall(r"```\w+\n(# \S+\n.*?)```", RECIPES, re.DOTALL):
        (folder / block.split()[1]).write_text(block)


def perturb(*arguments, folder):
    code = "from perturb.pipeline.cli import main; main()"
    environment = os.environ | {"PYTHONPATH": str(folder)}
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_recipes_load(tmp_path):
    first = re.search(r"```toml\n(.*?)```", RECIPES, re.DOTALL)[1]
    assert Recipe.from_dict(tomllib.loads(first)).alpha == 0.4
    write_named_blocks(tmp_path)
    assert "refuse.fatal" in load_recipe(tmp_path / "recipe.toml").wording["en"]


def test_the_example_transform_builds_a_dataset(tmp_path):
    write_named_blocks(tmp_path)
    perturb("build-dataset", "sample", "--recipe", "shouting.toml", "-o", "out", folder=tmp_path)
    rows = [row.trajectory for row in open_dataset(tmp_path / "out").rows("train") if row.original]
    assert len(rows) > 80
    assert all(row.messages[row.perturbations[0].position].content.endswith("!!!") for row in rows)


def test_an_entry_point_gives_it_a_short_name(tmp_path):
    write_named_blocks(tmp_path)
    installed = tmp_path / "shouting-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Metadata-Version: 2.1\nName: shouting\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(
        "[perturb.transforms]\nshouting = shouting:Shouting"
    )
    assert "exclamation" in perturb("transforms", folder=tmp_path)
    perturb("build-dataset", "sample", "--only", "shouting", "-o", "out", folder=tmp_path)
    assert open_dataset(tmp_path / "out").manifest.transforms["shouting"].rows > 80


@pytest.mark.parametrize("calls", [1, 2])
def test_the_example_condition_passes_only_an_agent_that_calls_again(calls, monkeypatch):
    def get_weather() -> str:
        return "sunny"

    (example,) = blocks_in(ROOT / "docs" / "maintaining.md", "python")
    exec(example, names := {"Condition": Condition})
    monkeypatch.setitem(LIVE_CONDITIONS, "busy", lambda setup: names["Busy"](setup.environment))
    task = add_noise(PythonTools("How is the weather?", [get_weather], lambda _: True), "busy")
    for _ in range(calls):
        task.call("get_weather", {})
    assert task.succeeded("The weather is sunny.") == (calls == 2)


def test_the_page_of_examples_is_current():
    stored = examples.PAGE.read_text(encoding="utf-8")
    assert stored == examples.page(), "run python -m tests.benchmarks.examples"


def test_the_page_of_commands_is_current():
    stored = commands.PAGE.read_text(encoding="utf-8")
    assert stored == commands.page(), "run python -m tests.benchmarks.commands"


def test_the_page_of_commands_has_every_flag_of_the_help():
    sections = re.findall(r"^## `(\S+)`\n([^#]*)", prose_of(commands.PAGE), re.MULTILINE)
    listed = re.findall(r"^  (\S+)", run("--help").partition("Commands:")[2], re.MULTILINE)
    assert [name for name, _ in sections] == listed != []
    for name, section in sections:
        flags = re.findall(r"^  (?:-\w, )?(--[\w-]+)", run(name, "--help"), re.MULTILINE)
        assert [*re.findall(r"^\| `(?:-\w, )?(--[\w-]+)", section, re.MULTILINE), "--help"] == flags


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_in(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for target, anchor in links_in(page):
            assert target.exists(), f"{page.name}: {target}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: #{anchor}"


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {target for target, _ in links_in(README)} == {README}


def test_the_files_that_the_pages_name_exist():
    for page in PAGES:
        paths = r"(?<=[` ])(?:pipeline|schemas|transforms|tests|data)/[\w/.-]*(?=`)"
        for path in re.findall(paths, prose_of(page)):
            assert (ROOT / path).exists(), f"{page.name}: {path}"


def test_the_pages_that_the_source_names_exist():
    for folder in ("pipeline", "schemas", "transforms"):
        for file in (ROOT / folder).rglob("*.py"):
            for path in re.findall(r"docs/[\w/-]+\.md", file.read_text(encoding="utf-8")):
                assert (ROOT / path).exists(), f"{file}: {path}"


def test_the_commands_use_only_flags_that_exist():
    for page in PAGES:
        for command in commands_in(page):
            _, name, *words = shlex.split(command.split(" -- ")[0], comments=True)
            known = re.findall(r"--[\w-]+", run(name, "--help"))
            assert {word for word in words if word.startswith("--")} <= set(known), command


def test_ci_runs_the_readmes_test_command():
    (command,) = (block for block in blocks_in(README, "sh") if "pytest" in block)
    assert (ROOT / ".ci" / "run").read_text(encoding="utf-8").endswith(command)


def test_the_quick_start_builds_a_dataset_that_loads(tmp_path, monkeypatch, capsys):
    """Its later steps need the `train` extra, and are in tests/pipeline/train/test_examples.py."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    for command in commands_in(QUICK_START):
        if command.startswith("perturb train"):
            break
        run(*shlex.split(command.replace("--tasks 2400", "--tasks 40"))[1:])
    (example,) = blocks_in(QUICK_START, "python")
    exec(example, {})
    assert "tool_calls" in capsys.readouterr().out
    assert (tmp_path / "report.html").exists()


@pytest.mark.parametrize("package", ["pipeline", "schemas", "transforms"])
def test_the_api_page_has_every_public_name(package):
    described = set(re.findall(r"`(\w+)[`(]", prose_of(API)))
    assert {*import_module(f"perturb.{package}").__all__, "check_row"} <= described


def test_the_examples_of_the_api_page_run_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in blocks_in(API, "python"):
        exec(example, names)
    assert names["manifest"].counts.perturbed > 100
    assert names["evaluation"].conditions["rename_tools"].success == 1
    assert names["draw"].trajectory.perturbations
