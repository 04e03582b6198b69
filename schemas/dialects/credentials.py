"""Keeps the credential headers of a logged request or response out of a row's metadata."""

import re
from functools import lru_cache
from typing import Any

_CREDENTIAL = re.compile(
    r"(?:^|[._-])(?:authorization|cookie|api[_-]?key|(?:auth|access|security|session)[_-]?token)$",
    re.IGNORECASE,
)
_HEADERS = re.compile(r"headers?$", re.IGNORECASE)
_SECRET_HEADER = re.compile(
    r"auth|cookie|key|secret|signature|credential|token(?!s)", re.IGNORECASE
)


def without_credential_fields(value: Any, is_header: bool = False) -> Any:
    """Headers may be an object, a list of pairs or lines, or text that holds any of these."""
    if isinstance(value, dict):
        return {
            key: without_credential_fields(item, _holds_headers(key))
            for key, item in value.items()
            if not _is_credential(key, is_header)
        }
    if isinstance(value, list):
        kept = (item for item in value if not (is_header and _SECRET_HEADER.search(str(item))))
        return [without_credential_fields(item) for item in kept]
    return None if is_header and isinstance(value, str) and _SECRET_HEADER.search(value) else value


@lru_cache(maxsize=1024)
def _holds_headers(key: Any) -> bool:
    return bool(_HEADERS.search(str(key)))


@lru_cache(maxsize=1024)
def _is_credential(key: Any, is_header: bool) -> bool:
    return bool((_SECRET_HEADER if is_header else _CREDENTIAL).search(str(key)))
