"""Runs servers beside the main thread, where only this machine's own programs can reach them."""

import signal
import socket
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager

import anyio
import uvicorn
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from perturb.pipeline.quiet import quiet_logger
from perturb.schemas.errors import PerturbError

LARGEST_REQUEST = 64 << 20
_HOSTS = ["127.0.0.1:*", "localhost:*"]
# A web page can reach loopback through a name of its own, which these headers then give away.
_GUARD = TransportSecurityMiddleware(
    TransportSecuritySettings(
        allowed_hosts=_HOSTS, allowed_origins=[f"http://{host}" for host in _HOSTS]
    )
)


@contextmanager
def background() -> Iterator[BlockingPortal]:
    """An event loop in a thread. A request to terminate unwinds like Ctrl-C, so children end."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (n for n in signal.Signals if n.name in ("SIGTERM", "SIGHUP")):
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, signal.default_int_handler)
                    stack.callback(signal.signal, number, signal.SIG_DFL)
        stack.enter_context(quiet_logger("mcp", "uvicorn.error", "asyncio"))
        portal = stack.enter_context(start_blocking_portal())
        yield portal
        portal.call(portal.stop, True)  # cancels what still runs


@asynccontextmanager
async def listening(app: ASGIApp, port: int = 0) -> AsyncIterator[str]:
    """Serves `app`, and gives its address."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        refusal = await _GUARD.validate_request(Request(scope), scope["method"] == "POST")
        await (refusal or app)(scope, receive, send)

    async def serve() -> None:
        with anyio.CancelScope(shield=True):
            await server.serve([listener])

    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise PerturbError(f"cannot listen on port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms
    # An idle connection stays, or a client's next call could race with its closing.
    config = uvicorn.Config(
        guarded, ws="none", lifespan="off", log_config=None, timeout_keep_alive=3600
    )
    server = uvicorn.Server(config)
    with listener:
        async with anyio.create_task_group() as group:
            group.start_soon(serve)
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                server.should_exit = server.force_exit = True
