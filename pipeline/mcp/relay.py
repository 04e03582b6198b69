"""Passes messages between an agent and a real server, and changes only what a condition asks."""

import math
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial

import anyio
import mcp_types as types
from anyio.abc import ObjectSendStream, TaskGroup, TaskStatus
from anyio.streams.memory import MemoryObjectSendStream
from mcp.shared.message import ClientMessageMetadata, SessionMessage

from perturb.pipeline.mcp.conditions import Trouble, TroubledTools
from perturb.pipeline.mcp.recording import Recording
from perturb.pipeline.mcp.server import (
    Json,
    RealServer,
    as_json,
    error,
    objects_in,
    routing_headers,
)
from perturb.schemas.dialects.base import dig
from perturb.schemas.errors import PerturbError

_MOST_PAGES = 1000
_LAST_REPLIES_SECONDS = 0.1  # for replies on their way to get out before the link ends
_GONE = error("The server has closed the connection.", types.CONNECTION_CLOSED)


class Proxy:
    """What all of an agent's connections share, so that a fault outlasts a reconnection."""

    def __init__(self, server: RealServer, trouble: Trouble, records: bool) -> None:
        self.server, self.trouble = server, trouble
        self.recording = Recording(server.headers.values()) if records else None
        self.troubled: TroubledTools | None = None
        self.schemas: dict[str, Json] = {}
        self.on_call: Callable[[], None] = lambda: None


class _Refused(Exception):
    """Holds the server's error."""


