"""Sentences and tokens of a user's turn, from spaCy."""

from __future__ import annotations

import os
import sys
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from perturb.schemas.errors import UsageError

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc

# Beyond this, a turn is a pasted document and no longer someone's words.
LONGEST_TURN = 4000
# spaCy keeps 800 bytes for each word that it has ever met, and a corpus never runs out of new ids.
_MOST_WORDS = 20_000


@lru_cache(maxsize=32)
def parse(text: str, language: str, model: str | None = None) -> Doc:
    """A trained `model` adds entities and noun chunks, to text in its own language."""
    trained = load_model(model) if model else None
    nlp = trained if trained and trained.lang == language else _blank(language)
    if len(nlp.vocab) > _MOST_WORDS:
        (load_model if nlp is trained else _blank).cache_clear()
    return nlp(text)


@cache
def load_model(name_or_path: str) -> Language:
    import spacy

    try:
        nlp = spacy.load(name_or_path)
    except (OSError, ValueError):
        raise UsageError(
            f"spaCy cannot load the model {name_or_path!r}; give a folder or an installed name"
        ) from None
    if not {"parser", "senter", "sentencizer"} & set(nlp.pipe_names):
        nlp.add_pipe("sentencizer")
    return nlp


@cache
def _blank(language: str) -> Language:
    # spaCy imports Torch where it finds it, which costs 180 MB and more than a second. Hiding it
    # would break a transformer model later, so that is done only in a process of our own.
    is_hidden = "PERTURB_OWN_PROCESS" in os.environ and "torch" not in sys.modules
    if is_hidden:
        sys.modules["torch"] = None  # type: ignore[assignment]
    import spacy

    if is_hidden:
        del sys.modules["torch"]
    nlp = spacy.blank(language)
    nlp.add_pipe("sentencizer")
    return nlp
