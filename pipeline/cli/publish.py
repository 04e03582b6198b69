"""`perturb publish`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from perturb.pipeline.cli.options import DatasetFolder, option, switch
from perturb.pipeline.cli.terminal import say
from perturb.pipeline.text import plural

if TYPE_CHECKING:
    from perturb.pipeline.publish.run import Publication

_MOST_LISTED = 20

License = Annotated[str | None, option("ID", "The card's licence, such as apache-2.0.")]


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
