"""Says in a person's words what a call does and what a parameter asks for."""

import re
from functools import cache
from typing import Any

from perturb.data import read_toml
from perturb.schemas import jsontext
from perturb.schemas.analysis.evidence import value_tokens
from perturb.schemas.analysis.habits import language_of
from perturb.schemas.analysis.names import name_words, plural, singular
from perturb.schemas.analysis.purpose import description_verb, purpose
from perturb.schemas.model import Tool

_LONGEST_VALUE = 48
_ASIDE = re.compile(
    r"[.;:(\n]|,| - | e\.g| such as | like | for example| in (?:the )?(?:\S+ )?format"
)
_CLAUSE_END = re.compile(r"[，。；：（(,.;:\n]")
_LONGEST_ACTION = 22
_LONGEST_LABEL = 14


def phrase_table(*keys: str) -> Any:
    table: Any = read_toml("phrases.toml")
    for key in keys:
        table = table.get(key, {})
    return table


@cache
def _listed(*keys: str) -> frozenset[str]:
    return frozenset(phrase_table(*keys).split())


@cache
def _real_words() -> frozenset[str]:
    kinds = " ".join([*phrase_table("kinds").values(), *phrase_table("spoken_words")]).split()
    return _listed("acronyms").union(_listed("common"), kinds, read_toml("lexicon.toml")["nouns"])


def spoken(words: tuple[str, ...]) -> str:
    said = phrase_table("spoken_words")
    text = " ".join(w.upper() if w in _listed("acronyms") else said.get(w, w) for w in words)
    return text.replace("code code", "code")


def listed(items: list[str], language: str) -> str:
    joints = phrase_table(language)
    head: str = joints["separator"].join(items[:-1])
    return head + joints["last_separator"] + items[-1] if head else items[-1]


def value_kind(parameter: str) -> str | None:
    words = name_words(parameter)
    kinds = [
        k for word in reversed(words) for k in phrase_table("kinds") if word in _listed("kinds", k)
    ]
    if words[:1] in (("number",), ("num",), ("no",)):  # "number of people" is a count
        return None
    if "email" in kinds:  # an email address is no place
        return "email"
    # A city's name is a place, and only a name of nothing else is a title.
    return next((kind for kind in kinds if kind != "title"), kinds[0] if kinds else None)


