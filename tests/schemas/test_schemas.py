import json
import re
from random import Random

import pandas as pd
import pytest

from perturb.schemas import Message, RecordError, Tool, ToolCall
from perturb.schemas.analysis.arguments import fits_schema
from perturb.schemas.analysis.evidence import Evidence
from perturb.schemas.analysis.habits import language_of
from perturb.schemas.analysis.purpose import is_read_only
from perturb.schemas.analysis.references import replace_references
from perturb.schemas.call_ids import counter_ids, lookalike_id
from perturb.schemas.identity import source_id, stable_hash
from perturb.schemas.rows import Row, encode_row
from tests.dialogues import call, dialogue, user


def test_identities_never_change():
    def messages(call_id, arguments):
        calls = (ToolCall(call_id, "dim", arguments),)
        return [Message("user", "Dim 灯 2."), Message("assistant", tool_calls=calls)]

    assert source_id(messages("a", {"room": 2, "level": 0.3})) == "08518dae6f1e185356664f76ea27a0dc"
    assert source_id(messages("b", {"level": 0.3, "room": 2})) == "08518dae6f1e185356664f76ea27a0dc"
    assert stable_hash(0, "a") == 2962476648899723354


def stored_call(**arguments):
    trajectory = dialogue([user("Go."), call("f", **arguments)], [])
    return encode_row(Row(id="", source_id="", trajectory=trajectory))["messages"][1].decode()


def test_numbers_come_back_exact_from_both_kinds_of_parser():
    rng = Random(0)
    numbers = [round(rng.uniform(-500, 500), rng.randint(0, 7)) for _ in range(3000)]
    numbers += [0.3, 1, 1.0, 0.0, 1e-7, 2**63]
    for loads in (json.loads, pd.io.json.ujson_loads):
        back = loads(stored_call(x=numbers))["tool_calls"][0]["function"]["arguments"]["x"]
        assert [repr(number) for number in back] == [repr(number) for number in numbers]


def test_an_integer_that_datasets_cannot_load_is_a_reject():
    with pytest.raises(RecordError, match="past 64 bits"):
        stored_call(x=10**20)


@pytest.mark.parametrize(
    ("ids", "shape"),
    [
        (["call_oIHazX6yQrB8hUwl4cRilFKj"], r"call_[A-Za-z0-9]{24}"),
        (["call_4e3412ec4c0840a5a1631bdd"], r"call_[0-9a-f]{24}"),
        (["toolu_01A9qPw3ZxYb7Kd2", "toolu_01Hk4LmN8sQr5Tv6"], r"toolu_01[A-Za-z0-9]{14}"),
        (["Xk29fLq0Z"], r"[A-Za-z0-9]{9}"),
        (["3f2b8c1e-7a4d-4e6f-9b0a-1c2d3e4f5a6b"], r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f-]{21}"),
    ],
)
def test_a_new_id_looks_like_the_rows_own(ids, shape):
    assert counter_ids(ids, 2) is None
    assert all(re.fullmatch(shape, lookalike_id(ids, Random(seed))) for seed in range(50))


def test_counting_ids_go_on_counting():
    assert counter_ids(["call_009"], 2) == ["call_009", "call_010"]
    assert counter_ids(["0", "1"], 3) == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("name", "reads"),
    [
        *((name, True) for name in ("get_order", "listDevices", "order_search", "check_stock")),
        *((name, False) for name in ("get_or_create_user", "check_in", "find_and_book", "zorp")),
        *((name, False) for name in ("book_list", "search_index_delete", "process_refund")),
    ],
)
def test_a_tool_is_a_write_unless_known_to_read(name, reads):
    assert is_read_only(Tool(name), ToolCall("", name, {})) == reads


def test_a_query_that_changes_data_is_a_write():
    assert not is_read_only(Tool("query_db"), ToolCall("", "query_db", {"q": "DELETE FROM t"}))


@pytest.mark.parametrize(
    "text",
    [
        "Use X before that.",
        "the X tool",
        "`X`",
        "X(query)",
        "- X: looks things up",
        "调用X工具",
        "\\u7528X(1)",
    ],
)
def test_a_marked_word_is_a_reference(text):
    assert replace_references(text.replace("X", "search"), {"search": "X"}) == text


@pytest.mark.parametrize(
    "text", ["research it", "to search for it", "use search engines", "re.search(x)", "get_user_id"]
)
def test_an_ordinary_word_or_a_longer_name_is_not(text):
    assert replace_references(text, {"search": "X", "get_user": "X"}) == text


@pytest.mark.parametrize("padding", ["", "filler text 12 " * 9000], ids=["scanned", "indexed"])
def test_where_a_value_is_first_seen(padding):
    texts = [padding + "A10425 and 5.5", "order a1042, 70kg, $1,250", '"x\\nB-77 \\u5317\\u4eac"']
    seen = Evidence(list(texts))
    values = ["A1042", 70, 1250.0, "B-77", "北京", "A104", "kg 70"]
    assert [seen.first_seen(value) for value in values] == [1, 1, 1, 2, 2, None, None]


def test_a_schema_never_fetches_its_reference():
    assert fits_schema(Tool("f", "", {"$ref": "http://127.0.0.1:9/schema.json"}), {"a": 1})


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Get weather Paris", "en"),
        ("Bestellung 48213 stornieren", "other"),
        ("請幫我查詢臺北的天氣", "other"),
        ("Book the café in São Paulo for me, please.", "en"),
        ("我需要为John Doe生成一张发票。", "zh"),
        ("Wie ist das Wetter in Berlin?", "other"),
        ("Какая погода в Москве?", "other"),
    ],
)
def test_languages(text, language):
    assert language_of(text) == language
