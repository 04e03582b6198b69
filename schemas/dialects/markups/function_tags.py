"""SWE-smith and OpenHands: `<function=name><parameter=key>` calls, answered in user turns."""

import re
from typing import Any

from msgspec.structs import replace

from perturb.schemas import jsontext
from perturb.schemas.dialects import literals
from perturb.schemas.dialects.base import Draft
from perturb.schemas.dialects.calls import read_call
from perturb.schemas.dialects.markups.prompts import between, lift_tools, prompt_has, without
from perturb.schemas.dialects.markups.tags import assistant_wrote, split_at_tags, unframed
from perturb.schemas.errors import RecordError, rejecting
from perturb.schemas.model import Message, ToolCall

CALL_OPENING = "<function="
_DEFINITION_OPENING = "---- BEGIN FUNCTION"
_CALL = re.compile(r"<function=([^<>\n]{1,200})>")
_ARGUMENT = re.compile(r"\s*+<parameter=([^<>\n]{1,200})>")
_CALL_END = re.compile(r"\s*+(?:</function>|\Z)")  # a stop sequence may have eaten the last tag
_RESULT_LABEL = re.compile(r"\A(?:OBSERVATION|EXECUTION RESULT of \[[^\]\n]*+\]):[ \n]?")
_HEADING = re.compile(r"---- BEGIN FUNCTION #\d+: (\S+) ----\n(?:Description: ?)?")
_FOOTING = re.compile(r"---- END FUNCTION #\d+ ----")
_PARAMETERS = re.compile(r"^(?:Parameters:|No parameters are required.*)$", re.MULTILINE)
_PARAMETER = re.compile(r"^ *+\(\d++\) (\S++) \(([^()\n]{1,80}), (required|optional)\): ?", re.M)
_ALLOWED = re.compile(r"\nAllowed values: \[(.*)\]")
_EXAMPLE_OPENING = "Here's a running example of how to perform a task"
_TASK_OPENING = re.compile(r"--- NEW TASK DESCRIPTION -++\n")
_TASK_END = re.compile(r"^-++ END OF NEW TASK DESCRIPTION -", re.MULTILINE)
_CUE = re.compile(
    r"following functions|following format|reasoning for the function call here|<function=", re.I
)


def matches(draft: Draft) -> bool:
    if prompt_has(draft, _DEFINITION_OPENING):
        return True
    # Without tools or a closed call, the tag is only something that the assistant talks about.
    return assistant_wrote(draft, CALL_OPENING) and (
        bool(draft.tools) or assistant_wrote(draft, "</function>")
    )


def lift(draft: Draft) -> None:
    lift_tools(draft, _extract_tools)
    messages: list[Message] = []
    for message in draft.messages:
        if message.role == "assistant" and not message.tool_calls:
            text, calls = split_at_tags(message.content, CALL_OPENING, read_tag, draft)
            message = replace(message, content=text, tool_calls=calls) if calls else message
        elif message.role == "user" and message.content.startswith(_EXAMPLE_OPENING):
            message = replace(message, content=_task(message.content, draft))
        elif message.role in ("user", "tool") and messages and _answers(message, messages[-1]):
            text = _RESULT_LABEL.sub("", message.content)
            message = replace(message, role="tool", content=text)
        messages.append(message)
    draft.messages = messages


def _task(text: str, draft: Draft) -> str:
    """OpenHands wraps the first request in a worked example of its call syntax."""
    if not (opening := _TASK_OPENING.search(text)):
        return text
    draft.repairs.add("syntax_example_dropped")
    closing = _TASK_END.search(text, opening.end())
    return text[opening.end() : closing.start() if closing else None].strip()


def _answers(message: Message, previous: Message) -> bool:
    """What follows a call is its result, labelled or not. Further results need the label."""
    return bool(
        previous.tool_calls or (previous.role == "tool" and _RESULT_LABEL.match(message.content))
    )


def read_tag(text: str, position: int, draft: Draft) -> tuple[list[ToolCall], int]:
    """The call that opens at `position`, and where it ends."""
    if not (opening := _CALL.match(text, position)):
        raise RecordError("bad_call", "a <function=...> tag has no name")
    name, position = opening[1].strip(), opening.end()
    declared = next((tool.properties for tool in draft.tools or () if tool.name == name), {})
    arguments: Any = {}
    if text.startswith("{", literals.skip_space(text, position)):  # Llama 3.1 puts JSON here
        with rejecting("bad_arguments", f"call to {name!r}"):
            arguments, position = literals.parse_at(text, position)
    while argument := _ARGUMENT.match(text, position):
        key, end = argument[1].strip(), text.find("</parameter>", argument.end())
        if end < 0 or key in arguments or "<parameter=" in text[argument.end() : end]:
            raise RecordError("bad_arguments", f"call to {name!r}: {key!r} is unclosed or repeated")
        arguments[key] = typed(unframed(text[argument.end() : end]), declared.get(key))
        position = end + len("</parameter>")
    if not (closing := _CALL_END.match(text, position)):
        raise RecordError("bad_call", f"call to {name!r} holds text outside its parameters")
    return [read_call({"name": name, "arguments": arguments}, draft.repairs)], closing.end()


def typed(text: str, schema: Any) -> Any:
    """Tags hold only text, so the definition says which values are numbers or lists."""
    kinds = schema.get("type") if isinstance(schema, dict) else None
    return text if not kinds or "string" in kinds else literals.value_or_text(text)


def _extract_tools(prompt: str) -> tuple[str, str] | None:
    definitions, blocks, end = [], [], 0
    while (start := prompt.find(_DEFINITION_OPENING, end)) >= 0:
        heading, footing = _HEADING.match(prompt, start), _FOOTING.search(prompt, start)
        if not heading or not footing:
            raise RecordError("bad_tools", "a function in the prompt lacks its name or its end")
        definitions.append(_definition(heading[1], prompt[heading.end() : footing.start()]))
        end = footing.end()
        blocks.append((start, end))
    if not definitions:
        return None
    for opening, closing in (("<function=example", "</function>"), ("<IMPORTANT>", "</IMPORTANT>")):
        found = between(prompt, opening, closing)
        blocks += [(first, last) for first, last in found if CALL_OPENING in prompt[first:last]]
    return jsontext.dumps(definitions), without(prompt, blocks, _CUE)


def _definition(name: str, text: str) -> dict[str, Any]:
    marks = list(_PARAMETERS.finditer(text))
    description, listing = (
        (text[: marks[-1].start()], text[marks[-1].end() :]) if marks else (text, "")
    )
    fields = _PARAMETER.split(listing)[1:]
    properties, required = {}, []
    for key, kind, need, about in zip(*[iter(fields)] * 4, strict=True):
        schema: dict[str, Any] = {"type": kind, "description": _ALLOWED.sub("", about).strip()}
        if allowed := _ALLOWED.search(about):
            schema["enum"] = [typed(value, schema) for value in allowed[1].split("`")[1::2]]
        properties[key] = schema
        if need == "required":
            required.append(key)
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"name": name, "description": description.strip(), "parameters": parameters}
