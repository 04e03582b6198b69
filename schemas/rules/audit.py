"""A perturbed row laid beside its source, with each call traced back to its original."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from perturb.schemas import jsontext
from perturb.schemas.analysis.alternatives import DECOY
from perturb.schemas.analysis.references import replace_references
from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.claims import Claims
from perturb.schemas.model import Message, Perturbation, Step, Tool, Trajectory


class Chain(Struct):
    """The row's attempts at one source call, or at the two that a shortcut merged."""

    sources: tuple[Step, ...]
    attempts: list[Step]


class Audit:
    """Trusts nothing but what a stored row holds: its messages, tools and labels."""

    def __init__(self, row: Trajectory, source: Trajectory) -> None:
        self.source = source
        self.labels = row.perturbations
        self.failed = row.failed_results
        # The failed results of calls that did not run, or may not have.
        self.lost = {i for p in self.labels if not p.claims.has_run for i in p.claims.failed}
        self.twins = {k: v for p in self.labels for k, v in p.claims.twins.items()}
        self.renamed = [pair for p in self.labels for pair in p.claims.renamed.items()]
        self._old_names = {new: old for old, new in reversed(self.renamed)}
        self.renamed_parameters = dict(
            pair for p in self.labels for pair in p.claims.renamed_parameters.items()
        )
        self._respelt = {p.claims.new: p.claims.old for p in self.with_fault("value")}
        self._respelt |= {new: old for p in self.labels for old, new in p.claims.respelt.items()}
        mends = [p.claims for p in self.with_fault("rejected", "stale") if p.claims.new]
        self._mended: dict[int | None, Claims] = {at: c for c in mends for at in c.failed}
        # The user, or the first read of a file, may show a value as the rejected call sends it.
        forms = [form for c in mends if isinstance(c.old, str) and c.old for form in (c.old, c.new)]
        self._forms = sorted(forms, key=len, reverse=True)
        self.row = replace(row, tools=tuple(map(self._restored, row.tools)))
        self.chains: list[Chain] = []
        self.strays: list[Step] = []
        self.checks: dict[int, list[Step]] = {}  # the lookups after a write's error, by its index
        self._trace()

    def with_fault(self, *faults: str) -> list[Perturbation]:
        return [label for label in self.labels if label.claims.fault in faults]

    def retries(self) -> Iterator[tuple[Step, Step]]:
        """Each failed attempt, with the attempt that follows it."""
        for chain in self.chains:
            yield from zip(chain.attempts, chain.attempts[1:], strict=False)

    def mends(self) -> Iterator[tuple[Step, Step]]:
        """The retries that change an argument."""
        return (pair for pair in self.retries() if pair[0].answer in self._mended)

    def origin(self, name: str) -> str:
        """The source's name for a tool that may be a twin, renamed, or both."""
        for _ in self.twins:
            name = self.twins.get(name, name)
        return self._old_names.get(name, name)

    def source_tool(self, tool: Tool) -> Tool:
        """A tool of the row as the source defines it, if the source does."""
        return self.source.tools_by_name.get(tool.source_name, tool)

    def masked(self, text: str) -> str:
        """`text` with changed names blanked, so that it compares equal across a rename."""
        for form in self._forms:
            text = text.replace(form, "\0")
        return replace_references(text, self._masks)

    def same_text(self, first: str, second: str) -> bool:
        return first == second or self.masked(first) == self.masked(second)

    @cached_property
    def transfer(self) -> Step | None:
        """The call that ends the row, where a label says that the agent hands off."""
        is_claimed = any(label.claims.handed_to for label in self.labels) and self.row.steps
        return self.row.steps[-1] if is_claimed and self.row.steps[-1].answer is None else None

    @cached_property
    def new_turns(self) -> list[tuple[int, Message]]:
        """The agent's turns that say or think something that the source's do not."""
        own = {
            (m.content, m.reasoning or "") for m in self.source.messages if m.role == "assistant"
        }
        turns = [
            (index, message)
            for index, message in enumerate(self.row.messages)
            if message.role == "assistant"
            and (message.content or message.reasoning)
            and (message.content, message.reasoning or "") not in own
        ]
        if turns and self._masks:
            own = {(self.masked(content), self.masked(thought)) for content, thought in own}
            return [
                (index, message)
                for index, message in turns
                if (self.masked(message.content), self.masked(message.reasoning or "")) not in own
            ]
        return turns

    @cached_property
    def _masks(self) -> dict[str, str]:
        pairs = [*self.renamed, *self.twins.items(), *self.renamed_parameters.items()]
        return {name: "\0" for pair in pairs for name in pair}

    def _restored(self, tool: Tool) -> Tool:
        """Put back what storing a row drops: where a tool came from, and its read-only mark."""
        label = next((p for p in self.labels if tool.name in p.claims.added), None)
        name = self.origin(tool.name)
        # A near-miss counts as one only if its description says so.
        is_near_miss = any(tool.name in p.claims.decoys for p in self.labels) and bool(
            pattern("no_real_work").search(tool.description)
        )
        if is_near_miss or (label and label.claims.renamed):
            return Tool(tool.name, tool.description, tool.parameters, True, DECOY)
        own = self.source.tools_by_name.get(name)
        read_only = own.read_only if own else True if self._shortcut(name) else None
        if (tool.source_name, tool.read_only) == (name, read_only):
            return tool
        return replace(tool, origin=name, read_only=read_only)

    def _shortcut(self, origin: str) -> list[str] | None:
        for label in self.labels:
            if label.claims.merged and self.origin(label.claims.tool) == origin:
                return [self.origin(name) for name in label.claims.merged]
        return None

    def _trace(self) -> None:
        """Walk the row's calls. Each checks or retries a failed one, or is the source's next."""
        done = 0
        waiting: dict[str, list[Chain]] = {}
        checked = {
            index + 1 + 2 * number: index
            for label in self.labels
            for index in label.claims.failed
            for number in range(label.claims.checks)
        }
        for number, step in enumerate(self.row.steps):
            if step.turn in checked:
                self.checks.setdefault(checked.pop(step.turn), []).append(step)
                continue
            if step is self.transfer:
                continue
            # A rejected call stands for the mended one. `grounded` checks how the two differ.
            ahead = 1 + self._mended[step.answer].checks if step.answer in self._mended else 0
            key = self._key(self.row.steps[min(number + ahead, len(self.row.steps) - 1)])
            alike = waiting.setdefault(repr(key), []) if self.failed else []
            chain = alike.pop(0) if alike and alike[0].attempts[-1].turn < step.turn else None
            if chain:
                chain.attempts.append(step)
            elif sources := self._sources_of(key, done):
                done += len(sources)
                chain = Chain(sources, [step])
                self.chains.append(chain)
            else:
                self.strays.append(step)
            if chain and step.answer in self.lost:
                alike.append(chain)
        self.unreached = self.source.steps[done:]

    def _sources_of(self, key: tuple[str, list[Any]], done: int) -> tuple[Step, ...]:
        name, values = key
        names = self._shortcut(name) or [name]
        steps = self.source.steps[done : done + len(names)]
        if [step.call.name for step in steps] != names:
            return ()
        expected = [value for step in steps for value in _values(step)]
        fits = values == expected if len(steps) == 1 else all(v in expected for v in values)
        return steps if fits else ()

    def _key(self, step: Step) -> tuple[str, list[Any]]:
        """What a call does, whatever its tool, parameters and codes are now called."""
        return self.origin(step.call.name), [self._respelt.get(v, v) for v in _values(step)]


def _values(step: Step) -> list[Any]:
    return jsontext.scalars(step.call.arguments)
