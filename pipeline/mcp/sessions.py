"""The proxy's side of Streamable HTTP. Each session gets its own connection to the server."""

import math
import uuid
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.inbound import ERROR_CODE_HTTP_STATUS
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from perturb.pipeline.mcp.relay import Link, Proxy
from perturb.pipeline.mcp.server import UNREADABLE, Json, parsed
from perturb.schemas import jsontext
from perturb.schemas.dialects.base import dig

_SESSION, _MOST_UNHEARD = "mcp-session-id", 1000


class _Stream(NamedTuple):
    """The reply to one HTTP request. Only a GET has no `request`."""

    request: Json
    messages: MemoryObjectSendStream[Json]


class _Session:
    """Clients with no session share one, so each request goes on under a key of its own."""

    def __init__(self, proxy: Proxy) -> None:
        self.link = Link(proxy, self.to_agent)
        self.streams: dict[str, _Stream] = {}
        self.unheard: deque[Json] = deque(maxlen=_MOST_UNHEARD)

    def to_agent(self, message: Json) -> None:
        params = message.get("params")
        key = dig(params, "progressToken") or dig(params, "_meta", SUBSCRIPTION_ID_META_KEY)
        key = key if "method" in message else message["id"]
        if stream := self.streams.get(str(key)):
            stream.messages.send_nowait(_restored(message, stream.request))
        elif "method" in message and not key:
            # Nothing says which request it is about, and any open stream reaches the agent.
            live = (s for k, s in self.streams.items() if k in self.link.open or not s.request)
            if stream := max([*live][::-1], key=_is_call, default=None):
                stream.messages.send_nowait(message)
            else:
                self.unheard.append(message)

    async def cancel(self, key: str, notice: Json) -> None:
        params = notice.get("params", {}) | {"requestId": key}
        await self.link.from_agent(notice | {"params": params})
        if stream := self.streams.pop(key, None):
            stream.messages.close()


class Sessions:
    def __init__(self, proxy: Proxy, group: TaskGroup, path: str) -> None:
        self._proxy, self._group, self._path = proxy, group, path
        self._sessions: dict[str, _Session] = {}
        self._opening = anyio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if response := await self._respond(Request(scope, receive), send):
            await response(scope, receive, send)

    async def _respond(self, http: Request, send: Send) -> Response | None:
        name = http.headers.get(_SESSION, "")
        session = self._sessions.get(name)
        is_lost = name and (session is None or session.link.is_closed)
        if is_lost or http.url.path.rstrip("/") != self._path:
            return Response(status_code=404)
        if session and http.method == "DELETE":
            self._sessions.pop(name).link.close()
            return Response()
        if session and http.method == "GET":
            await self._stream(session, {}, name, http, send)
            return None
        if http.method != "POST":
            return Response(status_code=405, headers={"allow": "POST"})
        if (message := parsed(await http.body())) is None:
            return _json(UNREADABLE, 400, {})
        if session is None:
            name = uuid.uuid4().hex if message.get("method") == "initialize" else ""
            session = await self._open(name, http.headers)
        if "id" in message and "method" in message:
            await self._stream(session, message, name, http, send)
            return None
        if message.get("method") != "notifications/cancelled":
            await session.link.from_agent(message)
        elif name:
            wanted = dig(message, "params", "requestId")
            for key in [k for k, s in session.streams.items() if s.request.get("id", k) == wanted]:
                await session.cancel(key, message)
        return Response(status_code=202)

    async def _open(self, name: str, given: Mapping[str, str]) -> _Session:
        """A client that has probed in vain goes on to shake hands over the same connection."""
        headers = {k: v for k, v in given.items() if k.startswith(("authorization", "x-", "api-"))}
        shared = f"\n{headers.get('authorization')}"  # which no client can send as a session's id
        async with self._opening:
            session = self._sessions.get(shared)
            if session is None or session.link.is_closed or (name and session.link.is_agreed):
                session = _Session(self._proxy)
                await self._group.start(session.link.run, headers)
            elif name:
                del self._sessions[shared]
            self._sessions[name or shared] = session
        return session

    async def _stream(
        self, session: _Session, request: Json, name: str, http: Request, send: Send
    ) -> None:
        key, headers = uuid.uuid4().hex, {_SESSION: name} if name else {}
        sender, messages = anyio.create_memory_object_stream[Json](math.inf)
        session.streams[key] = _Stream(request, sender)

        async def end_with_client() -> None:
            while (await http.receive())["type"] != "http.disconnect":
                pass
            group.cancel_scope.cancel()

        with sender, messages, ExitStack() as stack:
            stack.callback(session.streams.pop, key, None)
            async with anyio.create_task_group() as group:
                group.start_soon(end_with_client)
                if request:
                    await session.link.from_agent(_under_key(request, key))
                    first = [one] if (one := await anext(messages, None)) else []
                else:
                    first = [session.unheard.popleft() for _ in range(len(session.unheard))]
                if first and "method" not in first[0]:
                    code = None if name else dig(first[0], "error", "code")
                    status = ERROR_CODE_HTTP_STATUS.get(code or 0, 200)
                    await _json(first[0], status, headers)(http.scope, http.receive, send)
                else:
                    events = _events(first, messages)
                    response = StreamingResponse(events, 200, headers, "text/event-stream")
                    await response.stream_response(send)
                group.cancel_scope.cancel()
        if key in session.link.open and not name:  # with no session, hanging up is how to cancel
            await session.cancel(key, {"jsonrpc": "2.0", "method": "notifications/cancelled"})


def _is_call(stream: _Stream) -> bool:
    return stream.request.get("method") not in (None, "subscriptions/listen")


def _under_key(request: Json, key: str) -> Json:
    if dig(request, "params", "_meta", "progressToken") is not None:
        meta = request["params"]["_meta"] | {"progressToken": key}
        request = request | {"params": request["params"] | {"_meta": meta}}
    return request | {"id": key}


def _restored(message: Json, request: Json) -> Json:
    for body in (message.get("params"), message.get("result")):
        if dig(body, "_meta", SUBSCRIPTION_ID_META_KEY) and body:
            body["_meta"][SUBSCRIPTION_ID_META_KEY] = request["id"]
    if dig(message, "params", "progressToken"):
        message["params"]["progressToken"] = dig(request, "params", "_meta", "progressToken")
    return message if "method" in message else message | {"id": request["id"]}


def _json(message: Json, status: int, headers: Mapping[str, str]) -> Response:
    return Response(jsontext.dumps(message), status, headers, "application/json")


async def _events(first: list[Json], rest: MemoryObjectReceiveStream[Json]) -> AsyncIterator[str]:
    while message := first.pop(0) if first else await anext(rest, None):
        yield f"event: message\ndata: {jsontext.dumps(message)}\n\n"
        if "method" not in message:
            return
