"""Finds where a reply says that something was done, or is about to be, by its grammar."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from perturb.pipeline.live.replies.intent import sentences_of
from perturb.pipeline.live.replies.values import Value
from perturb.pipeline.live.replies.words import kinds_in, pattern, topics

# "I have cancelled it", "it has been cancelled", "it is cancelled" and "it will be cancelled".
Form = Literal["deed", "event", "state", "promise"]
_FORMS: tuple[Form, ...] = ("deed", "event", "state", "promise")
_CLAUSE_END = re.compile(
    r"; |,? (?:but|so(?! far| i can)|however|though|although|while|because|which)\b,? "
    r"|(?<!ahead),? (?:and|plus)\b,? (?!(?:#?\S*\d\S*|[a-z]{6}) (?:are|were|have)\b)"
    r"|, (?=with )|但是?|不过|并且?"
)
_DEFINITE = re.compile(r"\b(?:your|the|it|that|this|these|they|you|everything|both|all|an?)\b|\d")
# These describe a record or a rule: "is booked in economy", "was placed two days ago".
_DESCRIBES = re.compile(
    r" (?:(?:as|under|with|by|at|using|only|per|based|to depart)\b|in (?!your))"
)
_HISTORY = re.compile(
    r"(?:was|were) (?:made|placed|booked|created|paid)\b|\b(?:ago|since|within)\b"
)
_QUESTION = re.compile(r"(?:can|could|would|do|did|does|is|are|was|has|have|shall|wh\w+|how) ")
_ORDER = re.compile(r"(?:reset|set|put|shut|split) ")  # these are their own past forms
_NOT_PAST = re.compile(r"\b(?:not|never|can|cannot|could|will|would|am|need|to|that)\b")
_FOLLOWS_AN_ORDER = re.compile(r"(?!i |we |your |the ).{0,200}\b(?:and|then) (?:i|we) will")


class Claim(NamedTuple):
    """`kinds` is empty for a plain change, and `about` too where it only says "done"."""

    clause: str
    form: Form
    verb: str
    kinds: set[str]
    about: set[str]
    values: Sequence[Value] = ()


def clauses_of(text: str) -> Iterator[str]:
    for sentence in sentences_of(text):
        yield from filter(None, _CLAUSE_END.split(sentence))


def claims_in(text: str) -> Iterator[Claim]:
    for sentence in sentences_of(text):
        sentence = sentence.replace("'s been ", " has been ")
        if sentence.endswith("?") and _QUESTION.match(sentence):
            continue
        is_hedged = pattern("unreal").search(sentence) or _FOLLOWS_AN_ORDER.match(sentence)
        # A bare verb goes on as the clause before it did: "will be cancelled and refunded".
        carried: Form | None = "deed"
        for clause in filter(None, _CLAUSE_END.split(sentence)):
            verbs = _verbs_in(clause, carried, sentence.startswith(clause))
            found = [one for one in verbs if one[0] != "promise" or not is_hedged]
            is_own_past = clause.startswith("i ") and not _NOT_PAST.search(clause)
            carried = found[-1][0] if found else "deed" if is_own_past else None
            yield from filter(None, (_claim(clause, *one) for one in found))
            if not found:
                yield from _without_a_verb(clause)


def is_real(match: re.Match[str]) -> bool:
    end = match.start("verb") if match.groupdict().get("verb") else match.start()
    return not pattern("unreal").search(match.string[max(0, end - 200) : end].rpartition(",")[2])


def _verbs_in(clause: str, carried: Form | None, is_first: bool) -> Iterator[tuple[Form, str]]:
    """The form of each verb that is neither denied nor supposed, and the text from it on."""
    for form in _FORMS:
        for match in filter(is_real, pattern(form).finditer(clause)):
            if form != "deed" and pattern("own_side").search(clause[: match.start("verb")][-80:]):
                continue
            is_news = form != "state" or pattern("new").search(clause)
            if is_news or not (
                not _DEFINITE.search(clause, 0, match.start())
                or _HISTORY.search(clause)
                or _DESCRIBES.match(clause, match.end("verb"))
            ):
                yield form, clause[match.start("verb") :]
    bare = None if is_first and _ORDER.match(clause) else pattern("bare").match(clause)
    if carried and bare:
        yield carried, clause[bare.start("verb") :]
    elif (headline := pattern("headline").search(clause)) and is_real(headline):
        yield "state", clause[headline.start("verb") :]
    for match in filter(is_real, pattern("chinese_claim").finditer(clause)):
        if not pattern("done").search(match[0]):
            yield "event", match["verb"] or match[0]


def _claim(clause: str, form: Form, rest: str) -> Claim | None:
    verb = rest.partition(" ")[0].strip(".,!:")
    if pattern("harmless").match(rest) or pattern("checking").search(clause):
        return None
    is_finishing = bool(pattern("finishing").match(rest))
    kinds = kinds_in(verb) or kinds_in(clause if is_finishing else rest.partition(" for ")[0])
    kinds |= kinds_in(rest) & {"refund"} if "return" in kinds else set()
    if not is_known_verb(rest) and (
        (form == "state" and not pattern("new").search(clause)) or (form == "promise" and not kinds)
    ):
        return None
    return Claim(clause, form, verb, kinds, topics(clause) - topics(verb))


def _without_a_verb(clause: str) -> Iterator[Claim]:
    for name in ("done", "now"):
        if (match := pattern(name).search(clause)) and is_real(match) and "still" not in clause:
            rest = clause.replace(match[0], " ")
            yield Claim(clause, "state", "done", kinds_in(clause), topics(rest))
            return


def is_known_verb(words: str) -> bool:
    is_plain = pattern("finishing").match(words) or pattern("changing").match(words)
    return bool(is_plain or kinds_in(words.partition(" ")[0]))
