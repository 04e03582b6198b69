"""Edits what a user said: leaves a value out, blurs it, or adds sentences round it."""

import re
from functools import cache
from typing import NamedTuple

from perturb.data import read_toml
from perturb.schemas.analysis.names import name_words, singular
from perturb.schemas.analysis.references import documentation
from perturb.schemas.analysis.vocabulary import pattern
from perturb.transforms.context import Context, Situation
from perturb.transforms.language.documents import parse
from perturb.transforms.language.mentions import Mention
from perturb.transforms.language.wording import join_sentences

_STOPS = ".!?。！？"


class Obscured(NamedTuple):
    """A turn without the value, and the value as the user would give it when asked."""

    text: str
    answer: str
    noun: str = ""  # what the vague phrase points at, as in "Which city?"


@cache
def _pattern(language: str, name: str) -> re.Pattern[str]:
    return re.compile(read_toml("requests.toml")[language][name])


def left_out(text: str, mention: Mention, language: str) -> Obscured | None:
    """Drop the clause that states the value. The text is empty if the turn said nothing else."""
    first = max(mention.sentence[0], text.rfind("\n", 0, mention.start) + 1)
    joint = _pattern(language, "joint")
    joints = list(joint.finditer(text, first, mention.start))
    start = joints[-1].end() if joints else first
    start = _skip(_pattern(language, "filler"), text, start)
    unit, stop = _pattern(language, "unit").pattern, f"[{_STOPS}](?!\\d)|$"
    if mention.form not in ("number", "money", "percent"):
        unit = ""  # "Ava" in "Ava Nguyen" cannot go alone
    tail = re.compile(f"({unit})(?:({joint.pattern})|{stop})", re.M).match(text, mention.end)
    if not tail or not _pattern(language, "statement").match(text[start : mention.start]):
        return None
    answer = mention.surface + tail[1]
    opens = _pattern(language, "filler").fullmatch(text, first, start) is not None
    follows_statement = not opens and _pattern(language, "stated").search(text, first, start)
    if tail[2]:  # more clauses follow, and the next takes this one's place
        rest = text[_skip(_pattern(language, "contrast"), text, tail.end()) :]
        if not _starts_clause(rest, language):
            return None
        if start == first:
            rest = rest[0].upper() + rest[1:]
        elif follows_statement and "and" in tail[2]:
            return Obscured(f"{text[: joints[-1].start()]} and {rest}", answer)
        return Obscured(text[:start] + rest, answer)
    if opens:
        kept = [text[:first].rstrip(" "), text[tail.end() :].lstrip(" ")]
        return Obscured(join_sentences(kept, language).strip(), answer)
    if not follows_statement and "and" not in joints[-1][0]:
        return None  # "If that helps, my ZIP code is ..." would lose its point
    head = text[: joints[-1].start()]
    if "and" in joints[-1][0]:  # "A, B, and C" becomes "A and B"
        head = head[:first] + re.sub(r"(is .*), (the|my) ([^,]*)\Z", r"\1 and \2 \3", head[first:])
    return Obscured(head + text[tail.end(1) :], answer)


def blurred(text: str, mention: Mention, situation: Situation) -> Obscured | None:
    """Put a vague phrase in the value's place."""
    language = situation.language
    about = f"{mention.parameter} {mention.schema.get('description')}".lower()
    for rule in read_toml("requests.toml")[language]["vague"]:
        fits_kind = "kinds" not in rule or mention.kind in rule["kinds"]
        if mention.form not in rule["forms"] or not fits_kind:
            continue
        if "not_for" in rule and re.search(rule["not_for"], about):
            continue
        before = re.search(f"(?:{rule['before']})\\Z", text[: mention.start])
        ending = re.compile(rule["after"]) if "after" in rule else _pattern(language, "phrase_end")
        after = ending.match(text, mention.end)
        first, last = mention.sentence
        sentence = text[first : mention.start] + text[mention.end : last]
        if not before or not after or ("unless" in rule and re.search(rule["unless"], sentence)):
            continue
        noun = _group(before, "noun") or _group(after, "noun") or _noun_of(mention)
        if rule.get("known_noun") and singular(noun) not in _vocabulary(mention):
            continue
        start = mention.start - len(_group(before, "drop"))
        phrase = situation.user_line(rule["bank"], noun=noun)
        if text[start].isupper() and start < mention.start:
            phrase = phrase[0].upper() + phrase[1:]
        dropped = _group(after, "drop")
        is_unit = rule["bank"] in ("vague.sum", "vague.count")
        answer = mention.surface + (dropped if is_unit else "")
        which = read_toml("requests.toml")["which"][language].get(mention.kind, "")
        which = noun if which and noun and noun in phrase else which  # "this place" is no city
        return Obscured(text[:start] + phrase + text[mention.end + len(dropped) :], answer, which)
    return None


