from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def shop(tmp_path):
    """A server over HTTP, and the calls that have reached it."""
    from tests.pipeline.mcp.support import serving

    # isort: split
    from tests.pipeline.mcp.shop_server import shop_over_http

    (log := Path(tmp_path, "calls")).touch()
    with serving(lambda: shop_over_http(log)) as url:
        yield SimpleNamespace(url=url, calls=lambda: log.read_text().splitlines())
