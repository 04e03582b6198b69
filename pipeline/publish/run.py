"""Publishes a built dataset: checks it, works out what the repository lacks, and sends that."""

from collections.abc import Callable, Iterator
from itertools import islice
from tempfile import TemporaryDirectory

from huggingface_hub import CommitOperationAdd
from msgspec import Struct

from perturb.pipeline.building.shards import OWN_FILE
from perturb.pipeline.dataset.card import card_to_publish, license_id, with_options
from perturb.pipeline.dataset.card_header import split_card
from perturb.pipeline.dataset.manifest import (
    CARD,
    MANIFEST,
    Manifest,
    encode_manifest,
    has_manifest,
    read_manifest,
)
from perturb.pipeline.dataset.privacy import has_query, public_manifest
from perturb.pipeline.dataset.reading import Dataset
from perturb.pipeline.dataset.validation import validate_dataset
from perturb.pipeline.publish.repository import Repository, RepositoryState
from perturb.pipeline.quiet import quiet_logger
from perturb.pipeline.redaction.personal_data import Finding, find_private
from perturb.pipeline.redaction.redactor import credentials_in, texts_of
from perturb.pipeline.redaction.stand_ins import is_stand_in
from perturb.pipeline.storage import Folder, Location, explaining
from perturb.pipeline.text import plural
from perturb.schemas.errors import PerturbError, UsageError
from perturb.schemas.model import Source

_SHARDS_AT_ONCE = 4
_MOST_NAMED = 3


class Publication(Struct, frozen=True, kw_only=True):
    """What was done, or would be in a dry run. The lists hold paths in the repository."""

    repo_id: str
    url: str
    created: bool
    private: bool
    license: str | None
    uploaded: list[str]
    unchanged: list[str]
    removed: list[str]


# The client logs the signed URLs of uploads that it retries.
@quiet_logger("huggingface_hub")
def check_destination(repo_id: str, license: str | None) -> None:
    """Raise now what a wrong name, token or licence would raise after a long build."""
    repository = Repository(repo_id, None, None, lambda line: None)
    if license:
        repository.check_card(f"---\nlicense: {license}\n---\n")


@quiet_logger("huggingface_hub")
def publish_dataset(
    path: Location,
    repo_id: str,
    *,
    public: bool = False,
    revision: str | None = None,
    license: str | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
    allow_secrets: bool = False,
    allow_personal_data: bool = False,
    token: str | None = None,
    progress: Callable[[str], None] | None = None,
) -> Publication:
    """Upload the output folder of a build to the Hub, as `perturb publish` does.

    `progress` is called with a line of text at each step.
    """
    say, license, folder = progress or (lambda line: None), license_id(license), Folder(path)
    built = read_manifest(folder)
    repository = Repository(repo_id, revision, token, say)
    remote = repository.state()
    present = _descriptions(repository, remote, overwrite)
    say(f"Validating {plural(built.counts.written, 'row')}")
    _require_fit_to_publish(folder, built)
    is_private = remote.private if remote.exists else not public
    personal = not (is_private or allow_personal_data)
    require_nothing_private(folder, built, credentials=not allow_secrets, personal=personal)
    with explaining(f"read {folder.label}"):
        licensed = with_options(built, license=license or _license(folder, present))
        card = card_to_publish(folder, built, licensed, repository.id)
    repository.check_card(card)
    wanted = {CARD: card.encode(), MANIFEST: encode_manifest(public_manifest(licensed))}
    descriptions = {name: text for name, text in wanted.items() if present.get(name) != text}
    shards = [shard for shard in built.shards if remote.files.get(shard.path) != shard.sha256]
    own = [*(shard.path for shard in built.shards), *wanted]
    uploaded = [*(shard.path for shard in shards), *descriptions]
    stale = sorted(filter(_is_shard, remote.files.keys() - own))
    if not dry_run:
        repository.create_if_absent(remote, private=not public)
    if not dry_run and (uploaded or stale):
        added = []
        for start in range(0, len(shards), _SHARDS_AT_ONCE):
            added += repository.upload(folder, shards[start : start + _SHARDS_AT_ONCE])
            say(f"Uploaded {len(added):,} of {plural(len(shards), 'shard')}")
        added += [CommitOperationAdd(name, text) for name, text in descriptions.items()]
        repository.commit(added, stale)
        _require_arrival(repository, own)
    return Publication(
        repo_id=repository.id,
        url=repository.url,
        created=not remote.exists,
        private=is_private,
        license=licensed.options.get("license"),
        uploaded=uploaded,
        unchanged=sorted(set(own) - set(uploaded)),
        removed=stale,
    )


