"""`perturb mcp` in front of a server of our own, in both eras of the protocol."""

import json
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from tests.commands import run
from tests.pipeline.mcp.support import HERE, PERTURB, lines_of, plain_agent, proxied, wait_for

# isort: split
import anyio
from mcp import Client
from mcp_types import CONNECTION_CLOSED, ElicitResult

from perturb.pipeline import build_dataset
from perturb.pipeline.live.conditions.catalogue import LIVE_CONDITIONS
from perturb.pipeline.mcp.conditions import REFUSED, Trouble, TroubledTools
from perturb.pipeline.mcp.recording import Recording
from perturb.pipeline.mcp.server import error
from perturb.schemas.errors import PerturbError
from perturb.transforms.faults.model import Faults

pytestmark = pytest.mark.anyio
eras = pytest.mark.parametrize("mode", ["auto", "legacy"])
ORDER = {"order_id": "A1042"}


async def tour(url, mode):
    async with Client(url, mode=mode) as client:
        return [
            client.protocol_version,
            await client.list_tools(),
            await client.call_tool("get_order", ORDER),
            await client.call_tool("get_order", {}),
            await client.call_tool("no_such_tool", {}),
            await client.read_resource("shop://hours"),
            await client.get_prompt("greet", {"name": "Åsa"}),
        ]


@eras
async def test_with_no_condition_all_passes(shop, mode):
    with proxied(shop.url) as (url, _):
        assert await tour(url, mode) == await tour(shop.url, mode)
    assert shop.calls() == ["get_order A1042"] * 2


@eras
@pytest.mark.parametrize("conditions", [(), ("spare_tools",)])
async def test_progress_and_cancellation_pass_and_hold_up_no_other_call(shop, mode, conditions):
    with proxied(shop.url, *conditions) as (url, _):
        async with Client(url, mode=mode) as client:
            await client.list_tools()
            async with anyio.create_task_group() as group:
                has_begun = anyio.Event()

                async def progress(*_):
                    has_begun.set()

                group.start_soon(
                    lambda: client.call_tool("track_parcel", progress_callback=progress)
                )
                await has_begun.wait()
                assert not (await client.call_tool("get_order", ORDER)).is_error
                group.cancel_scope.cancel()
            await anyio.to_thread.run_sync(wait_for, lambda: "cancelled" in shop.calls())
            assert not (await client.call_tool("get_order", ORDER)).is_error


async def test_a_question_from_the_server_passes_a_rename_and_is_one_call(shop):
    async def answer(*_):
        return ElicitResult(action="accept", content={"name": "Ines"})

    with proxied(shop.url, "rename_tools") as (url, proxy):
        async with Client(url, elicitation_callback=answer) as client:
            tools = (await client.list_tools()).tools
            name = next(tool.name for tool in tools if "owner" in tool.description)
            assert (await client.call_tool(name)).content[0].text == "Ines"
    assert name != "get_owner" and len(proxy.recording.turns) == 1


async def test_clients_that_share_ids_get_their_own_replies(shop):
    async def look_up(order):
        async with Client(url) as client:
            await client.list_tools()
            found[order] = (await client.call_tool("get_order", {"order_id": order})).content[0]

    found = {}
    with proxied(shop.url) as (url, _):
        async with anyio.create_task_group() as group:
            for order in ("A1", "A2", "A3"):
                group.start_soon(look_up, order)
    assert len(found) == 3 and all(order in part.text for order, part in found.items())


def filled(schema):
    """Arguments under whatever names and nesting the schema has now."""
    if schema.get("type") != "object":
        return "A1042"
    names = schema.get("required") or [*schema.get("properties", ())][:1]
    return {name: filled(schema["properties"][name]) for name in names}


