"""Private values give way to stand-ins, and the row still makes sense."""

import json
import os
import re

import pytest
from stdnum import iban, luhn

from perturb.pipeline import build_dataset, validate_dataset
from perturb.pipeline.redaction.credentials import find_credentials
from perturb.pipeline.redaction.personal_data import Finding, find_private
from perturb.pipeline.redaction.redactor import Redactor
from perturb.pipeline.redaction.stand_ins import is_stand_in
from tests.benchmarks.redaction import false_alarms, leaks, planted
from tests.corpora import needs_shared
from tests.pipeline.support import files_of, jsonl, rejects_of, rows_of, with_call

KEY = "a1B2c3D4" * 5


def redacted(*texts, **options):
    return Redactor(**options).redacted(texts)


def holds_only_stand_ins(text):
    found = [*find_private(text), *(Finding("credential", v) for v in find_credentials(text))]
    return all(map(is_stand_in, found))


def digits(text):
    return re.sub(r"\D", "", text)


@pytest.mark.parametrize(
    "spellings",
    [
        ("card 4111 1111 1111 1111 12/27", "4111-1111-1111-1111", "4111111111111111"),
        ("+1 202 555 0143", "(202) 555-0143", "+12025550143", "202.555.0143", "2025550143"),
        ("+44 20 7946 0958", "020 7946 0958", "+442079460958"),
        ("DE89 3704 0044 0532 0130 00 please", "de89370400440532013000"),
        ("My account number is 31926819.", "to 3192 6819"),
        ("我的手机号是13812345678", "138 1234 5678"),
    ],
)
def test_a_number_is_the_same_however_it_is_spaced(spellings):
    new = redacted(*spellings)
    assert [re.sub(r"\d", "0", text) for text in new] == [re.sub(r"\d", "0", t) for t in spellings]
    tail = digits(new[-1])[-7:]
    assert tail != digits(spellings[-1])[-7:] and all(tail in digits(text) for text in new)


def test_stand_ins_pass_their_checksums():
    card, account = redacted("5555555555554444", "GB82WEST12345698765432")
    assert luhn.is_valid(card) and iban.is_valid(account, check_country=False)
    assert holds_only_stand_ins(f"{card}, {account}")
    assert "4444" not in card and "1234" not in account


def test_an_ending_follows_its_card_and_other_numbers_stay():
    card, said, fields = redacted(
        "4012888888881881",
        "Ending in 1881 (****1881), built in 1881.",
        {"last4": 1881, "year": 1881},
    )
    assert said == f"Ending in {card[-4:]} (****{card[-4:]}), built in 1881."
    assert str(fields["last4"]).zfill(4) == card[-4:] and fields["year"] == 1881


def test_an_email_is_found_in_json_text_and_in_a_link():
    plain, quoted, link = redacted(
        "Kim.Ro@corp.io", '{"t": "to:\\nkim.ro@corp.io"}', "?u=kim.ro%40corp.io"
    )
    assert json.loads(quoted)["t"] == f"to:\n{plain}" and link == f"?u={plain.replace('@', '%40')}"
    assert "corp" not in plain


@pytest.mark.parametrize(
    "text",
    [
        f"Authorization: Bearer {KEY}",
        f"ghp_{KEY[:36]}",
        f"use sk-ant-api03-{KEY}",
        "AKIA" + KEY.upper()[:16],
        f"postgres://app:{KEY[:12]}@db/shop",
        f'{{"api_key": "{KEY[:20]}"}}',
        f"My password is {KEY[:9]}.",
        f"eyJ{KEY}.eyJ{KEY}.{KEY}",
        "-----BEGIN RSA PRIV" + f"ATE KEY-----\\n{KEY}\\n-----END",
    ],
)
def test_a_credential_keeps_its_form_and_is_known_for_a_stand_in(text):
    (new,) = redacted(text)
    assert len(new) == len(text) and KEY[:8].lower() not in new.lower() and new[:2] == text[:2]
    assert holds_only_stand_ins(new)


