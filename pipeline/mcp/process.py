"""Runs the user's agent command once, and leaves nothing of it behind."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

import psutil
from msgspec.structs import replace

from perturb.pipeline.live.episode import Breakdown
from perturb.pipeline.redaction.redactor import without_credentials
from perturb.schemas import jsontext
from perturb.schemas.errors import PerturbError, UsageError
from perturb.schemas.model import Message
from perturb.schemas.rows import message_dict

ADDRESS = "PERTURB_MCP_URL"
_MOST_BYTES, _LONGEST_QUOTE = 1 << 20, 300


def words_of(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"cannot read --agent-command: {str(error).lower()}") from None
    if not words or shutil.which(words[0]) is None:
        program = words[0].partition("=")[0] if words else ""  # what follows may be a key
        raise UsageError(f"--agent-command runs with no shell, and {program!r} is no program")
    return words


class AgentRun:
    """The command, started on a dialogue. It may go `timeout` seconds without a call or a reply."""

    def __init__(
        self, words: Sequence[str], url: str, dialogue: Sequence[Message], timeout: float
    ) -> None:
        self._url, self._timeout = url, timeout
        self._output, self._log = bytearray(), bytearray()
        self.note_call()
        variables = {**os.environ, ADDRESS: url, "PYTHONUNBUFFERED": "1"}
        direct = variables.get("no_proxy") or variables.get("NO_PROXY") or "localhost"
        if direct != "*":
            variables |= dict.fromkeys(("no_proxy", "NO_PROXY"), f"{direct},127.0.0.1")
        plain = (replace(message, weight=None, reasoning=None) for message in dialogue)
        given = {"messages": [message_dict(message, jsontext.dumps) for message in plain]}
        with tempfile.TemporaryFile() as stdin:  # a pipe would block if the agent never read it
            stdin.write(jsontext.dumps(given).encode(errors="replace") + b"\n")
            stdin.seek(0)
            try:
                self._process = psutil.Popen(
                    words,
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    bufsize=0,
                    env=variables,
                    start_new_session=True,
                )
            except OSError as error:
                raise PerturbError(f"cannot run {words[0]}: {error.strerror}") from None
        pipes = (self._process.stdout, self._output), (self._process.stderr, self._log)
        self._readers = [threading.Thread(target=self._read, args=p, daemon=True) for p in pipes]
        for reader in self._readers:
            reader.start()

    def note_call(self) -> None:
        """What it has printed so far is no part of its reply, unless nothing follows."""
        self._deadline, self._preamble = time.monotonic() + self._timeout, len(self._output)

    def ending(self) -> Message | Breakdown | None:
        """None while it runs."""
        status = self._process.poll()
        is_late = time.monotonic() > self._deadline
        if status is None and not is_late and len(self._output) <= _MOST_BYTES:
            return None
        self.stop()
        if len(self._output) > _MOST_BYTES:
            return Breakdown("It printed more than 1 MB.")
        if status is None:
            return Breakdown(f"It hung: no call and no reply for {self._timeout:g} seconds.")
        if status == 0:
            return Message("assistant", self._reply())
        how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        said = without_credentials(_text(self._log).rpartition("\n")[2])[:_LONGEST_QUOTE]
        return Breakdown(f"It crashed: it {how}" + (f", after printing: {said}" if said else "."))

    def stop(self) -> None:
        family = _family_of(self._process)
        with suppress(OSError, AttributeError):  # Windows has no groups
            os.killpg(self._process.pid, signal.SIGKILL)
        _kill(family)
        self._process.wait()
        # Only now are all its orphans adopted, whenever their parent ended.
        for stray in self._strays():
            _kill(_family_of(stray))
        for reader in self._readers:
            reader.join(1)

    def _strays(self) -> list[psutil.Process]:
        """Orphans that have left its group are known only by the address that they inherited."""
        adopters, found = {1, *(parent.pid for parent in psutil.Process().parents())}, []
        for other in psutil.process_iter():
            with suppress(psutil.Error):
                is_new = other.create_time() >= self._process.create_time()
                is_orphan = is_new and other.ppid() in adopters
                if is_orphan and other.environ().get(ADDRESS) == self._url:
                    found.append(other)
        return found

    def _read(self, pipe: IO[bytes], kept: bytearray) -> None:
        """To its end, even in a flood: a closed pipe would end the agent before its children."""
        with pipe:
            while chunk := pipe.read(1 << 16):
                if len(self._output) <= _MOST_BYTES:
                    kept += chunk
                    del self._log[:-_MOST_BYTES]

    def _reply(self) -> str:
        text = _text(self._output[self._preamble :]) or _text(self._output)
        for line in reversed(text.split("\n")):
            match jsontext.container(line):
                case {"role": "assistant", "content": str(content)}:
                    return content
        return text


def _family_of(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [process, *process.children(recursive=True)]
    return [process]


def _kill(processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def _text(printed: bytearray) -> str:
    return printed.decode(errors="replace").strip()
