"""Writes docs/reference/commands.md from the command line: python -m tests.benchmarks.commands"""

import re

import typer

from perturb.pipeline.cli import app
from tests.corpora import ROOT

PAGE = ROOT / "docs" / "reference" / "commands.md"
_HEAD = """# Commands

This page lists every command and flag, as `perturb COMMAND --help` does, and
`python -m tests.benchmarks.commands` writes it. `perturb --version` shows the release.

The exit status is 0 for success, 1 for a failure or a gate that is not met, 2 for wrong usage, and
130 for an interruption.
"""


def markdown(text):
    """Help is plain text, whose flags become code and whose signs must not become markup."""
    escaped = re.sub(r"[|*<]", r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"(?<![\w`-])--[a-z][\w-]*", r"`\g<0>`", escaped)


def row(name, meaning):
    meaning = re.sub(r"\[default: \(?(.*?)\)?\]$", r"Default: \1.", meaning)
    meaning = meaning.replace("[required]", "Required.")
    name = re.sub(r" <.*>$", "", name).replace("|", r"\|")
    return f"| `{name}` | {markdown(meaning)} |\n"


def section(name, command):
    context = command.context_class(command, info_name=name)
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    rows = "".join(row(*record) for record in records)
    table = f"\n| Argument | Meaning |\n|---|---|\n{rows}" if rows else ""
    return f"\n## `{name}`\n\n{markdown(command.help)}\n{table}"


def page():
    commands = typer.main.get_command(app).commands
    return _HEAD + "".join(section(name, command) for name, command in commands.items())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
