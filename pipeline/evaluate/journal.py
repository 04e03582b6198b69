"""Keeps each judged episode as it comes, so that an evaluation that broke off can go on."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import msgspec

from perturb.pipeline.evaluate.metrics import Judged
from perturb.pipeline.live.verdict import Verdict
from perturb.pipeline.outputs import check_writable, new_file
from perturb.pipeline.storage import Folder, Location
from perturb.schemas import jsontext


def beside(output: Location, ending: str) -> str:
    return f"{os.fspath(output).removesuffix('.json')}.{ending}"


class Journal:
    """`run` stands for the agent and the settings. `earlier` is what the same run has judged."""

    def __init__(self, file: IO[bytes], run: str) -> None:
        self._file, self._run = file, run
        self.earlier: list[Judged] = []

    def add(self, judged: Judged) -> None:
        record = {"condition": judged.condition, "task": judged.task, "trial": judged.trial}
        record |= msgspec.structs.asdict(judged.verdict) | judged.transcript
        line = jsontext.dumps(record | {"run": self._run})
        self._file.write(line.encode(errors="replace") + b"\n")
        self._file.flush()

    def take_up(self, line: bytes) -> None:
        with suppress(ValueError, KeyError, TypeError, msgspec.ValidationError):  # cut by a kill
            record: dict[str, Any] = jsontext.loads(line)
            if record["run"] == self._run:
                key = record["condition"], record["task"], record["trial"]
                self.earlier.append(Judged(*key, msgspec.convert(record, Verdict), record))
            self._file.write(line + b"\n")  # another run's too, as this one may be a slip

    def own_lines(self) -> Iterator[bytes]:
        self._file.seek(0)
        return (line for line in self._file if jsontext.loads(line)["run"] == self._run)


@contextmanager
def open_journal(output: Location, run: str, overwrite: bool) -> Iterator[Journal]:
    """It becomes the transcripts at the end. In a bucket, a killed process leaves none."""

    def keep(ending: str, replace: bool, lines: Iterable[bytes]) -> None:
        with new_file(beside(output, ending), replace) as copy:
            copy.writelines(lines)

    check_writable(output)  # now, and not after hours
    unfinished = Folder(beside(output, "unfinished.jsonl"))
    lines = unfinished.read("").splitlines() if unfinished.is_file() else []
    is_local = unfinished.is_local
    with Path(unfinished.url).open("w+b") if is_local else tempfile.TemporaryFile() as file:
        journal = Journal(file, run)
        for line in lines:
            journal.take_up(line)
        try:
            yield journal
        except BaseException:
            if not file.tell():
                unfinished.remove("")
            elif not is_local:
                file.seek(0)
                keep("unfinished.jsonl", True, file)
            raise
        keep("transcripts.jsonl", overwrite, journal.own_lines())
    unfinished.remove("")
