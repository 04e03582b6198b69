"""The card: its metadata, its command, and what it must not leak or obey."""

import json
import shutil
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest
from huggingface_hub import DatasetCard
from markdown_it import MarkdownIt

from perturb.pipeline import build_dataset, open_dataset, publish_dataset
from perturb.pipeline.dataset.card import describe_build, finished_card, with_options
from perturb.pipeline.dataset.card_header import split_card
from perturb.pipeline.dataset.privacy import without_secrets
from perturb.pipeline.storage import Folder
from tests.pipeline.publish.hub import SIGNATURE, TOKEN, serving
from tests.pipeline.report.support import HTML, STEERING, unruly
from tests.pipeline.support import rows_of, tool, with_call, write_jsonl

pytestmark = pytest.mark.filterwarnings("ignore:Use 'content=:DeprecationWarning")
needs_bash = pytest.mark.skipif(not shutil.which("bash"), reason="the card's command is for bash")
RECIPE = """
description = "Ours ``` \\u202e </details>"
alpha = 0.6
tools.protect = ["get_other"]
steps.one_of = ["rename_tools", { transform = "transient_failure", weight = 3, level = [1, 2] }]
[wording.en."error.timeout"]
train.ours = ["timed out in /usr/lib/gateway/{tool}.py"]
test.theirs = ["deadline exceeded"]
"""


def tokens_of(card):
    blocks = MarkdownIt("commonmark").enable("table").parse(split_card(card)[1])
    return [token for block in blocks for token in (block, *(block.children or ()))]


def block(card, language):
    (found,) = (t.content for t in tokens_of(card) if t.type == "fence" and t.info == language)
    return found


def follow(card, folder, sources, perturb, monkeypatch):
    """Do as the card says in an empty folder, with a real shell to read the command."""
    folder.mkdir()
    monkeypatch.chdir(folder)
    for place, source in sources.items():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / place)
    (folder / "recipe.toml").write_text(block(card, "toml"))
    script = "perturb() { printf '%s\\0' \"$@\"; }\n" + block(card, "bash")
    words = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    assert perturb(*words.decode().split("\0")[:-1]).status == 0
    return rows_of(folder / "rebuilt")


@needs_bash
def test_the_card_of_the_sample(perturb, tmp_path, monkeypatch):
    out = tmp_path / "out"
    perturb("build-dataset", "sample", "-o", out, "--seed=-4", "--alpha=.2", "--license=Apache-2.0")
    card, manifest = (out / "README.md").read_text(), open_dataset(out).manifest
    metadata = DatasetCard(card).data
    assert (metadata.license, metadata.size_categories) == ("apache-2.0", ["n<1K"])
    listed = [path for split in metadata["configs"][0]["data_files"] for path in split["path"]]
    assert listed == [shard.path for shard in manifest.shards]
    assert all(f"| {split} | {rows} |" in card for split, rows in manifest.splits.items())
    assert "\n+ result " in block(card, "diff")
    assert "2607.01084" in block(card, "bibtex") and "2605.27209" in block(card, "bibtex")
    assert "--recipe paft" in block(card, "bash")
    assert follow(card, tmp_path / "again", {}, perturb, monkeypatch) == rows_of(out)


@needs_bash
def test_the_command_reproduces_folders_a_recipe_and_options(perturb, tmp_path, monkeypatch):
    def records(start):
        for n in range(start, start + 12):
            record = with_call(
                n, f"get_thing_{n % 3}", task=n // 2, kind="it's $(a) b" * bool(n % 5)
            )
            yield {key: value for key, value in record.items() if key != "tools"}

    names = ["z/runs/b.jsonl", "y/a.jsonl", "y/a/c.jsonl"]
    files = {n: write_jsonl(tmp_path / n, records(20 * i)) for i, n in enumerate(names)}
    tools = tmp_path / "our tools.json"
    tools.write_text(json.dumps([tool(f"get_thing_{n}", order_id="string") for n in range(3)]))
    (tmp_path / "ours.toml").write_text(RECIPE)
    options = {"keep": {"kind": ["it's $(a) b", "x"]}, "group_by": "task", "test_size": 0.3}
    out, inputs = tmp_path / "out", [tmp_path / "z", tmp_path / "y"]
    build_dataset(inputs, out, recipe=tmp_path / "ours.toml", tools=tools, copies=2, **options)
    card = (out / "README.md").read_text()
    places = ["inputs/1/runs/b.jsonl", "inputs/2/a.jsonl", "inputs/2/a/c.jsonl"]
    sources = dict(zip(places, files.values(), strict=True)) | {tools.name: tools}
    assert all(f"`{place}`" in card for place in sources) and str(tmp_path) not in card
    assert follow(card, tmp_path / "again", sources, perturb, monkeypatch) == rows_of(out)


