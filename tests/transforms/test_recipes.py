import json
import re
from collections import Counter

import pytest

from perturb.schemas import Source, UsageError
from perturb.transforms import Perturber, Recipe, Transform, catalogue, edit_message, load_recipe
from tests.dialogues import order_dialogue, sample_sources

ORDER = Source(trajectory=order_dialogue(), source_id="order")
CALLING = [source for source in sample_sources() if source.trajectory.has_call]


def recipe(**settings):
    return Recipe.from_dict(settings)


def rows(settings, count=40, **options):
    perturber = Perturber(settings)
    return [perturber.draw(ORDER, copy=copy, **options).trajectory for copy in range(count)]


def names(row):
    return tuple(label.name for label in row.perturbations) if row else ()


@pytest.mark.parametrize("name", ["paft", "paft-paper", "noisy-agent", "open-world"])
def test_a_shipped_recipe_survives_json_and_fails_no_draw(name):
    shipped = load_recipe(name)
    assert Recipe.from_dict(json.loads(json.dumps(shipped.to_dict()))) == shipped
    drawn = [Perturber(shipped).draw(source) for source in CALLING[::2]]
    assert [draw.failures for draw in drawn if draw.failures or not draw.trajectory] == []
    if {"deprecate_tool", "error_fallback", "null_fallback"} & set(shipped.transform_names):
        assert "spare_tools" in shipped.transform_names


def test_what_the_shipped_recipes_hold():
    paper = {catalogue()[name].family for name in load_recipe("paft-paper").transform_names}
    assert paper == {"symbolic", "feedback", "boundary"}
    assert len(load_recipe("noisy-agent").transform_names) == 7
    assert set(load_recipe("open-world").transform_names) == set(catalogue())
    assert len(catalogue()) == 29
    taught = {"uncertain_write", "rejected_argument", "stale_write", "denied_call"}
    assert taught <= set(load_recipe("paft").transform_names)


def test_one_of_follows_its_weights():
    options = [
        {"transform": "typos", "weight": 3},
        "spare_tools",
        {"transform": "fatal_error", "weight": 0},
    ]
    counts = Counter(map(names, rows(recipe(steps={"one_of": options}), 400)))
    assert set(counts) == {("typos",), ("spare_tools",)}
    assert 270 < counts["typos",] < 330


def test_one_of_falls_through_a_sequence_needs_every_step_and_maybe_does_not():
    never = "shortcut_tool"
    assert set(map(names, rows(recipe(steps={"one_of": [never, "typos"]})))) == {("typos",)}
    assert set(map(names, rows(recipe(steps={"sequence": ["typos", never]})))) == {()}
    steps = {"sequence": ["typos", {"maybe": never}, {"maybe": "spare_tools"}]}
    assert set(map(names, rows(recipe(steps=steps)))) == {("typos",), ("typos", "spare_tools")}


def test_adding_a_step_leaves_the_other_draws_alone():
    before = rows(recipe(steps={"one_of": ["typos", "spare_tools"]}))
    after = rows(recipe(steps={"one_of": ["fatal_error", "typos", "spare_tools"]}))
    kept = [(old, new) for old, new in zip(before, after, strict=True) if new.outcome != "refused"]
    assert 10 < len(kept) < 40
    assert all(old == new for old, new in kept)


def test_marks_decide_what_is_a_write_and_protect_tools():
    marks = {"read": ["*"], "write": ["get_*"], "protect": ["send_receipt"]}
    retried = rows(recipe(steps={"transform": "null_fallback"}, tools=marks))
    struck = (row.tools_by_name[row.perturbations[0].claims.tool] for row in retried)
    assert {tool.source_name for tool in struck} == {"cancel_order"}
    renamed = rows(recipe(steps={"transform": "rename_tools"}, tools=marks))
    assert {row.steps[2].call.name for row in renamed} == {"send_receipt"}


def test_a_contrast_pair_shares_its_prefix_and_envelope():
    drawn = rows(recipe(steps={"transform": "typos"}, contrast_pairs=1))
    assert drawn
    for passing, fatal in zip(drawn[::2], drawn[1::2], strict=True):
        (first,), (second,) = passing.perturbations, fatal.perturbations
        assert (passing.outcome, fatal.outcome) == ("recovered", "refused")
        assert passing.messages[: first.position] == fatal.messages[: second.position]
        assert (passing.tools, first.detail["envelope"]) == (fatal.tools, second.detail["envelope"])


