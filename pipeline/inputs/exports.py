"""Streams the spans, or an Inspect log's samples, out of a JSON document too large to parse."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import ijson

from perturb.pipeline.inputs.files import KEPT_OF_OVERSIZED, InputFile, Limits, Piece
from perturb.pipeline.inputs.streams import open_text
from perturb.schemas import jsontext
from perturb.schemas.dialects.traces import HOLDERS
from perturb.schemas.errors import PerturbError

_OWN_KEYS = ("traceId", "traceID", "trace_id", "epoch")
_ON_THE_WAY = {*HOLDERS, "samples", "item"}
_MOST_EVENTS = 100_000


def split_export(file: InputFile, limits: Limits) -> Iterator[Piece] | None:
    """None unless the document holds a list of them."""
    with open_text(file) as stream, suppress(ijson.JSONError):
        for path, event, key in islice(ijson.parse(stream, multiple_values=True), _MOST_EVENTS):
            is_listed = path.endswith(".item") and _ON_THE_WAY.issuperset(path.split("."))
            if is_listed and event == "map_key" and key in _OWN_KEYS:
                # Langfuse's download lists its observations in the trace too, without content.
                return _items(file, path.replace("trace.observations.", "observations."), limits)
    return None


def _items(file: InputFile, path: str, limits: Limits) -> Iterator[Piece]:
    with open_text(file) as stream:
        items = ijson.items(stream, path, multiple_values=True, use_float=True)
        try:
            for position, item in enumerate(items, 1):
                text = jsontext.dumps(item).encode()
                kept = len(text) if len(text) <= limits.max_record_bytes else KEPT_OF_OVERSIZED
                yield Piece(position, None, len(text), text[:kept])
        except ijson.JSONError as error:
            cause = str(error).partition("\n")[0]
            raise PerturbError(
                f"cannot read {file.name}: the export is damaged ({cause})"
            ) from None