@needs_bash
def test_names_and_rows_stay_text(perturb, tmp_path, monkeypatch):
    names = ["$(touch ran) `touch ran` <b>|[a](b) '.jsonl", "-\x1b[2J\n---\nlicense: x\n```.jsonl"]
    files = [write_jsonl(tmp_path / name, [unruly(n)]) for n, name in enumerate(names)]
    out = tmp_path / "out"
    manifest = build_dataset(files, out, only="transient_failure", alpha=1)
    card = finished_card(manifest, Folder(out))
    assert not any(code in card for code in STEERING) and "license" not in split_card(card)[0]
    assert HTML in block(card, "diff") and "--only transient_failure" in block(card, "bash")
    tokens = tokens_of(card)
    assert not {"html_inline", "link_open", "image", "hr"} & {token.type for token in tokens}
    html = [token.content.split("\n")[0] for token in tokens if token.type == "html_block"]
    assert html == ["<details>", "</details>"]
    assert sum(token.tag == "h1" for token in tokens) == 2  # one opening and one closing
    sources = {f"inputs/{file.name}": file for file in files}
    assert follow(card, tmp_path / "again", sources, perturb, monkeypatch) == rows_of(out)
    assert not (tmp_path / "again" / "ran").exists()


def test_inputs_on_the_hub_are_named_in_the_command(built, tmp_path):
    folder = Folder(shutil.copytree(built, tmp_path / "copy"))
    describe_build(folder, open_dataset(built).manifest, ["hf://datasets/acme/calls@v1"], None)
    assert "build-dataset hf://datasets/acme/calls@v1 " in folder.read("README.md").decode()


def test_a_flag_that_was_cut_is_owned_up_to(built):
    manifest = open_dataset(built).manifest
    card = finished_card(with_options(manifest, keep={"cwd": ["/home/me/work"]}))
    assert "--keep cwd=work" in card and "has to be put back" in card
    assert "has to be put back" not in finished_card(manifest)


def everything_in(folder):
    texts = [(folder / name).read_text() for name in ("README.md", "manifest.json")]
    return "".join(texts) + repr(rows_of(folder))


def test_no_local_path_or_token_is_published(hub, tmp_path):
    import spacy

    home = tmp_path / "private home"
    source = write_jsonl(home / "in" / "a.jsonl", [*map(with_call, range(4)), {"x": str(home)}])
    (home / "in" / "private notes.txt").write_text("not data")
    (home / "tools.json").write_text(json.dumps([tool("get_other")]))
    spacy.blank("en").to_disk(home / "model")
    (home / "ours.toml").write_text(
        f'description = "From {tmp_path}/x with {TOKEN}"\nsteps.transform = "typos"\n'
        f"language.spacy_model = {json.dumps(str(home / 'model'))}"
    )
    out = home / "out"
    build_dataset(source.parent, out, recipe=home / "ours.toml", tools=home / "tools.json")
    publish_dataset(out, "owner/data")
    seen = (
        everything_in(hub.save("owner/data", tmp_path / "copy")) + (out / "README.md").read_text()
    )
    assert 'spacy_model = "model"' in seen
    assert not any(secret in seen for secret in (tmp_path.name, "private", TOKEN))


def test_no_signed_url_is_published(hub, tmp_path):
    write_jsonl(tmp_path / "served" / "a.jsonl", map(with_call, range(4)))
    out = tmp_path / "out"
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")) as server:
        url = f"http://user:pa55@127.0.0.1:{server.server_port}/a.jsonl?{SIGNATURE}"
        build_dataset(url, out)
    assert SIGNATURE not in (out / "README.md").read_text()
    assert SIGNATURE not in repr(rows_of(out)) + (out / "manifest.json").read_text()
    publish_dataset(out, "owner/data")
    seen = everything_in(hub.save("owner/data", tmp_path / "copy"))
    assert "a.jsonl" in seen and SIGNATURE not in seen and "pa55" not in seen


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("see /home/me/runs/a.jsonl now", "see a.jsonl now"),
        ("in 'C:\\Users\\me\\a.json'", "in 'a.json'"),
        ("from ~/work/a and file:///srv/b/c", "from a and c"),
        ("https://me:pw@example.com/a/b.json?sig=1&x=2 ok", "https://example.com/a/b.json ok"),
        (f"a.jsonl?{SIGNATURE}", "a.jsonl"),
        ("and/or 1/2, runs/a/b.jsonl? Yes.", "and/or 1/2, runs/a/b.jsonl? Yes."),
    ],
)
def test_without_secrets(text, expected):
    assert without_secrets(text) == expected
