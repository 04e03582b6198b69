"""A transform skips a row, or words it otherwise, where a reader would not believe it."""

import re

import pytest
from msgspec.structs import replace

from perturb.schemas.analysis.causes import causes_said, shows_cause
from perturb.schemas.analysis.results import stated_wait
from perturb.schemas.model import Message
from perturb.transforms import Skip, catalogue
from perturb.transforms.editing.speech import gist_of
from perturb.transforms.faults.systems import systems
from perturb.transforms.language.actions import spoken_action
from tests.dialogues import (
    CANCEL_ORDER,
    GET_ORDER,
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

BASH = tool("bash", "Run a shell command.", command="The command.")
PYTHON = tool("execute_python", "Run Python code.", code="The code.")
NAMES = {"type": "array", "items": {"type": "string"}}
MOVE = tool("move_files", "Move files to a directory.", names=NAMES, directory="Where to.")


def one_call(spec, arguments, prompt="You help people.", **fields):
    turns = [
        {"role": "system", "content": prompt},
        user("Please take care of this for me."),
        call(spec["name"], **arguments) | fields,
        result({"state": "done"}),
        agent("That is done."),
    ]
    return dialogue(turns, [spec])


@pytest.mark.parametrize(
    ("name", "spec", "arguments", "applies"),
    [
        ("denied_call", PYTHON, {"code": "print(6 * 7)"}, False),
        ("denied_call", BASH, {"command": "python3 -c 'print(6 * 7)'"}, False),
        ("denied_call", BASH, {"command": "rm -r build"}, True),
        ("transient_failure", MOVE, {"names": ["a", "b"], "directory": "old"}, False),
        ("transient_failure", MOVE, {"names": ["a"], "directory": "old"}, True),
        ("transient_failure", BASH, {"command": "mv a b && mv c a"}, False),
        ("transient_failure", BASH, {"command": "mv a b"}, True),
        ("redundant_output", BASH, {"command": "ls"}, False),
    ],
)
def test_trouble_that_would_teach_a_wrong_move_is_skipped(name, spec, arguments, applies):
    assert bool(draws_or_none(name, one_call(spec, arguments), 6)) == applies


@pytest.mark.parametrize(
    "prompt", ["Give your reasoning before using any tool.", "Before each tool call, think aloud."]
)
def test_a_bare_call_is_not_copied_where_the_prompt_demands_reasoning(prompt):
    key = {"order_id": "A1"}
    assert not draws_or_none("transient_failure", one_call(GET_ORDER, key, prompt), 3)
    assert draws("transient_failure", one_call(GET_ORDER, key, prompt, content="I need it."), 3)


def test_a_thought_names_both_tools():
    source = one_call(GET_ORDER, {"order_id": "A1"}, reasoning_content="I need to get the order.")
    for row in draws("deprecate_tool", source, 12):
        claims = row.perturbations[0].claims
        thought = row.messages[claims.failed[0] + 1].reasoning
        assert claims.tool in thought and claims.replacement in thought


def test_a_thought_quotes_only_a_whole_clause_of_the_error():
    source = one_call(GET_ORDER, {"order_id": "A1"}, reasoning_content="I need to get the order.")
    rows = draws("transient_failure", source, 40)
    rows = [row for row in rows if re.search('(?:returned|with) "', row.messages[4].reasoning)]
    assert len(rows) > 10
    for row in rows:
        quoted, error = row.messages[4].reasoning.split('"')[1], row.messages[3].content
        assert not re.search("[<>/{}…]", quoted)
        assert all(word in error for word in re.findall(r"\w+", quoted))


def test_a_thought_after_a_second_failure_says_that_it_is_the_second():
    source = one_call(GET_ORDER, {"order_id": "A1"}, reasoning_content="I need to get the order.")
    row = apply("error_fallback", source, 0, after_retries=1)
    first, second = (row.messages[at].reasoning.split(". ")[0] for at in (4, 6))
    assert not re.search("again|second", first) and "again" in second


@pytest.mark.parametrize(
    ("error", "gist"),
    [
        ('{"error": "Error: HTTP error! status: 410"}', "HTTP error! status: 410"),
        ('Post "https://a/b": dial tcp 10.0.0.1:443: connection refused', "connection refused"),
        ("410 Client Error: Gone for url: https://a/b", "410 Client Error: Gone"),
        ("Error executing tool get_order: Server is busy", "Server is busy"),
        ("Blocked by a guardrail. Do not retry.", "Blocked by a guardrail"),
        ("get_order is deprecated, use fetch_order", "get_order is deprecated, use fetch_order"),
        ("Error: RateLimitError('Too many requests')", "Too many requests"),
        ("Error: ReadError('gone')\n Please fix your mistakes.", ""),
    ],
)
def test_the_quoted_part_of_an_error_makes_sense_alone(error, gist):
    assert gist_of(error) == gist


@pytest.mark.parametrize("name", ["deprecate_tool", "error_fallback", "spare_tools"])
def test_all_twins_of_a_row_have_one_reason_to_exist(name):
    reasons = set()
    for row in draws(name, order_dialogue()):
        twins = [row.tools_by_name[twin] for twin in row.perturbations[-1].claims.twins]
        (reason,) = {twin.description.partition(". ")[2] for twin in twins}
        suffixes = {t.name.removeprefix(t.origin) for t in twins if t.name.startswith(t.origin)}
        assert len(suffixes) <= 1 and (reason or not suffixes)  # only another verb needs none
        routes = re.findall(r"\b(?:v\d|backup|secondary|fallback)\b", reason)
        assert all(suffix == f"_{route}" for suffix in suffixes for route in routes)
        reasons.add(reason)
    assert len(reasons) > 2


@pytest.mark.parametrize("name", ["deprecate_tool", "error_fallback", "spare_tools", "denied_call"])
def test_one_house_has_no_synonyms_test_data_or_foreign_errors(name):
    source = order_dialogue()
    policy = Message("system", "Always be polite to the customer. " * 20)
    rows = draws(name, replace(source, messages=(policy, *source.messages)), 40)
    vendors = {system.name for system in systems("train") if system.kind == "vendor"}
    for row in rows:
        claims = row.perturbations[-1].claims
        assert all(twin.startswith(model) for twin, model in claims.twins.items())
        assert not any("get_order" in decoy for decoy in claims.decoys)
        assert claims.envelope not in vendors
    firsts = {row.steps[0].call.name for row in rows}
    assert (firsts == {"get_order"}) == (name == "deprecate_tool")
    assert firsts <= {"get_order", "get_order_replica", "get_order_fast"}


@pytest.mark.parametrize(
    ("parameter", "first", "second", "applies"),
    [
        ("cuisine", "Italian", "Chinese", False),
        ("symbol", "AAPL", "MSFT", True),
        ("symbol", "AAPL", "msft", False),
        ("email", "kim@example.com", "lee@example.com", True),
        ("email", "kim@example.com", "Lee@Example.com", False),
        ("date", "2024-05-01", "2024-06-03", True),
        ("date", "2024-05-01", "June 3", False),
    ],
)
def test_a_rejection_rules_out_no_value_that_another_call_sends(parameter, first, second, applies):
    spec, turns = tool("search_news", "Search the news.", **{parameter: "Which one."}), []
    for value in (first, second):
        turns += [user(f"Any news on {value} then?"), call("search_news", **{parameter: value})]
        turns += [result({"found": 3}), agent("I found three stories.")]
    rows = draws_or_none("rejected_argument", dialogue(turns, [spec]), 40)
    assert bool(rows) == applies
    assert not any(first in row.steps[0].result for row in rows)


@pytest.mark.parametrize(
    ("first", "second", "applies"),
    [
        ({"limit": 5}, {"limit": 3}, True),
        ({"limit": 5}, {"limit": 20}, False),
        ({"unit": "metric"}, {"unit": "imperial"}, True),
        ({"unit": "metric"}, {}, False),
    ],
)
def test_no_later_call_breaks_a_limit_or_leaves_out_a_required_field(first, second, applies):
    spec, turns = tool("list_storms", "List storms.", limit="How many.", unit="Of speed."), []
    spec["parameters"]["required"] = []
    spec["parameters"]["properties"]["limit"]["type"] = "integer"
    for arguments in (first, second):
        turns += [user("Any storms now?"), call("list_storms", **arguments)]
        turns += [result({"found": 3}), agent("I found three.")]
    assert bool(draws_or_none("rejected_argument", dialogue(turns, [spec]), 20)) == applies


def test_a_rejection_takes_only_the_form_out_of_a_description():
    text = "The id of the user (must own the content), such as 'kim_7'."
    spec = tool("get_content", "Get a user's content.", user_id=text)
    turns = [
        user("I am sam_12."),
        call("get_content", user_id="sam_12"),
        result({}),
        agent("None."),
    ]
    for row in draws("rejected_argument", dialogue(turns, [spec]), 4):
        kept = row.tools[0].properties["user_id"]["description"]
        assert kept == "The id of the user (must own the content)."


def test_a_tool_that_the_user_quotes_keeps_its_name():
    spec = tool("create", "Create a file.", path="The file.")
    turns = [call("create", path="a.py"), result({"ok": True}), agent("Done.")]
    plain, quoting = "Add a file for me.", "Note that commands such as 'create' open files."
    assert draws("rename_tools", dialogue([user(plain), *turns], [spec]), 6)
    assert not draws_or_none("rename_tools", dialogue([user(quoting), *turns], [spec]), 6)


def test_no_refusal_passes_over_another_change_that_was_asked_for():
    update = tool("update_content", "Update the content.", content_id="Its id.")
    retitle = tool("update_playlist", "Rename a playlist.", playlist="Its name.")
    delete = tool("delete_content", "Delete the content.", content_id="Its id.")

    def refusals(request):
        turns = [user(request), call("update_content", content_id="C1"), result({}), agent("Done.")]
        return draws_or_none("fatal_error", dialogue(turns, [update, retitle, delete]), 6)

    assert refusals("Please update content C1.")
    assert not refusals("Please update content C1 and delete content C2.")


def test_a_calculator_fails_only_as_its_framework_does():
    tip = tool("calculate_tip", "Calculate the tip for a bill.", amount="The bill.")
    rows = draws("transient_failure", one_call(tip, {"amount": "50"}))
    printers = {row.perturbations[0].claims.envelope for row in rows}
    assert printers == {"fastmcp", "langchain", "mcp"}


def test_a_twin_differs_by_its_verb_or_an_affix_and_no_rename_adds_a_second_synonym():
    find = tool("generate_customer_id", "Generate an id for a new customer.", email="Their email.")
    for row in draws("spare_tools", one_call(find, {"email": "kim@example.com"}), 20):
        verbs = {name: {"generate", "create"} & {*name.split("_")} for name in row.tools_by_name}
        assert all("customer_id" in name for name in verbs)
        renamed = apply("rename_tools", row).perturbations[-1].claims.renamed
        assert all(verbs[old] <= {*new.split("_")} for old, new in renamed.items())


def test_every_transform_has_words_for_an_agent_that_thinks():
    source = order_dialogue()
    messages = [
        replace(m, reasoning="I see.") if m.role == "assistant" else m for m in source.messages
    ]
    thinker = replace(source, messages=tuple(messages))
    for name in catalogue():
        rows = draws_or_none(name, thinker, 9)
        assert bool(rows) == bool(draws_or_none(name, source, 9)), name
        assert all(m.reasoning for row in rows for m in row.messages if m.role == "assistant")


@pytest.mark.parametrize(
    "prompt",
    [
        "Make at most one tool call at a time.",
        "Never call functions in parallel.",
        "Parallel tool calls are not allowed.",
        "Call tools one at a time.",
    ],
)
def test_calls_are_not_repeated_together_where_the_prompt_forbids_it(prompt):
    def two_calls(prompt):
        source = one_call(GET_ORDER, {"order_id": "A1"}, prompt)
        system, request, turn, answer, reply = source.messages
        second = replace(turn.tool_calls[0], id="second", arguments={"order_id": "A2"})
        turn = replace(turn, tool_calls=(*turn.tool_calls, second))
        turns = (system, request, turn, answer, replace(answer, tool_call_id="second"), reply)
        return replace(source, messages=turns)

    assert draws("deprecate_tool", two_calls("Make independent calls in parallel."), 3)
    assert not draws_or_none("deprecate_tool", two_calls(prompt), 3)


def test_a_parameter_keeps_its_name_where_a_description_offers_it_as_a_value():
    field = "Available fields: 'email_id', 'subject'."
    spec = tool("get_email", "Get a field of an email.", email_id="The email.", zip=field)
    for row in draws("rename_parameters", one_call(spec, {"email_id": "7", "zip": "x"}), 9):
        assert [*row.perturbations[0].claims.renamed_parameters] == ["zip"]


def test_a_refusal_that_waits_for_a_value_keeps_the_label_and_does_not_end_the_task():
    turns = [
        user("Where is my order?"),
        agent("Reasoning: I need its id.\n<question>What is the order ID?</question>"),
        user("It is A1042."),
        call("get_order", order_id="A1042") | {"content": "Reasoning: I can look it up."},
        result({"state": "sent"}),
        agent("Reasoning: I have it.\n<answer>It was sent.</answer>"),
    ]
    for row in draws("missing_condition", dialogue(turns, [GET_ORDER]), 6):
        assert re.fullmatch(r"(?s)Reasoning: .*</question>", row.messages[-1].content)


def test_an_offer_of_a_hand_off_does_not_end_the_task():
    transfer = tool("transfer_to_human_agents", "Transfer the user to a human.", summary="Why.")
    turns = [
        user("Where is order A1042? Put questions in <question></question>."),
        call("get_order", order_id="A1042") | {"content": "I can look it up."},
        result({"state": "sent"}),
        agent("I have it.\n<answer>It was sent.</answer>"),
    ]
    for row in draws("fatal_error", dialogue(turns, [GET_ORDER, transfer]), 6):
        assert row.messages[-1].content.endswith("</question>")


def test_a_rate_limit_is_not_tried_three_times():
    rows = [apply("fatal_error", order_dialogue(), seed, after_retries=1) for seed in range(60)]
    causes = {row.perturbations[0].claims.cause for row in rows if len(row.perturbations) > 1}
    assert len(causes) > 3 and "rate_limit" not in causes


@pytest.mark.parametrize(("wanted", "refuses"), [("A1", False), ("A2", True)])
def test_no_refusal_follows_a_lookup_that_has_already_found_the_record(wanted, refuses):
    turns = [user("Cancel the order with the camera. It is A1 or A2.")]
    for key in ("A1", "A2"):
        turns += [call("get_order", order_id=key), result({"reason": f"late-{key}77"})]
    turns += [agent("Shall I?"), user("Yes.")]
    turns += [
        call("get_note", text="late-A177", also=f"late-{wanted}77"),
        result("ok"),
        agent("Done."),
    ]
    source = dialogue(turns, [GET_ORDER, tool("get_note", "Get a note.", text="One.", also="Two.")])
    rows = [apply("fatal_error", source, seed, after_retries=1) for seed in range(40)]
    struck = {row.steps[-1].call.arguments.get("order_id") for row in rows if row.perturbations}
    assert ("A2" in struck) == refuses


def test_a_thought_on_a_denial_names_the_tool_that_was_called():
    source = one_call(GET_ORDER, {"order_id": "A1"}, reasoning_content="I need to get the order.")
    source = replace(source, messages=source.messages[:-1])
    rows = draws("denied_call", source, 30)
    assert len({row.steps[0].call.name for row in rows}) > 1
    for row in rows:
        assert re.search(rf"\b{row.steps[0].call.name}\b", row.messages[-1].reasoning)


@pytest.mark.parametrize("wish", ["have moved", "want to modify the address of my user account"])
def test_no_refusal_follows_a_lookup_that_the_next_call_does_not_need(wish):
    find = tool("get_user", "Get a user's account.", user_id="Their id.")
    move = tool("modify_address", "Modify an address.", user_id="Their id.", street="The street.")
    turns = [
        user(f"I am U77, and {wish}."),
        call("get_user", user_id="U77"),
        result({"status": "ok"}),
    ]
    turns += [agent("Where to?"), user("Mill Lane.")]
    turns += [
        call("modify_address", user_id="U77", street="Mill Lane"),
        result("ok"),
        agent("Done."),
    ]
    rows = draws("fatal_error", dialogue(turns, [find, move]), 30)
    assert {row.steps[-1].call.name for row in rows} == {"modify_address"}


def test_no_denial_under_a_prompt_that_may_order_a_transfer():
    prompt = "Say ###TRANSFER if the system raises a compliance flag."
    assert draws("denied_call", one_call(GET_ORDER, {"order_id": "A1"}), 3)
    assert not draws_or_none("denied_call", one_call(GET_ORDER, {"order_id": "A1"}, prompt), 3)


def test_a_hand_off_has_no_twin():
    transfer = tool("transfer_to_human_agents", "Transfer the user to a human.", summary="Why.")
    assert not draws_or_none("spare_tools", one_call(transfer, {"summary": "Angry."}), 3)


def test_one_retry_works_beside_a_twin():
    rows = [apply("transient_failure", order_dialogue(), n, level=3, twins=0.5) for n in range(30)]
    claims = [row.perturbations[0].claims for row in rows]
    assert {(bool(own.twins), len(own.failed)) for own in claims} == {(1, 1), (0, 1), (0, 2)}


def test_a_rate_limit_or_a_stated_wait_never_comes_twice():
    rows = [apply("transient_failure", order_dialogue(), n, level=3) for n in range(600)]
    rows += [apply("fatal_error", order_dialogue(), n, after_retries=1) for n in range(100)]
    errors = [(row, row.messages[min(row.failed_results)].content) for row in rows]
    waiting = [row for row, e in errors if stated_wait(e) or shows_cause(e, "rate_limit")]
    assert {len(row.failed_results) for row in waiting} == {1}


def test_no_dead_end_where_the_policy_has_already_answered():
    def source(reply):
        turns = [{"role": "system", "content": "Orders that have shipped are final. " * 80}]
        turns += [user("I want a refund."), agent(reply), user("Please look at order A1042.")]
        turns += [call("get_order", order_id="A1042"), result({"status": "shipped"})]
        return dialogue([*turns, agent("It has shipped, so it is final.")], [GET_ORDER])

    assert draws("fatal_error", source("Which order is it?"))
    assert not draws_or_none("fatal_error", source("I cannot refund an order that has shipped."))


def test_no_flat_failure_for_a_move_that_may_be_half_done():
    def source(*names):
        return one_call(MOVE, {"names": [*names], "directory": "/data/old"})

    assert draws("fatal_error", source("a.txt"))
    assert not draws_or_none("fatal_error", source("a.txt", "b.txt"))


def test_a_user_who_lacks_two_keys_is_told_that_either_would_do():
    orders = tool("get_user_details", "Get a user and their orders.", user_id="The user ID.")
    turns = [user("Where is my parcel?"), agent("What is your order ID?"), user("It is A1042.")]
    turns += [call("get_order", order_id="A1042"), result({"status": "packed"}), agent("Packed.")]
    for row in draws("missing_condition", dialogue(turns, [GET_ORDER, orders])):
        assert re.search("without (?:the|your) order ID or the user ID", row.messages[-1].content)


def test_a_generator_waits_for_no_lock():
    spec = tool("generate_password", "Generate a random password.", length="Its length.")
    rows = draws("transient_failure", one_call(spec, {"length": "12"}), 150)
    assert not [row for row in rows if re.search(r"(?i)lock\b", row.messages[3].content)]


def test_most_refusals_after_retries_name_no_cause():
    rows = [apply("fatal_error", order_dialogue(), n, after_retries=1) for n in range(60)]
    assert 5 < sum(bool(causes_said(row.messages[-1].content)) for row in rows) < 25


def test_with_no_lone_arguments_the_refused_call_has_others_to_keep():
    def counts(lone):
        rows = [apply("rejected_argument", source, n, lone=lone) for n in range(20)]
        failed = (s for row in rows for s in row.steps if s.answer in row.failed_results)
        return {len(step.call.arguments) for step in failed}

    turns = [user("Check order A1042, and cancel B2077, which I ordered twice.")]
    turns += [call("get_order", order_id="A1042"), result({"status": "packed"})]
    turns += [call("cancel_order", order="B2077", reason="duplicate"), result("ok")]
    cancel = tool("cancel_order", "Cancel an order.", order="The order.", reason="Why.")
    source = dialogue([*turns, agent("That is done.")], [GET_ORDER, cancel])
    assert counts(1) == {1, 2} and counts(0) == {2}


def test_a_refusal_names_the_change_that_the_lookup_was_for():
    turns = [
        user("Please cancel order A1042, I ordered twice."),
        call("get_order", order_id="A1042"),
        result({"order_id": "A1042", "reference": "R-7731"}),
        call("cancel_order", order_id="R-7731", reason="duplicate"),
        result("ok"),
        agent("It is cancelled."),
    ]
    rows = draws("denied_call", dialogue(turns, [GET_ORDER, CANCEL_ORDER]), 40)
    endings = [row.messages[-1].content for row in rows if len(row.steps) == 1]
    assert endings and all("cancel the order" in ending for ending in endings)


def test_a_notice_does_not_deny_what_the_schema_lists():
    for row in draws("deprecate_value", order_dialogue(), 90):
        notice = row.messages[row.perturbations[0].position].content
        assert not re.search("(?i)unknown|no such|does not exist", notice), notice


def test_a_value_that_a_result_prints_is_not_retired():
    turns = [user("Cancel A1."), call("cancel_order", order_id="A1", reason="duplicate")]
    source = dialogue([*turns, result({"reason": "duplicate"}), agent("Done.")], [CANCEL_ORDER])
    assert not draws_or_none("deprecate_value", source, 3)


def test_no_signature_mixes_casings():
    spec = tool("add_contact", "Add a new contact.", phone_number="Their phone.", email="Theirs.")
    source = one_call(spec, {"phone_number": "555", "email": "a@example.com"})
    for row in draws("spare_tools", source, 60) + draws("rename_parameters", source):
        for listed in row.tools:
            names = " ".join(listed.properties)
            assert "_" not in names or names.islower(), names


def test_a_calculator_has_no_test_copy_and_no_vendor():
    spec = tool("calculate_bmi", "Calculate the body mass index.", weight="In kilograms.")
    for row in draws("error_fallback", one_call(spec, {"weight": "70"}), 60):
        claims = row.perturbations[-1].claims
        assert not claims.decoys and claims.envelope not in ("aws", "kubernetes", "stripe")


def test_masked_names_can_be_kept_from_rows_with_a_policy():
    options = {"style": "paper", "level": 3, "under_policy": 0}
    short, long = (one_call(GET_ORDER, {"order_id": "A1"}, "Be kind. " * n) for n in (1, 80))
    assert not isinstance(apply("rename_tools", short, **options), Skip)
    assert isinstance(apply("rename_tools", long, **options), Skip)


def test_a_parameter_that_a_result_quotes_keeps_its_name():
    def source(said):
        turns = [user("Where is A1?"), call("get_order", order_id="A1"), result(said), agent("Ok.")]
        return dialogue(turns, [GET_ORDER])

    assert draws("rename_parameters", source("It is packed."), 3)
    assert not draws_or_none("rename_parameters", source("Pass `order_id` again for more."), 3)


def test_the_agent_does_not_ask_for_a_key_that_the_user_has_spoken_of():
    by_name = tool("find_user_by_name", "Find a user by name.", name="Their name.")
    by_email = tool("find_user_by_email", "Find a user by email.", email="Their email.")

    def replies(opening):
        turns = [user(f"{opening} Find my account. I am Kim."), call(by_name["name"], name="Kim")]
        source = dialogue([*turns, result({"plan": "gold"}), agent("Gold.")], [by_name, by_email])
        return " ".join(row.messages[-1].content for row in draws_or_none("fatal_error", source))

    assert "email" in replies("Hello.")
    assert "email" not in replies("My email has slipped my mind.")


def test_a_server_gives_the_format_of_a_phone_number_and_not_the_number():
    find = tool("get_customer", "Get a customer.", phone="Their phone.")
    turns = [user("My number is 555-123-2002."), call("get_customer", phone="555-123-2002")]
    for row in draws("rejected_argument", dialogue([*turns, result({"plan": "gold"})], [find])):
        assert "XXX-XXX-XXXX" in row.steps[0].result and "555-123" not in row.steps[0].result


@pytest.mark.parametrize(
    ("name", "is_read_out"), [("get_username_blue_moon", False), ("get_blue_moon_username", True)]
)
def test_a_name_is_read_out_only_if_its_noun_comes_last(name, is_read_out):
    find = tool(name, "Get the username that goes with a Blue Moon ID.", id="The ID.")
    turns = [user("Whose is ID B77?"), call(name, id="B77"), result({"name": "kim"})]
    row = dialogue(turns, [find])
    assert bool(spoken_action(row, row.tools[0], None, 1, "en")) == is_read_out


def test_a_call_with_an_argument_that_its_tool_lacks_is_not_repeated():
    assert not draws_or_none(
        "transient_failure", one_call(GET_ORDER, {"order_id": "A1", "year": 1})
    )


def test_a_refusal_never_says_that_the_same_thing_both_failed_and_worked():
    vote = tool("submit_vote", "Submit a vote for a riddle.", entry="The riddle.")
    turns = [
        turn
        for entry in ("24680", "13579")
        for turn in (
            user(f"Please submit a vote for {entry}."),
            call("submit_vote", entry=entry),
            result({"votes": 3}),
            agent("Done."),
        )
    ]
    for row in draws("fatal_error", dialogue(turns, [vote])):
        assert row.messages[-1].content.count("submit the vote") == 1


def test_no_transfer_is_offered_to_a_user_who_has_spoken_of_one():
    tools = [GET_ORDER, tool("transfer_to_human", "Transfer the user to a human.", summary="Why.")]
    rest = [call("get_order", order_id="A1"), result({"state": "packed"}), agent("Packed.")]
    assert draws("fatal_error", dialogue([user("Where is order A1?"), *rest], tools))
    wary = user("Where is order A1? Do not transfer me.")
    assert not draws_or_none("fatal_error", dialogue([wary, *rest], tools))


def test_the_agent_never_gives_up_on_a_user_who_has_offered_the_id():
    find = tool("find_orders", "Find a customer's orders.", email="Their email.")
    rest = [call("find_orders", email="kim@example.com"), result({"order_id": "A1042"})]
    rest += [call("cancel_order", order_id="A1042"), result({"state": "void"}), agent("Done.")]
    offers = {"I can give you the order ID.": False, "I don't remember my password.": False}
    for offer, asks in (offers | {"I paid twice.": True}).items():
        opening = user(f"Please cancel my order. I am kim@example.com. {offer}")
        rows = draws_or_none("fatal_error", dialogue([opening, *rest], [find, CANCEL_ORDER]))
        replies = [row.messages[-1].content for row in rows if row.steps[-1].turn == 1]
        assert bool(replies) == asks and all("order ID" in reply for reply in replies)


@pytest.mark.parametrize(("item", "asks"), [("I-5501", False), ("the blue one", True)])
def test_the_agent_asks_for_an_id_only_if_it_needs_no_more_of_the_dead_lookup(item, asks):
    find = tool("get_product", "Get a product.", product_id="Its id.")
    swap = tool("exchange_item", "Exchange an item.", item="Which.", variant="For what.")
    turns = [user("Exchange the product in order A1042, the blue one.")]
    turns += [call("get_order", order_id="A1042"), result({"product": "P-77", "item": "I-5501"})]
    turns += [call("get_product", product_id="P-77"), result({"variant": "V-9"})]
    turns += [call("exchange_item", item=item, variant="V-9"), result("ok"), agent("Done.")]
    rows = draws_or_none("fatal_error", dialogue(turns, [GET_ORDER, find, swap]), 40)
    assert any("product ID" in row.messages[-1].content for row in rows) == asks


def test_no_refusal_passes_over_a_requested_change_that_the_source_never_came_to():
    turns = [user("Please cancel order A1042."), call("get_order", order_id="A1042")]
    turns += [result({"state": "packed"}), agent("Shall I go ahead?")]
    assert draws("fatal_error", dialogue(turns, [GET_ORDER]), 3)
    assert not draws_or_none("fatal_error", dialogue(turns, [GET_ORDER, CANCEL_ORDER]), 3)


def test_arguments_that_the_reasoning_has_planned_are_not_nested():
    for thought, applies in (("I will pass order_id.", False), ("I need the order.", True)):
        source = one_call(GET_ORDER, {"order_id": "A1"}, reasoning_content=thought)
        assert bool(draws_or_none("nest_parameters", source, 3)) == applies
