"""Looks for private values in what is about to be published."""

from collections.abc import Iterator
from itertools import islice

from perturb.pipeline.dataset.manifest import MANIFEST, Manifest, encode_manifest
from perturb.pipeline.dataset.privacy import public_manifest
from perturb.pipeline.dataset.reading import Dataset
from perturb.pipeline.redaction.personal_data import Finding, find_private
from perturb.pipeline.redaction.redactor import credentials_in, texts_of
from perturb.pipeline.redaction.stand_ins import is_stand_in
from perturb.pipeline.storage import Folder
from perturb.schemas.errors import PerturbError
from perturb.schemas.model import Source

_MOST_NAMED = 3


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
