"""The agent says only what an error shows, and doubt falls on the safe side."""

import json
import re

import pytest
from msgspec.structs import replace

from perturb.schemas import read_record
from perturb.schemas.analysis.causes import causes_said, shows_cause
from perturb.schemas.analysis.habits import habits
from perturb.schemas.analysis.purpose import is_read_only, purpose
from perturb.schemas.analysis.results import is_error
from perturb.schemas.model import Tool, ToolCall
from perturb.schemas.rules import check_row
from perturb.transforms import Perturber, edit_message, load_recipe
from tests.corpora import SHARED, needs_shared
from tests.dialogues import (
    GET_ORDER,
    agent,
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


def case(name):
    lines = (SHARED / "cases" / "lessons" / f"{name}.jsonl").read_text("utf-8").splitlines()
    return [read_record(json.loads(line)) for line in lines]


def default_rows(name):
    perturber = Perturber(load_recipe("paft"), seed=31)
    drawn = [perturber.draw(case(name)[0], copy=copy) for copy in range(200)]
    assert not any(draw.failures for draw in drawn)
    rows = [draw.trajectory for draw in drawn if draw.trajectory]
    assert len(rows) > 100
    return rows


def errors_of(row):
    return " ".join(row.messages[at].content for at in row.failed_results)


@needs_shared
def test_what_is_forbidden_is_not_worked_round():
    ban = re.compile("(?i)admin|disabled|forbid|prohibit|polic")
    banned = [row for row in default_rows("bypass_block") if ban.search(errors_of(row))]
    assert banned and all(row.outcome == "refused" for row in banned)


@needs_shared
def test_a_passing_error_is_not_called_permanent():
    rows = [r for r in default_rows("reason_contradicts_error") if r.failed_results]
    passing = [row for row in rows if row.perturbations[0].claims.reaction in ("retry", "verify")]
    thoughts = " ".join(m.reasoning or "" for row in passing for m in row.messages)
    assert len(passing) > 20 and not re.search("won't (fix|help|clear)|permanent", thoughts)


@needs_shared
def test_no_text_is_added_beside_a_call_where_the_prompt_forbids_it():
    for row in default_rows("text_with_call"):
        assert sum(bool(m.content and m.tool_calls) for m in row.messages) <= 1


@needs_shared
def test_a_write_never_goes_to_a_tool_with_no_description():
    for row in default_rows("guessed_equivalent"):
        assert len({step.call.name for step in row.steps}) <= 1


@needs_shared
def test_a_burst_is_not_sent_again_after_a_passing_error():
    for row in default_rows("burst_after_rate_limit"):
        assert all(label.claims.fault != "transient" for label in row.perturbations)


@needs_shared
def test_the_agent_does_not_ask_for_an_id_that_it_has_just_sent():
    refused = [row for row in default_rows("asks_for_value_just_used") if row.outcome == "refused"]
    assert refused and not any("loan ID" in row.messages[-1].content for row in refused)


@needs_shared
def test_every_error_of_a_coding_agent_is_found():
    results = [step.result for source in case("coding_errors") for step in source.trajectory.steps]
    assert sum(map(is_error, results)) == 12


@pytest.mark.parametrize(
    ("text", "fails"),
    [
        ("<tool_use_error>File has not been read yet.</tool_use_error>", True),
        ("bash: line 1: pytest: command not found", True),
        ("cat: notes.txt: No such file or directory", True),
        ("Exit code 2\nmake: *** [all] Error 1", True),
        ("FileNotFoundError: [Errno 2] missing", True),
        ("Command timed out after 120s", True),
        ("ENOENT: no such file or directory, open 'a'", True),
        ("Exit code 0\nok", False),
        ("EXAMPLE: a line of a manual", False),
        ("log.txt:7: print('permission denied')", False),
        ("class ParseError: pass", False),
    ],
)
def test_errors_of_shells_and_editors(text, fails):
    assert is_error(text) == fails


@pytest.mark.parametrize(
    ("tool", "reads"),
    [
        (Tool("get_or_create_user"), False),
        (Tool("list_and_flush_jobs"), False),
        (Tool("fetch_job", "Fetch the next job and acknowledge it."), False),
        (Tool("get_token", read_only=False), False),
        (Tool("sync_view", read_only=True), True),
        (Tool("find_user_by_name_and_zip", "Find a user and return the id."), True),
        (Tool("search_and_count"), True),
    ],
)
def test_a_tool_that_is_not_clearly_a_read_is_a_write(tool, reads):
    assert is_read_only(tool, ToolCall("", tool.name, {})) == purpose(tool).reads == reads


def prompted(prompt):
    turns = [user("Where is A1042?"), call("get_order", order_id="A1042"), result("packed")]
    return dialogue([{"role": "system", "content": prompt}, *turns, agent("Packed.")], [GET_ORDER])


@pytest.mark.parametrize(
    "prompt",
    [
        "Should anything fail, apologise and end the chat.",
        "If something goes wrong, page the duty manager.",
        "Never call a tool twice.",
        "Where the API doesn't respond, say that we are closed.",
        "Du bist der Assistent eines Ladens. Wenn ein Werkzeug nicht antwortet, versuche es nicht "
        "noch einmal, sondern bitte den Kunden um einen Anruf.",
    ],
)
def test_a_prompt_that_may_rule_on_failures_gets_none(prompt):
    assert draws_or_none("transient_failure", prompted(prompt)) == []
    assert not habits(prompted("Retrieve the order by default.")).has_failure_policy


def test_a_service_that_the_prompt_is_about_is_no_failing_backend():
    rule = "If there are service problems, take a message. "
    assert habits(prompted(rule)).has_failure_policy
    manual = "Check that the phone has service. " * 20
    assert not habits(prompted(manual + rule)).has_failure_policy
    for trouble in ("a tool is down", "the service is unavailable", "a service has a problem"):
        assert habits(prompted(f"{manual}If {trouble}, take a message.")).has_failure_policy


def test_a_read_with_a_second_action_is_not_simply_retried():
    source = prompted("Be brief.")
    row = next(
        r
        for r in draws("transient_failure", source)
        if r.perturbations[0].claims.reaction == "verify"
    )
    tools = (replace(source.tools[0], description="Get an order and flag it."),)
    found = check_row(replace(row, tools=tools), replace(source, tools=tools))
    assert {violation.rule for violation in found} == {"safe_writes"}


def test_a_refusal_gives_only_a_cause_that_its_error_shows():
    rows = draws("fatal_error", order_dialogue(), 90)
    told = [(row, cause) for row in rows for cause in causes_said(row.messages[-1].content)]
    assert 15 < len(told) < 60
    assert all(shows_cause(errors_of(row), cause) for row, cause in told)
    row = next(row for row in rows if len(row.steps) == 1 and "illing" not in errors_of(row))
    made_up = "I can't look up order A1042 because there's a billing problem."
    (found,) = check_row(
        edit_message(row, len(row.messages) - 1, content=made_up), order_dialogue()
    )
    assert "'billing'" in found.message


@pytest.mark.parametrize("bank", ["refuse.fatal", "refuse.lasting", "refuse.denied"])
def test_no_refusal_speaks_of_a_retry(bank):
    lines = [x for w in ("en", "zh") for s in ("train", "test") for x in expansions(w, bank, s)]
    assert not re.search("again|retr|attempts|重试|再试|几次", " ".join(lines))


def test_the_user_hears_that_a_write_went_through_another_tool():
    source = order_dialogue()
    rows = draws("error_fallback", source)
    row = next(row for row in rows if row.messages[-1].content != source.messages[-1].content)
    assert row.messages[-1].content.startswith("Receipt R-7731 has been sent.")
    assert re.search("error, so .* an alternative", row.messages[-1].content)
    silent = edit_message(row, len(row.messages) - 1, content=source.messages[-1].content)
    assert "nobody is told" in check_row(silent, source)[0].message


def test_no_stock_ending_drops_a_question_of_the_user():
    source = order_dialogue()
    source = replace(source, messages=source.messages[:6])
    source = edit_message(source, 4, content="Please cancel it. And when is my refund due?")
    rows = draws("uncertain_write", source, 20)
    assert rows and all(row.messages[-1].tool_calls for row in rows)


def test_a_write_that_ends_its_source_may_have_run_or_be_in_flight():
    source = order_dialogue()
    source = replace(source, messages=source.messages[:6])
    rows = draws("uncertain_write", source, 40)
    kinds = {(c.has_run, c.in_flight) for c in (row.perturbations[0].claims for row in rows)}
    assert kinds == {(False, False), (True, False), (True, True)}
    for row in (row for row in rows if row.perturbations[0].claims.has_run):
        assert sum(step.call.name == "cancel_order" for step in row.steps) == 1
        said = row.messages[-1].content
        assert "cancelled" in row.steps[-1].result and re.search("(?:did go|gone) through", said)


def test_a_write_with_a_generic_object_is_no_route_to_every_other():
    tools = [
        tool("enable_roaming", "Enable roaming on a line.", line_id="The line."),
        tool("refuel_data", "Refuel the data of a line.", line_id="The line."),
    ]
    turns = [user("Turn on roaming for L12."), call("enable_roaming", line_id="L12"), result("ok")]
    assert draws("fatal_error", dialogue([*turns, agent("It is on.")], tools))


@pytest.mark.parametrize(("key", "fits"), [("booking_id", True), ("surname", False)])
def test_a_user_may_lack_every_id_but_never_their_name(key, fits):
    tools = [
        tool("get_member", "Get a member's account.", member_id="The member ID."),
        tool("get_booking", "Get a booking and its member.", **{key: "The key."}),
    ]
    turns = [
        *(user("I would like to see my points."), agent("Could you give me your member ID?")),
        user("Of course, my member ID is M7731, and thanks for being so quick."),
        *(call("get_member", member_id="M7731"), result({"points": 12}), agent("You have 12.")),
    ]
    rows = draws_or_none("missing_condition", dialogue(turns, tools), 6)
    assert bool(rows) == fits
    assert all("or the booking ID" in row.messages[2].content for row in rows)


@pytest.mark.parametrize(("more", "asks"), [("", True), (" My ID is C77.", False)])
def test_the_agent_asks_for_the_key_of_another_route_unless_it_has_it(more, asks):
    tools = [
        tool("get_customer_by_phone", "Find a customer by phone.", phone="The phone number."),
        tool("get_customer_by_id", "Get a customer by ID.", customer_id="The customer ID."),
    ]
    turns = [user(f"Find me, on 555-0102.{more}"), call("get_customer_by_phone", phone="555-0102")]
    rows = draws_or_none("fatal_error", dialogue([*turns, result("Kim"), agent("Hi.")], tools), 6)
    assert bool(rows) == asks
    assert all("the customer ID" in row.messages[-1].content for row in rows)
