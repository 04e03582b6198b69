"""What the tests of the MCP stage share."""

import json
import shlex
import shutil
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.dialogues import GET_ORDER, agent, call, result, user

pytest.importorskip("mcp_types", reason="needs the extra mcp")

HERE = Path(__file__).parent
PERTURB = [sys.executable, "-c", "import sys, perturb.pipeline.cli as c; sys.exit(c.main())"]


def plain_agent(*how):
    return shlex.join([sys.executable, "-S", str(HERE / "plain_agent.py"), *how])


def write_logs(path="logs.jsonl"):
    with Path(path).open("w") as file:
        for order in (f"A{number}" for number in range(1000, 1010)):
            messages = [
                user(f"Where is my order {order}?"),
                call("get_order", order_id=order),
                result({"order_id": order, "depot": f"Depot {order[2:]}"}),
                agent(f"It is at Depot {order[2:]}."),
            ]
            print(json.dumps({"messages": messages, "tools": [GET_ORDER]}), file=file)
    return path


def lines_of(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def real(name):
    """The path of a real server, such as `filesystem`."""
    found = shutil.which(f"mcp-server-{name}") or shutil.which(
        f"mcp-server-{name}", path=Path(sys.executable).parent
    )
    return found or pytest.skip(f"needs mcp-server-{name} on the PATH")


def wait_for(is_so):
    for _ in range(3000):
        if is_so():
            return
        time.sleep(0.02)
    raise AssertionError("it never came about")


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def serving(make):
    """Gives the address that `make()` yields, in an event loop of its own."""
    import anyio

    from perturb.pipeline.mcp.loopback import background

    async def serve(*, task_status):
        async with make() as address:
            task_status.started(address)
            await anyio.sleep_forever()

    with background() as portal:
        yield portal.start_task(serve)[1]


@contextmanager
def proxied(server, *conditions, faults=(), seed=0):
    """A proxy in this process, in front of a URL or a command. Gives its address and itself."""
    from perturb.pipeline.mcp.conditions import Trouble
    from perturb.pipeline.mcp.proxy import over_http
    from perturb.pipeline.mcp.relay import Proxy
    from perturb.pipeline.mcp.server import real_server
    from perturb.transforms.recipe_files import faults_in

    behind = real_server(*((server, ()) if isinstance(server, str) else (None, server)), ())
    proxy = Proxy(behind, Trouble(conditions, faults_in(faults), 1, seed), records=True)
    with serving(lambda: over_http(proxy, "/mcp", 0)) as url:
        yield url, proxy
