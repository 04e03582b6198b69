"""Turns the inputs that a user names into a list of files to read."""

import glob
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from perturb.data import ROOT, read_toml
from perturb.pipeline.dataset.manifest import has_manifest
from perturb.pipeline.inputs.containers import sniff
from perturb.pipeline.inputs.datasets import dataset_in, download, is_on_hub
from perturb.pipeline.inputs.files import MB, InputFile, Limits
from perturb.pipeline.inputs.named_splits import OTHER_SPLIT, named_splits
from perturb.pipeline.inputs.relatives import with_relatives
from perturb.pipeline.inputs.tool_lists import is_tool_list
from perturb.pipeline.inputs.unpacking import ARCHIVE, STDIN, saved_stdin, unpacked
from perturb.pipeline.storage import Folder, explaining, map_files, modified_of, resolve, url_of
from perturb.schemas.errors import PerturbError, UsageError
from perturb.schemas.model import Split

SAMPLE = "sample"
TOOL_LIST = "a tool list, read only when given to --tools"

_FORMATS = "JSON, JSONL, CSV, Parquet or Arrow"
_DATA_NAME = re.compile(
    r"\.(?:json|jsonl|jsonlines|ndjson|traj|parquet|pq|arrow)(?:\.(?:gz|gzip|zstd?|bz2|xz))?$",
    re.IGNORECASE,
)
_MAY_BE_DATA = re.compile(r"\.(?:txt|csv|tsv)(?:\.(?:gz|zstd?|bz2|xz))?$", re.IGNORECASE)
_NEXT_STEPS = read_toml("reports.toml")["next_steps"]
_DESCRIPTIONS = ("dataset_info.json", "dataset_infos.json")
_LARGEST_TOOL_LIST = 16 * MB


class Inputs(Struct, frozen=True):
    """`passed_over` maps the name of each file that is not read to the reason."""

    files: list[InputFile]
    passed_over: dict[str, str]


class _Found(Struct):
    """A file before it is opened. `depth` is how many parts of `path` make up its name."""

    url: str
    path: str
    depth: int
    info: dict[str, Any]
    named: bool = False
    is_in_dataset: bool = False
    split: Split | None = None
    passed_over: str | None = None

    @property
    def name(self) -> str:
        path = self.path
        if path.startswith(("http://", "https://")):  # a name must not hold a signature or password
            address = urlsplit(path)
            path = f"{address.hostname}{address.path}"
        name = "/".join(path.strip("/").split("/")[-self.depth :])
        return name.encode(errors="backslashreplace").decode()


def discover(
    locations: Sequence[str],
    limits: Limits,
    *,
    config: str | None = None,
    split: str | None = None,
    output: Folder | None = None,
) -> Inputs:
    """`config` and `split` choose within Hub and saved datasets. `output` is never read."""
    found: dict[str, _Found] = {}
    for location in locations:
        with explaining(f"read {location}"):
            for item in _expand(location, config, split, output):
                found.setdefault(item.url, item)
    _lengthen_equal_names(list(found.values()))
    inputs = Inputs([], {})
    examined = map_files(partial(_examine, limits=limits), found.values(), urls=found)
    for item, file in zip(found.values(), examined, strict=True):
        if isinstance(file, str):
            inputs.passed_over[item.name] = file
        else:
            inputs.files.append(file)
    inputs = _each_once(_with_named_splits(inputs, found.values(), split))
    if not inputs.files:
        reasons = "".join(f"; {n} is {why}" for n, why in list(inputs.passed_over.items())[:3])
        raise PerturbError(f"no {_FORMATS} records in {', '.join(locations)}{reasons}")
    return replace(inputs, files=with_relatives(inputs.files, limits))


