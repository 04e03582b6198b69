"""What a build did to its sources and found in them, as the summary, card and report say it."""

from collections.abc import Callable, Mapping
from itertools import islice

from perturb.pipeline.dataset.manifest import Manifest
from perturb.pipeline.text import plural, share

# The repairs that have a line of their own.
REPLACED = {"credentials_replaced": "credentials", "personal_data_replaced": "personal data"}
OWN_SPLIT = "their own split"
_MOST_FIELDS = 5


def source_notes(manifest: Manifest, quote: Callable[[str], str] = str) -> dict[str, str]:
    """A line for each heading that has something to say. `quote` wraps what came from the user."""

    def by_field(counts: Mapping[str, int]) -> str:
        first = islice(counts.items(), _MOST_FIELDS)
        named = ((name if name == OWN_SPLIT else quote(name), n) for name, n in first)
        return ", ".join(f"{plural(n, 'record')} by {name}" for name, n in named)

    counts, repairs, notes = manifest.counts, manifest.repairs, {}
    if counts.failed:
        notes["Failed runs"] = (
            f"{counts.failed:,} left out ({by_field(manifest.failed_by)}); "
            f"{quote('--include-failed')} keeps them"
        )
    if manifest.split_by:
        notes["Grouped"] = by_field(manifest.split_by)
    if kinds := [
        f"{REPLACED[k]} in {plural(repairs[k], 'record')}" for k in REPLACED if k in repairs
    ]:
        undo = f"; {quote('--allow-secrets')} keeps credentials"
        notes["Replaced"] = " and ".join(kinds) + undo * ("credentials_replaced" in repairs)
    if counts.unlearned_turns:
        notes["Weight 0"] = f"{plural(counts.unlearned_turns, 'turn')} that must not be learned"
    if unseen := counts.unseen_id_calls:
        notes["Unseen ids"] = (
            f"{unseen:,} of {plural(counts.calls, 'call')} ({share(unseen, counts.calls)}) had "
            f"an id that appears nowhere earlier, first in {quote(manifest.first_unseen_id)}"
        )
    return notes
