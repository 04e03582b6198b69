"""Glaive v2: a `chat` transcript in one string. Its calls are read by the markup of that name."""

import re

from perturb.schemas.dialects.base import Draft, Envelope, as_text
from perturb.schemas.dialects.envelope import begin
from perturb.schemas.dialects.markups.glaive import END_OF_TURN
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message, Role

_ROLES: dict[str, Role] = {
    "SYSTEM": "system",
    "USER": "user",
    "ASSISTANT": "assistant",
    "FUNCTION RESPONSE": "tool",
}
_SPEAKER = rf" ?({'|'.join(_ROLES)}): ?"
_AFTER_BLANK_LINE = re.compile(rf"(?:\A|\n\n|(?<=<\|endoftext\|>)\n?){_SPEAKER}")
_AFTER_LINE_BREAK = re.compile(rf"(?:\A|\n|(?<=<\|endoftext\|>)){_SPEAKER}")
_REPLY = re.compile(r"\sASSISTANT: ?")


def matches(envelope: Envelope) -> bool:
    return envelope.key is None and isinstance(envelope.record.get("chat"), str)


def read(envelope: Envelope) -> Draft:
    draft = begin(envelope, "chat")
    draft.messages = [
        Message("system", message.content.removeprefix("SYSTEM:").strip())
        for message in draft.messages
    ]
    chat = as_text(envelope.record.get("chat"), "'chat'").replace("\r\n", "\n").strip()
    # Where blank lines part the turns, a speaker's name on a mere new line is quoted text.
    speakers = _AFTER_BLANK_LINE if "\n\nASSISTANT:" in chat else _AFTER_LINE_BREAK
    lead, *fields = speakers.split(chat)
    if lead:
        raise RecordError("bad_messages", "'chat' does not begin with a speaker")
    for speaker, text in zip(fields[::2], fields[1::2], strict=True):
        draft.messages += _turns(_ROLES[speaker], text.strip())
    return draft


def _turns(role: Role, text: str) -> list[Message]:
    turns = []
    # Only the assistant's turns end with the token, so here one began without a line of its own.
    if role != "assistant" and text.endswith(END_OF_TURN) and (reply := _REPLY.search(text)):
        turns.append(Message(role, text[: reply.start()].rstrip()))
        role, text = "assistant", text[reply.end() :]
    return [*turns, Message(role, text.removesuffix(END_OF_TURN).rstrip())]
