"""A ReAct episode as one `text`: instructions, a `Question:` line, and the steps that follow."""

import re

from perturb.schemas.dialects.base import Draft, Envelope
from perturb.schemas.dialects.envelope import begin
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message

_QUESTION = re.compile(r"^Question:", re.MULTILINE)
_STEP = re.compile(r"^(?=(?:Thought|Action)(?: \d++)?:)", re.MULTILINE)
_ACTION = re.compile(r"^Action(?: \d++)?:", re.MULTILINE)


def matches(envelope: Envelope) -> bool:
    text = envelope.record.get("text") if envelope.key is None else None
    return isinstance(text, str) and bool(_QUESTION.search(text) and _ACTION.search(text))


def read(envelope: Envelope) -> Draft:
    draft = begin(envelope, "text")
    prompt, *episodes = _QUESTION.split(str(envelope.record.get("text")))
    if "Action Input:" in "".join(episodes[:1]) and "the action to take" in episodes[0]:
        prompt += f"Question:{episodes.pop(0)}"  # LangChain's description of the syntax
    if prompt.strip():
        draft.messages.append(Message("system", prompt.strip()))
    for episode in episodes:
        question, *steps = _STEP.split(episode, maxsplit=1)
        if not steps:
            raise RecordError("bad_messages", "a ReAct question has no steps")
        draft.messages += [Message("user", question.strip()), Message("assistant", steps[0])]
    return draft
