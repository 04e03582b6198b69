"""What ten times the input costs each transform: python -m tests.benchmarks.growth [NAME...]

The work is to read a record, and to draw, check and encode a row at each level.
"""

import json
import sys
import time
from copy import deepcopy
from itertools import islice, product
from random import Random

from perturb.pipeline.building.unit import seldom_collecting
from perturb.schemas import read_record
from perturb.schemas.rows import Row, encode_row
from perturb.transforms import Recipe
from perturb.transforms.registry import BUILT_IN
from tests.benchmarks.corpora import perturber_for, sources
from tests.benchmarks.synthetic import sample_records, with_other_ids

_RECORDS = 2
_SIZES = {"tools": 300, "earlier messages": 200, "later messages": 200, "result": 100_000}


def more_tools(record, count):
    """Each has its own name, parameters and documentation, which names another tool."""
    things = ["".join(letters) for letters in product(*["bdgklmptvz", "aeiou"] * 2, "nrx")]
    names = [f"{('get', 'update', 'list')[n % 3]}_{things[n]}_entry" for n in range(count)]
    for name, other, thing in zip(names, names[1:] + names[:1], things, strict=False):
        properties = {
            f"{thing}_id": {"type": "string", "description": f"The id of the {thing}."},
            "format": {"type": "string", "description": "The format of the answer."},
        }
        function = {
            "name": name,
            "description": f"{name.partition('_')[0].title()} the given {thing}. See {other} too.",
            "parameters": {"type": "object", "properties": properties, "required": [f"{thing}_id"]},
        }
        record["tools"].append({"type": "function", "function": function})


def earlier_messages(record, count):
    """The dialogue follows many errands that use other tools."""
    other = next(r for r in sample_records() if r["domain"] != record["domain"])
    rng, turns = Random(0), [m for m in other["messages"] if m["role"] != "system"]
    called = {call["function"]["name"] for m in turns for call in m.get("tool_calls") or ()}
    record["tools"] += [tool for tool in other["tools"] if tool["function"]["name"] in called]
    start = record["messages"][0]["role"] == "system"
    while len(record["messages"]) < count:
        record["messages"][start:start] = with_other_ids(turns, rng)


def later_messages(record, count):
    """The dialogue goes on with others that have the same tools, and then with itself."""
    rng, own = Random(0), [m for m in record["messages"] if m["role"] != "system"]
    alike = [r["messages"] for r in sample_records() if r["tools"] == record["tools"]]
    while len(record["messages"]) < count:
        turns = [m for m in rng.choice(alike) if m["role"] != "system"]
        record["messages"] += with_other_ids(turns, rng)
    record["messages"] += with_other_ids(own, rng)


def longer_results(record, size):
    results = [m for m in record["messages"] if m["role"] == "tool" and m["content"][:1] == "{"]
    for message in results:
        count = size // len(results) // 64
        events = [{"id": f"E{n:07d}", "sum": n + 0.5, "note": f'"{n}" seen'} for n in range(count)]
        message["content"] = json.dumps(json.loads(message["content"]) | {"events": events})


_GROWERS = {
    "tools": more_tools,
    "earlier messages": earlier_messages,
    "later messages": later_messages,
    "result": longer_results,
}


def cost(perturbers, records, grow, size):
    """The seconds of the fastest of three rounds, and how many of a round's draws gave a row."""
    records, rounds = deepcopy(records), []
    for record in records:
        grow(record, size)
    for _ in range(3):
        started, rows = time.process_time(), 0
        for record, perturber in product(records, perturbers):
            source = read_record(record)
            if row := perturber.draw(source).trajectory:
                encode_row(Row(id="", source_id="", trajectory=row, original=source.trajectory))
                rows += 1
        rounds.append(time.process_time() - started)
    return min(rounds), rows


def line(name, corpus):
    steps = [{"transform": name, "level": level} for level in (1, 2, 3)]
    recipes = [Recipe.from_dict({"steps": step}) for step in steps]
    perturbers = [perturber_for(corpus, recipe) for recipe in recipes]
    fitting = (r for r in sample_records() if perturbers[0].draw(read_record(r)).trajectory)
    records, cells = list(islice(fitting, _RECORDS)), []
    for what, grow in _GROWERS.items():
        with seldom_collecting():
            small, _ = cost(perturbers, records, grow, _SIZES[what])
            large, rows = cost(perturbers, records, grow, _SIZES[what] * 10)
        cells.append(f"{large / small:.1f} ({large:.1f} s, {rows} rows)")
    return f"| `{name}` | {' | '.join(cells)} |"


def print_growth(names=()):
    corpus = sources("sample")
    print(f"| transform | {' | '.join(_GROWERS)} |\n|---|{'--:|' * len(_GROWERS)}")
    for name in names or BUILT_IN:
        print(line(name, corpus), flush=True)


if __name__ == "__main__":
    print_growth(sys.argv[1:])