def _with_named_splits(inputs: Inputs, found: Iterable[_Found], wanted: str | None) -> Inputs:
    """The files of datasets have chosen their split already."""
    read = {file.name for file in inputs.files}
    paths = {
        item.name: "/".join(item.path.split("/")[-item.depth - 1 :])  # with the folder named
        for item in found
        if item.name in read and not item.is_in_dataset
    }
    splits = named_splits(paths, wanted)
    others = {name: OTHER_SPLIT for name in paths if name not in splits}
    kept = (file for file in inputs.files if file.name not in others)
    files = [replace(file, split=splits.get(file.name, file.split)) for file in kept]
    return Inputs(files, inputs.passed_over | others)


def _each_once(inputs: Inputs) -> Inputs:
    """Of the names that links give one file, one that tells its split is read, or else its own."""

    def rank(file: InputFile) -> tuple[bool, bool, bool, bool]:
        path = Path(file.url)
        is_own = os.path.realpath(path).endswith(f"/{file.name}")
        return file.split != "test", file.split is None, path.is_symlink(), not is_own

    firsts: dict[object, str] = {}
    repeats = {}
    for file in sorted((file for file in inputs.files if "://" not in file.url), key=rank):
        with explaining(f"read {file.name}"):
            stat = Path(file.url).stat()
        # Some mounted file systems give all files one number.
        is_hard_link = stat.st_nlink > 1 and stat.st_ino
        key = (stat.st_dev, stat.st_ino) if is_hard_link else os.path.realpath(file.url)
        if (first := firsts.setdefault(key, file.name)) != file.name:
            repeats[file.name] = f"the same file as {first}"
    files = [file for file in inputs.files if file.name not in repeats]
    return Inputs(files, inputs.passed_over | repeats)


def _expand(
    location: str, config: str | None, split: str | None, output: Folder | None
) -> Iterator[_Found]:
    if is_on_hub(location):
        files, other_splits = download(location, config, split)
        for name, path in files.items():
            info = resolve(path)[0].info(path)
            yield _Found(path, name, name.count("/") + 1, info, named=True, is_in_dataset=True)
        for name in other_splits:
            yield _Found(name, name, name.count("/") + 1, {}, passed_over=OTHER_SPLIT)
        return
    location = saved_stdin() if location == STDIN else location
    filesystem, path = resolve(ROOT / "sample" / "sample.jsonl" if location == SAMPLE else location)
    exists = bool(location) and filesystem.exists(path)
    matches = {path: filesystem.info(path)} if exists else {}
    if not exists and glob.has_magic(location):
        matches = filesystem.glob(path, detail=True)
    if not matches:
        raise UsageError(
            f"no such input: {location!r}; give a file, folder, glob or URL, or the word {SAMPLE!r}"
        )
    is_one_file = exists and not filesystem.isdir(path)
    base = posixpath.dirname(path) if is_one_file else path
    while not exists and glob.has_magic(base) and not filesystem.exists(base):
        base = posixpath.dirname(base)
    if output and _is_replaced(url_of(filesystem, base if not exists else path), output):
        raise UsageError(f"{location} is both an input and the output; choose another --output")
    walk = _Walk(filesystem, base.rstrip("/").count("/"), split, output)
    for match in sorted(matches):
        if exists or "/." in location or "/." not in match[len(base) :]:
            yield from walk.visit(match, matches[match], named=is_one_file)


def _is_replaced(url: str, output: Folder) -> bool:
    own = (f"{output.url_of(subfolder)}/" for subfolder in ("data", "rejected"))
    return url == output.url or (has_manifest(output) and f"{url}/".startswith(tuple(own)))


