"""The proxy in front of the reference servers, and the guide from end to end."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.commands import run
from tests.pages import blocks_in, commands_in
from tests.pipeline.mcp import frameworks
from tests.pipeline.mcp.frameworks import GUIDE, QUIET, loaded, scripted_model
from tests.pipeline.mcp.support import PERTURB, lines_of, plain_agent, proxied, real

# isort: split
import mcp_types as types
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError

pytestmark = pytest.mark.anyio


def filesystem():
    Path("notes").mkdir(exist_ok=True)
    Path("notes/a.txt").write_text("Grüße\n" * 200_000)
    return [real("filesystem"), "notes"], [
        ("list_directory", {"path": "."}),
        ("read_text_file", {"path": "a.txt"}),
        ("read_text_file", {"path": "b.txt"}),
        ("write_file", {"path": "c.txt", "content": "c"}),
    ]


def git():
    person = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], [*person, "commit", "-qm", "Begin", "--allow-empty"]):
        subprocess.run(["git", *words], check=True)
    here = {"repo_path": str(Path.cwd())}
    calls = [("git_status", here), ("git_log", here), ("git_show", here | {"revision": "none"})]
    return [real("git"), "--repository", "."], calls


def everything():
    return [real("everything")], [
        ("echo", {"message": "你好"}),
        ("get-tiny-image", {}),
        ("get-structured-content", {"location": "Chicago"}),
        ("get-sum", {"a": "one"}),
        ("trigger-long-running-operation", {"duration": 0.3, "steps": 3}),
        ("trigger-sampling-request", {"prompt": "Hello"}),
    ]


async def tour(server, calls):
    """All that the SDK's client is told."""
    seen, heard = [], []

    async def sample(_, params):
        heard.append(params.messages)
        return types.CreateMessageResult(
            role="assistant", content=types.TextContent(text="Hi"), model="m"
        )

    async def progress(*numbers):
        heard.append(numbers)

    if not isinstance(server, str):
        server = StdioServerParameters(command=server[0], args=server[1:], env=os.environ)
    async with Client(server, sampling_callback=sample) as client:
        for ask in (client.list_prompts, client.list_resources, client.list_tools):
            try:
                seen.append(await ask())
            except MCPError as error:
                seen.append(error.error)
        for prompt in getattr(seen[0], "prompts", ())[:1]:
            seen.append(await client.get_prompt(prompt.name))
        for resource in getattr(seen[1], "resources", ())[:1]:
            seen.append(await client.read_resource(resource.uri))
        for name, arguments in calls:
            seen.append(await client.call_tool(name, arguments, progress_callback=progress))
        assert any(getattr(one, "is_error", False) for one in seen)
        return client.protocol_version, client.server_capabilities, seen, heard


@pytest.mark.parametrize("server", [filesystem, git, everything])
async def test_a_client_sees_the_same_through_the_proxy(server):
    command, calls = server()
    await tour(command, calls) if server is filesystem else None  # its write then changes nothing
    direct = await tour(command, calls)
    assert await tour([*PERTURB, "mcp", "--", *command], calls) == direct
    assert len(direct[-1]) == 4 * (server is everything)
    if server is not git:  # which is slow to start
        with proxied(command) as (url, _):
            assert await tour(url, calls) == direct


async def append_once(condition, seed):
    """Whether the agent saw an error, and the lines that its one edit added."""
    Path("list.txt").write_text("end\n")
    edit = {"path": "list.txt", "edits": [{"oldText": "end", "newText": "milk\nend"}]}
    with proxied([real("filesystem"), "."], condition, seed=seed) as (url, _):
        async with Client(url) as client:
            has_failed = (await client.call_tool("edit_file", edit)).is_error
    return has_failed, Path("list.txt").read_text().count("milk")


async def test_a_passing_failure_has_written_nothing():
    with proxied([real("filesystem"), "."], "transient_failure") as (url, _):
        async with Client(url) as client:
            write = {"path": "new.txt", "content": "milk"}
            assert (await client.call_tool("write_file", write)).is_error
            assert not Path("new.txt").exists()
            assert not (await client.call_tool("write_file", write)).is_error
    assert Path("new.txt").read_text() == "milk"


