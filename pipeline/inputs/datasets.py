"""Inputs that say themselves which files hold their rows: ours, `save_to_disk`'s and the Hub's.

On the Hub, `datasets` says which files make up a config and a split, and fetches them into its
cache. They are then read like any other file, as its own conversion to Arrow would change values.
"""

import re
from collections.abc import Collection
from typing import Any, TypeVar
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from perturb.pipeline.dataset.manifest import has_manifest, read_manifest
from perturb.pipeline.dataset.workspace import is_unfinished
from perturb.pipeline.inputs.named_splits import OTHER_SPLIT
from perturb.pipeline.quiet import quiet_datasets
from perturb.pipeline.storage import Folder
from perturb.schemas.errors import PerturbError, UsageError, unknown_choice
from perturb.schemas.model import Split

_T = TypeVar("_T")
# Only the Hub's own refs may hold a slash that is not written as %2F.
_REVISION = r"(?:@(?P<revision>(?>refs/pr/\d+|refs/convert/\w+|[^/]+)))?"
_DATASET = re.compile(rf"hf://datasets/(?P<repository>[^/@]+/[^/@]+){_REVISION}/?")
_FILE = re.compile(rf"hf://datasets/(?P<repository>[^/@]+/[^/@]+){_REVISION}/(?P<path>.+)")


class DatasetFiles(Struct, frozen=True):
    """`files` maps each relative path to the split that its rows must stay in, if any."""

    files: dict[str, Split | None]
    passed_over: dict[str, str]


class _SavedSplits(Struct):
    splits: list[str]


class _DataFile(Struct):
    filename: str


class _SavedState(Struct):
    files: list[_DataFile] = msgspec.field(name="_data_files")


def dataset_in(folder: Folder, split: str | None) -> DatasetFiles | None:
    """The rows of a folder that is a dataset. None for an ordinary folder."""
    if has_manifest(folder):
        manifest = read_manifest(folder)
        if split is not None and split not in manifest.splits:
            raise unknown_choice("--input-split", split, manifest.splits)
        return DatasetFiles(
            {s.path: s.split for s in manifest.shards if split in (None, s.split)}, {}
        )
    if is_unfinished(folder):
        return DatasetFiles({}, {"": "an unfinished build"})
    if folder.is_file("dataset_dict.json"):
        splits = _decode(folder, "dataset_dict.json", _SavedSplits).splits
        chosen = _choose_split(split, splits)
        others = {name: OTHER_SPLIT for name in splits if name != chosen}
        return DatasetFiles(_arrow_files(folder, f"{chosen}/"), others)
    if folder.is_file("state.json") and folder.is_file("dataset_info.json"):
        return DatasetFiles(_arrow_files(folder, ""), {})
    return None


def _choose_split(wanted: str | None, splits: Collection[str]) -> str:
    """One split only, so that nobody trains on a test set by accident."""
    if wanted is None and len(splits) == 1:
        return next(iter(splits))
    if (wanted or "train") not in splits:
        raise unknown_choice("--input-split", wanted or "train", splits)
    return wanted or "train"


def _arrow_files(folder: Folder, prefix: str) -> dict[str, Split | None]:
    state = _decode(folder, f"{prefix}state.json", _SavedState)
    names = [prefix + file.filename for file in state.files]
    if any(".." in name.split("/") or name.startswith("/") for name in names):
        raise PerturbError(f"{prefix}state.json in {folder.label} names a file outside the folder")
    return dict.fromkeys(names)


def _decode(folder: Folder, name: str, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(folder.read(name), type=kind)
    except msgspec.DecodeError as error:
        raise PerturbError(f"{name} in {folder.label} is damaged: {error}") from None


def is_on_hub(location: str) -> bool:
    """Whether `location` is a whole dataset. A path inside one is an ordinary URL."""
    return bool(_DATASET.fullmatch(location))


def download(
    location: str, config: str | None, split: str | None
) -> tuple[dict[str, str], list[str]]:
    """The name and local path of each file of the chosen split, and the other splits' names."""
    match = _DATASET.fullmatch(location)
    assert match
    repository, revision = match["repository"], match["revision"] and unquote(match["revision"])
    try:
        with quiet_datasets() as datasets:
            urls = _data_files(datasets, repository, revision, config)
            chosen = _choose_split(split, urls)
            paths = datasets.DownloadManager().download(list(urls[chosen]))
    except PerturbError:
        raise
    except FileNotFoundError as error:
        raise UsageError(f"cannot find {location}: {error}") from None
    except Exception as error:  # the Hub's clients share no base class of errors
        raise PerturbError(f"cannot fetch {location}: {error}") from None
    names = [_FILE.sub(r"\g<repository>/\g<path>", url) for url in urls[chosen]]
    others = [f"{repository}/{name}" for name in urls if name != chosen]
    return dict(zip(names, map(str, paths), strict=True)), others


def _data_files(
    datasets: Any, repository: str, revision: str | None, config: str | None
) -> dict[str, list[str]]:
    url = f"hf://datasets/{repository}"  # a bare name would match a local folder first
    try:
        builder = datasets.load_dataset_builder(url, config, revision=revision)
    except ValueError:
        configs = datasets.get_dataset_config_names(url, revision=revision)
        if config is None and len(configs) > 1:
            choices = ", ".join(configs)
            raise UsageError(f"{repository} needs --input-config; choose from: {choices}") from None
        if config is not None and config not in configs:
            raise unknown_choice("--input-config", config, configs) from None
        raise
    if not builder.config.data_files:
        raise PerturbError(f"cannot reach the Hub to list the files of {repository}")
    return {str(split): urls for split, urls in builder.config.data_files.items()}
