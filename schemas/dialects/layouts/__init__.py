"""How a record holds its messages, calls and results. One file reads one layout.

To add one, write a file with `matches` and `read`, and list it below. `functionchat.py` is a
short example. `own_rows.py` is not listed, as our own rows are taken as they stand.
"""

from perturb.schemas.dialects.base import Envelope, Layout
from perturb.schemas.dialects.envelope import locate
from perturb.schemas.dialects.layouts import (
    anthropic,
    atif,
    bedrock,
    chat,
    dolci,
    functionchat,
    gemini,
    genai,
    glaive,
    harmony,
    inspect,
    langchain,
    llamafactory,
    llamaindex,
    pydantic_ai,
    react,
    responses,
    sharegpt,
    swe_agent,
    tau2,
    toolbench,
    vercel,
    xlam,
)
from perturb.schemas.errors import RecordError

# Detection takes the first match, so the more specific come first.
LAYOUTS = (
    Layout("atif", atif.matches, atif.read),
    Layout("toolbench", toolbench.matches, toolbench.read),
    Layout("functionchat", functionchat.matches, functionchat.read),
    Layout("xlam", xlam.matches, xlam.read),
    Layout("glaive", glaive.matches, glaive.read),
    Layout("swe-agent", swe_agent.matches, swe_agent.read),
    Layout("pydantic-ai", pydantic_ai.matches, pydantic_ai.read),
    Layout("vercel", vercel.matches, vercel.read),
    Layout("genai", genai.matches, genai.read),
    Layout("gemini", gemini.matches, gemini.read),
    Layout("langchain", langchain.matches, langchain.read),
    Layout("llamaindex", llamaindex.matches, llamaindex.read),
    Layout("bedrock", bedrock.matches, bedrock.read),
    Layout("inspect", inspect.matches, inspect.read),
    Layout("harmony", harmony.matches, harmony.read),
    Layout("react", react.matches, react.read),
    Layout("responses", responses.matches, responses.read),
    Layout("anthropic", anthropic.matches, anthropic.read),
    Layout("llamafactory", llamafactory.matches, llamafactory.read),
    Layout("sharegpt", sharegpt.is_sharegpt, sharegpt.read),
    Layout("swift", sharegpt.is_swift, sharegpt.read),
    Layout("tau2", tau2.matches, tau2.read),
    Layout("dolci", dolci.matches, dolci.read),
    Layout("openai", chat.matches, chat.read),
)


def is_transcript(text: str) -> bool:
    """Whether plain text is a conversation that a layout reads."""
    envelope = locate({"text": text})
    return harmony.matches(envelope) or react.matches(envelope)


def detect_layout(envelope: Envelope) -> Layout:
    for layout in LAYOUTS:
        if layout.matches(envelope):
            return layout
    if "role" in envelope.record:
        reason = 'the record is one message; put those of a dialogue in one {"messages": [...]}'
        raise RecordError("lone_message", reason)
    fields = ", ".join(map(repr, list(envelope.record)[:8])) or "none"
    raise RecordError("unknown_dialect", f"no dialogue among the record's fields ({fields})")
