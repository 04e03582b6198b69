"""Writes what passed between an agent and its server as a log that a build reads."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from mcp_types import CONNECTION_CLOSED
from msgspec import Struct

from perturb.pipeline.mcp.server import Json, is_final, text_of
from perturb.pipeline.redaction.redactor import credentials_in, without_credentials
from perturb.pipeline.storage import explaining
from perturb.schemas import jsontext
from perturb.schemas.dialects.base import dig
from perturb.schemas.model import Message, ToolCall
from perturb.schemas.rows import message_dict

_KEPT = ("name", "description", "inputSchema", "annotations")
_SHORTEST_SECRET, _HIDDEN = 8, "[redacted]"
_OPAQUE = re.compile(r"(?=.*\d)[\w+=-]{20,}")


class Exchange(Struct):
    name: str
    arguments: Json
    reply: Json | None = None


class Recording:
    """`tools` are as the agent was shown them. The values in `headers` are kept out of the log."""

    def __init__(self, headers: Iterable[str] = ()) -> None:
        self.tools: dict[str, Json] = {}
        self.turns: list[list[Exchange]] = []
        self.headers = {*headers}

    def begin(self, name: str, arguments: Json, is_continued: bool) -> Exchange:
        """Calls that are made before any of them is answered are one turn."""
        for earlier in (one for turn in self.turns for one in turn) if is_continued else ():
            is_open = earlier.reply and not is_final(earlier.reply)
            if is_open and (earlier.name, earlier.arguments) == (name, arguments):
                return earlier
        if not self.turns or any(one.reply is not None for one in self.turns[-1]):
            self.turns.append([])
        self.turns[-1].append(exchange := Exchange(name, arguments))
        return exchange

    def record(self, opening: Sequence[Message], ending: Sequence[Message], flaw: str) -> Json:
        """With a `flaw`, it is marked as a failed run, which a build leaves out."""
        messages = [*opening]
        for turn in self.turns:
            ids = [f"call_{len(messages)}_{number}" for number in range(len(turn))]
            calls = (ToolCall(i, one.name, one.arguments) for i, one in zip(ids, turn, strict=True))
            messages.append(Message("assistant", "", tuple(calls)))
            for call_id, one in zip(ids, turn, strict=True):
                is_lost = not one.reply or dig(one.reply, "error", "code") == CONNECTION_CLOSED
                if is_lost or not is_final(one.reply or {}):
                    flaw = flaw or f"A call to {one.name} got no result."
                messages.append(Message("tool", text_of(one.reply or {}), tool_call_id=call_id))
        tools = [{key: tool[key] for key in _KEPT if key in tool} for tool in self.tools.values()]
        record = {
            "messages": [*map(message_dict, [*messages, *ending])],
            **({"tools": tools} if tools else {}),
            **({"status": "error", "error": flaw} if flaw else {"status": "ok"}),
        }
        record = without_credentials(self._without_settings(record))
        return record if opening else _with_orders(record)

    def _without_settings(self, record: Json) -> Json:
        """A tool may print its environment or its request, and a key need not look like one."""
        secrets = {word for value in self.headers for word in (value, *value.split()[1:])}
        secrets |= {*credentials_in([f"{name}={value}" for name, value in os.environ.items()])}
        secrets |= {*filter(_OPAQUE.fullmatch, os.environ.values())}
        long = sorted((one for one in secrets if len(one) >= _SHORTEST_SECRET), key=len)[::-1]
        named = {
            name: re.compile(rf"""(\b{re.escape(name)}["']?(?:=|: ?)["']?){_spelt(value)}""")
            for name, value in os.environ.items()
            if value
        }

        def cleaned(text: str) -> str:
            for name in [name for name in named if name in text]:
                text = named[name].sub(rf"\1{_HIDDEN}", text)
            for secret in long:
                text = text.replace(secret, _HIDDEN)
            return text

        return {key: jsontext.map_texts(value, cleaned) for key, value in record.items()}


def _with_orders(record: Json) -> Json:
    """A server never sees the request, and a row must not teach calls that nobody asked for."""
    calls = (call["function"] for one in record["messages"] for call in one.get("tool_calls", ()))
    steps = (f"- `{call['name']}` with {jsontext.dumps(call['arguments'])}" for call in calls)
    orders = {"role": "system", "content": "\n".join(["Make these calls in order:", *steps])}
    return record | {"messages": [orders, *record["messages"]]}


def _spelt(value: str) -> str:
    return rf"(?:{re.escape(json.dumps(value)[1:-1])}|{re.escape(value)})(?!\w)"


def append(path: str, record: Json | None = None) -> None:
    """In one write, since several proxies may share a file. With no record, it tries the file."""
    with explaining(f"write {path}"), Path(path).open("a+b", buffering=0) as file:
        file.seek(max(0, file.tell() - 1))
        start = b"" if file.read(1) in (b"", b"\n") else b"\n"
        if record:
            file.write(start + jsontext.dumps(record).encode(errors="replace") + b"\n")


def recorded_requests(path: str) -> set[str]:
    found = set()
    with explaining(f"read {path}"), Path(path).open("rb") as file:
        for line in file:
            with suppress(ValueError, KeyError, TypeError):  # cut by a kill, or not ours
                if (record := jsontext.loads(line))["status"] == "ok":
                    found.add(record["request_id"])
    return found
