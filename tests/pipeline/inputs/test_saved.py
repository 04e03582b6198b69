"""Files as people save them: sheets, archives, pipes, and tables dumped as JSON."""

import csv
import gzip
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import warnings
import zipfile
from pathlib import Path

import pytest

from perturb.pipeline import build_dataset, open_dataset
from perturb.pipeline.inputs.discovery import discover
from perturb.pipeline.inputs.files import Limits
from perturb.pipeline.inputs.unpacking import unpacked
from perturb.schemas.errors import PerturbError
from tests.pipeline.support import contents_of, jsonl, rejects_of, with_call, write_jsonl

RECORDS = [with_call(number, reward=1) for number in range(4)]


@pytest.fixture
def same_as_plain(tmp_path, out):
    def check(source):
        build_dataset(RECORDS, tmp_path / "plain", alpha=0)
        manifest = build_dataset(source, out, alpha=0)
        assert contents_of(out) == contents_of(tmp_path / "plain") and manifest.counts.read == 4

    return check


def sheet(
    separator=",", above=(), header=("messages", "tools", "reward"), spell=json.dumps, below=()
):
    rows = [[spell(value) for value in record.values()] for record in RECORDS]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [*above, header, *below, *rows[:2], ["", ""], *rows[2:]]
    )
    return text.getvalue()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (sheet(), "utf-8-sig"),
        ("sep=;\r\n" + sheet(";"), "utf-8"),
        (sheet("\t"), "utf-16"),
        (
            sheet(above=[["Runs of March, all", "", ""], []], header=["Messages ", "TOOLS", "R"]),
            "utf-8",
        ),
        (sheet(spell=repr), "utf-8"),
        (sheet(below=[["", "", "-"]]), "utf-8"),
        (sheet(above=[["Run", "Run", "Score"]], below=[["json", "[json]", "%"], []]), "utf-8"),
        (sheet(spell=lambda value: json.dumps(value, indent=2)), "utf-8"),
    ],
    ids=[
        "excel",
        "semicolons",
        "tabs",
        "title",
        "pandas",
        "units",
        "three headers",
        "several lines",
    ],
)
def test_sheets(text, encoding, tmp_path, same_as_plain):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "runs.csv").write_bytes(text.encode(encoding))
    (tmp_path / "in" / "prices.csv").write_text("item,price\ntea,3\n")
    same_as_plain(tmp_path / "in")


def test_first_row_without_its_dialogue_is_a_reject_and_no_header(tmp_path, out):
    (tmp_path / "a.csv").write_text(sheet(below=[["", "", "1"]]))
    assert build_dataset(tmp_path / "a.csv", out).counts.written == 4
    assert len(rejects_of(out)) == 1


@pytest.mark.parametrize(
    ("separator", "cell", "value"),
    [(";", "1,0", 1.0), (";", "0,125", 0.125), (";", "1,234", "1,234"), (",", "1,5", "1,5")],
)
def test_decimal_commas(tmp_path, out, separator, cell, value):
    spell = lambda value: cell if value == 1 else json.dumps(value)  # noqa: E731
    (tmp_path / "a.csv").write_text(
        sheet(separator, header=("messages", "tools", "n"), spell=spell)
    )
    build_dataset(tmp_path / "a.csv", out, alpha=0)
    assert {row.metadata["n"] for row in open_dataset(out).rows()} == {value}


def test_no_column_hides_another_of_its_name(tmp_path, out):
    (tmp_path / "a.csv").write_text(sheet(header=("messages", "tools", "Messages")))
    with pytest.raises(PerturbError, match="two columns are called 'messages'"):
        build_dataset(tmp_path / "a.csv", out)


def test_bad_cells_cost_their_row_and_name_the_cause(tmp_path, out):
    cut = ('[{"role": "user", "content": "' + "x" * 40_000)[:32_767].replace('"', '""')
    (tmp_path / "a.csv").write_bytes(f'{sheet()}"{cut}",,\n"[""caf\xe9""]",,\n'.encode("cp1252"))
    assert build_dataset(tmp_path / "a.csv", out).counts.written == 4
    first, second = (reject["reason"] for reject in rejects_of(out))
    assert "Excel cut it" in first and "CSV UTF-8" in second


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_archives(kind, tmp_path, same_as_plain):
    write_jsonl(tmp_path / "in" / "a.jsonl", RECORDS[:1])
    write_jsonl(tmp_path / "in" / "deep" / "b.jsonl", RECORDS[1:])
    same_as_plain(shutil.make_archive(tmp_path / "runs", kind, tmp_path / "in"))


