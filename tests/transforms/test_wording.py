import itertools
import re
from random import Random

import pytest
from msgspec.structs import replace

from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.errors import UsageError
from perturb.transforms.context import default_context
from perturb.transforms.language.lexicon import Lexicon
from perturb.transforms.language.wording import Wording, built_in_banks, check_own_banks
from tests.dialogues import GET_ORDER, agent, call, dialogue, draws, result, user


def expansions(language, bank, split):
    for lines in built_in_banks(language)[bank][split].values():
        for line in lines:
            pieces = re.split(r"\[\[(.*?)\]\]", line)
            options = [piece.split("|") if i % 2 else [piece] for i, piece in enumerate(pieces)]
            yield from map("".join, itertools.product(*options))


@pytest.mark.parametrize("language", ["en", "zh"])
def test_train_and_test_share_no_family_and_no_line(language):
    for name, bank in built_in_banks(language).items():
        assert bank["train"].keys().isdisjoint(bank["test"]), name
        train, test = (set(expansions(language, name, split)) for split in ("train", "test"))
        assert train and test and not train & test, name


def test_chinese_has_every_bank_that_speaks():
    missing = built_in_banks("en").keys() - built_in_banks("zh").keys()
    assert {name.split(".")[0] for name in missing} == {"name", "vague"}


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("split", ["train", "test"])
def test_every_line_carries_the_cue_that_the_rules_look_for(language, split):
    cues = {"refuse.ask_instead": "asks_for_value", "refuse.handoff": "offers_handoff"}
    cues |= {
        f"refuse.{move}": "inability"
        for move in ("fatal", "lasting", "unknown", "missing_tool", "missing_value")
    }
    for bank, cue in cues.items():
        assert [x for x in expansions(language, bank, split) if not pattern(cue).search(x)] == []


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("split", ["train", "test"])
def test_the_agent_has_words_without_a_known_cause_or_action(language, split):
    for bank in built_in_banks(language):
        lacking = {"think": "{reason}|{action}", "say": "{reason}"}.get(bank.partition(".")[0])
        lines = expansions(language, bank, split) if lacking else [""]
        assert not all(re.search(lacking or "x", line) for line in lines), bank


def test_a_split_draws_only_its_own_wording_and_synonyms():
    drawn = {Wording("test").line("user.chatter", "en", Random(seed)) for seed in range(200)}
    assert drawn <= set(expansions("en", "user.chatter", "test"))
    train, test = (Lexicon(split).synonyms("get", "verbs") for split in ("train", "test"))
    assert train and test and not set(train) & set(test)


def test_synonyms_follow_a_plural_but_not_another_word_of_the_same_stem():
    lexicon = Lexicon("train")
    assert lexicon.synonyms("reservations", "nouns") == ["bookings"]
    assert lexicon.synonyms("details", "nouns") == ["info"]
    assert lexicon.synonyms("shopping", "nouns") == []


def test_filled_text_is_never_read_as_a_template():
    value = "{label} [[a|b]] \\1"
    assert value in Wording("train").line("user.answer", "en", Random(0), value=value)


@pytest.mark.parametrize(
    ("banks", "opening"),
    [
        (("refuse.fatal", "refuse.lasting", "refuse.missing_tool", "refuse.missing_value"), "I"),
        (("ask.value", "ask.which"), "Could"),
    ],
)
def test_one_reaction_has_one_first_word(banks, opening):
    families = (built_in_banks("en")[bank]["train"].values() for bank in banks)
    lines = [line for family in families for own in family for line in own]
    assert {re.match(r"\w+", line)[0] for line in lines} == {opening}


def test_no_usual_name_of_the_test_split_is_trained_on_in_the_papers_style():
    train, test = Lexicon("train"), Lexicon("test")
    for part in ("verbs", "nouns"):
        for word in test._usual[part]:
            assert set(test.synonyms(word, part, True)).isdisjoint(train.synonyms(word, part)), word


def test_an_own_thought_on_a_new_value_need_not_name_the_old_one():
    lines = {"train": {"own": ['I will send "{new}" now.']}}
    check_own_banks({"en": {"think.switch_value": lines}})
    with pytest.raises(UsageError, match="must use"):
        check_own_banks({"en": {"think.switch_value": {"train": {"own": ["I will retry."]}}}})


def test_own_lines_keep_the_slots_that_a_release_gave_them():
    dry_run = {"train": {"own": ["{name} check = Validate a call to {action}. Nothing is sent."]}}
    retry = {"train": {"own": ["Oh dear, {reason}. I will look elsewhere."]}}
    own = {"en": {"doc.near_write": dry_run, "say.fallback": retry}}
    check_own_banks(own)
    context = replace(default_context(), wording=Wording("train", own, own_only=True))
    turns = [user("Where is A1?"), call("get_order", order_id="A1") | {"content": "Let me see."}]
    source = dialogue([*turns, result({"state": "sent"}), agent("It was sent.")], [GET_ORDER])
    rows = draws("error_fallback", source, 4, context)
    assert all(row.messages[3].content.startswith("Oh dear") for row in rows)