@pytest.mark.parametrize(
    "text",
    [
        "Order 4760268021 on 2024-05-15 15:00:00 cost 1,234,567.89, at 37.7749295,-122.4194155.",
        "Chrome/120.0.6099.1, version 1.2.3.4, numpy==1.2.3.4, 127.0.0.1 and 10.0.0.0/8",
        "icon@2x.png, git@github.com, id 1718000000000 and 550e8400-e29b-41d4-a716-446655440000",
        'api_key = "YOUR_API_KEY"; password: <password>; "next_page_token": "a1b2c3d4e5f6g7"',
        "The password is required, and the token is invalid. Revenue grew +1234567.89.",
    ],
)
def test_what_is_not_private_stays(text):
    assert redacted(text) == (text,)


def test_a_stand_in_says_nothing_about_its_value():
    assert redacted("Mail kim@corp.io") == redacted("Mail lee.park@firm.de")


def test_originals_metadata_and_rejects_are_covered(perturb, tmp_path, out):
    records = [with_call(number, owner="kim@corp.io", badge="EMP-20481") for number in range(9)]
    for record in records:
        record["messages"][0]["content"] += " I'm kim@corp.io, from 8.34.1.77."
    broken = '{"note": "kim@corp.io"}\n{"note" "kim@corp.io, EMP-20481"}\n'
    (tmp_path / "a.jsonl").write_text(jsonl(records) + broken)
    flags = ["--alpha", 1, "--redact-pattern", r"EMP-(\d+)"]
    assert perturb("build-dataset", tmp_path / "a.jsonl", "-o", out, *flags).status == 0
    stored = repr([rows_of(out), rejects_of(out), files_of(out)["manifest.json"]])
    assert not re.search(r"kim@|corp\.io|8\.34\.1|20481", stored) and "EMP-" in stored
    assert len(rejects_of(out)) == 2 and validate_dataset(out).ok


def test_without_the_flag_headers_are_dropped_and_the_summary_warns(out):
    record = with_call(0, headers={"Authorization": f"Bearer {KEY}", "Accept": "*/*"})
    record["messages"][0]["content"] += " I'm kim@corp.io."
    assert any("emails in 1. --redact" in line for line in build_dataset([record], out).warnings)
    assert rows_of(out)[0].metadata["headers"] == {"Accept": "*/*"}


def test_a_bad_pattern_is_named(perturb, out):
    said = perturb("build-dataset", "sample", "-o", out, "--redact-pattern", "(")
    assert "--redact-pattern '('" in said.only_error(2)


@pytest.mark.skipif(not os.environ.get("PERTURB_TEST_SPACY_MODEL"), reason="needs a spaCy model")
def test_names_and_places_with_a_model():
    texts = (
        "My name is Maria Lopez and I live in Denver.",
        {"user": "maria_lopez_12", "city": "Denver"},
    )
    said, arguments = redacted(*texts, model=os.environ["PERTURB_TEST_SPACY_MODEL"])
    assert not re.search("(?i)maria|lopez|denver", repr([said, arguments]))
    assert arguments["city"] in said and arguments["user"].split("_")[0].title() in said


@needs_shared
def test_planted_values_go_and_no_rule_breaks(out):
    records, values = planted("Zava retail", 40)
    manifest = build_dataset(records, out, redact=True, recipe="open-world", alpha=0.8)
    assert manifest.counts.written == 40 and leaks(out, values) == []
    assert validate_dataset(out).ok and not any(t.failed for t in manifest.transforms.values())
    assert set(false_alarms("tau airline")) == {"email"}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"password": "Xy7$k!9#q@"}', "Xy7$k"),
        ("DB_PASSWORD=p@ss,w0rd;99", "w0rd"),
        ("redis://:Xk29dLq1@cache:6379", "Xk29dLq1"),
        ("postgres://app:Zq8!rT#4vv@db:5432/app", "Zq8!rT"),
        ('{"key":"db.password","value":{"stringValue":"S3cr3tPw9"}}', "S3cr3tPw9"),
        ("4111\u00a01111\u00a01111\u00a01111", "1111"),
        ("415\u2013867\u20135309", "5309"),
        ("josé.garcia@correo.es", "josé"),
    ],
)
def test_values_in_awkward_places_go(text, value):
    (new,) = redacted(text)
    assert value not in new and holds_only_stand_ins(new)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("PWD=/home/user/app", "/home/user/app"),
        ("postgres://app:Xk29dLq0@db.internal/app", "@db.internal/app"),
        ("Call +1 415 867 5309 about the rate of 867.5309.", "867.5309"),
    ],
)
def test_ordinary_values_beside_private_ones_stay(text, kept):
    assert kept in redacted(text)[0]


