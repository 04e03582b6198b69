"""The card of a finished dataset, with its licence and where its inputs can be had.

Whatever came from the user appears only as code.
"""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import jinja2
import yaml
from msgspec.structs import replace

from perturb.data import ROOT
from perturb.pipeline.build_options import WITHHELD
from perturb.pipeline.dataset.card_header import front_matter, split_card
from perturb.pipeline.dataset.diff.rows import diff_row, unified
from perturb.pipeline.dataset.diff.spans import Folding
from perturb.pipeline.dataset.manifest import CARD, MANIFEST, Manifest, encode_manifest
from perturb.pipeline.dataset.privacy import public_manifest, without_secrets
from perturb.pipeline.dataset.reading import read_cells
from perturb.pipeline.dataset.reproduction import HUB_INPUTS, reproduction
from perturb.pipeline.dataset.source_notes import source_notes
from perturb.pipeline.storage import Folder, explaining
from perturb.pipeline.text import printable, share
from perturb.schemas.errors import UsageError
from perturb.schemas.rows import Row, decode_row
from perturb.transforms import catalogue

_FOLDING = Folding(context=60, change=400, spans=12, tools=2, messages=10)
_MOST_ROWS_READ = 500
_MOST_SHARDS_READ = 4
_SIZES = ("n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M", "100M<n<1B")
_LICENSE = re.compile(r"[a-z0-9][a-z0-9.+-]{0,63}")


def finished_card(
    manifest: Manifest, folder: Folder | None = None, repo_id: str | None = None
) -> str:
    """With the `folder` that holds the shards, the card shows one of the rows."""
    given, manifest = manifest.options, public_manifest(manifest)
    model = manifest.recipe.get("language", {}).get("spacy_model")
    kept = (given.get("keep") or {}).values()
    body = _template().render(
        manifest=manifest,
        counts=manifest.counts,
        location=repo_id or "path/to/this/folder",
        example=folder and _example(folder, manifest),
        known=catalogue(),
        license=manifest.options.get("license"),
        again=reproduction(manifest),
        needed=[*manifest.options.get("tools", ()), *filter(None, [model])],
        is_cut=given != manifest.options or any(WITHHELD in texts for texts in kept),
        notes=source_notes(manifest, lambda text: _code(without_secrets(text))),
        share=share,
    )
    files: dict[str, list[str]] = {
        split: [shard.path for shard in manifest.shards if shard.split == split]
        for split in manifest.splits
    }
    return front_matter(files, **_about(manifest)) + body


def license_id(given: str | None) -> str | None:
    """The Hub spells SPDX identifiers in lower case."""
    if given is not None and not _LICENSE.fullmatch(given.lower()):
        raise UsageError(
            f"--license takes an identifier such as mit, apache-2.0, cc-by-4.0 or other, "
            f"not {given!r}"
        )
    return given and given.lower()


def with_options(manifest: Manifest, **options: Any) -> Manifest:
    given = {key: value for key, value in options.items() if value}
    return replace(manifest, options=manifest.options | given)


def describe_build(
    folder: Folder, manifest: Manifest, inputs: Sequence[str], license: str | None
) -> None:
    """Add what there is to say to the card and the manifest of a build that has just ended."""
    is_on_the_hub = all(location.startswith("hf://datasets/") for location in inputs)
    described = with_options(manifest, license=license, **{HUB_INPUTS: is_on_the_hub and [*inputs]})
    if described != manifest:
        with explaining(f"write to {folder.label}"):
            folder.write(CARD, finished_card(described, folder).encode())
            folder.write(MANIFEST, encode_manifest(described))


def card_to_publish(folder: Folder, built: Manifest, licensed: Manifest, repo_id: str) -> str:
    """A fresh card that names the repository, unless someone has edited the folder's."""
    card = folder.read(CARD).decode(errors="replace")
    if card == finished_card(built, folder):
        return finished_card(licensed, folder, repo_id)
    header, text = split_card(card)
    name = licensed.options.get("license")
    if name in (None, header.get("license")):
        return card
    return f"---\n{yaml.safe_dump(header | {'license': name}, sort_keys=False)}---\n{text}"


def _about(manifest: Manifest) -> dict[str, Any]:
    digits = len(str(manifest.counts.written))
    about = {
        "pretty_name": "Perturbed tool-use trajectories",
        "license": manifest.options.get("license"),
        "task_categories": ["text-generation"],
        "tags": ["tool-use", "function-calling", "agents", "robustness", "synthetic"],
        "size_categories": [_SIZES[min(max(digits - 3, 0), len(_SIZES) - 1)]],
    }
    return {key: value for key, value in about.items() if value}


def _example(folder: Folder, manifest: Manifest) -> Row | None:
    """A short row in which the agent recovers, if there is one near the start."""
    if manifest.options.get("allow_secrets"):  # a card is shown more widely than the rows
        return None
    for shard in manifest.shards[:_MOST_SHARDS_READ]:
        head = islice(read_cells(folder, shard), _MOST_ROWS_READ)
        if perturbed := [cells for cells in head if cells["original"]]:
            return decode_row(min(perturbed, key=_effort))
    return None


def _effort(cells: dict[str, Any]) -> tuple[bool, bool, int]:
    text = "".join(cells["messages"])
    return cells["outcome"] != "recovered", not text.isascii(), len(text)  # the card is in English


def _diff(row: Row) -> str:
    lines = []
    for sign, entry in unified(diff_row(row.original or row.trajectory, row.trajectory, _FOLDING)):
        first, *rest = without_secrets("".join(map(str, entry.text))).strip().split("\n")
        lines += [f"{sign} {entry.role:<10}{first}", *(f"{sign:<12}{line}" for line in rest)]
    return "\n".join(map(str.rstrip, lines))


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {
        "number": "{:,}".format,
        "cell": lambda text: text.replace("|", r"\|"),
        "code": _code,
        "fenced": _fenced,
        "diff": _diff,
        "printable": printable,
        "without_secrets": without_secrets,
    }
    return environment.from_string((ROOT / "templates" / "card.md.jinja").read_text("utf-8"))


def _code(text: str) -> str:
    """A code span, inside which nothing is Markdown or HTML."""
    text = printable(text)
    fence = _fence(text, least=1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _fenced(text: str, language: str) -> str:
    fence = _fence(text, least=3)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _fence(text: str, least: int) -> str:
    """More backticks than the text has in a row, so that it cannot end its own block."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
