"""Files on a disk or in a bucket, behind one small interface."""

import hashlib
import io
import os
import posixpath
import re
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

import fsspec
from fsspec.implementations.local import LocalFileSystem

from perturb.schemas.errors import PerturbError, UsageError, require_extra

Location = str | os.PathLike[str]
# A local file while it is written. Hidden, so that no reader of the folder takes it for a shard.
PARTIAL = re.compile(r"(?:^|/)\.[0-9a-f]{32}\.partial$")
THREADS = 16
_BLOCK_BYTES = 4 << 20

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# By protocol: the module that speaks it, and the extra that installs the module.
_BUCKETS = {
    "s3": ("s3fs", "s3"),
    "s3a": ("s3fs", "s3"),
    "gs": ("gcsfs", "gcs"),
    "gcs": ("gcsfs", "gcs"),
}
# Their errors, such as missing credentials or a server that is down, are no `OSError`.
_CLIENTS = ("aiobotocore", "aiohttp", "botocore", "gcsfs", "google")


def resolve(location: Location) -> tuple[Any, str]:
    """The fsspec file system that holds `location`, and the path inside it."""
    text = os.fspath(location)
    if "://" not in text:  # fsspec would read `::` in a plain path as a chain of protocols
        local = LocalFileSystem()
        return local, local._strip_protocol(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111
    options: dict[str, Any] = {}
    if (protocol := text.partition("://")[0]) in _BUCKETS:
        module, extra = _BUCKETS[protocol]
        require_extra(module, f"{protocol}://", extra)
        options = {"use_listings_cache": False}  # other processes write there
        if module == "s3fs":  # it would fetch 50 MB to read one byte
            options["default_block_size"] = _BLOCK_BYTES
    try:
        with explaining(f"open {text}"):
            filesystem, path = fsspec.core.url_to_fs(text, **options)
    except (ImportError, ValueError) as error:
        raise UsageError(f"cannot open {text}: {error}") from None
    return filesystem, path


def url_of(filesystem: Any, path: str) -> str:
    """What `resolve` turns back into this file system and path, in any process."""
    return path if isinstance(filesystem, LocalFileSystem) else filesystem.unstrip_protocol(path)


def modified_of(info: Mapping[str, Any]) -> str:
    """The time or tag that changes when a file does. Empty if its file system has none."""
    return str(next((info[key] for key in ("mtime", "ETag", "etag") if key in info), ""))


def open_file(url: str) -> BinaryIO:
    filesystem, path = resolve(url)
    if not is_in_bucket(url):
        return cast(BinaryIO, filesystem.open(path, "rb"))
    ahead = {"max_prefetch_size": 8 * _BLOCK_BYTES}
    file = filesystem.open(path, "rb", cache_type="adaptive", cache_options=ahead)
    if file.details.get("contentEncoding") == "gzip":
        # Cloud Storage's client would unpack each range by itself. We take the bytes as stored.
        file.close()
        stored = fsspec.filesystem("gcs", session_kwargs={"auto_decompress": False})
        file = stored.open(path, "rb", cache_type="adaptive", cache_options=ahead)
    return io.BufferedReader(file, _BLOCK_BYTES)  # the cache runs ahead by the size of the reads


def is_in_bucket(url: str) -> bool:
    return url.partition("://")[0] in _BUCKETS


def map_files(
    function: Callable[[_Item], _Result], items: Iterable[_Item], urls: Iterable[str]
) -> list[_Result]:
    """`map`, in threads if one of `urls` is in a bucket, where each request is a round trip."""
    with ThreadPoolExecutor(THREADS) as pool:
        return list((pool.map if any(map(is_in_bucket, urls)) else map)(function, items))


def is_client_error(error: BaseException) -> bool:
    """Whether a bucket's client raised it, or turned the bucket's answer into it."""
    if isinstance(error, FileNotFoundError | PermissionError | TimeoutError | ConnectionError):
        return True
    return any(type(e).__module__.partition(".")[0] in _CLIENTS for e in (error, error.__cause__))


def reason_of(error: BaseException) -> str:
    if reason := getattr(error, "strerror", None):
        return str(reason)
    text = " ".join(str(error).split()) or type(error).__name__
    return f"not found ({text})" if isinstance(error, FileNotFoundError) else text


@contextmanager
def explaining(action: str) -> Iterator[None]:
    """Turn a failure of the disk or the network into a message, such as "cannot read x: ..."."""
    try:
        yield
    except PerturbError:
        raise
    except Exception as error:
        if not (isinstance(error, OSError) or is_client_error(error)):
            raise
        raise PerturbError(f"cannot {action}: {reason_of(error)}") from None


@contextmanager
def best_effort() -> Iterator[None]:
    with suppress(PerturbError), explaining("go on"):
        yield


class Folder:
    """A folder whose files are named by relative paths with forward slashes."""

    def __init__(self, location: Location) -> None:
        self.label = os.fspath(location)
        self._filesystem, self._root = resolve(location)
        self.url = url_of(self._filesystem, self._root)
        self.is_local = isinstance(self._filesystem, LocalFileSystem)

    def url_of(self, name: str) -> str:
        return url_of(self._filesystem, self._path(name))

    def exists(self, name: str = "") -> bool:
        return bool(self._filesystem.exists(self._path(name)))

    def is_file(self, name: str = "") -> bool:
        if not is_in_bucket(self.url):
            return bool(self._filesystem.isfile(self._path(name)))
        try:  # `isfile` would take a bucket that does not answer for one without the file
            return bool(self._filesystem.info(self._path(name))["type"] == "file")
        except FileNotFoundError:
            return False

    def names(self, subfolder: str = "") -> list[str]:
        """The entries directly inside `subfolder`, sorted; none if it does not exist."""
        self._filesystem.invalidate_cache()
        try:
            paths = self._filesystem.ls(self._path(subfolder), detail=False)
        except (FileNotFoundError, NotADirectoryError):
            return []
        # A bucket lists the empty object with which a console marks a folder.
        inside = {path.rstrip("/") for path in paths} - {self._path(subfolder).rstrip("/")}
        return sorted(posixpath.join(subfolder, posixpath.basename(path)) for path in inside)

    def open(self, name: str) -> BinaryIO:
        file: BinaryIO = self._filesystem.open(self._path(name), "rb")
        return file

    def read(self, name: str) -> bytes:
        return bytes(self._filesystem.cat_file(self._path(name)))

    def sha256(self, name: str) -> str:
        with self._filesystem.open(self._path(name), "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """Write a file that appears whole or not at all. It can be read back until then."""
        path = self._path(name)
        if not self.is_local:  # an upload is atomic, but closing a stream commits what it has
            with tempfile.NamedTemporaryFile(prefix="perturb-") as spool:
                yield cast(BinaryIO, spool)
                spool.flush()
                self._filesystem.put_file(spool.name, path)
            return
        parent = posixpath.dirname(path)
        self._filesystem.makedirs(parent, exist_ok=True)
        temporary = posixpath.join(parent, f".{uuid.uuid4().hex}.partial")
        try:
            with Path(temporary).open("w+b") as file:
                yield file
            self._filesystem.mv(temporary, path)
        except BaseException:
            with suppress(OSError):
                self._filesystem.rm_file(temporary)
            raise

    def write(self, name: str, content: bytes) -> None:
        if self.is_local:
            with self.create(name) as file:
                file.write(content)
        else:
            self._filesystem.pipe_file(self._path(name), content)

    def write_if_absent(self, name: str, content: bytes) -> None:
        """Of several writers at once, one wins. Read the file to learn which."""
        path = self._path(name)
        if self.is_local:
            self._filesystem.makedirs(posixpath.dirname(path), exist_ok=True)
        with suppress(FileExistsError):
            self._filesystem.pipe_file(path, content, mode="create")

    def remove(self, *names: str) -> None:
        def remove_one(name: str) -> None:
            with suppress(FileNotFoundError):
                self._filesystem.rm_file(self._path(name))

        map_files(remove_one, names, urls=[self.url])

    def remove_if_empty(self, subfolder: str) -> None:
        if self.is_local:  # buckets have no folders to remove
            with suppress(OSError):
                self._filesystem.rmdir(self._path(subfolder))

    def _path(self, name: str) -> str:
        return posixpath.join(self._root, name) if name else self._root
