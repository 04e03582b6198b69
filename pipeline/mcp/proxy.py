"""Runs the proxy: for an agent that starts it, for one that calls it, or for a file of requests."""

import asyncio
import math
import os
import secrets
import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import anyio
from anyio.abc import TaskStatus

from perturb.pipeline.live.episode import Breakdown
from perturb.pipeline.mcp.conditions import Trouble
from perturb.pipeline.mcp.loopback import background, listening
from perturb.pipeline.mcp.process import ADDRESS, AgentRun
from perturb.pipeline.mcp.recording import append, recorded_requests
from perturb.pipeline.mcp.relay import Link, Proxy
from perturb.pipeline.mcp.server import UNREADABLE, Json, RealServer, parsed
from perturb.pipeline.mcp.sessions import Sessions
from perturb.pipeline.options import read_text
from perturb.schemas import jsontext
from perturb.schemas.dialects.layouts.chat import read_message
from perturb.schemas.errors import PerturbError, RecordError, UsageError
from perturb.schemas.identity import stable_hash
from perturb.schemas.model import Message

_POLL_SECONDS, _LAST_REPLIES_SECONDS = 0.02, 10
_MOST_CALLS = 200


def serve(
    server: RealServer,
    trouble: Trouble,
    record: str | None,
    port: int | None,
    tell: Callable[[str], None],
) -> None:
    """On standard input and output until the agent leaves, or on `port` until it is stopped."""
    proxy = Proxy(server, trouble, bool(record))

    async def run() -> None:
        try:
            if port is None:
                return await _over_stdio(proxy, keep)
            async with over_http(proxy, "/mcp", port) as url:
                tell(f"Listening on {url}")
                await anyio.sleep_forever()
        finally:
            keep()
            met = proxy.troubled.conditions if proxy.troubled else {}
            if unmet := [name for name, condition in met.items() if not condition.touched]:
                tell(f"warning: no call met {', '.join(unmet)}")

    def keep() -> None:
        if record and (recording := proxy.recording) and recording.turns:
            append(record, recording.record((), (), _not_clean(trouble)))
            recording.turns.clear()

    if record:
        append(record)
    with _running() as call:
        call(run)


def record_requests(
    server: RealServer,
    trouble: Trouble,
    record: str,
    requests: Sequence[Sequence[Message]],
    words: Sequence[str],
    timeout: float,
) -> Iterator[str | None]:
    """For each request, why its run is unfit to learn from, or "", or None if `record` has it.

    They run one at a time, since they share whatever the real tools change.
    """
    append(record)
    done, seen = recorded_requests(record), Counter[str]()
    with _running() as call:
        for opening in requests:
            seen[text := repr(opening)] += 1
            if (request_id := f"{stable_hash(text, seen[text]):016x}") in done:
                yield None
                continue
            proxy = Proxy(server, trouble, records=True)
            found = call(_one_run, proxy, opening, words, timeout)
            append(record, found | {"request_id": request_id})
            yield found.get("error", "")


def read_requests(path: str) -> list[list[Message]]:
    """A line is a request as it stands, or a JSON object with the `messages` up to one."""
    lines = read_text("requests", path).split("\n")
    requests = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line.startswith("{"):
            requests += [[Message("user", line)]] if line else []
            continue
        try:
            messages = [*map(read_message, jsontext.loads(line)["messages"])]
        except (ValueError, KeyError, TypeError, AttributeError, RecordError):
            messages = []
        if not messages or messages[-1].role != "user":
            raise UsageError(f'line {number} of {path} needs "messages" that end with a user\'s')
        requests.append(messages)
    if not requests:
        raise UsageError(f"{path} holds no request")
    return requests


@contextmanager
def _running() -> Iterator[Callable[..., Any]]:
    try:
        with background() as portal:
            yield portal.call
    except BaseExceptionGroup as group:
        found: BaseException | None = group.subgroup(PerturbError)
        while isinstance(found, BaseExceptionGroup):
            found = found.exceptions[0]
        raise found or group from None


async def _one_run(
    proxy: Proxy, opening: Sequence[Message], words: Sequence[str], timeout: float
) -> Json:
    recording = proxy.recording
    assert recording
    async with over_http(proxy, f"/{secrets.token_urlsafe(12)}/mcp", 0) as url:
        run = AgentRun(words, url, opening, timeout)
        proxy.on_call = run.note_call
        try:
            while not (ending := run.ending()) and sum(map(len, recording.turns)) <= _MOST_CALLS:
                await anyio.sleep(_POLL_SECONDS)
        finally:
            run.stop()
    ending = ending or Breakdown(f"It made more than {_MOST_CALLS} calls.")
    if isinstance(ending, Breakdown):
        return recording.record(opening, (), ending.reason)
    flaw = _not_clean(proxy.trouble) if ending.content else "It printed no reply."
    if not (recording.tools or recording.turns):
        flaw = f"It did not use the tools at {ADDRESS}."
    return recording.record(opening, [ending], flaw)


def _not_clean(trouble: Trouble) -> str:
    return f"It ran under {', '.join(trouble.names)}." if trouble.names else ""


@asynccontextmanager
async def over_http(proxy: Proxy, path: str, port: int) -> AsyncIterator[str]:
    async with anyio.create_task_group() as group:
        async with listening(Sessions(proxy, group, path), port) as address:
            yield address + path
        group.cancel_scope.cancel()


async def _over_stdio(proxy: Proxy, keep: Callable[[], None]) -> None:
    link, lines = Link(proxy, _print), anyio.create_memory_object_stream[bytes](math.inf)
    loop = asyncio.get_running_loop()

    def read() -> None:
        """The SDK's own reader cannot be stopped, and would keep us here after the server left."""
        with suppress(RuntimeError), open(0, "rb", closefd=False) as stdin:
            for line in stdin:
                loop.call_soon_threadsafe(lines[0].send_nowait, line)
            loop.call_soon_threadsafe(lines[0].close)

    async def run(*, task_status: TaskStatus[None]) -> None:
        await link.run({}, task_status=task_status)
        if not has_agent_left:
            raise PerturbError("the server has closed the connection")

    has_agent_left = False
    async with anyio.create_task_group() as group:
        await group.start(run)
        threading.Thread(target=read, daemon=True).start()
        async for line in lines[1]:
            if message := parsed(line):
                await link.from_agent(message)
            elif line.strip():
                _print(UNREADABLE)
        has_agent_left = True
        with anyio.move_on_after(_LAST_REPLIES_SECONDS):
            while not link.is_closed and link.is_busy:
                await anyio.sleep(_POLL_SECONDS)
        keep()  # now, as an agent soon kills a server that is slow to end
        link.close()


def _print(message: Json) -> None:
    line = memoryview(jsontext.dumps(message).encode(errors="replace") + b"\n")
    with suppress(BrokenPipeError):  # the end of its input follows
        while line:
            line = line[os.write(1, line) :]
