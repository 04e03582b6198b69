"""How time and memory grow: python -m tests.benchmarks.scaling [--megabytes 200 2000]"""

import argparse
import gzip
import shutil
import sys
import tempfile
from itertools import islice
from pathlib import Path

from tests.benchmarks.growth import print_growth
from tests.benchmarks.processes import PERTURB, build, measure
from tests.benchmarks.synthetic import long_records, short_records


def write_one_file(path, megabytes):
    is_array, size = path.suffix == ".json", 0
    with gzip.open(path, "wb", 1) if path.suffix == ".gz" else path.open("wb") as file:
        for record in long_records():
            opening = ("," if size else "[") if is_array else ""
            size += file.write(f"{opening}{record}\n".encode())
            if size >= megabytes * 1e6:
                break
        file.write(b"]" * is_array)


def by_size(scratch, sizes):
    print("| one file | MB | seconds | largest process, MB |\n|---|--:|--:|--:|")
    for suffix in (".jsonl", ".json", ".jsonl.gz"):
        for megabytes in sizes:
            write_one_file(path := scratch / f"in{suffix}", megabytes)
            cost = build(path, scratch / "out")
            print(
                f"| `{suffix}` | {megabytes} | {cost.seconds:.0f}",
                f"| {cost.largest_process_mb:.0f} |",
                flush=True,
            )
            path.unlink()
            shutil.rmtree(scratch / "out")


def many_files(scratch, count=20_000):
    (folder := scratch / "many").mkdir()
    for number, record in enumerate(islice(short_records(), count)):
        (folder / f"{number}.json").write_text(record, encoding="utf-8")
    cost = build(folder, scratch / "few")
    shards = sorted(f"{path.stat().st_size / 1e6:.1f}" for path in scratch.glob("few/data/*"))
    print(f"{count:,} files: {cost.seconds:.0f} s, and shards of {', '.join(shards)} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="*", default=[200, 2000])
    sizes = parser.parse_args().megabytes
    commands = [*PERTURB, "--help"], [sys.executable, "-c", "import apache_beam"]
    help_time, beam_time = (min(measure(c).seconds for _ in range(5)) for c in commands)
    print(f"--help: {help_time:.2f} s, {help_time / beam_time:.2f} of Beam's import")
    print_growth()
    with tempfile.TemporaryDirectory() as scratch:
        many_files(Path(scratch))
        by_size(Path(scratch), sizes)


if __name__ == "__main__":
    main()
