"""Times a command from start to exit, and watches its memory."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from tests.corpora import ROOT

PERTURB = [sys.executable, "-c", "from perturb.pipeline.cli import main; main()"]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    largest_process_mb: float


def measure(command, variables=None):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    environment |= variables or {}
    started, largest, cpu = time.perf_counter(), 0, {}
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(
            [*map(str, command)], cwd=ROOT, env=environment, stdout=log, stderr=log
        )
        while True:
            with suppress(psutil.Error):
                for member in (process, *process.children(recursive=True)):
                    largest = max(largest, member.memory_info().rss)
                    cpu[member.pid] = sum(member.cpu_times()[:2])
            with suppress(psutil.TimeoutExpired):
                status = process.wait(0.1)
                break
        if status:
            log.seek(0)
            raise subprocess.SubprocessError(log.read().decode()[-3000:])
    return Cost(time.perf_counter() - started, sum(cpu.values()), largest / 1e6)


def build(source, output, *options):
    return measure([*PERTURB, "build-dataset", source, "-o", output, "--workers", 2, *options])
