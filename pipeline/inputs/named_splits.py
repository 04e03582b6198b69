"""The splits that a user has made already, which show in the names of files and folders."""

import re
from collections.abc import Iterable, Mapping

from perturb.pipeline.inputs.fields import LEXICON, words_of
from perturb.schemas.errors import unknown_choice
from perturb.schemas.model import Split

OTHER_SPLIT = "another split"
_SPLITS = {word: split for split, words in LEXICON["splits"].items() for word in words}
_TOPICS, _FILLERS = LEXICON["file_names"]["topics"], LEXICON["file_names"]["fillers"]
_SUFFIXES = re.compile(r"(?:\.(?:n?d?json\w*|[ct]sv|txt|traj|parquet|pq|arrow))(?:\.\w+)?$", re.I)
_NUMBERING = re.compile(r"(?<![a-z0-9])(?:v\d+|(?=[a-f]*\d)[0-9a-f]+)(?![a-z0-9])", re.I)


def split_named(value: object) -> Split | None:
    """The side that the value of a record's own field names, such as `test` or `train_sft`."""
    words = words_of(value).replace("held out", "heldout").split() if isinstance(value, str) else ()
    said = {_SPLITS[word] for word in words if word in _SPLITS}
    return None if not said else "train" if said == {"train"} else "test"


def named_splits(paths: Mapping[str, str], wanted: str | None) -> dict[str, Split | None]:
    """The files to read, each with the split that its rows must stay in, if any.

    `paths` maps each name to its path. Without a training set beside it, `test` in a name may be
    any trial, and decides nothing.
    """
    said = {name: _folder_split(path) for name, path in paths.items()}
    has_folders = len({*said.values()} - {None}) > 1
    in_names = _splits_in(paths)
    said = {name: (has_folders and split) or in_names.get(name) for name, split in said.items()}
    present = {split for split in said.values() if split}
    if wanted is not None and present:
        if (chosen := _SPLITS.get(wanted.lower())) not in present:
            raise unknown_choice("--input-split", wanted, present)
        return {name: None for name, split in said.items() if split == chosen}
    if "train" not in present or len(present) < 2:
        return dict.fromkeys(paths)
    return {
        name: None if split is None else "train" if split == "train" else "test"
        for name, split in said.items()
    }


def _folder_split(path: str) -> str | None:
    """A folder called just `test` outranks a word in a file's name."""
    folders = reversed(path.lower().split("/")[:-1])
    return next(filter(None, map(_SPLITS.get, folders)), None)


def _splits_in(names: Iterable[str]) -> dict[str, str]:
    """A word names a split if it stands alone or last, or if only it tells two names apart.

    So `dev_tools_agent` and `train_booking_agent` are topics, but `train_sft` and `dev_sft` not.
    """
    found, by_rest = {}, dict[tuple[str, ...], dict[str, str]]()
    for name in names:
        for part in _SUFFIXES.sub("", name).split("/"):
            spelt = words_of(_NUMBERING.sub("", part)).split()
            words = [word for word in spelt if word.isalpha() and word not in _FILLERS]
            for at, word in enumerate(words):
                if split := _SPLITS.get(word):
                    by_rest.setdefault((*words[:at], "", *words[at + 1 :]), {})[name] = split
                    if word == words[-1] and (not at or word not in _TOPICS):
                        found[name] = split
    for alike in by_rest.values():
        if len(set(alike.values())) > 1:
            found |= alike
    return found
