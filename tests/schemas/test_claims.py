"""A label's typed claims, beside the plain dict that users write."""

from random import Random

import pytest
from msgspec.structs import replace

from perturb.schemas import Perturbation
from perturb.schemas.claims import Claims
from perturb.schemas.rules import check_row
from perturb.transforms import Skip, Transform, catalogue, edit_message
from perturb.transforms.context import default_context
from perturb.transforms.lookups import lookups_in
from tests.dialogues import apply, order_dialogue, sample_sources

OWN_KEYS = {"marks": 2, "tools": 3, "added": "!!", "format": {"loud": True}, "new": None}


class Shouting(Transform, frozen=True):
    name = "shouting"

    def apply(self, trajectory, rng, context):
        text = trajectory.messages[0].content + "!!"
        return self.record(edit_message(trajectory, 0, content=text), 0, **OWN_KEYS)


def test_a_users_own_keys_pass_the_rules_and_outlast_other_transforms():
    row = Shouting()(order_dialogue(), Random(0))
    for name in ("transient_failure", "rename_tools", "rename_parameters"):
        row = apply(name, row)
    assert list(row.perturbations[0].detail.items()) == list(OWN_KEYS.items())
    assert row.perturbations[0].claims == Claims()
    assert check_row(row, order_dialogue()) == []


def test_an_amended_label_keeps_its_keys_in_order():
    label = Perturbation("mine", "custom", 1, 2, {"tool": "a", "own": 1, "failed": [2]})
    detail = label.amended(Claims(failed=[4], tool="b", added=[])).detail
    assert list(detail.items()) == [("tool", "b"), ("own", 1), ("failed", [4])]


@pytest.mark.parametrize("name", sorted(catalogue()))
def test_no_damage_to_a_label_makes_the_rules_raise(name):
    sources = [source.trajectory for source in sample_sources()]
    context = replace(default_context(), lookups=lookups_in(sources))
    drawn = ((apply(name, source, context=context), source) for source in sources)
    row, source = next(pair for pair in drawn if not isinstance(pair[0], Skip))
    (label,) = row.perturbations
    details = [{k: v for k, v in label.detail.items() if k != key} for key in label.detail]
    for junk in (None, 7, "", "x", [], [99], ["x"], {"x": "y"}):
        details += [label.detail | {key: junk} for key in label.detail]
    for detail in details:
        check_row(replace(row, perturbations=(replace(label, detail=detail),)), source)
    (violation,) = check_row(replace(row, perturbations=(replace(label, detail=[]),)), source)
    assert "not an object" in violation.message
