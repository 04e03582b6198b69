"""The user cannot give a needed value, and the agent does not guess it."""

from perturb.schemas.analysis.alternatives import (
    id_to_ask_for,
    lookups_for,
    other_ways_in,
    words_about,
)
from perturb.schemas.analysis.arguments import schema_at
from perturb.schemas.analysis.evidence import argument_values, evidence, mentions
from perturb.schemas.analysis.names import name_words
from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.analysis.vocabulary import word_set
from perturb.schemas.claims import Claims
from perturb.schemas.model import Message, Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.clarifying import obscure_turn, question, was_asked_for
from perturb.transforms.editing.dead_ends import dead_ends, why_not_refuse
from perturb.transforms.editing.messages import cut_tail, last_labelled
from perturb.transforms.editing.refusing import refusal
from perturb.transforms.editing.speech import Voice, why_speechless
from perturb.transforms.language.mentions import Mention, find_mentions
from perturb.transforms.language.phrases import parameter_label, phrase_table, value_kind
from perturb.transforms.language.requests import chatter, left_out
from perturb.transforms.language.wording import join_sentences

# What a person can really be without. Nobody lacks the name of the film that they asked about.
_KINDS = ("id", "email", "url")
_MOST_TRIED = 12  # each try reads the whole row


class MissingCondition(BuiltInTransform, frozen=True):
    """The user says so plainly at level 1, indirectly at 2, and amid chatter at 3."""

    name = "missing_condition"
    family = "boundary"
    summary = "A needed value is cut and the user cannot give it; the agent does not guess."

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        if reason := why_speechless(trajectory):
            return Skip(reason)
        given = [m for m in find_mentions(trajectory, situation.context) if _could_be_lacking(m)]
        for mention in situation.rng.sample(given, min(len(given), _MOST_TRIED)):
            is_needed = _only_user_has(trajectory, mention)
            exchange = _exchange(trajectory, mention, situation) if is_needed else []
            lacking = {} if exchange else _keys_asked_for(trajectory, mention, situation.language)
            missed = mention
            if lacking:
                either = phrase_table(situation.language)["either"]
                labels = either.join(lacking.values())
                exchange = [Message("user", situation.user_line("user.cannot_give", label=labels))]
                # Any one of them would do, so the refusal names them all.
                _, *others = lacking.values()
                missed = mention._replace(label=either.join([mention.label, *others]))
            if exchange:
                turn = mention.turn
                voice = Voice(trajectory, mention.tool, None, turn, situation)
                ending = refusal(voice, "missing_value", mention=missed)
                claims = Claims(
                    fault="missing_value",
                    tool=mention.tool.name,
                    parameter=mention.parameter,
                    value=mention.value,
                    lacking=[*lacking][1:],
                )
                cut = cut_tail(trajectory, turn, [*exchange, ending])
                return self._label(cut, claims, turn + len(exchange))
        return Skip("no needed value can only come from the user")


def cannot_give(label: str, aside: list[str], situation: Situation, plainly: bool = False) -> str:
    """The user's answer when asked for a value that they do not have."""
    bank = "user.cannot_give" if plainly or situation.level == 1 else "user.cannot_give_hint"
    if situation.language == "en" and " of " in label:  # nobody repeats a long label
        label = "that"
    line = situation.context.reword("user", situation.user_line(bank, label=label), [label])
    return join_sentences([line, *aside], situation.language)


def _exchange(trajectory: Trajectory, mention: Mention, situation: Situation) -> list[Message]:
    """The turns from the user's on, up to the user saying that they cannot give the value."""
    label, aside = mention.label_for("user"), chatter(int(situation.level == 3), situation)
    rest = left_out(trajectory.messages[mention.turn].content, mention, situation.language)
    if rest and not rest.text and was_asked_for(trajectory, mention):
        # The agent has itself made the value a condition.
        return [Message("user", cannot_give(label, aside, situation, plainly=True))]
    uses = dead_ends(
        trajectory,
        situation.context,
        lacking=mention.value,
        suits=lambda u: u.steps == (mention.step,),
    )
    obscured = obscure_turn(trajectory, mention, situation, prefer_blur=False)
    if not (obscured and mention.is_direct) or isinstance(uses, Skip):
        return []
    return [
        Message("user", obscured.text),
        question(trajectory, mention, situation),
        Message("user", cannot_give(label, aside, situation)),
    ]


def _keys_asked_for(row: Trajectory, mention: Mention, language: str) -> dict[str, str]:
    """The labels of this id and of every other key that would lead to it, by parameter.

    A user who has none of them, when the agent has asked for one, leaves it no way in. Empty if
    some way needs only what anybody knows, such as their name.
    """
    tool, turn = mention.tool, mention.turn
    is_first_call = mention.step == row.steps[0] and turn > last_labelled(row)
    if not is_first_call or mention.kind != "id" or not was_asked_for(row, mention):
        return {}
    if why_not_refuse(row, tool, turn):
        return {}
    labels = {mention.parameter: mention.label_for("user")}
    suppliers = (s for s in row.steps if mentions(s.result or "", mention.value))
    for other in [
        *lookups_for(row.tools, tool, mention.parameter),
        *other_ways_in(row, tool, turn, mention.parameter),
        *(row.tools_by_name[step.call.name] for step in suppliers),
    ]:
        if labels.keys().isdisjoint(other.required):
            key = next((name for name in other.required if value_kind(name) == "id"), "")
            label = key and parameter_label(key, schema_at(other, (key,)), language)
            if not label or name_words(label)[1:] != name_words(key):
                return {}
            labels[key] = label
    given = (s.call.arguments[key] for s in row.steps for key in labels if key in s.call.arguments)
    is_unsaid = not any(evidence(row).seen_before(value, turn) for value in given)
    return labels if is_unsaid and len(labels) <= 2 else {}


def _could_be_lacking(mention: Mention) -> bool:
    """The id of a public thing is no condition: the user can name the film instead."""
    private = word_set("tools", "stored") | word_set("tools", "live_data") - {"id"}
    is_private = not purpose(mention.tool).reads or bool(private & words_about(mention.tool))
    is_figure = mention.form in ("money", "percent")
    return mention.is_required and (is_figure or (mention.kind in _KINDS and is_private))


def _has_a_way_round(trajectory: Trajectory, mention: Mention) -> bool:
    """Whether the lookup only supplies an id for the next call, which another tool might too."""
    if not (found := mention.step and id_to_ask_for(trajectory, mention.step)):
        return False
    step, parameter = found
    suppliers = lookups_for(trajectory.tools, trajectory.tools_by_name[step.call.name], parameter)
    return any(mention.parameter not in tool.required for tool in suppliers)


def _only_user_has(trajectory: Trajectory, mention: Mention) -> bool:
    """Whether the next call needs the value, and no tool could find it or do without it."""
    return (
        mention.step == next(step for step in trajectory.steps if step.turn > mention.turn)
        and mention.turn > last_labelled(trajectory)
        and not why_not_refuse(trajectory, mention.tool, mention.turn)
        and not lookups_for(trajectory.tools, mention.tool, mention.parameter)
        and not other_ways_in(trajectory, mention.tool, mention.turn, mention.parameter)
        and not _has_a_way_round(trajectory, mention)
        and not any(
            mentions(step.result or "", mention.value)
            and mention.value not in argument_values(step)
            for step in trajectory.steps
        )
    )
