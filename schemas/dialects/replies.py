"""Cleans assistant turns, and joins their pieces, lest a model learn to stop between them."""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise, zip_longest

from msgspec.structs import replace

from perturb.schemas.dialects.base import Draft
from perturb.schemas.dialects.markups import hermes
from perturb.schemas.dialects.markups.tags import split_reasoning
from perturb.schemas.model import Message

_END_TOKEN = re.compile(r"<\|(?:endoftext|im_end|eot_id)\|>\s*+\Z")


def clean_replies(draft: Draft) -> None:
    """Take out of the assistant's text what a template writes: reasoning, calls, the end token."""
    for index, message in enumerate(draft.messages):
        if message.role != "assistant" or "<" not in (text := message.content):
            continue
        if token := _END_TOKEN.search(text):
            text = text[: token.start()].rstrip()
            draft.repairs.add("end_tokens_dropped")
        kept = message.reasoning
        # A template may have opened the tag in the prompt.
        is_opened = "<think>" not in text and "</think>\n" in text
        reasoning, rest = split_reasoning(f"<think>{text}" if is_opened else text)
        if is_opened and kept and reasoning and reasoning.strip() != kept.strip():
            kept = reasoning = f"{kept}\n\n{reasoning}"  # a user sees only what follows the tag
        if reasoning is not None and (kept is None or reasoning.strip() in ("", kept.strip())):
            text, kept = rest, kept or (reasoning if reasoning.strip() else None)
            draft.repairs.add("reasoning_lifted_from_text")
        message = replace(message, content=text, reasoning=kept)
        if message.tool_calls and hermes.CALL_OPENING in text:
            message = hermes.drop_repeated_calls(message, draft)
        draft.messages[index] = message


def join_turns(draft: Draft) -> None:
    if not any(a.role == b.role == "assistant" for a, b in pairwise(draft.messages)):
        return
    runs = [list(run) for _, run in groupby(draft.messages, key=lambda message: message.role)]
    draft.messages = []
    for run, following in zip_longest(runs, runs[1:]):
        is_answered = bool(following) and following[0].role == "tool"
        if run[0].role == "assistant" and len(run) > 1 and _is_one_turn(run, is_answered):
            if not draft.itemised:
                draft.repairs.add("assistant_turns_joined")
            run = [_joined(run)]
        draft.messages += run


def _is_one_turn(run: Sequence[Message], is_answered: bool) -> bool:
    if len({piece.weight == 0 for piece in run}) > 1:
        return False
    # Text after a call that has no result reacts to something the record lost.
    first_call = next((i for i, piece in enumerate(run) if piece.tool_calls), len(run))
    return is_answered or not any(piece.content for piece in run[first_call + 1 :])


def _joined(run: Sequence[Message]) -> Message:
    return replace(
        run[0],
        content="\n\n".join(piece.content for piece in run if piece.content),
        tool_calls=tuple(call for piece in run for call in piece.tool_calls),
        reasoning="\n\n".join(piece.reasoning for piece in run if piece.reasoning) or None,
        weight=next((piece.weight for piece in run if piece.weight is not None), None),
    )
