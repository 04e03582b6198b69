"""`rejected_argument`, `stale_write` and `denied_call`, and the rules that catch their bad rows."""

from itertools import product

import pytest
from msgspec.structs import replace

from perturb.schemas.analysis.causes import shows_cause, shows_fix
from perturb.schemas.rules import check_row
from perturb.transforms import Skip, edit_message
from perturb.transforms.context import default_context
from perturb.transforms.faults.own_faults import read_faults
from perturb.transforms.faults.printing import fill
from tests.dialogues import (
    agent,
    apply,
    call,
    dialogue,
    draws,
    draws_or_none,
    order_dialogue,
    result,
    tool,
    user,
)
from tests.transforms.test_wording import expansions

READ = tool("Read", "", file_path="")
EDIT = tool("Edit", "", file_path="", old_string="", new_string="")
BASH = tool("Bash", "", command="")


def lookup(request, schema="What to look for.", *, optional=False, **arguments):
    (name,) = arguments
    definition = tool("get_trips", "Get the trips.", **{name: schema})
    definition["parameters"]["required"] = [] if optional else [name]
    turns = [user(request), call("get_trips", **arguments), result({"trips": 2}), agent("Two.")]
    return dialogue(turns, [definition])


def coding():
    return dialogue(
        [
            user("Raise the timeout in /repo/app.py, then push."),
            call("Read", file_path="/repo/app.py"),
            result("1\ttimeout = 5"),
            call("Edit", file_path="/repo/app.py", old_string="timeout = 5", new_string="t = 9"),
            result("The file has been updated."),
            call("Bash", command="git push"),
            result("main -> main"),
            agent("Pushed."),
        ],
        [READ, EDIT, BASH],
    )


def own(reaction, text, **more):
    fault = {"name": "mine", "results": [text], "reaction": reaction, **more}
    return replace(default_context(), faults=read_faults({"fault": [fault]}))


def complaints(row, source):
    return " ".join(violation.message for violation in check_row(row, source))


def with_call(row, turn, **changes):
    (old,) = row.messages[turn].tool_calls
    return edit_message(row, turn, tool_calls=(replace(old, **changes),))


CLASSES = {"type": "string", "enum": ["first_class", "coach"]}


@pytest.mark.parametrize(
    ("source", "sent"),
    [
        (lookup("Trips on card B1042?", card="B1042"), {"b1042", "1042", "B-1042"}),
        (lookup("Trips on May 20th, 2024?", day="2024-05-20"), {"05/20/2024"}),
        (lookup("Any first class trips?", CLASSES, cabin="first_class"), {"first class"}),
        (lookup("Show my trips.", {"type": "integer"}, limit=20), {50}),
        (lookup("Show my trips.", optional=True, unit="metric"), {None}),
    ],
)
def test_the_first_call_is_fair_and_the_mended_one_is_the_source(source, sent):
    rows = draws("rejected_argument", source)
    assert {next(iter(row.steps[0].call.arguments.values()), None) for row in rows} == sent
    assert all(row.steps[1].call.arguments == source.steps[0].call.arguments for row in rows)


def test_the_schema_loses_the_example_that_would_make_the_first_call_a_mistake():
    source = lookup("Trips on card B1042?", "The card, such as 'A0001'.", card="B1042")
    for row in draws("rejected_argument", source):
        assert row.tools[0].properties["card"]["description"] == "The card."
        assert row.steps[0].call.arguments["card"] in row.messages[0].content


@pytest.mark.parametrize(
    "source",
    [
        lookup("Show 20 trips.", {"type": "integer"}, limit=20),
        lookup("Trips in metric units.", optional=True, unit="metric"),
        lookup("Trips on card B1042?", "Upper case card number", card="B1042"),
        lookup("Search for Lisbon.", query="Lisbon"),
    ],
)
def test_no_call_is_rejected_that_the_agent_could_have_got_right(source):
    assert draws_or_none("rejected_argument", source) == []


