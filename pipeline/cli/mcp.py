"""`perturb mcp`. Standard output may carry the protocol, so a server's messages go elsewhere."""

import sys
from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any, Literal

import typer
from msgspec import Struct

from perturb.pipeline.build_options import as_paths
from perturb.pipeline.cli.options import with_flags
from perturb.pipeline.cli.terminal import progress_bar, say
from perturb.pipeline.options import Option, checked
from perturb.pipeline.text import plural
from perturb.schemas.errors import PerturbError, UsageError, require_extra


class _Settings(Struct, frozen=True, kw_only=True):
    url: Annotated[str | None, Option("URL", "The real server, if it speaks HTTP.")] = None
    header: Annotated[
        tuple[str, ...], Option("'NAME: VALUE'", "For --url. $NAME is expanded.", repeats=True)
    ] = ()
    port: Annotated[
        int | None, Option("N", "Serve HTTP on loopback.", "stdio", least=0, most=65535)
    ] = None
    condition: Annotated[
        tuple[str, ...], Option("NAME", "Put the tools under it.", repeats=True)
    ] = ()
    faults: Annotated[tuple[str, ...], Option("FILE", "Your own errors.", repeats=True)] = ()
    level: Annotated[Literal[1, 2, 3], Option("N", "How hard.")] = 1
    seed: Annotated[int, Option("N", "Draws the names and errors.")] = 0
    record: Annotated[str | None, Option("FILE", "Add what passes to this log.")] = None
    requests: Annotated[str | None, Option("FILE", "Record a run for each line.")] = None
    agent_command: Annotated[str | None, Option("CMD", "The agent for --requests.")] = None
    timeout: Annotated[float, Option("SECONDS", "For its next call or reply.", above=0)] = 120


@with_flags(_Settings)
def mcp(
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND...]", help="The real server.", show_default=False),
    ] = None,
    **options: Any,
) -> None:
    """Stand in front of an MCP server, to break its tools or to record an agent's runs."""
    require_extra("mcp_types", "perturb mcp", "mcp")  # that module came with version 2
    from perturb.pipeline.mcp import proxy
    from perturb.pipeline.mcp.conditions import Trouble
    from perturb.pipeline.mcp.process import words_of
    from perturb.pipeline.mcp.server import real_server
    from perturb.transforms.recipe_files import faults_in

    given = checked(_Settings, options)
    names = [name.strip() for listed in given.condition for name in listed.split(",")]
    trouble = Trouble(names, faults_in(as_paths(given.faults)), given.level, given.seed)
    server = real_server(given.url, command or (), given.header)
    if given.requests is None and given.agent_command is None:
        proxy.serve(server, trouble, given.record, given.port, partial(say, stream=sys.stderr))
        return
    if not (given.requests and given.agent_command and given.record) or given.port is not None:
        raise UsageError("give --requests, --agent-command and --record together, and no --port")
    requests, words = proxy.read_requests(given.requests), words_of(given.agent_command)
    runs = proxy.record_requests(server, trouble, given.record, requests, words, given.timeout)
    clean = _report(runs, len(requests), given.record)
    if not clean and not trouble.names:
        raise PerturbError("no run was clean, so a build would find nothing to learn from")


def _report(runs: Iterable[str | None], total: int, record: str) -> int:
    """Gives the number of clean runs in the file."""
    flaws: Counter[str | None] = Counter()
    with progress_bar("Recording", "requests") as bar:
        for flaw in runs:
            flaws[flaw] += 1
            if bar:
                bar(flaws.total(), total)
    clean, earlier = flaws.pop("", 0), flaws.pop(None, 0)
    already = f", which had {earlier:,} already" if earlier else ""
    say(f"Added {plural(clean, 'clean run')} to {record}{already}")
    for flaw, count in flaws.most_common():
        say(f"Marked {plural(count, 'run')} as failed, for a build to leave out. {flaw}")
    return clean + earlier
