"""Two real frameworks as agents, and a scripted model for them to talk to."""

import asyncio
import json
import os
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.pages import blocks_in

GUIDE = Path(__file__).parents[3] / "docs" / "guides" / "mcp.md"
QUIET = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "OTEL_SDK_DISABLED": "true"}
QUIET |= {"PYDANTIC_AI_NO_BANNER": "1", "OPENAI_API_KEY": "none"}


async def openai_agents(url, messages):
    """The guide's own agent."""
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    exec(blocks_in(GUIDE, "python")[0], names := {"__name__": "my_agent"})
    async with AsyncOpenAI() as client:
        model = agents.OpenAIChatCompletionsModel("base", client)
        names["Agent"] = lambda **given: agents.Agent(**given | {"model": model})
        return await names["answer"](url, messages)


async def pydantic_ai(url, messages):
    from pydantic_ai import Agent
    from pydantic_ai import messages as parts
    from pydantic_ai.mcp import MCPToolset

    history, names = [], {}
    for message in messages[:-1]:
        role, text = message["role"], message["content"]
        if role == "assistant":
            said = [parts.TextPart(text)] if text else []
            for call in message.get("tool_calls", ()):
                name = names[call["id"]] = call["function"]["name"]
                said.append(parts.ToolCallPart(name, call["function"]["arguments"], call["id"]))
            history.append(parts.ModelResponse(said))
        elif role == "tool":
            key = message["tool_call_id"]
            history.append(parts.ModelRequest([parts.ToolReturnPart(names[key], text, key)]))
        else:
            kind = parts.UserPromptPart if role == "user" else parts.SystemPromptPart
            history.append(parts.ModelRequest([kind(text)]))
    async with Agent("openai-chat:base", toolsets=[MCPToolset(url)], retries=20) as agent:
        return (await agent.run(messages[-1]["content"], message_history=history)).output


@contextmanager
def answering(answer):
    """An HTTP server on loopback that gives `answer` each JSON body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            try:
                status = 200
                text = answer(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            except Exception as error:
                status, text = 400, repr(error)
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def loaded(framework):
    """A framework takes seconds to import, so it stays here and a quick command hands over."""
    return answering(lambda body: asyncio.run(framework(body["url"], body["messages"])))


def view_of(tools, messages):
    """The names of each tool's parameters, and what the others have said."""
    listed = (tool["function"] for tool in tools)
    names = {one["name"]: sorted(one["parameters"].get("properties", ())) for one in listed}
    return names, [(m["role"], bare(m["content"])) for m in messages if m["role"] != "assistant"]


def scripted_model(next_turn):
    """`next_turn` gets the `view_of` a request, and gives words and calls."""

    def answer(body):
        text, calls = next_turn(*view_of(body.get("tools", ()), body["messages"]))
        made = [
            {"id": f"c{len(body['messages'])}_{number}", "type": "function"}
            | {"function": {"name": name, "arguments": json.dumps(arguments)}}
            for number, (name, arguments) in enumerate(calls)
        ]
        message = {"role": "assistant", "content": text} | ({"tool_calls": made} if made else {})
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if made else "stop"}
        about = {"id": "1", "object": "chat.completion", "created": 1, "model": "base"}
        return json.dumps(about | {"choices": [choice]})

    return answering(answer)


def bare(content):
    """Without what a framework puts round a result, and with JSON in one spelling."""
    text = "".join(part["text"] for part in content) if isinstance(content, list) else content or ""
    try:
        parsed = json.loads(text)
    except ValueError:
        return text.strip()
    if isinstance(parsed, dict) and [*parsed] == ["error"]:
        return bare(inner if isinstance(inner := parsed["error"], str) else json.dumps(inner))
    return "" if parsed is None else json.dumps(parsed)


if __name__ == "__main__":
    given = os.environ["PERTURB_MCP_URL"], json.load(sys.stdin)["messages"]
    print(asyncio.run(globals()[sys.argv[1]](*given)))
