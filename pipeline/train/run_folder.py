"""The output folder of a training run: what it was started with, its log and its checkpoints."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from perturb.pipeline.options import flag
from perturb.pipeline.storage import Folder, Location, explaining
from perturb.pipeline.train.settings import TrainSettings, process_count
from perturb.schemas import jsontext
from perturb.schemas.errors import PerturbError, UsageError

FORMAT_VERSION = 1
_RECORD, _LOG = "run.json", "log.jsonl"
_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_WEIGHTS = re.compile(r"(?:adapter_model|model(?:-\d+-of-\d+)?)\.safetensors(?:\.index\.json)?")
_MAY_CHANGE = (
    *("save_every", "log_every", "report_to", "merge"),
    *("gradient_checkpointing", "compile", "separate_rows"),
)
SAVED_WHOLE = "saved-whole"
Report = Callable[[dict[str, Any]], None]  # takes each line of the log, and each note


class RunFolder:
    """`data` identifies what is trained on. Raises if the folder holds anything else."""

    def __init__(self, path: Location, settings: TrainSettings, data: str, overwrite: bool) -> None:
        if "://" in os.fspath(path):
            raise UsageError("--output must be a local folder")
        self.path, self._overwrite = Path(path), overwrite
        self.merged = self.path / "merged"
        self._files = Folder(self.path.resolve())
        sources = _local_folders(settings.model)
        if self.path.resolve() in sources or self.merged.resolve() in sources:
            raise UsageError("--output cannot be the folder of --model, nor of its base")
        self._record: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "settings": msgspec.to_builtins(settings),
            "data": data,
            "start": _fingerprint(sources, settings.chat_template),
            "processes": process_count(),
        }
        earlier = self._earlier()
        self.summary: dict[str, Any] | None = None
        if earlier and not overwrite:
            self._check_same(earlier)
            self.summary = earlier.get("summary")

    def begin(self) -> None:
        """For the main process, once everything is known to load."""
        with explaining(f"write {self.path}"):
            self.path.mkdir(parents=True, exist_ok=True)
            if self._overwrite:
                self._clear()
            self._files.write(_RECORD, jsontext.dumps(self._record).encode())
            done = self._saved_steps()
            kept = [line for line in self.read_log() if line["step"] <= max(done, default=0)]
            self._files.write(_LOG, "".join(jsontext.dumps(line) + "\n" for line in kept).encode())

    def last_checkpoint(self) -> str | None:
        steps = self._saved_steps()
        return str(self.checkpoint(max(steps))) if steps else None

    def checkpoint(self, step: int) -> Path:
        return self.path / f"checkpoint-{step}"

    def log(self, line: dict[str, Any]) -> None:
        with (self.path / _LOG).open("a", encoding="utf-8") as file:
            file.write(jsontext.dumps(line) + "\n")

    def read_log(self) -> list[dict[str, Any]]:
        path = self.path / _LOG
        text = path.read_text(encoding="utf-8") if path.exists() else ""
        lines = map(jsontext.container, text.splitlines())
        return [line for line in lines if isinstance(line, dict) and "step" in line]

    def drop_checkpoints(self, keep: int | None = None) -> None:
        for entry in self.path.iterdir():
            if (match := _CHECKPOINT.fullmatch(entry.name)) and int(match[1]) != keep:
                shutil.rmtree(entry)

    def finish(self, summary: dict[str, Any]) -> None:
        if not any(_WEIGHTS.fullmatch(entry.name) for entry in self.path.iterdir()):
            raise PerturbError(f"no weights were saved in {self.path}; its checkpoint is kept")
        self._files.write(_RECORD, jsontext.dumps(self._record | {"summary": summary}).encode())

    def _saved_steps(self) -> list[int]:
        """A checkpoint that a kill cut short has no mark."""
        marks = self.path.glob(f"checkpoint-*/{SAVED_WHOLE}")
        return [int(m[1]) for mark in marks if (m := _CHECKPOINT.fullmatch(mark.parent.name))]

    def _earlier(self) -> dict[str, Any] | None:
        if not self.path.exists() or (self.path.is_dir() and not any(self.path.iterdir())):
            return None
        record = self.path / _RECORD
        text = record.read_text(encoding="utf-8", errors="replace") if record.is_file() else ""
        earlier = jsontext.container(text)
        if not isinstance(earlier, dict) or not self._record.keys() <= earlier.keys():
            raise UsageError(f"{self.path} is not empty, and holds no training run")
        return earlier

    def _check_same(self, earlier: dict[str, Any]) -> None:
        if earlier["settings"].get("method") == "grpo" and "summary" not in earlier:
            earlier["settings"].setdefault("include_failed", True)  # as it was without the flag
        changes = [
            f"{flag(name)} was {earlier['settings'][name]}"
            for name, value in self._record["settings"].items()
            if name not in _MAY_CHANGE and earlier["settings"].get(name, value) != value
        ]
        if earlier["data"] != self._record["data"]:
            changes.append("the data was different")
        if earlier["start"] != self._record["start"]:
            changes.append("the model's or the template's files were different")
        if earlier["processes"] != self._record["processes"]:
            changes.append(f"the number of processes was {earlier['processes']}")
        if changes:
            raise UsageError(
                f"{self.path} holds another run ({'; '.join(changes)}); --overwrite replaces it"
            )

    def _clear(self) -> None:
        """An old adapter beside a new full model would be loaded in its place."""
        self.drop_checkpoints()
        if self.merged.is_dir():
            shutil.rmtree(self.merged)
        for entry in self.path.iterdir():
            is_config = entry.name in ("adapter_config.json", "config.json")
            if is_config or _WEIGHTS.fullmatch(entry.name):
                entry.unlink()


def _local_folders(model: str) -> list[Path]:
    """The model's folder and, for an adapter, its base's, as far as they are on this machine."""
    config = Path(model) / "adapter_config.json"
    adapter = jsontext.container(config.read_text(errors="replace")) if config.is_file() else None
    base = adapter.get("base_model_name_or_path") if isinstance(adapter, dict) else None
    return [Path(name).resolve() for name in (model, base) if name and Path(name).is_dir()]


def _fingerprint(folders: list[Path], template: str | None) -> str:
    """The end of each weights file is enough to tell that it was trained again."""
    digest = hashlib.sha256()
    paths = [path for folder in folders for path in sorted(folder.glob("*.safetensors"))]
    for path in filter(Path.is_file, [*paths, Path(template or "")]):
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - (1 << 20)))
            digest.update(file.read())
    return digest.hexdigest()[:16]
