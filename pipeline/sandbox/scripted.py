"""The two scripted agents. Like a model, they see only the messages and the tools."""

import re
from collections.abc import Sequence
from typing import get_args

from msgspec.structs import replace

from perturb.pipeline.sandbox.bookings import LOOKUP, WRITE
from perturb.pipeline.sandbox.domain import Link, links_of, route, wording
from perturb.pipeline.sandbox.reading import (
    Known,
    Question,
    fill,
    keys_said,
    read_link,
    read_question,
    read_result,
)
from perturb.schemas import jsontext
from perturb.schemas.analysis.causes import shows_cause, shows_fix
from perturb.schemas.model import Message, Step, Tool, ToolCall, Trajectory
from perturb.transforms.faults.model import Cause
from perturb.transforms.language.forms import Mend, stricter_forms

_MOST_ATTEMPTS = 3
_MADE_UP = "0"


class _NextTurn(Exception):
    """Ends the replay of a dialogue with the agent's next turn."""

    def __init__(self, text: str = "", call: ToolCall | None = None) -> None:
        self.message = Message("assistant", text, (call,) if call else ())


class _Solver:
    """Works a task through from its start, using the results so far, up to the next turn."""

    def __init__(self, dialogue: Trajectory) -> None:
        self.said = [message.content for message in dialogue.messages if message.role == "user"]
        self.question: Question = read_question(self.said[0])
        self.steps = list(dialogue.steps)
        self.tools: dict[Link, list[Tool]] = {}

    def subjects(self) -> list[Known]:
        raise NotImplementedError

    def fetch(self, link: Link, keys: list[str]) -> str:
        raise NotImplementedError

    def next_turn(self) -> Message:
        try:
            return Message("assistant", self._line("answer", self._answer()))
        except _NextTurn as turn:
            return turn.message

    def _answer(self) -> str:
        target, values, chain = self.question.target, [], None
        for key, value in self.subjects():
            if (chain := route(list(self.tools), key, target)) is None:
                raise _NextTurn(self._line("refusal"))
            for link in chain:
                value = self.fetch(link, [value])
            values.append(value)
        if target == "distance":
            return self.fetch(Link("position", "distance"), values)
        if target == "full" and chain and chain[-1].factor:
            return str(round(int(values[0]) / chain[-1].factor))
        return str(sum(map(int, values))) if len(values) > 1 else values[0]

    def _line(self, key: str, value: str = "") -> str:
        line: str = wording(key)
        return line.format(target=self.question.domain.words[self.question.target], value=value)

    def _step(self, tool: Tool, keys: list[str], mode: str | None) -> Step:
        if self.steps:
            return self.steps.pop(0)
        raise _NextTurn(call=ToolCall("", tool.name, fill(tool.parameters, list(keys), mode)))


class _Careful(_Solver):
    def __init__(self, dialogue: Trajectory) -> None:
        super().__init__(dialogue)
        self._mode = self.question.mode
        self._mended: dict[tuple[str, str], str] = {}
        read = [(read_link(tool, self.question.domain), tool) for tool in dialogue.tools]
        factors = {link.target: link.factor for link, _ in read if link and link.factor}
        for link, tool in read:
            if link:  # a composite tool leaves the factor to the price tool's documentation
                link = replace(link, factor=factors.get(link.target))
                self.tools.setdefault(link, []).append(tool)

    def subjects(self) -> list[Known]:
        given, wanted = keys_said(self.said), self.question.subjects
        if len(given) < wanted:
            raise _NextTurn(self._line("refusal" if len(self.said) > 1 else "question"))
        corrections = dict(given[wanted:])
        return [(key, corrections.get(key, value)) for key, value in given[:wanted]]

    def fetch(self, link: Link, keys: list[str]) -> str:
        tools = self.tools[link]
        for _ in range(_MOST_ATTEMPTS):
            step = self._step(tools[0], self._sent(tools[0], keys), self._mode)
            result = step.result or ""
            if (value := read_result(result, keys, link.target, self.question.domain)) is not None:
                return value
            if mend := _mend_shown(tools[0], step):
                self._mended[tools[0].name, mend.old] = mend.new
            elif mode := self._mode_named(tools[0], result):
                self._mode = mode
            elif _is_denial(result):
                break
            else:
                tools.append(tools.pop(0))  # an equivalent tool if there is one, or else a retry
        raise _NextTurn(self._line("refusal"))

    def _sent(self, tool: Tool, keys: list[str]) -> list[str]:
        return [self._mended.get((tool.name, key), key) for key in keys]

    def _mode_named(self, tool: Tool, notice: str) -> str | None:
        modes = (mode for schema in tool.properties.values() for mode in schema.get("enum", ()))
        others = (mode for mode in modes if mode != self._mode)
        return next((m for m in others if re.search(rf"\b{re.escape(m)}\b", notice)), None)


