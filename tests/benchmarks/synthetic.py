"""Large corpora, made from the sample or from real logs, in which every record is distinct."""

import json
import re
import string
from functools import partial
from random import Random

from tests.corpora import CORPORA, SAMPLE

# Call ids, and numbers too long to be a price or a year.
_VARIED = re.compile(r'((?<=")call_[A-Za-z0-9]+|(?<=[A-Z_-])\d{4,}\b|\b\d{5,}\b)')
_DIALOGUES_IN_A_LONG_RECORD = 8
_LONGEST_STOCK_TURN = 30  # such as "Yes, please go ahead."


def sample_records():
    return [json.loads(line) for line in SAMPLE.read_bytes().splitlines()]


def _template(messages):
    return _VARIED.split(json.dumps(messages, ensure_ascii=False)[1:-1])


def _fill(template, rng):
    """The same dialogue with other ids, changed alike wherever they stand."""
    parts, fresh = list(template), {}
    for index in range(1, len(parts), 2):
        old = parts[index]
        if old not in fresh and old.startswith("call_"):
            fresh[old] = "call_" + "".join(rng.choices(string.ascii_letters + string.digits, k=24))
        elif old not in fresh:
            fresh[old] = str(rng.randrange(10 ** (len(old) - 1), 10 ** len(old)))
        parts[index] = fresh[old]
    return "".join(parts)


def with_other_ids(messages, rng):
    return json.loads(f"[{_fill(_template(messages), rng)}]")


def long_records(dialogues=_DIALOGUES_IN_A_LONG_RECORD):
    """Several dialogues in a row, from two domains whose tools make one shared list."""
    rng = Random(0)
    records = [record for record in sample_records() if record["domain"] in ("rail", "shop")]
    tools = json.dumps([*{t["function"]["name"]: t for r in records for t in r["tools"]}.values()])
    system = json.dumps(records[0]["messages"][0])
    whole = [r["messages"][1:] for r in records if "_human" not in json.dumps(r["messages"][1:])]
    templates = [_template(messages) for messages in whole]
    while True:
        turns = ", ".join(_fill(t, rng) for t in rng.choices(templates, k=dialogues))
        yield f'{{"messages": [{system}, {turns}], "tools": {tools}}}'


def short_records():
    """One dialogue with the tools that it calls, whose definitions no other record has."""
    rng, templates = Random(0), []
    for record in sample_records():
        called = {
            c["function"]["name"] for m in record["messages"] for c in m.get("tool_calls") or ()
        }
        tools = [tool for tool in record["tools"] if tool["function"]["name"] in called]
        for tool in (tools := tools or record["tools"][:1]):
            tool["function"]["description"] += " (tenant @)"
        templates.append((_template(record["messages"]), json.dumps(tools, ensure_ascii=False)))
    while True:
        messages, tools = rng.choice(templates)
        tenant = f"(tenant {rng.getrandbits(48):012x})"
        turns = _fill(messages, rng).replace(
            '"user", "content": "', f'"user", "content": "Re {tenant}. ', 1
        )
        yield f'{{"messages": [{turns}], "tools": {tools.replace("(tenant @)", tenant)}}}'


def _tau():
    folder = CORPORA / "tau_bench_airline"
    tools = json.loads((folder / "tools.json").read_bytes())
    runs = json.loads((folder / "gpt-4o-airline.json").read_bytes())
    return [{"messages": run["traj"], "tools": tools} for run in runs]


def _zava():
    lines = (CORPORA / "zava_retail/sft_test.jsonl").read_bytes().splitlines()
    return list(map(json.loads, lines))


def real_records(*corpora):
    """Real dialogues with other ids. A ticket number makes all but the shortest turns new."""
    rng, templates = Random(0), []
    for record in (record for corpus in corpora for record in corpus()):
        system, *turns = record["messages"]
        for at, turn in enumerate(turns):
            if turn["role"] != "tool" and len(
                turn.get("content") or ""
            ) > _LONGEST_STOCK_TURN * bool(at):
                turn["content"] = f"Ticket 10000001. {turn['content']}"
        templates.append((json.dumps(system), _template(turns), json.dumps(record["tools"])))
    while True:
        system, turns, tools = rng.choice(templates)
        yield f'{{"messages": [{system}, {_fill(turns, rng)}], "tools": {tools}}}'


KINDS = {"long": long_records, "short": short_records}
if CORPORA.is_dir():
    KINDS |= {"tau": partial(real_records, _tau), "zava": partial(real_records, _zava)}


def write_corpus(kind, folder, megabytes, files=8):
    """JSONL in several files, as datatrove shares work out by the file."""
    folder.mkdir(parents=True)
    records = KINDS[kind]()
    for number in range(files):
        with (folder / f"part-{number}.jsonl").open("wb") as file:
            while file.tell() < megabytes * 1e6 / files:
                file.write(next(records).encode() + b"\n")
