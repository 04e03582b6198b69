"""No depth of nesting in a result fails a build."""

import pytest

from perturb.schemas import read_record
from perturb.transforms import Perturber, Recipe, Skip, catalogue
from perturb.transforms.lookups import lookups_in
from tests.dialogues import GET_ORDER, agent, apply, call, result, user


def nested(depth):
    text = '{"order_id":"A1042","a":' * depth + "1" + "}" * depth
    turns = [user("Please check my order A1042."), call("get_order", order_id="A1042")]
    return read_record({"messages": [*turns, result(text), agent("Done.")], "tools": [GET_ORDER]})


@pytest.mark.parametrize("depth", [12, 600])
def test_format_shift_skips_a_deep_result(depth):
    for level in (1, 2, 3):
        assert isinstance(apply("format_shift", nested(depth).trajectory, level=level), Skip)


@pytest.mark.parametrize("depth", [300, 600, 900, 950, 1400, 5000])
def test_every_transform_and_rule_survives(depth):
    source = nested(depth)
    lookups = {"train": lookups_in([source.trajectory])}
    drawn = {
        name: Perturber(Recipe.only([name]), lookups=lookups).draw(source) for name in catalogue()
    }
    assert all(draw.trajectory or draw.skips or draw.failures for draw in drawn.values())
    assert drawn["rename_tools"].trajectory