def test_own_wording_and_lexicon_are_loaded_from_files_and_stay_text(tmp_path):
    line = 'Hi [[there|all]]: {\\"a\\": {0.__class__}}.'
    (tmp_path / "chat.toml").write_text(f'[en."user.chatter"]\ntrain.own = ["{line}"]\n')
    (tmp_path / "words.toml").write_text('[verbs]\nget = { train = ["summon"] }\n')
    (tmp_path / "own.toml").write_text(
        'wording = ["chat.toml"]\nlexicon = "words.toml"\nlanguage.own_wording_only = true\n'
        'steps.sequence = [{ transform = "redundant_request", level = 3 }, '
        '{ transform = "rename_tools", level = 1 }]\n'
    )
    drawn = rows(Recipe.from_dict(load_recipe(tmp_path / "own.toml").to_dict()))
    said = [row.messages[row.perturbations[0].position].content for row in drawn]
    own = [text for text in said if re.search(r'Hi (there|all): \{"a": \{0\.__class__\}\}', text)]
    assert len(own) > 0.75 * len(said)  # a user who introduces themselves gets no small talk
    assert any("summon_order" in row.tools_by_name for row in drawn)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("alfa = 1", "unknown key 'alfa'; choose from: format_version, name"),
        ('steps.transform = "rename"', "unknown transform 'rename'; choose from: rename_tools"),
        (
            'steps = { transform = "typos", levl = 1 }',
            "unknown key 'levl'; choose from: transform, level",
        ),
        ('steps = { transform = "typos", level = 4 }', "choose from: 1, 2, 3"),
        ('steps.oneof = ["typos"]', "exactly one of: transform, one_of, sequence, maybe"),
        ('steps.one_of = [{ transform = "typos", weight = -1 }]', "one_of[0].weight is -1"),
        ('alpha = 30\nsteps.transform = "typos"', "alpha"),
        ("alpha = 0.3", "`steps`"),
        ("format_version = 2", "format_version is 2"),
        ('tools.reads = []\nsteps.transform = "typos"', "unknown key 'reads'"),
        ('steps.transform = "no.such:Thing"', "cannot load transform"),
        ('steps.transform = "os:getcwd"', "not a subclass of Transform"),
        ('wording = ["absent.toml"]', "absent.toml"),
        (
            'steps.transform = "typos"\nwording.en.oops.train.a = ["x"]',
            "unknown wording bank 'oops'",
        ),
        ('steps.transform = "typos"\nwording.en."ask.value".train.a = ["Eh?"]', "must use {label}"),
        ('steps.transform = "typos"\nwording.en."ask.value".train.a = ["{x}"]', "uses {x}"),
        ('steps.transform = "typos"\nwording.en."refuse.handoff".train.a = ["Hm."]', "lacks"),
        ("steps = [", "not valid TOML"),
    ],
)
def test_a_wrong_recipe_gets_one_line_that_names_the_mistake(tmp_path, text, words):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(UsageError, match=r"\Amine\.toml[^\n]*\Z") as error:
        load_recipe(tmp_path / "mine.toml")
    assert words in str(error.value)


@pytest.mark.parametrize("bank", ["error.overloaded", "notice.tool.hint", "reason.shut_down"])
def test_a_bank_that_is_no_longer_read_is_kept_and_named(bank, caplog):
    wording = {"en": {bank: {"train": {"own": ["It is gone."]}}}}
    recipe = Recipe.from_dict({"steps": {"transform": "fatal_error"}, "wording": wording})
    assert recipe.to_dict()["wording"] == wording
    assert f"{bank!r} is no longer read" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "r.toml").write_bytes('alpha = 0.5\r\nsteps.transform = "typos"'.encode(encoding))
    assert load_recipe(tmp_path / "r.toml") == recipe(
        name="r", alpha=0.5, steps={"transform": "typos"}
    )


class DropAnError(Transform, frozen=True):
    name = "drop_an_error"

    def apply(self, trajectory, rng, context):
        return self.record(edit_message(trajectory, 2, content="Error: 503"), 2)


def test_a_draw_that_breaks_a_rule_is_counted_and_never_returned():
    draw = Perturber(recipe(steps={"transform": f"{__name__}:DropAnError"})).draw(ORDER)
    assert draw.trajectory is None
    assert draw.failures == (("drop_an_error", "grounded"),) * 3
