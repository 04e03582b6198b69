"""`perturb faults` drafts a file that a build takes."""

import tomllib

from tests.pipeline.support import files_of, rows_of, with_call, write_jsonl


def failing(number, error, *, then_works):
    record = with_call(number)
    _, asking, good, reply = record["messages"]
    again = [asking, good] if then_works else []
    record["messages"][1:] = [asking, good | {"content": error}, *again, reply]
    return record


def test_errors_are_grouped_counted_and_given_a_reaction(perturb, tmp_path, out):
    records = [
        failing(n, f"Error: 503 upstream busy (req 7f{n})", then_works=True) for n in range(3)
    ]
    records += [failing(3, 'Error: 401 "get_order"\n[[fault]]', then_works=False)]
    records += [failing(n, f"Error: order A{n:05d} not found", then_works=False) for n in (4, 5)]
    logs, draft = (
        write_jsonl(tmp_path / "logs.jsonl", [*records, with_call(6)]),
        tmp_path / "f.toml",
    )
    assert (
        "Found 6 errors of 3 kinds in 7 records" in perturb("faults", logs, "--output", draft).out
    )

    busy, denied = tomllib.loads(draft.read_text())["fault"]
    assert (busy["reaction"], busy["weight"], busy["tools"]) == ("retry", 3, ["get_order"])
    assert (denied["reaction"], denied["results"]) == ("stop", ['Error: 401 "{tool}"\n[[fault]]'])
    assert "repeated the call, which worked (3)" in draft.read_text()
    assert "Left out: it quotes its own call's values" in draft.read_text()

    clean = write_jsonl(tmp_path / "clean.jsonl", [with_call(7)])
    flags = ["--faults", draft, "--only", "transient_failure", "--alpha", 1]
    assert perturb("build-dataset", clean, "-o", out, *flags).status == 0
    assert rows_of(out)[0].trajectory.messages[2].content in busy["results"]
    assert "upstream busy" in perturb("preview", clean, *flags).out
    assert "--overwrite" in perturb("faults", logs, "--output", draft).only_error(2)


def test_logs_without_errors_give_a_draft_that_a_build_takes(perturb, tmp_path):
    logs, draft = write_jsonl(tmp_path / "logs.jsonl", [with_call(1)]), tmp_path / "f.toml"
    assert "built-in errors" in perturb("faults", logs, "--output", draft).out
    assert (
        "Wrote 1 row" in perturb("build-dataset", logs, "--faults", draft, "-o", tmp_path / "o").out
    )


def test_logs_that_cannot_be_read_give_no_file(perturb, tmp_path):
    logs = write_jsonl(tmp_path / "logs.jsonl", [{"colour": "red"}])
    assert "1 more could not" in perturb("faults", logs, "--output", tmp_path / "f").only_error(1)
    assert not (tmp_path / "f").exists()


def test_nothing_private_gets_into_a_draft_or_out_of_a_file(perturb, tmp_path, out):
    private = ["203.0.113.42", "oncall@corp.io", "z9Y8x7W6v5" * 3, "q1W2e3R4t5" * 3, "Vera Quill"]
    error = "Error: 503 try again (upstream {}, ask {}, Authorization: Bearer {}, {})"
    error = error.format(*private)
    records = [failing(n, error, then_works=True) | {"reward": 0} for n in range(2)]
    records.append(failing(2, "Error: no customer Vera Quill", then_works=False))
    records[2]["messages"][1]["tool_calls"][0]["function"]["arguments"]["order_id"] = "Vera Quill"
    logs, draft = write_jsonl(tmp_path / "logs.jsonl", records), tmp_path / "f.toml"
    assert "Found 3 errors of 2 kinds" in perturb("faults", logs, "--output", draft).out
    assert not any(value in draft.read_text() for value in private)

    draft.write_text(f'[[fault]]\nname = "busy"\nreaction = "retry"\nresults = ["{error}"]')
    clean = write_jsonl(tmp_path / "clean.jsonl", [with_call(7)])
    flags = ["--faults", draft, "--only", "transient_failure", "--alpha", 1, "--redact"]
    assert perturb("build-dataset", clean, "-o", out, *flags).status == 0
    stored = repr([rows_of(out), files_of(out)])
    assert "upstream" in stored and not any(value in stored for value in private[:3])


def test_a_draft_of_comments_alone_is_taken(perturb, tmp_path, out):
    records = [failing(1, "Error: order A00001 not found", then_works=False)]
    logs, draft = write_jsonl(tmp_path / "logs.jsonl", records), tmp_path / "f.toml"
    assert "Wrote 0 faults" in perturb("faults", logs, "--output", draft).out
    assert perturb("build-dataset", logs, "-o", out, "--faults", draft).status == 0


def test_marked_results_are_found_with_the_reaction_that_they_call_for(perturb, tmp_path):
    errors = ["ValueError in <module>", "File has been modified since read", "Blocked by policy"]
    records = [failing(n, error, then_works=False) for n, error in enumerate(errors)]
    for record in records:
        record["messages"][2]["is_error"] = True
    logs, draft = write_jsonl(tmp_path / "logs.jsonl", records), tmp_path / "f.toml"
    assert "Found 3 errors" in perturb("faults", logs, "--output", draft).out
    stale, denied = tomllib.loads(draft.read_text())["fault"]
    assert (stale["reaction"], denied["reaction"], denied["cause"]) == ("reread", "stop", "denied")
