"""The options of a build. A new one needs a field here, and the code that reads it.

Each field is a keyword of `build_dataset`, `BuildDataset` and `PerturbRecords`, and a flag of
`build-dataset` and `preview`. Unless it is marked, it is also an entry of the manifest's `options`,
a flag of the card's command, and something that may not change when a build resumes.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from perturb.pipeline.options import Option, declared
from perturb.schemas import jsontext
from perturb.schemas.errors import UsageError

# What the manifest has in place of a private value of `--keep`.
WITHHELD = "WITHHELD"
_Several = (list, tuple, set, frozenset)


def _commas(given: str | Sequence[str]) -> str:
    return given if isinstance(given, str) else ",".join(given)


def as_paths(given: Any) -> list[str]:
    paths: Any = [given] if isinstance(given, str | os.PathLike) else given
    return [os.fspath(path) for path in paths]


def _conditions(given: Mapping[str, object] | Sequence[str]) -> dict[str, list[str]]:
    """The accepted values of each field, from a mapping or from texts such as `reward=1`."""
    conditions: dict[str, list[object]] = {}
    if isinstance(given, Mapping):
        for path, wanted in given.items():
            conditions[path] = [*wanted] if isinstance(wanted, _Several) else [wanted]
    else:
        for text in [given] if isinstance(given, str) else given:
            path, equals, value = str(text).partition("=")
            if not equals or not path.strip() or path[-1] in "<>!" or value.startswith("="):
                raise UsageError(f"--keep takes FIELD=VALUE, such as reward=1, not {text!r}")
            conditions.setdefault(path.strip(), []).append(value.strip())
    return {path: sorted(map(jsontext.scalar_text, values)) for path, values in conditions.items()}


def _unlisted(*arguments: Any, **details: Any) -> Option:
    """An option that the rows do not depend on, or that has a place of its own in the manifest."""
    return msgspec.structs.replace(Option(*arguments, **details), in_manifest=False)


class BuildOptions(Struct, frozen=True, kw_only=True):
    recipe: Annotated[Any, _unlisted("NAME|FILE", "A bundled recipe or TOML file.", "paft")] = None
    only: Annotated[
        str,
        _unlisted("T[,T...]", "Just these transforms, one a row.", convert=_commas, repeats=True),
    ] = ""
    faults: Annotated[
        tuple[str, ...],
        _unlisted("FILE", "Your own errors and renames.", convert=as_paths, repeats=True),
    ] = ()
    alpha: Annotated[
        float | None,
        _unlisted("SHARE", "The share of rows to perturb.", "the recipe's", least=0, most=1),
    ] = None
    seed: Annotated[
        int, _unlisted("N", "The same seed gives the same rows.", least=-(2**63), most=2**63 - 1)
    ] = 0
    copies: Annotated[int, _unlisted("N", "Independent rows for each source.", least=1)] = 1

    tools: Annotated[
        tuple[str, ...],
        Option("FILE", "Tool definitions for records without.", convert=as_paths, repeats=True),
    ] = ()
    keep: Annotated[
        dict[str, tuple[str, ...]],
        Option("FIELD=VALUE", "Read only records that match.", convert=_conditions, repeats=True),
    ] = msgspec.field(default_factory=dict)
    include_failed: Annotated[
        bool, Option("", "Also read the runs that their log marks as failed.")
    ] = False
    group_by: Annotated[
        str | None, Option("FIELD", "Records that share it share a split.", "task or conversation")
    ] = None
    dedup: Annotated[bool, Option("", "Drop sources whose dialogue and tools came before.")] = False
    allow_secrets: Annotated[bool, Option("", "Keep credentials, and do not replace them.")] = False
    redact: Annotated[
        bool, Option("", "Also replace emails, phones, cards, accounts and IP addresses.")
    ] = False
    redact_pattern: Annotated[
        tuple[str, ...],
        _unlisted("REGEX", "Redact what this matches too.", convert=as_paths, repeats=True),
    ] = ()
    redact_model: Annotated[
        str | None, _unlisted("NAME", "Redact names and places too, with this spaCy model.")
    ] = None
    test_size: Annotated[float, Option("SHARE", "The test split's share.", least=0, most=1)] = 0.05
    dialect: Annotated[str | None, Option("NAME", "The records' format.", "detected")] = None
    messages_field: Annotated[str | None, Option("FIELD", "Holds the messages.", "detected")] = None
    tools_field: Annotated[str | None, Option("FIELD", "Holds the tools.", "detected")] = None
    input_config: Annotated[str | None, Option("NAME", "The config of a Hub dataset.")] = None
    input_split: Annotated[
        str | None, Option("NAME", "The split of a dataset or folder to read.", "train")
    ] = None
    # An Arrow string column holds 2 GB. orjson writes 255 levels, and a row adds a few.
    max_record_mb: Annotated[
        float, Option("MB", "Reject larger records.", least=0.001, most=1024)
    ] = 64.0
    max_depth: Annotated[int, Option("N", "Reject records nested deeper.", least=1, most=200)] = 100
    max_messages: Annotated[int, Option("N", "Reject longer dialogues.", least=1)] = 10_000

    rewrite_url: Annotated[
        str | None, _unlisted("URL", "An OpenAI-compatible endpoint that rewords injected text.")
    ] = None
    rewrite_model: Annotated[str | None, _unlisted("NAME", "The model to ask there.")] = None
    rewrite_kinds: Annotated[
        str | None,
        _unlisted("K[,K...]", "Of description, name, user, agent.", "all", convert=_commas),
    ] = None
    rewrite_concurrency: Annotated[
        int, _unlisted("N", "Requests in flight for each worker.", least=1, most=256)
    ] = 8
    rewrite_timeout: Annotated[float, _unlisted("SECONDS", "For each request.", above=0)] = 60.0
    rewrite_cache: Annotated[
        str | None, _unlisted("DIR", "Where replies are kept.", "~/.cache/perturb")
    ] = None

    strict: Annotated[bool, _unlisted("", "Fail if any record is rejected.")] = False
    overwrite: Annotated[bool, _unlisted("", "Replace a dataset that is already in DIR.")] = False

    def for_manifest(self) -> dict[str, Any]:
        names = [field.name for field, option in declared(BuildOptions) if option.in_manifest]
        return {name: jsontext.loads(jsontext.dumps(getattr(self, name))) for name in names}


# For `**options` that are the fields above.
BuildKeyword = Annotated[Any, BuildOptions]
