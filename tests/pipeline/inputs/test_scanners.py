"""Text is cut into the records that it was written from, and alike from any of them."""

import io
import json
import threading
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from perturb.pipeline.inputs import containers, json_arrays, streams
from perturb.pipeline.inputs.containers import read_files, read_raw, sniff
from perturb.pipeline.inputs.files import MB, InputFile, Limits, RawRecord, Span
from perturb.pipeline.inputs.parsing import parse_record
from perturb.schemas.errors import PerturbError, RecordError

fuzz = settings(
    max_examples=250,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
AWKWARD_TEXT = st.text('"\\{}[],:\n é😀a', max_size=12)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | AWKWARD_TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(AWKWARD_TEXT, inner, max_size=3),
    max_leaves=8,
)
RECORDS = st.lists(st.builds(lambda value: {"id": 1, "v": value}, JSON), min_size=1, max_size=6)
LAYOUTS = {
    "compact array": lambda records: json.dumps(records, ensure_ascii=False),
    "indented array": lambda records: json.dumps(records, indent=2),
    "unindented array": lambda records: json.dumps(records, indent=0),
    "array of lines": lambda records: "[\n" + ",\n".join(map(json.dumps, records)) + "\n]\n",
    "lines": lambda records: "\n".join(map(json.dumps, records)),
    "indented objects": lambda records: "\n".join(json.dumps(r, indent=1) for r in records),
    "objects on one line": lambda records: "".join(map(json.dumps, records)),
}


@pytest.fixture(autouse=True)
def _tiny_chunks(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    """Puts a chunk boundary inside every kind of token."""
    if "memory" not in request.node.name:
        monkeypatch.setattr(json_arrays, "_CHUNK", 7)
        monkeypatch.setattr(json_arrays, "_LOOKAHEAD", 40)


def stored(folder: Path, text: str | bytes) -> InputFile:
    path = folder / "input.json"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return sniff(InputFile(url=str(path), name=path.name, size=0), Limits())[0]


def outcome(raw: RawRecord, limits: Limits) -> object:
    try:
        return parse_record(raw, limits)[0]
    except RecordError as error:
        return error.kind


def outcomes(file: InputFile, limits: Limits | None = None) -> list[object]:
    limits = limits or Limits()
    return [outcome(raw, limits) for raw in read_raw(Span(file), limits)]


@fuzz
@given(RECORDS, st.sampled_from(list(LAYOUTS)))
def test_valid_text_gives_its_records(tmp_path, records, layout):
    assert outcomes(stored(tmp_path, LAYOUTS[layout](records))) == records


@fuzz
@given(RECORDS, st.sampled_from(list(LAYOUTS)), st.sampled_from([64, 0.00005]), st.data())
def test_damaged_text_is_cut_alike_from_any_record(tmp_path, records, layout, size, data):
    """A unit must find exactly the records that the index counted, or row ids would collide."""
    text = LAYOUTS[layout](records).encode()
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(text)))
        new = data.draw(st.sampled_from([b"", *(bytes([c]) for c in b'"\\{}[],\n\xff1')]))
        text = text[:at] + new + text[at + data.draw(st.integers(0, 3)) :]
    assert_cut_alike(stored(tmp_path, text), Limits(max_record_mb=size))


def test_junk_just_before_a_cut_is_read_alike(tmp_path):
    assert_cut_alike(stored(tmp_path, '{\n "a": 1\n}1\n{\n "a": 2\n}'), Limits())


def assert_cut_alike(file: InputFile, limits: Limits) -> None:
    try:
        whole = list(read_raw(Span(file), limits))
    except PerturbError:  # then the build fails before any unit is cut
        return
    for raw in whole:
        outcome(raw, limits)
    for cut in whole[1:]:
        before = read_raw(Span(file, None, cut.offset), limits)
        after = read_raw(Span(file, cut.offset, None, cut.position), limits)
        assert [*before, *after] == whole


