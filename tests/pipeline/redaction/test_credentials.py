"""Every build replaces credentials, and nothing else."""

import base64
import json
import re
import subprocess
import sys

import pytest

from perturb.pipeline import build_dataset, validate_dataset
from perturb.pipeline.redaction.redactor import Redactor, credentials_in, without_credentials
from perturb.schemas import read_record
from tests.benchmarks.corpora import sources
from tests.corpora import needs_shared
from tests.pipeline.redaction.planting import FORMS, filled
from tests.pipeline.support import files_of, rows_of, tool, with_call

KEY = "q7Lm2Xv9" + "Rt4Kp8Zw" + "3Nc6Hb5J"
WRAPPINGS = (
    lambda text: text,
    lambda text: json.dumps({"out": text, "status": 0}),
    lambda text: {"result": json.dumps({"log": f"Done.\n{text}\n"}, ensure_ascii=False)},
)


def dialogue(*turns, arguments=None, result="ok", name="act"):
    """The turns alternate and end with the user's, and a call follows."""
    roles = ["user", "assistant"] * len(turns)
    messages = [{"role": role, "content": text} for role, text in zip(roles, turns, strict=False)]
    call = {"id": "c1", "function": {"name": name, "arguments": arguments or {}}}
    messages += [{"role": "assistant", "tool_calls": [call]}]
    messages += [{"role": "tool", "tool_call_id": "c1", "content": result}]
    source = Redactor(personal=False).source(read_record({"messages": messages}))
    return source.trajectory.messages, source.trajectory.steps[0]


def test_a_password_that_the_agent_repeats_in_another_case_keeps_one_stand_in():
    right, other = "Kp8#Zw3!Nc6&", "kp8#zw3!Nc6&"
    turns = (f"My password is {right}", f"Your password is {other}", "Log me in.")
    messages, _ = dialogue(*turns)
    assert right != messages[0].content.split()[-1] == messages[1].content.split()[-1]
    # A user who corrects the case has given two passwords.
    messages, _ = dialogue(turns[0], "That was refused.", f"Sorry, my password is {other}")
    assert len({right, other, *(messages[at].content.split()[-1] for at in (0, 2))}) == 4


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("这里是你新的密码：", "。请确保将其保存在一个安全的地方。"),
        ("新密码:", "请妥善保管"),
        ("新しいパスワード：", "です。大切に保管してください。"),
        ("비밀번호: ", "입니다."),
        ("请运行 mysql -u root -p", "，然后告诉我结果。"),
        ("请运行 curl -u admin:", "来登录。"),
        ("请在Gmail里用", " 作为 password"),
        ("密码：", "，登录AcmeCustomerPortal即可。"),
        ("password: ", "กรุณาเก็บไว้"),
        ("Password: ", "—unquestionably yours."),
    ],
)
def test_a_script_without_spaces_loses_no_words_beside_a_password(before, after):
    password = "Kp8#Zw3!Nc6q"
    messages, _ = dialogue(before + password + after)
    text = messages[0].content
    assert text.startswith(before) and text.endswith(after)
    assert not any(password[at : at + 4] in text for at in range(9))


@pytest.mark.parametrize(
    "password", ["Tiger虎Dragon龙2024!", "Kp8#Zw3！Nc6q9", "我爱Tiger编程88", '"Kp8#Zw3!芝麻开门"']
)
def test_a_password_in_two_scripts_is_replaced_whole_and_its_words_stay_elsewhere(password):
    messages, _ = dialogue(f"mysql -u root -p{password}", "Done.", "Who is Tiger Woods?")
    assert not any(run in messages[0].content for run in re.findall(r"\w{4}", password))
    assert messages[2].content == "Who is Tiger Woods?"


def test_colours_and_base64_hide_nothing():
    hidden = base64.b64encode(f"API_SECRET={KEY}".encode()).decode()
    coloured = f"\x1b[1mAPI token:\x1b[0m \x1b[33m{KEY}\x1b[0m"
    for text in (coloured, json.dumps(coloured)):
        clean = without_credentials(text)
        assert KEY not in clean and clean.count("[0m") == 2
    assert hidden not in without_credentials(f"echo {hidden} | base64 -d > .env")


@pytest.mark.parametrize("wrapping", range(len(WRAPPINGS)))
def test_each_form_is_found(wrapping):
    missed = []
    for form in FORMS["found"]:
        text, values = filled(form, wrapping)
        new = without_credentials(old := WRAPPINGS[wrapping](text))
        missed += [text] * (new == old or any(value in str(new) for value in values))
        assert wrapping != 1 or json.loads(new)["status"] == 0
    assert missed == []


