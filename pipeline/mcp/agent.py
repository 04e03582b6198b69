"""An agent that is a program of its own. Each episode's tools are served to it over MCP."""

import asyncio
import queue
import secrets
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, NamedTuple

import anyio
import mcp_types as types
from anyio.abc import TaskStatus
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError

from perturb.pipeline.live.episode import Breakdown, Episode
from perturb.pipeline.mcp.loopback import LARGEST_REQUEST, background, listening
from perturb.pipeline.mcp.process import AgentRun
from perturb.schemas.analysis.purpose import is_read_only
from perturb.schemas.analysis.results import is_error
from perturb.schemas.model import Message, Tool, ToolCall
from perturb.transforms.feedback.fallback import EMPTY_RESULTS

# MCP has no turns. Calls that come this close together, with none answered, make up one.
_TURN_SECONDS = 0.05
_POLL_SECONDS = 0.01


class _Asked(NamedTuple):
    call: ToolCall
    number: int
    at: float
    answer: Future[types.CallToolResult]


class _Seat:
    """An episode in play. Only the main thread advances it, as a user's tools may require."""

    def __init__(self, episode: Episode) -> None:
        self.episode, self.path = episode, f"/{secrets.token_urlsafe(12)}/mcp"
        self.asked: queue.SimpleQueue[_Asked] = queue.SimpleQueue()
        self.turn: list[_Asked] = []
        self.run: AgentRun | None = None


class CommandAgent:
    """If the user answers a reply, the command runs again, on the dialogue so far."""

    def __init__(self, words: Sequence[str], timeout: float) -> None:
        self._words, self._timeout, self._address = words, timeout, ""
        self._seats: dict[str, _Seat] = {}

    @contextmanager
    def serving(self) -> Iterator["CommandAgent"]:
        server = Server(
            "tools",
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            get_tool_input_schema=lambda _: None,
        )
        manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=LARGEST_REQUEST
        )

        async def serve(*, task_status: TaskStatus[str]) -> None:
            async with manager.run(), listening(manager.handle_request) as address:
                task_status.started(address)
                await anyio.sleep_forever()

        with background() as portal:
            _, self._address = portal.start_task(serve)
            try:
                yield self
            finally:
                for seat in [*self._seats.values()]:
                    self._leave(seat)

    def turns(self, running: Sequence[Episode]) -> Iterator[tuple[Episode, Message | Breakdown]]:
        seated = {seat.episode for seat in self._seats.values()}
        for seat in (_Seat(episode) for episode in running if episode not in seated):
            self._seats[seat.path] = seat
        time.sleep(_POLL_SECONDS)
        for seat in [*self._seats.values()]:
            episode = seat.episode
            if seat.run is None:
                url, dialogue = self._address + seat.path, episode.trajectory.messages
                seat.run = AgentRun(self._words, url, dialogue, self._timeout)
            seat.turn += (seat.asked.get() for _ in range(seat.asked.qsize()))
            if not seat.turn:
                if ending := seat.run.ending():
                    seat.run = None
                    yield episode, ending
            elif time.monotonic() > min(seat.turn[-1].at, seat.turn[0].at + 1) + _TURN_SECONDS:
                turn, made = sorted(seat.turn, key=lambda one: one.number), episode.calls
                yield episode, Message("assistant", "", tuple(one.call for one in turn))
                seat.turn = []
                seat.run.note_call()
                for one, step in zip(turn, episode.own_steps[made:], strict=True):
                    one.answer.set_result(_result(step.result or "", step.call, episode))
            if episode.is_over:
                self._leave(seat)

    def _leave(self, seat: _Seat) -> None:
        del self._seats[seat.path]
        if seat.run:
            seat.run.stop()

    def _seat(self, context: ServerRequestContext[Any]) -> _Seat:
        if seat := context.request and self._seats.get(context.request.scope["path"]):
            return seat
        raise MCPError(types.INVALID_REQUEST, "No episode is in play at this address.")

    async def _list_tools(
        self, context: ServerRequestContext[Any], _: object
    ) -> types.ListToolsResult:
        tools = self._seat(context).episode.environment.tools
        return types.ListToolsResult(tools=[*map(_listed, tools)])

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        number = context.request_id if isinstance(context.request_id, int) else 0
        call = ToolCall("", params.name, params.arguments or {})
        asked = _Asked(call, number, time.monotonic(), Future())
        self._seat(context).asked.put(asked)
        return await asyncio.shield(asyncio.wrap_future(asked.answer))  # a call sent is made


def _listed(tool: Tool) -> types.Tool:
    reads = is_read_only(tool, ToolCall("", tool.name, {}))
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.parameters | {"type": "object"},
        annotations=types.ToolAnnotations(read_only_hint=reads),
    )


def _result(text: str, call: ToolCall, episode: Episode) -> types.CallToolResult:
    has_failed = is_error(text) or (call.id in episode.withheld and text not in EMPTY_RESULTS)
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=has_failed)