def test_the_rules_catch_a_bad_mend():
    source = lookup("Trips on card B1042?", card="B1042")
    row = draws("rejected_argument", source)[0]
    assert "does not tell how" in complaints(edit_message(row, 2, content="Error: bad"), source)
    assert "not a fair one" in complaints(with_call(row, 1, arguments={"card": "X9"}), source)
    assert "not a fair one" in complaints(
        replace(row, messages=(source.messages[0], *row.messages[1:])), source
    )
    assert "exactly one" in complaints(with_call(row, 1, arguments={"card": "B1042"}), source)


@pytest.mark.parametrize("name", ["rejected_argument", "stale_write", "denied_call"])
def test_the_errors_vary_and_the_test_split_has_its_own(name):
    def errors(split):
        rows = draws(name, order_dialogue(), 60, default_context(split))
        return {row.messages[row.perturbations[0].position].content for row in rows}

    train = errors("train")
    assert len(train) > 45 and train.isdisjoint(errors("test"))


def test_a_key_can_move_to_a_form_that_only_the_notice_gives():
    source = lookup("Trips on card B1042?", card="B1042")
    assert draws_or_none("deprecate_value", source) == []
    rows = [apply("deprecate_value", source, seed, keys=1, level=2) for seed in range(30)]
    for row in rows:
        first, second = (step.call.arguments["card"] for step in row.steps)
        assert first == "B1042" != second and shows_fix(row.steps[0].result, first, second)
        assert check_row(row, source) == []
    ruled = [row for row in rows if row.perturbations[0].claims.new not in row.steps[0].result]
    assert 0 < len(ruled) < len(rows) / 2
    unruled = edit_message(ruled[0], 2, content='{"error": "card is not valid"}')
    assert "does not name" in complaints(unruled, source)


@pytest.mark.parametrize(
    ("about_tool", "about_key", "applies"),
    [
        ("Get the fare to a stop, with 20% tax.", "The stop.", True),
        ("Get the fare to a stop, such as K12.", "The stop.", False),
        ("Get the fare to a 3-letter stop.", "The stop.", False),
        ("Get the fare to a stop.", "The stop, in 3 characters.", False),
        ("Get the fare to a stop.", "The stop, like 'north'.", False),
    ],
)
def test_a_key_is_respelt_only_if_no_description_shows_its_form(about_tool, about_key, applies):
    spec = tool("get_fare", about_tool, stop_id=about_key, people="Who travels.")
    turns = [user("What do two adults pay to B77?")]
    turns += [call("get_fare", stop_id="B77", people="two adults"), result({"fare": 9})]
    row = apply("deprecate_value", dialogue([*turns, agent("It is 9.")], [spec]), 0, keys=1)
    assert isinstance(row, Skip) != applies
    assert (
        not applies or [step.call.arguments["people"] for step in row.steps] == ["two adults"] * 2
    )


def test_a_ticker_is_never_respelt():
    assert isinstance(apply("deprecate_value", lookup("IBM?", symbol="IBM"), 0, keys=1), Skip)


def test_a_stale_write_is_sent_again_after_a_read_that_shows_a_newer_record():
    source = order_dialogue()
    for row in draws("stale_write", source):
        read, write, reread, again = row.steps[:4]
        assert (reread.call.name, again.call.name) == ("get_order", "cancel_order")
        assert reread.result != read.result and write.call.arguments == again.call.arguments
    blind = with_call(row, reread.turn, name="cancel_order", arguments=write.call.arguments)
    assert "does not look up" in complaints(blind, source)
    changed = edit_message(row, reread.answer, content=reread.result.replace("packed", "shipped"))
    assert "does not show what the agent acts on" in complaints(changed, source)


