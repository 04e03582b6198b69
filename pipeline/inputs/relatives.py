"""Finds what the input files have in common: the spans of one trace, or a session and its forks."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import groupby
from typing import Generic, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from perturb.pipeline.inputs.containers import split_file
from perturb.pipeline.inputs.files import Fork, InputFile, Limits, Span
from perturb.pipeline.inputs.traces import Part, examine, parts_of, sorting
from perturb.pipeline.storage import map_files
from perturb.schemas import jsontext
from perturb.schemas.dialects.traces.base import LogFormat
from perturb.schemas.errors import PerturbError
from perturb.schemas.identity import stable_hash

_T = TypeVar("_T")


class _Session(Struct):
    """`turns` holds the place of each turn among the events, its hash, and whether it replies."""

    file: int
    number: int
    id: str = ""
    parents: list[str] = field(default_factory=list)
    first_reply: str = ""
    turns: list[tuple[int, int, bool]] = field(default_factory=list)


class Groups(Generic[_T]):
    """Things that are joined to each other, directly or not."""

    def __init__(self) -> None:
        self._above: dict[_T, _T] = {}

    def of(self, item: _T) -> _T:
        while (above := self._above.get(item, item)) != item:
            self._above[item] = item = self._above.get(above, above)
        return item

    def join(self, one: _T, other: _T) -> None:
        self._above[self.of(other)] = self.of(one)


def with_relatives(files: Sequence[InputFile], limits: Limits) -> list[InputFile]:
    """The same files, each with what its reader must know of the others."""

    def holds_parts(file: InputFile) -> tuple[bool, bool]:
        with suppress(PerturbError), closing(split_file(Span(file), limits)) as raws:
            is_spread, log, _ = examine(file, raws, limits)
            return is_spread and not log, bool(log)
        return False, False  # reading it will say what is wrong

    kinds = list(map_files(holds_parts, files, urls=(file.url for file in files)))
    found = list(files)
    exports = [at for at, (has_spans, _) in enumerate(kinds) if has_spans]
    for first, *rest in _sharing_traces(files, exports, limits) if len(exports) > 1 else ():
        found[first] = replace(files[first], continued_in=tuple(files[at] for at in rest))
        for at in rest:
            found[at] = replace(files[at], is_continuation=True)
    logs = [at for at, (_, is_log) in enumerate(kinds) if is_log]
    for session, fork in _forks([one for at in logs for one in _sessions(files, at, limits)]):
        file = found[session.file]
        found[session.file] = replace(file, forks=(*file.forks, fork))
    return found


def _parts(file: InputFile, limits: Limits) -> Iterator[tuple[LogFormat | None, Part]]:
    with closing(split_file(Span(file), limits)) as whole:
        _, log, raws = examine(file, whole, limits)
        yield from ((log, part) for part in parts_of(raws, log, limits) if part.key is not None)


def _sharing_traces(
    files: Sequence[InputFile], exports: list[int], limits: Limits
) -> Iterable[list[int]]:
    groups = Groups[int]()
    with sorting() as database:
        database.execute("CREATE TABLE traces (id TEXT, file INTEGER, UNIQUE (id, file))")
        for at in exports:
            # Spans that name no trace are one trace only within their file.
            rows = ((part.key, at) for _, part in _parts(files[at], limits) if part.key)
            database.executemany("INSERT OR IGNORE INTO traces VALUES (?, ?)", rows)
        firsts = "SELECT id, min(file) AS first FROM traces GROUP BY id HAVING count(*) > 1"
        pairs = f"SELECT DISTINCT first, file FROM ({firsts}) JOIN traces USING (id)"
        for pair in database.execute(pairs):
            groups.join(*pair)
    members: dict[int, list[int]] = {}
    for at in exports:
        members.setdefault(groups.of(at), []).append(at)
    return members.values()


def _sessions(files: Sequence[InputFile], at: int, limits: Limits) -> Iterator[_Session]:
    for key, parts in groupby(_parts(files[at], limits), key=lambda pair: pair[1].key):
        session = _Session(at, int(str(key)))
        for place, (log, part) in enumerate(parts, 1):
            assert log
            session.id = session.id or str(log.session_id(part.record) or "")
            if (parent := log.parent_id(part.record)) and str(parent) not in session.parents:
                session.parents.append(str(parent))
            if turn := log.turn(part.record):
                digest = stable_hash(jsontext.dumps(turn))
                session.turns.append((place, digest, turn[0]))
                if turn[1] and not session.first_reply:
                    session.first_reply = f"reply {digest}"
        yield session


def _forks(sessions: list[_Session]) -> Iterator[tuple[_Session, Fork]]:
    """A turn is learned in the eldest session that has it, and all take that one's root."""
    groups, replies = Groups[str](), {one.first_reply: one for one in sessions}
    parents = {one.id: one.parents[0] for one in sessions if one.id and one.parents}

    def name(session: _Session) -> str:
        return session.id or f"{session.file} {session.number}"

    def line(session: _Session) -> list[str]:
        """The session and its ancestors."""
        names = dict.fromkeys([session.id, *session.parents])
        while (parent := parents.get(next(reversed(names)))) and parent not in names:
            names[parent] = None
        return list(names)

    for session in sessions:
        # A copy that names no parent opens with a reply of another session, perhaps a late one.
        copies = (replies.get(f"reply {digest}") for _, digest, _ in session.turns)
        for other in (*session.parents, *map(name, filter(None, copies))):
            groups.join(name(session), other)
    roots: dict[str, str] = {}
    seen: dict[str, set[int]] = {}
    for session in sorted(sessions, key=lambda one: (len(line(one)), len(one.turns))):
        family = groups.of(name(session))
        root, known = roots.setdefault(family, line(session)[-1]), seen.setdefault(family, set())
        copied = 0
        for place, digest, is_reply in session.turns:
            if digest not in known:
                break
            copied = place if is_reply else copied
        known.update(digest for _, digest, _ in session.turns)
        if copied or root != session.id:
            yield session, Fork(session.number, root, copied)
