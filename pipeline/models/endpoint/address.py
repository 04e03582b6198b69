"""A server's URLs and a model's name, in forms that are safe to store, and its key.

The key is read from the environment where it is used, and kept out of everything else.
"""

import os
import re
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from perturb.schemas.errors import UsageError

_VARIABLES = ("PERTURB_API_KEY", "OPENAI_API_KEY")
_OWN_HOSTS = re.compile(r"(?:[\w-]+\.)?api\.openai\.com|localhost|127[\d.]+|::1|0\.0\.0\.0")
_PIECE = 8  # servers echo keys cut short or masked, so a part counts as the key
_ROUTE = "/chat/completions"
RESPONSES = "/responses"


class ApiKey:
    """`variable` names where the key came from, and is None without one."""

    def __init__(self) -> None:
        self.variable = next((n for n in _VARIABLES if os.environ.get(n, "").strip()), None)
        self._key = key = os.environ[self.variable].strip() if self.variable else ""
        if not re.fullmatch(r"[ -~]*", key):
            raise UsageError(f"{self.variable} holds a character that no HTTP header can carry")
        pieces = [re.escape(key[at : at + _PIECE]) for at in range(len(key) - _PIECE + 1)]
        # A stand-in such as "x" is part of many ordinary words.
        whole = rf"(?<!\w){re.escape(key)}(?!\w)" if key else "(?!)"
        self._pieces = re.compile("|".join(pieces) or whole, re.IGNORECASE)

    def headers(self, url: str) -> dict[str, str]:
        """OpenAI's key is in many shells, and must not reach every server that is tried."""
        host = urlsplit(url).hostname or ""
        is_meant = (
            self.variable == _VARIABLES[0]
            or _OWN_HOSTS.fullmatch(host)
            or host in re.split("[/:]", os.environ.get("OPENAI_BASE_URL", "").lower())
        )
        return {"Authorization": f"Bearer {self._key}"} if self._key and is_meant else {}

    def is_whole_in(self, text: str) -> bool:
        return len(self._key) > _PIECE and self._key in text

    def without_whole(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self.is_whole_in(text) else text

    def is_echoed(self, reply: str, prompt: str) -> bool:
        known = prompt.lower()
        return any(piece.lower() not in known for piece in self._pieces.findall(reply))

    def scrub(self, text: str) -> str:
        text = text.replace(self._key, "[key]") if len(self._key) >= _PIECE else text
        return " ".join("[key]" if self._pieces.search(word) else word for word in text.split())


def completions_url(url: str, flag: str, stored_with: str) -> str:
    """No message repeats the URL, which may hold a password."""
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise UsageError(f"{flag} must be an http or https URL, such as http://HOST:8000/v1")
    fields = {name for name, _ in parse_qsl(parts.query, keep_blank_values=True)}
    if "@" in parts.netloc or fields - {"api-version"} or ApiKey().is_whole_in(url):
        raise UsageError(
            f"{flag} cannot hold credentials, nor any query but api-version, since it is "
            f"stored with {stored_with}; put the key in PERTURB_API_KEY"
        )
    path = parts.path.rstrip("/")
    path += "" if path.endswith((_ROUTE, RESPONSES)) else _ROUTE
    return parts._replace(path=path, fragment="").geturl()


def beside(completions: str, route: str) -> str:
    """The URL of another route of the same server, such as `/models`."""
    parts = urlsplit(completions)
    base = parts.path.removesuffix(_ROUTE).removesuffix(RESPONSES)
    return parts._replace(path=base + route).geturl()


def model_label(model: str) -> str:
    """Local servers name a model by its path, which should not be published."""
    path = Path(model)
    return path.name if path.is_absolute() else model
