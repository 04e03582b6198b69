"""Writes docs/reference/examples.md from the sample corpus: python -m tests.benchmarks.examples"""

import difflib
import json
from itertools import islice

from msgspec.structs import replace

from perturb.schemas.analysis.habits import habits
from perturb.transforms import Skip, catalogue
from perturb.transforms.context import default_context
from perturb.transforms.lookups import lookups_in
from tests.corpora import ROOT
from tests.dialogues import apply, sample_sources

PAGE = ROOT / "docs" / "reference" / "examples.md"
_WIDTH, _CONTEXT_WIDTH = 180, 90
_CANDIDATES = 12
_MOST_TOOLS = 2
_HEAD = """# Examples

One before and after for each transform, from the bundled `sample` corpus. Lines with `-` are the
source's and lines with `+` the perturbed row's. Long lines are cut, and most tools that are not
called are left out. `python -m tests.benchmarks.examples` writes this page.
"""


def own_tools(trajectory, other):
    """The definitions that `other` lacks; of many, those that are called."""
    tools = [tool for tool in trajectory.tools if tool not in other.tools]
    if len(tools) > _MOST_TOOLS:
        called = {step.call.name for step in (*trajectory.steps, *other.steps)}
        tools = [tool for tool in tools if tool.name in called] or tools
    return {f"tools      {t.name}({', '.join(t.properties)}): {t.description}" for t in tools}


def lines(trajectory):
    for message in trajectory.messages:
        if message.content:
            yield f"{message.role:10} {message.content}".replace("\n", " ⏎ ")
        for call in message.tool_calls:
            yield f"assistant  {call.name}({json.dumps(call.arguments, ensure_ascii=False)})"


def shortened(line):
    if line.startswith("@@"):
        return "  ..."
    width = _CONTEXT_WIDTH if line.startswith(" ") else _WIDTH
    return f"{line[0]} {line[1:width]}" + "…" * (len(line) > width)


def difference(before, after):
    old, new = own_tools(before, after), own_tools(after, before)
    tools = [*sorted(f"-{line}" for line in old - new), *sorted(f"+{line}" for line in new - old)]
    turns = [*difflib.unified_diff([*lines(before)], [*lines(after)], n=1, lineterm="")][3:]
    return [shortened(line) for line in tools + turns if not line.startswith(" system")]


def differences(name):
    lookups = lookups_in(source.trajectory for source in sample_sources())
    context = replace(default_context(), lookups=lookups)
    for seed, source in enumerate(sample_sources()):
        row = apply(name, source.trajectory, seed, context)
        if not isinstance(row, Skip) and habits(source.trajectory).language == "en":
            yield difference(source.trajectory, row)


def example(name):
    """The shortest change among the first English rows."""
    return min(islice(differences(name), _CANDIDATES), key=lambda diff: len(" ".join(diff).split()))


def page():
    sections = (
        f"\n## `{name}`\n\n{cls.summary}\n\n```diff\n" + "\n".join(example(name)) + "\n```\n"
        for name, cls in catalogue().items()
    )
    return _HEAD + "".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
