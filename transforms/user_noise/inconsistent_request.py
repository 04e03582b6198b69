"""The user gives a wrong value and corrects it, and the agent uses the last."""

import re

from perturb.schemas.analysis.evidence import Evidence, evidence, mentions
from perturb.schemas.analysis.purpose import is_known_write, purpose
from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.claims import Claims
from perturb.schemas.model import Message, Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.clarifying import acknowledged, read_back
from perturb.transforms.editing.messages import edit_message, splice
from perturb.transforms.editing.speech import NO_WORDING, why_speechless
from perturb.transforms.language.lexicon import words_said
from perturb.transforms.language.mentions import Mention, find_mentions
from perturb.transforms.language.requests import append_sentences, chatter
from perturb.transforms.language.slips import wrong_value_for
from perturb.transforms.language.wording import LANGUAGES

_LINE = re.compile(r"[^\n]*(?:\n+ *(?:[-*•]|\d+\.) [^\n]*)*")
_SENTENCE_END = re.compile(r"(?<!\b[A-Z][a-z])(?<!\b[A-Z])[.!?](?= [A-Z])|[。！？]")


class InconsistentRequest(BuiltInTransform, frozen=True):
    """Level 1 names both values, 2 only the new one, and 3 adds small talk to a later turn.

    The correction comes a turn later where the dialogue has one before the call, or where the agent
    has cause to read the value back. The agent then acknowledges it.
    """

    name = "inconsistent_request"
    family = "user_noise"
    summary = "The user gives one value and later corrects it; the agent uses the last."

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        if situation.language not in LANGUAGES:
            return Skip(NO_WORDING)
        given = find_mentions(trajectory, situation.context)
        situation.rng.shuffle(given)
        given.sort(key=lambda mention: mention.is_direct)
        for mention in given:
            turn = mention.turn if mention.is_direct else _next_user_turn(trajectory, mention)
            text = trajectory.messages[mention.turn].content
            slip = slip_for(text, mention, evidence(trajectory), situation)
            if turn is None or slip is None:
                continue
            text = text[: mention.start] + slip + text[mention.end :]
            row = edit_message(trajectory, mention.turn, content=text)
            may_read_back = turn == mention.turn and _is_worth_reading_back(row, mention)
            if may_read_back and situation.rng.random() < 0.85:
                exchange = [read_back(row, mention, slip, situation), Message("user")]
                row, turn = splice(row, turn + 1, turn + 1, exchange), turn + 2
            said, text = mention.surface, row.messages[turn].content
            start = mention.start if turn == mention.turn else len(text.partition("\n")[0])
            # Of several values for one parameter, only the old one says which is replaced.
            values = {
                repr(s.call.arguments.get(mention.parameter, mention.value)) for s in row.steps
            }
            label = mention.label_for("user") if len(values) == 1 else None
            text = with_correction(text, start, label, slip, said, situation)
            row = edit_message(row, turn, content=text)
            if turn > mention.turn:
                row = acknowledged(row, turn, mention, slip, situation)
            claims = Claims(fault="corrected", parameter=mention.parameter, slip=slip, said=said)
            return self._label(row, claims, turn)
        return Skip("no value that only the user gives has a plausible slip")


def slip_for(text: str, mention: Mention, seen: Evidence, situation: Situation) -> str | None:
    """A wrong value that could stand in the mention's place."""
    decoy = wrong_value_for(mention, situation.language, seen, situation.rng)
    return decoy if decoy and _can_swap(text, mention, decoy) else None


def with_correction(
    text: str, start: int, label: str | None, slip: str, said: str, situation: Situation
) -> str:
    """Corrects `slip` straight after the sentence at `start`, or after the list that holds it."""
    bank = "user.correct.explicit" if situation.level == 1 or not label else "user.correct.hint"
    line = situation.user_line(bank, label=label, old=slip, new=said)
    aside = chatter(int(situation.level == 3 and slip not in text), situation)
    lines = [situation.context.reword("user", line, [slip, said]), *aside]
    return append_sentences(text, _end_of_request(text, start), lines, situation.language)


def _is_worth_reading_back(row: Trajectory, mention: Mention) -> bool:
    """A good agent confirms before a write that is not yet confirmed, and at no other time."""
    is_write = is_known_write(mention.tool) and not purpose(mention.tool).reads
    is_confirmed = pattern("assent").match(row.messages[mention.turn].content)
    return is_write and not is_confirmed and not why_speechless(row)


def _next_user_turn(trajectory: Trajectory, mention: Mention) -> int | None:
    """The user's next turn, if nothing up to it builds on the true value."""
    reply, turn = trajectory.messages[mention.turn + 1 : mention.turn + 3]
    if reply.tool_calls or (reply.role, turn.role) != ("assistant", "user"):
        return None
    if any(label.position == mention.turn + 2 for label in trajectory.perturbations):
        return None
    said = f"{reply.text} {turn.content}"
    # "Thank you, Mia" builds on the id mia_li_3668, and any figure may have been worked out.
    parts = re.findall(r"[^\W_]{3,}|\d+", mention.surface)
    has_figures = mention.form != "name" and re.search(r"\d\d", reply.content)
    return None if has_figures or any(mentions(said, part) for part in parts) else mention.turn + 2


def _can_swap(text: str, mention: Mention, decoy: str) -> bool:
    """False where the words round the value belong to it: "Paris, France", "an economy seat"."""
    is_glossed = re.match(r", [A-Z][A-Za-z]| \(| [A-Z][a-z]", text[mention.end :])
    has_article = re.search(r"\ban? \Z", text[: mention.start])
    vowels = "aeiouAEIOU8"
    starts_alike = (decoy[0] in vowels) == (mention.surface[0] in vowels)
    sounds_alike = starts_alike and decoy[:2] not in ("11", "18")
    is_dated = mention.form == "date" and re.search(r"day,? (the )?\Z", text[: mention.start])
    is_bracketed = text[: mention.start].endswith("(")
    own, rest = words_said([mention.surface]), text[: mention.start] + text[mention.end :]
    if mention.form == "text" and own and own <= words_said([rest]):
        return False  # "lock any that aren't locked"
    if mention.kind == "place" and text[: mention.start].endswith("the "):
        return False
    return not (is_glossed or is_dated or is_bracketed) and (not has_article or sounds_alike)


def _end_of_request(text: str, start: int) -> int:
    """Where the sentence at `start` ends, or else its line with the list that follows."""
    line = _LINE.match(text, start)
    end = len(text[: line.end() if line else None].rstrip())
    sentence = _SENTENCE_END.search(text, start, end)
    is_plain = (
        sentence and "\n" not in text[start:end] and text.count('"', 0, sentence.end()) % 2 == 0
    )
    return sentence.end() if sentence and is_plain else end