def test_a_short_national_number_follows_its_international_form():
    whole, national = redacted("+47 912 34 567", "91234567")
    assert digits(whole) == f"47{national}" != "4791234567"


def test_metadata_does_not_part_equal_dialogues(out):
    turns = [
        {"role": "user", "content": "I am kim@mail.org"},
        {"role": "assistant", "content": "Hi"},
    ]
    records = [{"messages": turns, "run": run} for run in range(2)]
    assert build_dataset(records, out, redact=True, dedup=True).counts.filtered == 1


def test_a_reject_loses_its_credential_headers(out):
    headers = {"Cookie": "sessionid=8f14e45fceea", "Accept": "text/plain"}
    build_dataset([with_call(1), {"messages": [], "headers": headers}], out, redact=True)
    assert rejects_of(out)[0]["record"]["headers"] == {"Accept": "text/plain"}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("我的邮箱是kim@corp.io，电话13800138000", ["kim@", "13800138000"]),
        ("Kim <kim@corp.io>", ["kim@"]),
        (f"Card\u00a04532015112830366, api_key=“{KEY}”", ["4532015112830366", KEY]),
        ("(415)\u00a0867\u20115309 \u2013 4532\u00a00151\u00a01283\u00a00366", ["5309", "0366"]),
    ],
)
def test_escapes_change_nothing(text, values):
    plain, escaped = redacted(text, json.dumps({"t": text}).replace("<", "\\u003c"))
    assert json.loads(escaped)["t"] == plain and not any(value in plain for value in values)


def test_a_name_of_a_message_is_covered(out):
    record = with_call(0)
    record["messages"][0]["name"] = "kim@corp.io"
    build_dataset([record], out, redact=True)
    assert "@example." in rows_of(out)[0].trajectory.messages[0].name


def test_a_pattern_changes_only_what_it_matched():
    result = '{"pay": 1200.75, "date": "2012-12-07", "days": 7, "model": "A712"}'
    texts = "Find EMP-12 and EMP-7.", {"emp": "EMP-12", "days": 7}, result
    asked, arguments, same = redacted(*texts, patterns=(r"EMP-(\d+)",))
    assert re.fullmatch(rf"Find {arguments['emp']} and EMP-[^7]\.", asked) and "-12" not in asked
    assert (same, arguments["days"]) == (result, 7)


def test_a_pattern_may_name_a_field():
    (new,) = redacted({"badge": "20481", "zip": "20481"}, patterns=(r'"badge":"(\d+)"',))
    assert new["badge"] != new["zip"] == "20481"


def test_a_number_of_another_thing_stays():
    others = (
        '{"total": 1234567, "order": "ORD-1234567", "fw": "2.14.1.7", "imei": "4901542032375"}',
        "parcel 020 7946 0321, SKU 423-456-7890, ISBN 0-306-40615-2, firmware 2.14.1.7",
    )
    said, arguments, *same = redacted("My account number is 1234567.", {"to": 1234567}, *others)
    assert tuple(same) == others and int(digits(said)) == arguments["to"] != 1234567


def test_a_private_address_stays_in_its_subnet():
    (new,) = redacted("10.1.2.3 is in 10.1.2.0/24")
    assert re.fullmatch(r"10\.1\.2\.(?!3 )\d+ is in 10\.1\.2\.0/24", new)