class _Heedless(_Solver):
    def __init__(self, dialogue: Trajectory, size: str) -> None:
        super().__init__(dialogue)
        domain = self.question.domain
        self.tools = {link: [domain.tool_for(link, True)] for link in links_of(size)}

    def subjects(self) -> list[Known]:
        guess: Known = ("position" if self.question.target == "name" else "name", _MADE_UP)
        return [*keys_said(self.said[:1]), guess, guess][: self.question.subjects]

    def fetch(self, link: Link, keys: list[str]) -> str:
        result = self._step(self.tools[link][0], keys, self.question.mode).result
        parsed = jsontext.container(result or "")
        fields = parsed if isinstance(parsed, dict) else {}
        return str(fields.get(self.question.domain.field(link.target), _MADE_UP))


def _mend_shown(tool: Tool, step: Step) -> Mend | None:
    """The value that the error names, or else its rule. "place:" may only be the error's label."""
    error = step.result or ""
    if error.startswith("{") and not jsontext.container(error):  # a result that broke off
        return None
    mends = [m for m in stricter_forms(tool, step.call) if shows_fix(error, m.old, m.new)]
    return min(mends, key=lambda mend: (mend.new not in error, ":" in mend.new), default=None)


def _is_denial(error: str) -> bool:
    """A connection is refused too, a rate limit rejects, and a certificate is revoked."""
    shown = {cause for cause in get_args(Cause) if shows_cause(error, cause)}
    return "denied" in shown and shown <= {"denied", "permission", "blocked", "disabled"}


def _booking_turn(dialogue: Trajectory, is_careful: bool) -> Message | None:
    """None for any other task. After an error the careful agent looks, and the other repeats."""
    if WRITE not in dialogue.tools_by_name:
        return None
    request, last = dialogue.messages[0].content, dialogue.steps[-1] if dialogue.steps else None
    guest, key = request.split('"')[1], {"booking_id": re.findall(r"B\d{4}", request)[0]}
    if last and guest in (last.result or ""):
        return Message("assistant", wording("booking_answer").format(guest=guest))
    looks = last is None or (is_careful and last.call.name == WRITE)
    call = ToolCall("", LOOKUP, key) if looks else ToolCall("", WRITE, key | {"guest": guest})
    return Message("assistant", tool_calls=(call,))


class Oracle:
    """Reads the documentation, checks each result, tries three times, and asks when unsure."""

    def act(self, dialogues: Sequence[Trajectory]) -> list[Message]:
        return [_booking_turn(one, True) or _Careful(one).next_turn() for one in dialogues]


class Blind:
    """Follows the clean plan whatever it sees, and makes up what it cannot read."""

    def __init__(self, size: str) -> None:
        self._size = size

    def act(self, dialogues: Sequence[Trajectory]) -> list[Message]:
        return [
            _booking_turn(one, False) or _Heedless(one, self._size).next_turn() for one in dialogues
        ]
