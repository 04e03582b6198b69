"""Gets the model's replies from the endpoint, and keeps them on disk.

So a rerun gives the same rows and asks nothing.
"""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec

from perturb.pipeline.rewrite.prompts import Reply, Request, prompt_for
from perturb.pipeline.rewrite.settings import RewriteSettings
from perturb.schemas.errors import PerturbError

_LOCK_SECONDS = 60
_LOOK_UP = "SELECT text FROM replies WHERE key = ? AND fault IS NULL"
_STORE = """INSERT INTO replies VALUES (?, ?, NULL) ON CONFLICT (key)
DO UPDATE SET text = excluded.text, fault = NULL WHERE fault IS NOT NULL"""
_TABLES = """
CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, text TEXT NOT NULL, fault TEXT);
CREATE TABLE IF NOT EXISTS finished (plan TEXT PRIMARY KEY);
"""


def check_endpoint(settings: RewriteSettings, plan: str) -> None:
    """Raise if the build could not get its replies. A plan that has finished before has all."""
    with _open_cache(settings.cache) as cache:
        if cache.execute("SELECT 1 FROM finished WHERE plan = ?", [plan]).fetchall():
            return
    from perturb.pipeline.rewrite.endpoint import connect

    with closing(connect(settings)) as client:
        client.check()


def note_finished(settings: RewriteSettings, plan: str) -> None:
    # Without the note, a rerun costs one request. That is no reason to fail a finished build.
    with suppress(PerturbError), _open_cache(settings.cache) as cache:
        cache.execute("INSERT OR IGNORE INTO finished VALUES (?)", [plan])


def fetch_replies(settings: RewriteSettings, requests: Iterable[Request]) -> dict[Request, Reply]:
    """Each reply is stored as it comes, so a build that fails has not paid in vain."""
    from perturb.pipeline.models.endpoint.client import side_by_side
    from perturb.pipeline.rewrite.endpoint import ask, connect

    keys = {request: _cache_key(settings.model, request) for request in requests}
    with _open_cache(settings.cache) as cache, closing(connect(settings)) as client:
        replies = {request: reply for request in keys if (reply := _stored(cache, keys[request]))}
        missing = [request for request in keys if request not in replies]
        for at, reply in side_by_side(partial(ask, client), missing, settings.concurrency):
            key = keys[missing[at]]
            if not reply.fault:  # a later try may go better
                cache.execute(_STORE, (key, reply.text))
                # Where two processes asked at once, both take the one stored first.
                reply = _stored(cache, key) or reply
            replies[missing[at]] = reply
    return replies


def _cache_key(model: str, request: Request) -> str:
    return hashlib.sha256(msgspec.json.encode((model, prompt_for(request)))).hexdigest()


def _stored(cache: sqlite3.Connection, key: str) -> Reply | None:
    """Replies are stored as they came, so a stricter check needs no new request."""
    return next((Reply(*row) for row in cache.execute(_LOOK_UP, [key]).fetchall()), None)


@contextmanager
def _open_cache(folder: str | None) -> Iterator[sqlite3.Connection]:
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
        with closing(sqlite3.connect(path, timeout=_LOCK_SECONDS, isolation_level=None)) as cache:
            cache.executescript(_TABLES)
            yield cache
    except sqlite3.Error as error:
        raise PerturbError(problem.replace("{}", str(error))) from None
