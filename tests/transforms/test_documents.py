"""The tokeniser's memory."""

from perturb.transforms.language import documents


def test_a_stream_of_new_ids_does_not_pile_up_in_the_vocabulary(monkeypatch):
    most = len(documents.parse("Hello.", "en").vocab) + 500
    monkeypatch.setattr(documents, "_MOST_WORDS", most)
    for turn in range(30):
        ids = [f"ORD{turn}x{number}" for number in range(50)]
        parsed = documents.parse(" ".join(ids), "en")
        assert [token.text for token in parsed] == ids
        assert len(parsed.vocab) <= most + 2 * len(ids)
