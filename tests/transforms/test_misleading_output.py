"""A misleading result is another real record, and one that cannot be the answer."""

import json

import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from perturb.pipeline import build_dataset
from perturb.schemas.rules import check_row
from perturb.transforms.context import default_context
from perturb.transforms.editing.messages import edit_message
from perturb.transforms.lookups import lookups_in
from tests.dialogues import (
    GET_ORDER,
    agent,
    call,
    dialogue,
    draws_or_none,
    result,
    tool,
    user,
)


def messages(name, parameter, key, record):
    return [user(f"Look up {key}."), call(name, **{parameter: key}), result(record), agent("Done.")]


def order(key, definition=GET_ORDER, **fields):
    record = {"order_id": key, "status": "packed", "total": 31} | fields
    return dialogue(messages("get_order", "order_id", key, record), [definition])


def misled(source, *others):
    return draws_or_none(
        "misleading_output", source, 30, replace(default_context(), lookups=lookups_in(others))
    )


def test_the_result_is_another_rows_record_word_for_word():
    other = order("B2077", status="shipped", total=58)
    rows = misled(order("A1042"), other)
    assert len(rows) == 30
    assert {row.messages[2].content for row in rows} == {other.messages[2].content}


def test_nothing_is_made_up():
    assert misled(order("A1042")) == []


def test_a_record_that_mentions_the_key_is_not_doubted():
    assert misled(order("A1042"), order("B2077", status="replaces A1042")) == []


def test_another_tool_of_the_same_name_lends_nothing():
    assert misled(order("A1042"), order("B2077", dish="soup", table=4)) == []


def test_a_record_from_after_a_write_is_not_shown_before_it():
    first, second = (order(key).messages[2].content for key in ("A1042", "B2077"))
    source = dialogue(
        [
            *messages("get_order", "order_id", "A1042", first),
            *messages("cancel_order", "order_id", "B2077", "ok"),
            *messages("get_order", "order_id", "B2077", second),
        ],
        [GET_ORDER, tool("cancel_order", "Cancel an order.", order_id="Its id.")],
    )
    assert {row.perturbations[0].detail["got"] for row in misled(source)} == {"A1042"}


@pytest.mark.parametrize(
    "description",
    [
        "Find an order by its own id or by that of any of its parcels.",
        "Get an order. A merged order is returned under its new id.",
        "Returns the parent order.",
    ],
)
def test_a_result_that_the_description_allows_is_not_doubted(description):
    loose = order("A1042", GET_ORDER | {"description": description})
    assert misled(loose, order("B2077")) == []
    row = replace(misled(order("A1042"), order("B2077"))[0], tools=loose.tools)
    assert [violation.rule for violation in check_row(row, loose)] == ["grounded"]


def test_the_rules_catch_a_doubted_result_that_holds_the_key():
    source = order("A1042")
    row = edit_message(misled(source, order("B2077"))[0], 2, content=source.messages[2].content)
    assert "holds all that was asked for" in check_row(row, source)[0].message


def test_a_build_borrows_only_from_kept_records_of_the_same_split(tmp_path):
    def record(n):
        found = {"order_id": f"A{1000 + n}", "status": "packed"}
        turns = messages("get_order", "order_id", found["order_id"], found)
        return {"messages": turns, "tools": [GET_ORDER], "customer": n // 2, "open": n % 5 > 0}

    (tmp_path / "in.jsonl").write_text("".join(json.dumps(record(n)) + "\n" for n in range(40)))
    options = {"test_size": 0.4, "group_by": "customer", "keep": ["open=true"]}
    build_dataset(
        tmp_path / "in.jsonl", tmp_path / "out", only=["misleading_output"], alpha=1, **options
    )
    for split in ("train", "test"):
        shards = (tmp_path / "out").rglob(f"{split}*.parquet")
        cells = [row["messages"] for shard in shards for row in pq.read_table(shard).to_pylist()]
        rows = [list(map(json.loads, turns)) for turns in cells]
        own, borrowed = ({turns[at]["content"] for turns in rows} for at in (4, 2))
        assert len(borrowed) > 3 and borrowed <= own
