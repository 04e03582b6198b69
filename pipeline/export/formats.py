"""How each export format turns a row into records. `--help` imports this, so it stays light."""

import string
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from perturb.schemas.dialects.writers.base import Loss, UnfitError
from perturb.schemas.dialects.writers.hermes import write_hermes
from perturb.schemas.dialects.writers.openai import write_openai
from perturb.schemas.dialects.writers.sharegpt import write_sharegpt, write_tagged_sharegpt
from perturb.schemas.identity import stable_hash
from perturb.schemas.model import Message, Split, Trajectory
from perturb.schemas.rows import Row, message_dict, tool_dict

Record = dict[str, Any]
_Writer = Callable[[Trajectory, set[Loss]], Record]
_ROLES = {"system": "system", "human": "user", "gpt": "assistant", "tool": "user"}
_ID_ALPHABET = string.ascii_letters + string.digits
_ID_LENGTH = 9


class ExportFormat(Struct, frozen=True):
    """`records` adds to the set what they do not hold of the row.

    `json_columns` hold lists of objects. A format that `is_table` can be written as Parquet.
    """

    records: Callable[[Row, Split, set[Loss]], Iterator[Record]]
    has_ids: bool = True
    is_table: bool = False
    has_dataset_info: bool = False
    json_columns: tuple[str, ...] = ()


def _openai(row: Row, split: Split, losses: set[Loss]) -> Iterator[Record]:
    yield write_openai(row.trajectory, losses)


def _with_id(write: _Writer, row: Row, split: Split, losses: set[Loss]) -> Iterator[Record]:
    yield {"id": row.id, **write(row.trajectory, losses)}


def _text_chat(row: Row, split: Split, losses: set[Loss]) -> Iterator[Record]:
    """Roles and text alone, which every version of every loader reads as they are."""
    turns = write_hermes(row.trajectory, losses)["conversations"]
    if any(turn.get("weight", 1) != 1 for turn in turns):
        losses.add(Loss.weights)
    messages = [{"role": _ROLES[turn["from"]], "content": turn["value"]} for turn in turns]
    yield {"id": row.id, "messages": messages}


def _prompt_completion(row: Row, split: Split, losses: set[Loss]) -> Iterator[Record]:
    messages = row.trajectory.messages
    learned = [i for i, m in enumerate(messages) if m.role == "assistant" and m.weight != 0]
    # A greeting answers nothing, and some templates cannot render a prompt without a user turn.
    first_request = next((i for i, message in enumerate(messages) if message.role == "user"), 0)
    prompted = [index for index in learned if index > first_request]
    if not prompted:
        raise UnfitError("no turn is to be learned")
    if len(prompted) < len(learned):
        losses.add(Loss.opening_turns)
    if prompted[-1] < len(messages) - 1:
        losses.add(Loss.closing_turns)
    if any(messages[index].weight not in (None, 1) for index in prompted):
        losses.add(Loss.weights)
    turns, tools = _chat(messages[: prompted[-1] + 1], losses), _tools(row)
    for index in prompted:
        yield {
            "id": f"{row.id}-{index}",
            "prompt": turns[:index],
            "completion": [turns[index]],
            "tools": tools,
        }


def _preference(row: Row, split: Split, losses: set[Loss]) -> Iterator[Record]:
    from perturb.pipeline.export.preference import preference_pairs

    for pair in preference_pairs(row, split):
        *prompt, chosen, rejected = _chat([*pair.prompt, pair.chosen, pair.rejected], losses)
        yield {
            "id": f"{row.id}-{len(prompt)}",
            "prompt": prompt,
            "chosen": [chosen],
            "rejected": [rejected],
            "tools": _tools(row),
            "perturbation": pair.perturbation,
            "mistake": pair.mistake,
        }


def _chat(messages: Sequence[Message], losses: set[Loss]) -> list[Record]:
    if any(message.weight == 0 for message in messages):
        losses.add(Loss.unlearned_turns)
    return [message_dict(replace(message, weight=None)) for message in messages]


def _tools(row: Row) -> list[Record]:
    return [tool_dict(tool) for tool in row.trajectory.tools]


FORMATS = {
    "openai": ExportFormat(_openai),
    "sharegpt": ExportFormat(
        partial(_with_id, write_sharegpt), has_ids=False, has_dataset_info=True
    ),
    "sharegpt-tagged": ExportFormat(
        partial(_with_id, write_tagged_sharegpt), has_ids=False, has_dataset_info=True
    ),
    "hermes": ExportFormat(partial(_with_id, write_hermes), has_ids=False),
    "text-chat": ExportFormat(_text_chat, has_ids=False, is_table=True),
    "prompt-completion": ExportFormat(
        _prompt_completion, is_table=True, json_columns=("prompt", "completion", "tools")
    ),
    "preference": ExportFormat(
        _preference, is_table=True, json_columns=("prompt", "chosen", "rejected", "tools")
    ),
}


def with_short_ids(record: Record, row_id: str) -> Record:
    """Call ids of exactly nine letters and digits, which Mistral's chat templates demand.

    They depend on the row too, so that `call_1` does not become one id that a model memorises.
    """

    def short(call_id: str) -> str:
        # 62**9 values: two calls of one row collide about once in 10**16 pairs.
        number, base = stable_hash(row_id, call_id), len(_ID_ALPHABET)
        return "".join(_ID_ALPHABET[number // base**place % base] for place in range(_ID_LENGTH))

    def changed(message: Record) -> Record:
        if calls := message.get("tool_calls"):
            return message | {"tool_calls": [call | {"id": short(call["id"])} for call in calls]}
        answered = message.get("tool_call_id")
        return message | {"tool_call_id": short(answered)} if answered else message

    return {k: [*map(changed, v)] if isinstance(v, list) else v for k, v in record.items()}
