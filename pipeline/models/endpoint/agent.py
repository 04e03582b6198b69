"""An agent behind an OpenAI-compatible server."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from perturb.pipeline.models.endpoint.address import completions_url, model_label
from perturb.pipeline.models.endpoint.client import BAD_REQUEST, Caller, ChatClient, side_by_side
from perturb.pipeline.models.endpoint.messages import ToolNames, echoes_of, read_turn, request_body
from perturb.pipeline.models.endpoint.replies import UNPARSED_CALL, Body, Completion
from perturb.pipeline.models.turns import NoReply, live_turn, malformed_call
from perturb.pipeline.text import plural
from perturb.schemas.dialects.cut_replies import is_limit
from perturb.schemas.model import Message, Tool, ToolCall, Trajectory

_CALLER = Caller(
    server="the agent's endpoint",
    url_flag="--agent",
    model_flag="--model",
    timeout_flag="--timeout",
    most_megabytes=16,
    rejecting=(*BAD_REQUEST, 500),  # llama.cpp and Ollama answer 500 to a call they cannot parse
    needs_limit=True,
)
_MOST_THREADS = 256
_MOST_REJECTED_AT_FIRST = 16
# As short as a dialogue can be that uses every part of the protocol.
_TRIAL = Trajectory(
    (
        Message("user", "What time is it?"),
        Message("assistant", "", (ToolCall("1", "get_time", {}),), reasoning="I need the clock."),
        Message("tool", "12:00", tool_call_id="1"),
        # Gemini wants a signature for each call since the user's last turn.
        Message("assistant", "It is noon."),
        Message("user", "Thanks."),
    ),
    (Tool("get_time", "Get the time."),),
)


class EndpointAgent:
    """`rejections` holds the server's reason for each dialogue that the model could not take."""

    def __init__(
        self,
        url: str,
        model: str | None,
        timeout: float = 120,
        max_new_tokens: int | None = None,
        request_options: Mapping[str, Any] | None = None,
    ) -> None:
        url = completions_url(url, "--agent", "results")
        self._limit = {"max_tokens": max_new_tokens} if max_new_tokens else {}
        trial = self._body(_TRIAL)
        self._client = client = ChatClient(_CALLER, url, model, timeout, trial, request_options)
        self._has_answered = False
        self._unanswered: list[str] = []
        self.rejections: list[str] = []
        self.label = client.key.without_whole(model_label(client.model))

    @property
    def unsupported(self) -> frozenset[str]:
        return self._client.unsupported

    def act(self, dialogues: Sequence[Trajectory]) -> list[Message | NoReply]:
        """A turn is `NoReply` if the server filtered a reply, or kept failing on one dialogue."""
        found = dict(side_by_side(self._turn, dialogues, _MOST_THREADS))
        if not self._has_answered and len(self._unanswered) >= _MOST_REJECTED_AT_FIRST:
            count = plural(len(self._unanswered), "dialogue")
            raise self._client.error(f"took none of {count}; it {self._unanswered[0]}")
        return [found[at] for at in sorted(found)]

    def close(self) -> None:
        self._client.close()

    def _turn(self, dialogue: Trajectory) -> Message | NoReply:
        names = ToolNames(dialogue)
        answer = self._client.complete(self._body(names.sent(dialogue)))
        if isinstance(answer, Completion):
            self._has_answered = True
            message = json.loads(self._client.key.without_whole(json.dumps(answer.message)))
            turn = names.received(read_turn(message))
            return live_turn(turn, is_limit(answer.finish_reason), echoes_of(message))
        said = self._client.quoted(answer.body)
        self._unanswered.append(reason := f"answered {answer.status}: {said}")
        if answer.cause:
            return NoReply(answer.cause, reason)
        self.rejections.append(reason)
        if UNPARSED_CALL.search(answer.body):
            self._has_answered = True
            return Message("assistant", tool_calls=(malformed_call(said),))
        # Silence fails and ends the episode, where a longer dialogue would be rejected again.
        return Message("assistant")

    def _body(self, dialogue: Trajectory) -> Body:
        return request_body(dialogue) | {"temperature": 0} | self._limit
