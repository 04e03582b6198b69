"""Files that hold tool definitions and no dialogue."""

from contextlib import closing
from itertools import islice

from perturb.pipeline.inputs.containers import read_raw, sniff
from perturb.pipeline.inputs.files import InputFile, Limits, Span
from perturb.pipeline.inputs.parsing import parse_record
from perturb.pipeline.storage import Folder, Location
from perturb.schemas.dialects import read_tool_list
from perturb.schemas.errors import PerturbError, RecordError, UsageError
from perturb.schemas.model import Tool

_ENOUGH_TO_TELL = 3


def load_tool_list(location: Location) -> tuple[Tool, ...]:
    """The tools of a `--tools` file."""
    place = Folder(location)
    if not place.is_file():
        raise UsageError(f"--tools: {place.label} is not a file")
    try:
        file, _ = sniff(InputFile(url=place.url, name=place.label, size=0), Limits())
        tools = _read(file, None, Limits())
    except PerturbError as error:
        raise UsageError(f"--tools: {place.label}: {error}") from None
    if not tools:
        raise UsageError(f"--tools: {place.label} is not a JSON list of tool definitions")
    return tools


def is_tool_list(file: InputFile, limits: Limits) -> bool:
    try:
        return bool(_read(file, _ENOUGH_TO_TELL, limits))
    except RecordError:
        return False


def _read(file: InputFile, most: int | None, limits: Limits) -> tuple[Tool, ...] | None:
    with closing(read_raw(Span(file), limits)) as raws:
        values = [parse_record(raw, limits)[0] for raw in islice(raws, most)]
    return read_tool_list(values) or (read_tool_list(values[0]) if len(values) == 1 else None)
