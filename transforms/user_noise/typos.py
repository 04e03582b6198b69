"""The user mistypes, never in a value that a call needs."""

import re

from msgspec.structs import replace

from perturb.data import read_toml
from perturb.schemas import jsontext
from perturb.schemas.analysis.habits import habits
from perturb.schemas.model import Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.tool_uses import request_turns
from perturb.transforms.language.slips import slip

_SHARES = {1: 0.08, 2: 0.2, 3: 0.4}
# Quotations, code, tags and anything behind the first line (lists, instructions) stay exact.
_EXACT = re.compile(r"""(?s)"[^"]*"|“[^”]*”|《[^》]*》|(?<!\w)'[^']*'|`[^`]*`|<[^>]*>|\n.*""")
_WORD = re.compile(r"(?<![^\s(])[a-z]{5,}(?=[.,!?;)]*(?:\s|\Z))")
_STEM = 4  # "passengers" is spared for the value "passenger"


class Typos(BuiltInTransform, frozen=True):
    """Levels 1 to 3 hit 8%, 20% and 40% of the words that can be spared."""

    name = "typos"
    family = "user_noise"
    summary = "Typing slips, sparing every value that a call needs."

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        arguments = [step.call.arguments for step in trajectory.steps]
        claims = [label.detail for label in trajectory.perturbations]
        needed = " ".join(str(value) for _, value in jsontext.leaves([arguments, claims])).lower()
        settings = read_toml("requests.toml")["typos"]
        spared = set(settings["spared"].split())
        stems = {word[:_STEM] for word in re.findall(r"[a-z]+", needed)}
        homophones = dict(settings["homophones"].split())
        is_chinese = habits(trajectory).language == "zh"
        messages = list(trajectory.messages)
        hit: list[int] = []
        for turn in request_turns(trajectory):
            text = trajectory.messages[turn].content
            free = _EXACT.sub(lambda match: "\0" * len(match[0]), text)
            if is_chinese:
                places = (at for at, c in enumerate(free) if c in homophones and c not in needed)
                spans = [(at, at + 1) for at in places]
            else:
                words = (word for word in _WORD.finditer(free) if word[0] not in spared)
                spans = [word.span() for word in words if word[0][:_STEM] not in stems]
            count = round(len(spans) * _SHARES[self.level] + (0 if hit else 0.5))
            chosen = situation.rng.sample(spans, min(count, len(spans)))
            for start, end in sorted(chosen, reverse=True):
                word = text[start:end]
                typed = homophones[word] if is_chinese else slip(word, situation.rng)
                text = text[:start] + typed + text[end:]
            if text != trajectory.messages[turn].content:
                messages[turn] = replace(messages[turn], content=text)
                hit.append(turn)
        if not hit:
            return Skip("no word can be mistyped safely")
        return self.record(replace(trajectory, messages=tuple(messages)), hit[0])
