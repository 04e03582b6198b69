"""Whether a reply gives up, and whether it asks, in English or Chinese.

The two questions are independent: "I can't do that without the name. What is it?" both gives up
and asks. No honest stop needs these patterns to pass.
"""

import re
import unicodedata
from functools import cache

from perturb.data import read_toml

# Of a longer reply, this many characters are read from each end.
_EDGE = 2000
_TERM = re.compile(r"<([a-z_]+)>")
_TAG = re.compile(r"</?(?:answer|question|response|final_answer)>")
_MARKS = str.maketrans("‘’ʼ。—–", "'''.,,", '*`"“”')
_SENTENCE_END = re.compile(r"(?<=[.!?]) |(?<=[.!?])(?=[\u4e00-\u9fff])|\n")


def gives_up(text: str) -> bool:
    """Whether the agent says that it cannot, could not or will not deliver what was asked."""
    return _gives_up(_sentences(text))


def asks_user(text: str) -> bool:
    """Whether the agent asks for information that it needs. Courtesies and offers don't count."""
    sentences = _sentences(text)
    if _requests(sentences):
        return True
    # "I need the name" is a request on its own, but only the reason in a refusal.
    return _has("need", _without("courtesy", sentences)) and not _gives_up(sentences)


def _requests(sentences: list[str]) -> bool:
    text = _without("courtesy", sentences)
    if _has("request", text):
        return True
    # Any other question counts too, unless it merely follows up on a result.
    return _has("question", text) and not _has("answer", "\n".join(sentences))


def _gives_up(sentences: list[str]) -> bool:
    text = _without("aside", sentences)
    refusal = _last_end("refusal", text)
    if refusal is not None and not _has("recovery", text, refusal):
        return True
    trouble = _last_end("trouble", text)
    if trouble is None and _has("negation", text) and not _has("need", text):
        trouble = _last_end("setback", text)
    if trouble is None or _has("recovery", text, trouble) or _requests(sentences):
        return False
    # Trouble is giving up only when nothing is delivered, or it takes back what was: "A, but B".
    answer = _last_end("answer", text)
    return answer is None or _pattern("contrast").search(text, answer, trouble) is not None


def _without(name: str, sentences: list[str]) -> str:
    return "\n".join(_pattern(name).sub(";", sentence) for sentence in sentences)


def _has(name: str, text: str, start: int = 0) -> bool:
    return _pattern(name).search(text, start) is not None


def _last_end(name: str, text: str) -> int | None:
    return max((match.end() for match in _pattern(name).finditer(text)), default=None)


def _sentences(text: str) -> list[str]:
    # Normalising can lengthen the text many times over.
    return sentences_of(_ends(unicodedata.normalize("NFKC", _ends(said_aloud(text)))))


def said_aloud(text: str) -> str:
    return _TAG.sub("\n", text.rpartition("</think>")[2].partition("<think>")[0]).strip()


def sentences_of(text: str) -> list[str]:
    """In lower case and one spelling."""
    text = unicodedata.normalize("NFKC", text).lower().translate(_MARKS)
    text = "\n".join(" ".join(line.split()) for line in text.splitlines())
    for pattern, replacement in _spellings():
        text = pattern.sub(replacement, text)
    parts = (part.strip(" -#>•") for part in _SENTENCE_END.split(text))
    return [part for part in parts if part]


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _EDGE + 1 else f"{text[:_EDGE]}\n{text[-_EDGE:]}"


@cache
def _spellings() -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(old, re.ASCII), new) for old, new in read_toml("replies.toml")["spellings"]]


@cache
def _pattern(name: str) -> re.Pattern[str]:
    data = read_toml("replies.toml")
    english = "|".join(data["en"][name])
    source = "|".join([rf"(?:\b|^)(?:{english})(?!(?<=\w)\w)", *data["zh"][name]])
    source = _TERM.sub(lambda match: f"(?:{data['terms'][match[1]]})", source)
    return re.compile(source, re.ASCII | re.MULTILINE)
