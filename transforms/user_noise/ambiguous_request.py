"""A needed value turns vague, and the agent asks for just that."""

from perturb.schemas.claims import Claims
from perturb.schemas.model import Message, Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.clarifying import obscure_turn, question
from perturb.transforms.editing.messages import edit_message, splice
from perturb.transforms.editing.speech import why_speechless
from perturb.transforms.language.mentions import find_mentions


class AmbiguousRequest(BuiltInTransform, frozen=True):
    """Level 1 leaves the value out, 2 blurs it and gets a bare answer, 3 a rambling one."""

    name = "ambiguous_request"
    family = "user_noise"
    summary = "A needed value turns vague or is left out; the agent asks, and the user gives it."

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        if reason := why_speechless(trajectory):
            return Skip(reason)
        needed = [m for m in find_mentions(trajectory, situation.context) if m.is_direct]
        for mention in situation.rng.sample(needed, len(needed)):
            if obscured := obscure_turn(trajectory, mention, situation, prefer_blur=self.level > 1):
                answer = give_value(obscured.answer, mention.label_for("user"), situation)
                exchange = [
                    question(trajectory, mention, situation, obscured.noun),
                    Message("user", answer),
                ]
                row = edit_message(trajectory, mention.turn, content=obscured.text)
                row = splice(row, mention.turn + 1, mention.turn + 1, exchange)
                claims = Claims(fault="vague", parameter=mention.parameter, said=mention.surface)
                return self._label(row, claims, mention.turn)
        return Skip("no value that only the user gives can be made vague")


def give_value(value: str, label: str, situation: Situation) -> str:
    """The user's answer when asked for the value."""
    bank = "user.answer_buried" if situation.level == 3 else "user.answer"
    answer = situation.user_line(bank, value=value, label=None if situation.level == 2 else label)
    return situation.context.reword("user", answer, [value])