@pytest.mark.parametrize("layout", list(LAYOUTS))
@pytest.mark.parametrize(
    "damage", ['"b', 'b"', '"b"}', '"b"]', '["b"', '{"b"', '"b\\"', "'b'", '"b",,', '"a "b" c"']
)
@pytest.mark.parametrize("broken", [0, 2, 4])
def test_a_broken_record_costs_only_itself(tmp_path, layout, damage, broken):
    records = [{"n": n, "list": [{"a": "x"}], "text": "ok", "end": "]}"} for n in range(5)]
    records[broken]["text"] = "HERE"
    found = outcomes(stored(tmp_path, LAYOUTS[layout](records).replace('"HERE"', damage)))
    assert found == [*records[:broken], "bad_json", *records[broken + 1 :]]


@fuzz
@given(st.sampled_from(list(LAYOUTS)), st.integers(0, 4), st.booleans(), st.data())
def test_damage_loses_no_other_record_and_makes_up_none(tmp_path, layout, broken, is_mixed, data):
    calls = [{"id": name, "kind": "call"} for name in "abc"]
    records = [{"id": n, "turns": [{"calls": calls}, {"text": "x"}], "by": {}} for n in range(5)]
    if is_mixed:
        records[1::2] = [{"note": 1} | record for record in records[1::2]]
    text = LAYOUTS[layout](records)
    first, last = text.index(f'"id": {broken}'), text.index("{}", text.index(f'"id": {broken}'))
    at = data.draw(st.integers(first, last))
    stop = min(at + data.draw(st.sampled_from([0, 1, 3, 1000])), last + 1)
    text = text[:at] + data.draw(st.sampled_from(["", *'"{}[],'])) + text[stop:]
    try:
        found = outcomes(stored(tmp_path, text))
    except PerturbError as error:
        assert "the JSON is broken in record " in str(error)
        return
    assert all(record in found for record in records if record["id"] != broken)
    assert not any(call in found for call in calls)


def test_a_record_that_may_be_hidden_fails_the_reading_at_the_place(tmp_path):
    text = '[{"a": 1}, {"a": "x" "y"}, {"b": 3}, {"a": 4}]'
    with pytest.raises(PerturbError, match=r"input\.json: .* record 2, near byte 22,"):
        outcomes(stored(tmp_path, text))


@pytest.mark.parametrize("text", ['[[{"a": 1}, [{"a": 2}], [{"a": 3}]]', '{\n"a": [\n{\n"a": 2\n}'])
def test_a_record_that_takes_in_the_rest_fails_the_reading(tmp_path, text):
    with pytest.raises(PerturbError, match="broken in record 1"):
        outcomes(stored(tmp_path, text))


def test_a_broken_object_around_many_records_is_not_one_reject(tmp_path):
    good, bad = {"messages": ["ok"]}, {"messages": ["HERE"]}
    wrapped, alone = (json.dumps(one, indent=1) for one in ({"data": [good, bad, good]}, bad))
    assert outcomes(stored(tmp_path, alone.replace("HERE", '"'))) == ["bad_json"]
    with pytest.raises(PerturbError, match="broken in record 1"):
        outcomes(stored(tmp_path, wrapped.replace("HERE", '"')))


@pytest.mark.parametrize("frame", ["%s", "\n%s\n\n", "\ufeff%s\r\n"])
@pytest.mark.parametrize("damage", ['"b', 'b"', '"b"}', '"b"]}]}', '["b"', "CUT"])
def test_a_long_broken_line_around_all_records_fails_the_reading(tmp_path, frame, damage):
    good = {"messages": ["x" * 100_000]}
    line = json.dumps({"data": [good, good, good, {"messages": ["HERE"]}, good]})
    assert outcomes(stored(tmp_path, frame % line)) == [json.loads(line)]
    broken = line.replace('"HERE"', damage).partition("CUT")[0]
    with pytest.raises(PerturbError, match=r"broken in record \d, near byte 300,\d+,"):
        outcomes(stored(tmp_path, frame % broken))