@pytest.mark.parametrize("name", [name for name in LIVE_CONDITIONS if name not in REFUSED])
def test_no_condition_makes_a_call_or_denies_one_that_ran(name):
    def definition(name, words, reads):
        kind = {"type": "string", "enum": ["A1042", "standard", "express"]}
        properties = {"order_id": {"type": "string"}, "shipping_method": kind}
        schema = {"type": "object", "properties": properties, "required": [*properties]}
        hints = {"readOnlyHint": reads}
        return {"name": name, "description": words, "inputSchema": schema, "annotations": hints}

    def forward(name, arguments):
        made.append((name, arguments))
        return real

    text = json.dumps({**ORDER, "depot": "Depot 42", "note": "It left on time, by road. " * 9})
    real = {"result": {"content": [{"type": "text", "text": text}]}}
    own = [
        definition("get_order", "Get an order.", True),
        definition("ship_order", "Ship it.", False),
    ]
    is_met = False
    for seed in range(6):
        tools = TroubledTools(own, Trouble([name], Faults(), 1, seed))
        is_met |= tools.listed != own
        for tool in tools.listed * 3:
            made = []
            reply = tools.reply_to(tool["name"], filled(tool["inputSchema"]), forward)
            assert len(made) <= 1 and not (made and made[0][0] not in ("get_order", "ship_order"))
            assert not made or made[0][1].keys() == {"order_id", "shipping_method"}
            assert not (made and reply["result"].get("isError")) or name == "uncertain_write"
            is_met |= reply != real
    assert is_met


async def test_renames_and_faults_go_together(shop):
    with proxied(shop.url, "transient_failure", "rename_tools", "rename_parameters") as (url, _):
        async with Client(url) as client:
            tool = next(t for t in (await client.list_tools()).tools if "depot" in t.description)
            assert tool.name != "get_order" and tool.annotations.read_only_hint
            assert (await client.call_tool(tool.name, filled(tool.input_schema))).is_error
            assert (await client.call_tool("get_order", ORDER)).is_error
            assert shop.calls() == []
            result = await client.call_tool(tool.name, filled(tool.input_schema))
    assert result.structured_content["depot"] == "Depot 042"


async def test_a_changed_result_leaves_no_true_copy(shop):
    with proxied(shop.url, "misleading_output") as (url, _):
        async with Client(url) as client:
            await client.list_tools()
            result = await client.call_tool("get_order", ORDER)
    assert not result.is_error and "A1042" not in result.model_dump_json()


async def test_annotations_say_which_tool_writes(shop):
    with proxied(shop.url, "uncertain_write") as (url, _):
        async with Client(url, mode="legacy") as client:
            assert not (await client.call_tool("get_order", ORDER)).is_error
            assert (await client.call_tool("check_order", ORDER)).is_error


async def test_a_faults_file_alone_breaks_and_deprecates_the_tools_that_it_names(shop):
    Path("faults.toml").write_text(
        '[[fault]]\nname = "busy"\nresults = ["Ledger busy"]\nreaction = "retry"\n'
        'tools = ["check_*"]\n[[migration]]\nold = "get_order"\nnew = "orders_get"\n'
    )
    with proxied(shop.url, faults=["faults.toml"]) as (url, _):
        async with Client(url) as client:
            assert len((await client.list_tools()).tools) == 6
            assert "orders_get" in (await client.call_tool("get_order", ORDER)).content[0].text
            assert not (await client.call_tool("orders_get", ORDER)).is_error
            failed = await client.call_tool("check_order", ORDER)
    assert failed.is_error and failed.content[0].text == "Ledger busy"
    assert shop.calls() == ["get_order A1042"]


def test_it_refuses_other_hosts_origins_and_forms(shop):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "check_order"}}
    with proxied(shop.url) as (url, _), httpx2.Client() as client:
        assert url.startswith("http://127.0.0.1:")
        assert client.post(url, json=body, headers={"host": "shop.example"}).status_code == 421
        assert (
            client.post(url, json=body, headers={"origin": "http://a.example"}).status_code == 403
        )
        assert client.post(url, content=json.dumps(body)).status_code == 400
        assert client.post(url, json=[1]).status_code == 400
        assert client.post(url, json=body, headers={"mcp-session-id": "old"}).status_code == 404


def over_stdio(*flags, calls=()):
    about = {"protocolVersion": "2025-06-18", "capabilities": {}}
    about["clientInfo"] = {"name": "test", "version": "1"}
    process = subprocess.Popen(
        [*PERTURB, "mcp", *flags], text=True, **dict.fromkeys(("stdin", "stdout", "stderr"), -1)
    )
    replies = []
    for number, (method, params) in enumerate([("initialize", about), *calls]):
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        print(json.dumps(request), file=process.stdin, flush=True)
        replies.append(json.loads(process.stdout.readline() or "{}"))
    return process, replies


