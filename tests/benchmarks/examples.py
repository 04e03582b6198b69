"""Writes docs/reference/examples.md from the sample corpus: python -m tests.benchmarks.examples"""

import difflib
import json

from msgspec.structs import replace

from perturb.schemas.analysis.habits import habits
from perturb.transforms import Skip, catalogue
from perturb.transforms.context import default_context
from perturb.transforms.lookups import lookups_in
from tests.corpora import ROOT
from tests.dialogues import apply, sample_sources

PAGE = ROOT / "docs" / "reference" / "examples.md"
_WIDTH = 220
_MOST_LINES = 14
_HEAD = """# Examples

One before and after for each transform, from the bundled `sample` corpus. Lines with `-` are the
source's and lines with `+` the perturbed row's. Long lines and unchanged stretches are cut.
`python -m tests.benchmarks.examples` writes this page.
"""


def lines(trajectory):
    for tool in trajectory.tools:
        yield f"tools      {tool.name}({', '.join(tool.properties)}): {tool.description}"
    for message in trajectory.messages:
        if message.content:
            yield f"{message.role:10} {message.content}".replace("\n", " ⏎ ")
        for call in message.tool_calls:
            yield f"assistant  {call.name}({json.dumps(call.arguments, ensure_ascii=False)})"


def difference(before, after):
    diff = [*difflib.unified_diff([*lines(before)], [*lines(after)], n=1, lineterm="")][3:]
    kept = [line for line in diff if not line.startswith((" tools", " system"))]
    cut = ["  ..." if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in kept]
    return [line if len(line) <= _WIDTH else line[:_WIDTH] + "…" for line in cut]


def example(name):
    """The first English row whose change is short enough to show."""
    shortest = None
    lookups = lookups_in(source.trajectory for source in sample_sources())
    context = replace(default_context(), lookups=lookups)
    for seed, source in enumerate(sample_sources()):
        row = apply(name, source.trajectory, seed, context)
        if not isinstance(row, Skip) and habits(source.trajectory).language == "en":
            diff = difference(source.trajectory, row)
            if len(diff) <= _MOST_LINES:
                return diff
            shortest = min(shortest or diff, diff, key=len)
    return shortest


def page():
    sections = (
        f"\n## `{name}`\n\n{cls.summary}\n\n```diff\n" + "\n".join(example(name)) + "\n```\n"
        for name, cls in catalogue().items()
    )
    return _HEAD + "".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
