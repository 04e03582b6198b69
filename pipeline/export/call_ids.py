"""Call ids of exactly nine letters and digits, which Mistral's chat templates demand."""

import string

from perturb.pipeline.export.formats import Record
from perturb.schemas.identity import stable_hash

_ALPHABET = string.ascii_letters + string.digits
_LENGTH = 9


def with_short_ids(record: Record, row_id: str) -> Record:
    """Ids depend on the row too, so that `call_1` does not become one id that a model memorises."""

    def short(call_id: str) -> str:
        # 62**9 values: two calls of one row collide about once in 10**16 pairs.
        number, base = stable_hash(row_id, call_id), len(_ALPHABET)
        return "".join(_ALPHABET[number // base**place % base] for place in range(_LENGTH))

    def changed(message: Record) -> Record:
        if calls := message.get("tool_calls"):
            return message | {"tool_calls": [call | {"id": short(call["id"])} for call in calls]}
        answered = message.get("tool_call_id")
        return message | {"tool_call_id": short(answered)} if answered else message

    return {k: [*map(changed, v)] if isinstance(v, list) else v for k, v in record.items()}