def is_request(text: str) -> bool:
    """Whether a turn asks for something in prose. An answer, a long brief or code does not."""
    is_prose = text[:1].isalpha() and "```" not in text and "\n<" not in text
    return is_prose and 30 <= len(text.encode()) <= 1500 and not pattern("assent").match(text)


def chatter(count: int, situation: Situation) -> list[str]:
    """Up to `count` different lines of small talk."""
    lines = (situation.user_line("user.chatter") for _ in range(count))
    return [situation.context.reword("user", line) for line in dict.fromkeys(lines)]


def with_sentences(text: str, before: list[str], after: list[str], situation: Situation) -> str:
    """Add sentences behind the greeting, and at the end of the first paragraph that ends one."""
    language, context = situation.language, situation.context
    greeting = _pattern(language, "greeting").match(text)
    hello, body = (greeting[0], text[greeting.end() :]) if greeting and before else ("", text)
    if hello:
        hello = re.sub("，", "！", hello.strip().replace(",", "!"))
        body = body[:1].upper() + body[1:]
    paragraph = body.partition("\n")[0].rstrip()
    is_whole = len(paragraph) == len(body.rstrip())
    if after and (is_whole or _ends_sentence(paragraph, language, context)):
        body = append_sentences(body, len(paragraph), after, language)
    else:
        before = before + after
    return join_sentences([hello, *before, body], language)


def append_sentences(text: str, at: int, sentences: list[str], language: str) -> str:
    """Insert `sentences` at the end of a sentence or line, closing it first if it is open."""
    head = text[:at].rstrip()
    if head and head.rstrip("\"'”’)")[-1:] not in _STOPS:
        head += "。" if language == "zh" else "."
    return join_sentences([head, *sentences], language) + text[at:]


def _ends_sentence(paragraph: str, language: str, context: Context) -> bool:
    sentences = list(parse(paragraph, language, context.spacy_model).sents)
    return bool(sentences) and sentences[-1][-1].text in _STOPS and paragraph.count('"') % 2 == 0


def _starts_clause(text: str, language: str) -> bool:
    return language == "zh" or bool(re.match(r"(?:the|my|our|his|her|its?|I|we)\b", text))


def _skip(skipped: re.Pattern[str], text: str, at: int) -> int:
    match = skipped.match(text, at)
    return match.end() if match else at


def _group(match: re.Match[str], name: str) -> str:
    return match.groupdict().get(name) or ""


def _noun_of(mention: Mention) -> str:
    nouns = read_toml("requests.toml")["nouns"]
    own = [word for word in name_words(mention.parameter) if word in nouns["as_is"]]
    return own[-1] if own else str(nouns.get(mention.kind, ""))


def _vocabulary(mention: Mention) -> set[str]:
    tool = mention.tool
    text = " ".join([tool.source_name, mention.parameter, documentation(tool)])
    named = {singular(word) for word in name_words(f"{tool.source_name} {mention.parameter}")}
    described = {singular(word) for word in re.findall(r"\b(?:the|an?) (\w+)", text.lower())}
    return (named | described) - set(read_toml("requests.toml")["nouns"]["never"])