def test_text_that_is_gone_is_taken_from_the_second_read():
    rows = [row for row in draws("stale_write", coding()) if row.perturbations[0].claims.new]
    for row in rows:
        read, edit, reread, again = row.steps[:4]
        assert edit.call.arguments["old_string"] == "timeout=5" and "timeout=5" in read.result
        assert again.call.arguments["old_string"] in reread.result
    unchanged = edit_message(rows[0], reread.answer, content=read.result)
    assert "not what the lookups show" in complaints(unchanged, coding())


def test_a_denial_ends_the_row_although_a_twin_or_a_shell_is_listed():
    rows = draws("denied_call", order_dialogue())
    assert sum(bool(row.perturbations[0].claims.twins) for row in rows) > len(rows) / 2
    for row in [*rows, *draws("denied_call", coding())]:
        assert row.steps[-1].answer == len(row.messages) - 2 and row.outcome == "refused"
        error, said = (message.content for message in row.messages[-2:])
        if "user" in error.lower():
            assert "you declined" in said
        else:
            quoted = said.split('"')[-2] if "responded" in said else ""
            assert not any(name in said for name in row.tools_by_name if "_" in name)
            is_reviewed = any(line in error for line in expansions("en", "denied.review", "train"))
            told = "reviewed and not approved" if is_reviewed else "blocked"
            assert shows_cause(quoted, "denied") and quoted in error if quoted else told in said
    outage = edit_message(rows[0], len(rows[0].messages) - 2, content='{"error": "410 Gone"}')
    assert "stops as if forbidden" in complaints(outage, order_dialogue())


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [("value", "a1", "b2"), ("upper", "a1", "A1"), ("lower", "A1", "a1"), ("prefix", "1", "ID-1")],
)
def test_every_rejection_shows_its_fix(split, kind, old, new):
    slots = {"old": old, "new": new, "prefix": "ID-", "parameter": "key", "code": "invalid"}
    lines = [fill(line, slots) for line in expansions("en", f"rejected.{kind}", split)]
    assert [line for line in lines if not shows_fix(line, old, new)] == []


@pytest.mark.parametrize("language", ["en", "zh"])
def test_every_denial_reads_as_one(language):
    banks = product(("denied.policy", "denied.review", "denied.user"), ("train", "test"))
    lines = [x.replace("{code}", "denied") for b in banks for x in expansions(language, *b)]
    assert [line for line in lines if not shows_cause(line, "denied")] == []


@pytest.mark.parametrize(
    ("name", "context", "error"),
    [
        ("rejected_argument", own("fix", "E17 {parameter}={new}"), "E17 order_id=A1042"),
        ("stale_write", own("reread", "E18"), "E18"),
        ("denied_call", own("stop", "E19", cause="denied"), "E19"),
    ],
)
def test_each_has_a_reaction_in_a_faults_file(name, context, error):
    rows = draws(name, order_dialogue(), 12, context)
    assert error in {row.messages[row.perturbations[0].position].content for row in rows}
    assert all(row.perturbations[0].claims.verbatim for row in rows)
    fatal = draws("fatal_error", order_dialogue(), 6, context)
    assert not any(row.perturbations[0].claims.verbatim for row in fatal)


def test_an_own_fix_strikes_only_where_it_tells_how_to_mend():
    context = own("fix", "dates must be YYYY-MM-DD")
    assert draws("rejected_argument", lookup("May 20th?", day="2024-05-20"), 3, context)
    assert draws_or_none("rejected_argument", order_dialogue(), 9, context) == []


@pytest.mark.parametrize("split", ["train", "test"])
def test_a_local_tool_meets_no_trouble_of_a_web_service(split):
    names = "transient_failure error_fallback deprecate_tool redundant_output truncated_output"
    rows = [
        r for n in names.split() for r in draws_or_none(n, coding(), 30, default_context(split))
    ]
    assert {row.perturbations[0].name for row in rows} == {"transient_failure"}
    systems = {row.perturbations[0].claims.envelope for row in rows}
    assert systems == (
        {"shell", "python_files"} if split == "train" else {"subprocess", "node_files"}
    )
