"""Reads CSV and TSV as spreadsheets and pandas write them, with JSON in some columns."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import dropwhile, islice
from typing import Any

from perturb.pipeline.inputs.files import MB, Limits, RawRecord, Span
from perturb.pipeline.inputs.streams import open_text
from perturb.schemas import jsontext
from perturb.schemas.dialects import literals
from perturb.schemas.dialects.envelope import DIALOGUE_FIELDS
from perturb.schemas.errors import PerturbError, RecordError

_MOST_ROWS_ABOVE = 20
_EXCEL_CELL = 32_767
_CONTAINER = re.compile(r"""\s*+(?:\[\s*+[\[{\]"']|\{\s*+["'}])""")
_UNIT = re.compile(r"(?![\d{]|\[[\[{\"']).{0,30}")  # such as "-", "[s]" or "USD"
_DECIMAL_COMMA = re.compile(r"(?!-?[1-9]\d{0,2},\d{3}$)-?\d+,\d+")  # "1,234" may be 1234


def layout_of(head: str) -> tuple[str, int] | None:
    """The separator and the header's row, which is above the first row that holds JSON.

    `csv.Sniffer` goes by the commonest mark, which is one inside the JSON.
    """
    csv.field_size_limit(1024 * MB)
    found = []
    for separator in ",;\t|":
        above: list[list[str]] = []
        rows = csv.reader(io.StringIO(head, newline=""), delimiter=separator)
        for row in islice(rows, _MOST_ROWS_ABOVE):
            if any(map(_filled, above)) and any(map(_CONTAINER.match, row)):
                at = max(range(len(above)), key=lambda at: _likeness_to_header(above[at], row))
                found.append((len(row) == len(above[at]), len(above[at]), separator, at + 1))
                break
            above.append(row)
    return max(found, key=lambda one: one[:2])[2:] if found else None


def _likeness_to_header(row: list[str], record: list[str]) -> tuple[bool, int, int]:
    """A title, a row of units and a record without its dialogue all name less than a header."""
    over_json = [name for name, cell in zip(row, record, strict=False) if _CONTAINER.match(cell)]
    is_known = any(_field_name(name) in DIALOGUE_FIELDS for name in over_json)
    return is_known, _filled(over_json), _filled(row)


def _filled(row: list[str]) -> int:
    return len({cell.strip() for cell in row} - {""})


def split_sheet(span: Span, _: Limits) -> Iterator[RawRecord]:
    """A record's position is its row number."""
    with open_text(span.file, span.first_byte) as stream:
        layout = layout_of(stream.read(MB).decode(errors="replace"))
    if layout is None:
        raise PerturbError(f"{span.file.name} changed during the build")
    with open_text(span.file, span.first_byte) as stream:
        text = io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline="")
        rows = islice(enumerate(csv.reader(text, delimiter=layout[0]), 1), layout[1] - 1, None)
        names = [_field_name(name) for name in next(rows)[1]]
        read = partial(_record, names, has_decimal_commas=layout[0] != ",")
        for position, row in dropwhile(lambda pair: all(map(_UNIT.fullmatch, pair[1])), rows):
            if any(map(str.strip, row)):
                yield RawRecord(position, None, sum(map(len, row)), partial(read, row))


def _field_name(heading: str) -> str:
    """People type "Messages" and "System prompt". Any other heading stays as it is."""
    name = heading.strip().lower().replace(" ", "_")
    return name if name in DIALOGUE_FIELDS else heading.strip()


def _record(names: list[str], row: list[str], has_decimal_commas: bool) -> dict[str, Any]:
    if any(map(str.strip, row[len(names) :])):
        raise RecordError("bad_cell", "the row has more cells than the header; quote its JSON")
    try:
        "".join([*names, *row]).encode()
    except UnicodeEncodeError:
        raise RecordError("bad_encoding", 'the row is not UTF-8; save it as "CSV UTF-8"') from None
    pairs = [(name, cell) for name, cell in zip(names, row, strict=False) if name and cell.strip()]
    cells = dict(pairs)
    if twice := [name for name, cell in pairs if cells[name] != cell]:
        raise RecordError("bad_cell", f"two columns are called {twice[0]!r}; rename one")
    return {name: _value(name, cell, has_decimal_commas) for name, cell in pairs}


def _value(name: str, cell: str, has_decimal_commas: bool) -> Any:
    if _CONTAINER.match(cell):
        try:
            return literals.parse(cell)  # pandas writes lists in Python's notation
        except ValueError as error:
            if len(cell) == _EXCEL_CELL:
                cause = f"Excel cut it at {_EXCEL_CELL:,} characters; export JSONL instead"
                raise RecordError("bad_cell", f"{name!r} is not whole: {cause}") from None
            if name in DIALOGUE_FIELDS and not name.startswith(("system", "input", "prompt")):
                raise RecordError("bad_cell", f"{name!r} is not JSON: {error}") from None
    text = cell.replace(",", ".") if has_decimal_commas and _DECIMAL_COMMA.fullmatch(cell) else cell
    with suppress(ValueError):
        if isinstance(number := jsontext.loads(text), int | float) and str(number) == text:
            return number
    return cell
