"""Keeps the builder's paths and secrets out of what other people get."""

import re

from msgspec.structs import replace

from perturb.pipeline.dataset.manifest import Manifest
from perturb.schemas.jsontext import map_texts

_URL = re.compile(
    r"""\b([a-z][a-z0-9+.-]{1,20}://)(?:[^\s/"']*@)?([^\s?"']*)(?:\?[^\s"']*)?""", re.I
)
_QUERY = re.compile(r"\?[\w.%-]+=\S*")
_TOKEN = re.compile(r"\b(?:hf_[A-Za-z0-9]{30,}|sk-[\w-]{20,}|gh[pousr]_[A-Za-z0-9]{30,})")
_ROOT = r"(?:file://|~|[A-Za-z]:|\\)?[/\\]"
_WHOLE_PATH = re.compile(_ROOT + r"[^\n]*[/\\][^\n]*")
_PATH_IN_TEXT = re.compile(rf"""(?<![^\s"'`(=\[]){_ROOT}(?:[^\s/\\"'`]+[/\\])+(?=[^\s/\\"'`])""")
# What the rows are written from. A stack trace in them has paths, but not the builder's.
_CONTENT = ("wording", "lexicon")


def without_secrets(text: str) -> str:
    """Prose with only the last part of each absolute path, and no token, password or query."""
    text = _URL.sub(r"\1\2", _PATH_IN_TEXT.sub("", text))
    return _TOKEN.sub("[token]", _QUERY.sub("", text))


def has_query(name: str) -> bool:
    """Whether an input's name ends in a URL's query, where signatures are."""
    return bool(_QUERY.search(name))


def public_manifest(manifest: Manifest) -> Manifest:
    """The manifest for a copy of the dataset that has no `rejected/`."""
    recipe = {k: v if k in _CONTENT else map_texts(v, _cleaned) for k, v in manifest.recipe.items()}
    if model := manifest.recipe.get("language", {}).get("spacy_model"):
        recipe["language"] = recipe["language"] | {"spacy_model": _last_part(model)}
    rewrites = manifest.rewrites
    return replace(
        manifest,
        recipe=recipe,
        options=map_texts(manifest.options, _cleaned),
        inputs=[replace(file, name=_cleaned(file.name)) for file in manifest.inputs],
        # Files that were not read, and quotes from records that were not used, stay at home.
        passed_over={},
        rejected_files=[],
        rejects={kind: replace(one, example="") for kind, one in manifest.rejects.items()},
        rewrites=rewrites and replace(rewrites, model=_cleaned(rewrites.model)),
        warnings=[without_secrets(warning) for warning in manifest.warnings],
    )


def _cleaned(text: str) -> str:
    # A setting that is a path and nothing else may have spaces in it.
    return without_secrets(_last_part(text) if _WHOLE_PATH.fullmatch(text) else text)


def _last_part(path: str) -> str:
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]
