"""Marks for content that the model saw or said, and that a row cannot show.

A reader writes its own mark where the content stood, and reads on. The mark travels in the text
through every layout, markup and join, as a tracer's mask does, until `soundness.py` finds either.
"""

import re

from perturb.data import read_toml
from perturb.schemas.errors import RecordError

CUT_REPLY = "cut_reply"
EDGE = "\ufdd0"  # Unicode keeps it for a program's own use, and narrow text is never searched
_MARK = re.compile(rf"{EDGE}({CUT_REPLY}|unsupported_content|missing_history) ([^{EDGE}]*+){EDGE}")

_WORDS = {name: "|".join(words) for name, words in read_toml("masks.toml").items()}
_LONGEST_MASK = 200
_MOST_BARE_SPACES = 2  # as in "redacted by policy"
_NOTE = r"[^\n\[\]<>{}()\"]"
_SAYS_MASK = (
    rf"{_NOTE}*?(?:{_WORDS['bracketed']})"
    rf"|(?:{_NOTE}*?(?:{_WORDS['subjects']}){_NOTE}*?)?(?:{_WORDS['doubtful']})(?! \d)"
)
_BRACKETED = rf"(?:[\[<(]++|\{{\{{)(?!')(?={_SAYS_MASK}){_NOTE}++[\]>)}}]++"
_BARE = rf"[*_#]{{0,3}}(?:\w+[_-])?(?:{_WORDS['bare']})(?:[ _-]by[ _-]\w+)?[*_#]{{0,3}}"
_MASK = re.compile(
    rf"""\s*+["']?(?:{_BRACKETED}|{_BARE}|{_WORDS["references"]}|\*{{3,}}+|█++)["']?\s*+""",
    re.IGNORECASE,
)
_CUT_NOTE = re.compile(
    rf"(?:[\[<(](?={_NOTE}*?(?:{_WORDS['cut']})){_NOTE}++[\]>)]|(?:\.\.\.|…) ?truncated)[\s.…]*+\Z",
    re.IGNORECASE,
)
_CUT_WORD = re.compile(_WORDS["cut"])
_LONGEST_CUT_NOTE = 100


def gap(kind: str, reason: str) -> str:
    return f"{EDGE}{kind} {reason}{EDGE}"


def unreadable(what: object) -> str:
    return gap("unsupported_content", f"a row cannot hold {str(what)[:80]}")


def marked_gap(text: str) -> RecordError | None:
    found = _MARK.search(text) if EDGE in text else None
    return RecordError(found[1], found[2]) if found else None


def is_mask(text: str) -> bool:
    """Whether all of `text` stands in for content, as `__REDACTED__` does."""
    is_prose = text[:1].isalnum() and text.count(" ", 0, _LONGEST_MASK) > _MOST_BARE_SPACES
    return len(text) <= _LONGEST_MASK and not is_prose and bool(_MASK.fullmatch(text))


def ends_on_cut_note(text: str) -> bool:
    if not text[-_LONGEST_CUT_NOTE:].rstrip(" \n.…").endswith(("]", ">", ")", "ed", "ED")):
        return False
    tail = text[-_LONGEST_CUT_NOTE:].lower()
    return bool(_CUT_WORD.search(tail) and _CUT_NOTE.search(tail))


def masked(what: str, text: str) -> RecordError:
    reason = f"{what} is the mask {text.strip()[:60]!r}; export the log with its content"
    return RecordError("masked_content", reason)
