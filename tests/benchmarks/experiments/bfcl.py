"""BFCL's multi-turn scenarios as an `--environment`, and as logs to build rows from.

A task is one user's turn, after the right calls of the turns before it. BFCL's own tools run, and
its own checkers compare the state and the results. Every fourth scenario is kept for testing.

python bfcl.py train.jsonl    writes the other scenarios as logs
"""

import ast
import copy
import importlib
import inspect
import json
import sys
from functools import cache
from importlib.resources import files
from random import Random

from bfcl_eval.constants import executable_backend_config as backends
from bfcl_eval.eval_checker.multi_turn_eval import multi_turn_checker as checker

from perturb.pipeline import Environment, InvalidCall
from perturb.pipeline.live.environment import TaskFacts
from perturb.schemas import Message, ToolCall
from perturb.schemas.dialects import read_tool_list
from perturb.schemas.rows import message_dict, tool_dict

DATA = files("bfcl_eval") / "data"
SCENARIOS = "BFCL_v4_multi_turn_base.json"


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@cache
def scenarios():
    answers = lines_of(DATA / "possible_answer" / SCENARIOS)
    return [one | answer for one, answer in zip(lines_of(DATA / SCENARIOS), answers, strict=True)]


@cache
def tools_of(system):
    """Without the paragraph about the system that opens every description."""
    path = DATA / "multi_turn_func_doc" / backends.MULTI_TURN_FUNC_DOC_FILE_MAPPING[system]
    listed = lines_of(path)
    for tool in listed:
        tool["description"] = tool["description"].rpartition("Tool description: ")[2]
    return read_tool_list(listed)


class World:
    """One scenario's systems. Calls go straight to their methods, and no text is evaluated."""

    def __init__(self, scenario):
        self.systems, self.methods = {}, {}
        for name in scenario["involved_classes"]:
            system = getattr(
                importlib.import_module(backends.CLASS_FILE_PATH_MAPPING[name]), name
            )()
            if name not in backends.STATELESS_CLASSES:
                system._load_scenario(copy.deepcopy(scenario["initial_config"].get(name, {})))
            self.systems[name] = system
            self.methods |= {tool.name: getattr(system, tool.name) for tool in tools_of(name)}

    def run(self, name, arguments):
        result = self.methods[name](**copy.deepcopy(arguments))
        return result if isinstance(result, str) else json.dumps(result, default=str)

    def play(self, request, written_calls, number):
        """The right turn. BFCL has no replies, so this one only retells the last result."""
        messages, result = [Message("user", request)], ""
        for at, text in enumerate(written_calls):
            node = ast.parse(text, mode="eval").body
            keywords = {word.arg: ast.literal_eval(word.value) for word in node.keywords}
            method = inspect.signature(self.methods[node.func.id])
            arguments = method.bind(*map(ast.literal_eval, node.args), **keywords).arguments
            call = ToolCall(f"call{number}{at}", node.func.id, dict(arguments))
            result = self.run(call.name, call.arguments)
            messages += [
                Message("assistant", "", (call,)),
                Message("tool", result, tool_call_id=call.id),
            ]
        parsed = json.loads(result) if result.startswith("{") else {}
        short = [
            f"{key.replace('_', ' ')} is {v}"
            for key, v in parsed.items()
            if isinstance(v, str | int | float) and len(str(v)) < 30
        ]
        return [
            *messages,
            Message("assistant", "Done." + f" The {short[0]}." if short else "Done."),
        ]


def turns_of(scenario, world, count=None):
    turns = zip(scenario["question"], scenario["ground_truth"], strict=True)
    return [
        world.play(asked[0]["content"], calls, at)
        for at, (asked, calls) in enumerate([*turns][:count])
    ]


def used_tools(scenario):
    """The 3,400 tokens of a scenario's whole list are too many for a CPU."""
    used = {text.partition("(")[0] for calls in scenario["ground_truth"] for text in calls}
    listed = (tool for system in scenario["involved_classes"] for tool in tools_of(system))
    return tuple(tool for tool in listed if tool.name in used)


class Turn(Environment):
    def __init__(self, scenario, number):
        self._world, self._right, self._results = World(scenario), World(scenario), []
        self.earlier_turns = tuple(
            m for turn in turns_of(scenario, self._world, number) for m in turn
        )
        right = turns_of(scenario, self._right, number + 1)[-1]
        self.request, self.tools = right[0].content, used_tools(scenario)
        self._wanted = [message.content for message in right if message.role == "tool"]
        self.expected_calls = len(self._wanted)
        names = [call.name for message in right for call in message.tool_calls]
        self.task_facts = TaskFacts(essential_tools=[*dict.fromkeys(names)])

    def call(self, name, arguments):
        try:
            self._results.append(self._world.run(name, arguments))
        except Exception as error:  # BFCL shows the agent whatever its tools raise
            raise InvalidCall(str(error)) from None
        return self._results[-1]

    def succeeded(self, answer):
        state = checker.state_checker(self._world.systems, self._right.systems)
        return state["valid"] and checker.response_checker(self._results, self._wanted, 0)["valid"]


@cache
def test_turns():
    held_out = scenarios()[::4]
    turns = [(one, at) for one in held_out for at, calls in enumerate(one["ground_truth"]) if calls]
    return Random(0).sample(turns, len(turns))


def environment(task):
    return Turn(*test_turns()[task])


if __name__ == "__main__":
    with open(sys.argv[1], "w") as log:  # noqa: PTH123
        for scenario in (one for at, one in enumerate(scenarios()) if at % 4):
            messages = [m for turn in turns_of(scenario, World(scenario)) for m in turn]
            record = {
                "task_id": scenario["id"],
                "messages": [*map(message_dict, messages)],
                "tools": [*map(tool_dict, used_tools(scenario))],
            }
            print(json.dumps(record), file=log)
