"""Each quick way of reading or searching gives what the plain way does."""

from random import Random

from perturb.schemas.analysis.evidence import Evidence, mentions
from perturb.schemas.analysis.references import SCANS_WORTH_AN_INDEX, TextIndex, refers_to

NAMES = ["get_user", "get-user", "users.get", "getUser", "search", "Get Weather", "查询", "70"]
JOINTS = [*" -_`xé\n", "", "\\n", "\\\\n", "\\u00e9", "\\ubad_", " tool ", "kg"]


def texts(rng):
    pieces = ([rng.choice(JOINTS), rng.choice(NAMES), rng.choice(JOINTS)] * 2 for _ in range(3))
    return ["".join(rng.sample(own, 4)) for own in pieces]


def test_an_index_finds_the_references_that_a_scan_finds():
    rng, answers = Random(0), set()
    for _ in range(200):
        index = TextIndex(own := texts(rng))
        for _ in range(SCANS_WORTH_AN_INDEX):
            index.places("other")
        for name in NAMES:
            answers.add(expected := any(refers_to(text, name) for text in own))
            assert index.refers_to(name) == expected, (name, own)
    assert answers == {True, False}


def test_evidence_finds_the_same_first_place_after_many_questions():
    rng = Random(0)
    for _ in range(50):
        seen = Evidence(own := texts(rng))
        for number in range(SCANS_WORTH_AN_INDEX):
            seen.first_seen(f"other {number}")
        for name in NAMES:
            first = next((at for at, text in enumerate(own) if mentions(text, name)), None)
            assert seen.first_seen(name) == first, (name, own)
