"""The same behaviour gets the same verdict in our own loop and in a framework's, over MCP."""

import json
import os
from importlib.util import find_spec
from statistics import fmean

import pytest

from perturb.pipeline import evaluate_agent
from perturb.pipeline.evaluate.agents import open_agent
from perturb.pipeline.evaluate.settings import EvaluateSettings
from perturb.pipeline.live.conditions.catalogue import LIVE_CONDITIONS
from perturb.schemas.rows import message_dict, tool_dict
from tests.pipeline.mcp import frameworks
from tests.pipeline.mcp.frameworks import QUIET, loaded, scripted_model, view_of
from tests.pipeline.mcp.support import lines_of, plain_agent

TASKS = int(os.environ.get("PERTURB_FRAMEWORK_TASKS", "0"))  # set it for every pairing, at length
SUITES = {"replay": {"replay": "sample"}, "sandbox": {"size": "small"}}


def verdicts(output, script):
    """A framework refuses some of a blind agent's calls itself, which changes only the reasons."""
    kept = ("success", "set_aside", "touched")
    kept += ("reasons", "refused", "fabricated", "calls") * (script == "oracle")
    lines = lines_of(f"{output}.transcripts.jsonl")
    return {(one["condition"], one["task"]): [one[key] for key in kept] for one in lines}


def behaviour_of(script, suite, options):
    """What a script does at each point of each episode, as a model that sees only the dialogue."""
    table, settings = {}, EvaluateSettings(size="small")

    def noting(episode):
        dialogue = episode.trajectory
        turn = agent.act([dialogue])[0] if suite == "sandbox" else agent(episode)
        view = view_of(map(tool_dict, dialogue.tools), map(message_dict, dialogue.messages))
        calls = [(call.name, call.arguments) for call in turn.tool_calls]
        table[json.dumps(view, sort_keys=True)] = turn.content, calls
        return turn

    with open_agent(script, settings, suite) as (agent, _):
        evaluate_agent(noting, **options)
    return lambda *view: table.get(json.dumps(view, sort_keys=True), ("What?", ()))


@pytest.mark.parametrize("script", ["oracle", "blind"])
@pytest.mark.parametrize("suite", SUITES)
@pytest.mark.parametrize("name", ["openai_agents", "pydantic_ai"])
def test_a_framework_gets_the_verdicts_of_our_own_loop(name, suite, script, monkeypatch):
    if not find_spec(name.removeprefix("openai_")):
        pytest.skip(f"needs {name}")
    if not TASKS and (suite, script) != ("replay", "oracle"):
        pytest.skip("runs only if PERTURB_FRAMEWORK_TASKS is set")
    options = SUITES[suite] | {"tasks": TASKS or 1}
    with scripted_model(behaviour_of(script, suite, options)) as model:
        for variable, value in (QUIET | {"OPENAI_BASE_URL": model}).items():
            monkeypatch.setenv(variable, value)
        evaluate_agent(model, "own.json", model="base", **options)
        with loaded(getattr(frameworks, name)) as worker:
            command = plain_agent("hands_over", worker)
            evaluate_agent(output="mcp.json", agent_command=command, batch_size=1, **options)
    own = verdicts("own", script)
    over_mcp = verdicts("mcp", script)
    assert over_mcp.keys() == own.keys()
    assert not {key: (own[key], found) for key, found in over_mcp.items() if found != own[key]}
    assert len({condition for condition, _ in own}) >= len(LIVE_CONDITIONS) - 2
    assert (fmean(found[0] for found in own.values()) > 0.9) == (script == "oracle")
