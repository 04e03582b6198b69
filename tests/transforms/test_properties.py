"""Every registered transform joins these tests by itself."""

import copy

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from perturb.schemas.rows import Row, decode_row, encode_row
from perturb.schemas.rules import check_row
from perturb.transforms import Context, Skip, catalogue
from perturb.transforms.language.lexicon import Lexicon
from perturb.transforms.language.wording import Wording
from perturb.transforms.lookups import lookups_in
from tests.dialogues import agent, apply, dialogue, sample_sources, user
from tests.transforms.strategies import trajectories

NAMES = sorted(catalogue())
CONTEXTS = [Context(wording=Wording(s), lexicon=Lexicon(s)) for s in ("train", "test")]
LEVELS = st.sampled_from([1, 2, 3])
SEEDED = {"derandomize": True, "deadline": None, "database": None}
SEEDED["suppress_health_check"] = list(HealthCheck)


def stored(row, source):
    decoded = decode_row(encode_row(Row(id="", source_id="", trajectory=row, original=source)))
    return decoded.trajectory, decoded.original


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=60, **SEEDED)
@given(trajectories(), st.integers(0, 99), LEVELS, st.sampled_from(CONTEXTS))
def test_a_transform_is_pure_and_keeps_the_rules(name, source, seed, level, context):
    before = copy.deepcopy(source)
    row = apply(name, source, seed, context, level=level)
    assert source == before
    assert row == apply(name, before, seed, context, level=level)
    if not isinstance(row, Skip):
        assert [(p.name, p.level) for p in row.perturbations] == [(name, level)]
        assert check_row(row, source) == []
        assert check_row(*stored(row, source)) == []


@settings(max_examples=400, **SEEDED)
@given(trajectories(), st.lists(st.tuples(st.sampled_from(NAMES), LEVELS), min_size=2, max_size=5))
def test_any_sequence_of_transforms_keeps_the_rules(source, steps):
    row = source
    for seed, (name, level) in enumerate(steps):
        changed = apply(name, row, seed, level=level)
        row = row if isinstance(changed, Skip) else changed
    assert check_row(row, source) == []
    assert check_row(*stored(row, source)) == []


@pytest.mark.parametrize("name", NAMES)
def test_the_levels_differ_and_apply_to_the_sample(name):
    """The property above would hold for a transform that never applied."""
    distinct = 0
    lookups = lookups_in(source.trajectory for source in sample_sources())
    context = Context(wording=Wording("train"), lexicon=Lexicon("train"), lookups=lookups)
    for seed, source in enumerate(sample_sources() * 20):
        rows = [apply(name, source.trajectory, seed, context, level=n) for n in (1, 3)]
        if not any(isinstance(row, Skip) for row in rows):
            distinct += len({repr((row.messages, row.tools)) for row in rows}) == 2
        if distinct == 5:
            break
    assert distinct == 5


@pytest.mark.parametrize("name", NAMES)
def test_a_row_with_no_call_is_never_perturbed(name):
    chat = dialogue([user("Please tell me something about the planets."), agent("They orbit.")])
    assert apply(name, chat) == Skip("the row has no call")
