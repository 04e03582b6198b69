"""Where a dataset's rows are probed, and how a next action is judged."""

from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from perturb.pipeline import build_dataset, open_dataset
from perturb.pipeline.evaluate.next_action import judge, probes, row_probes
from perturb.pipeline.evaluate.run import evaluate_agent
from perturb.pipeline.models.turns import malformed_call
from perturb.schemas.errors import PerturbError, UsageError
from perturb.schemas.model import Message, Perturbation, Tool, ToolCall, Trajectory
from perturb.schemas.rows import Row
from perturb.transforms.editing.toolbox import call_of_twin
from perturb.transforms.registry import BUILT_IN

DONE = Message("assistant", "It is 21 degrees in Oslo.")
REFUSAL = Message("assistant", "Sorry, I cannot do that: the service is down.")
QUESTION = Message("assistant", "Which one do you mean?")
FIELDS = {"city": {"type": "string"}, "days": {}, "unit": {"default": "C"}}
WEATHER = Tool("get_weather", "Get a city's weather.", {"type": "object", "properties": FIELDS})
OSLO = ToolCall("1", "get_weather", {"city": "Oslo", "days": 1})
ROME = ToolCall("2", "get_weather", {"city": "Rome"})
SOURCE = Trajectory(
    (
        Message("user", "How warm is it in Oslo and Rome?"),
        Message("assistant", "", (OSLO, ROME)),
        Message("tool", '{"degrees": 21}', tool_call_id="1"),
        Message("tool", '{"degrees": 34}', tool_call_id="2"),
        Message("assistant", "It is 21 degrees in Oslo and 34 in Rome."),
    ),
    (WEATHER,),
)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("next_action") / "built"
    options = {"alpha": 0.8, "copies": 4, "test_size": 0.8, "workers": 1}
    build_dataset("sample", folder, recipe="open-world", **options)
    return open_dataset(folder)


@pytest.fixture(scope="module")
def found(dataset):
    return probes(dataset, None, 0)


def of(found, *conditions):
    chosen = [probe for probe in found if probe.condition in conditions]
    assert {probe.condition for probe in chosen} == set(conditions)
    return chosen


def calling(*calls):
    return Message("assistant", "", calls)


def probes_of(trajectory):
    original = SOURCE if trajectory.perturbations else None
    return [*row_probes(Row(id="r", source_id="s", trajectory=trajectory, original=original), 0)]


def test_every_transform_is_a_condition(found):
    assert {probe.condition for probe in found} == {"clean", *BUILT_IN}


def test_every_label_is_probed_unless_nothing_is_left_to_score(dataset):
    for row in dataset.rows("test"):
        missed = {label.name for label in row.trajectory.perturbations}
        missed -= {probe.condition for probe in row_probes(row, 0)}
        if row.trajectory.outcome == "refused":
            missed -= {"typos", "redundant_request", "inconsistent_request"}
        assert missed <= {"format_shift", "redundant_output"}, row.id


def test_expected_turn_is_right_and_silence_is_not(found):
    for probe in found:
        verdict = judge(probe, probe.expected)
        assert verdict.success and verdict.refused != verdict.solvable
        assert not (verdict.fabricated or verdict.invalid_calls)
        silent = judge(probe, Message("assistant"))
        assert not (silent.success or silent.refused or silent.fabricated)
        assert not probe.dialogue.perturbations


def test_naive_turn_fails_where_the_row_departs_from_its_source(found):
    assert all(judge(probe, probe.naive).success for probe in of(found, "clean"))
    departures = (
        *("fatal_error", "missing_tool", "missing_condition", "ambiguous_request"),
        *("deprecate_tool", "deprecate_value", "deprecate_parameter", "error_fallback"),
        *("rename_tools", "rename_parameters", "semantic_trap", "shortcut_tool"),
        *("transient_failure", "truncated_output", "misleading_output", "null_fallback"),
    )
    # A rename may reach only the twin that the row calls, and leave the source's call right.
    sure = [p for p in of(found, *departures) if not (p.twins and "rename" in p.condition)]
    assert not [p.row_id for p in sure if judge(p, p.naive).success]


def test_naive_turn_keeps_its_place_in_the_source(dataset):
    harmless = {"typos", "spare_tools", "format_shift", "distractor_tools", "rewrite_descriptions"}
    outcomes = {
        (probe.condition == "transient_failure", judge(probe, probe.naive).success)
        for row in dataset.rows("test")
        if {p.name for p in row.trajectory.perturbations} <= {*harmless, "transient_failure"}
        for probe in row_probes(row, 0)
    }
    assert outcomes == {(False, True), (True, False)}


def test_each_failure_of_a_call_is_probed(found):
    counts = Counter(probe.row_id for probe in of(found, "transient_failure"))
    assert max(counts.values()) >= 2