class Link:
    """One connection to the server. Ids, and all that is not about tools, pass as they are."""

    _group: TaskGroup
    _server: ObjectSendStream[SessionMessage]

    def __init__(self, proxy: Proxy, to_agent: Callable[[Json], None]) -> None:
        self._proxy, self._to_agent = proxy, to_agent
        self._waiting: dict[object, MemoryObjectSendStream[Json]] = {}
        self.open: dict[object, tuple[str, anyio.CancelScope]] = {}  # the agent's requests
        self._version: str | None = None
        self._threads = anyio.CapacityLimiter(math.inf)
        self.is_agreed = self.is_closed = False

    async def run(self, headers: Mapping[str, str], *, task_status: TaskStatus[None]) -> None:
        """Until the server leaves, or `close` is called."""
        if self._proxy.recording:
            self._proxy.recording.headers.update(headers.values())
        async with (
            self._proxy.server.connected(headers) as (incoming, self._server),
            anyio.create_task_group() as self._group,
        ):
            task_status.started()
            try:
                async for item in incoming:
                    if isinstance(item, SessionMessage):
                        self._from_server(as_json(item.message))
                await anyio.sleep(_LAST_REPLIES_SECONDS)
            finally:
                self.close()
                for request_id in [*self.open]:
                    self._to_agent({"jsonrpc": "2.0", "id": request_id, **_GONE})

    @property
    def is_busy(self) -> bool:
        return any(method != "subscriptions/listen" for method, _ in self.open.values())

    def close(self) -> None:
        self.is_closed = True
        self._group.cancel_scope.cancel()

    async def from_agent(self, message: Json) -> None:
        if "id" in message and "method" in message:
            if self.is_closed:
                return self._to_agent({"jsonrpc": "2.0", "id": message["id"], **_GONE})
            self.open[message["id"]] = message["method"], (scope := anyio.CancelScope())
            self._group.start_soon(self._serve, message, scope)
            return await anyio.lowlevel.checkpoint()  # it is sent before what follows it
        if message.get("method") == "notifications/cancelled":
            with suppress(KeyError, TypeError):
                self.open.pop(message["params"]["requestId"])[1].cancel()
        return await self._send(message)

    def _from_server(self, message: Json) -> None:
        if "method" in message or message["id"] is None:
            self._to_agent(message)
        elif waiting := self._waiting.pop(message["id"], None):
            waiting.send_nowait(message)

    async def _serve(self, request: Json, scope: anyio.CancelScope) -> None:
        with scope:
            try:
                reply = await self._reply_to(request, request.get("params") or {})
            except _Refused as refusal:
                reply = refusal.args[0]
            except PerturbError as unfit:
                del self.open[request["id"]]
                self._to_agent({"jsonrpc": "2.0", "id": request["id"], **error(str(unfit))})
                await anyio.sleep(_LAST_REPLIES_SECONDS)
                raise
            self.open.pop(request["id"], None)
            self._to_agent(reply | {"jsonrpc": "2.0", "id": request["id"]})

    async def _reply_to(self, request: Json, params: Json) -> Json:
        proxy, recording, method = self._proxy, self._proxy.recording, request["method"]
        name, arguments = params.get("name"), params.get("arguments") or {}
        if method == "tools/list":
            reply = await (
                self._troubled_list(params) if proxy.trouble.names else self._ask(request)
            )
            if recording:
                recording.tools |= {tool["name"]: tool for tool in _tools_in(reply)}
            return reply
        if method != "tools/call" or not isinstance(name, str) or not isinstance(arguments, dict):
            return await self._ask(request)
        is_continued = "inputResponses" in params or "requestState" in params
        exchange = recording.begin(name, arguments, is_continued) if recording else None
        if proxy.trouble.names:
            reply = await self._troubled_call(request, name, arguments)
        else:
            reply = await self._ask(request)
        if exchange:
            exchange.reply = reply
        proxy.on_call()
        return reply

    async def _troubled_list(self, params: Json) -> Json:
        """All pages in one, as a condition must see the whole list."""
        own = {"_meta": params["_meta"]} if "_meta" in params else {}
        definitions: list[Json] = []
        for _ in range(_MOST_PAGES):
            request = {"jsonrpc": "2.0", "id": uuid.uuid4().hex, "method": "tools/list"}
            if "error" in (reply := await self._ask(request | {"params": own})):
                raise _Refused(reply)
            definitions += _tools_in(reply)
            if not (cursor := reply["result"].pop("nextCursor", None)):
                break
            own = own | {"cursor": cursor}
        proxy = self._proxy
        if proxy.troubled is None or proxy.troubled.definitions != definitions:
            proxy.troubled = TroubledTools(definitions, proxy.trouble)
        return {"result": reply["result"] | {"tools": proxy.troubled.listed}}

    async def _troubled_call(self, request: Json, name: str, arguments: Json) -> Json:
        params = request["params"]

        async def ask(name: str, arguments: Json) -> Json:
            sent = params | {"name": name, "arguments": arguments}
            return await self._ask(request | {"params": sent})

        def forward(name: str, arguments: Json) -> Json:
            try:
                return anyio.from_thread.run(ask, name, arguments)
            except CancelledError:
                return _GONE  # which nobody reads

        if self._proxy.troubled is None:  # the agent has the list from an earlier connection
            await self._troubled_list(params)
        assert self._proxy.troubled
        reply_to = self._proxy.troubled.reply_to
        call = partial(reply_to, name, arguments, forward)
        reply = await anyio.to_thread.run_sync(call, limiter=self._threads)
        await anyio.lowlevel.checkpoint_if_cancelled()
        return reply

    async def _ask(self, request: Json) -> Json:
        sender, receiver = anyio.create_memory_object_stream[Json](1)
        self._waiting[request["id"]] = sender
        with sender, receiver:
            try:
                await self._send(request)
                reply = await receiver.receive()
            finally:
                self._waiting.pop(request["id"], None)
        self.is_agreed |= "result" in reply
        if request["method"] == "initialize":
            self._version = dig(reply, "result", "protocolVersion")
        elif request["method"] == "tools/list":
            self._proxy.schemas |= {t["name"]: t.get("inputSchema", {}) for t in _tools_in(reply)}
        return reply

    async def _send(self, message: Json) -> None:
        is_call = message.get("method") == "tools/call"
        schema = self._proxy.schemas.get(str(dig(message, "params", "name"))) if is_call else None
        extra = ClientMessageMetadata(headers=routing_headers(message, self._version, schema))
        parsed = types.jsonrpc_message_adapter.validate_python(message)
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):  # `run` ends next
            await self._server.send(SessionMessage(parsed, extra))


def _tools_in(reply: Json) -> list[Json]:
    return [tool for tool in objects_in(reply, "tools") if isinstance(tool.get("name"), str)]
