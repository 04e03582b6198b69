"""Rule 9: injected turns keep the row's language, tags, reasoning and way of making calls."""

import re
from collections.abc import Iterator

from perturb.schemas.analysis.habits import Language, habits, split_thought
from perturb.schemas.rules.audit import Audit

_HAN = re.compile(r"[\u4e00-\u9fff]")
_ENGLISH_WORDS = re.compile(r"[A-Za-z']+ [a-z']+")


def check(audit: Audit) -> Iterator[str]:
    if not audit.new_turns and not audit.failed:
        return
    style, messages = habits(audit.source), audit.row.messages
    # A user's own fault sets its own rule.
    if style.has_failure_policy and any(
        p.claims.failed and not p.claims.verbatim for p in audit.labels
    ):
        yield "the system prompt has its own rule for failures, which the agent may break"
    for failed, retry in audit.retries():
        thought, said = split_thought(messages[failed.turn])
        thought_again, said_again = split_thought(messages[retry.turn])
        if bool(thought) != bool(thought_again):
            yield f"message {retry.turn} does not reason as the call before it did"
        if said_again and style.must_call_silently:
            yield f"message {retry.turn} has text beside a call, which the prompt forbids"
        is_silenced = style.must_call_silently and not said_again
        if bool(said_again) != (bool(said) and style.narrates) and not is_silenced:
            yield f"message {retry.turn} breaks the agent's habit of narrating calls, or of silence"
    for index, message in audit.new_turns:
        thought, said = split_thought(message)
        if not _is_in(said, style.language) or not _is_in(thought, style.thought_language):
            yield f"message {index} is not in the row's language"
        if message.tool_calls:
            continue
        if not style.speaks:
            yield f"message {index} speaks freely, which this agent may not"
        is_last = index == len(messages) - 1 and audit.row.outcome == "refused"
        tags = [style.question_tag, *([style.answer_tag] if is_last else [])]
        if tags[-1] and not any(f"</{tag}>" in said for tag in tags):
            yield f"message {index} does not address the user as this agent does"
        if style.thinks_before_replies and not thought:
            yield f"message {index} has no reasoning, as the agent's replies do"


def _is_in(text: str, language: Language) -> bool:
    """A short line can only be told by its script. Other languages have no wording at all."""
    if not text or language == "zh":
        return not text or bool(_HAN.search(text))
    return language == "en" and bool(_ENGLISH_WORDS.search(text) or text.isascii())
