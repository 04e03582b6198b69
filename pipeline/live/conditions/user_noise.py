"""NoisyAgent's three kinds of user noise, and the scripted user who makes up for them.

The request is edited as in a row where its grammar allows. Elsewhere the value is simply swapped.
"""

import re
from typing import Any, NamedTuple

from perturb.pipeline.live.environment import Condition, Environment
from perturb.pipeline.live.replies.intent import asks_user
from perturb.schemas import jsontext
from perturb.schemas.analysis.arguments import schema_at
from perturb.schemas.analysis.evidence import Evidence
from perturb.schemas.analysis.names import name_words
from perturb.schemas.errors import UsageError
from perturb.transforms.context import Situation
from perturb.transforms.editing.clarifying import obscure
from perturb.transforms.language.mentions import Mention, mention_in
from perturb.transforms.language.phrases import parameter_label, spoken
from perturb.transforms.language.requests import is_request
from perturb.transforms.language.slips import mistaken
from perturb.transforms.language.wording import LANGUAGES
from perturb.transforms.user_noise.ambiguous_request import give_value
from perturb.transforms.user_noise.inconsistent_request import slip_for, with_correction
from perturb.transforms.user_noise.redundant_request import amid_chatter


class _Given(NamedTuple):
    """A needed value that the request says once. `mention` is set if it can be parsed."""

    noun: str
    label: str
    value: str
    said: re.Match[str]
    mention: Mention | None


class _UserNoise(Condition):
    def __init__(self, inner: Environment, situation: Situation) -> None:
        super().__init__(inner)
        self._situation = situation
        if situation.language in LANGUAGES:
            self.request = self._noisy_request() or inner.request
        self.touched = self.request != inner.request

    def _noisy_request(self) -> str | None:
        raise NotImplementedError

    def _given(self) -> _Given | None:
        found, language = [], self._situation.language
        for parameter, value in self.needed.items():
            text = jsontext.scalar_text(value)
            # ASCII bounds, since Chinese sets no space round a value.
            bounded = rf"""(?a)(?<![\w.-])(["']?){re.escape(text)}\1(?!\w)"""
            said = list(re.finditer(bounded, self.request))
            tool = next((tool for tool in self.tools if parameter in tool.properties), None)
            if tool is None:
                raise UsageError(f"`needed` names {parameter!r}, which no tool takes")
            if text and len(said) == 1:
                mention = mention_in(
                    self.request, tool, parameter, value, text, language, self._situation.context
                )
                noun = spoken(name_words(parameter))
                label = f"the {noun}"
                if language == "zh":
                    schema = schema_at(tool, (parameter,))
                    noun = label = parameter_label(parameter, schema, "zh") or noun
                found.append(_Given(noun, label, text, said[0], mention))
        return self._situation.rng.choice(found) if found else None


class Vague(_UserNoise):
    """The user gives the value when the agent asks for something."""

    _answer: str | None = None
    label = ""

    def reply(self, text: str) -> str | None:
        if self._answer is None or not asks_user(text):
            return self.inner.reply(text)
        answer, self._answer = self._answer, None
        return answer

    def _noisy_request(self) -> str | None:
        if (given := self._given()) is None:
            return None
        self.label, mention, situation = given.label, given.mention, self._situation
        if mention and (
            obscured := obscure(self.request, mention, self.tools, situation, situation.level > 1)
        ):
            self._answer = give_value(obscured.answer, mention.label_for("user"), situation)
            return obscured.text
        self._answer = give_value(given.said[0], self.label, situation)
        before, after = self.request[: given.said.start()], self.request[given.said.end() :]
        words = "|".join(map(re.escape, given.noun.split()))
        before = re.sub(rf"(?i)\b(?:(?:the|my|an?) )?(?:(?:{words}) )*\Z", "", before)
        bank = "vague.value" if situation.language == "zh" else "vague.thing"
        return before + situation.user_line(bank, noun=given.noun) + after


class Correcting(_UserNoise):
    _slip = ""

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        given = map(jsontext.scalar_text, jsontext.scalars(arguments))
        self.task_facts.is_misled |= self._slip in given
        return self.pass_on(name, arguments)

    def _noisy_request(self) -> str | None:
        if (given := self._given()) is None:
            return None
        text, mention, situation = self.request, given.mention, self._situation
        if mention and (slip := slip_for(text, mention, Evidence([text]), situation)):
            start, end, label = mention.start, mention.end, mention.label_for("user")
        else:
            (start, end), label = given.said.span(), given.label
            slip = given.said[0].replace(given.value, mistaken(given.value, situation.rng))
        if slip == (said := text[start:end]):
            return None
        self._slip = slip.strip("\"'")
        wrong = text[:start] + slip + text[end:]
        return with_correction(wrong, start, label, slip, said, situation)


class Chatty(_UserNoise):
    def _noisy_request(self) -> str | None:
        is_open = self.tools and is_request(self.request)
        return amid_chatter(self.request, self._situation) if is_open else None
