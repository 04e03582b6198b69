"""Publishing, with the real client against the stand-in."""

import json
import logging
import os
import shutil
import subprocess
import sys

import fsspec
import pytest

from perturb.pipeline import build_dataset, open_dataset, publish_dataset, validate_dataset
from perturb.pipeline.dataset.card_header import front_matter, split_card
from perturb.schemas.errors import PerturbError
from tests.corpora import ROOT
from tests.pipeline.publish.hub import HANG_UP, READ_TOKEN, SIGNATURE, TOKEN, Fault, Refusal, Repo
from tests.pipeline.support import files_of, with_call

# The client sends a file in a way that its HTTP library has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:Use 'content=:DeprecationWarning")
REPO = "owner/data"
READS = {"whoami", "validate", "info", "tree", "resolve"}
PUBLISH_AND_LOAD = """
import sys, pytest
from tests.conftest import guard_sockets
guard_sockets(pytest.MonkeyPatch())
import datasets
datasets.config.USE_PARQUET_EXPORT = False  # the dataset viewer is another host
from perturb.pipeline.cli import main
assert main(["publish", sys.argv[1], "data"]) == 0
arrived, local = datasets.load_dataset("owner/data"), datasets.load_dataset(sys.argv[1])
assert list(arrived) == list(local) == ["train", "test"]
assert all(arrived[split].to_list() == local[split].to_list() for split in local)
"""


def shards(files):
    return {path: content for path, content in files.items() if path.endswith(".parquet")}


def licence_in(hub):
    return split_card(hub.files(REPO)["README.md"].decode())[0].get("license")


