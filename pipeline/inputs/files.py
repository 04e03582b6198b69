"""What the readers of all containers share: a file, a part of it, and one unparsed record."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from perturb.schemas.model import Split

MB = 1 << 20
KEPT_OF_OVERSIZED = 1000
# Old Windows tools end a file with Ctrl-Z, and a crashed writer can leave zeros.
BLANK = b" \t\r\n\x1a\x00"

# `lines` is JSONL. `values` is a JSON array, or objects that follow each other, however spaced.
# `text` is one rendered conversation, and `sheet` is CSV or TSV.
Container = Literal["lines", "values", "text", "sheet", "parquet", "arrow"]


class Limits(Struct, frozen=True):
    """A record past one of these is rejected."""

    max_record_mb: float = 64
    max_depth: int = 100
    max_messages: int = 10_000

    @property
    def max_record_bytes(self) -> int:
        return int(self.max_record_mb * MB)


class Fork(Struct, frozen=True):
    """The session with this number in its file comes from `root`, and repeats `copied` events."""

    session: int
    root: str
    copied: int


class InputFile(Struct, frozen=True, kw_only=True):
    """`name` is relative and unique among the inputs. `split` is set if its rows must keep one.

    `start` is the offset of the text after a BOM and an array's opening bracket. `compression` is
    fsspec's name for it. Of files that share traces, the first is `continued_in` the others, and
    gives the spans of all. `opening` is how the first of its `values` begins.

    A compressed file with a `text_size` is cut as its text would be. `copy` is the path of that
    text on the launcher's machine, if there was room for it.
    """

    url: str
    name: str
    size: int
    modified: str = ""
    container: Container = "lines"
    compression: str | None = None
    encoding: str = "utf-8"
    start: int = 0
    opening: str = ""
    text_size: int | None = None
    copy: str | None = None
    split: Split | None = None
    continued_in: "tuple[InputFile, ...]" = ()
    is_continuation: bool = False
    forks: tuple[Fork, ...] = ()

    @property
    def is_table(self) -> bool:
        return self.container in ("parquet", "arrow")

    @property
    def splittable(self) -> bool:
        """Whether a unit may start in the middle."""
        return self.text_size is not None or (self.container != "arrow" and self.is_plain)

    @property
    def is_plain(self) -> bool:
        return self.compression is None and self.encoding == "utf-8"


class Span(Struct, frozen=True):
    """The records of a file from offset `start` up to `stop`; the first is at `position`.

    Offsets are bytes, or row groups in Parquet. None stands for that end of the file.
    """

    file: InputFile
    start: int | None = None
    stop: int | None = None
    position: int = 1

    @property
    def first_byte(self) -> int:
        return self.file.start if self.start is None else self.start


class RawRecord(Struct, gc=False):
    """One record before parsing: its text, or a function that fetches its row of a table.

    `offset` is where a span that begins with this raw starts, or None if none can. `size` is in
    bytes. Text past the size limit is cut, and so is shorter than `size`.
    """

    position: int
    offset: int | None
    size: int
    content: bytes | Callable[[], Any]
