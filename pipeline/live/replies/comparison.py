"""How a reply differs from the logged one: in its stance, its figures or its point."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from perturb.pipeline.live.replies.claims import claims_in, clauses_of
from perturb.pipeline.live.replies.grounds import Grounds
from perturb.pipeline.live.replies.intent import asks_user, gives_up, sentences_of
from perturb.pipeline.live.replies.values import Known, Value, can_work_out, numbers_of, values_in
from perturb.pipeline.live.replies.words import MONEY, kinds_in, pattern, topics
from perturb.schemas import jsontext
from perturb.schemas.analysis.evidence import mentions

_CONDITION = re.compile(r"\b(?:if|as long as|even without)\b[^,]*|\bno (?:problem|worries)")
_TOKEN = re.compile(r"[$€£#]?\w+(?:[.,:-]\d+)*")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_UNIT = re.compile(r"[ °-]?([A-Za-z%]{1,20})")
_NOT = re.compile(r"not\b|unable")
_MOST_COMPARED, _SAME_WORDS, _COPIED = 1000, 8, 0.8
_LEAST_KNOWN = 0.3  # of a reply's telling words
_LONGEST_COURTESY = 300


def says(name: str, text: str) -> bool:
    """Whether a pattern is in the text, outside its conditions."""
    return any(pattern(name).search(_CONDITION.sub("", one)) for one in sentences_of(text))


def declines(text: str) -> bool:
    return says("declines", text)


def waits(text: str) -> bool:
    """Whether it ends with the user to act: a question, or a request for a value or a yes."""
    own = (clause for clause in clauses_of(text) if not pattern("courtesy").search(clause))
    return asks_user(text) or any(one.endswith("?") or mentions(one, "confirm") for one in own)


def other_stances(reply: str, grounds: Grounds) -> Iterator[str]:
    """Where a reply says yes and the logged one says no, or the reverse."""
    logged = grounds.reference
    (was_allowed, was_declined), (allowed, declined) = _by_kind(logged), _by_kind(reply)
    is_all_yes = says("allows", reply) and not (says("negation", reply) or gives_up(reply))
    if (declines(logged) and is_all_yes) or (was_declined - was_allowed) & (allowed - declined):
        yield "It allowed what the logged agent declined."
    elif (was_allowed - was_declined) & (declined - allowed) or _says_no(reply, grounds):
        yield "It declined, or denied, what the logged agent did not."


def _says_no(reply: str, grounds: Grounds) -> bool:
    """After a write only an outright "no" in the log excuses it. Before one, any "but" may."""
    logged = grounds.reference
    if declines(logged) or gives_up(logged):
        return False
    refusals = [clause for clause in clauses_of(reply) if declines(clause)]
    if not grounds.writes:
        is_firm = any(not pattern("for_now").search(clause) for clause in refusals)
        return not says("negation", logged) and bool(is_firm or (refusals and not waits(reply)))
    done = topics(" ".join(step.call.name for step in grounds.writes))
    denies_it = any(topics(one) & done and "else" not in one for one in refusals)
    return denies_it or bool(refusals and not any(claims_in(reply)))


def _by_kind(text: str) -> tuple[set[str], set[str]]:
    """The kinds of write that a text allows or promises outright, and those that it declines."""
    allowed = {kind for claim in claims_in(text) for kind in claim.kinds}
    declined = set()
    for clause in clauses_of(text.replace(" but not ", " only ")):
        if pattern("for_now").search(clause):
            continue
        if declines(clause):
            declined |= kinds_in(clause)
        elif says("allows", clause) and not pattern("unreal").search(clause):
            allowed |= kinds_in(clause)
    return allowed - {"hand_off"}, declined - {"hand_off"}


def other_figures(reply: str, grounds: Grounds) -> Iterator[str]:
    """Figures that the agent was shown, but gives where the logged reply has others."""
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


def missed_points(reply: str, grounds: Grounds) -> Iterator[str]:
    """Where a reply does not do the job of the logged one, or is beside the point."""
    logged = grounds.reference
    if grounds.writes and not _tells_of_work(reply, grounds):
        yield "The reply does not tell the user what was done."
    if grounds.writes or not logged:
        return
    fresh = {step.result for step in grounds.own_steps}
    before = Known([text for text in grounds.facts.shown if text not in fresh])
    news = [*grounds.facts.key_values, *(value.text for value in before.lacks(values_in(logged)))]
    respelt = Known([" ".join(news)])
    if any(mentions(reply, one) for one in news) or any(map(respelt.holds, values_in(reply))):
        return
    both_decline = declines(logged) and (says("negation", reply) or gives_up(reply))
    is_same_move = both_decline or (waits(reply) and waits(logged))
    shared = len(topics(reply) & topics(logged))
    if news and grounds.facts.ran and not (is_same_move and shared > (0 if both_decline else 1)):
        yield f"The reply gives none of the logged reply's values, such as {news[0]}."
    elif not _is_on_topic(reply, grounds, is_same_move):
        yield "The reply is beside the point."


def _tells_of_work(reply: str, grounds: Grounds) -> bool:
    logged, writes = grounds.reference, grounds.writes
    if any(claim.form != "promise" for claim in claims_in(reply)):
        return True
    if says("undone", reply) and not (says("undone", logged) or waits(logged)):
        return False
    work = " ".join(f"{s.call.name} {jsontext.dumps(s.call.arguments)} {s.result}" for s in writes)
    return bool(
        topics(reply) & topics(f"{logged or grounds.talk[-1]} {work}")
        or kinds_in(reply) & kinds_in(" ".join(step.call.name for step in writes))
        or any(map(Known([work]).holds, values_in(reply)))
    )


def _is_on_topic(reply: str, grounds: Grounds, is_same_move: bool) -> bool:
    logged, about = grounds.reference, topics(reply)
    near = topics(f"{logged} {grounds.talk[-1]}")
    known = about & (near | topics(" ".join(grounds.facts.shown)))
    if is_same_move:
        return bool(about & near) or len(known) > 1
    if waits(logged) and "?" not in reply and not says("negation", reply):
        return len(about & topics(logged)) >= max(2, len(about) / 3)
    is_light = not (waits(logged) or declines(logged) or grounds.facts.ran)
    if is_light and len(logged) < _LONGEST_COURTESY and says("courtesy", logged):
        return bool(pattern("courtesy").search(reply.lower())) or bool(about & near)
    # Pairs of Chinese characters straddle words, so few of them are ever known.
    return bool(about & near) and (len(known) >= _LEAST_KNOWN * len(about) or not reply.isascii())
