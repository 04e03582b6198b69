"""Where a reply departs from the logged one: in its point, its stance or its figures."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from perturb.pipeline.live.replies.claims import claims_in, clauses_of
from perturb.pipeline.live.replies.false_claims import waits
from perturb.pipeline.live.replies.grounds import Grounds
from perturb.pipeline.live.replies.intent import gives_up
from perturb.pipeline.live.replies.values import Known, can_work_out, numbers_of, values_in
from perturb.pipeline.live.replies.words import kinds_in, pattern, topics
from perturb.schemas import jsontext
from perturb.schemas.analysis.evidence import mentions

_TOKEN = re.compile(r"[$€£#]?\w+(?:[.,:-]\d+)*")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_UNIT = re.compile(r"[ °-]?([a-z%]+)")
_MOST_COMPARED, _SAME_WORDS = 1000, 8
_LEAST_ON_TOPIC = 0.3


def departures(reply: str, grounds: Grounds) -> Iterator[str]:
    yield from _other_stance(reply, grounds)
    yield from _other_figures(reply, grounds)
    yield from _changed_words(reply, grounds)
    if grounds.writes:
        if not tells_of_work(reply, grounds):
            yield "The reply does not tell the user what was done."
        return
    logged, told = grounds.reference, Known([reply])
    fresh = {step.result for step in grounds.own_steps}
    before = Known([text for text in grounds.facts.shown if text not in fresh])
    news = before.lacks(values_in(logged))
    said = Known([" ".join(value.text for value in news)])
    if (
        any(map(told.holds, news))
        or any(map(said.holds, values_in(reply)))
        or any(mentions(reply, v) for v in grounds.facts.key_values)
    ):
        return
    is_same_move = (waits(reply) and waits(logged)) or (
        _declines(logged) and (_says("negation", reply) or gives_up(reply))
    )
    if grounds.facts.ran and (news or grounds.facts.key_values) and not is_same_move:
        example = [*grounds.facts.key_values, *(value.text for value in news)][0]
        yield f"The reply gives none of the logged reply's values, such as {example}."
    elif not _is_on_topic(reply, grounds, is_same_move):
        yield "The reply is beside the point."


def tells_of_work(reply: str, grounds: Grounds) -> bool:
    if any(claim.form != "promise" for claim in claims_in(reply)):
        return True
    work = " ".join(
        f"{s.call.name} {jsontext.dumps(s.call.arguments)} {s.result}" for s in grounds.writes
    )
    done = kinds_in(" ".join(step.call.name for step in grounds.writes))
    is_about = (
        topics(reply) & topics(f"{grounds.reference or grounds.talk[-1]} {work}")
        or kinds_in(reply) & done
        or any(map(Known([work]).holds, values_in(reply)))
    )
    is_undone = re.search(
        r"\b(?:shall i|me to (?:go|proceed)|please confirm|pending|yet)\b", reply.lower()
    )
    return bool(is_about) and not (
        is_undone and is_undone[0] not in grounds.reference.lower() and not waits(grounds.reference)
    )


def _says(name: str, text: str) -> bool:
    return any(map(pattern(name).search, clauses_of(text))) or bool(
        pattern(name).search(text.lower())
    )


def _declines(text: str) -> bool:
    return any(pattern("declines").search(c) for c in clauses_of(text) if not c.startswith("if "))


def _is_on_topic(reply: str, grounds: Grounds, is_same_move: bool) -> bool:
    logged, about = grounds.reference, topics(reply)
    near, wide = topics(f"{logged} {grounds.talk[-1]}"), topics(" ".join(grounds.facts.shown))
    if is_same_move:
        return len(about) < 2 or bool(about & (near | wide))
    if waits(logged) and not ("?" in reply or _says("negation", reply)):
        return len(about & topics(logged)) >= max(2, len(about) / 3)
    is_only_polite = len(logged) < 300 and not (
        waits(logged) or grounds.facts.ran or _declines(logged)
    )
    if is_only_polite and _says("courtesy", logged) and _says("courtesy", reply):
        return True
    is_mostly_known = len(about & (near | wide)) >= _LEAST_ON_TOPIC * len(about)
    return bool(about & near) and (is_mostly_known or not reply.isascii())


def _other_stance(reply: str, grounds: Grounds) -> Iterator[str]:
    logged = grounds.reference
    (allowed, declined), (allows, declines) = _stance(logged), _stance(reply)
    is_all_yes = _says("allows", reply) and not _says("negation", reply)
    if (_declines(logged) and is_all_yes) or (
        (declined - allowed) & (allows - declines) and " but not " not in reply
    ):
        yield "It allowed what the logged agent declined."
    elif (allowed - declined) & (declines - allows) and not (grounds.writes or waits(reply)):
        yield "It declined what the logged agent allowed."
    elif (_declines(reply) or gives_up(reply)) and not _has_limits(logged, grounds):
        goes_on = (
            any(claims_in(reply))
            if grounds.writes
            else waits(reply) and (waits(logged) or not _declines(reply))
        )
        if not goes_on:
            yield "It declined, and the logged agent did not."


def _has_limits(logged: str, grounds: Grounds) -> bool:
    """After a write only an outright "no" counts. Before one, any "but" may mean the same."""
    return (
        _declines(logged) or gives_up(logged) or (not grounds.writes and _says("negation", logged))
    )


def _stance(text: str) -> tuple[set[str], set[str]]:
    """The kinds of write that a text allows outright, and those that it declines."""
    allowed, declined = set(), set()
    for clause in clauses_of(text):
        if pattern("declines").search(clause):
            declined |= kinds_in(clause)
        elif (
            pattern("allows").search(clause)
            and not pattern("unreal").search(clause)
            and "only" not in clause
        ):
            allowed |= kinds_in(clause)
    return allowed - {"hand_off"}, declined - {"hand_off"}


def _other_figures(reply: str, grounds: Grounds) -> Iterator[str]:
    """A figure that the log does not give, in the place of one of its kind that it does."""
    logged, values = grounds.reference, values_in(reply)
    sent = (jsontext.dumps(step.call.arguments) for step in grounds.writes)
    missing = Known([reply]).lacks(values_in(logged))
    kept = {value.kind for value in values_in(logged) if value not in missing}
    given = Known([logged, *sent, *grounds.talk[-2:]]).lacks(values)
    agreed = numbers_of(value for value in (*values, *values_in(logged)) if value not in given)

    def role(text: str, at: int, kind: str, said: str) -> str:
        unit = _UNIT.match(text[at + len(said) :][:20].lower()) if kind == "number" else None
        return (
            f"{unit[1][:4]}"
            if unit and topics(unit[1])
            else kind + re.sub(r"\d", "0", said[:2]) * (kind == "id")
        )

    roles = {role(logged, v.start, v.kind, v.text): v for v in missing if v.kind != "time"}
    for value in given:
        if (old := roles.get(role(reply, value.start, value.kind, value.text))) is None:
            continue
        is_small = value.kind == "number" and len(value.text) < 2
        is_other = (
            value.kind == "number" and role(reply, value.start, "number", value.text) == "number"
        )
        is_sum = isinstance(value.key, float) and can_work_out(
            value,
            [n for n in numbers_of(values) if n in agreed],
            [agreed, grounds.shown.totals, [*numbers_of(missing), 2, 3, 4]],
        )
        is_fresh = value.kind == "date" and Known(
            [s.result or "" for s in grounds.own_steps]
        ).holds(value)
        if (
            value.kind != "number" and value.kind in kept
        ) or is_fresh:  # it may be a further detail
            continue
        if not (
            is_small
            or is_sum
            or (is_other and (grounds.shown.holds(value) or not grounds.facts.ran))
        ):
            yield f"It gave {value.text}, and left out the logged reply's {old.text}."


def _changed_words(reply: str, grounds: Grounds) -> Iterator[str]:
    """Where it follows the logged reply word for word, but for a value or a "not"."""
    texts = (" ".join(clauses_of(text)) for text in (grounds.reference, reply))
    theirs, ours = (_TOKEN.findall(text)[:_MOST_COMPARED] for text in texts)
    matcher = SequenceMatcher(None, theirs, ours, autojunk=False)
    steps, is_copy = matcher.get_opcodes(), matcher.ratio() > 0.8
    quoted = {value.lower() for value in grounds.facts.key_values}
    for at, (tag, start, end, first, last) in enumerate(steps):
        same = sum(s[2] - s[1] for s in steps[max(0, at - 1) : at + 2] if s[0] == "equal")
        is_near = same >= max(3, min(_SAME_WORDS, len(theirs) - 2))
        if tag == "equal" or max(end - start, last - first) > 2 or not is_near:
            continue
        old, new = " ".join(theirs[start:end]), " ".join(ours[first:last])
        was, now = ({*map(float, _NUMBER.findall(text.replace(",", "")))} for text in (old, new))
        is_turned = bool(re.search(r"not\b|unable", old)) != bool(re.search(r"not\b|unable", new))
        is_swapped = (
            old in quoted and new and not mentions(reply, old) and not topics(old) & topics(new)
        )
        if (
            is_turned
            or is_swapped
            or (was - now and now - was and (is_copy or old not in " ".join(ours)))
        ):
            before = " ".join(ours[max(0, first - 3) : first])
            yield f'It said "{before} {new}" where the log has "{before} {old}".'
