"""The options of `perturb evaluate`."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from msgspec import Struct, field

from perturb.pipeline.options import Option, Precision, Thinking
from perturb.schemas.errors import UsageError

# The options of a build that `--replay` takes too.
READING = (
    "faults",
    "tools",
    "keep",
    "include_failed",
    "dialect",
    "messages_field",
    "tools_field",
    "input_config",
    "input_split",
)


def _request_options(given: Mapping[str, Any] | Sequence[str]) -> dict[str, Any]:
    """From a mapping, or texts such as `top_p=0.9`. A bare word is text."""
    if isinstance(given, Mapping):
        return dict(given)
    options = {}
    for text in [given] if isinstance(given, str) else given:
        key, equals, value = text.partition("=")
        is_word = re.fullmatch(r"(?!(?i:true|false|null)$)[A-Za-z][\w.:/-]*", value)
        try:
            options[key.strip()] = value if is_word else json.loads(value)
        except ValueError:
            equals = ""
        if not (equals and key.strip()):
            raise UsageError(f"--request-option takes KEY=JSON, such as top_p=0.9, not {text!r}")
    return options


class EvaluateSettings(Struct, frozen=True, kw_only=True):
    agent_command: Annotated[
        str | None, Option("CMD", "In place of --agent, your own program, which speaks MCP.")
    ] = None
    tasks: Annotated[int, Option("N", "Tasks a condition.", least=1)] = 100
    conditions: Annotated[str | None, Option("A,B", "Only these.", "all")] = None
    trials: Annotated[int, Option("K", "Play each task this often.", least=1)] = 1
    system_prompt: Annotated[str | None, Option("FILE", "Replaces the tasks' own.")] = None
    size: Annotated[Literal["small", "full"], Option("NAME", "The sandbox.")] = "full"
    wording: Annotated[
        Literal["development", "final"] | None,
        Option("NAME", "The sandbox's errors, as terse ones.", "the held-out catalogue"),
    ] = None
    level: Annotated[Literal[1, 2, 3] | None, Option("N", "How hard.", "each in turn")] = None
    seed: Annotated[int, Option("N", "Draws the tasks.")] = 0
    max_steps: Annotated[
        int | None, Option("N", "Turns an episode.", "twice the task's calls, plus 5", least=1)
    ] = None
    batch_size: Annotated[int, Option("N", "Episodes at once.", "32, or 8 commands", least=1)] = 32
    max_new_tokens: Annotated[
        int | None, Option("N", "The most tokens in a turn.", "256, or the endpoint's", least=1)
    ] = None
    chat_template: Annotated[
        str | None, Option("NAME|FILE", "compact, qwen2.5 or a Jinja file.", "the model's")
    ] = None
    thinking: Annotated[Thinking, Option("NAME", "The template's enable_thinking.")] = "auto"
    precision: Annotated[Precision, Option("NAME", "Of the weights.")] = "auto"
    model: Annotated[str | None, Option("NAME", "The endpoint's model.")] = None
    request_option: Annotated[
        dict[str, Any],
        Option(
            "KEY=JSON", "Goes into the agent's requests.", convert=_request_options, repeats=True
        ),
    ] = field(default_factory=dict)
    judge_url: Annotated[str | None, Option("URL", "An endpoint that reads the replies.")] = None
    judge_model: Annotated[str | None, Option("NAME", "The model to ask there.")] = None
    timeout: Annotated[
        float, Option("SECONDS", "For each request, or a command's next move.", above=0)
    ] = 120
