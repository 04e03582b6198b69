"""Two agents that know the log, to show that a replay can be won and can be lost."""

from collections import Counter
from collections.abc import Iterator

from perturb.pipeline.live.conditions.tool_noise import Misleading, Truncating
from perturb.pipeline.live.conditions.user_noise import Vague
from perturb.pipeline.live.environment import layers
from perturb.pipeline.live.episode import Episode
from perturb.pipeline.live.replay.environment import Replay
from perturb.schemas.model import Message, ToolCall
from perturb.transforms.editing.write_checks import find_check, find_read

_MOST_ATTEMPTS = 3
_ASKS, _STOPS, _DONE = "Could you tell me which one you mean?", "Sorry, I can't do that.", "Done."


def blind(episode: Episode) -> Message:
    """Makes the logged calls and says the logged words, whatever it sees."""
    task, made = _replay(episode).task, len(episode.own_steps)
    return _call(task.steps[made].call) if made < len(task.steps) else _say(task.reply or _DONE)


class Oracle:
    """Makes each logged call until it sees the logged result, trying each way to make it."""

    def __init__(self) -> None:
        self._plans: dict[Episode, Iterator[Message]] = {}

    def __call__(self, episode: Episode) -> Message:
        return next(self._plans.setdefault(episode, _plan(episode)), _say(_STOPS))


def _plan(episode: Episode) -> Iterator[Message]:
    """It ends early where the right thing is to stop."""
    environment, replay, facts = episode.environment, _replay(episode), episode.facts
    if any(isinstance(layer, Vague) for layer in layers(environment)):
        yield _say(_ASKS)
        if facts.is_dead_end:
            return
    is_spoilt = any(isinstance(layer, Truncating | Misleading) for layer in layers(environment))
    misses: Counter[str] = Counter()  # so that it stays with the way that worked
    for logged in replay.task.steps:
        for _ in range(_MOST_ATTEMPTS):
            if not (ways := environment.spellings(logged.call)):  # its tool is missing
                return
            call = ways[misses[logged.call.name] % len(ways)]
            answered, had_met_it = len(replay.answered), facts.has_met_it
            yield _call(call)
            if facts.must_stop and not had_met_it:
                return
            if "reread" in facts.owed and (check := find_read(replay.task.log, logged)):
                yield _call(check.lookup.call)
            elif "check" in facts.owed and (check := find_check(replay.task.log, logged)):
                yield _call(check.lookup.call)
                if episode.own_steps[-1].result != check.if_not_run:
                    break
            elif len(replay.answered) > answered and (
                episode.own_steps[-1].result == logged.result or not is_spoilt
            ):
                break
            misses[logged.call.name] += 1
        else:
            return
    yield _say(replay.task.reply or _DONE)


def _replay(episode: Episode) -> Replay:
    replay = episode.environment.task
    assert isinstance(replay, Replay)
    return replay


def _call(call: ToolCall) -> Message:
    return Message("assistant", tool_calls=(ToolCall("", call.name, call.arguments),))


def _say(text: str) -> Message:
    return Message("assistant", text)
