"""The `Dockerfile` and its template metadata agree with the project. No image is built."""

import json
import re
import shutil
import subprocess
import tomllib

import pytest
from packaging.specifiers import SpecifierSet

from perturb.pipeline import cli
from perturb.pipeline.beam.runners.dataflow import IMAGE_VERSIONS
from perturb.pipeline.cli import flex_template
from tests.corpora import ROOT

DOCKERFILE = (ROOT / "Dockerfile").read_text()
LOCK = tomllib.loads((ROOT / "uv.lock").read_text())
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_beam_is_the_locked_release():
    locked = [one["version"] for one in LOCK["package"] if one["name"] == "apache-beam"]
    assert re.findall(r"^FROM apache/beam_\S+:(\S+)", DOCKERFILE, re.MULTILINE) == locked


def test_the_launcher_knows_the_versions_of_the_image():
    assert re.findall(r"^FROM apache/beam_python(\S+)_sdk:(\S+)", DOCKERFILE, re.M) == [
        IMAGE_VERSIONS
    ]
    assert "FLEX_TEMPLATE_PYTHON_PY_FILE=" in DOCKERFILE


def test_every_stage_has_one_python_that_the_lock_supports():
    images = re.findall(r"^FROM (\S+)", DOCKERFILE, re.MULTILINE)
    [minor] = {re.search(r"python:?3\.?(\d+)", image)[1] for image in images}
    assert f"3.{minor}" in SpecifierSet(LOCK["requires-python"])


def test_packages_come_from_the_lock_and_the_context_holds_the_wheel():
    assert re.search(r"uv export [^&]*--locked", DOCKERFILE)
    assert all("--no-deps" in step for step in re.findall(r"uv pip install[^&]*", DOCKERFILE))
    extras = set(re.findall(r"--extra (\w+)", DOCKERFILE))
    assert "dataflow" in extras and extras <= PROJECT["project"]["optional-dependencies"].keys()
    let_in = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert set(PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"]) <= set(let_in)


@pytest.mark.skipif(not shutil.which("hadolint"), reason="needs hadolint")
def test_lint():
    done = subprocess.run(["hadolint", ROOT / "Dockerfile"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_launcher_takes_every_parameter_of_the_template(monkeypatch):
    values = {
        "inputs": "gs://b/one 'gs://b/two words'",
        "output": "gs://b/out",
        "flags": "--alpha 0.5 --dedup",
        "sdk_container_image": "image:1",
    }
    parameters = json.loads((ROOT / ".dataflow" / "metadata.json").read_text())["parameters"]
    given = [f"--{one['name']}={values[one['name']]}" for one in parameters]
    monkeypatch.setattr(cli, "main", lambda arguments: arguments)
    assert flex_template.main([*given, "--runner=DataflowRunner"]) == [
        *("build-dataset", "gs://b/one", "gs://b/two words", "--output", "gs://b/out"),
        *("--alpha", "0.5", "--dedup", "--runner", "dataflow"),
        *("--", "--sdk_container_image=image:1", "--runner=DataflowRunner"),
    ]
    assert f"import {flex_template.__name__} " in DOCKERFILE
