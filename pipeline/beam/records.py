"""The block function as a `PTransform`, for records that a pipeline already holds."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton, TaggedOutput
from msgspec.structs import replace

from perturb.pipeline.build_options import BuildKeyword
from perturb.pipeline.building.block import build_block, records_in
from perturb.pipeline.building.planning import index
from perturb.pipeline.building.planning.groups import with_splitter
from perturb.pipeline.building.planning.material import Material, learn_material, make_perturber
from perturb.pipeline.building.plugins import plugins_of
from perturb.pipeline.building.selection import Balance
from perturb.pipeline.building.settings import resolve_settings
from perturb.pipeline.building.splits import Splitter
from perturb.pipeline.inputs.files import InputFile, RawRecord
from perturb.pipeline.inputs.memory import RECORDS, json_line
from perturb.pipeline.inputs.traces import peek
from perturb.pipeline.options import flag
from perturb.schemas import jsontext
from perturb.schemas.dialects.traces import spans_in
from perturb.schemas.errors import UsageError

# A record's hash, which stands in for its position, and its JSON.
_Line = tuple[int, bytes]
_FILE = InputFile(url="", name=RECORDS, size=0)
_SAMPLED = 512
_FOR_FILES_ONLY = ("dedup", "strict", "overwrite", "input_config", "input_split")


class PerturbRecords(beam.PTransform):  # type: ignore[misc]
    """`rows, rejects = records | PerturbRecords(recipe="paft", alpha=0.3, seed=0)`, all of dicts.

    Records are shuffled into blocks by their hash, so that the rows do not depend on the order of
    the records or on how a runner bundles them.
    """

    def __init__(self, **options: BuildKeyword) -> None:
        super().__init__()
        self._settings = resolve_settings(options)
        self._plugins = plugins_of(self._settings.recipe)
        if name := next(filter(options.get, _FOR_FILES_ONLY), None):
            raise UsageError(f"{flag(name)} is for builds of a folder, and not for PerturbRecords")

    def expand(self, records: Any) -> Any:
        parts = records | "Encode" >> beam.FlatMap(self._parts).with_outputs("spans", main="lines")
        traces = parts.spans | "Gather" >> beam.GroupByKey() | beam.MapTuple(_trace)
        lines = (parts.lines, traces) | beam.Flatten()
        size = lines | "Sizes" >> beam.Map(lambda line: len(line[1])) | beam.CombineGlobally(sum)
        learned = lines | beam.combiners.Top.Smallest(_SAMPLED) | beam.Map(self._learn)
        blocks = lines | beam.Map(self._keyed, AsSingleton(size)) | beam.GroupByKey()
        build = beam.FlatMap(self._build, AsSingleton(learned))
        built = blocks | build.with_outputs("rejects", main="rows")
        return built.rows, built.rejects

    def _parts(self, record: Any) -> Iterator[Any]:
        """A record's line, or each of its spans under the id of its trace."""
        text = json_line(record)
        raw = RawRecord(0, None, len(text), text)
        spans = list(spans_in(peek(raw, self._settings.reader.limits)))
        if spans and all(trace_id for trace_id, _ in spans):
            for trace_id, span in spans:
                yield TaggedOutput("spans", (trace_id, jsontext.dumps(span).encode()))
        else:
            yield _hashed(text)

    def _keyed(self, line: _Line, size: int) -> tuple[int, _Line]:
        return line[0] % (size * self._settings.options.copies // index.BLOCK_BYTES + 1), line

    def _learn(self, sample: list[_Line]) -> tuple[Splitter, Material]:
        raws = list(self._raw_records(sample))
        settings = with_splitter(self._settings, [index.SampledRecord(0, *one) for one in raws])
        entries = (entry for _, raw in raws for entry in settings.reader.entries(raw))
        sources = [entry.source for entry in entries if entry.source]
        return settings.splitter, learn_material([sources], settings.reader)

    def _build(
        self, keyed: tuple[int, Iterable[_Line]], learned: tuple[Splitter, Material]
    ) -> Iterator[Any]:
        settings, material = replace(self._settings, splitter=learned[0]), learned[1]
        self._plugins.install()
        perturber = make_perturber(settings, material, self._plugins)
        records = records_in(self._raw_records(keyed[1]), settings.reader)
        block = build_block(records, settings, perturber, settings.alpha, Balance())
        for row in block.rows:
            parsed = {key: [*map(jsontext.loads, row.cells[key])] for key in ("messages", "tools")}
            original = row.cells["original"].decode()
            yield row.cells | parsed | {"original": original, "split": row.split}
        for reject in block.rejects:
            yield TaggedOutput("rejects", reject)

    def _raw_records(self, lines: Iterable[_Line]) -> Iterator[tuple[InputFile, RawRecord]]:
        position, limit = 0, self._settings.reader.limits.max_record_bytes
        for digest, text in sorted(lines):
            position = max(digest, position + 1)  # equal records get ids of their own
            yield _FILE, RawRecord(position, None, len(text), text[:limit])


def _trace(_: str, spans: Iterable[bytes]) -> _Line:
    return _hashed(b"[%b]" % b",".join(sorted(spans)))


def _hashed(text: bytes) -> _Line:
    return int.from_bytes(hashlib.sha256(text).digest()[:8]) >> 1, text
