"""The same facts come in another format, and the agent reads them all the same."""

import re
from collections.abc import Callable, Iterator
from typing import Any
from xml.sax.saxutils import quoteattr

from perturb.schemas import jsontext
from perturb.schemas.analysis.names import singular
from perturb.schemas.claims import Claims
from perturb.schemas.jsontext import Path
from perturb.schemas.model import Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.messages import set_results
from perturb.transforms.editing.tool_uses import results_of_one_tool
from perturb.transforms.language.wording import join_sentences

_MOST_PROSE_FACTS = 5
_LONGEST_RESULT = 8000  # a log repeats each value's path, so it would grow several times over
_DEEPEST = 8


class FormatShift(BuiltInTransform, frozen=True):
    """JSON becomes Markdown at level 1, XML or prose at 2, and `key=value` lines at 3."""

    name = "format_shift"
    family = "feedback"
    summary = "The same facts come as prose, Markdown, XML or a log."

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        said = (m.text for m in trajectory.messages if m.role == "assistant")
        if any("JSON" in text for text in said):
            return Skip("the agent speaks of the results as JSON")
        steps = results_of_one_tool(trajectory, is_shiftable, situation)
        results = [step.result or "" for step in steps]
        if not any(map(jsontext.container, results)):
            return Skip("no tool returns JSON that is short and shallow enough")
        texts, form = shift_format(results, situation)
        claims = Claims(reshaped=[steps[0].call.name], format=form)
        return self._label(set_results(trajectory, steps, texts), claims, steps[0].answer)


def is_shiftable(result: str) -> bool:
    parsed = jsontext.container(result) if len(result) <= _LONGEST_RESULT else None
    level = [parsed]
    for _ in range(_DEEPEST + 1):
        level = [child for value in level for _, child in _children(value)]
    return parsed is not None and not level


def shift_format(results: list[str], situation: Situation) -> tuple[list[str], str]:
    """One tool's JSON results in another format, and that format's name."""
    values = list(map(jsontext.container, results))
    form = {1: "markdown", 2: "xml", 3: "log"}[situation.level]
    if form == "xml" and all(map(_suits_prose, values)) and situation.rng.random() < 0.5:
        form = "prose"
    if form == "xml" and any(re.search("[&<>]", result) for result in results):
        form = "log"  # escaping would respell a value that a later call copies
    seed = situation.rng.getrandbits(64)

    def prose(value: dict[str, Any]) -> str:
        """A program words every field alike."""
        sentences = [
            situation.seeded(seed).tool_line(
                "output.prose", key=key.replace("_", " "), value=_text(item)
            )
            for key, item in value.items()
        ]
        return join_sentences(sentences, situation.tool_language)

    render: dict[str, Callable[[Any], str]] = {
        "markdown": lambda value: "\n".join(_markdown(value, 0)) or "(none)",
        "xml": lambda value: _xml("result", value),
        "prose": prose,
        "log": lambda value: "\n".join(f"{_dotted(path)}={text}" for path, text in _facts(value)),
    }
    return list(map(render[form], values)), form


def _suits_prose(value: Any) -> bool:
    """Only a few short values under plain English names make sentences."""
    return (
        _is_record(value)
        and len(value) <= _MOST_PROSE_FACTS
        and all(re.fullmatch(r"(?!.*(?:s|_at|_to|_by|_on)$)[a-z_]{3,}", key) for key in value)
        and all(type(item) in (str, int, float) for item in value.values())
        and all(_text(item).isascii() and _text(item).count(" ") < 3 for item in value.values())
    )


def _is_record(value: Any) -> bool:
    return bool(value) and isinstance(value, dict) and not any(map(_children, value.values()))


def _text(value: Any) -> str:
    if value in ([], {}, ""):
        return "(none)"
    return value if isinstance(value, str) else jsontext.dumps(value)


def _children(value: Any) -> list[tuple[str | int, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list) else []


def _facts(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Like `jsontext.leaves`, but an empty list is a fact too."""
    if not _children(value):
        yield path, _text(value) if value else jsontext.dumps(value)
    for key, child in _children(value):
        yield from _facts(child, (*path, key))


def _dotted(path: Path) -> str:
    dotted = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path)
    return dotted[1:] if dotted.startswith(".") else f"result{dotted}"


def _markdown(value: Any, depth: int) -> Iterator[str]:
    indent = "   " * depth
    if table := _table(value):
        yield from (f"{indent}| {' | '.join(cells)} |" for cells in table)
        return
    for key, child in _children(value):
        bullet = indent + (f"{key + 1}." if isinstance(key, int) else f"- **{key}**:")
        yield bullet if _children(child) else f"{bullet} {_text(child)}"
        yield from _markdown(child, depth + 1)


def _table(value: Any) -> list[list[str]]:
    """The cells of a list of like records, if it is one and no cell would break a table."""
    if not (isinstance(value, list) and value and all(map(_is_record, value))):
        return []
    head = list(value[0])
    cells = [head, ["---"] * len(head), *([*map(_text, record.values())] for record in value)]
    is_plain = not any(re.search(r"[|\n]", cell) for line in cells for cell in line)
    return cells if is_plain and all(list(record) == head for record in value) else []


def _xml(key: str | int, value: Any, item: str = "item") -> str:
    is_tag = isinstance(key, str) and re.fullmatch(r"[^\W\d][\w-]*", key)
    tag = str(key) if is_tag else item
    attribute = f" key={quoteattr(key)}" if isinstance(key, str) and not is_tag else ""
    if value in ([], {}, ""):
        return f"<{tag}{attribute}/>"
    each = singular(tag) if singular(tag) != tag else "item"
    inner = "".join(_xml(*child, each) for child in _children(value)) or _text(value)
    return f"<{tag}{attribute}>{inner}</{tag}>"
