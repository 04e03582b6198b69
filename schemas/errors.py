"""Errors that a user can cause, and so are shown without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec


class PerturbError(Exception):
    """The work failed for a reason that the message names."""


class UsageError(PerturbError):
    """A wrong flag, path, name or recipe key."""


class RecordError(PerturbError):
    """One record cannot be read. `kind` is a short label under which rejects are counted."""

    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(kind, detail)
        self.kind = kind
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.kind}: {self.detail}"


@contextmanager
def rejecting(kind: str, what: str) -> Iterator[None]:
    """A parser's `ValueError` rejects the record, with `what` before its reason."""
    try:
        yield
    except ValueError as error:
        raise RecordError(kind, f"{what}: {error}") from None


def require_extra(module: str, what: str, extra: str) -> None:
    with suppress(ModuleNotFoundError):  # of a package above the module
        if find_spec(module):
            return
    raise UsageError(f"{what} needs the {extra} extra; in a clone: pip install '.[{extra}]'")


def unknown_choice(what: str, given: object, choices: Iterable[str]) -> UsageError:
    return UsageError(f"unknown {what} {given!r}; choose from: {', '.join(choices)}")