def test_an_archive_writes_nothing_outside_its_folder(perturb, tmp_path, out):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(write_jsonl(tmp_path / "a.jsonl", RECORDS), "../../a.jsonl")
    assert "cannot unpack a.tar" in perturb("build-dataset", tmp_path / "a.tar", "-o", out).err


def packed(path, *members):
    """A member is a name with bytes, or with the target of its link. `=` begins a hard link's."""
    if path.suffix == ".zip":
        with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(path, "w") as archive:
            for name, content in members:
                info = zipfile.ZipInfo(name)
                info.external_attr = (0o120777 if isinstance(content, str) else 0o100644) << 16
                archive.writestr(info, content)
        return path
    with tarfile.open(path, "w:gz" if path.suffix == ".tgz" else "w") as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type = tarfile.LNKTYPE if content[0] == "=" else tarfile.SYMTYPE
                info.linkname, content = content.lstrip("="), b""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


def lines_in(archive):
    folder = Path(unpacked(str(archive), archive.name))
    files = (path for path in folder.rglob("*.jsonl") if "/." not in str(path)[len(str(folder)) :])
    return sorted(line for path in files for line in path.read_bytes().splitlines(keepends=True))


A, B, C = b'{"a": 1}\n', b'{"b": 2}\n', b'{"c": 3}\n'


@pytest.mark.parametrize("name", ["a.zip", "a.tgz"])
@pytest.mark.parametrize(
    "members",
    [
        [("log.jsonl", A), ("./log.jsonl", B), ("log.jsonl", C)],
        [("log.jsonl", A), ("log.jsonl", A + B + C), ("log.jsonl", A + B)],
        [("log.jsonl", A), ("log.jsonl", B), ("log.jsonl", B + C), ("log.jsonl", A)],
        [("d/latest.jsonl", "day.jsonl"), ("d/day.jsonl", A + B + C), ("now", "d"), ("d/up", "..")],
        [("blobs/9f", A + B + C), ("v1/log.jsonl", "../blobs/9f"), ("v2/log.jsonl", "../blobs/9f")],
        [(".store/log.jsonl", A + B + C), ("logs", ".store"), ("notes.md", "/nowhere")],
    ],
    ids=["other logs", "grown", "both", "links", "blobs", "hidden"],
)
def test_an_archive_gives_each_record_once(tmp_path, name, members):
    assert lines_in(packed(tmp_path / name, *members)) == [A, B, C]


def test_hard_links_and_repeated_names_build(tmp_path, same_as_plain):
    first, rest = jsonl(RECORDS[:1]).encode(), jsonl(RECORDS[1:]).encode()
    links = ("d/a.jsonl", "=d/a.jsonl"), ("e/b.jsonl", "=d/a.jsonl")
    same_as_plain(packed(tmp_path / "a.tar", ("d/a.jsonl", first), *links, ("d/a.jsonl", rest)))


@pytest.mark.parametrize("name", ["a.zip", "a.tar"])
@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("a.jsonl", A + B), ("a.jsonl", B + C)], "two versions of 'a.jsonl'"),
        ([("a.json", b"[1]"), ("a.json", b"[1, 2]")], "two versions of 'a.json'"),
        ([("a.jsonl", A), ("b.jsonl", "gone.jsonl")], "'b.jsonl' is a link to 'gone.jsonl'"),
        ([("a.jsonl", A), ("b.jsonl", "b.jsonl")], "'b.jsonl' is a link"),
        ([("a.jsonl", A), ("logs", "..")], "'logs' is a link"),
    ],
)
def test_doubt_about_an_archive_is_an_error(tmp_path, name, members, message):
    with pytest.raises(PerturbError, match=message):
        lines_in(packed(tmp_path / name, *members))


