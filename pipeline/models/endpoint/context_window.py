"""Notices a server that cuts a long prompt in silence, as Ollama does.

A low token count proves nothing, since tokenizers and caches differ. So a prompt in doubt is sent
again with words added to its oldest turn. If the count does not move, the model never saw them.
"""

import json
import re
import secrets
import threading
from collections.abc import Callable

from perturb.pipeline.models.endpoint.replies import Body, Completion

_ALWAYS_FITS = 2000  # bytes
_MOST_BYTES_A_TOKEN = 5.5  # English has under 5
_SMALLEST_WINDOW = 1000  # tokens
_PIECE = re.compile(r"[A-Za-z]+|\S")  # digits and other scripts take more tokens than words do


class Window:
    """`count` sends a request and gives its prompt's tokens, or 0. `trial` is a short request."""

    def __init__(self, count: Callable[[Body], int], trial: Body) -> None:
        self._count, self._trial = count, trial
        self._whole: list[tuple[int, int, float]] = []  # what fitted: bytes, pieces, bytes a token
        self._probing = threading.Lock()

    def has_cut(self, body: Body, reply: Completion) -> bool:
        text = _text(body)
        if not reply.prompt_tokens or (size := len(text.encode(errors="replace"))) < _ALWAYS_FITS:
            return False
        density = size / reply.prompt_tokens
        # Ollama drops whole turns, and a few of them hardly show in the count.
        if density < _MOST_BYTES_A_TOKEN and not reply.is_from_ollama:
            return False
        pieces = len(_PIECE.findall(text))
        with self._probing:
            if any(size <= s and pieces <= p and density <= 1.25 * d for s, p, d in self._whole):
                return False
            if self._ignores_more(body, reply.prompt_tokens):
                return True
            self._whole.append((size, pieces, density))
        return False

    def _ignores_more(self, body: Body, tokens: int) -> bool:
        first = self._count(_padded(body, 16))
        if not 0 < first <= tokens or self._count(_padded(body, 48)) != first:
            return False
        # A server that makes its figures up gives the trial the same.
        return first >= _SMALLEST_WINDOW or self._count(self._trial) != first


def _text(body: Body) -> str:
    calls = [turn["tool_calls"] for turn in body["messages"] if "tool_calls" in turn]
    texts = [str(turn["content"] or "") for turn in body["messages"]]
    texts.append(json.dumps([calls, body.get("tools")], ensure_ascii=False, separators=(",", ":")))
    return " ".join(" ".join(texts).split())


def _padded(body: Body, words: int) -> Body:
    pad = secrets.token_hex(4) + " word" * words + "\n"  # new from its start, so no cache holds it
    turns = list(body["messages"])
    at = next((at for at, turn in enumerate(turns) if turn["role"] != "system"), 0)
    turns[at] = turns[at] | {"content": f"{pad}{turns[at]['content'] or ''}"}
    return body | {"messages": turns}
