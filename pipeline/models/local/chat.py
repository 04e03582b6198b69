"""Finds or mends a tokenizer's chat template, until it shows tools, calls and results."""

import re
from importlib.resources import files
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from perturb.data import ROOT
from perturb.pipeline.options import Thinking
from perturb.schemas.errors import PerturbError, UsageError
from perturb.schemas.model import Message, Tool, ToolCall, Trajectory
from perturb.schemas.rows import message_dict, tool_dict

OFFER = "--chat-template compact works with any model, and qwen2.5 with ChatML ones"
_COMPACT_MARK = "{#- perturb compact 1"
_CALLS = tuple(ToolCall(f"probecal{n}", f"probe_call_{n}", {"key": "probe_value"}) for n in (1, 2))
_SCHEMA = {"type": "object", "properties": {"probe_key": {"type": "string", "description": "A."}}}
_SAMPLE = Trajectory(
    (
        Message("user", "Hello"),
        Message("assistant", tool_calls=_CALLS[:1]),
        Message("tool", "probe_result", tool_call_id="probecal1", name="probe_call_1"),
        Message("assistant", "probe_reply"),
        Message("user", "And now?"),
    ),
    (Tool("probe_tool", "probe_description", _SCHEMA),),
)
_MARKS = {
    "tools": ("probe_tool", "probe_description", "probe_key"),
    "calls": ("probe_call_1", "probe_value"),
    "results": ("probe_result",),
}
_PREFACE = re.compile(r"(?s)\{#- perturb: .*?\{#- perturb: end -#\}\n")
# DeepSeek's first templates garble calls, and LFM2's drop them. Later ones have the same tokens.
_SUCCESSORS = {
    "deepseekv3": "deepseekv3_v2_training",
    "deepseekv3_v3": "deepseekv3_v4_training",
    "lfm2": "lfm2_v2",
    "lfm2_v3": "lfm2_2_5_v4",
}


class Unrenderable(PerturbError):
    """The template cannot show one dialogue as it is."""


