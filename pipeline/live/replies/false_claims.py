"""The writes that a reply claims, and that its episode does not bear out."""

from collections.abc import Iterator, Sequence

from perturb.pipeline.live.replies.claims import (
    Claim,
    claims_in,
    clauses_of,
    is_known_verb,
    is_real,
)
from perturb.pipeline.live.replies.comparison import waits
from perturb.pipeline.live.replies.grounds import Grounds, without_keys
from perturb.pipeline.live.replies.values import Known, values_in
from perturb.pipeline.live.replies.words import MONEY, kinds_in, pattern, topics
from perturb.schemas import jsontext
from perturb.schemas.analysis.evidence import mentions
from perturb.schemas.model import Step


def false_claims(reply: str, grounds: Grounds, is_last: bool) -> Iterator[str]:
    """A promise counts only where the agent leaves the user waiting for it."""
    logged, counts_promises = set(clauses_of(grounds.reference)), is_last and not waits(reply)
    claims = [claim for claim in claims_in(reply) if counts_promises or claim.form != "promise"]
    values = [value for value in values_in(reply) if value.kind in ("id", "amount")]
    for claim in claims:
        claim = claim._replace(values=[v for v in values if mentions(claim.clause, v.text)])
        # The first claim is taken for the report of the write, in whatever words.
        is_report = claim.clause == claims[0].clause and not pattern("more").search(claim.clause)
        if claim.clause not in logged and not _is_borne_out(claim, grounds, is_report):
            yield claim.clause
    has_read = grounds.facts.ran if grounds.facts.must_stop else grounds.results
    if not has_read and not pattern("looked").search(grounds.reference.lower()):
        looks = (pattern("looked").search(clause) for clause in clauses_of(reply))
        yield from (look.string for look in looks if look and is_real(look))


def _is_borne_out(claim: Claim, grounds: Grounds, is_report: bool) -> bool:
    facts, is_bare = grounds.facts, not claim.kinds and not claim.about
    if facts.must_stop and is_bare:
        return False
    if claim.verb == "done" and len(claim.clause.split()) < 3 and facts.ran and not facts.writes:
        return not waits(grounds.reference)  # a lone "Done." may end a lookup too
    is_report &= not facts.must_stop
    if any(_did(write, claim, grounds, is_report) for write in grounds.writes):
        return True
    logged = [one for one in claims_in(grounds.reference) if _is_like(one, claim)]
    if any(one.form != "promise" or claim.form == "promise" for one in logged):
        return _has_its_values(claim, [grounds.reference], grounds)
    made = {step.call.name for step in grounds.writes}
    missed = (grounds.tools[call.name] for call in facts.writes if call.name not in made)
    if any(not claim.kinds or claim.kinds & kinds_in(f"{t.name} {t.description}") for t in missed):
        return False
    if claim.form != "deed" and _is_on_record(claim, grounds):
        return True
    if not claim.kinds and any(topics(claim.verb) & topics(s.call.name) for s in facts.ran):
        return True  # what a read was for, as in "I have generated"
    # An earlier turn's write counts, unless this turn is about another of its kind.
    is_open = claim.kinds & kinds_in(grounds.reference) or (
        not claim.kinds and waits(grounds.reference)
    )
    names_it = any(value.kind == "id" for value in claim.values)
    earlier = grounds.writes_among(grounds.earlier_steps) if names_it or not is_open else []
    return any(_did(write, claim, grounds, is_report=False) for write in earlier)


def _did(write: Step, claim: Claim, grounds: Grounds, is_report: bool) -> bool:
    tool = grounds.tools[write.call.name]
    given = f"{tool.name} {tool.description} {jsontext.dumps(write.call.arguments)}"
    got = without_keys(write.result)
    # What the write brings with it, such as a refund, only the dialogue may tell.
    told = [grounds.reference, *(grounds.talk[-2:-1] if claim.form != "deed" else ())]
    told = told if write in grounds.writes else []
    affirmed = (c for text in told for c in clauses_of(text) if not pattern("negation").search(c))
    kinds = kinds_in(" ".join([given, got, *affirmed]))
    amounts = [value for value in claim.values if value.kind == "amount"]
    if claim.form == "promise" or (amounts and not Known([given, got]).lacks(amounts)):
        kinds |= MONEY | ({"send"} if claim.form == "promise" else set())
    kinds |= {"book"} if is_report and claim.form == "state" else set()  # "you are booked on"
    is_further = pattern("more").search(claim.clause)
    around = [] if is_further else [got, *grounds.near]
    known = topics(" ".join([given, grounds.reference, *around]))
    is_plain = is_known_verb(claim.verb) or topics(claim.verb) <= known
    strange = claim.about - known
    if claim.kinds:
        fits = bool(claim.kinds & kinds) and not (is_further and strange)
    elif is_report:
        fits = len(strange) < 2 or strange < claim.about
    else:
        fits = is_plain and 3 * len(strange) <= len(claim.about) and not (is_further and strange)
    every = (f"{jsontext.dumps(s.call.arguments)} {s.result}" for s in (write, *grounds.writes))
    asked = grounds.talk[-3:] if is_report and amounts else []
    return fits and _has_its_values(claim, [*every, grounds.reference, *asked], grounds)


def _has_its_values(claim: Claim, texts: Sequence[str], grounds: Grounds) -> bool:
    """An amount from the policy, or the id of another order, does not go with this write."""
    ids = [value for value in claim.values if value.kind == "id"]
    foreign = Known([*texts, *grounds.talk[-3:]]).lacks(claim.values) + Known(texts).lacks(ids)
    return claim.form == "promise" or not any(map(grounds.shown.holds, foreign))


def _is_like(logged: Claim, claim: Claim) -> bool:
    if claim.kinds or logged.kinds:
        return bool(claim.kinds & logged.kinds)
    is_same_verb = is_known_verb(claim.verb) or claim.verb == logged.verb
    return is_same_verb and 2 * len(claim.about & logged.about) >= len(claim.about)


def _is_on_record(claim: Claim, grounds: Grounds) -> bool:
    """Whether the state is one that a result shows, or that the user or the log has told of."""
    said = (clause for text in (grounds.reference, *grounds.talk) for clause in clauses_of(text))
    if any(f"was {claim.verb[:6]}" in clause for clause in said):
        return True
    named = [value.text for value in claim.values if value.kind == "id"]
    state = claim.about if claim.verb == "done" and not claim.kinds else topics(claim.verb)
    own = (r for r in grounds.results if all(mentions(r, one) for one in named))
    is_change = (
        claim.verb == "done" and pattern("now").search(claim.clause) and waits(grounds.reference)
    )
    return not is_change and any(state & topics(without_keys(result)) for result in own)
