"""Finds the credentials that need no name: vendors' tokens, links, commands and key files."""

import re
from collections.abc import Iterator, Set
from functools import cache
from typing import NamedTuple

from perturb.data import read_toml
from perturb.pipeline.redaction.secrecy import fits, is_random, is_unlike_an_id, pattern

_SHORTEST_BODY = 16
_RUN = re.compile(r"[^\W_]{16,}")


class Rule(NamedTuple):
    marks: frozenset[str]
    needs: str
    kind: str
    pattern: re.Pattern[str]
    inside: re.Pattern[str] | None


@cache
def rules() -> list[Rule]:
    return [
        Rule(
            frozenset(rule["marks"]),
            rule.get("needs", ""),
            rule["kind"],
            re.compile(rule["pattern"], re.VERBOSE),
            re.compile(rule["inside"], re.VERBOSE) if "inside" in rule else None,
        )
        for rule in read_toml("credentials.toml")["rule"]
    ]


def ruled_values(text: str, marks: Set[str]) -> Iterator[str]:
    lower = text.lower()
    for rule in rules():
        if rule.marks.isdisjoint(marks) or rule.needs not in lower:
            continue
        for match in rule.pattern.finditer(text):
            values = rule.inside.findall(match[0]) if rule.inside else [match["value"]]
            yield from (value for value in values if fits(rule.kind, value.rstrip(".,;")))


def tokens(text: str) -> Iterator[str]:
    """Values that their own shape gives away."""
    for value in _shape("setting").findall(text) if "=" in text else ():
        if is_unlike_an_id(value) or (len(value) == 32 and is_random(value)):
            yield from [value] * fits("vague", value)
    position = 0
    while prefix := _shape("prefix").search(text, position):
        shape = _shape("long_body" if prefix[0].endswith(("/", "$")) else "body")
        body = shape.match(text, prefix.end())
        position = body.end() if body else prefix.end() + 1
        if body and _is_made_up(body[0]):
            yield prefix[0] + body[0]


def prefix_of(value: str) -> str:
    """The start of a token, which only says who made it."""
    match = _shape("prefix").match(value)
    return match[0] if match and len(value) - match.end() >= _SHORTEST_BODY else ""


def _is_made_up(body: str) -> bool:
    """And so no name, such as `hf_hub_download_timeout`."""
    if len(body) < _SHORTEST_BODY or pattern("placeholder").search(body):
        return False
    if pattern("instruction").search(body) and not is_random(body):
        return False
    return is_random(body) or any(run.isupper() or not run.isalpha() for run in _RUN.findall(body))


@cache
def _shape(name: str) -> re.Pattern[str]:
    start = "(?<![A-Za-z0-9])" if name == "prefix" else ""
    return re.compile(f"{start}(?:{read_toml('credentials.toml')[name]})", re.VERBOSE | re.ASCII)
