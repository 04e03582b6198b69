"""Finds the credentials in a column that has such a name."""

import re
from collections.abc import Iterator

from perturb.pipeline.redaction.names import (
    Name,
)
from perturb.pipeline.redaction.secrecy import (
    fits,
)

_INSERT = re.compile(
    r"""[\w\s,`"]{0,400}\)\s*VALUES\s*((?:\((?:'[^']*+'|[^()']|\(\))*+\)[,\s]*)++)""", re.I
)
_ROW = re.compile(r"\(((?:'[^']*+'|[^()']|\(\))*+)\)")
_CELL = re.compile(r"'[^']*+'|[^,'\s][^,']*+")
_LONGEST_HEADER = 400


def column_values(text: str, name: Name, kind: str) -> Iterator[str]:
    """The cells below a table's heading, or those of an SQL `INSERT`."""
    if insert := _INSERT.match(text, name.end):
        columns = text[max(0, name.start - _LONGEST_HEADER) : name.start].rpartition("(")[2]
        for row in _ROW.findall(insert[1]):
            cells = _CELL.findall(row)[columns.count(",") :]
            yield from (
                cell[1:-1] for cell in cells[:1] if cell[0] == "'" and fits(kind, cell[1:-1])
            )
    after = text[name.end : name.end + _LONGEST_HEADER]
    if not re.match(r" *[,;|\t\r\n]|  ", after) or "\n" not in after:
        return
    before = re.split(r'[\n"]', text[max(0, name.start - _LONGEST_HEADER) : name.start])[-1]
    header = before + text[name.start : name.end] + after.partition("\n")[0]
    mark = next((mark for mark in "|\t,;" if mark in header), "  ")
    split = re.compile(" {2,}" if mark == "  " else re.escape(mark)).split
    titles = split(header.strip("\r"))
    if sum(bool(title.strip()) for title in titles) < 2 or not all(
        re.fullmatch(r" *(?:[A-Za-z_][\w -]{0,24})?\s*", t) for t in titles
    ):
        return
    column, position = len(split(before)) - 1, name.end + after.index("\n") + 1
    for line in re.compile(r"[^\n]+").finditer(text, position):
        cells = split(line[0])
        if not line[0].strip("|+-=: \r"):
            continue
        if len(cells) < len(titles) or name.word in cells[column].lower().split():
            return
        value = cells[column].strip(" `'\"\r").partition('"')[0]
        if not fits("mixed" if kind == "password" else kind, value):
            if not value or (kind == "password" and fits(kind, value)):
                continue
            return
        yield value
