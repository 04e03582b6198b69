"""Makes the agent that `--agent` or `--agent-command` names."""

import os
import shlex
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from perturb.pipeline.evaluate.settings import EvaluateSettings
from perturb.pipeline.live.episode import Agent
from perturb.pipeline.live.evaluation import Kind
from perturb.pipeline.live.replay.scripted import Oracle as ReplayOracle
from perturb.pipeline.live.replay.scripted import blind
from perturb.pipeline.models.local.loading import require_train_extra
from perturb.pipeline.options import flag
from perturb.pipeline.sandbox.scripted import Blind, Oracle
from perturb.pipeline.storage import Location
from perturb.schemas.errors import UsageError, require_extra

SCRIPTED = ("oracle", "blind")
_MAX_NEW_TOKENS = 256
_OF_A_MODEL = (
    "model",
    "request_option",
    "max_new_tokens",
    "chat_template",
    "thinking",
    "precision",
)


@contextmanager
def open_agent(
    agent: Agent | Location | None, settings: EvaluateSettings, kind: Kind
) -> Iterator[tuple[Any, str]]:
    """The agent, and a label with no path or address. A dataset's scripted agent is its name."""
    if agent is None:
        with _open_command(settings) as opened:
            yield opened
        return
    if not isinstance(agent, str | os.PathLike):
        yield agent, type(agent).__name__
        return
    name = os.fspath(agent)
    is_endpoint = name.startswith(("http://", "https://"))
    if settings.model and not is_endpoint:
        raise UsageError("--model names an endpoint's model; give a local one as --agent")
    if settings.request_option and not is_endpoint:
        raise UsageError("--request-option applies only to an endpoint")
    is_local = not is_endpoint and name not in SCRIPTED
    if (settings.chat_template or settings.thinking != "auto") and not is_local:
        given = "--chat-template" if settings.chat_template else "--thinking"
        raise UsageError(f"{given} applies only to a local model")
    if name in SCRIPTED and kind == "environment":
        raise UsageError(f"{name} knows nothing of your own tools; give a model or an endpoint")
    if name in SCRIPTED and kind != "sandbox":
        yield (name if kind == "dataset" else ReplayOracle() if name == "oracle" else blind), name
    elif name in SCRIPTED:
        yield (Oracle() if name == "oracle" else Blind(settings.size)), name
    elif is_endpoint:
        from perturb.pipeline.models.endpoint.agent import EndpointAgent

        # Trials show how an agent varies, so it samples as it does in use.
        options = ({"temperature": None} if settings.trials > 1 else {}) | settings.request_option
        limit = settings.max_new_tokens
        endpoint = EndpointAgent(name, settings.model, settings.timeout, limit, options)
        with closing(endpoint):
            yield endpoint, endpoint.label
    else:
        require_train_extra(f"the local model {name!r}")
        from perturb.pipeline.models.local.agent import LocalAgent

        template, limit = settings.chat_template, settings.max_new_tokens or _MAX_NEW_TOKENS
        local = LocalAgent(name, template, limit, settings.precision, settings.thinking)
        yield local, Path(name).resolve().name if Path(name).exists() else name


@contextmanager
def _open_command(settings: EvaluateSettings) -> Iterator[tuple[Any, str]]:
    for name in _OF_A_MODEL:
        if getattr(settings, name) != getattr(EvaluateSettings(), name):
            raise UsageError(f"{flag(name)} does not reach the model of an --agent-command")
    require_extra("mcp_types", "--agent-command", "mcp")
    from perturb.pipeline.mcp.agent import CommandAgent
    from perturb.pipeline.mcp.process import words_of

    words = words_of(settings.agent_command or "")
    with CommandAgent(words, settings.timeout).serving() as agent:
        yield agent, Path(next(filter(os.path.isfile, words[1:]), words[0])).name


def resumable_as(agent: Agent | Location | None, settings: EvaluateSettings) -> str:
    """What is the same only for the same agent. An object, or a model saved anew, never is."""
    if agent is None:  # for a command, the time limit decides verdicts too
        named = filter(os.path.isfile, shlex.split(settings.agent_command or ""))
        return repr([settings.timeout, *(Path(file).stat().st_mtime for file in named)])
    if not isinstance(agent, str | os.PathLike):
        return uuid.uuid4().hex
    files = sorted(Path(agent).iterdir()) if os.path.isdir(agent) else []  # noqa: PTH112
    return repr([os.fspath(agent), *(file.stat().st_mtime for file in files)])
