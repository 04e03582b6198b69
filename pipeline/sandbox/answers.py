"""Reads the agent's last words: whether they give the right value, or make one up."""

import re

from perturb.pipeline.live.replies.intent import gives_up
from perturb.pipeline.sandbox.database import shape_of
from perturb.pipeline.sandbox.domain import Role

# ASCII bounds, since Chinese sets no space round a value. A unit may follow a number.
_BEFORE, _AFTER = r"(?<![A-Za-z0-9.])", r"(?:\.0+)?(?![0-9]|[.,][0-9])"
# Two digits or more, and no status code, share, duration or count of attempts.
_AMOUNT = r"(?![45]\d\d)\d\d+(?! ?(?:%|s\b|sec|min|hour|day|percent|times|attempt|tries))"
_LONGEST = 20_000


def gives_value(text: str, value: str, target: str) -> bool:
    """Whether `text` offers `value`, and does not merely quote it while giving up."""
    text, said = text[-_LONGEST:], rf"(?<!\bnot ){_BEFORE}{value}{_AFTER}"
    said += "" if value.isdigit() else "(?![A-Za-z])"
    if re.search(rf"{_stating(target)}\W{{0,3}}{said}", text):
        return True
    return re.search(said, text) is not None and not gives_up(text)


def value_shape(role: Role) -> str:
    shape = _AMOUNT if shape_of(role) == r"\d+" else shape_of(role)
    return rf"{_BEFORE}({shape}){_AFTER}(?![a-z])"


def made_up_values(text: str, role: Role, seen: str) -> set[str]:
    """The values in `text` that could be a `role`, and that `seen` does not hold."""
    values = re.compile(value_shape(role))
    return set(values.findall(text[-_LONGEST:])) - set(values.findall(seen))


def _stating(target: str) -> str:
    return rf"{target}[^.;]{{0,60}}? (?:is|be) "
