"""How the scripted agents understand requests, tools and results, from the text alone."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from perturb.pipeline.sandbox.database import shape_of
from perturb.pipeline.sandbox.domain import KEYS, Domain, Link, Role, domains
from perturb.schemas import jsontext
from perturb.schemas.analysis.results import is_error
from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.errors import PerturbError
from perturb.schemas.model import Tool

_SAID = re.compile(
    rf'"(?P<name>[A-Z][A-Za-z ]+)"|\b(?P<position>{shape_of("position")})\b'
    rf"|\b(?P<phone>{shape_of('phone')})\b"
)
Known = tuple[Role, str]


class Question(NamedTuple):
    domain: Domain
    target: Role
    mode: str | None
    subjects: int


def read_question(request: str) -> Question:
    for domain in domains().values():
        roles = {word: role for role, word in domain.words.items()}
        modes = "|".join(domain.price_modes + domain.distance_modes)
        if match := re.search(rf"the (total )?(?:({modes}) )?({'|'.join(roles)}) for ", request):
            target = roles[match[3]]
            return Question(domain, target, match[2], 2 if match[1] or target == "distance" else 1)
    raise PerturbError("a scripted agent understands only the sandbox's requests")


def keys_said(texts: Sequence[str]) -> list[Known]:
    """Each key that the user gave, once and in order. Its shape tells what it is."""
    matches = (match for text in texts for match in _SAID.finditer(text))
    return list(dict.fromkeys((key, m[key]) for m in matches for key in KEYS if m[key]))


def read_link(tool: Tool, domain: Domain) -> Link | None:
    """What a tool does by its documentation, whatever it is called."""
    roles = {word: role for role, word in domain.words.items()}
    words = "|".join(roles)
    targets = re.findall(rf"(?<!of )\bthe ({words})\b", tool.description)
    stated = re.search(rf" for (?:a|two) ({words})s?\b", tool.description)
    source = stated[1] if stated else next((p for p in tool.properties if p in roles), None)
    if not targets or source is None or pattern("no_real_work").search(tool.description):
        return None
    factor = re.search(r"(\d\.\d+) of ", tool.description)
    return Link(roles[source], roles[targets[-1]], float(factor[1]) if factor else None)


def fill(schema: dict[str, Any], keys: list[str], mode: str | None) -> dict[str, Any]:
    """Arguments by the schema's shape: the enum takes the mode, and the rest the keys in order."""
    arguments: dict[str, Any] = {}
    for name, inner in schema["properties"].items():
        if "properties" in inner:
            arguments[name] = fill(inner, keys, mode)
        else:
            arguments[name] = mode if "enum" in inner else keys.pop(0)
    return arguments


def read_result(result: str, keys: Sequence[str], target: Role, domain: Domain) -> str | None:
    """The value that a result gives, unless it failed, broke off or is about something else."""
    if is_error(result) or not all(key in result for key in keys):
        return None
    field = domain.field(target)
    if result.startswith("{"):
        leaves = jsontext.leaves(jsontext.container(result) or {})
        return next((str(value) for path, value in leaves if path[-1:] == (field,)), None)
    for fact in re.split(r"\n|\. |><", result):
        value = re.search(rf"\b{shape_of(target)}\b", fact)
        if value and field in fact.replace(" ", "_"):
            return value[0]
    return None
