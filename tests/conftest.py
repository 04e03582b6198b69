"""Keeps every test off the network. Loopback stays open, for Beam and for stand-in servers."""

import ipaddress
import os
import socket
from collections.abc import Iterator
from typing import Any

import pytest

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side, and their models are tiny


class NetworkUse(BaseException):
    """Not an `Exception`, so that no library's retry loop or fallback can hide it."""


def require_loopback(host: Any) -> None:
    name = host.decode() if isinstance(host, bytes) else host
    if name in (None, "", "localhost"):
        return
    try:
        is_loopback = ipaddress.ip_address(name).is_loopback
    except ValueError:
        is_loopback = False
    if not is_loopback:
        raise NetworkUse(f"a test tried to reach {name}")


def guard_sockets(patch: pytest.MonkeyPatch) -> None:
    """Covers Python's sockets in this process, but not subprocesses or native libraries."""
    look_up = socket.getaddrinfo

    def getaddrinfo(host: Any, *arguments: Any, **options: Any) -> Any:
        require_loopback(host)
        return look_up(host, *arguments, **options)

    def guarded(method: Any) -> Any:
        def call(self: socket.socket, *arguments: Any) -> Any:
            if self.family in (socket.AF_INET, socket.AF_INET6):
                require_loopback(arguments[-1][0])
            return method(self, *arguments)

        return call

    patch.setattr(socket, "getaddrinfo", getaddrinfo)
    for name in ("connect", "connect_ex", "sendto"):
        patch.setattr(socket.socket, name, guarded(getattr(socket.socket, name)))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "model_cache: may fetch a model from Hugging Face, so has no socket guard"
    )


@pytest.fixture(autouse=True)
def _socket_guard(request: pytest.FixtureRequest) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("model_cache"):
            guard_sockets(patch)
        yield