def _is_shard(path: str) -> bool:
    return path.endswith(".parquet") and bool(OWN_FILE.fullmatch(path))


def _descriptions(
    repository: Repository, remote: RepositoryState, overwrite: bool
) -> dict[str, bytes]:
    """The repository's card and manifest. Raises if publishing would replace someone else's."""
    with TemporaryDirectory(prefix="perturb-") as scratch:
        names = [name for name in (CARD, MANIFEST) if name in remote.files]
        present = {name: repository.download(name, remote.revision, scratch) for name in names}
        if overwrite or has_manifest(Folder(scratch)):
            return present
    header, text = split_card(present.get(CARD, b"").decode(errors="replace"))
    # The Hub's form for a new repository writes a card with nothing but the licence.
    is_blank = not text.strip() and header.keys() <= {"license"}
    if MANIFEST in present or not is_blank:
        raise UsageError(
            f"{repository.id} holds a {MANIFEST if MANIFEST in present else CARD} that perturb did "
            "not write; choose another repository, or `perturb publish --overwrite` replaces it"
        )
    return present


def _license(folder: Folder, present: dict[str, bytes]) -> str | None:
    """That of the folder's card, or else the one under which the repository already stands."""
    for card in (folder.read(CARD), present.get(CARD, b"")):
        if isinstance(name := split_card(card.decode(errors="replace"))[0].get("license"), str):
            return name
    return None


def _require_fit_to_publish(folder: Folder, manifest: Manifest) -> None:
    if any(has_query(file.name) for file in manifest.inputs):
        raise PerturbError(
            "the rows' ids hold the query of an input's URL, which may be a signature; download "
            "the input and build from the file"
        )
    if problems := validate_dataset(folder.label).problems:
        raise PerturbError(
            f"{folder.label} is not valid, so nothing was published; {problems[0].where}: "
            f"{problems[0].message} (`perturb validate` lists all problems)"
        )


def _require_arrival(repository: Repository, paths: list[str]) -> None:
    """The client silently leaves out what the repository's `.gitignore` matches."""
    if missing := sorted(paths - repository.state().files.keys()):
        raise PerturbError(
            f"{plural(len(missing), 'file')} did not arrive in {repository.id}, such as "
            f"{missing[0]}; does its .gitignore match them?"
        )


def require_nothing_private(
    folder: Folder, manifest: Manifest, *, credentials: bool, personal: bool
) -> None:
    """The rows are searched however they were built. The message never holds a value."""
    if not (credentials or personal):
        return
    places = [*islice(_places(folder, manifest, credentials, personal), _MOST_NAMED)]
    if named := [place for place, kinds in places if "credential" in kinds]:
        raise PerturbError(
            f"what looks like a credential is in {', '.join(named)}, so nothing was published; "
            "build again without --allow-secrets, or give `perturb publish` --allow-secrets"
        )
    if places:
        kinds = sorted({kind.replace("_", " ") for _, kinds in places for kind in kinds})
        raise PerturbError(
            f"the repository would be public, and personal data ({', '.join(kinds)}) is in "
            f"{', '.join(place for place, _ in places)}, so nothing was published; build with "
            "--redact, or give `perturb publish` --allow-personal-data"
        )


def _places(
    folder: Folder, manifest: Manifest, credentials: bool, personal: bool
) -> Iterator[tuple[str, set[str]]]:
    def kinds_in(value: Source | str) -> set[str]:
        secrets = credentials_in(value) if credentials else ()
        found = [Finding("credential", text) for text in secrets]
        found += (one for text in texts_of(value if personal else ()) for one in find_private(text))
        ours = {one for one in found if is_stand_in(one)}
        # A truncated result may end in the middle of a stand-in.
        others = (one for one in {*found} - ours if not any(one.value in o.value for o in ours))
        return {one.kind for one in others}

    if kinds := kinds_in(encode_manifest(public_manifest(manifest)).decode()):
        yield MANIFEST, kinds
    for row in Dataset(folder).rows():
        source = Source(
            trajectory=row.trajectory, source_id="", original=row.original, metadata=row.metadata
        )
        if kinds := kinds_in(source):
            yield row.id, kinds
