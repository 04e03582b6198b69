"""`manifest.json`: what a finished build holds, and how it was made."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from perturb.pipeline.build_options import BuildOptions
from perturb.pipeline.storage import Folder, explaining
from perturb.schemas.errors import PerturbError, UsageError
from perturb.schemas.model import Split
from perturb.transforms import Recipe
from perturb.transforms.steps import read_stages, read_step

FORMAT_VERSION = 1
# Raise this in a release that changes the rules. Releases may share a version string.
RULES_EDITION = 3
MANIFEST = "manifest.json"
CARD = "README.md"
GENERATOR = "perturb"

# A manifest may come from anyone, so its paths cannot leave the folder.
_ShardPath = Annotated[str, Meta(pattern=r"^data/[\w.-]+\.parquet$")]
_RejectsPath = Annotated[str, Meta(pattern=r"^rejected/[\w.-]+\.jsonl$")]
_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Shard(Struct, frozen=True):
    path: _ShardPath
    split: Split
    rows: _Count
    sha256: str


class Input(Struct, frozen=True):
    """A file that was read. `name` is relative, and `size` is in bytes as stored."""

    name: str
    size: int


class Counts(Struct, frozen=True):
    """`written`, `perturbed` and `with_call` count rows, and most of the others records.

    `duplicates` and `failed` are among the filtered records. `calls`, `unseen_id_calls` and
    `unlearned_turns` are counted in the accepted records, before any perturbation.
    """

    read: _Count = 0
    filtered: _Count = 0
    rejected: _Count = 0
    written: _Count = 0
    perturbed: _Count = 0
    with_call: _Count = 0
    duplicates: _Count = 0
    failed: _Count = 0
    calls: _Count = 0
    unseen_id_calls: _Count = 0
    unlearned_turns: _Count = 0


class TransformCounts(Struct, frozen=True):
    """`draws` is how often the transform was tried, and `rows` how many written rows carry it.

    `skipped` counts by reason the tries where it did not apply, and `failed` counts by rule those
    that the validator threw away.
    """

    rows: _Count = 0
    draws: _Count = 0
    skipped: dict[str, _Count] = field(default_factory=dict)
    failed: dict[str, _Count] = field(default_factory=dict)


class Rejects(Struct, frozen=True):
    """The rejected records of one kind, with the place and reason of the first."""

    count: _Count
    example: str


class Rewrites(Struct, frozen=True):
    """What the model rewriter did (docs/guides/rewriting.md). `rows` carry some of its wording.

    `accepted` counts texts by kind and `fell_back` by reason. `rows_reverted` counts by reason the
    rows whose rewritten draw was thrown away whole.
    """

    model: str
    kinds: list[str]
    rows: _Count
    accepted: dict[str, _Count]
    fell_back: dict[str, _Count]
    rows_reverted: dict[str, _Count]


class Manifest(Struct, frozen=True, kw_only=True):
    """The fields are described in docs/reference/dataset.md."""

    format_version: int = FORMAT_VERSION
    generator: str = GENERATOR
    version: str
    rules_edition: int = 1
    plan: str
    recipe: dict[str, Any]
    alpha: float
    seed: int
    copies: int
    options: dict[str, Any]
    inputs: list[Input]
    passed_over: dict[str, str]
    shards: list[Shard]
    rejected_files: list[_RejectsPath]
    counts: Counts
    families: dict[str, _Count]
    transforms: dict[str, TransformCounts]
    outcomes: dict[str, _Count]
    clean: dict[str, _Count]
    rejects: dict[str, Rejects]
    dialects: dict[str, _Count]
    repairs: dict[str, _Count]
    failed_by: dict[str, _Count] = {}
    split_by: dict[str, _Count] = {}
    first_unseen_id: str = ""
    rewrites: Rewrites | None = None
    warnings: list[str]

    @property
    def splits(self) -> dict[Split, int]:
        """The number of rows in each split that has any, `train` first."""
        rows: dict[Split, int] = {"train": 0, "test": 0}
        for shard in self.shards:
            rows[shard.split] += shard.rows
        return {split: count for split, count in rows.items() if count}


class _Header(Struct):
    format_version: int
    generator: str


class _StoredRecipe(Recipe, frozen=True, kw_only=True):
    name: str


class _CardOptions(Struct):
    license: str | None = None
    tools: list[str] = []
    hub_inputs: list[str] = []


class _LooseParts(Struct):
    """What commands rely on inside the two fields that `Manifest` gives as plain dicts."""

    recipe: _StoredRecipe
    options: _CardOptions


def has_manifest(folder: Folder) -> bool:
    """Whether the folder holds a manifest of ours, of whatever version."""
    return _header(folder) is not None


def read_manifest(folder: Folder) -> Manifest:
    if not folder.exists():
        raise UsageError(f"{folder.label} does not exist")
    if not folder.is_file(MANIFEST):
        raise PerturbError(
            f"{folder.label} has no {MANIFEST}: it is not a dataset, or its build did not finish"
        )
    header = _header(folder)
    if header is None:
        raise PerturbError(f"{MANIFEST} in {folder.label} is damaged or not written by perturb")
    if header.format_version > FORMAT_VERSION:
        raise PerturbError(
            f"{folder.label} has format version {header.format_version}, and this release reads "
            f"up to {FORMAT_VERSION}; upgrade perturb"
        )
    try:
        return _decode(folder.read(MANIFEST))
    except (ValueError, msgspec.DecodeError, RecursionError, UsageError) as error:
        raise PerturbError(f"{MANIFEST} in {folder.label} is damaged: {error}") from None


def encode_manifest(manifest: Manifest) -> bytes:
    return msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"


def _decode(text: bytes) -> Manifest:
    """The recipe is checked and never loaded, as that would import the modules that it names."""
    manifest = msgspec.json.decode(text, type=Manifest)
    msgspec.json.decode(text, type=_LooseParts)
    # Release 0.1 stored keywords as they were given, such as `dedup=1` or `dedup=None`.
    options = {name: value for name, value in manifest.options.items() if value is not None}
    msgspec.convert(options, BuildOptions, strict=False)
    read_step(manifest.recipe["steps"], "recipe.steps")
    read_stages(manifest.recipe.get("stages", ()))
    return manifest


def _header(folder: Folder) -> _Header | None:
    if not folder.is_file(MANIFEST):
        return None
    with explaining(f"read {MANIFEST} in {folder.label}"):
        text = folder.read(MANIFEST)
    try:
        header = msgspec.json.decode(text, type=_Header)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    return header if header.generator == GENERATOR else None