class _Walk:
    def __init__(
        self, filesystem: Any, base_depth: int, split: str | None, output: Folder | None
    ) -> None:
        self._filesystem, self._base_depth = filesystem, base_depth
        self._split, self._output = split, output
        self._ancestors: list[Any] = []

    def visit(self, path: str, info: dict[str, Any], named: bool = False) -> Iterator[_Found]:
        if info.get("islink") and self._filesystem.exists(path):
            info = self._filesystem.info(path)
        if info["type"] == "file" and ARCHIVE.search(path):
            yield from self._archive(self._found(path, info), not self._ancestors)
            return
        if info["type"] != "directory":
            yield self._found(path, info, named=named)
            return
        folder = Folder(url_of(self._filesystem, path))
        identity = info.get("ino", path)
        if (self._output and folder.url == self._output.url) or identity in self._ancestors:
            return
        if self._ancestors and has_manifest(folder):
            yield self._found(path, {}, passed_over="an earlier output, read only when named")
            return
        if dataset := dataset_in(folder, self._split):
            for name, split in dataset.files.items():
                member = posixpath.join(path, name)
                yield self._found(
                    member,
                    self._filesystem.info(member),
                    named=True,
                    is_in_dataset=True,
                    split=split,
                )
            for name, reason in dataset.passed_over.items():
                yield self._found(posixpath.join(path, name).rstrip("/"), {}, passed_over=reason)
            return
        self._ancestors.append(identity)  # a link may lead back up
        for entry in sorted(self._filesystem.ls(path, detail=True), key=lambda e: e["name"]):
            child = entry["name"].rstrip("/")
            if child != path and not posixpath.basename(child).startswith((".", "__MACOSX")):
                yield from self.visit(child, entry)
        self._ancestors.pop()

    def _archive(self, archive: _Found, named: bool) -> Iterator[_Found]:
        """One in a folder often lies beside its own unpacked files, which it would double."""
        if not named:
            yield replace(archive, passed_over="an archive, read only when named")
            return
        filesystem, path = resolve(unpacked(archive.url, posixpath.basename(archive.name)))
        walk = _Walk(filesystem, path.count("/") - 1, self._split, None)
        yield from walk.visit(path, filesystem.info(path))

    def _found(self, path: str, info: dict[str, Any], **marks: Any) -> _Found:
        depth = max(path.count("/") - self._base_depth, 1)
        return _Found(url_of(self._filesystem, path), path, depth, info, **marks)


def _lengthen_equal_names(found: list[_Found]) -> None:
    while True:
        uses = Counter(item.name for item in found)
        clashing = [item for item in found if uses[item.name] > 1]
        if not clashing:
            return
        growing = [item for item in clashing if item.depth <= item.path.strip("/").count("/")]
        if not growing:
            raise UsageError(f"two inputs have the same path, {clashing[0].name}; rename one")
        for item in growing:
            item.depth += 1


def _examine(item: _Found, limits: Limits) -> InputFile | str:
    """The file, or why it is passed over."""
    if item.passed_over:
        return item.passed_over
    has_data_name = bool(_DATA_NAME.search(item.path))
    if item.info["type"] != "file":
        if item.named:
            raise UsageError(f"{item.name} is a pipe or a device; save the records to a file first")
        return "not a regular file"
    may_be_data = not item.named and bool(_MAY_BE_DATA.search(item.path))
    is_data = (has_data_name or may_be_data) and not item.path.endswith(_DESCRIPTIONS)
    if not item.named and not is_data:
        return "not a data file"
    if not item.info["size"]:
        return "empty"
    modified = modified_of(item.info)
    file = InputFile(url=item.url, name=item.name, size=item.info["size"], modified=modified)
    try:
        file, looks_like_data = sniff(replace(file, split=item.split), limits)
    except PerturbError:
        if not may_be_data:  # a stray note must not fail the build
            raise
    if may_be_data:
        return file if file.container in ("text", "sheet") else "not a data file"
    if not looks_like_data and not has_data_name:
        suffix = posixpath.splitext(item.name.lower())[1]
        steps = (step for suffixes, step in _NEXT_STEPS.items() if suffix in suffixes.split())
        raise UsageError(f"{item.name} {next(steps, f'is not {_FORMATS}')}")
    if not looks_like_data and item.path.lower().endswith((".parquet", ".pq", ".arrow")):
        raise PerturbError(f"cannot read {item.name}: it does not begin as its name says it should")
    may_be_tools = not file.is_table and file.size < _LARGEST_TOOL_LIST
    return TOOL_LIST if may_be_tools and is_tool_list(file, limits) else file