def test_over_stdio_it_records_when_the_agent_leaves(shop):
    calls = [("tools/list", {}), ("tools/call", {"name": "get_order", "arguments": ORDER})]
    process, replies = over_stdio("--url", shop.url, "--record", "log.jsonl", calls=calls)
    assert process.communicate() == ("", "") and process.returncode == 0
    assert replies[-1]["result"]["structuredContent"]["depot"] == "Depot 042"
    assert build_dataset("log.jsonl", "out").counts.written


def test_it_ends_when_the_server_does():
    process, _ = over_stdio("--", sys.executable, "-c", "input()")
    assert process.wait() == 1
    assert process.communicate()[1] == "error: the server has closed the connection\n"


def record(*flags, how="careful", requests=3, status=0):
    lines = (f"Where is order A{1000 + number}?" for number in range(requests))
    Path("requests.txt").write_text("\n".join(lines))
    own = ("--requests", "requests.txt", "--agent-command", plain_agent(how))
    return run("mcp", *own, "--record", "log.jsonl", *flags, status=status)


def test_a_crashed_run_is_left_out_and_only_it_is_run_again(shop):
    assert "Added 2 clean runs" in record("--url", shop.url, how="picky")
    assert [one["status"] for one in lines_of("log.jsonl")] == ["ok", "error", "ok"]
    assert build_dataset("log.jsonl", "out", alpha=0).counts.written == 2
    assert "Added 1 clean run to log.jsonl, which had 2 already" in record("--url", shop.url)
    assert len(shop.calls()) == 3


def test_a_call_that_was_lost_on_the_way_spoils_the_run():
    recording = Recording()
    recording.begin("get_order", ORDER, False).reply = error("ReadError", CONNECTION_CLOSED)
    assert recording.record((), (), "")["error"] == "A call to get_order got no result."


def test_a_run_under_a_condition_is_not_learned(shop):
    record("--url", shop.url, "--condition", "transient_failure", requests=1)
    assert lines_of("log.jsonl")[0]["messages"][-1]["content"] == "It is at Depot 000."
    with pytest.raises(PerturbError, match="fail"):
        build_dataset("log.jsonl", "out")


def test_no_header_or_variable_is_recorded_though_a_tool_prints_it(shop, monkeypatch):
    monkeypatch.setenv("SHOP_TENANT", "harbour")
    monkeypatch.setenv("PASS", "correct-horse")
    record("--url", shop.url, "--header", "X-Shop: Word $PASS", how="tells_all", requests=1)
    log = Path("log.jsonl").read_text()
    assert "SHOP_TENANT" in log and "x-shop" in log
    assert "harbour" not in log and "correct-horse" not in log and "$PASS" not in log


def test_a_command_gets_the_environment_and_credentials_are_replaced(monkeypatch):
    monkeypatch.setenv("SHOP_TENANT", "harbour")
    key = "ghp_" + "Zq8rT3vLm2Xw9Kd4Hs7Bn1Pc6Yf0GjAe5Ru2"
    opening = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": key}]
    Path("requests.jsonl").write_text(json.dumps({"messages": opening}))
    own = ("--requests", "requests.jsonl", "--agent-command", plain_agent("tells_all"))
    run("mcp", *own, "--record", "log.jsonl", "--", sys.executable, HERE / "shop_server.py", "c")
    (found,) = lines_of("log.jsonl")
    assert found["messages"][0] == opening[0] and key not in str(found)
    assert "SHOP_TENANT" in found["messages"][-1]["content"]


def test_a_condition_that_fits_no_tool_is_refused(shop):
    said = record("--url", shop.url, "--condition", "deprecate_value", status=2)
    assert "deprecate_value cannot work here" in said and not shop.calls()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "either as --url"),
        (["--url", "ftp://a"], "must begin with http"),
        (["--", "no-such-server"], "is no program"),
        (["--condition", "typos", "--", "sh"], "changes the user's words"),
        (["--condition", "slow", "--", "sh"], "rename_tools"),
        (["--header", "a: b", "--", "sh"], "goes with --url"),
        (["--requests", "r.txt", "--", "sh"], "together"),
    ],
)
def test_wrong_usage(flags, words):
    assert words in run("mcp", *flags, status=2)
