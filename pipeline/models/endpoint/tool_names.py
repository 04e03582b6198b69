"""Tool names that every server takes, and the way back to the real ones."""

import re
from itertools import count

from msgspec.structs import replace

from perturb.schemas.identity import stable_hash
from perturb.schemas.model import Message, Tool, Trajectory

_LONGEST = 64
_LEGAL = re.compile(rf"[a-zA-Z_][a-zA-Z0-9_-]{{0,{_LONGEST - 1}}}")
_ILLEGAL = re.compile(r"[^a-zA-Z0-9_-]+|^(?=[0-9-])")


class ToolNames:
    """The names of one dialogue. A legal one stays, and no two become the same."""

    def __init__(self, dialogue: Trajectory) -> None:
        called = (call.name for message in dialogue.messages for call in message.tool_calls)
        names = dict.fromkeys([*(tool.name for tool in dialogue.tools), *called])
        self._real = {name: name for name in names if _LEGAL.fullmatch(name)}
        for name in [name for name in names if name not in self._real]:
            legal, tries = _ILLEGAL.sub("_", name), count()
            stem = legal[9 - _LONGEST :].strip("_-0123456789") or "tool"  # a prefix says least
            while legal in self._real or not _LEGAL.fullmatch(legal) or not legal.strip("_"):
                legal = f"{stem}_{stable_hash(name, next(tries)) % 16**8:08x}"
            self._real[legal] = name
        self._legal = {name: legal for legal, name in self._real.items()}

    def sent(self, dialogue: Trajectory) -> Trajectory:
        messages = tuple(_renamed(message, self._legal) for message in dialogue.messages)
        return replace(dialogue, messages=messages, tools=tuple(map(self._tool, dialogue.tools)))

    def received(self, turn: Message) -> Message:
        return _renamed(turn, self._real)

    def _tool(self, tool: Tool) -> Tool:
        # A name in another script loses its meaning, so the description tells it.
        description = (
            tool.description if tool.name.isascii() else f"{tool.name}: {tool.description}"
        )
        return replace(tool, name=self._legal[tool.name], description=description)


def _renamed(message: Message, names: dict[str, str]) -> Message:
    calls = (replace(call, name=names.get(call.name, call.name)) for call in message.tool_calls)
    return replace(message, tool_calls=tuple(calls))
