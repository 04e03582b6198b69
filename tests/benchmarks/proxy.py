"""What `perturb mcp` adds to a call, as the SDK's client sees it.

python -m tests.benchmarks.proxy [--calls N]

The three real servers must be on the PATH. The routes take turns. On a busy machine, go by
the proxy's CPU time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from statistics import median

import anyio
import psutil
from mcp import Client, StdioServerParameters

PROXY = [sys.executable, "-c", "import perturb.pipeline.cli as c; c.main()", "mcp"]
SHOP = [sys.executable, "-m", "tests.pipeline.mcp.shop_server", os.devnull, "http"]


def started(command):
    return StdioServerParameters(command=command[0], args=command[1:], env=os.environ)


def address_of(command, stack):
    process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE))
    stack.callback(process.terminate)
    return process.stderr.readline().decode().split()[-1]


def cpu_seconds():
    """Of the plain proxy, and of the one with a condition."""
    spent = [0, 0]
    for child in psutil.Process().children():
        if PROXY[2] in (words := child.cmdline()):
            spent["--condition" in words] += sum(child.cpu_times()[:2])
    return spent


async def measure(label, routes, name, arguments, calls):
    async with AsyncExitStack() as stack:
        clients = {r: await stack.enter_async_context(Client(s)) for r, s in routes.items()}
        times = {route: [] for route in clients}
        for client in clients.values():
            await client.list_tools()
        before = cpu_seconds()
        for _ in range(calls):
            for route, client in clients.items():
                start = time.perf_counter()
                assert not (await client.call_tool(name, arguments)).is_error
                times[route].append(1000 * (time.perf_counter() - start))
        cpu = [1000 * (b - a) / calls for a, b in zip(before, cpu_seconds(), strict=True)]
    direct = median(times.pop("direct"))
    print(f"{label}: direct {direct:.1f} ms")
    for (route, taken), own in zip(times.items(), cpu, strict=True):
        print(f"  {route}: {median(taken) - direct:+.1f} ms, with {own:.1f} ms of CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200)
    calls = parser.parse_args().calls
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        subprocess.run(["git", "init", "-q", folder], check=True)
        Path(folder, "a.txt").write_text("A line of a note.\n" * 100)
        busy = [*PROXY, "--condition", "spare_tools", "--record", os.devnull]
        for command, *call in [
            (["mcp-server-filesystem", folder], "read_text_file", {"path": f"{folder}/a.txt"}),
            (["mcp-server-git"], "git_status", {"repo_path": folder}),
            (["mcp-server-everything"], "echo", {"message": "Hello"}),
        ]:
            before = {"direct": [], "proxy": [*PROXY, "--"], "condition and record": [*busy, "--"]}
            routes = {route: started([*words, *command]) for route, words in before.items()}
            anyio.run(measure, command[0], routes, *call, calls)
        url = address_of(SHOP, stack)
        routes = {
            "direct": url,
            "proxy": address_of([*PROXY, "--port", "0", "--url", url], stack),
            "condition and record": address_of([*busy, "--port", "0", "--url", url], stack),
        }
        anyio.run(measure, "HTTP on both sides", routes, "get_order", {"order_id": "A1"}, calls)


if __name__ == "__main__":
    main()
