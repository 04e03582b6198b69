"""A user's errors go in verbatim, with the reaction that they want."""

import pytest
from msgspec.structs import replace

from perturb.pipeline import build_dataset
from perturb.schemas.errors import UsageError
from perturb.schemas.model import Message
from perturb.schemas.rules import check_row
from perturb.transforms.context import default_context
from perturb.transforms.editing.messages import edit_message
from perturb.transforms.faults.own_faults import read_faults
from perturb.transforms.recipe import Recipe
from perturb.transforms.recipe_files import load_recipe, recipe_toml, with_faults
from tests.dialogues import HANDOFF, apply, draws, draws_or_none, order_dialogue, tool
from tests.pipeline.support import rows_of, with_call

ERROR = '{"ok":false,"error":"locked", "tool":"{tool}","other":"{x}"}'


def context_with(reaction, **more):
    fault = {"name": "mine", "results": [ERROR], "reaction": reaction, **more}
    return replace(default_context(), faults=read_faults({"fault": [fault]}))


@pytest.mark.parametrize(
    ("reaction", "name"),
    [("retry", "transient_failure"), ("switch", "error_fallback"), ("stop", "fatal_error")],
)
def test_a_fault_strikes_the_tools_that_it_names(reaction, name):
    for row in draws(name, order_dialogue(), 12, context_with(reaction, tools=["cancel_*"])):
        error = row.messages[row.perturbations[0].position].content
        assert error == ERROR.replace("{tool}", "cancel_order")


def test_other_transforms_keep_the_built_in_faults():
    rows = draws("transient_failure", order_dialogue(), 12, context_with("stop"))
    assert not any(row.perturbations[0].claims.verbatim for row in rows)


def test_a_hand_off_calls_the_rows_own_tool_and_tells_what_stands():
    context = context_with("hand_off", tools=["send_receipt"])
    for row in draws("fatal_error", order_dialogue(HANDOFF), 12, context):
        (transfer,) = row.messages[-1].tool_calls
        assert (transfer.name, row.outcome) == ("transfer_to_human", "refused")
        assert "send the receipt to kim@example.com" in transfer.arguments["summary"]
        assert "cancel order A1042" in transfer.arguments["summary"]
        renamed = apply("rename_tools", row, level=3, style="paper")
        assert renamed.perturbations[0].claims.handed_to == renamed.steps[-1].call.name


@pytest.mark.parametrize("tools", [[], [tool("transfer_to_human", "To a person.", queue_id="Id.")]])
def test_with_no_hand_off_that_it_can_call_the_agent_says_so(tools):
    rows = draws("fatal_error", order_dialogue(*tools), 12, context_with("hand_off"))
    assert not any(row.messages[-1].tool_calls for row in rows)


def test_the_rules_catch_a_hand_off_that_invents_a_value():
    source = order_dialogue(HANDOFF)
    row = draws("fatal_error", source, 1, context_with("hand_off"))[0]
    invented = replace(row.steps[-1].call, arguments={"summary": "Refund order Z999."})
    row = edit_message(row, len(row.messages) - 1, tool_calls=(invented,))
    assert "'Z999'" in check_row(row, source)[0].message


def test_only_the_users_faults_are_used_under_a_prompts_own_rule():
    source = order_dialogue(HANDOFF)
    policy = Message("system", "If a tool fails, transfer the customer.")
    source = replace(source, messages=(policy, *source.messages))
    assert draws_or_none("fatal_error", source) == []
    rows = draws("fatal_error", source, 6, context_with("hand_off"))
    assert all(row.messages[-1].tool_calls for row in rows)
    assert (
        draws_or_none(
            "fatal_error", replace(source, tools=source.tools[:3]), 6, context_with("hand_off")
        )
        == []
    )


def test_an_own_denial_is_not_laid_at_the_users_door_for_its_name():
    error = {"name": "declined", "results": ["Declined by the fraud policy"], "cause": "denied"}
    for row in draws("denied_call", order_dialogue(), 6, context_with("stop", **error)):
        assert '"Declined by the fraud policy"' in row.messages[-1].content


@pytest.mark.parametrize("name", ["deprecate_tool", "rename_tools"])
def test_a_migration_gives_the_real_new_name(name):
    faults = read_faults({"migration": [{"old": "cancel_order", "new": "orders_cancel"}]})
    for row in draws(name, order_dialogue(), 12, replace(default_context(), faults=faults)):
        assert row.steps[-2].call.name == "orders_cancel"


def load(tmp_path, text):
    (tmp_path / "f.toml").write_text(text)
    return with_faults(Recipe.only(["fatal_error"]), [str(tmp_path / "f.toml")])


def test_a_file_as_people_type_it_reads_the_same(tmp_path):
    clean = load(tmp_path, '[[fault]]\nname="a"\nresults=["x"]\nreaction="hand_off"\ntools=["t"]')
    assert clean == load(tmp_path, '[fault]\nName="a"\nresults="x"\nreaction="Hand-off"\ntools="t"')


FAULT = '[[fault]]\nname = "a"\nresults = ["x"]\nreaction = "stop"\n'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            FAULT + FAULT.replace('"a"', '"b"').replace("stop", "wait"),
            "fault 2 ('b'): unknown reaction",
        ),
        (FAULT.replace('["x"]', "[]"), "fault 1 ('a')"),
        (FAULT.replace('"x"', '" "'), "fault 1 ('a'): one of its results is blank"),
        (FAULT + "weight = 0", "fault 1 ('a')"),
        (FAULT + "tool = 'x'", "fault 1 ('a'): unknown key 'tool'"),
        (FAULT.replace("fault", "faults"), "unknown key 'faults'"),
        ('[[migration]]\nold = "a"\nnew = "b c"', "migration 1 ('a'): `new` must be"),
        ('[[migration]]\nold="a"\nnew="b"\n[[migration]]\nold="a"\nnew="c"', "migration 2 ('a')"),
        ("fault = [3]", "fault 1 is not a table"),
        ("# nothing", "has no [[fault]]"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_entry(tmp_path, text, words):
    with pytest.raises(UsageError, match=r"\Af\.toml[^\n]*\Z") as error:
        load(tmp_path, text)
    assert words in str(error.value)


def test_a_recipe_names_files_and_the_manifest_keeps_their_content(tmp_path):
    (tmp_path / "a.toml").write_text(FAULT)
    (tmp_path / "b.toml").write_text(FAULT.replace('"a"', '"b"'))
    (tmp_path / "r.toml").write_text('faults = "a.toml"\nsteps.transform = "fatal_error"')
    options = {"recipe": tmp_path / "r.toml", "faults": tmp_path / "b.toml", "alpha": 1}
    manifest = build_dataset([with_call(n) for n in range(5)], tmp_path / "out", **options)
    assert [fault["name"] for fault in manifest.recipe["faults"]["fault"]] == ["a", "b"]
    (tmp_path / "stored.toml").write_text(recipe_toml(manifest.recipe))
    assert load_recipe(tmp_path / "stored.toml").to_dict() == manifest.recipe
    assert str(tmp_path) not in (tmp_path / "out" / "manifest.json").read_text()
    assert {row.trajectory.messages[2].content for row in rows_of(tmp_path / "out")} == {"x"}
