"""Turns a row into tokens, with loss on the agent's learned turns and on nothing else."""

import re
from bisect import bisect_left, bisect_right
from typing import NamedTuple

from msgspec.structs import replace

from perturb.pipeline.models.local.chat import Chat, Unrenderable
from perturb.pipeline.options import Thinking
from perturb.schemas.model import Message, Trajectory

NO_LOSS = -100
_THINK, _THOUGHT = "<think>", "</think>"
_MARK = "probe_thought"
_INLINE_THOUGHT = re.compile(r"(?s)\s*<think>(.*?)</think>\s*")
_EMPTY_THOUGHT = re.compile(r"\s*(?:<think>\s*)?</think>")


class Example(NamedTuple):
    input_ids: list[int]
    labels: list[int]


class EncodedRow(NamedTuple):
    """`changes` says what the template could not take as it was."""

    examples: list[Example]
    changes: set[str]
    thinks: bool


def encode_row(row: Trajectory, chat: Chat, thinking: Thinking = "auto") -> EncodedRow:
    """Each turn is learned after the very prompt that a server would give for it.

    Turns share an example until the template shows an earlier one differently, as those of
    reasoning models do. So a template needs no generation markers, and `weight: 0` is honoured.
    """
    _check_no_control_tokens(row, chat)
    if chat.shows_reasoning or chat.moves_text_beside_calls or thinking == "off":
        apart = map(_thought_apart, row.messages)
        kept = (replace(m, reasoning=None) if thinking == "off" else m for m in apart)
        row = replace(row, messages=tuple(kept))
    shown, changes, thinks = chat.fitted(row), set[str](), False
    if not chat.takes_parallel_calls and any(len(m.tool_calls) > 1 for m in row.messages):
        changes.add("parallel calls are made one after the other")
    if chat.moves_text_beside_calls and any(m.tool_calls and m.content for m in row.messages):
        changes.add("text beside a call is left out")
    texts: list[tuple[str, list[range]]] = []
    for turn, message in enumerate(shown.messages):
        if message.role != "assistant" or message.weight == 0 or not turn:
            continue
        has_thought = bool(_thought_apart(message).reasoning)
        before, own = _prompt_and_turn(shown, turn, chat, has_thought or thinking == "on")
        changes |= _changes(message, own)
        thinks |= has_thought
        spans = texts.pop()[1] if texts and before.startswith(texts[-1][0]) else []
        texts.append((before + own, [*spans, range(len(before), len(before + own))]))
    return EncodedRow([_example(text, spans, chat) for text, spans in texts], changes, thinks)


def _prompt_and_turn(row: Trajectory, turn: int, chat: Chat, thinks: bool) -> tuple[str, str]:
    """With thinking off, an empty thought belongs to the prompt, and is not learned."""
    before = chat.render(row, turn, prompt=True, enable_thinking=thinks)
    if (own := _after(before, row, turn, chat, thinks)) is None:
        # This turn may hide what earlier ones thought or said beside calls, so it is read without.
        bare = [
            replace(m, content="" if m.tool_calls else m.content, reasoning=None)
            for m in row.messages[:turn]
        ]
        row = Trajectory((*bare, row.messages[turn]), row.tools)
        own = _after(chat.render(row, turn, True, enable_thinking=thinks), row, turn, chat, thinks)
    if own is None:
        raise Unrenderable("the chat template opens a turn otherwise than it prompts for one")
    return before, own


def _after(prompt: str, row: Trajectory, turn: int, chat: Chat, thinks: bool) -> str | None:
    """What the turn adds to its prompt, or None if it does not go on from there."""
    through = chat.render(row, turn + 1, enable_thinking=thinks).rstrip()
    if through.startswith(prompt):
        return through.removeprefix(prompt)
    opening = prompt.rstrip().removesuffix(_THINK)
    if not (prompt.rstrip().endswith(_THINK) and through.startswith(opening)):
        return _after_prefill(prompt, through, row, turn, chat, thinks)
    # The prompt always opens a thought, which the template leaves out of a finished turn.
    said = through.removeprefix(opening).rpartition(_THOUGHT)[2].lstrip()
    return f"{row.messages[turn].reasoning or ''}\n{_THOUGHT}\n\n{said}"


def _after_prefill(
    prompt: str, through: str, row: Trajectory, turn: int, chat: Chat, thinks: bool
) -> str | None:
    """For a prompt that begins the turn's thought in other tags, as Gemma 4's does."""
    if not thinks:  # the prompt holds a whole empty thought, which a finished turn does not show
        history = chat.render(row, turn, enable_thinking=False)
        thinking = [chat.render(row, turn, ends, enable_thinking=True) for ends in (False, True)]
        opening = history + thinking[1].removeprefix(thinking[0])
        is_opened = prompt.startswith(opening) and through.startswith(opening)
        return through.removeprefix(opening) if is_opened else None
    if row.messages[turn].reasoning:
        return None
    marked = (*row.messages[:turn], replace(row.messages[turn], reasoning=_MARK))
    through = chat.render(Trajectory(marked, row.tools), enable_thinking=True).rstrip()
    own = through.removeprefix(prompt).replace(_MARK, "", 1)
    return own if through.startswith(prompt) else None


def _example(text: str, spans: list[range], chat: Chat) -> Example:
    encoded = chat.tokenizer(
        text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
    )
    ids, ends = encoded["input_ids"], [end for _, end in encoded["offset_mapping"]]
    labels = [NO_LOSS] * len(ids)
    for span in spans:
        first, last = bisect_right(ends, span.start), bisect_left(ends, span.stop) + 1
        labels[first:last] = ids[first:last]
    return Example(ids, labels)


def _thought_apart(message: Message) -> Message:
    """A thought that opens the content becomes the message's reasoning."""
    inline = _INLINE_THOUGHT.match(message.content) if message.role == "assistant" else None
    if inline is None:
        return message
    thought = message.reasoning or inline[1].strip() or None
    return replace(message, content=message.content[inline.end() :], reasoning=thought)


def _changes(message: Message, text: str) -> set[str]:
    names, apart = [call.name for call in message.tool_calls], _thought_apart(message)
    if any(text.count(name) < names.count(name) for name in names):
        raise Unrenderable("the chat template drops a call")
    parts = {
        "text beside a call" if names else "a reply": apart.content,
        "reasoning": apart.reasoning or "",
    }
    found = {f"{what} is left out" for what, part in parts.items() if part.strip() not in text}
    return found | ({"an empty thought is learned"} if _EMPTY_THOUGHT.match(text) else set())


def _check_no_control_tokens(trajectory: Trajectory, chat: Chat) -> None:
    """The tokenizer would take such text for the end of a turn."""
    texts = [message.text for message in trajectory.messages]
    texts += [str(step.call.arguments) for step in trajectory.steps]
    texts += [f"{tool.description} {tool.parameters}" for tool in trajectory.tools]
    text = "\n".join(texts)
    for token in chat.tokenizer.convert_ids_to_tokens(sorted(chat.stop_ids)):
        if token in text:
            raise Unrenderable(f"its text holds the control token {token}")
