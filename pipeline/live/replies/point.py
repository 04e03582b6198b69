"""Whether a reply does the job of the logged one, or is beside the point."""

from collections.abc import Iterator

from perturb.pipeline.live.replies.claims import claims_in
from perturb.pipeline.live.replies.grounds import Grounds
from perturb.pipeline.live.replies.intent import gives_up
from perturb.pipeline.live.replies.stance import declines, says, waits
from perturb.pipeline.live.replies.values import Known, values_in
from perturb.pipeline.live.replies.words import kinds_in, pattern, topics
from perturb.schemas import jsontext
from perturb.schemas.analysis.evidence import mentions

_LEAST_KNOWN = 0.3  # of a reply's telling words
_LONGEST_COURTESY = 300


def missed_points(reply: str, grounds: Grounds) -> Iterator[str]:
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
