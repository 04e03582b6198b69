"""Opens a text file as UTF-8 bytes, however it is compressed or encoded."""

import io
import lzma
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
from backports.zstd import ZstdError
from fsspec.compression import compr
from msgspec.structs import replace

from perturb.pipeline.inputs.files import InputFile
from perturb.pipeline.storage import explaining, is_client_error, open_file, reason_of
from perturb.schemas.errors import PerturbError

_BUFFER = 1 << 18
_DAMAGE = OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, ZstdError, pa.ArrowException


@contextmanager
def reading(file: InputFile) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read."""
    with explaining(f"read {file.name}"):
        try:
            yield
        except _DAMAGE as error:
            if getattr(error, "errno", None) or is_client_error(error):
                raise
            kind = file.compression or (file.container if file.is_table else file.encoding)
            cause = f"the {kind} data is damaged or cut short ({reason_of(error)})"
            raise PerturbError(f"cannot read {file.name}: {cause}") from None


@contextmanager
def open_text(file: InputFile, offset: int = 0) -> Iterator[BinaryIO]:
    """The file's text from `offset` on."""
    with reading(file), ExitStack() as stack:
        if file.copy and Path(file.copy).is_file():
            file = replace(file, url=file.copy, compression=None, encoding="utf-8")
        stream: Any = stack.enter_context(open_file(file.url))
        if file.is_plain:
            stream.seek(offset)
        stream = stack.enter_context(compr[file.compression](stream, mode="rb"))
        if file.encoding != "utf-8":
            stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), file.encoding, "utf-8")
        text = io.BufferedReader(stream, _BUFFER)
        for left in () if file.is_plain else range(offset, 0, -_BUFFER):
            text.read(min(left, _BUFFER))
        yield text
