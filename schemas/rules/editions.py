"""The rules grow stricter in editions, and a dataset is held to the one that it was built under."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

EDITION = 3


class Since(Struct, frozen=True):
    """A finding that the rules make only from `edition` on. A plain text is of edition 1."""

    edition: int
    message: str


Findings = Iterator[str | Since]


def since(edition: int, messages: Iterable[str]) -> Iterator[Since]:
    return (Since(edition, message) for message in messages)
