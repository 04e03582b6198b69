"""`--runner dataflow`, with no service: its checks, Beam's dry run, and that run's graph."""

import json
import shutil
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from perturb.pipeline.beam.runners.dataflow import Dataflow
from perturb.schemas.errors import UsageError
from tests.pipeline.beam.scale.conftest import new_machine
from tests.pipeline.beam.scale.servers import start_gcs
from tests.pipeline.beam.scale.support import PERTURB, unnamed
from tests.pipeline.support import files_of, jsonl, tool, with_call

try:
    HAS_EXTRA = bool(find_spec("google.cloud.dataflow_v1beta3"))
except ModuleNotFoundError:
    HAS_EXTRA = False
pytestmark = pytest.mark.skipif(not HAS_EXTRA, reason="needs the dataflow extra")

STAND_IN = sys.executable, Path(__file__).with_name("dataflow_stand_in.py")
PYTHON = f"3.{sys.version_info.minor}"
# With all of these, Beam has nothing to look up.
BEAM = (
    *("--no_auth", "--project=example-project", "--region=us-central1"),
    *("--temp_location=gs://example-bucket/tmp", "--sdk_location=container"),
    f"--sdk_container_image=example/perturb:python{PYTHON}-beam{version('apache-beam')}",
)
PLUGIN = """
from perturb.transforms.registry import BUILT_IN

class Own(BUILT_IN["deprecate_tool"], frozen=True):
    name = "own"
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with new_machine(tmp_path_factory) as machine:
        yield start_gcs(machine, tmp_path_factory.mktemp("store"))


def test_what_is_missing_is_named_before_any_work(perturb, out):
    def refusal(*options):
        command = "build-dataset", "sample", "-o", out, "--runner", "dataflow", "--", *options
        return perturb(*command).only_error(2)

    names = "--project", "--region", "--temp_location", "--sdk_container_image"
    assert all(name in refusal() for name in names)
    message = refusal("--project=example-project", "--temp_location=/tmp")
    assert [name for name in names if name in message] == list(names[1:])
    assert "unknown Beam option --regoin" in refusal(*BEAM, "--regoin=x")
    assert "--num_workers" in refusal(*BEAM, "--num_workers=many")
    assert "workers cannot reach sample" in refusal(*BEAM)
    assert not out.exists()


def test_an_image_of_other_versions_is_refused_before_any_work(monkeypatch):
    def launch(image):
        return Dataflow(None, [*BEAM, f"--sdk_container_image={image}"])

    beam, constant = version("apache-beam"), f"{Dataflow.__module__}.IMAGE_VERSIONS"
    monkeypatch.setattr(constant, (PYTHON, beam))
    launch("example/perturb:1")
    with pytest.raises(UsageError, match=r"has Python 3\.9 and"):
        launch(f"apache/beam_python3.9_sdk:{beam}")
    with pytest.raises(UsageError, match=r"and Beam 2\.1\.0, so"):
        launch(f"example/perturb:python{PYTHON}-beam2.1.0")
    monkeypatch.setattr(constant, ("3.9", beam))
    with pytest.raises(
        UsageError, match=f"Dockerfile has Python 3.9 .* tag it python{PYTHON}-beam"
    ):
        launch("example/perturb:1")
    launch(f"example/perturb:python{PYTHON}-beam{beam}")
    monkeypatch.setenv("FLEX_TEMPLATE_PYTHON_PY_FILE", "launch.py")
    launch("example/perturb:1")


def test_dry_run_writes_nothing(machine, out):
    command = "build-dataset", "sample", "-o", out, "--runner", "dataflow"
    result = machine.start(*PERTURB, *command, "--", *BEAM, "--dry_run=True").result()
    assert (result.status, result.err) == (0, "") and "graph is valid" in result.out
    assert not out.exists()


@pytest.mark.parametrize("has_failed", [True, False])
def test_a_waiting_launcher_tells_a_failed_job_from_one_out_of_sight(
    perturb, monkeypatch, source, out, has_failed
):
    from apache_beam.runners.dataflow.dataflow_runner import DataflowRuntimeException

    def wait():
        said = "Traceback:\nperturb.schemas.errors.PerturbError: no luck [while running 'Build']"
        raise DataflowRuntimeException(said, None) if has_failed else OSError("no answer")

    job = SimpleNamespace(has_job=True, job_id=lambda: "job-1", wait_until_finish=wait)
    monkeypatch.setattr(Dataflow, "check", lambda *_: None)
    monkeypatch.setattr(Dataflow, "_pipeline", lambda *_: SimpleNamespace(run=lambda: job))
    result = perturb("build-dataset", source, "-o", out, "--runner", "dataflow", "--", *BEAM)
    told = (
        "Dataflow job job-1 failed: no luck"
        if has_failed
        else "lost sight of Dataflow job job-1: no answer"
    )
    assert (result.status, result.err) == (1, f"error: {told}\n")
    assert (out / ".perturb" / "claims").exists() != has_failed


@pytest.fixture
def submit(machine, store, tmp_path):
    """Submits from a folder that is then removed, and returns the process of the job."""

    def run(name, files, *flags):
        (home := tmp_path / "home").mkdir()
        for file, text in files.items():
            (home / file).write_text(text)
        hooks = machine.traps.environment["PYTHONPATH"]
        here = {"environment": store.environment | {"PYTHONPATH": f"{hooks}:{home}"}, "cwd": home}
        build = "build-dataset", f"{store.url}/{name}.jsonl", *flags
        local = files and machine.start(*PERTURB, *build, "-o", tmp_path / "local", **here)
        remote = "-o", f"{store.url}/{name}", "--runner", "dataflow", "--workers", 7, "--", *BEAM
        graph = tmp_path / "graph"
        result = machine.start(
            *STAND_IN, "submit", graph, *build, *remote, "--no_wait_until_finish", **here
        ).result()
        assert (result.status, result.err) == (0, "") and "Dataflow job job-1" in result.out
        options = json.loads(graph.with_suffix(".json").read_text())
        assert (options["max_num_workers"], options["region"]) == (7, "us-central1")
        assert not local or local.result().status == 0
        shutil.rmtree(home)
        left = store.files_of(name)
        assert "manifest.json" not in left
        assert json.loads(left[".perturb/claims/000001"])["life"] == "job"
        return machine.start(*STAND_IN, "run", graph, environment=store.environment)

    return run


def test_the_graph_finishes_the_folder_with_nothing_of_the_launchers(store, submit, tmp_path):
    store.put("good.jsonl", jsonl(with_call(n % 6, tools=None) for n in range(9)).encode())
    files = {
        "own.py": PLUGIN,
        "recipe.toml": 'alpha = 0.5\nsteps = { one_of = ["own:Own"] }\n',
        "tools.json": json.dumps([tool("get_order", order_id="string")]),
    }
    job = submit("good", files, "--recipe", "recipe.toml", "--tools", "tools.json", "--dedup")
    assert job.result().status == 0, job.result().err
    built = store.files_of("good")
    manifest = json.loads(built["manifest.json"])
    assert manifest["transforms"]["own"]["rows"] == 3
    assert manifest["repairs"] == {"tools_supplied": 6}
    assert unnamed(built) == unnamed(files_of(tmp_path / "local"))


def test_a_failure_inside_the_graph_fails_the_job(store, submit):
    store.put("bad.jsonl", jsonl([with_call(1), 7]).encode())
    result = submit("bad", {}, "--only", "deprecate_tool", "--strict").result()
    assert result.status == 1 and "--strict met 1 rejected record" in result.err
    assert not any(name.startswith(("manifest", "data/")) for name in store.files_of("bad"))
