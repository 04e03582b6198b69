"""Cuts a JSON array, or values that follow each other, into records.

`json` finds where each one ends. ijson gives no offsets, without which workers cannot share a file.
It also stops at the first `NaN`, and turns half an emoji into "?" unnoticed.

A broken record reaches to the next value that opens as the file's first record does. If that could
hide a record, or take a part of the broken one for a record, the file cannot be read.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import count

from perturb.pipeline.inputs.files import KEPT_OF_OVERSIZED, MB, Limits, RawRecord, Span
from perturb.pipeline.inputs.streams import open_text
from perturb.schemas.dialects.envelope import DIALOGUE_FIELDS
from perturb.schemas.dialects.literals import end_of
from perturb.schemas.errors import PerturbError

_CHUNK = MB
_LOOKAHEAD = 4096
# An oversized record up to this size is skipped. The end of a larger one is not looked for.
_REACH = Limits().max_record_bytes
_MOST_FAULTS = 100

_GAP = re.compile(r"(?:[\s,\x00\x1a]++|\]\s*+\[|\]|\xef\xbb\xbf|```)*+", re.ASCII)
_CLOSED_EARLY = re.compile(r'[\s,\]]*+(?:\}|"[^"]*+"\s*+:)')
_LIST_END = re.compile(r"\s*+\]")
_DIALOGUE = re.compile(rf'"({"|".join(DIALOGUE_FIELDS)})"\s*+:\s*+\[')
# Up to the first key. Its indent tells a record from the objects inside one.
_OPENING = re.compile(r"""(?:\[\s*+)?\{\s*+["'][^"'\\]{0,100}+["']""")
# It keeps nothing of what it reads.
_SKIPPER = json.JSONDecoder(object_pairs_hook=len, parse_int=len, parse_float=len, strict=False)


def opening_of(records: bytes) -> str:
    found = _OPENING.match(records.lstrip().decode("latin-1"))
    return found[0] if found else ""


def split_values(span: Span, limits: Limits) -> Iterator[RawRecord]:
    limit, reach = limits.max_record_bytes, max(limits.max_record_bytes, _REACH)
    text, offset, done, has_more = "", span.first_byte, 0, True  # `offset` is that of `text`
    opening, broken = span.file.opening, ""  # the second is the place of the last broken record
    with open_text(span.file, offset) as stream:
        for position in count(span.position):
            while True:
                start = end_of(_GAP, text, done)
                fault, is_whole = _value_end(text, start)
                end: int | None = fault
                seen, is_sound = fault, is_whole and not _is_closed_early(text, fault)
                if is_sound and not has_more and _took_the_rest(text, start, fault, opening):
                    is_sound = is_whole = False
                if not is_sound and (not has_more or fault + _LOOKAHEAD <= len(text)):
                    end, seen = _broken_end(text, start, fault, opening)
                if not has_more or seen + _LOOKAHEAD <= len(text) or seen - done > reach:
                    break
                chunk = stream.read(max(_CHUNK, len(text) - done))
                # As Latin-1 each byte is one character, so an index is an offset.
                text, offset, done = text[done:] + chunk.decode("latin-1"), offset + done, 0
                has_more = bool(chunk)
            is_over = start == len(text) and not has_more
            if is_over or (span.stop is not None and offset + start >= span.stop):
                return
            if not is_sound:
                if broken and is_whole and _LIST_END.match(text, fault):
                    end = None  # what was taken for records was a list inside that one
                else:
                    broken = f"record {position:,}, near byte {offset + fault + 1:,}"
                if position == 1 and end == len(text) and _holds_many(text):
                    end = None  # an object around all the records
            size = min((seen if end is None else end) - start, reach + 1)
            kept = size if size <= limit else min(KEPT_OF_OVERSIZED, limit)
            content = text[start : start + kept].encode("latin-1")
            # Even one that ends the reading, as it may be an export that is read in another way.
            yield RawRecord(position, offset + start, size, content)
            if size > reach:
                cause = f"record {position:,} is over {reach / MB:g} MB, or its end is missing"
                step = "--max-record-mb raises the limit"
                raise PerturbError(f"cannot read {span.file.name}: {cause}; {step}")
            if end is None or seen - done > reach:
                cause = f"the JSON is broken in {broken}, and the next record cannot be told"
                raise PerturbError(f"cannot read {span.file.name}: {cause}; mend it there")
            done = end


def _value_end(text: str, start: int) -> tuple[int, bool]:
    """Its end, and whether it is whole. A broken one ends at its fault."""
    try:
        return _SKIPPER.raw_decode(text, start)[1], True
    except json.JSONDecodeError as error:
        return len(text) if error.msg.startswith("Unterminated") else error.pos, False
    except RecursionError:
        return min(start + _LOOKAHEAD, len(text)), False


def _is_closed_early(text: str, end: int) -> bool:
    """Whether what follows a value belongs to an object around it."""
    return bool(_CLOSED_EARLY.match(text, end, end + _LOOKAHEAD))


def _took_the_rest(text: str, start: int, end: int, opening: str) -> bool:
    """Whether a record that is a list lacks its bracket, and ends on that of the whole array."""
    is_last = opening.startswith("[") and not text[end : end + _LOOKAHEAD].strip()
    return is_last and bool(re.search(rf",\s*+{re.escape(opening)}", text[start:end]))


def _holds_many(text: str) -> bool:
    return any(uses > 1 for uses in Counter(_DIALOGUE.findall(text)).values())


def _broken_end(text: str, start: int, fault: int, opening: str) -> tuple[int | None, int]:
    """Where the next record starts, or None if in doubt, and how far the text was looked at.

    The search is from the start, as a record with an open bracket takes in those that follow.
    """
    starts = re.compile(rf'([:\[]\s*+)?({re.escape(opening) or "(?!)"}|\{{\s*+")')
    at, seen, faults = start + 1, fault, 0
    loose, has_strays = None, False  # the end of a whole value that no object is seen to hold
    while faults < _MOST_FAULTS and (found := starts.search(text, at)):
        begin, before = found.start(2), found[1] or ""
        if before.startswith("[") and opening and text.startswith(opening, found.start()):
            begin, before = found.start(), ""
        end, is_whole = _value_end(text, begin)
        seen, is_alike = max(seen, end), bool(opening) and text.startswith(opening, begin)
        is_held = is_whole and _is_closed_early(text, end)
        if is_alike and not before and not is_held:
            hides_one = loose is not None and not text[loose:begin].strip(", \t\r\n")
            return None if hides_one else begin, seen
        has_strays |= not is_whole and loose is not None and loose > fault
        is_field = before.startswith(":") and not is_alike
        loose = end if is_whole and not is_held and not is_field else None
        at, faults = (end, faults) if is_whole else (begin + 1, faults + 1)
    if faults == _MOST_FAULTS:
        return None, seen
    hides_one = loose is not None and (
        is_alike or loose > fault or bool(_LIST_END.match(text, loose))
    )
    return None if hides_one or has_strays else len(text), len(text)
