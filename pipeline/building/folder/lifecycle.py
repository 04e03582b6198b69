"""The life of an output folder. `datasets` loads what the card lists, so the card is the switch."""

import hashlib
from collections.abc import Collection

from msgspec.structs import replace

from perturb.pipeline.building.folder.resume import count_finished, store_plan, stored_plan
from perturb.pipeline.building.plan import Plan
from perturb.pipeline.building.shards import OWN_FILE
from perturb.pipeline.dataset.card import finished_card
from perturb.pipeline.dataset.card_header import front_matter
from perturb.pipeline.dataset.manifest import (
    CARD,
    MANIFEST,
    Manifest,
    encode_manifest,
    has_manifest,
    read_manifest,
)
from perturb.pipeline.dataset.workspace import (
    PLAN,
    PREVIOUS_CARD,
    UNFINISHED,
    WORKSPACE,
    clear_progress,
    clear_work,
    is_unfinished,
)
from perturb.pipeline.storage import PARTIAL, Folder
from perturb.schemas.errors import PerturbError, UsageError

_SUBFOLDERS = ("data", "rejected")
# It names a file that does not exist, so that nothing loads the shards written so far.
_UNFINISHED_CARD = (
    front_matter({"train": ["data/the-build-did-not-finish.parquet"]})
    + "This build is running, or did not finish.\n"
).encode()


def check_output(folder: Folder, overwrite: bool) -> None:
    """Refuse a folder that a build could harm. What a failed build left is no loss."""
    if folder.is_file():
        raise UsageError(f"--output {folder.label} is a file; give a folder")
    if has_manifest(folder):
        if not overwrite and not _lacks_only_tidying(folder):
            raise UsageError(f"{folder.label} already holds a dataset; --overwrite replaces it")
        return
    is_ours = is_unfinished(folder) or _has_unfinished_card(folder)
    for name in (MANIFEST, CARD):
        if folder.exists(name) and not (name == CARD and is_ours):
            raise UsageError(
                f"{folder.label} holds a {name} that perturb did not write; choose another --output"
            )
    if not overwrite and not is_unfinished(folder) and set(folder.names()) - {WORKSPACE}:
        raise UsageError(
            f"{folder.label} is not empty; choose another --output, or add --overwrite to build "
            "beside the files in it"
        )


def distinct(folder: Folder, plan: Plan) -> Plan:
    """The plan, under a name whose shards cannot harm those of the dataset in the folder.

    Equal plans write equal bytes, unless a model is asked for the wording.
    """
    previous = _previous(folder)
    if not (plan.settings.rewrite and previous and previous.plan == plan.name):
        return plan
    name = hashlib.sha256(plan.name.encode()).hexdigest()[: len(plan.name)]
    return replace(plan, name=name)


def begin(folder: Folder, plan: Plan, is_resumed: bool) -> None:
    folder.write(UNFINISHED, b"")
    _restore_card(folder)
    if is_resumed:
        clear_progress(folder)
    else:
        _discard(folder)
    store_plan(folder, plan)


def commit(folder: Folder, manifest: Manifest) -> None:
    if (previous := _previous(folder)) and folder.is_file(CARD):
        folder.write(PREVIOUS_CARD, previous.plan.encode() + b"\n" + folder.read(CARD))
    card = finished_card(manifest, folder).encode()
    # The manifest's bytes go first, so that a full disk cannot come between the two.
    with folder.create(MANIFEST) as file:
        file.write(encode_manifest(manifest))
        file.flush()
        folder.write(CARD, card)
    _remove_own_files(folder, but=_files_of(manifest))
    clear_work(folder)
    folder.remove(UNFINISHED)


def settle(folder: Folder, plan: Plan, has_failed: bool) -> int:
    """Tidy up after a build that stopped. Returns how many finished units it leaves to resume."""
    if not folder.is_file(PLAN):
        return 0
    for subfolder in (*_SUBFOLDERS, ""):
        folder.remove(*filter(PARTIAL.search, folder.names(subfolder)))
    _restore_card(folder)
    finished = count_finished(folder, plan)
    if has_failed and not finished:  # nothing is lost, and the mended command needs no --overwrite
        abandon(folder, ())
    return finished


def abandon(folder: Folder, rejects: Collection[str]) -> bool:
    """Remove the shards of a failed build. True if its `rejects` stay, for the user to read.

    They do not stay beside a previous dataset, which is left as it was.
    """
    _discard(folder, rejects)
    if not has_manifest(folder):
        return True
    folder.remove(UNFINISHED)
    return False


def finished_as(folder: Folder, plan: str) -> Manifest | None:
    """The folder's manifest, if it is that of this plan and no build is under way."""
    manifest = None if is_unfinished(folder) else _previous(folder)
    return manifest if manifest and manifest.plan == plan else None


def _discard(folder: Folder, rejects: Collection[str] = ()) -> None:
    clear_work(folder)
    if not has_manifest(folder):
        _remove_own_files(folder, but=rejects)
    elif previous := _previous(folder):  # otherwise there is no telling which files are its own
        _remove_own_files(folder, but=_files_of(previous))


def _restore_card(folder: Folder) -> None:
    """Make the card agree with the manifest, as a build may have stopped between the two."""
    if not has_manifest(folder):
        if not _has_unfinished_card(folder):
            folder.write(CARD, _UNFINISHED_CARD)
    elif folder.is_file(PREVIOUS_CARD) and (previous := _previous(folder)):
        plan, _, card = folder.read(PREVIOUS_CARD).partition(b"\n")
        if plan.decode() == previous.plan:
            folder.write(CARD, card)
        folder.remove(PREVIOUS_CARD)


def _previous(folder: Folder) -> Manifest | None:
    try:
        return read_manifest(folder)
    except PerturbError:
        return None


def _lacks_only_tidying(folder: Folder) -> bool:
    plan, manifest = stored_plan(folder), _previous(folder)
    return bool(plan and manifest and plan.name == manifest.plan)


def _has_unfinished_card(folder: Folder) -> bool:
    return folder.is_file(CARD) and folder.read(CARD) == _UNFINISHED_CARD


def _files_of(manifest: Manifest) -> set[str]:
    return {shard.path for shard in manifest.shards} | set(manifest.rejected_files)


def _remove_own_files(folder: Folder, but: Collection[str]) -> None:
    for subfolder in (*_SUBFOLDERS, ""):
        own = filter(OWN_FILE.fullmatch, folder.names(subfolder))
        folder.remove(*(name for name in own if name not in but))
    for subfolder in _SUBFOLDERS:
        folder.remove_if_empty(subfolder)