def test_what_arrives_loads_from_the_hub_and_equals_the_build(hub, built, tmp_path):
    settings = {"HF_HOME": str(tmp_path), "HF_HUB_DISABLE_XET": "1", "HF_HUB_OFFLINE": "0"}
    done = subprocess.run(
        [sys.executable, "-c", PUBLISH_AND_LOAD, built],
        cwd=ROOT,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert f"Published {hub.url}/datasets/{REPO} (private)" in done.stdout
    assert "Uploaded 4 of" in done.stderr
    files, own = hub.files(REPO), shards(files_of(built))
    assert hub.repos[REPO].private and shards(files) == own
    assert hub.log.count("store") == len(own)
    assert files.keys() - own.keys() == {".gitattributes", "README.md", "manifest.json"}
    assert f'load_dataset("{REPO}")' in files["README.md"].decode()
    assert b"private" not in files["manifest.json"]  # the rejected record's field
    assert validate_dataset(hub.save(REPO, tmp_path / "copy")).ok


def test_a_rerun_changes_nothing(hub, built):
    publish_dataset(built, REPO, public=True)
    hub.log.clear()
    assert publish_dataset(built, REPO).uploaded == []
    assert set(hub.log) <= READS and not hub.repos[REPO].private


def test_only_our_stale_shards_go_and_visibility_stays(hub, built, rebuilt, perturb):
    publish_dataset(built, REPO)
    foreign = {"LICENSE": b"x", "data/train-extra.parquet": b"y", "rejected/a.jsonl": b"z"}
    foreign[f"old/{min(shards(files_of(built)))}"] = b"w"
    hub.files(REPO).update(foreign)
    assert "was private and stays so" in perturb("publish", rebuilt, REPO, "--public").out
    files = hub.files(REPO)
    assert all(files.pop(path) == content for path, content in foreign.items())
    assert shards(files) == shards(files_of(rebuilt)) and hub.repos[REPO].private


def test_a_dry_run_only_reads(hub, built, rebuilt, perturb):
    assert "Would create" in perturb("publish", built, REPO, "--dry-run").out
    assert not hub.repos
    publish_dataset(built, REPO)
    hub.log.clear()
    said = perturb("publish", rebuilt, REPO, "--dry-run", "--revision", "next").out
    assert set(hub.log) <= READS
    assert all(f"remove {path}" in said for path in shards(files_of(built)))
    assert all(f"upload {path}" in said for path in shards(files_of(rebuilt)))


def test_a_revision_leaves_main_alone(hub, built, rebuilt):
    publish_dataset(built, REPO)
    main = dict(hub.files(REPO))
    assert publish_dataset(rebuilt, REPO, revision="next/v2").url.endswith("/tree/next/v2")
    assert hub.files(REPO) == main
    assert shards(hub.files(REPO, "next/v2")) == shards(files_of(rebuilt))


@pytest.mark.parametrize("uses_lfs", [True, False])
def test_a_dataset_in_a_bucket(hub, built, tmp_path, uses_lfs):
    hub.uses_lfs, bucket = uses_lfs, fsspec.filesystem("memory")
    bucket.put(str(built), f"/{tmp_path.name}", recursive=True)
    try:
        publish_dataset(f"memory://{tmp_path.name}", REPO)
        bucket.pipe(f"/{tmp_path.name}/README.md", front_matter({"train": ["other"]}).encode())
        with pytest.raises(PerturbError, match="nothing was published"):
            publish_dataset(f"memory://{tmp_path.name}", REPO)
    finally:
        bucket.rm(f"/{tmp_path.name}", recursive=True)
    assert shards(hub.files(REPO)) == shards(files_of(built))


def test_an_interrupted_first_upload_commits_nothing_and_is_resumed(hub, built, perturb):
    hub.faults = [Fault("store", Refusal(400, "the connection was cut"), after=3)]
    result = perturb("publish", built, REPO)
    assert result.status == 1 and SIGNATURE not in result.err
    assert hub.objects and hub.files(REPO).keys() == {".gitattributes"}
    publish_dataset(built, REPO)
    assert shards(hub.files(REPO)) == shards(files_of(built))
    assert hub.log.count("store") == len(hub.objects) + 1  # only the cut one went twice


@pytest.mark.parametrize("route", ["store", "commit"])
def test_an_update_is_one_commit_or_changes_nothing(hub, built, rebuilt, route):
    publish_dataset(built, REPO)
    before = dict(hub.files(REPO))
    hub.faults = [Fault(route, Refusal(400))]
    with pytest.raises(PerturbError, match=r"cannot (upload|commit) to owner/data"):
        publish_dataset(rebuilt, REPO)
    assert hub.files(REPO) == before
    publish_dataset(rebuilt, REPO)
    assert shards(hub.files(REPO)) == shards(files_of(rebuilt))
    assert len(hub.repos[REPO].commits) == 2


def test_a_shard_that_changes_after_validation(hub, built, tmp_path):
    copy = shutil.copytree(built, tmp_path / "copy")

    def spoil(line):
        if line.startswith("Uploaded"):
            (copy / open_dataset(copy).manifest.shards[-1].path).write_bytes(b"another")

    with pytest.raises(PerturbError, match="has changed since"):
        publish_dataset(copy, REPO, progress=spoil)
    assert not hub.repos[REPO].commits


@pytest.mark.parametrize("status", [504, HANG_UP])
def test_a_commit_whose_answer_is_lost(hub, built, rebuilt, status):
    publish_dataset(built, REPO)
    hub.faults = [Fault("commit", Refusal(status), late=True)]
    publish_dataset(rebuilt, REPO)
    assert shards(hub.files(REPO)) == shards(files_of(rebuilt))


@pytest.mark.parametrize("route", ["whoami", "create", "validate", "commit"])
def test_a_rate_limit_is_waited_out(hub, built, perturb, waits, route):
    hub.faults = [
        Fault(route, Refusal(429, Retry_After="40")),
        Fault(route, Refusal(429, RateLimit='"api";r=0;t=99')),
    ]
    result = perturb("publish", built, REPO)
    assert result.status == 0 and "limiting requests; trying again in 40 s" in result.err
    assert waits == [40, 100] and shards(hub.files(REPO))


def test_a_limited_upload_is_retried_without_showing_its_url(hub, built, perturb, caplog):
    logging.getLogger("huggingface_hub").addHandler(caplog.handler)
    hub.faults = [Fault("store", Refusal(429, Retry_After="0"))]
    result = perturb("publish", built, REPO)
    logging.getLogger("huggingface_hub").removeHandler(caplog.handler)
    assert result.status == 0 and shards(hub.files(REPO)) == shards(files_of(built))
    assert SIGNATURE not in caplog.text + result.err


def test_a_hub_that_does_not_answer(hub, built, perturb, waits):
    hub.faults = [Fault("whoami", Refusal(HANG_UP), times=99)]
    result = perturb("publish", built, REPO)
    assert result.status == 1 and "cannot be reached" in result.err and len(waits) == 5


@pytest.mark.parametrize(("seconds", "tries"), [("1", 6), ("3600", 1)])
def test_a_lasting_rate_limit_is_reported(hub, built, perturb, seconds, tries):
    hub.faults = [Fault("create", Refusal(429, Retry_After=seconds), times=99)]
    result = perturb("publish", built, REPO)
    assert (
        result.status == 1 and f"rate limit is reached (429); in {int(seconds):,} s" in result.err
    )
    assert hub.log.count("create") == tries


@pytest.mark.parametrize(
    ("token", "message"),
    [
        ("", "no Hugging Face token was found"),
        ("hf_wrong", "does not accept the token (401"),
        (READ_TOKEN, "may only read"),
    ],
)
def test_a_useless_token(hub, built, perturb, monkeypatch, token, message):
    monkeypatch.setenv("HF_TOKEN", token)
    said = perturb("publish", built, REPO).only_error(1)
    assert message in said and "hf auth login" in said and "hf_" not in said
    assert set(hub.log) <= {"whoami", "validate"}


def test_a_403_is_explained_and_not_retried(hub, built, perturb, waits):
    result = perturb("publish", built, "another/data")
    assert result.status == 1 and "denies access (403: You don't have the rights" in result.err
    assert TOKEN not in result.err and not waits


@pytest.mark.parametrize(
    "arguments",
    [["a/b/c"], ["a b"], [""], [REPO, "--revision", "a b"], [REPO, "--license", "a: b"]],
)
def test_wrong_usage_reaches_no_server(hub, built, perturb, arguments):
    perturb("publish", built, *arguments).only_error(2)
    assert not hub.log


def test_a_damaged_dataset_is_not_published(hub, built, tmp_path):
    copy = shutil.copytree(built, tmp_path / "copy")
    next(copy.glob("data/*")).write_bytes(b"cut")
    with pytest.raises(PerturbError, match="nothing was published"):
        publish_dataset(copy, REPO)
    assert not hub.repos


def test_rows_that_hold_a_signature_are_not_published(hub, built, tmp_path):
    file = shutil.copytree(built, tmp_path / "copy") / "manifest.json"
    file.write_text(file.read_text().replace('"in.jsonl"', f'"in.jsonl?{SIGNATURE}"'))
    with pytest.raises(PerturbError, match="may be a signature"):
        publish_dataset(file.parent, REPO)


@pytest.mark.parametrize("name", ["README.md", "manifest.json"])
def test_someone_elses_card_needs_overwrite(hub, built, perturb, name):
    hub.repos[REPO] = Repo(False, {"main": {name: b"mine"}})
    assert f"{name} that perturb did not write" in perturb("publish", built, REPO).only_error(2)
    assert hub.files(REPO) == {name: b"mine"}
    assert perturb("publish", built, REPO, "--overwrite").status == 0
    assert hub.files(REPO)[name] != b"mine" and not hub.repos[REPO].private


def test_files_that_the_repository_ignores_are_missed(hub, built):
    hub.repos[REPO] = Repo(False, {"main": {".gitignore": b"data/"}})
    with pytest.raises(PerturbError, match="did not arrive"):
        publish_dataset(built, REPO)


def test_the_licence_is_kept_until_another_is_given(hub, built, rebuilt):
    hub.repos[REPO] = Repo(False, {"main": {"README.md": b"---\nlicense: mit\n---\n"}})
    publish_dataset(built, REPO)
    assert licence_in(hub) == "mit"
    publish_dataset(built, REPO, license="Apache-2.0")
    publish_dataset(rebuilt, REPO)
    assert licence_in(hub) == "apache-2.0"
    assert json.loads(hub.files(REPO)["manifest.json"])["options"]["license"] == "apache-2.0"
    with pytest.raises(PerturbError, match='"license" must be one of'):
        publish_dataset(built, REPO, license="home-made")


def test_an_edited_card_is_published_as_edited(hub, built, tmp_path):
    card = shutil.copytree(built, tmp_path / "copy") / "README.md"
    card.write_text(card.read_text() + "\nAsk us first.\n")
    publish_dataset(card.parent, REPO, license="mit")
    assert hub.files(REPO)["README.md"].endswith(b"Ask us first.\n") and licence_in(hub) == "mit"


def test_push_to_hub(hub, built, perturb, tmp_path):
    out = tmp_path / "out"
    command = ["build-dataset", built.parent / "in.jsonl", "-o", out, "--license", "mit"]
    assert "Published" in perturb(*command, "--push-to-hub", REPO).out
    assert shards(hub.files(REPO)) == shards(files_of(out)) and hub.repos[REPO].private
    assert licence_in(hub) == "mit"


@pytest.mark.parametrize(("repo_id", "token", "status"), [("a/b/c", TOKEN, 2), (REPO, "hf_x", 1)])
def test_push_to_hub_checks_before_building(
    hub, perturb, tmp_path, monkeypatch, repo_id, token, status
):
    monkeypatch.setenv("HF_TOKEN", token)
    out = tmp_path / "out"
    perturb("build-dataset", "sample", "-o", out, "--push-to-hub", repo_id).only_error(status)
    assert not out.exists()


def test_credentials_are_refused_unless_allowed_or_replaced(hub, perturb, tmp_path):
    records, token = [*map(with_call, range(30))], "ghp_" + "a1B2c3" * 6
    records[27]["messages"][2]["content"] = f"Signed in with {token}"
    build_dataset(records, tmp_path / "a", allow_secrets=True)
    refused = perturb("publish", tmp_path / "a", "shop")
    assert refused.status == 1 and "records.jsonl:28:0" in refused.err and token not in refused.err
    assert not hub.repos
    assert perturb("publish", tmp_path / "a", "shop", "--allow-secrets").status == 0
    build_dataset(records, tmp_path / "b")
    assert perturb("publish", tmp_path / "b", "shop").status == 0


def test_personal_data_is_kept_from_a_public_repository(hub, perturb, tmp_path):
    records = [*map(with_call, range(8))]
    for record in records:
        record["messages"][0]["content"] += " I am kim@corp.io, card 4532015112830366."
        record["messages"][2]["content"] = json.dumps(
            {"phone": "+44 20 7946 0958", "iban": "DE89370400440532013000", "ip": "8.34.1.77"}
        )
    build_dataset(records, plain := tmp_path / "a")
    refused = perturb("publish", plain, "open", "--public")
    assert refused.status == 1 and "card, email, iban, ip, phone" in refused.err
    assert "kim@" not in refused.err and not hub.repos
    assert perturb("publish", plain, "closed").status == 0
    assert perturb("publish", plain, "open", "--public", "--allow-personal-data").status == 0
    assert "--allow-personal-data" in perturb("publish", plain, "open").err

    build_dataset(records, tmp_path / "b", redact=True, recipe="open-world", alpha=1)
    assert perturb("publish", tmp_path / "b", "open").status == 0


def test_a_wrong_licence_fails_before_the_upload(hub, perturb, built):
    refused = perturb("publish", built, "shop", "--license", "apache")
    assert refused.status == 1 and "license" in refused.err and not hub.repos and not hub.objects


@pytest.mark.parametrize("status", [409, 412])
def test_a_commit_that_met_another_is_made_again(hub, built, perturb, status):
    hub.faults = [Fault("commit", Refusal(status))]
    assert perturb("publish", built, REPO).status == 0 and shards(hub.files(REPO))