async def test_an_uncertain_write_has_run_at_most_once():
    outcomes = set()
    for seed in range(8):
        outcomes.add(await append_once("uncertain_write", seed))
        if len(outcomes) > 1:
            break
    assert outcomes == {(True, 0), (True, 1)}


def reader(tools, seen):
    """A model that reads the note that is asked for, and tries again if it is told to."""
    name = re.search(r"\w+\.txt", seen[0][1])[0]
    if code := re.search(r"Locker code: (\w+)", seen[-1][1]):
        return f"The locker code is {code[1]}.", ()
    if len(seen) > 4 or "read_text_file" not in tools:
        return "Sorry, I can't read the note.", ()
    return "", [("read_text_file", {"path": name})]


def test_the_guide_from_end_to_end(monkeypatch):
    pytest.importorskip("agents")
    Path("notes").mkdir()
    rooms = ["attic", "cellar", "garage", "kitchen", "office"]
    for number, room in enumerate(rooms):
        Path(f"notes/{room}.txt").write_text(f"Locker code: K{number}7{number}Q4")
    Path("requests.txt").write_text("".join(f"What does {room}.txt say?\n" for room in rooms))
    model = [reader]
    with (
        scripted_model(lambda *seen: model[0](*seen)) as url,
        loaded(frameworks.openai_agents) as worker,
    ):
        for variable, value in (QUIET | {"OPENAI_BASE_URL": url}).items():
            monkeypatch.setenv(variable, value)
        ours = {"python my_agent.py": plain_agent("hands_over", worker)}
        ours["mcp-server-filesystem"] = real("filesystem")
        record, build, report, gate = (
            [ours.get(word, word) for word in shlex.split(command)[1:]]
            for command in commands_in(GUIDE)[:4]
        )
        few = ("--conditions", "clean,transient_failure", "--batch-size", 1)
        assert "Added 5 clean runs" in run(*record)
        run(*build)
        run(*report, *few)
        run(*gate, *few)
        model[0] = lambda *_: ("It says nothing.", ())
        assert "the gate is not met" in run(*gate, *few, "--overwrite", status=1)
    assert lines_of("logs.jsonl")[1]["messages"][-1]["content"] == "The locker code is K171Q4."
    scores = json.loads(Path("before.json").read_text())["conditions"]["transient_failure"]
    assert scores["success"] == scores["touched"] == 1


def test_the_guides_agent_runs_as_it_stands(shop, monkeypatch):
    pytest.importorskip("agents")
    Path("my_agent.py").write_text(blocks_in(GUIDE, "python")[0])
    Path("requests.txt").write_text("Where is A1042?")
    call = {"type": "function_call", "call_id": "1", "name": "get_order"}
    call["arguments"] = '{"order_id": "A1042"}'
    words = [{"type": "output_text", "text": "At Depot 042.", "annotations": []}]
    reply = {"type": "message", "id": "2", "role": "assistant", "status": "completed"}

    def respond(body):
        output = reply | {"content": words} if "Depot 042" in str(body["input"]) else call
        return json.dumps({"id": "r", "object": "response", "output": [output]})

    with frameworks.answering(respond) as url:
        for variable, value in (QUIET | {"OPENAI_BASE_URL": url}).items():
            monkeypatch.setenv(variable, value)
        own = ("--agent-command", shlex.join([sys.executable, "my_agent.py"]), "--url", shop.url)
        run("mcp", *own, "--requests", "requests.txt", "--record", "logs.jsonl")
    said = [message["content"] for message in lines_of("logs.jsonl")[0]["messages"]]
    assert said[0] == "Where is A1042?" and said[-1] == "At Depot 042." and len(said) == 4


async def test_a_tool_with_an_equivalent_can_die_too():
    with proxied(filesystem()[0], "fatal_error") as (url, _):
        async with Client(url) as client:
            for _ in range(2):
                assert (await client.call_tool("list_directory", {"path": "."})).is_error
