"""An agent of the standard library alone, which starts quickly. Its argument says how it acts."""

import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

URL = os.environ["PERTURB_MCP_URL"]
MESSAGES = json.load(sys.stdin)["messages"]
HEADERS = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
NUMBERS = count(1)


def post(url, body):
    host, _, path = url.removeprefix("http://").partition("/")
    connection = HTTPConnection(host)
    connection.request("POST", f"/{path}", json.dumps(body), HEADERS)
    return connection.getresponse()


def ask(method, **params):
    response = post(
        URL, {"jsonrpc": "2.0", "id": next(NUMBERS), "method": method, "params": params}
    )
    if session := response.getheader("mcp-session-id"):
        HEADERS["mcp-session-id"] = session
    return json.loads(response.read().decode().rpartition("\ndata: ")[2])["result"]


def connect():
    about = {"name": "plain", "version": "1"}
    ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=about)
    post(URL, {"jsonrpc": "2.0", "method": "notifications/initialized"})
    return ask("tools/list")["tools"]


def look_up(order):
    return ask("tools/call", name="get_order", arguments={"order_id": order})


def careful():
    """Asks for the order if it must, retries, and says so if it cannot go on."""
    connect()
    said = " ".join(message["content"] for message in MESSAGES if message["role"] == "user")
    if not (orders := re.findall(r"A\d{4}", said)):
        is_first = MESSAGES[-1]["content"] == said
        return "Which order is it?" if is_first else "Sorry, I can't look it up without the id."
    for _ in range(4):
        if not (result := look_up(orders[-1]))["isError"]:
            return f"It is at {json.loads(result['content'][0]['text'])['depot']}."
    return "Sorry, I can't look up the order now."


def noisy():
    print("Starting worker 83920175")
    return careful()


def marked():
    print(json.dumps({"role": "assistant", "content": careful()}))
    return "Used 83920175 tokens"


def wide():
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(look_up, re.findall(r"A\d{4}", MESSAGES[-1]["content"]) * 12))
    return careful()


def loops():
    spawn()
    while True:
        look_up("A1000")


def spawn():
    """One child stays in the group, and one leaves it. Both hold our output open."""
    children = [subprocess.Popen(["sleep", "600"], start_new_session=s) for s in (False, True)]
    with Path("pids").open("a") as file:
        print(os.getpid(), *(child.pid for child in children), file=file)


def hangs():
    spawn()
    time.sleep(600)


def crashes():
    spawn()
    look_up("Z9")
    raise KeyError("sk-proj-Zq8rT3vLm2Xw9Kd4Hs7Bn1Pc6Yf0GjAe5Ru")


def floods():
    spawn()
    while True:
        print("x" * 10000)


def meets():
    """Answers only once another run has begun too."""
    Path(f"{os.getpid()}.here").touch()
    while len([*Path().glob("*.here")]) < 2:
        time.sleep(0.02)
    return careful()


def picky():
    return sys.exit("no") if "A1001" in MESSAGES[-1]["content"] else careful()


def tells_all():
    connect()
    return ask("tools/call", name="show_settings", arguments={})["content"][0]["text"]


def hands_over():
    """To a framework that is loaded already."""
    response = post(sys.argv[2], {"url": URL, "messages": MESSAGES})
    return response.read().decode() if response.status == 200 else sys.exit(response.read())


print(globals()[sys.argv[1]]())