def test_a_long_broken_dialogue_costs_only_itself(tmp_path):
    broken = json.dumps({"messages": ["x" * 300_000]})[:-3]
    assert outcomes(stored(tmp_path, broken)) == ["bad_json"]
    assert outcomes(stored(tmp_path, broken + '\n{"a": 1}')) == ["bad_json", {"a": 1}]


def test_a_transcript_must_be_utf8_and_within_the_limit(tmp_path):
    text = "Question: Caf\u00e9?\nAction: search[x]\n"
    assert outcomes(stored(tmp_path, text)) == [{"text": text}]
    assert outcomes(stored(tmp_path, text.encode("cp1252"))) == ["bad_encoding"]
    assert outcomes(stored(tmp_path, text), Limits(max_record_mb=1e-5)) == ["record_too_large"]


@pytest.mark.parametrize("length", [8, 50])
def test_the_reason_names_the_fault(tmp_path, length):
    text = json.dumps([{"a": "é" * length}] * (length // 4), ensure_ascii=False)
    broken, *_ = read_raw(Span(stored(tmp_path, text.replace(":", "", 1))), Limits())
    with pytest.raises(RecordError, match="expecting ':'"):
        parse_record(broken, Limits())
    *_, cut = read_raw(Span(stored(tmp_path, text[:-4])), Limits())
    with pytest.raises(RecordError, match="bad_json: the record is cut short"):
        parse_record(cut, Limits())


def test_an_element_that_is_whole_but_unreadable_costs_no_other(tmp_path):
    elements = [b'{"a": "\xe9"}', b'{"a": 1e999}', b'{"a": "\t"}', b'{"a": NaN}']
    elements += [b'{"a": "%s"}' % (b"x" * 200), b'{"a": 123456789012345678901234567890}']
    file = stored(tmp_path, b"[" + b", ".join(elements) + b"]")
    assert outcomes(file, Limits(max_record_mb=0.0001)) == [
        *("bad_encoding", "bad_number", "bad_json", {"a": None}),
        *("record_too_large", {"a": 123456789012345678901234567890}),
    ]


def test_elements_that_are_not_objects_keep_their_positions(tmp_path):
    elements = [{"a": 1}, None, "te]xt", 4.5, [], [{"b": 2}], {"a": 3}]
    assert outcomes(stored(tmp_path, json.dumps(elements))) == elements


@pytest.mark.parametrize("layout", list(LAYOUTS))
def test_oversized_record_is_rejected_in_bounded_memory(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(json_arrays, "_REACH", MB)
    records = [{"n": 1}, {"n": 2, "text": ["{[" * 1000] * 10_000}, {"n": 3}]
    file = stored(tmp_path, LAYOUTS[layout](records))
    tracemalloc.start()
    if layout == "lines":
        found = outcomes(file, Limits(max_record_mb=1))
        assert found == [records[0], "record_too_large", records[2]]
    else:
        with pytest.raises(PerturbError, match="record 2 is over 1 MB"):
            outcomes(file, Limits(max_record_mb=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * MB  # the record has 20 MB


def test_array_is_streamed_in_bounded_memory(tmp_path):
    text = json.dumps([{"text": "x" * 5000}] * 8000)
    file = stored(tmp_path, text)
    tracemalloc.start()
    count = sum(1 for _ in read_raw(Span(file), Limits()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 8000
    assert peak < len(text) / 5


def test_files_in_a_bucket_are_opened_together_and_read_in_order(monkeypatch):
    together = threading.Barrier(containers.THREADS, timeout=60)

    def open_file(url):
        together.wait()
        return io.BytesIO(f'"{url}"\n2\n'.encode())

    monkeypatch.setattr(streams, "open_file", open_file)
    files = [InputFile(url=f"s3://b/{n}", name="", size=0) for n in range(2 * containers.THREADS)]
    found = [[outcome(p, Limits()) for p in read] for _, read in read_files(files, Limits())]
    assert found == [[file.url, 2] for file in files]
