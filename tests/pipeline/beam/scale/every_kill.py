"""Runs a command again and again, with a SIGKILL before its first change of a file, its second...

    python -m tests.pipeline.beam.scale.every_kill FOLDER TEMPLATE ARGUMENT...

Try N writes to FOLDER/N, which begins as a copy of TEMPLATE. The last try is not killed. Each is
a fork, as importing Beam would take most of the time.
"""

import itertools
import os
import shutil
import signal
import sys
from importlib import import_module
from pathlib import Path

from perturb.pipeline.building.planning import index
from perturb.pipeline.building.start import Build
from perturb.pipeline.cli import main
from perturb.pipeline.storage import Folder
from tests.pipeline.beam.scale.support import BLOCK_BYTES, UNIT_BYTES


def run_until(moment: int, output: Path, arguments: list[str]) -> None:
    changes, swept = itertools.count(), set()

    def audit(event: str, details: tuple[object, ...]) -> None:
        if event not in ("os.rename", "os.remove") or str(output) not in str(details[0]):
            return
        if (folder := Path(str(details[0])).parent).name in (
            "units",
            "dedup",
        ) and event == "os.remove":
            if folder in swept:  # with the plan gone, it is all one how much of this litter is left
                return
            swept.add(folder)
        if next(changes) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(audit)
    os._exit(main([*arguments, "--output", str(output)]))


if __name__ == "__main__":
    folder, template, *arguments = sys.argv[1:]
    index._SMALLEST_UNIT_BYTES, index.BLOCK_BYTES = UNIT_BYTES, BLOCK_BYTES
    for module in ("launch", "graph"):
        import_module(f"perturb.pipeline.beam.{module}")
    import_module("perturb.pipeline.dataset.card")
    # Planning once fills the caches that every try would otherwise fill.
    Build([arguments[1]], Folder(template), {"only": "deprecate_tool"}, True).make_plan(int)
    import_module("apache_beam.runners.portability.fn_api_runner")
    for moment in itertools.count():
        output = shutil.copytree(template, Path(folder, str(moment)))
        if not (child := os.fork()):
            run_until(moment, output, arguments)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(status)
