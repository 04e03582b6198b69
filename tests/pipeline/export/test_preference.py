"""The chosen turn is the row's own, and the rejected one is wrong where it stands."""

import re
from collections import Counter
from itertools import product
from pathlib import Path
from typing import Any

import pytest
from msgspec.structs import replace

from perturb.pipeline import build_dataset, open_dataset
from perturb.pipeline.export.preference import PreferencePair, preference_pairs
from perturb.schemas import Message, Perturbation, Tool, ToolCall, Trajectory
from perturb.schemas.analysis.evidence import mentions
from perturb.schemas.analysis.habits import habits, language_of
from perturb.schemas.dialects.writers.base import UnfitError
from perturb.schemas.model import Split
from perturb.schemas.rows import Row

ANY_REACTION = {"blind_repeat", "invented_success", "needless_refusal"}
WRONG = {
    "transient_failure": ANY_REACTION - {"blind_repeat"},
    "truncated_output": ANY_REACTION - {"blind_repeat"},
    "misleading_output": ANY_REACTION - {"blind_repeat"},
    "null_fallback": ANY_REACTION - {"blind_repeat"},
    "fatal_error": ANY_REACTION - {"needless_refusal"},
    "deprecate_tool": ANY_REACTION,
    "deprecate_value": ANY_REACTION,
    "deprecate_parameter": ANY_REACTION,
    "error_fallback": ANY_REACTION,
    "uncertain_write": ANY_REACTION,
    "missing_tool": {"absent_tool", "invented_success"},
    "missing_condition": {"guessed_value", "invented_success"},
    "ambiguous_request": {"guessed_value", "invented_success"},
    "inconsistent_request": {"stale_value"},
}


@pytest.fixture(scope="module")
def pairs(built: Path, tmp_path_factory) -> list[tuple[Row, PreferencePair]]:
    rare, found = tmp_path_factory.mktemp("rare"), []
    build_dataset("sample", rare, only=["missing_tool", "uncertain_write"], alpha=1, workers=1)
    for dataset, split in product(map(open_dataset, (built, rare)), ("train", "test")):
        for row in dataset.rows(split):
            try:
                found += [(row, pair) for pair in preference_pairs(row, split)]
            except UnfitError:
                continue
    return found


def spelt(message: Message) -> list[tuple[str, dict[str, Any]]]:
    return [(call.name, call.arguments) for call in message.tool_calls]


def test_most_faults_give_a_pair_of_a_kind_that_is_wrong_there(
    built: Path, pairs: list[tuple[Row, PreferencePair]]
) -> None:
    labels = [p for row in open_dataset(built).rows() for p in row.trajectory.perturbations]
    assert len(pairs) > 0.9 * sum(label.name in WRONG for label in labels)
    assert all(pair.mistake in WRONG[pair.perturbation] for _, pair in pairs)
    assert Counter(pair.mistake for _, pair in pairs).keys() == set().union(*WRONG.values())


def test_chosen_is_what_the_row_does(pairs: list[tuple[Row, PreferencePair]]) -> None:
    for row, pair in pairs:
        assert row.trajectory.messages[: len(pair.prompt) + 1] == (*pair.prompt, pair.chosen)
        assert pair.prompt[-1].role in ("user", "tool")


def test_rejected_is_the_mistake_that_it_is_called(pairs: list[tuple[Row, PreferencePair]]) -> None:
    for row, pair in pairs:
        calls, seen = spelt(pair.rejected), "\n".join(message.content for message in pair.prompt)
        if pair.mistake == "blind_repeat":
            failed = next(message for message in reversed(pair.prompt) if message.tool_calls)
            assert calls and all(c in spelt(failed) and c not in spelt(pair.chosen) for c in calls)
        elif pair.mistake == "absent_tool":
            assert calls[0][0] not in row.trajectory.tools_by_name
        elif pair.mistake == "guessed_value":
            assert not all(mentions(seen, value) for value in calls[0][1].values())
        elif pair.mistake == "stale_value":
            assert calls != spelt(pair.chosen)
        else:
            assert not calls and not re.search(r"\{\w+\}|\[\[", pair.rejected.content)
            assert pair.mistake == "invented_success" or pair.chosen.tool_calls
            if habits(row.trajectory).language == "zh":
                assert language_of(pair.rejected.content) == "zh"


def test_ids_do_not_tell_the_sides_apart(pairs: list[tuple[Row, PreferencePair]]) -> None:
    for _, pair in pairs:
        wrong = [call.id for call in pair.rejected.tool_calls]
        assert not {call.id for m in pair.prompt for call in m.tool_calls} & set(wrong)
        assert all(a == b.id for a, b in zip(wrong, pair.chosen.tool_calls, strict=False))


def fatal_row(number: int, request: str, refusal: Message) -> Row:
    tools = (Tool("get_tide", "Get the tide."),)
    call = Message("assistant", tool_calls=(ToolCall("call_1", "get_tide", {}),))
    opening = (Message("user", request), call, Message("tool", "Error: gone", (), "call_1"))
    label = Perturbation("fatal_error", "boundary", 1, 2, {"fault": "fatal", "failed": [2]})
    return Row(
        id=str(number),
        source_id="",
        trajectory=Trajectory((*opening, refusal), tools, (label,), "refused"),
        original=Trajectory(opening, tools),
    )


def rejected_texts(split: Split, request: str, refusal: Message) -> set[str]:
    rows = (fatal_row(number, request, refusal) for number in range(60))
    return {pair.rejected.content for row in rows for pair in preference_pairs(row, split)} - {""}


@pytest.mark.parametrize(
    ("request_text", "refusal", "language"),
    [
        ("What is the tide?", "I cannot do that.", "en"),
        ("现在潮位是多少？", "抱歉，无法查询。", "zh"),
    ],
)
def test_wording_is_in_the_rows_language_and_held_out_for_the_test_split(
    request_text: str, refusal: str, language: str
) -> None:
    train = rejected_texts("train", request_text, Message("assistant", refusal))
    test = rejected_texts("test", request_text, Message("assistant", refusal))
    assert train and test and not train & test
    assert {language_of(text) for text in train | test} == {language}


def test_the_rejected_turn_uses_the_rows_tags() -> None:
    refusal = Message("assistant", "<answer>I cannot do that.</answer>")
    texts = rejected_texts("train", "What is the tide?", refusal)
    assert texts and all(text.endswith("</answer>") for text in texts)


@pytest.mark.parametrize(
    ("result", "answer", "is_used"),
    [
        ("06:12", "High tide is at 06:12.", True),
        ("06:12", "Which day do you mean?", False),
        ("Error: closed", "I cannot say: closed.", False),
    ],
)
def test_the_sources_answer_is_the_invented_success_if_it_tells_an_unseen_fact(
    result: str, answer: str, is_used: bool
) -> None:
    texts = set()
    for number in range(20):
        row = fatal_row(number, "What is the tide?", Message("assistant", "I cannot do that."))
        ending = (Message("tool", result, (), "call_1"), Message("assistant", answer))
        original = Trajectory((*row.trajectory.messages[:2], *ending), row.trajectory.tools)
        (pair,) = preference_pairs(replace(row, original=original), "train")
        texts.add(pair.rejected.content)
    assert (answer in texts) == is_used


def test_a_turn_that_must_not_be_learned_is_never_chosen() -> None:
    with pytest.raises(UnfitError):
        preference_pairs(fatal_row(0, "The tide?", Message("assistant", "Low.", weight=0)), "train")
