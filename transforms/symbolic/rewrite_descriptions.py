"""Documentation is reworded or padded, and keeps its meaning."""

import re
from random import Random

from msgspec.structs import replace

from perturb.schemas.analysis.evidence import value_tokens
from perturb.schemas.analysis.habits import language_of
from perturb.schemas.claims import Claims
from perturb.schemas.model import Tool, Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Context, Situation
from perturb.transforms.editing.renaming import edit_documentation
from perturb.transforms.language.paraphrase import closed, paraphrased, reworded_description
from perturb.transforms.language.wording import LANGUAGES, join_sentences

_NOUN_PHRASE = re.compile(r"The (?!.* (?:is|are|must|can|should|will|has) )[^.]*\.?")


class RewriteDescriptions(BuiltInTransform, frozen=True):
    """Level 1 rewords a tool's description, 2 its parameters' too, and 3 adds usage notes."""

    name = "rewrite_descriptions"
    family = "symbolic"
    summary = "Documentation is reworded or padded, with its meaning kept."
    may_follow_refusal = True

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        seed = situation.rng.getrandbits(64)
        tools = tuple(self._rewrite(tool, seed, situation.context) for tool in trajectory.tools)
        changed = [new.name for old, new in zip(trajectory.tools, tools, strict=True) if old != new]
        if not any(step.call.name in changed for step in trajectory.steps):
            return Skip("no called tool has a description that can be reworded")
        return self._label(replace(trajectory, tools=tools), Claims(tools=changed))

    def _rewrite(self, tool: Tool, seed: int, context: Context) -> Tool:
        language, wording = language_of(tool.description), context.wording
        if context.is_protected(tool) or not tool.description.strip() or language not in LANGUAGES:
            return tool
        # Tools that shared a description still do, so that neither seems the better one.
        rng = Random(f"{seed} {tool.description}")

        def described(old: str) -> str:
            text = reworded_description(tool, wording, rng)
            text = context.reword("description", text, value_tokens(old))
            if self.level < 3 or not tool.properties:
                return text
            required = ", ".join(f"`{name}`" for name in tool.required) or None
            # One author wrote the notes of all the tools.
            notes = wording.line("doc.padding", language, Random(seed), required=required)
            return join_sentences([closed(text, language), notes], language)

        def parameter(old: str) -> str:
            text = old if self.level == 1 else paraphrased(old, rng)
            if self.level == 1 or text != old or not _NOUN_PHRASE.fullmatch(old):
                return text
            return wording.line("doc.parameter", "en", Random(seed), text="t" + old[1:])

        return edit_documentation(tool, described, parameter)
