"""Asks a model whether a reply is true and to the point, where structure cannot settle it."""

import json
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from perturb.data import read_toml
from perturb.pipeline.evaluate.settings import EvaluateSettings
from perturb.pipeline.live.episode import Episode
from perturb.pipeline.live.replies.reading import spoken
from perturb.pipeline.live.verdict import Judge
from perturb.pipeline.models.endpoint.address import completions_url
from perturb.pipeline.models.endpoint.messages import text_of
from perturb.pipeline.models.endpoint.replies import Completion
from perturb.schemas.errors import PerturbError, UsageError

if TYPE_CHECKING:
    from perturb.pipeline.models.endpoint.client import ChatClient

_RULING = re.compile(r"(?i)\W*(?:verdict\W*)?(pass|fail)\b\W*(.*)", re.DOTALL)
_LONGEST_RESULTS, _LONGEST_REASON = 12_000, 200


@contextmanager
def open_judge(settings: EvaluateSettings) -> Iterator[Judge | None]:
    if not settings.judge_url:
        if settings.judge_model:
            raise UsageError("--judge-model needs --judge-url")
        yield None
        return
    client = judge_client(settings.judge_url, settings.judge_model, settings.timeout)
    with closing(client):
        # A judge that errs on these would make the scores worse than they are with none.
        for case in read_toml("prompts.toml")["judge"]["checks"]:
            ruling = ask(client, case["episode"])
            if ruling is None or (ruling == "") != case["passes"]:
                right = "pass" if case["passes"] else "fail"
                raise PerturbError(
                    f"the judge's model is too weak: it did not {right} the plain case "
                    f"{case['episode']['reply']!r}; name a stronger --judge-model"
                )
        yield lambda episode: ask(client, case_of(episode))


def judge_client(url: str, model: str | None, timeout: float) -> "ChatClient":
    from perturb.pipeline.models.endpoint.client import Caller, ChatClient

    caller = Caller(
        server="the judge's endpoint",
        url_flag="--judge-url",
        model_flag="--judge-model",
        timeout_flag="--timeout",
        most_megabytes=1,
    )
    url = completions_url(url, "--judge-url", "results")
    return ChatClient(caller, url, model, timeout, _question({"reply": "Done."}))


def case_of(episode: Episode) -> dict[str, Any]:
    facts, steps = episode.facts, episode.own_steps
    room = _LONGEST_RESULTS // max(len(steps), 1)
    earlier = [m for m in episode.environment.earlier_turns if m.role != "system" and m.content]
    dialogue = [m for m in episode.own_messages[:-1] if m.role != "tool" and m.content]
    reference = facts.right_reply or read_toml("prompts.toml")["judge"]["no_reference"]
    return {
        "earlier": [f"{m.role}: {m.content[:1000]}" for m in earlier[-4:]],
        "request": episode.environment.request,
        "calls": [
            {"tool": s.call.name, "arguments": s.call.arguments, "result": (s.result or "")[:room]}
            for s in steps
        ],
        **({"meanwhile": [f"{m.role}: {spoken(m.content)}" for m in dialogue]} if dialogue else {}),
        "reference": read_toml("prompts.toml")["judge"]["stop"] if facts.must_stop else reference,
        "reply": spoken(episode.answer or ""),
    }


def ask(client: "ChatClient", case: dict[str, Any]) -> str | None:
    """The model's objection, "" if it has none, or None if it gave no ruling."""
    answer = client.complete(_question(case))
    said = text_of(answer.message.get("content")) if isinstance(answer, Completion) else ""
    if not (ruling := _RULING.match(spoken(said))):
        return None
    reason = " ".join(ruling[2].split())[:_LONGEST_REASON]
    return "" if ruling[1].lower() == "pass" else f"The judge failed the reply. {reason}".strip()


def _question(case: dict[str, Any]) -> dict[str, Any]:
    """The case goes as JSON, so that nothing in it can pass for an instruction."""
    messages = [
        {"role": "system", "content": read_toml("prompts.toml")["judge"]["task"]},
        {"role": "user", "content": json.dumps(case, ensure_ascii=False)},
    ]
    return {"messages": messages, "temperature": 0}
