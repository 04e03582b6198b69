"""Writes the shards and the rejects of one unit. No file is empty, and none appears in part."""

import hashlib
import re
from contextlib import ExitStack
from typing import Any, BinaryIO

import pyarrow.parquet as pq

from perturb.pipeline.building.counters import Counters
from perturb.pipeline.dataset.manifest import Shard
from perturb.pipeline.inputs.files import MB
from perturb.pipeline.storage import Folder
from perturb.schemas import jsontext
from perturb.schemas.arrow import SCHEMA, to_table
from perturb.schemas.model import Split

OWN_FILE = re.compile(
    r"data/(?:train|test)-[0-9a-f]{10}-\d{5,}-\d{3,}\.parquet"
    r"|rejected/[0-9a-f]{10}-\d{5,}\.jsonl"
    r"|(?:data/|rejected/)?\.[0-9a-f]{32}\.partial"
)

PARQUET_OPTIONS = {
    "compression": "zstd",
    "write_page_index": True,
    "use_content_defined_chunking": True,
    # Only these repeat, and trying a dictionary on whole dialogues costs time.
    "use_dictionary": ["tools.list.element", "outcome"],
    # The least and greatest of whole dialogues would only bloat the footer.
    "write_statistics": ["id", "source_id", "outcome"],
}
_ROW_GROUP_BYTES = 8 * MB
_SHARD_BYTES = 1024 * MB  # before compression


class ShardWriter(ExitStack):
    """The shards of one split. `stem` is the plan's hash and the unit's number."""

    def __init__(self, folder: Folder, split: Split, stem: str, counters: Counters) -> None:
        super().__init__()
        self._folder, self._split, self._stem, self._counters = folder, split, stem, counters
        self._waiting: list[dict[str, Any]] = []
        self._waiting_bytes = self._shard_bytes = self._shard_rows = self._shards = 0
        self._open: tuple[BinaryIO, pq.ParquetWriter] | None = None

    def write(self, cells: dict[str, Any]) -> None:
        self._waiting.append(cells)
        self._waiting_bytes += (
            sum(map(len, cells["messages"]))
            + sum(map(len, cells["tools"]))
            + len(cells["original"])
            + len(cells["metadata"])
        )
        if self._waiting_bytes >= _ROW_GROUP_BYTES:
            self._write_row_group()
            if self._shard_bytes >= _SHARD_BYTES:
                self.finish()

    def finish(self) -> None:
        self._write_row_group()
        if self._open:
            file, writer = self._open
            writer.close()
            file.seek(0)
            checksum = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
            self.close()
            self._counters.shards.append(Shard(self._path, self._split, self._shard_rows, checksum))
            self._open, self._shard_bytes, self._shard_rows = None, 0, 0
            self._shards += 1

    @property
    def _path(self) -> str:
        return f"data/{self._split}-{self._stem}-{self._shards:03d}.parquet"

    def _write_row_group(self) -> None:
        if not self._waiting:
            return
        if self._open is None:
            file = self.enter_context(self._folder.create(self._path))
            writer = pq.ParquetWriter(file, SCHEMA, **PARQUET_OPTIONS)
            self._open = file, self.enter_context(writer)
        self._open[1].write_table(to_table(self._waiting))
        self._shard_rows += len(self._waiting)
        self._shard_bytes += self._waiting_bytes
        self._waiting, self._waiting_bytes = [], 0


class RejectWriter(ExitStack):
    def __init__(self, folder: Folder, stem: str, counters: Counters) -> None:
        super().__init__()
        self._folder, self._counters = folder, counters
        self._path = f"rejected/{stem}.jsonl"
        self._file: BinaryIO | None = None

    def write(self, reject: dict[str, Any]) -> None:
        if self._file is None:
            self._file = self.enter_context(self._folder.create(self._path))
            self._counters.rejected_files.append(self._path)
        self._file.write(jsontext.dumps(reject).encode() + b"\n")
