"""An agent that is a model or adapter on this machine, decoded greedily."""

from collections.abc import Sequence

from perturb.pipeline.models.local.chat import Chat, Unrenderable
from perturb.pipeline.models.local.decoding import Decoder
from perturb.pipeline.models.local.loading import context_length, load_for_inference, load_tokenizer
from perturb.pipeline.models.local.parsing import TurnReader
from perturb.pipeline.models.turns import live_turn
from perturb.pipeline.options import Precision, Thinking
from perturb.schemas.model import Message, Trajectory


class LocalAgent:
    """A dialogue that cannot be shown to the model gets an empty turn, and a `rejections` entry."""

    def __init__(
        self,
        name: str,
        chat_template: str | None,
        max_new_tokens: int,
        precision: Precision,
        thinking: Thinking = "auto",
    ) -> None:
        self._chat = Chat(load_tokenizer(name), chat_template)
        self._chat.think_by_default(thinking)
        self._reader = TurnReader(self._chat)
        self._context = context_length(name)
        model = load_for_inference(name, precision)
        self._decoder = Decoder(model, self._chat.stop_ids, max_new_tokens, 0.0)
        self.rejections: list[str] = []

    def act(self, dialogues: Sequence[Trajectory]) -> list[Message]:
        prompts = list(map(self._prompt, dialogues))
        usable = [prompt for prompt in prompts if prompt]
        drawn = self._decoder.complete(usable) if usable else []
        completions = iter(drawn)
        return [
            self._turn(next(completions), prompt, dialogue) if prompt else Message("assistant")
            for prompt, dialogue in zip(prompts, dialogues, strict=True)
        ]

    def _turn(self, drawn: list[int], prompt: list[int], dialogue: Trajectory) -> Message:
        turn = self._reader.read(drawn, prompt, dialogue.tools)
        return live_turn(turn, drawn[-1] not in self._chat.stop_ids)

    def _prompt(self, dialogue: Trajectory) -> list[int] | None:
        try:
            prompt = self._chat.encode(self._chat.render(self._chat.fitted(dialogue), prompt=True))
        except Unrenderable as error:
            self.rejections.append(str(error))
            return None
        if self._context and len(prompt) >= self._context:
            self.rejections.append(f"the dialogue outgrows the context of {self._context:,} tokens")
            return None
        return prompt
