"""What is kept out of the rows gets out by no other file or output."""

import pytest

from perturb.pipeline import build_dataset, report_dataset
from perturb.pipeline.building.start import Build
from perturb.pipeline.storage import Folder
from tests.pipeline.support import files_of, jsonl, rejects_of, rows_of, with_call, write_jsonl

SECRET = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
TOKEN, EMAIL = f"ghp_{SECRET}", "vera.quill@corpmail.io"


def leaky(number, **fields):
    record = with_call(number, **fields)
    record["messages"][0]["content"] += f" Use {TOKEN}."
    return record


def everything_in(folder):
    return f"{files_of(folder)}{rows_of(folder)}"


@pytest.fixture
def faults(tmp_path):
    path = tmp_path / "faults.toml"
    results = f'results = ["Busy for {EMAIL} with {TOKEN}"]'
    path.write_text(f'[[fault]]\nname = "busy"\n{results}\nreaction = "retry"\n')
    return path


def test_the_summary_says_what_was_replaced(perturb, tmp_path, out):
    source = write_jsonl(tmp_path / "a.jsonl", [leaky(1), with_call(2, user=EMAIL)])
    said = perturb("build-dataset", source, "-o", out, "--redact").out
    assert "credentials in 1 record and personal data in 1 record; --allow-secrets" in said
    assert SECRET not in perturb("preview", source, "--full").out
    assert SECRET in perturb("preview", source, "--full", "--allow-secrets").out


def test_keep_values_and_faults_stay_out_of_the_dataset(faults, out):
    records = [with_call(n, key=TOKEN, user=EMAIL if n % 2 else "") for n in range(8)]
    options = {"keep": {"key": TOKEN, "user": EMAIL}, "only": "transient_failure", "alpha": 1}
    manifest = build_dataset(records, out, faults=faults, redact=True, **options)
    assert manifest.counts.written == 4 and "Busy for" in str(rows_of(out))
    assert SECRET not in everything_in(out) and EMAIL not in everything_in(out)
    assert "has to be put back" in (out / "README.md").read_text()


def test_the_stored_plan_holds_no_credential(faults, tmp_path, out):
    source = write_jsonl(tmp_path / "a.jsonl", [leaky(n, key=TOKEN) for n in range(4)])
    build = Build([str(source)], Folder(out), {"keep": {"key": TOKEN}, "faults": faults}, False)
    with build.claim:
        build.begin()
        stored = str(files_of(out))
    assert "Busy for" in stored and SECRET not in stored


def test_rejects_hold_no_credential(tmp_path, out):
    too_large = leaky(2)
    too_large["messages"][1]["tool_calls"][0]["function"]["arguments"]["n"] = 10**30
    deep = '{"messages": ' + "[" * 900 + f'"{TOKEN}"' + "]" * 900 + "}\n"
    records = [with_call(1), too_large, {"note": TOKEN}, {"messages": [{"role": TOKEN}]}]
    (tmp_path / "a.jsonl").write_text(jsonl(records) + f'{{"key": "{TOKEN}" oops}}\n' + deep)
    build_dataset(tmp_path / "a.jsonl", out)
    assert len(rejects_of(out)) == 5
    assert not any(SECRET[at : at + 12] in everything_in(out) for at in (0, 12, 24))


def test_allowed_secrets_are_in_the_rows_only(tmp_path, out):
    build_dataset([leaky(1)], out, allow_secrets=True, alpha=1, only="transient_failure")
    report_dataset(out, tmp_path / "r.html")
    assert SECRET in str(rows_of(out))
    assert "Where is my order" in (tmp_path / "r.html").read_text("utf-8")
    for page in (out / "README.md", tmp_path / "r.html"):
        assert SECRET not in page.read_text("utf-8")
