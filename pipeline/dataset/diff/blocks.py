"""Messages and tools as plain text, and which of a row's belong to which of its original's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import product, starmap
from typing import Any

from perturb.pipeline.dataset.diff.spans import words
from perturb.schemas.dialects.literals import spaced_json
from perturb.schemas.model import Message, Tool, Trajectory

_LEAST_LIKENESS = 0.3
_MOST_COMPARISONS = 2500
_TELLING_LENGTH = 2000


@dataclass(frozen=True)
class DiffBlock:
    """Call ids are left out: an inserted call renumbers the rest, which is no news."""

    role: str
    name: str = ""
    text: str = ""
    position: int = field(default=0, compare=False)


# The original's and the row's. None where the other has no counterpart.
BlockPair = tuple[DiffBlock | None, DiffBlock | None]


def message_block(position: int, message: Message) -> DiffBlock:
    lines = [f"(reasoning) {message.reasoning}"] if message.reasoning else []
    lines += [message.content] if message.content else []
    for call in message.tool_calls:
        arguments = ", ".join(
            f"{key}={spaced_json(value)}" for key, value in call.arguments.items()
        )
        lines.append(f"{call.name}({arguments})")
    role = "result" if message.role == "tool" else message.role
    return DiffBlock(role, message.name or "", "\n".join(lines), position)


def tool_block(position: int, tool: Tool) -> DiffBlock:
    lines = [tool.description] if tool.description else []
    lines += [_parameter(name, s, name in tool.required) for name, s in tool.properties.items()]
    shown = ("type", "properties", "required")
    if rest := {key: value for key, value in tool.parameters.items() if key not in shown}:
        lines.append(spaced_json(rest))
    return DiffBlock("tool", tool.name, "\n".join(lines), position)


def pair_tools(original: Trajectory, row: Trajectory) -> list[BlockPair]:
    before = {tool.name: tool_block(index, tool) for index, tool in enumerate(original.tools)}
    for label in row.perturbations:
        before = {label.claims.renamed.get(name, name): block for name, block in before.items()}
    after = starmap(tool_block, enumerate(row.tools))
    pairs: list[BlockPair] = [(before.pop(block.name, None), block) for block in after]
    return pairs + [(block, None) for block in before.values()]


def pair_messages(original: Trajectory, row: Trajectory) -> list[BlockPair]:
    before, after = ([*starmap(message_block, enumerate(t.messages))] for t in (original, row))
    if [block.role for block in before] == [block.role for block in after]:
        return list(zip(before, after, strict=True))
    pairs: list[BlockPair] = []
    for tag, i, j, k, m in SequenceMatcher(None, before, after).get_opcodes():
        pairs += (zip if tag == "equal" else _pair_alike)(before[i:j], after[k:m])
    # Of a call and its retry, the first is the source's, so added turns slide down past it.
    added = 0
    for at, (old, new) in enumerate(pairs):
        if old is None:
            added += 1
        elif added and old == new == (first := pairs[at - added][1]):
            pairs[at - added], pairs[at] = (old, first), (None, new)
        else:
            added = 0
    return pairs


def _pair_alike(before: Sequence[DiffBlock], after: Sequence[DiffBlock]) -> Iterator[BlockPair]:
    """The two most alike, then those on either side of them. difflib pairs only equal blocks."""
    scores = {}
    if len(before) * len(after) <= _MOST_COMPARISONS:
        old, new = (enumerate(map(_vocabulary, blocks)) for blocks in (before, after))
        for (i, old_words), (k, new_words) in product(old, new):
            scores[i, k] = _likeness(old_words, new_words) * (before[i].role == after[k].role)
    if max(scores.values(), default=0) < _LEAST_LIKENESS:
        yield from ((block, None) for block in before)
        yield from ((None, block) for block in after)
        return
    i, k = max(scores, key=scores.__getitem__)
    yield from _pair_alike(before[:i], after[:k])
    yield before[i], after[k]
    yield from _pair_alike(before[i + 1 :], after[k + 1 :])


def _likeness(old: set[str], new: set[str]) -> float:
    """Half of it is for one text lying within the other, as a result does when buried in logs."""
    shared = len(old & new)
    return shared and (shared / len(old | new) + shared / min(len(old), len(new))) / 2


def _vocabulary(block: DiffBlock) -> set[str]:
    return {word for word in words(block.text[:_TELLING_LENGTH]) if word[0].isalnum()}


def _parameter(name: str, schema: Any, required: bool) -> str:
    if not isinstance(schema, dict):
        return f"  {name}: {spaced_json(schema)}"
    rest = dict(schema)
    kind = f"{rest.pop('type', 'any')}{', required' * required}"
    about = [str(rest.pop("description", "")), spaced_json(rest) if rest else ""]
    return f"  {name} ({kind}) {' '.join(filter(None, about))}".rstrip()
