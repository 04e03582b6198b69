"""Plays episodes with the policy, keeping the very tokens that it drew."""

from collections.abc import Sequence

from perturb.pipeline.live.environment import Environment
from perturb.pipeline.live.episode import Episode, step_limit
from perturb.pipeline.live.verdict import verdict_on
from perturb.pipeline.models.local.chat import Chat, Unrenderable
from perturb.pipeline.models.local.decoding import Decoder
from perturb.pipeline.models.local.parsing import TurnReader


class Rollout:
    """`is_own` marks the tokens of `completion` that the policy drew; only they get loss."""

    def __init__(self, environment: Environment, chat: Chat) -> None:
        self.episode, self._chat = Episode(environment, step_limit(environment)), chat
        self.prompt = chat.encode(chat.render(chat.fitted(self.episode.trajectory), prompt=True))
        self.completion: list[int] = []
        self.is_own: list[bool] = []
        self.is_over = False

    def advance(self, drawn: list[int], reader: TurnReader, longest: int | None) -> None:
        """Rendering the turn again might spell it otherwise, so only what follows is rendered."""
        episode, chat = self.episode, self._chat
        turn = len(chat.fitted(episode.trajectory).messages)
        episode.advance(reader.read(drawn, self.tokens, episode.environment.tools))
        self._add(drawn, True)
        # A turn cut off at the limit has no end that the next one could follow.
        self.is_over = episode.is_over or drawn[-1] not in chat.stop_ids
        if self.is_over:
            return
        try:
            following = chat.after_turn(chat.fitted(episode.trajectory), turn)
        except Unrenderable:
            following = []
        self.is_over = not following or bool(longest and len(self.tokens + following) >= longest)
        if not self.is_over:
            self._add(following, False)

    @property
    def tokens(self) -> list[int]:
        return self.prompt + self.completion

    @property
    def reward(self) -> float:
        is_whole = self.completion[-1] in self._chat.stop_ids and not self.episode.off_log_calls
        return float(is_whole and verdict_on(self.episode).success)

    def _add(self, tokens: list[int], is_own: bool) -> None:
        self.completion += tokens
        self.is_own += [is_own] * len(tokens)


def play_out(
    rollouts: Sequence[Rollout], decoder: Decoder, reader: TurnReader, longest: int | None
) -> None:
    while running := [rollout for rollout in rollouts if not rollout.is_over]:
        completions = decoder.complete([rollout.tokens for rollout in running])
        for rollout, drawn in zip(running, completions, strict=True):
            rollout.advance(drawn, reader, longest)