@pytest.mark.parametrize("wrapping", range(len(WRAPPINGS)))
def test_each_look_alike_stays(wrapping):
    values = [WRAPPINGS[wrapping](filled(form, wrapping)[0]) for form in FORMS["kept"]]
    assert [value for value in values if without_credentials(value) != value] == []


def test_one_value_has_one_stand_in_however_it_is_written():
    (said, *_), step = dialogue(
        "My password is p@ss/Wörd&77!",
        arguments={"text": "p@ss/Wörd&77!"},
        result=json.dumps({"a": json.dumps(["p@ss/Wörd&77!"]), "b": "?x=p%40ss%2FW%C3%B6rd%2677!"}),
    )
    new, result = step.call.arguments["text"], json.loads(step.result)
    assert said.content == f"My password is {new}" and "rd&77" not in new
    assert json.loads(result["a"]) == [new]
    assert result["b"] == "?x=" + new.replace("@", "%40").replace("/", "%2F").replace("&", "%26")


def test_a_pin_follows_into_a_call_but_not_into_a_total():
    kept = '"total": 4821, "ref": "A-4821", "rate": 4821.5'
    result = f'{{"entered": 4821, {kept}}}'
    (said, *_), step = dialogue("My PIN is 4821.", arguments={"digits": 4821}, result=result)
    new = step.call.arguments["digits"]
    assert new != 4821 and said.content == f"My PIN is {new}."
    assert step.result == f'{{"entered": {new}, {kept}}}'


@pytest.mark.parametrize(
    ("question", "answer", "is_secret"),
    [
        ("What is your password?", "falcon77x", True),
        ("Please confirm your PIN.", "Sure, it's 4821.", True),
        ("Which API key should I use?", f"Here you go: {KEY}", True),
        ("How long should the password be?", "16", False),
        ("I can reset the password. What is your user id?", "Kim2024x", False),
        ("Which order is it?", "falcon77x", False),
    ],
)
def test_an_answer_is_read_with_its_question(question, answer, is_secret):
    messages, _ = dialogue("Help me.", question, answer)
    assert (messages[2].content != answer) == is_secret


def test_a_result_is_read_with_its_call():
    assert KEY not in dialogue("Go.", arguments={"cmd": "echo $API_TOKEN"}, result=KEY)[1].result
    assert KEY not in dialogue("Go.", name="get_secret", result=f'{{"value": "{KEY}"}}')[1].result
    assert dialogue("Go.", arguments={"cmd": "cat build.id"}, result=KEY)[1].result == KEY


def test_a_password_that_is_a_word_renames_nothing():
    arguments = {"search": "x", "password": "search"}
    _, step = dialogue("Go.", name="search", arguments=arguments)
    assert (step.call.name, [*step.call.arguments]) == ("search", [*arguments])
    assert step.call.arguments["password"] != "search"


def test_no_field_of_a_row_is_passed_over(tmp_path):
    values = [f"{KEY}{number}x" for number in range(8)]
    prompt, name, reasoning, argument, result, described, default, note = values
    record = with_call(0, env={"API_TOKEN": note})
    user, asking, answer, _ = record["messages"]
    user["name"], asking["reasoning_content"] = f"ghp_{name}", f"The API key is {reasoning}."
    asking["tool_calls"][0]["function"]["arguments"]["secret"] = argument
    answer["content"] = f"DB_PASS={result}\nauthorization: bearer {argument}"
    record["messages"].insert(0, {"role": "system", "content": f"Send Bearer {prompt} always."})
    record["tools"] = [tool("get_order", order_id="string", secret="string")]
    function = record["tools"][0]["function"]
    function["description"] += f" It asks https://shop.test/?api_key={described}."
    function["parameters"]["properties"]["secret"]["default"] = default

    build_dataset([record], out := tmp_path / "a", alpha=1)
    stored = repr([rows_of(out), files_of(out)])
    assert [value for value in values if value in stored] == [] and validate_dataset(out).ok
    build_dataset([record], out := tmp_path / "b", alpha=0, allow_secrets=True)
    assert all(value in repr(rows_of(out)) for value in values)


def test_a_stand_in_is_not_replaced_again():
    once = without_credentials(f"api_key={KEY}")
    assert without_credentials(once) == once != f"api_key={KEY}"


def test_a_clean_record_loads_no_heavy_library():
    program = """import sys
from perturb.pipeline.redaction.redactor import without_credentials
without_credentials("password: falcon77x, kim@corp.io, +44 20 7946 0958")
print(*sys.modules)"""
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert "redactor" in loaded and not re.search(r"\b(phonenumbers|stdnum|spacy)\b", loaded)


@needs_shared
@pytest.mark.parametrize("corpus", ["sample", "tau airline", "Zava retail"])
def test_a_clean_corpus_is_left_alone(corpus):
    assert [value for source in sources(corpus) for value in credentials_in(source)] == []
