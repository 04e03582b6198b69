"""Puts a real server's tools under the live conditions."""

import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from random import Random
from typing import Any

from msgspec.structs import replace

from perturb.pipeline.live.conditions.catalogue import LIVE_CONDITIONS, as_level
from perturb.pipeline.live.conditions.setup import Setup
from perturb.pipeline.live.environment import Condition, Environment, InvalidCall
from perturb.pipeline.live.episode import check_call
from perturb.pipeline.mcp.server import Json, is_final, text_of
from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.analysis.results import is_error
from perturb.schemas.dialects.base import dig
from perturb.schemas.errors import UsageError, unknown_choice
from perturb.schemas.model import Tool, ToolCall
from perturb.transforms.context import default_context, matches_any
from perturb.transforms.faults.model import Faults
from perturb.transforms.feedback.fallback import EMPTY_RESULTS

Forward = Callable[[str, Json], Json]  # sends one call to the server, and gives the reply

_OF_THE_USER = (
    *("ambiguous_request", "inconsistent_request", "redundant_request"),
    *("typos", "missing_condition"),
)
REFUSED = {
    **dict.fromkeys(_OF_THE_USER, "it changes the user's words, which a server never sees"),
    "missing_tool": "it must know which tool the task needs",
}
# What these return is no error, and does not fit a tool's output schema.
_RESHAPING = {
    *("truncated_output", "misleading_output", "redundant_output"),
    *("format_shift", "null_fallback"),
}
# By the reaction in a faults file. The last strikes first, so what passes comes before what stays.
_TEACHES = {
    "stop": "fatal_error",
    "denied": "denied_call",
    "switch": "error_fallback",
    "verify": "uncertain_write",
    "reread": "stale_write",
    "fix": "rejected_argument",
    "retry": "transient_failure",
}
_forward: ContextVar[Forward] = ContextVar("forward")


class _AsItIs(Exception):
    """Carries past the conditions a reply that holds no result for them to change."""


class _Tools(Environment):
    """Some tools with no task. Each condition gets its own, so that each keeps its own facts."""

    request = ""

    def __init__(self, tools: Sequence[Tool], call: Callable[[str, Json], str]) -> None:
        self.tools, self._call, self.typical_result = tuple(tools), call, "text"
        self.task_facts.essential_tools = [tool.name for tool in tools if purpose(tool).does_task]

    def call(self, name: str, arguments: Json) -> str:
        return self._call(name, arguments)


class _AnyTool(Setup):
    """With no verdict, a fault need not be the end of the only route. It may strike anywhere."""

    def targets(self, suits: Callable[[Tool], object] = bool) -> list[Tool]:
        return [*filter(suits, self._working_tools)]


class Trouble:
    """The conditions that the user asked for. With only a faults file, those of its entries."""

    def __init__(self, names: Sequence[str], faults: Faults, level: int, seed: int) -> None:
        for name in names:
            if name in REFUSED:
                why = f"{REFUSED[name]}; `perturb evaluate --agent-command` can play it"
                raise UsageError(f"{name} cannot work in front of a real server: {why}")
            if name not in LIVE_CONDITIONS:
                known = [name for name in LIVE_CONDITIONS if name not in REFUSED]
                raise unknown_choice("condition", name, known)
        wanted = {fault.wanted for fault in faults.fault}
        implied = ["deprecate_tool"] * bool(faults.migration)
        implied += [name for reaction, name in _TEACHES.items() if reaction in wanted]
        self.names = [*dict.fromkeys(names)] or [n for n in implied if n in LIVE_CONDITIONS]
        self.are_named, self._faults = bool(names), faults
        self._level, self._seed = as_level(level), seed

    def on(self, name: str, inner: _Tools, real: dict[str, str]) -> Condition | None:
        """On the tools that the faults file names for it, or else on all."""

        def now_called(patterns: Sequence[str]) -> tuple[str, ...]:
            return tuple(n for n, own in real.items() if matches_any(own, patterns or ["*"]))

        faults = (replace(fault, tools=now_called(fault.tools)) for fault in self._faults.fault)
        patterns = [
            p for f in self._faults.fault if _TEACHES[f.wanted] == name for p in f.tools or "*"
        ]
        if name == "deprecate_tool":
            patterns = [entry.old for entry in self._faults.migration]
        aimed = now_called(patterns)
        tools = [tool for tool in inner.tools if tool.name in aimed or not patterns]
        own = replace(self._faults, fault=tuple(fault for fault in faults if fault.tools))
        context = replace(default_context("test"), faults=own)
        if not tools:
            return None
        rng = Random(f"{name} {self._seed}")
        return LIVE_CONDITIONS[name](_AnyTool(_Tools(tools, inner.call), self._level, rng, context))


