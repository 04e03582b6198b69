"""Runs the graph in this process, and its heavy steps in workers that cannot outlive it.

Beam's own worker processes take seconds to start, listen on every interface, get fixed shares of
the units, and leave the launcher waiting for ever when one dies. The standard library's would run
a user's script again unless it has a `__main__` guard. So they are loky's.
"""

import gc
import os
import signal
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from importlib import import_module
from multiprocessing import Pipe, resource_tracker
from multiprocessing.connection import Connection
from typing import Any

import loky
from loky.backend import resource_tracker as loky_tracker

from perturb.pipeline.beam.runners.base import Runner, unwrapping
from perturb.pipeline.building.planning.index import Unit
from perturb.pipeline.building.planning.shares import Pool
from perturb.pipeline.building.start import Build
from perturb.pipeline.building.unit import OBJECTS_BETWEEN_COLLECTIONS
from perturb.pipeline.inputs.files import MB
from perturb.pipeline.quiet import quiet_logger
from perturb.schemas.errors import PerturbError

_BYTES_WORTH_A_PROCESS = 12 * MB
# Beam pickles its steps even within one process, so they refer to a pool by name.
_POOLS: dict[str, Executor] = {}
# Or a file in the working folder, such as random.py, would hide the module of that name.
_SAFE_PATH = "PYTHONSAFEPATH"
# loky would take the libraries that a worker imports for a leak, and restart it with a warning.
_WORKERS_ENVIRONMENT = {
    _SAFE_PATH: "1",
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
    "PERTURB_OWN_PROCESS": "1",
}


class Local(Runner):
    def __init__(self, workers: int | None) -> None:
        self._workers, self._open = workers, ExitStack()
        self._pool: Pool | None = None

    def start_pool(self, units: Sequence[Unit], copies: int) -> Pool | None:
        count = min(self._workers or _worthwhile_workers(units, copies), len(units))
        if count > 1 and not self._pool:
            self._pool = self._open.enter_context(_worker_pool(count))
        return self._pool

    def close(self) -> None:
        self._open.close()

    def run(self, build: Build) -> None:
        with quiet_logger("apache_beam"), unwrapping(), closing(self):
            pool = self.start_pool(build.plan.units, build.plan.settings.options.copies)
            # Beam is slow to import. By now mistakes are answered, and the workers are starting.
            import apache_beam as beam
            from apache_beam.options.pipeline_options import PipelineOptions
            from apache_beam.runners.portability.fn_api_runner import FnApiRunner

            from perturb.pipeline.beam.graph import run_plan

            # Beam's default runner would try to download Prism.
            pipeline = beam.Pipeline(FnApiRunner(), PipelineOptions([], save_main_session=False))
            run_plan(pipeline, build, pool)
            pipeline.run()


def _worthwhile_workers(units: Sequence[Unit], copies: int) -> int:
    size = sum(unit.size for unit in units) * copies
    return max(min(int(loky.cpu_count()), size // _BYTES_WORTH_A_PROCESS), 1)


@contextmanager
def _worker_pool(count: int) -> Iterator[Pool]:
    """A function that maps over new processes."""
    name, (lifeline, launchers_end) = uuid.uuid4().hex, Pipe(duplex=False)
    _start_trackers()
    with lifeline, launchers_end:
        _POOLS[name] = pool = loky.ProcessPoolExecutor(
            count, initializer=_set_up_worker, initargs=(lifeline,), env=_WORKERS_ENVIRONMENT
        )
        try:
            _start(pool)
            yield partial(_map, name)
        finally:
            del _POOLS[name]
            pool.shutdown(kill_workers=True)


def _map(pool: str, items: list[Any], function: Callable[..., Any], *rest: Any) -> list[Any]:
    """The results in any order. The first failure ends the wait."""
    try:
        calls = [_POOLS[pool].submit(function, item, *rest) for item in items]
        with quiet_logger("apache_beam"):  # the graph will need it, and we would only be waiting
            import_module("apache_beam.runners.portability.fn_api_runner")
        return [call.result() for call in as_completed(calls)]
    except loky.BrokenProcessPool as error:
        message = "a worker died"
        if "SIGKILL" in str(error):  # loky gives the exit status only in its message
            message = "a worker was killed (SIGKILL), perhaps for lack of memory"
        raise PerturbError(f"{message}; fewer --workers need less memory") from None


def _start_trackers() -> None:
    """loky's two helper processes. Started later, they would lift the signal mask of `_start`."""
    was_set = _SAFE_PATH in os.environ
    os.environ.setdefault(_SAFE_PATH, "1")
    resource_tracker.ensure_running()
    loky_tracker.ensure_running()
    if not was_set:
        del os.environ[_SAFE_PATH]


def _start(pool: Executor) -> None:
    # Ctrl-C reaches every process of the terminal. The workers inherit this mask and miss it.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        pool.submit(int)  # the first task starts them all
    except OSError as error:
        raise PerturbError(f"cannot start the workers: {error.strerror}") from None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _set_up_worker(lifeline: Connection) -> None:
    def exit_with_launcher() -> None:
        lifeline.poll(None)  # the kernel closes the launcher's end, however the launcher dies
        os._exit(1)

    threading.Thread(target=exit_with_launcher, daemon=True).start()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
