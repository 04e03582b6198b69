"""Packed inputs and standard input become files in a temporary folder that ends with the process.

A build reads each input more than once. A pipe cannot do that, and a packed tar is too slow.
"""

import atexit
import hashlib
import lzma
import os
import posixpath
import re
import shutil
import stat
import subprocess
import sys
import tarfile
import tempfile
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import IO, BinaryIO

from msgspec.structs import replace

from perturb.pipeline.inputs.files import MB, InputFile
from perturb.pipeline.inputs.streams import open_text
from perturb.pipeline.storage import open_file, reason_of
from perturb.schemas.errors import PerturbError, UsageError

STDIN = "-"
ARCHIVE = re.compile(r"\.(?:zip|tgz|tar(?:\.(?:gz|bz2|xz))?)$", re.IGNORECASE)
_DATA_NAME = re.compile(
    r"\.(?:json\w*|ndjson|traj|parquet|pq|arrow|[ct]sv|txt)(?:\.[bgxz]\w+)?$", re.I
)
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError)
# Workers share this many compressed files well enough as they are.
_ENOUGH_FILES = 16
_Member = tuple[str, IO[bytes] | str]  # a name, and its content or the target of its link


def unpacked(url: str, name: str) -> str:
    """A folder called `name` with each of the archive's files once. None is written outside it."""
    folder = Path(tempfile.mkdtemp(dir=scratch()), name).resolve()
    folder.mkdir()
    links: dict[Path, str] = {}
    members = _zip_members if name.lower().endswith(".zip") else _tar_members
    try:
        with open_file(url) as file:
            for member, content in members(file):
                if ".." in member.split("/"):
                    raise RuntimeError(f"{member!r} would lie outside it")
                (path := folder / member.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
                if isinstance(content, str):
                    links[path] = content
                else:
                    _write(path, content)
        _settle_links(folder, links)
    except _DAMAGE as error:
        cause = f"it is damaged or cut short ({reason_of(error)})"
        raise PerturbError(f"cannot unpack {name}: {cause}") from None
    except (RuntimeError, ValueError) as error:  # also for a password or an unknown compression
        raise PerturbError(f"cannot unpack {name}: {reason_of(error)}") from None
    for path in filter(Path.is_file, folder.rglob("*")):
        date_by_content(path)
    return str(folder)


def _zip_members(file: BinaryIO) -> Iterator[_Member]:
    archive = zipfile.ZipFile(file)
    # A zip is read from its end, where the index may be that of a zip inside it or joined to it.
    if min((info.header_offset for info in archive.infolist()), default=0) > len("PK00"):
        raise zipfile.BadZipFile("its index does not cover its start")
    for info in archive.infolist():
        if stat.S_ISLNK(info.external_attr >> 16):
            yield info.filename, os.fsdecode(archive.read(info))
        elif not info.is_dir():
            yield info.filename, archive.open(info)


def _tar_members(file: BinaryIO) -> Iterator[_Member]:
    try:
        archive = tarfile.open(fileobj=file)  # noqa: SIM115
    except tarfile.ReadError:  # whose text lists every compression that was tried
        raise tarfile.ReadError("no first file can be read") from None
    with archive:
        for info in archive:
            if info.issym():
                yield info.name, info.linkname
            elif info.islnk():  # its target is named from the archive's root
                names = (f"/{name}" for name in (info.linkname, posixpath.dirname(info.name)))
                yield info.name, posixpath.relpath(*(name.replace("//", "/") for name in names))
            elif info.isfile() and (content := archive.extractfile(info)):
                yield info.name, content
        # `tarfile` takes a cut or garbled header for the end. The true end is zeros to the last.
        archive.fileobj.seek(archive.offset)
        rest = iter(partial(archive.fileobj.read, MB), b"")
        if any(any(block) for block in rest) or archive.fileobj.tell() < archive.offset + 512:
            last = "".join(archive.getnames()[-1:])
            raise tarfile.ReadError(f"nothing can be read after {last!r}")


def _write(path: Path, content: IO[bytes]) -> None:
    """A name comes again for a log that has grown, or for another, which gets a subfolder."""
    places = [path]
    for number in count(2):
        if not places[-1].exists():
            break
        places.append(path.parent / f"copy{number}" / path.name)
    *earlier, place = places
    place.parent.mkdir(exist_ok=True)
    with place.open("wb") as file:
        shutil.copyfileobj(content, file)
    for other in earlier:
        short, long = sorted((other, place), key=lambda one: one.stat().st_size)
        with short.open("rb") as start, long.open("rb") as whole:
            if all(block == whole.read(len(block)) for block in iter(partial(start.read, MB), b"")):
                long.replace(other)
                place.unlink(missing_ok=True)
                return
        if _DATA_NAME.search(path.name) and not _are_separate_logs(other, place):
            raise RuntimeError(f"it holds two versions of {path.name!r}; unpack the one to read")


def _are_separate_logs(one: Path, other: Path) -> bool:
    """Whether both have a record on each line, and none in common."""
    with one.open("rb") as first, other.open("rb") as second:
        ours, theirs = (
            {hash(text) if text[:1] + text[-1:] == b"{}" else None for text in lines if text}
            for lines in (map(bytes.strip, first), map(bytes.strip, second))
        )
    return None not in ours | theirs and ours.isdisjoint(theirs)


def _settle_links(folder: Path, links: dict[Path, str]) -> None:
    """A link would double its target, so it goes. A target that is not read takes its name."""

    def is_read(path: Path, is_folder: bool) -> bool:
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        return not is_hidden and (is_folder or bool(_DATA_NAME.search(path.name)))

    # They are made last, and every parent is a real folder, so nothing is written through one.
    made = [link for link in links if not link.exists()]
    for link in made:
        link.symlink_to(links[link])
    targets = {link: Path(os.path.realpath(link)) for link in made}
    for link in made:
        link.unlink()
    inside = {t for t in targets.values() if t.is_relative_to(folder) and t.exists()}
    for link, target in targets.items():
        if target not in inside:
            if is_read(link, is_folder=not link.suffix):
                raise RuntimeError(f"{link.name!r} is a link to {links[link]!r}, which it lacks")
        elif target.exists() and is_read(link, target.is_dir()) > is_read(target, target.is_dir()):
            target.rename(link)


def with_large_unpacked(files: Sequence[InputFile]) -> list[InputFile]:
    """The files, such that none of them is much work that only one worker can do."""
    share = sum(file.size for file in files) / _ENOUGH_FILES
    return [
        _with_copy(file)
        if file.compression and file.container in ("lines", "values") and file.size > share
        else file
        for file in files
    ]


def _with_copy(file: InputFile) -> InputFile:
    """The copy takes at most half of the free space. Without it, workers unpack and skip."""
    path, size, has_room = Path(scratch(), uuid.uuid4().hex), 0, True
    room = shutil.disk_usage(path.parent).free // 2
    with open_text(file) as text, ExitStack() as unless_whole:
        unless_whole.callback(path.unlink, missing_ok=True)
        while block := text.read(4 * MB):
            size += len(block)
            has_room = has_room and size <= room and _appended(path, block)
        if has_room:
            unless_whole.pop_all()
    return replace(file, text_size=size, copy=str(path) if has_room else None)


def _appended(path: Path, block: bytes) -> bool:
    with suppress(OSError):
        with path.open("ab") as file:
            file.write(block)
        return True
    return False


def remove_copies(files: Sequence[InputFile]) -> None:
    for copy in filter(None, (file.copy for file in files)):
        Path(copy).unlink(missing_ok=True)


def saved_stdin() -> str:
    if sys.stdin.isatty():
        raise UsageError(f"{STDIN!r} reads standard input, and nothing is piped to it")
    path = Path(tempfile.mkdtemp(dir=scratch()), "stdin")
    with path.open("wb") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    date_by_content(path)
    return str(path)


def date_by_content(path: Path) -> None:
    """A build resumes if its inputs kept their time, so the time stands for the content."""
    with path.open("rb") as file:
        os.utime(path, (0, int.from_bytes(hashlib.file_digest(file, "sha1").digest()[:4]) // 2))


@cache
def scratch() -> str:
    """The copies hold the logs' credentials, so a shell removes them even if we are killed."""
    folder = tempfile.mkdtemp(prefix="perturb-")
    sweep = ["/bin/sh", "-c", 'read -r _; rm -rf -- "$0"', folder]
    sweeper = subprocess.Popen(sweep, stdin=subprocess.PIPE, start_new_session=True)
    atexit.register(sweeper.communicate, b"\n")
    return folder