class TroubledTools:
    """`listed` is the server's list as the agent sees it."""

    def __init__(self, definitions: list[Json], trouble: Trouble) -> None:
        self.definitions, self._lock = definitions, threading.Lock()
        self.conditions: dict[str, Condition] = {}
        self._reshapes = not _RESHAPING.isdisjoint(trouble.names)
        self._top = _Tools([*map(_tool, definitions)], lambda *call: text_of(_forward.get()(*call)))
        real = {tool.name: tool.name for tool in self._top.tools}
        trials = {name: trouble.on(name, self._top, real) for name in trouble.names}
        unfit = [name for name, trial in trials.items() if trial is None]
        if unfit and (trouble.are_named or len(unfit) == len(trials)):
            raise UsageError(f"{unfit[0]} cannot work here: it fits none of the server's tools")
        # Renames go innermost, so that errors use the names that the agent knows.
        fitting = {name: trial for name, trial in trials.items() if trial}
        for name in sorted(fitting, key=lambda name: not fitting[name].touched):
            if condition := trouble.on(name, self._top, real):
                real, self.conditions[name] = self._add(condition, real), condition
        by_name = {definition["name"]: definition for definition in definitions}
        self.listed = [self._shown(t, by_name.get(real[t.name], {})) for t in self._top.tools]

    def reply_to(self, name: str, arguments: Json, forward: Forward) -> Json:
        """Blocks. Whatever a condition does, the server gets this call at most once."""
        replies: list[Json] = []

        def once(name: str, arguments: Json) -> Json:
            if replies:
                raise _AsItIs
            self._lock.release()  # other calls go on meanwhile
            try:
                replies.append(forward(name, arguments))
            finally:
                self._lock.acquire()
            if "error" in replies[0] or not is_final(replies[0]):
                raise _AsItIs
            return replies[0]

        _forward.set(once)
        try:
            with self._lock:
                check_call(ToolCall("", name, arguments), self._top.tools)
                text = self._top.call(name, arguments)
        except _AsItIs:
            return replies[0]
        except InvalidCall as mistake:
            text = f"Error: {mistake}"
        if replies and text == text_of(replies[0]):
            return replies[0]
        is_reshaped = replies and self._reshapes and not is_error(text)
        has_failed = not (is_reshaped or text in EMPTY_RESULTS)
        content = [{"type": "text", "text": text}]
        return {"result": {"content": content, "isError": has_failed, "resultType": "complete"}}

    def _add(self, condition: Condition, real: dict[str, str]) -> dict[str, str]:
        """Gives the real name behind each name, or "" behind a tool that the condition made up."""
        inner, aimed = self._top, {tool.name for tool in condition.task.tools}
        others = {tool.name: tool for tool in inner.tools if tool.name not in aimed}
        changed = {tool.name: tool for tool in condition.tools if tool.name not in others}
        tools = [*changed.values(), *others.values()]
        self._top = _Tools(
            [replace(tool, origin=None) for tool in tools],
            lambda name, arguments: (condition if name in changed else inner).call(name, arguments),
        )
        return {tool.name: real.get(tool.source_name, "") for tool in tools}

    def _shown(self, tool: Tool, definition: Json) -> Json:
        shown = definition | {"name": tool.name, "inputSchema": tool.parameters}
        if self._reshapes:
            shown.pop("outputSchema", None)
        return shown | ({"description": tool.description} if tool.description else {})


def _tool(definition: Json) -> Tool:
    reads: Any = dig(definition, "annotations", "readOnlyHint")
    if not isinstance(reads, bool):
        reads = False if dig(definition, "annotations", "destructiveHint") else None
    schema = definition.get("inputSchema") or {"type": "object"}
    return Tool(definition["name"], definition.get("description") or "", schema, reads)
