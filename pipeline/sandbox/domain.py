"""The sandbox's graph of tools, the routes through it, and the words that a domain gives it."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, Literal

from msgspec import Struct, convert
from msgspec.structs import replace

from perturb.data import read_toml
from perturb.schemas.errors import unknown_choice
from perturb.schemas.model import Tool

Role = Literal[
    "name", "position", "phone", "district", "category", "distance", "adult", "child", "full"
]
KEYS: tuple[Role, ...] = ("name", "position", "phone")
SIZES = ("small", "full")
_EXAMPLES = {"name": "Abcd", "position": "A00", "phone": "0000"}  # no database holds these


class Link(Struct, frozen=True):
    """What a tool yields from what. `factor` is a price's documented share of the full price."""

    source: Role
    target: Role
    factor: float | None = None


class Domain(Struct, frozen=True):
    words: dict[Role, str]
    price_modes: tuple[str, ...]
    distance_modes: tuple[str, ...]

    def field(self, role: Role) -> str:
        return self.words[role].replace(" ", "_")

    def modes(self, target: Role) -> tuple[str, ...]:
        if target == "distance":
            return self.distance_modes
        return self.price_modes if target in ("adult", "child", "full") else ()

    def key_parameters(self, link: Link) -> list[str]:
        field = self.field(link.source)
        return [f"from_{field}", f"to_{field}"] if link.target == "distance" else [field]

    def tool_name(self, link: Link) -> str:
        by_key = f"_by_{self.field(link.source)}" if link.target in ("district", "category") else ""
        return f"get_{self.field(link.target)}{by_key}"

    def tool_for(self, link: Link, is_brief: bool) -> Tool:
        """A brief tool has no descriptions of its parameters."""
        keys = self.key_parameters(link)
        slots = {
            "source": self.words[link.source],
            "target": self.words[link.target],
            "whole": self.words["full"],
            "factor": link.factor,
            "example": _EXAMPLES[link.source],
        }

        def schema(line: str) -> dict[str, Any]:
            described = {} if is_brief else {"description": wording(line).format(**slots)}
            return {"type": "string", **described}

        lines = ("first", "second") if len(keys) > 1 else ("parameter",)
        properties = {key: schema(line) for key, line in zip(keys, lines, strict=True)}
        if modes := self.modes(link.target):
            properties["mode"] = schema("mode") | {"enum": list(modes)}
        line = "share" if link.factor else "tool_of_two" if len(keys) > 1 else "tool"
        parameters = {"type": "object", "properties": properties, "required": list(properties)}
        return Tool(self.tool_name(link), wording(line).format(**slots), parameters)


def wording(key: str) -> Any:
    return read_toml("sandbox.toml")["wording"][key]


@cache
def domains() -> dict[str, Domain]:
    return convert(read_toml("sandbox.toml")["domains"], dict[str, Domain])


def domain_named(name: str) -> Domain:
    if name not in domains():
        raise unknown_choice("domain", name, domains())
    return domains()[name]


def links_of(size: str) -> tuple[Link, ...]:
    if size not in SIZES:
        raise unknown_choice("size", size, SIZES)
    cycle = (Link("name", "position"), Link("position", "phone"), Link("phone", "name"))
    small = (*cycle, Link("name", "adult", 0.5))
    if size == "small":
        return small
    facts: tuple[Role, ...] = ("district", "category")
    lookups = (Link(key, fact) for fact in facts for key in KEYS)
    return (*small, Link("name", "child", 0.2), *lookups, Link("position", "distance"))


def inverted(links: Iterable[Link]) -> tuple[Link, ...]:
    """The same tools, with the cycle of keys running the other way."""
    return tuple(
        replace(link, source=link.target, target=link.source) if link.target in KEYS else link
        for link in links
    )


def route(links: Sequence[Link], known: Role, target: Role) -> list[Link] | None:
    """For a distance, the chain that gets one of its two positions. None if there is no way."""
    if target == "distance":
        has_tool = any(link.target == "distance" for link in links)
        return route(links, known, "position") if has_tool else None
    reached: dict[Role, list[Link]] = {known: []}
    queue = [known]
    for role in queue:
        chain = reached[role]
        if role == target or (target == "full" and chain and chain[-1].factor):
            return chain
        for link in links:
            if link.source == role and link.target not in reached:
                reached[link.target] = [*chain, link]
                queue.append(link.target)
    return None


def plan(links: Sequence[Link], known: Sequence[Role], target: Role) -> list[Link] | None:
    """Every call that a task needs, in order."""
    calls: list[Link] = []
    for key in known:
        if (chain := route(links, key, target)) is None:
            return None
        calls += chain
    return calls + [link for link in links if link.target == target == "distance"]
