"""What is asked of the model, and what it answers. The wording is in `data/prompts.toml`."""

import json
from typing import Any

from msgspec import Struct

from perturb.data import read_toml
from perturb.schemas.analysis.habits import language_of
from perturb.transforms.context import TextKind


class Request(Struct, frozen=True):
    kind: TextKind
    text: str
    keep: tuple[str, ...] = ()
    seed: int = 0


class Reply(Struct, frozen=True):
    """`fault` names why the model's text is missing or cannot be used."""

    text: str = ""
    fault: str | None = None


def prompt_for(request: Request) -> dict[str, Any]:
    """The body of a chat completion, but for the model."""
    prompts = read_toml("prompts.toml")
    task = prompts["kinds"][request.kind]["task"]
    system = f"{task.strip()}\n\n{prompts['rules'].strip()}"
    messages = [{"role": "system", "content": system}]
    for example in examples_for(request):
        messages.append(_as_data(example["text"], tuple(example.get("keep", ()))))
        messages.append({"role": "assistant", "content": example["rewrite"]})
    messages.append(_as_data(request.text, request.keep))
    return {
        "messages": messages,
        "seed": request.seed,
        "temperature": prompts["temperature"],
        # Ample for any rewrite that the length check would pass, in any script.
        "max_tokens": 32 + len(request.text.encode()) * 3 // 4,
    }


def examples_for(request: Request) -> list[dict[str, Any]]:
    examples = read_toml("prompts.toml")["kinds"][request.kind]["examples"]
    return list(examples.get(language_of(request.text), examples["en"]))


def _as_data(text: str, keep: tuple[str, ...]) -> dict[str, str]:
    """As JSON, so that nothing in a corpus can end its quotation or open a chat turn."""
    data = json.dumps({"keep": keep, "text": text}, ensure_ascii=False)
    return {"role": "user", "content": data.replace("<|", r"\u003c|")}
