"""ShareGPT turns with Hermes tags, for trainers whose chat template knows nothing of tools."""

from typing import Any

from perturb.data import ROOT
from perturb.schemas.dialects.literals import spaced_json
from perturb.schemas.dialects.markups.results import unwrapped
from perturb.schemas.dialects.writers.base import (
    Loss,
    Results,
    UnfitError,
    assistant_text,
    call_object,
    turns,
)
from perturb.schemas.model import Message, Trajectory
from perturb.schemas.rows import tool_dict

# Every sentence names a tag, which is how the reader knows to take it out again.
_TOOL_PROMPT = (ROOT / "templates" / "hermes_tools.txt").read_text("utf-8").rstrip()


def write_hermes(trajectory: Trajectory, losses: set[Loss]) -> dict[str, Any]:
    written = [_turn(turn, trajectory, losses) for turn in turns(trajectory.messages, losses)]
    if trajectory.tools:
        listed = "\n".join(spaced_json(tool_dict(tool)) for tool in trajectory.tools)
        prompt = _TOOL_PROMPT.format(tools=listed)
        if written[0]["from"] == "system":
            written[0]["value"] += f"\n\n{prompt}"
        else:
            written.insert(0, {"from": "system", "value": prompt})
    return {"conversations": written}


def _turn(turn: Message | Results, trajectory: Trajectory, losses: set[Loss]) -> dict[str, Any]:
    if isinstance(turn, list):
        bodies = (_result(call.name, text, trajectory) for call, text in turn)
        return {"from": "tool", "value": "\n".join(_tagged("tool_response", b) for b in bodies)}
    if turn.role != "assistant":
        if turn.content.lstrip().startswith("<tool_response>"):
            raise UnfitError("a user turn would pass for a tool's result")
        return {"from": "human" if turn.role == "user" else "system", "value": turn.content}
    calls = "\n".join(_tagged("tool_call", spaced_json(call_object(c))) for c in turn.tool_calls)
    written = {"from": "gpt", "value": assistant_text(turn, calls, losses)}
    return written if turn.weight is None else {**written, "weight": turn.weight}


def _result(name: str, text: str, trajectory: Trajectory) -> str:
    """The result as it is, or inside Hermes's wrapper where bare it would be misread."""
    if "</tool_response>" not in text and unwrapped(text, trajectory.tools_by_name).name is None:
        return text
    return spaced_json({"name": name, "content": text}).replace("</", "<\\/")


def _tagged(tag: str, body: str) -> str:
    return f"<{tag}>\n{body}\n</{tag}>"