def is_quotable(parameter: str, value: Any) -> bool:
    """Whether a value is short and harmless enough to repeat."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return False
    text = jsontext.scalar_text(value)
    is_secret = _listed("secret").intersection(name_words(parameter))
    return 0 < len(text) <= _LONGEST_VALUE and "\n" not in text and not is_secret


def action_phrase(tool: Tool, language: str) -> str | None:
    """What the tool does, as documentation would say it: "cancel the order"."""
    return chinese_action(tool.description) if language == "zh" else _english_action(tool)


def parameter_label(name: str, schema: dict[str, Any], language: str) -> str | None:
    """Such as "the bill amount": how the agent asks for the parameter. None if it cannot tell."""
    description = str(schema.get("description") or "").strip()
    if language == "zh":
        return chinese_label(name, description)
    words = name_words(name)
    clause = _ASIDE.split(description)[0].strip()
    described = None
    if re.fullmatch(r"[Tt]he( [A-Za-z'-]+){1,7}", clause) and "user" not in clause:
        described = "the " + re.sub(r"\bid\b", "ID", clause[4:])
    is_bare = not words or any(not w.isalpha() for w in words) or words[0] in ("from", "to")
    if words[:1] == ("user",) and words[1:] not in ((), ("id",), ("name",)):
        words = words[1:]  # nobody is asked for "the user city"
    if words[-1:] == ("phone",):
        words = (*words, "number")
    is_vague = len(words) == 1 and words[0] in _listed("bare")
    if is_bare or is_vague or words[-1] in _listed("padding"):
        return described
    is_number = schema.get("type") in ("integer", "number")
    if is_number and len(words) == 1 and singular(words[0]) != words[0]:
        return f"the number of {words[0]}"
    # `edate`, `dose_mg` and `check_out` are not what a person says.
    documented = {singular(word) for word in name_words(description) if len(word) > 3}
    if not all(singular(word) in _real_words() or singular(word) in documented for word in words):
        return described
    # One word, such as "length", is clearer with its description: "the length of the password".
    is_crisp = re.fullmatch(r"the \w+( \w+)?( of (the|an?) (?!customer)\w+)?", described or "")
    return described if is_crisp and len(words) == 1 else f"the {spoken(words)}"


def is_personal(parameter: str, label: str, said: str) -> bool:
    """Whether the user, who `said` these words before the value, gave it as their own."""
    if not label.startswith("the ") or " of the " in label or re.search(r"\w['’]s ", said):
        return False
    is_own = re.search(rf"\b[Mm]y (\w+ ){{0,2}}{re.escape(label.split()[-1])}\b", said, re.I)
    is_about_self = _listed("personal").intersection(name_words(parameter))
    return bool(is_own or (is_about_self and re.search(r"\b(I|[Mm]y)\b", said)))


def object_text(tool: Tool) -> str:
    about = purpose(tool)
    words = about.object
    if about.verb in ("search", "list") and words and words[-1] not in _listed("searched_in"):
        words = (*words[:-1], plural(words[-1]))
    return spoken(words)


def _english_action(tool: Tool) -> str | None:
    about = purpose(tool)
    if about.kind == "handoff":
        return str(phrase_table("en")["handoff"])
    words = about.object
    is_readable = all(word.isalpha() and len(word) > 1 for word in words) and "and" not in words
    if about.verb and about.subject and len(words) <= 4 and is_readable:
        verb = phrase_table("spoken_verbs").get(about.verb, about.verb)
        if words[0] in ("on", "off", "in", "out", "back", "down"):
            return f"{verb} {words[0]} the {spoken(words[1:])}" if words[1:] else None
        if verb == about.verb and f" {verb} for " in f" {' '.join(name_words(tool.source_name))}":
            verb += " for"
        if words[-1] in _listed("searched_in") and about.verb == "search":
            return f"search the {object_text(tool)}"
        is_bare = about.verb == "search" or words[0] in ("all", "my", "a", "an", "the")
        return f"{verb} {'' if is_bare else 'the '}{object_text(tool)}"
    sentence = _ASIDE.split(tool.description.strip())[0].split()
    verb = description_verb(tool)
    if (
        verb
        and 1 < len(sentence) <= 10
        and sentence[1] not in ("or", "and")
        and not value_tokens(" ".join(sentence))
    ):
        return " ".join([verb, *sentence[1:]])
    return None


@cache
def _chinese_pattern(name: str) -> re.Pattern[str]:
    table = phrase_table("zh")
    return re.compile(table["patterns"][name].replace("VERB", "|".join(table["verbs"].split())))


def opens_with_verb(text: str) -> bool:
    return bool(_chinese_pattern("opening").match(text))


def chinese_action(description: str) -> str | None:
    """Cuts "根据标准搜索电影" to "搜索电影", as a person would say it."""
    clause = _first_clause(description)
    if not opens_with_verb(clause):
        return None
    action = _chinese_pattern("padding").sub("", _chinese_pattern("preamble").sub("", clause))
    return action if 4 <= len(action) <= _LONGEST_ACTION and not value_tokens(action) else None


def chinese_label(parameter: str, description: str) -> str | None:
    """Common parameters have a label of their own, as descriptions are often poorly translated."""
    if known := phrase_table("zh", "labels").get(" ".join(name_words(parameter))):
        return str(known)
    clause = _chinese_pattern("owner").sub("", _first_clause(description))
    fits = 2 <= len(clause) <= _LONGEST_LABEL and language_of(clause) == "zh"
    is_label = fits and not value_tokens(clause) and not _chinese_pattern("no_label").search(clause)
    return clause if is_label else None


def _first_clause(text: str) -> str:
    return _CLAUSE_END.split(text.strip(), maxsplit=1)[0].strip()
