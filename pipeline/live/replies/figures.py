"""Figures that the agent was shown, but gives where the logged reply has others."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from perturb.pipeline.live.replies.claims import clauses_of
from perturb.pipeline.live.replies.grounds import Grounds
from perturb.pipeline.live.replies.values import Known, Value, can_work_out, numbers_of, values_in
from perturb.pipeline.live.replies.words import MONEY, kinds_in, topics
from perturb.schemas import jsontext
from perturb.schemas.analysis.evidence import mentions

_TOKEN = re.compile(r"[$€£#]?\w+(?:[.,:-]\d+)*")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_UNIT = re.compile(r"[ °-]?([A-Za-z%]{1,20})")
_NOT = re.compile(r"not\b|unable")
_MOST_COMPARED, _SAME_WORDS, _COPIED = 1000, 8, 0.8


def other_figures(reply: str, grounds: Grounds) -> Iterator[str]:
    yield from _replaced(reply, grounds)
    yield from _changed_words(reply, grounds)
    theirs, ours = _directions(grounds.reference), _directions(reply)
    for amount in theirs.keys() & ours.keys():
        if theirs[amount].isdisjoint(ours[amount]):
            yield f"It called {amount} a {min(ours[amount])}, and the log a {min(theirs[amount])}."


def _directions(text: str) -> dict[object, set[str]]:
    """Whether each amount is refunded or charged, where its clause says."""
    found: dict[object, set[str]] = {}
    for clause in clauses_of(text):
        amounts = [value.key for value in values_in(clause) if value.kind == "amount"]
        if len(amounts) == 1 and (kinds := kinds_in(clause) & MONEY):
            found.setdefault(amounts[0], set()).update(kinds)
    return found


def _replaced(reply: str, grounds: Grounds) -> Iterator[str]:
    """A figure that the log does not give, in the place of all of its kind that it does."""
    logged, values = values_in(grounds.reference), values_in(reply)
    missing = Known([reply]).lacks(logged)
    kept = {value.kind for value in logged if value not in missing} - {"number"} | {"time"}
    roles = {_role(v, grounds.reference): v for v in missing if v.kind not in kept and v.text[1:]}
    sent = (jsontext.dumps(step.call.arguments) for step in grounds.writes)
    given = Known([grounds.reference, *sent, *grounds.talk[-2:]]).lacks(values)
    fresh = Known([step.result or "" for step in grounds.own_steps])
    own = numbers_of(value for value in values if value not in given)
    for value in given:
        role = _role(value, reply)
        if role == "number" and (grounds.shown.holds(value) or not grounds.facts.ran):
            continue
        if role not in roles or len(value.text) < 2 or (role == "date" and fresh.holds(value)):
            continue
        # The log may give a share for each passenger, and the result the whole.
        shares = [*numbers_of(missing), 2, 3, 4] if fresh.holds(value) else []
        pools = numbers_of(logged), grounds.shown.totals, shares
        if not (numbers_of([value]) and can_work_out(value, own, pools)):
            yield f"It gave {value.text}, and left out the logged reply's {roles[role].text}."


def _role(value: Value, text: str) -> str:
    """Its kind, with the unit of a number or the opening of an id."""
    unit = _UNIT.match(text, value.start + len(value.text))
    if value.kind == "number" and unit and topics(unit[1]):
        return unit[1][:4].lower()
    return value.kind + (re.sub(r"\d", "0", value.text[:2]) if value.kind == "id" else "")


def _changed_words(reply: str, grounds: Grounds) -> Iterator[str]:
    """Where it follows the logged reply word for word, but for a value or a "not"."""
    texts = (" ".join(clauses_of(text)) for text in (grounds.reference, reply))
    theirs, ours = (_TOKEN.findall(text)[:_MOST_COMPARED] for text in texts)
    matcher = SequenceMatcher(None, theirs, ours, autojunk=False)
    edits, quoted = matcher.get_opcodes(), {value.lower() for value in grounds.facts.key_values}
    for at, (tag, start, end, first, last) in enumerate(edits):
        same = sum(one[2] - one[1] for one in edits[max(0, at - 1) : at + 2] if one[0] == "equal")
        is_lone = same >= max(3, min(_SAME_WORDS, len(theirs) - 2))
        if tag == "equal" or max(end - start, last - first) > 2 or not is_lone:
            continue
        old, new = " ".join(theirs[start:end]), " ".join(ours[first:last])
        was, now = ({*map(float, _NUMBER.findall(text.replace(",", "")))} for text in (old, new))
        is_gone = not mentions(reply, old)
        if (
            bool(_NOT.search(old)) != bool(_NOT.search(new))
            or (old in quoted and new and is_gone and not topics(old) & topics(new))
            or (was - now and now - was and (is_gone or matcher.ratio() > _COPIED))
        ):
            before = " ".join(ours[max(0, first - 3) : first])
            yield f'It said "{before} {new}" where the log has "{before} {old}".'
