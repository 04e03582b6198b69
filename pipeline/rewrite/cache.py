"""Keeps the model's replies on disk, so that a rerun gives the same rows and asks nothing."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from perturb.pipeline.rewrite.prompts import Reply, Request, prompt_for
from perturb.schemas.errors import PerturbError

_LOCK_SECONDS = 60
_LOOK_UP = "SELECT text FROM replies WHERE key = ? AND fault IS NULL"
_STORE = """INSERT INTO replies VALUES (?, ?, NULL) ON CONFLICT (key)
DO UPDATE SET text = excluded.text, fault = NULL WHERE fault IS NOT NULL"""
_TABLES = """
CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, text TEXT NOT NULL, fault TEXT);
CREATE TABLE IF NOT EXISTS finished (plan TEXT PRIMARY KEY);
"""


def cache_key(model: str, request: Request) -> str:
    return hashlib.sha256(msgspec.json.encode((model, prompt_for(request)))).hexdigest()


class Cache:
    """Replies are stored as they came, so a stricter check needs no new request."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, key: str) -> Reply | None:
        rows = self._database.execute(_LOOK_UP, [key])
        return next((Reply(*row) for row in rows.fetchall()), None)

    def put(self, key: str, reply: Reply) -> Reply:
        """The reply to use. Where two processes asked at once, both take the one stored first."""
        if reply.fault:  # a later try may go better
            return reply
        self._database.execute(_STORE, (key, reply.text))
        return self.get(key) or reply

    def has_finished(self, plan: str) -> bool:
        rows = self._database.execute("SELECT 1 FROM finished WHERE plan = ?", [plan])
        return bool(rows.fetchall())

    def mark_finished(self, plan: str) -> None:
        self._database.execute("INSERT OR IGNORE INTO finished VALUES (?)", [plan])


@contextmanager
def open_cache(folder: str | None) -> Iterator[Cache]:
    """The default folder is found here, on the worker, whose home may not be the launcher's."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = (Path(folder) if folder else home / "perturb") / "rewrites.sqlite"
    problem = f"cannot use the rewrite cache {path}: {{}}; --rewrite-cache names another folder"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():  # closing a database that is in use would drop its locks
            path.touch(0o600)  # it holds text from the corpus
    except OSError as error:
        raise PerturbError(problem.replace("{}", str(error.strerror))) from None
    try:
        with closing(
            sqlite3.connect(path, timeout=_LOCK_SECONDS, isolation_level=None)
        ) as database:
            database.executescript(_TABLES)
            yield Cache(database)
    except sqlite3.Error as error:
        raise PerturbError(problem.replace("{}", str(error))) from None
