"""Draws tasks: a known key and a target, from which the chain follows."""

from collections.abc import Iterator
from itertools import count
from random import Random

from msgspec import Struct

from perturb.pipeline.sandbox.database import Record, database
from perturb.pipeline.sandbox.domain import KEYS, Domain, Link, Role, links_of, plan, wording
from perturb.schemas.model import Split

_LONGEST_SMALL_CHAIN = 2


class Task(Struct, frozen=True, kw_only=True):
    """Two subjects ask for their distance, or for the total of their prices.

    `mode` and `phrasing` are indexes, so that a task reads the same in every domain.
    """

    id: str
    split: Split
    seed: int
    size: str
    subjects: tuple[Record, ...]
    known: tuple[Role, ...]
    target: Role
    mode: int
    phrasing: int

    def request(self, domain: Domain) -> str:
        subjects = [
            wording("subject").format(key=domain.words[key], value=_as_said(key, record))
            for key, record in zip(self.known, self.subjects, strict=True)
        ]
        is_total = len(subjects) > 1 and self.target != "distance"
        mode = domain.modes(self.target)[self.mode : self.mode + 1]
        target = " ".join(["total"] * is_total + [*mode, domain.words[self.target]])
        phrasing: str = wording("requests")[self.phrasing]
        return phrasing.format(target=target, subjects=" and ".join(subjects))


def task_numbered(number: int, split: Split, seed: int, size: str) -> Task:
    rng = Random(f"task {split} {seed} {size} {number}")
    known, target = _question(links_of(size), size, rng)
    return Task(
        id=f"{split}-{seed}-{number}",
        split=split,
        seed=seed,
        size=size,
        subjects=tuple(rng.sample(database(split, seed).records, len(known))),
        known=known,
        target=target,
        mode=rng.randrange(2),
        phrasing=rng.randrange(len(wording("requests"))),
    )


def draw_tasks(split: Split, seed: int, size: str) -> Iterator[Task]:
    return (task_numbered(number, split, seed, size) for number in count())


def _question(links: tuple[Link, ...], size: str, rng: Random) -> tuple[tuple[Role, ...], Role]:
    targets: list[Role] = [*dict.fromkeys(link.target for link in links), "full"]
    while True:
        target = rng.choice(targets)
        is_total = size == "full" and target in ("adult", "child") and rng.random() < 0.5
        known = tuple(rng.choices(KEYS, k=2 if is_total or target == "distance" else 1))
        calls = plan(links, known, target)
        if calls and (size == "full" or len(calls) <= _LONGEST_SMALL_CHAIN):
            return known, target


def _as_said(key: Role, record: Record) -> str:
    return f'"{record.facts[key]}"' if key == "name" else record.facts[key]
