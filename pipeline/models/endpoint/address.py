"""A server's URLs and a model's name, in forms that are safe to store."""

from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from perturb.pipeline.models.endpoint.key import ApiKey
from perturb.schemas.errors import UsageError

_ROUTE = "/chat/completions"
RESPONSES = "/responses"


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
