"""The user's real server, as a stream of messages in each direction."""

import os
import shutil
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import httpx2
import mcp_types as types
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import inbound

from perturb.schemas import jsontext
from perturb.schemas.analysis.results import is_error
from perturb.schemas.dialects.base import dig
from perturb.schemas.errors import PerturbError, UsageError

Json = dict[str, Any]


class RealServer(NamedTuple):
    url: str | None
    command: Sequence[str]
    headers: Mapping[str, str]

    @asynccontextmanager
    async def connected(self, headers: Mapping[str, str]) -> AsyncIterator[tuple[Any, Any]]:
        """A command gets our whole environment, which the agent had meant for it."""
        if self.url is None:
            program, *arguments = self.command
            wanted = StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
            try:
                async with stdio_client(wanted, sys.__stderr__ or sys.stderr) as streams:
                    yield streams
            except OSError as error:
                raise PerturbError(f"cannot run {program}: {error.strerror}") from None
            return
        timeout = httpx2.Timeout(30, read=None)  # how long a call may take is the agent's choice
        async with (
            httpx2.AsyncClient(headers={**headers, **self.headers}, timeout=timeout) as client,
            streamable_http_client(
                self.url,
                http_client=client,
                max_sse_event_size=None,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams


def real_server(url: str | None, command: Sequence[str], headers: Sequence[str]) -> RealServer:
    if bool(url) == bool(command):
        raise UsageError("give the server either as --url URL or as -- COMMAND")
    if url and not url.startswith(("http://", "https://")):
        raise UsageError("--url must begin with http:// or https://")
    if command and shutil.which(command[0]) is None:
        raise UsageError(f"the server's command {command[0]!r} is no program")
    parts = [os.path.expandvars(header).partition(":") for header in headers]
    if parts and not (url and all(name.strip() and colon for name, colon, _ in parts)):
        raise UsageError("--header goes with --url, in the form 'NAME: VALUE'")
    return RealServer(url or None, command, {n.strip().lower(): v.strip() for n, _, v in parts})


def routing_headers(message: Json, agreed: str | None, schema: Json | None) -> dict[str, str]:
    """They repeat the body, so they are made from it after any rename."""
    version = dig(message, "params", "_meta", types.PROTOCOL_VERSION_META_KEY)
    if not isinstance(version, str) or "method" not in message:
        return {inbound.MCP_PROTOCOL_VERSION_HEADER: agreed} if agreed else {}
    method, params = message["method"], message["params"]
    headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: version, inbound.MCP_METHOD_HEADER: method}
    if isinstance(name := params.get(inbound.NAME_BEARING_METHODS.get(method, "taskId")), str):
        headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
    mirrored = inbound.x_mcp_header_map(schema)
    return headers | inbound.mcp_param_headers(mirrored, params.get("arguments") or {})


def as_json(message: types.JSONRPCMessage) -> Json:
    return message.model_dump(by_alias=True, exclude_unset=True)


def error(message: str, code: int = types.INTERNAL_ERROR) -> Json:
    return {"error": {"code": code, "message": message}}


UNREADABLE = {"jsonrpc": "2.0", "id": None} | error("No JSON-RPC message.", types.PARSE_ERROR)


def parsed(text: bytes) -> Json | None:
    try:
        return as_json(types.jsonrpc_message_adapter.validate_json(text))
    except ValueError:
        return None


def is_final(reply: Json) -> bool:
    """Whether it ends a call. A server may instead ask for input, or start a task."""
    result = reply.get("result", {})
    return result.get("resultType", "complete") == "complete" and "task" not in result


def objects_in(reply: Json, key: str) -> list[Json]:
    listed = dig(reply, "result", key)
    return [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []


def text_of(reply: Json) -> str:
    """What a model reads of a call's reply. A failure reads as one."""
    result = reply.get("result") or {}
    texts = [*map(_part_text, objects_in(reply, "content"))]
    if not texts and "structuredContent" in result:
        texts = [jsontext.dumps(result["structuredContent"])]
    text = dig(reply, "error", "message") or "\n".join(texts)
    has_failed = "error" in reply or result.get("isError")
    return f"Error: {text}" if has_failed and not is_error(text) else text


def _part_text(part: Json) -> str:
    text = part.get("text", dig(part, "resource", "text"))
    address = part.get("uri") or dig(part, "resource", "uri")
    return text if isinstance(text, str) else f"[{address or part.get('type')}]"
