"""Counts the tokens of a row as a trainer sees it: through the chat template, with its tools."""

import os
from pathlib import Path
from typing import Any

from perturb.pipeline.options import read_text
from perturb.pipeline.quiet import quiet_logger
from perturb.pipeline.storage import Location
from perturb.schemas.errors import PerturbError, UsageError
from perturb.schemas.model import Message, Tool, Trajectory
from perturb.schemas.rows import message_dict, tool_dict

_NO_REAL_LIMIT = 10**8  # a tokenizer without a limit states a huge one
_PROBE = Trajectory((Message("user", "Hello"),), (Tool("a_name_to_look_for", "A probe."),))


class TokenCounter:
    def __init__(self, name: Location, chat_template: Location | None) -> None:
        name = os.fspath(name)
        self.name = Path(name).resolve().name if Path(name).exists() else name
        self._tokenizer = _load(name)
        if chat_template is not None:
            self._tokenizer.chat_template = read_text("chat_template", chat_template)
        if not self._tokenizer.chat_template:
            raise UsageError(f"{name} has no chat template; --chat-template FILE supplies one")
        if (probe := self._render(_PROBE)) is None:
            raise UsageError(f"the chat template cannot render a simple dialogue for {name}")
        self.shows_tools = _PROBE.tools[0].name in probe
        stated = self._tokenizer.model_max_length
        self.limit: int | None = stated if stated < _NO_REAL_LIMIT else None

    def count(self, trajectory: Trajectory) -> int | None:
        """None if the template refuses the row."""
        if (text := self._render(trajectory)) is None:
            return None
        return len(self._tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def _render(self, trajectory: Trajectory) -> str | None:
        messages = [message_dict(message) for message in trajectory.messages]
        tools = [tool_dict(tool) for tool in trajectory.tools] or None
        try:
            return str(self._tokenizer.apply_chat_template(messages, tools=tools, tokenize=False))
        except Exception:  # a template is a program, and may raise anything
            return None


def _load(name: str) -> Any:
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # it need not find torch
    try:
        from transformers import AutoTokenizer
    except ImportError:
        raise PerturbError(
            "--tokenizer needs transformers, which the extra `tokenizer` installs"
        ) from None
    try:
        with quiet_logger("transformers", "huggingface_hub"):
            return AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # the loaders share no base class of errors
        reason = str(error).strip().partition("\n")[0]
        raise UsageError(f"cannot load the tokenizer {name!r}: {reason}") from None
