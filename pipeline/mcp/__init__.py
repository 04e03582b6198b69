"""Tests and records agents that run their own loop, over the Model Context Protocol."""

from importlib.util import find_spec

from perturb.schemas.errors import PerturbError


def require_mcp_extra(what: str) -> None:
    if find_spec("mcp_types") is None:  # which came with version 2
        raise PerturbError(f"{what} needs version 2 of the MCP SDK, which the extra `mcp` installs")
