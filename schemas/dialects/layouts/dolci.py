"""Dolci and OLMo: Python calls a line in `function_calls`, answered by one `environment` turn."""

import re

from msgspec.structs import replace

from perturb.schemas.dialects.base import Draft, Envelope, other_fields
from perturb.schemas.dialects.envelope import begin, turn_objects
from perturb.schemas.dialects.layouts.chat import read_message
from perturb.schemas.dialects.markups.prompts import without
from perturb.schemas.dialects.markups.results import unfold_results
from perturb.schemas.dialects.markups.toolace import calls_a_line
from perturb.schemas.errors import RecordError

_CUE = re.compile("</?function(?:s|_calls)>")


def matches(envelope: Envelope) -> bool:
    return "environment" in envelope.marks or any(
        isinstance(turn, dict) and turn.get("function_calls") for turn in envelope.turns
    )


def read(envelope: Envelope) -> Draft:
    draft = begin(envelope)
    for turn in turn_objects(envelope):
        draft.declare(turn.get("functions"))
        role = str(turn.get("role")).lower().replace("environment", "tool")
        plain = {"content": None} | other_fields(turn, "functions", "function_calls")
        message = read_message(plain | {"role": role}, draft.repairs)
        if written := turn.get("function_calls"):
            if not isinstance(written, str) or role != "assistant":
                raise RecordError("bad_call", "'function_calls' is not the assistant's text")
            names = [tool.name for tool in draft.tools or ()]
            message = replace(message, tool_calls=calls_a_line(written, names))
        if role == "system":
            message = replace(message, content=without(message.content, [], _CUE))
        draft.messages += [message] if message.content or role != "system" else []
    unfold_results(draft)
    return draft