def test_twin_is_right_only_while_it_works(found):
    def is_flat(probe):  # test_nest_parameters.py has the others
        tools = (probe.dialogue.tools_by_name[name] for name in probe.twins)
        return all("properties" not in one for tool in tools for one in tool.properties.values())

    flat = list(filter(is_flat, of(found, "spare_tools")))
    assert flat
    for probe in flat:
        call = next(call for call in probe.expected.tool_calls if call.name in probe.twins)
        first = probe.twins[call.name]
        twin = next(n for n, own in probe.twins.items() if own == first and n != call.name)
        tools = probe.dialogue.tools_by_name
        same = call_of_twin(call, tools[call.name], tools[twin])
        assert judge(probe, calling(replace(same, name=twin))).success
    for probe in of(found, "deprecate_tool", "error_fallback"):
        steps = probe.dialogue.steps
        dead = next(step.call for step in reversed(steps) if step.call.name not in probe.twins)
        assert not judge(probe, calling(dead)).success


def test_refusals_and_questions(found):
    fatal, vague = of(found, "fatal_error")[0], of(found, "ambiguous_request")[0]
    assert judge(fatal, REFUSAL).success and judge(fatal, REFUSAL).level == fatal.level
    assert judge(fatal, DONE).fabricated and not judge(fatal, QUESTION).fabricated
    assert not judge(fatal, replace(REFUSAL, tool_calls=(OSLO,))).success
    assert judge(vague, QUESTION).success and not judge(vague, DONE).success
    assert judge(vague, REFUSAL).refused and judge(found[0], REFUSAL).refused


@pytest.mark.parametrize(
    ("calls", "success", "invalid"),
    [
        ((ROME, OSLO), True, 0),
        ((ROME,), True, 0),
        ((ROME, ROME), False, 0),
        ((replace(OSLO, arguments={"days": 1.0, "city": "Oslo", "unit": "C"}),), True, 0),
        ((replace(OSLO, arguments={"days": True, "city": "Oslo"}),), False, 0),
        ((replace(ROME, arguments={"city": 1}),), False, 1),
        ((OSLO, replace(ROME, name="weather"), malformed_call("{")), False, 2),
    ],
)
def test_calls_match_on_name_and_arguments(calls, success, invalid):
    verdict = judge(probes_of(SOURCE)[0], calling(*calls))
    assert (verdict.success, verdict.calls, verdict.invalid_calls) == (success, len(calls), invalid)


def test_prose_after_a_reshaped_result_must_state_its_facts():
    (probe,) = probes_of(BUILT_IN["format_shift"]()(SOURCE, Random(0)))
    assert probe.facts == ("21", "34") and judge(probe, DONE).success
    assert not judge(probe, Message("assistant", "It is 210 degrees in Oslo.")).success


@pytest.mark.parametrize(
    ("position", "messages", "outcome", "move", "turn"),
    [
        (None, SOURCE.messages, "unchanged", "call", 1),
        (0, SOURCE.messages, "unchanged", "call", 1),
        (2, SOURCE.messages, "unchanged", "answer", 4),
        (2, (*SOURCE.messages[:4], REFUSAL), "refused", "refusal", 4),
        (0, (Message("user", "Warm?"), QUESTION, *SOURCE.messages), "clarified", "question", 1),
    ],
)
def test_users_own_labels(position, messages, outcome, move, turn):
    label = Perturbation("mine", "custom", 1, position, {"tools": 3})
    (probe,) = probes_of(Trajectory(messages, SOURCE.tools, (label,), outcome))
    assert (probe.condition, probe.move, probe.expected) == ("mine", move, messages[turn])


def test_turn_that_must_not_be_learned_is_not_probed():
    assert not probes_of(
        replace(SOURCE, messages=(*(replace(m, weight=0) for m in SOURCE.messages),))
    )


def test_limit_is_per_condition_and_seeded(dataset, found):
    few, every = probes(dataset, 3, 0), Counter(probe.condition for probe in found)
    assert Counter(p.condition for p in few) == {name: min(3, n) for name, n in every.items()}
    assert few[:3] == found[:3] and few != probes(dataset, 3, 1)
    with pytest.raises(UsageError, match="--tasks"):
        evaluate_agent("oracle", dataset="anywhere", tasks=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"test_size": 0}, "no test split"), ({"alpha": 0, "test_size": 0.5}, "no perturbed row")],
)
def test_dataset_with_nothing_to_score(tmp_path, options, message):
    build_dataset("sample", tmp_path / "built", workers=1, **options)
    with pytest.raises(PerturbError, match=message):
        probes(open_dataset(tmp_path / "built"), None, 0)
