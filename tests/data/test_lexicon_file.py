"""The lexicon file keeps the promises in its header."""

import re
import tomllib
from pathlib import Path

import pytest

from perturb.transforms.language.lexicon import stem

LEXICON = tomllib.loads((Path(__file__).parents[2] / "data" / "lexicon.toml").read_text("utf-8"))
ENTRIES = [entry for table in LEXICON.values() for entry in table.values()]


def test_size() -> None:
    assert set(LEXICON) == {"verbs", "nouns"}
    assert len(LEXICON["verbs"]) >= 130
    assert len(LEXICON["nouns"]) >= 260
    assert sum("wordnet" in entry for entry in ENTRIES) >= 40


@pytest.mark.parametrize("table", ["verbs", "nouns"])
def test_shape(table: str) -> None:
    for head, entry in LEXICON[table].items():
        assert re.fullmatch(r"[a-z]+", head)
        assert set(entry) - {"wordnet"} == {"train", "test"}, head
        assert entry["train"], head
        words = [head, *entry["train"], *entry["test"]]
        assert len(set(words)) == len(words), head
        assert all(re.fullmatch(r"[a-z]+( [a-z]+)?", word) for word in words), head
        if "wordnet" in entry:
            assert re.fullmatch(rf"{head}\.{table[0]}\.\d\d", entry["wordnet"])


def test_every_verb_and_most_nouns_have_a_test_synonym() -> None:
    assert [head for head, entry in LEXICON["verbs"].items() if not entry["test"]] == []
    nouns = LEXICON["nouns"].values()
    assert sum(bool(entry["test"]) for entry in nouns) > len(nouns) / 2


def test_train_and_test_share_no_stem() -> None:
    def stems(split: str) -> set[str]:
        return {stem(word) for entry in ENTRIES for text in entry[split] for word in text.split()}

    assert stems("train") & stems("test") == set()
