"""Each fault really happens, and ends in one line, no dataset and no stray process."""

import gzip
import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from perturb.pipeline import build_dataset
from tests.pipeline.beam.scale.support import (
    PERTURB,
    finished_shards,
    identities,
    records,
    wait_for,
)
from tests.pipeline.support import files_of, jsonl, with_call, write_jsonl

LATER_UNITS = r"-0000[23]-000\.parquet"


@pytest.fixture
def build(machine, source, out):
    def start(*flags, inputs=source, **options):
        command = "build-dataset", inputs, "-o", out, "--workers", 2, *flags
        return machine.start(*PERTURB, *command, **options)

    return start


@pytest.fixture
def last_words(out, load):
    def check(launcher, status=1):
        message = launcher.result().only_error(status)
        assert launcher.builders() == []
        wait_for(lambda: not launcher.survivors(), "the trackers to exit")
        assert not (out / "manifest.json").exists() and not list(out.rglob("*.partial"))
        with pytest.raises(FileNotFoundError):
            load(out)
        return message

    return check


def test_dead_worker_stops_the_other_and_the_build_resumes(
    machine, build, last_words, source, out, undisturbed
):
    machine.traps.lay("both", "hold", "os.rename", LATER_UNITS, times=2)
    launcher = build()
    os.kill(machine.traps.wait("both", 2)[0], signal.SIGKILL)
    message = last_words(launcher)
    assert "a worker was killed" in message and "2 of 6 units are done" in message

    finished = finished_shards(out)
    build_dataset(source, out)
    assert finished.items() < identities(out).items() and files_of(out) == undisturbed()


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c(machine, build, last_words, source, out, undisturbed, workers):
    machine.traps.lay("all", "hold", "os.rename", LATER_UNITS, times=workers)
    # A test runner in the background may ignore the signal, and would pass that on.
    launcher = build(
        "--workers", workers, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    machine.traps.wait("all", workers)
    os.killpg(launcher.pid, signal.SIGINT)  # as a terminal does
    assert last_words(launcher, 130) == "error: interrupted\n"

    finished = finished_shards(out)
    build_dataset(source, out)
    assert finished and finished.items() < identities(out).items()
    assert files_of(out) == undisturbed()


def test_vanished_input(machine, build, last_words, tmp_path):
    for name in "abcdef":
        write_jsonl(tmp_path / "in" / f"{name}.jsonl", records(12))
    machine.traps.lay("first", "hold", "os.rename", r"\.parquet", times=2)
    launcher = build(inputs=tmp_path / "in")
    machine.traps.wait("first", 2)
    (tmp_path / "in" / "e.jsonl").unlink()
    machine.traps.free("first")
    assert "e.jsonl vanished during the build" in last_words(launcher)


def test_input_edited_in_place(machine, build, last_words, source):
    machine.traps.lay("first", "hold", "os.rename", r"\.parquet", times=2)
    launcher = build()
    machine.traps.wait("first", 2)
    source.write_text(source.read_text().replace("shipped", "shopped"))
    machine.traps.free("first")
    assert "in.jsonl changed during the build" in last_words(launcher)


def test_truncated_gzip(build, last_words, tmp_path, out):
    # Long enough that the cut lies beyond what is read to tell the format.
    whole = gzip.compress(jsonl(map(with_call, range(2000))).encode())
    (cut := tmp_path / "cut.jsonl.gz").write_bytes(whole[:-500])
    message = last_words(build(inputs=cut))
    assert "cannot read cut.jsonl.gz: the gzip data is damaged or cut short" in message
    assert not out.exists()


def test_file_size_limit_during_overwrite_leaves_the_previous_dataset(build, source, out):
    build_dataset(source, out)
    before = files_of(out)
    write_jsonl(source, [with_call(0, noise=os.urandom(100_000).hex()), with_call(1)])

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    launcher = build("--overwrite", "--workers", 1, preexec_fn=limit)
    assert "cannot write the output: File too large" in launcher.result().only_error(1)
    assert launcher.survivors() == [] and files_of(out) == before


def test_full_disk(machine, last_words, source, out, tmp_path, undisturbed):
    """The disk is a tmpfs that only the build sees. What it held is copied out at the end."""
    (disk := tmp_path / "disk").mkdir()
    private = "unshare", "--map-root-user", "--mount", "sh", "-c"
    mount = f"mount -t tmpfs -o size=96k tmpfs {disk}"
    if not shutil.which("unshare") or subprocess.run([*private, mount]).returncode:
        pytest.skip("cannot mount a tmpfs")
    script = f'{mount}; "$@"; status=$?; cp -r {disk}/out {out}; exit $status'
    command = *PERTURB, "build-dataset", source, "-o", disk / "out", "--workers", 2
    message = last_words(machine.start(*private, script, "sh", *command))
    assert "No space left on device" in message and "the same command resumes" in message

    finished = finished_shards(out)
    build_dataset(source, out)
    assert finished.items() < identities(out).items() and files_of(out) == undisturbed()


def test_second_build_into_a_folder_is_refused(machine, build, perturb, source, out, undisturbed):
    machine.traps.lay("busy", "hold", "os.rename", LATER_UNITS)
    first = build()
    machine.traps.wait("busy")
    message = perturb("build-dataset", source, "-o", out, "--seed", 1, "--overwrite").only_error(1)
    assert "another build is writing" in message and f"process {first.pid}" in message
    machine.traps.free("busy")
    assert first.result().status == 0 and files_of(out) == undisturbed()


def test_script_without_a_main_guard_runs_once(machine, source, out, tmp_path):
    (tmp_path / "random.py").write_text("raise SystemExit('a file in the working folder ran')")
    (script := tmp_path / "scripts" / "build.py").parent.mkdir()
    script.write_text(
        "from perturb.pipeline import build_dataset\n"
        "from perturb.pipeline.building.planning import index\n"
        "index._SMALLEST_UNIT_BYTES = 6000\n"
        "print('started')\n"
        f"print(build_dataset({str(source)!r}, {str(out)!r}, workers=2, alpha=0).counts.read)\n"
    )
    result = machine.start(sys.executable, script, cwd=tmp_path).result()
    assert (result.status, result.out, result.err) == (0, "started\n66\n", "")
