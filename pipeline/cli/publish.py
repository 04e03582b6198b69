"""`perturb publish`, and the flags of the build that lead up to it."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from perturb.pipeline.cli.options import DatasetFolder, option, switch
from perturb.pipeline.cli.terminal import say
from perturb.pipeline.text import plural

if TYPE_CHECKING:
    from perturb.pipeline.dataset.manifest import Manifest
    from perturb.pipeline.publish.run import Publication

_MOST_LISTED = 20
_NOT_FINISHED = (
    "warning: --license and --push-to-hub had no finished build to act on; run `perturb publish` "
    "once there is one"
)

License = Annotated[str | None, option("ID", "The card's licence, such as apache-2.0.")]
PushToHub = Annotated[
    str | None, option("REPO_ID", "Then publish to the Hub. A new repository is private.")
]


def publish(
    folder: DatasetFolder,
    repo_id: Annotated[str, typer.Argument(metavar="REPO_ID", help="OWNER/NAME, or NAME.")],
    public: Annotated[
        bool, switch("--public", "Make a new repository public, not private.")
    ] = False,
    revision: Annotated[str | None, option("BRANCH", "Created if absent.  [default: main]")] = None,
    license: License = None,
    dry_run: Annotated[
        bool, switch("--dry-run", "Check and list everything, and change nothing.")
    ] = False,
    overwrite: Annotated[
        bool, switch("--overwrite", "Replace a card that perturb did not write.")
    ] = False,
    allow_secrets: Annotated[
        bool, switch("--allow-secrets", "Publish rows that seem to hold credentials.")
    ] = False,
    allow_personal_data: Annotated[
        bool,
        switch("--allow-personal-data", "Let a public repository have personal data."),
    ] = False,
) -> None:
    """Upload a built dataset to the Hugging Face Hub."""
    from perturb.pipeline import publish_dataset

    done = publish_dataset(
        folder,
        repo_id,
        public=public,
        revision=revision,
        license=license,
        dry_run=dry_run,
        overwrite=overwrite,
        allow_secrets=allow_secrets,
        allow_personal_data=allow_personal_data,
        progress=lambda line: say(line, sys.stderr),
    )
    _print_publication(done, dry_run)
    if public and done.private:
        say("warning: the repository was private and stays so; change that in its settings")
    if not done.license:
        say("warning: the card states no licence; --license ID gives it one")


def after_build(
    inputs: Sequence[str], output: str, license: str | None, repo_id: str | None
) -> Callable[["Manifest | None"], None]:
    """Check `--license` and `--push-to-hub` now, and return what acts on them after the build."""
    from perturb.pipeline.dataset.card import describe_build, license_id
    from perturb.pipeline.storage import Folder

    license = license_id(license)
    if repo_id is not None:
        from perturb.pipeline.publish.run import check_destination

        check_destination(repo_id, license)

    def finish(manifest: "Manifest | None") -> None:
        if manifest is None:  # a dry run, or a job that goes on without us
            if license or repo_id:
                say(_NOT_FINISHED)
            return
        describe_build(Folder(output), manifest, inputs, license)
        if repo_id is not None:
            say()
            publish(output, repo_id)

    return finish


def _print_publication(done: "Publication", dry_run: bool) -> None:
    verb, upload, remove = "Published", "uploaded", "removed"
    if dry_run:
        verb = "Would create" if done.created else "Would update"
        upload, remove = "to upload", "to remove"
    say(
        f"{verb} {done.url} ({'private' if done.private else 'public'}): "
        f"{plural(len(done.uploaded), 'file')} {upload}, {len(done.unchanged):,} unchanged, "
        f"{len(done.removed):,} {remove}"
    )
    if not dry_run:
        return
    for action, paths in (("upload", done.uploaded), ("remove", done.removed)):
        for path in paths[:_MOST_LISTED]:
            say(f"  {action} {path}")
        if len(paths) > _MOST_LISTED:
            say(f"  {action} {len(paths) - _MOST_LISTED:,} more")