@pytest.mark.parametrize("name", ["a.zip", "a.tgz", "a.tar"])
def test_a_cut_archive_is_whole_or_an_error(tmp_path, name):
    inner = packed(tmp_path / "inner.zip", ("c.jsonl", C)).read_bytes()
    whole = packed(tmp_path / name, ("a.jsonl", A), ("in", inner), ("b.jsonl", B)).read_bytes()
    end = 7 * 512 if name == "a.tar" else len(whole)
    for size in range(0, end, 32 if name == "a.tar" else 3):
        (tmp_path / name).write_bytes(whole[:size])
        with pytest.raises(PerturbError, match="damaged or cut short"):
            lines_in(tmp_path / name)
    (tmp_path / name).write_bytes(whole[:end])
    assert lines_in(tmp_path / name) == [A, B]
    (tmp_path / name).write_bytes(whole * 2)
    with pytest.raises(PerturbError, match="damaged or cut short"):
        lines_in(tmp_path / name)


KILLED = """
import os, sys
from perturb.pipeline.inputs import files, memory, unpacking
packed = files.InputFile(url=sys.argv[1], name="a", size=1, compression="gzip")
with memory.as_files([{"messages": []}]) as (records,):
    copies = unpacking.saved_stdin(), records, unpacking.with_large_unpacked([packed])[0].copy
    print(*filter(os.path.exists, copies), sep="\\n", flush=True)
    os.kill(os.getpid(), 9)
"""


def test_a_killed_build_leaves_no_copy_of_its_input(tmp_path):
    (source := tmp_path / "a.gz").write_bytes(gzip.compress(A))
    (temporary := tmp_path / "tmp").mkdir()
    command, environment = [sys.executable, "-c", KILLED, source], {"TMPDIR": str(temporary)}
    # The output ends when the sweeper, which shares it, has done.
    done = subprocess.run(command, input=A, capture_output=True, env=os.environ | environment)
    assert done.stdout.count(bytes(temporary)) == 3 and not list(temporary.iterdir())


def test_a_file_with_several_names_is_read_once(tmp_path, same_as_plain):
    real = write_jsonl(tmp_path / "logs/runs/run3.jsonl", RECORDS[:3])
    (tmp_path / "logs/latest.jsonl").symlink_to("runs/run3.jsonl")
    (tmp_path / "logs/current").symlink_to("runs")
    (tmp_path / "logs/saved.jsonl").hardlink_to(real)
    (tmp_path / "logs/only.jsonl").symlink_to(write_jsonl(tmp_path / "logs/blob", RECORDS[3:]))
    same_as_plain(tmp_path / "logs")
    repeats = ["current/run3.jsonl", "latest.jsonl", "saved.jsonl"]
    assert discover([str(tmp_path / "logs")], Limits()).passed_over == {
        "blob": "not a data file",
        **dict.fromkeys(repeats, "the same file as runs/run3.jsonl"),
    }


def test_a_broken_element_costs_no_other(tmp_path, out):
    text = json.dumps([*RECORDS[:2], with_call(9, note="HERE"), *RECORDS[2:]], indent=2)
    (source := tmp_path / "in.json").write_text(text.replace("HERE", 'a "b" c'))
    assert build_dataset(source, out, alpha=0).counts.read == 5 and len(contents_of(out)) == 4
    assert [(one["position"], one["kind"]) for one in rejects_of(out)] == [(3, "bad_json")]


def test_standard_input(monkeypatch, same_as_plain):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(jsonl(RECORDS).encode())))
    same_as_plain("-")


@pytest.mark.parametrize(
    "document",
    [
        {name: [record[name] for record in RECORDS] for name in RECORDS[0]},
        {"columns": [*RECORDS[0]], "data": [[*record.values()] for record in RECORDS]},
        {f"run {number}": record for number, record in enumerate(RECORDS)},
    ],
)
def test_tables_as_json(document, tmp_path, same_as_plain):
    same_as_plain(write_jsonl(tmp_path / "a.json", [document]))


def test_a_workbook_gets_the_next_step(perturb, tmp_path, out):
    (tmp_path / "a.xlsx").write_bytes(b"PK\x03\x04")
    assert "save the sheet as CSV" in perturb("build-dataset", tmp_path / "a.xlsx", "-o", out).err
