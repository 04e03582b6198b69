"""Asks an OpenAI-compatible server for rewrites."""

from perturb.pipeline.models.endpoint.client import Caller, ChatClient
from perturb.pipeline.models.endpoint.messages import text_of
from perturb.pipeline.models.endpoint.replies import Completion, Rejection
from perturb.pipeline.rewrite.prompts import Reply, Request, prompt_for
from perturb.pipeline.rewrite.settings import RewriteSettings
from perturb.schemas.dialects.cut_replies import is_limit

_CALLER = Caller(
    server="the rewrite endpoint",
    url_flag="--rewrite-url",
    model_flag="--rewrite-model",
    timeout_flag="--rewrite-timeout",
    most_megabytes=1,
)
_THINKING_TOKENS = 8192


def connect(settings: RewriteSettings) -> ChatClient:
    trial = prompt_for(Request("name", "get_weather"))
    return ChatClient(_CALLER, settings.url, settings.model, settings.timeout, trial)


def ask(client: ChatClient, request: Request) -> Reply:
    prompt = prompt_for(request)
    answer = client.complete(prompt)
    if isinstance(answer, Completion) and is_limit(answer.finish_reason) and _was_thinking(answer):
        answer = client.complete(prompt | {"max_tokens": prompt["max_tokens"] + _THINKING_TOKENS})
    if isinstance(answer, Rejection):
        return Reply(fault="declined")
    text = text_of(answer.message.get("content")).rpartition("</think>")[2]
    if client.key.is_echoed(text, prompt["messages"][-1]["content"]):
        return Reply(fault="echoed_key")
    return Reply(text, "cut_off" if is_limit(answer.finish_reason) else None)


def _was_thinking(answer: Completion) -> bool:
    """Thoughts count toward the limit, also where the server hides them."""
    text = text_of(answer.message.get("content")).strip()
    thoughts = map(answer.message.get, ("reasoning_content", "reasoning"))
    return not text or "think>" in text or any(thoughts)