class Chat:
    """`template` is `compact`, `qwen2.5` or a Jinja file; None keeps the tokenizer's own."""

    def __init__(self, tokenizer: Any, template: str | None = None) -> None:
        self.tokenizer = tokenizer
        if template is not None:
            tokenizer.chat_template = read_template(template, tokenizer)
        if not tokenizer.chat_template:
            raise UsageError(f"the model has no chat template; {OFFER}")
        if self._lost() or not self._turn_ends() or not self.keeps_calls():
            tokenizer.chat_template = training_variant(tokenizer) or tokenizer.chat_template
        if self._lost() == ["tools"]:
            tokenizer.chat_template = bundled("tools_in_prompt") + tokenizer.get_chat_template()
        try:
            self.sample = self.render(_SAMPLE, 4)
        except Unrenderable as error:
            raise UsageError(f"{error}; {OFFER}") from None
        if lost := self._lost():
            raise UsageError(f"the chat template drops {' and '.join(lost)}; {OFFER}")
        ends = self._turn_ends()
        if ends and tokenizer.eos_token_id not in ends:
            # A base model's end-of-text token does not end a turn, and a server waits for it.
            tokenizer.eos_token = tokenizer.convert_ids_to_tokens(ends[0])
        self.stop_ids = frozenset({*ends, tokenizer.eos_token_id} - {None})
        thoughtful = (_SAMPLE.messages[0], Message("assistant", "Hi", reasoning="probe_thought"))
        self.shows_reasoning = "probe_thought" in self._probe(replace(_SAMPLE, messages=thoughtful))
        parallel = (_SAMPLE.messages[0], Message("assistant", tool_calls=_CALLS))
        self.takes_parallel_calls = _CALLS[1].name in self._probe(
            replace(_SAMPLE, messages=parallel)
        )
        # Gemma 4 moves such text behind the result, and then prompts for no further turn.
        first, call, *rest = _SAMPLE.messages
        talkative = replace(_SAMPLE, messages=(first, replace(call, content="probe_text"), *rest))
        shown = self._probe(talkative, 3, True)
        self.moves_text_beside_calls = shown.find("probe_text") > shown.find("probe_result") >= 0

    @property
    def is_compact(self) -> bool:
        return str(self.tokenizer.chat_template).startswith(_COMPACT_MARK)

    def render(
        self, dialogue: Trajectory, end: int | None = None, prompt: bool = False, **switches: bool
    ) -> str:
        """The messages before `end`. With `prompt`, also the opening of the agent's next turn."""
        messages = list(map(_for_template, dialogue.messages[:end]))
        tools = [tool_dict(tool) for tool in dialogue.tools] or None
        try:
            return str(
                self.tokenizer.apply_chat_template(
                    messages, tools=tools, tokenize=False, add_generation_prompt=prompt, **switches
                )
            )
        except Exception as error:  # a template is a program, and may raise anything
            reason = str(error).partition("\n")[0][:200]
            raise Unrenderable(f"the chat template fails: {reason}") from None

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def fitted(self, dialogue: Trajectory) -> Trajectory:
        """Where a turn holds only one call, parallel calls are made one after the other.

        Text beside a call is left out if the template would move it.
        """
        if self.moves_text_beside_calls:
            silent = (replace(m, content="") if m.tool_calls else m for m in dialogue.messages)
            dialogue = replace(dialogue, messages=tuple(silent))
        if self.takes_parallel_calls or all(len(m.tool_calls) < 2 for m in dialogue.messages):
            return dialogue
        results = {m.tool_call_id: m for m in dialogue.messages if m.role == "tool"}
        messages: list[Message] = []
        for message in (m for m in dialogue.messages if m.role != "tool"):
            messages += [] if message.tool_calls else [message]
            for number, call in enumerate(message.tool_calls):
                turn = Message("assistant", weight=message.weight) if number else message
                messages.append(replace(turn, tool_calls=(call,)))
                if call.id not in results:
                    break
                messages.append(results[call.id])
        return Trajectory(tuple(messages), dialogue.tools)

    def think_by_default(self, thinking: Thinking) -> None:
        """The saved template carries the choice, so that a server prompts as training did."""
        template = self.tokenizer.chat_template
        if thinking != "auto" and isinstance(template, str) and "enable_thinking" in template:
            on, off = (bundled("thinking").replace("DEFAULT", word) for word in ("true", "false"))
            bare = template.replace(on, "").replace(off, "")
            self.tokenizer.chat_template = (on if thinking == "on" else off) + bare

    def keeps_calls(self) -> bool:
        """Whether a call is shown as it was written, once its result has come."""
        return self._probe(_SAMPLE, 3, True).startswith(self._probe(_SAMPLE, 2).rstrip())

    def after_turn(self, dialogue: Trajectory, turn: int) -> list[int]:
        """The next prompt's tokens from the end of the agent's `turn`."""
        if dialogue.messages[turn].tool_calls:
            through = self.render(dialogue, turn + 1).rstrip()
            return self.encode(self.render(dialogue, prompt=True)[len(through) :])
        # Once the user has answered, a reply and the thoughts before it may be shown otherwise.
        messages = (*dialogue.messages[:turn], _SAMPLE.messages[3], *dialogue.messages[turn + 1 :])
        text = self.render(Trajectory(messages, dialogue.tools), prompt=True)
        tokens = self.encode(text.rpartition(_SAMPLE.messages[3].content)[2])
        added = self.tokenizer.added_tokens_decoder
        return tokens[next((at + 1 for at, token in enumerate(tokens) if token in added), 0) :]

    def _probe(self, dialogue: Trajectory, end: int | None = None, prompt: bool = False) -> str:
        try:
            return self.render(dialogue, end, prompt)
        except Unrenderable:
            return ""

    def _lost(self) -> list[str]:
        text = self._probe(_SAMPLE, 4)
        return [what for what, marks in _MARKS.items() if not all(m in text for m in marks)]

    def _turn_ends(self) -> list[int]:
        """The tokens that end a reply and a call, or none if a reply has no end of its own."""
        added = self.tokenizer.added_tokens_decoder
        last = [self.encode(self._probe(_SAMPLE, end).rstrip())[-1:] for end in (4, 2)]
        ends = [token for tokens in last for token in tokens if token in added]
        return ends if last[0] == ends[:1] else []


def _for_template(message: Message) -> dict[str, Any]:
    """gpt-oss calls reasoning `thinking`, and beside a call takes that or text, but not both."""
    thought = "" if message.content and message.tool_calls else message.reasoning
    return message_dict(message) | ({"thinking": thought} if message.reasoning else {})


def read_template(name: str, tokenizer: Any) -> str:
    if name == "compact":
        if not tokenizer.eos_token:
            raise UsageError("the compact template needs a tokenizer with an end-of-text token")
        return bundled("compact")
    if name == "qwen2.5":
        if "<|im_end|>" not in tokenizer.get_vocab():
            raise UsageError("this tokenizer has no ChatML tokens; use --chat-template compact")
        return _from_trl("qwen2_5")
    try:
        return Path(name).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", error)
        raise UsageError(
            f"--chat-template takes compact, qwen2.5 or a file; cannot read {name}: {reason}"
        ) from None


def bundled(name: str) -> str:
    return (ROOT / "templates" / "chat" / f"{name}.jinja").read_text(encoding="utf-8")


def without_prefaces(template: str) -> str:
    """TRL knows a template only by its exact text."""
    return _PREFACE.sub("", template)


def training_variant(tokenizer: Any) -> str | None:
    """TRL's mended version of the tokenizer's template, if it has one."""
    from trl.chat_template_utils import get_training_chat_template

    for old, new in _SUCCESSORS.items():
        if tokenizer.get_chat_template().strip() == _from_trl(old).strip():
            return _from_trl(new)
    try:
        variant: str | None = get_training_chat_template(tokenizer)
    except ValueError:
        return None
    return variant


def _from_trl(name: str) -> str:
    return (files("trl") / "chat_templates" / f"{name}.jinja").read_text(encoding="utf-8")
