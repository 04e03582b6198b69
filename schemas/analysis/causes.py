"""What an error's own words show: its cause, and a fix that nothing showed before it."""

import re
from functools import cache
from typing import Any

from perturb.data import read_toml
from perturb.schemas import jsontext
from perturb.schemas.analysis.arguments import schema_at
from perturb.schemas.analysis.references import occurrences, occurs
from perturb.schemas.model import Tool, Trajectory

_ON_FORM = re.compile(
    r"(?i)\bformat|prefix|case\b|yyyy|\biso\b|letter|digit|absolute|[#`]|\B'|格式"
)
_NEAR = 50  # characters from a field's name, within which a prompt would state its form
ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def shows_cause(error: str, cause: str) -> bool:
    return cause in _patterns("shown") and bool(_patterns("shown")[cause].search(_plain(error)))


def causes_said(reply: str) -> list[str]:
    """The causes that `reply` gives, in the words of the built-in refusals."""
    return [cause for cause, said in _patterns("said").items() if said.search(reply)]


def shows_fix(error: str, old: Any, new: str) -> bool:
    """Whether `error` names the value `new`, or a rule that makes it out of `old`."""
    text, sent = _plain(error), jsontext.scalar_text(old)
    prefix, mask = new.removesuffix(sent), re.sub(r"\d", "X", new)
    return (
        occurs(text, new)
        or (new == sent.upper() and bool(re.search("(?i)(?<![a-z])(?:upper|capital)|大写", text)))
        or (new == sent.lower() and bool(re.search("(?i)(?<![a-z])lower|小写", text)))
        or (prefix != new and bool(re.search(rf"(?<!\w){re.escape(prefix)}(?!\w)", text)))
        or (re.sub(r"\D", "", new) == re.sub(r"\D", "", sent) != "" and occurs(text, mask))
        or bool(ISO_DAY.fullmatch(new) and re.search("(?i)yyyy-mm-dd|%Y-%m-%d|ISO.?8601", text))
    )


def shows_form(row: Trajectory, tool: Tool, parameter: str, turn: int, value: str) -> bool:
    """Whether the agent could have known before `turn` that `value` is the form to send."""
    schema = schema_at(tool, (parameter,))
    described = f"{schema.get('description', '')} {tool.description}"
    if schema.keys() - {"type", "title", "description"} or _ON_FORM.search(described):
        return True
    if any(occurs(message.text, value) for message in row.messages[: turn + 1]):
        return True
    # A rule in the prompt, or another value of the same field in a result, shows the form too.
    prompt = "\n".join(m.content for m in row.messages[:turn] if m.role == "system")
    near = (prompt[at : at + _NEAR].partition("\n")[0] for at in occurrences(prompt, parameter))
    is_ruled = any(map(_ON_FORM.search, near))
    earlier = (step for step in row.steps if step.turn < turn)
    is_seen = any(
        parameter in s.call.arguments or f'"{parameter}"' in (s.result or "") for s in earlier
    )
    return is_ruled or is_seen or bool(ISO_DAY.fullmatch(value) and "yyyy" in prompt.lower())


def _plain(error: str) -> str:
    """JSON may spell Chinese and quotes with escapes."""
    parsed = jsontext.container(error)
    if parsed is None:
        return error
    return "\n".join(map(jsontext.scalar_text, jsontext.scalars(parsed)))


@cache
def _patterns(key: str) -> dict[str, re.Pattern[str]]:
    table = read_toml("faults/causes.toml")
    return {name: re.compile(own[key].replace("\n", ""), re.I) for name, own in table.items()}
