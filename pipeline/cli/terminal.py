"""Writes to the terminal. All text is plain: none is taken for markup or for an escape code."""

import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from perturb.pipeline.text import printable

_WIDEST = 110


def say(line: str = "", stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def complain(message: str) -> None:
    say(f"error: {message}", sys.stderr)


def say_wrapped(lead: str, text: str) -> None:
    """`text` after `lead`. On a terminal it wraps under its own beginning."""
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    if not sys.stdout.isatty() or width < len(lead) + 30:
        say((lead + text).rstrip())
        return
    lines = textwrap.wrap(printable(text), width - len(lead), break_on_hyphens=False) or [""]
    for number, line in enumerate(lines):
        say(((" " * len(lead) if number else lead) + line).rstrip())


def say_table(rows: Sequence[Sequence[str]], alignment: str) -> None:
    """Columns aligned by `<` or `>`, and after them one of free text."""
    widths = [max(len(row[column]) for row in rows) for column in range(len(alignment))]
    for *cells, text in rows:
        lead = "".join(f"{c:{a}{w}}  " for c, a, w in zip(cells, alignment, widths, strict=True))
        say_wrapped(lead, text)


@contextmanager
def progress_bar(
    doing: str = "Building", unit: str = "records", before: str = "Planning"
) -> Iterator[Callable[[int, int | None], None] | None]:
    """A function to call with the records done and their total, or None without a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn(unit),
        progress.TimeElapsedColumn(),
        progress.TextColumn("gone,"),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),  # else its lines would go to the terminal
        speed_estimate_period=3600,  # a step of training may take minutes
    ) as bar:
        task = bar.add_task(before, total=None)

        def show(done: int, total: int | None) -> None:
            description = before if total is None else doing
            if total is not None and bar.tasks[0].total is None:
                bar.reset(task, total=total, completed=done)  # resumed work says nothing of speed
            bar.update(task, description=description, completed=done, total=total)

        yield show
