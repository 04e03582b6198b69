"""The optional spaCy model and WordNet. .ci/run installs both."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from perturb.schemas import UsageError
from perturb.transforms import Context, Recipe
from perturb.transforms.language.lexicon import Lexicon
from perturb.transforms.language.wording import Wording
from tests.dialogues import (
    agent,
    call,
    dialogue,
    draws,
    draws_or_none,
    result,
    sample_sources,
    tool,
    user,
)

MODEL = os.environ.get("PERTURB_TEST_SPACY_MODEL")
WORDNET = Path("/usr/share/wordnet")
needs_model = pytest.mark.skipif(not MODEL, reason="PERTURB_TEST_SPACY_MODEL names no spaCy model")
needs_nltk = pytest.mark.skipif(not find_spec("nltk"), reason="needs the wordnet extra")


def with_model():
    return Context(wording=Wording("train"), lexicon=Lexicon("train"), spacy_model=MODEL)


def asks(text, parameter, value):
    messages = [user(text), call("get_news", **{parameter: value}), result("ok"), agent("Here.")]
    return dialogue(messages, [tool("get_news", "Get the news.", **{parameter: ""})])


@needs_model
def test_an_entity_tells_the_kind_of_a_value_where_the_parameter_does_not():
    source = asks("Please get me the latest news from Chicago.", "market", "Chicago")
    assert draws_or_none("ambiguous_request", source) == []
    rows = draws("ambiguous_request", source, context=with_model())
    assert len(rows) == 30
    assert all("Chicago" not in row.messages[0].content for row in rows)


@needs_model
def test_a_value_that_is_only_part_of_a_name_is_left_alone():
    source = asks("Please get me the news that ran in the New York Times.", "city", "New York")
    part = asks("Please get me the latest news from New York.", "city", "York")
    assert draws_or_none("inconsistent_request", source, context=with_model()) == []
    assert draws_or_none("inconsistent_request", part, context=with_model()) == []


@needs_model
def test_the_sample_keeps_the_rules_under_a_model():
    rows = [
        row
        for source in sample_sources()[::4]
        for name in ("ambiguous_request", "inconsistent_request", "redundant_request")
        for row in draws_or_none(name, source.trajectory, 1, with_model())
    ]
    assert len(rows) > 80


def test_a_missing_model_is_reported_when_the_recipe_is_read():
    with pytest.raises(UsageError, match="cannot load the model 'no_such_model'"):
        Recipe.from_dict(
            {"steps": {"transform": "typos"}, "language": {"spacy_model": "no_such_model"}}
        )


def synonyms_with_wordnet(nltk_data):
    """In a process of its own, as NLTK keeps the first WordNet that it finds."""
    code = (
        "import nltk, sys; nltk.data.path[:] = sys.argv[1:];"
        "from perturb.transforms.language.lexicon import Lexicon;"
        "print([Lexicon(s, wordnet=True).synonyms('allocate', 'verbs') for s in ('train', 'test')])"
    )
    return subprocess.run([sys.executable, "-c", code, nltk_data], capture_output=True, text=True)


@needs_nltk
@pytest.mark.skipif(
    not (WORDNET / "index.sense").exists(), reason="Debian's WordNet is not installed"
)
def test_wordnet_adds_only_the_pinned_sense_and_only_to_train(tmp_path):
    folder = shutil.copytree(WORDNET, tmp_path / "corpora" / "wordnet")
    # Debian leaves this index out. NLTK wants it, but nothing here reads its names.
    (folder / "lexnames").write_text("".join(f"{n:02d}\tfile{n}\t0\n" for n in range(45)))
    done = synonyms_with_wordnet(tmp_path)
    assert done.stdout.strip() == "[['assign', 'apportion'], ['allot']]", done.stderr


@needs_nltk
def test_a_missing_wordnet_is_explained(tmp_path):
    assert "set NLTK_DATA" in synonyms_with_wordnet(tmp_path).stderr


def test_a_recipe_that_asks_for_wordnet_names_the_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "nltk", None)
    with pytest.raises(UsageError, match="WordNet needs the wordnet extra"):
        Recipe.from_dict({"steps": {"transform": "typos"}, "language": {"wordnet": True}})
