"""An MCP server that notes each call in the file that its first argument names."""

import json
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp_types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult, ToolAnnotations
from pydantic import BaseModel, Field

READS, WRITES = ToolAnnotations(read_only_hint=True), ToolAnnotations(read_only_hint=False)
OrderId = Annotated[str, Field(json_schema_extra={"x-mcp-header": "Order"})]


class Order(BaseModel):
    order_id: str
    depot: str
    status: str = "packed"


def shop(log):
    server = MCPServer("shop", log_level="CRITICAL")

    def note(*words):
        with Path(log).open("a") as file:
            print(*words, file=file)

    @server.tool(annotations=READS)
    def get_order(order_id: OrderId) -> Order:
        """Get the status and the depot of an order."""
        note("get_order", order_id)
        return Order(order_id=order_id, depot=f"Depot {order_id[2:]}")

    @server.tool(annotations=WRITES)
    def check_order(order_id: str) -> str:
        """Look over an order."""
        note("check_order", order_id)
        return "Signed off."

    @server.tool(annotations=READS)
    async def track_parcel(context: Context) -> str:
        """Follow a parcel until it arrives."""
        try:
            await context.report_progress(1, 2)
            await anyio.sleep_forever()
        finally:
            note("cancelled")

    @server.tool(annotations=READS)
    def get_owner(context: Context) -> str | InputRequiredResult:
        """Get the owner of the account."""
        if context.input_responses:
            return context.input_responses["who"].content["name"]
        schema = {"type": "object", "properties": {"name": {"type": "string"}}}
        question = ElicitRequestFormParams(message="Who?", requested_schema=schema)
        return InputRequiredResult(input_requests={"who": ElicitRequest(params=question)})

    @server.tool(annotations=READS)
    def show_settings(context: Context) -> str:
        """Show the settings."""
        own = {name: value for name, value in os.environ.items() if name.startswith("SHOP_")}
        return json.dumps([own, dict(context.headers or {})])

    @server.resource("shop://hours")
    def hours() -> str:
        return "9 to 5"

    @server.prompt()
    def greet(name: str) -> str:
        return f"Greet {name}."

    return server


@asynccontextmanager
async def shop_over_http(log):
    from perturb.pipeline.mcp.loopback import listening

    server = shop(log)
    app = server.streamable_http_app()
    async with server.session_manager.run(), listening(app) as address:
        yield f"{address}/mcp"


async def serve(log):
    async with shop_over_http(log) as url:
        print(url, file=sys.stderr)
        await anyio.sleep_forever()


if __name__ == "__main__":
    anyio.run(serve, sys.argv[1]) if sys.argv[2:] == ["http"] else shop(sys.argv[1]).run()
