"""The default build beside an earlier release: python -m tests.benchmarks.release [--release PATH]

It also times a gzip file beside the plain one. It needs the public corpora.
"""

import argparse
import gzip
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.processes import PERTURB, measure
from tests.benchmarks.synthetic import write_corpus
from tests.corpora import CORPORA, ROOT

RELEASE = "6c89101"


def checked_out(folder):
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def environment_of(tree):
    """Makes `perturb` the code of this tree, with its bytecode cached."""
    environment = {"PYTHONPATH": str(tree / ".dev"), "PYTHONDONTWRITEBYTECODE": ""}
    check = "import perturb, sys; assert perturb.__file__.startswith(sys.argv[1])"
    measure([sys.executable, "-c", check, tree], environment)
    packages = [tree / name for name in ("pipeline", "transforms", "schemas")]
    measure([sys.executable, "-m", "compileall", "-q", *packages], environment)
    return environment


def compare(label, builds, runs, output):
    """Prints each build's best run, and its ratio to the first. The builds take turns."""
    costs = {name: [] for name in builds}
    for _ in range(runs):
        for name, (source, environment) in builds.items():
            costs[name].append(
                measure([*PERTURB, "build-dataset", source, "-o", output], environment)
            )
            shutil.rmtree(output)
    best = {name: min(found) for name, found in costs.items()}
    for name, cost in best.items():
        ratio = {
            "now": f"{best['release'].seconds / cost.seconds:.2f} times as fast as the release",
            "gzip": f"{cost.seconds / best['now'].seconds:.2f} times as long as plain",
        }.get(name, "")
        print(
            f"| {label} | {name} | {cost.seconds:.1f} | {cost.cpu_seconds:.1f}",
            f"| {cost.largest_process_mb:.0f} | {ratio} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, help=f"a checkout; by default, of {RELEASE}")
    parser.add_argument("--megabytes", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch, size = Path(temporary), options.megabytes
        old = environment_of((options.release or checked_out(scratch / "release")).resolve())
        new, output = environment_of(ROOT), scratch / "out"

        def both(source):
            return {"release": (source, old), "now": (source, new)}

        def corpus(kind, megabytes):
            write_corpus(kind, folder := scratch / f"{kind}{megabytes}", megabytes, files=1)
            return next(folder.iterdir())

        print("| input | build | seconds | CPU seconds | largest process, MB | ratio |")
        print("|---|---|--:|--:|--:|---|")
        compare("Zava's own file", both(CORPORA / "zava_retail/sft_test.jsonl"), 2, output)
        plain, packed = corpus("zava", size), scratch / "zava.jsonl.gz"
        packed.write_bytes(gzip.compress(plain.read_bytes(), 6))
        compare(f"Zava, {size} MB", both(plain) | {"gzip": (packed, new)}, 2, output)
        compare(f"tau-bench, {size / 2:g} MB", both(corpus("tau", size / 2)), 1, output)
        compare(f"Zava, {2.5 * size:g} MB", both(corpus("zava", 2.5 * size)), 1, output)


if __name__ == "__main__":
    main()
