"""Whether a reply says yes where the logged one says no, or the reverse."""

import re
from collections.abc import Iterator

from perturb.pipeline.live.replies.claims import claims_in, clauses_of
from perturb.pipeline.live.replies.grounds import Grounds
from perturb.pipeline.live.replies.intent import asks_user, gives_up, sentences_of
from perturb.pipeline.live.replies.words import kinds_in, pattern, topics
from perturb.schemas.analysis.evidence import mentions

_CONDITION = re.compile(r"\b(?:if|as long as|even without)\b[^,]*|\bno (?:problem|worries)")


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
