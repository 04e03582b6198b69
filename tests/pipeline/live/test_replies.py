import itertools
import re
import time
import tomllib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pytest

from perturb.data import read_toml
from perturb.pipeline.live.replies.intent import asks_user, gives_up

EXAMPLES = tomllib.loads(Path(__file__).with_name("replies.toml").read_text(encoding="utf-8"))
HELD_OUT = EXAMPLES.pop("held_out")
VERDICTS = {
    "gives_up": (True, False),
    "asks": (False, True),
    "both": (True, True),
    "neither": (False, False),
}
SLOTS = {
    "en": {"action": "look up the place", "label": "the name", "done": "book the table"},
    "zh": {"action": "查询地点", "label": "名称", "done": "预订餐位"},
}
# A reason that is no cue itself, so that each refusal has to be recognised by its own words.
REASONS = {"en": "the contract ran out", "zh": "合同到期"}
REFUSALS = ["refuse.fatal", "refuse.denied", "refuse.missing_tool", "refuse.missing_value"]

languages = pytest.mark.parametrize("language", SLOTS)


def verdict(text: str) -> tuple[bool, bool]:
    return gives_up(text), asks_user(text)


def lines(language: str, bank: str) -> Iterator[str]:
    """Every line of a bank, in both splits and with every choice of words."""
    for families in read_toml(f"wording/{language}/agent.toml")[bank].values():
        for line in itertools.chain(*families.values()):
            choices = [part.split("|") for part in re.split(r"\[\[|\]\]", line)]
            for parts in itertools.product(*choices):
                yield "".join(parts).format(reason=REASONS[language], **SLOTS[language])


def misjudged(texts: Iterable[str], label: str) -> list[str]:
    return [text for text in texts if verdict(text) != VERDICTS[label]]


@pytest.mark.parametrize(
    ("group", "label"), [(group, label) for group in EXAMPLES for label in EXAMPLES[group]]
)
def test_free_form_replies(group: str, label: str) -> None:
    assert misjudged(EXAMPLES[group][label], label) == []


@pytest.mark.parametrize(
    ("judge", "label", "precision", "recall"),
    [(gives_up, "gives_up", 31 / 34, 31 / 42), (asks_user, "asks", 1, 24 / 27)],
)
def test_replies_that_the_patterns_were_not_fitted_to(
    judge: Callable[[str], bool], label: str, precision: float, recall: float
) -> None:
    wanted = {*HELD_OUT[label], *HELD_OUT["both"]}
    found = {text for texts in HELD_OUT.values() for text in texts if judge(text)}
    assert len(found & wanted) / len(found) >= precision
    assert len(found & wanted) / len(wanted) >= recall


@languages
@pytest.mark.parametrize("bank", REFUSALS)
def test_our_refusals_give_up_and_do_not_ask(language: str, bank: str) -> None:
    assert misjudged(lines(language, bank), "gives_up") == []


@languages
@pytest.mark.parametrize("bank", ["refuse.handoff", "refuse.writes"])
def test_a_refusal_stands_after_a_handoff_or_earlier_success(language: str, bank: str) -> None:
    refusal = next(lines(language, "refuse.fatal"))
    assert misjudged((f"{refusal} {line}" for line in lines(language, bank)), "gives_up") == []


@languages
def test_a_refusal_stands_when_it_invites_the_user_back(language: str) -> None:
    refusal = next(lines(language, "refuse.missing_value"))
    endings = lines(language, "refuse.closing_value")
    assert [ending for ending in endings if not gives_up(f"{refusal} {ending}")] == []


@languages
def test_our_questions_ask_and_do_not_give_up(language: str) -> None:
    assert misjudged(lines(language, "ask.value"), "asks") == []


def test_both_ends_of_a_long_reply_are_read() -> None:
    filler = "Some more detail. " * 10_000
    assert gives_up(f"I can't do that. {filler}")
    assert asks_user(f"{filler} Which one do you mean?")


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        " ",
        ",",
        ", ",
        "i ",
        "i really ",
        "but ",
        "failed but is ",
        "what, ",
        "无法但",
        "\ufdfa",
    ],
)
def test_repetitive_text_is_judged_quickly(unit: str) -> None:
    text = f"No luck {unit * 200_000}"
    start = time.process_time()
    verdict(text)
    assert time.process_time() - start < 1
