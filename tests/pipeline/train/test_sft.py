"""`perturb train`, on a tiny model and for two steps on a real one."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from perturb.pipeline import build_dataset, open_dataset, read_evaluation, train_model
from perturb.pipeline.train.row_order import grouped_by_length
from perturb.pipeline.train.settings import resolve_settings
from perturb.transforms import Recipe
from tests.commands import run
from tests.pipeline.train.support import SMOL, Stop, largest_difference, smol_tokenizer, stop_at

QUICK = ("--chat-template", "compact", "--steps", 2, "--batch-size", 2, "--accumulate", 1)


def log_of(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


@pytest.mark.model_cache
def test_a_real_model_trains_and_its_adapter_is_evaluated(built, tmp_path):
    smol_tokenizer()
    out, result = tmp_path / "model", tmp_path / "result.json"
    said = run("train", built, "--model", SMOL, "--output", out, "--lora-rank", 4, *QUICK)
    assert "tokens/s" in said and (out / "adapter_model.safetensors").exists()
    few = ("--tasks", 1, "--conditions", "clean,fatal_error", "--max-new-tokens", 6)
    run("evaluate", "--agent", out, "--output", result, "--size", "small", *few)
    evaluation = read_evaluation(result)
    # No turn fits in six tokens.
    assert (evaluation.agent, evaluation.overall.set_aside) == ("model", {"cut_off": 2})


def test_full_training_teaches_calls_that_really_run(caller, built, tmp_path):
    losses = [line["loss"] for line in log_of(caller)]
    assert losses[-1] < losses[0] / 3
    few = ("--agent", caller, "--tasks", 4, "--conditions", "clean", "--max-new-tokens", 40)
    run("evaluate", *few, "--size", "small", "--output", tmp_path / "live.json")
    assert read_evaluation(tmp_path / "live.json").overall.chain_length >= 1
    run("evaluate", *few, "--dataset", built, "--output", tmp_path / "next.json")
    assert read_evaluation(tmp_path / "next.json").overall.tool_error_rate is not None


def test_a_stopped_run_resumes_to_the_same_weights(tiny, built, tmp_path):
    options = {"model": tiny, "chat_template": "compact", "lora_rank": 4, "learning_rate": 1e-2}
    options |= {"steps": 6, "save_every": 2, "log_every": 1, "accumulate": 2}
    whole = train_model(built, tmp_path / "whole", **options)
    with pytest.raises(Stop):
        train_model(built, tmp_path / "cut", progress=stop_at(5), **options)
    (tmp_path / "cut" / "checkpoint-5").mkdir()  # as a kill in the middle of saving leaves it
    lines = []
    resumed = train_model(built, tmp_path / "cut", progress=lines.append, **options)
    assert [line["step"] for line in lines if "step" in line] == [5, 6]
    assert [line["step"] for line in log_of(tmp_path / "cut")] == [1, 2, 3, 4, 5, 6]
    assert largest_difference(tmp_path / "whole", tmp_path / "cut") == 0
    assert resumed["tokens"] == whole["tokens"] and resumed["tokens_per_second"] > 0


def test_loss_and_gradient_are_trls_with_and_without_sharing(tiny, built, tmp_path, monkeypatch):
    from trl import SFTTrainer

    from perturb.pipeline.train import sft

    options = {"model": tiny, "chat_template": "compact", "precision": "fp32", "steps": 3}
    train_model(built, tmp_path / "ours", log_every=1, **options)
    train_model(built, tmp_path / "separate", log_every=1, separate_rows=True, **options)
    monkeypatch.setattr(sft._Trainer, "compute_loss", SFTTrainer.compute_loss)
    train_model(built, tmp_path / "trl", log_every=1, **options)
    assert len(log_of(tmp_path / "ours")) == 3
    for name in ("ours", "separate"):
        for ours, theirs in zip(log_of(tmp_path / name), log_of(tmp_path / "trl"), strict=True):
            for key in ("loss", "grad_norm", "tokens"):
                assert ours[key] == pytest.approx(theirs[key], rel=1e-4)


def test_experts_keep_their_batches_and_their_balancing_loss(tiny, built, tmp_path):
    import transformers

    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2, "num_local_experts": 4}
    config = transformers.MixtralConfig(vocab_size=420, **sizes)
    transformers.MixtralForCausalLM(config).save_pretrained(tmp_path / "moe")
    transformers.AutoTokenizer.from_pretrained(tiny).save_pretrained(tmp_path / "moe")
    flags = ["--model", tmp_path / "moe", "--output", tmp_path / "m", "--gradient-checkpointing"]
    assert "balancing loss" in run("train", built, *flags, *QUICK, "--precision", "fp32")
    assert log_of(tmp_path / "m")[-1]["aux_loss"] > 0


def test_the_test_loss_is_that_of_the_test_split(caller, corpus, tmp_path):
    import torch
    from transformers import AutoModelForCausalLM

    from perturb.pipeline.models.local.chat import Chat
    from perturb.pipeline.models.local.loading import load_tokenizer
    from perturb.pipeline.train.encoding import encode_row

    build_dataset(corpus, tmp_path / "data", alpha=0, test_size=0.05)
    steps, options = [], {"model": caller, "steps": 2, "precision": "fp32"}
    summary = train_model(
        tmp_path / "data", tmp_path / "m", on_step=lambda *at: steps.append(at), **options
    )
    model, total, count = AutoModelForCausalLM.from_pretrained(tmp_path / "m"), 0, 0
    chat, rows = (
        Chat(load_tokenizer(str(caller))),
        list(open_dataset(tmp_path / "data").rows("test")),
    )
    for row in rows:
        ids, labels = (
            torch.tensor([part]) for part in encode_row(row.trajectory, chat).examples[0]
        )
        total += model(input_ids=ids, labels=labels, num_items_in_batch=1).loss.item()
        count += int((labels >= 0).sum())
    assert summary["test_rows"] == len(rows) and steps == [(0, 2), (1, 2), (2, 2)]
    assert summary["test_loss"] == pytest.approx(total / count, rel=1e-4)


def test_a_row_that_cannot_fit_is_refused_with_a_remedy(tiny, built, tmp_path, monkeypatch):
    from perturb.pipeline.train.step import memory

    monkeypatch.setattr(memory, "free_bytes", lambda _: 4.8e6)
    flags = ["train", built, "--model", tiny, "--output", tmp_path / "m", *QUICK, "--steps", 6]
    flags += ["--precision", "fp32"]
    said = run(*flags, status=1)
    assert "--lora-rank" in said and not (tmp_path / "m" / "run.json").exists()
    assert "step 6/6" in run(*flags, *re.search(r"--max-length \d+ --skip-long", said)[0].split())


def test_a_merged_model_stands_alone_and_is_never_stale(tiny, built, tmp_path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from perturb.pipeline.models.local.loading import load_model

    flags = ["train", built, "--model", tiny, "--output", tmp_path, "--lora-rank", 2, *QUICK]
    run(*flags, "--learning-rate", 0.1)
    said = run(*flags, "--learning-rate", 0.1, "--merge")
    assert "merged" in said and "step 2/2" not in said
    merged, ids = tmp_path / "merged", torch.tensor([[5, 6, 7]])
    whole, adapted, base = (
        load_model(str(f), "auto")(ids).logits for f in (merged, tmp_path, tiny)
    )
    assert torch.allclose(whole, adapted, atol=1e-4) and not torch.allclose(whole, base, atol=1e-2)
    assert type(load_model(str(merged), "auto")) is type(AutoModelForCausalLM.from_pretrained(tiny))
    assert "perturb compact" in AutoTokenizer.from_pretrained(merged).chat_template
    assert "--output cannot be" in run(*flags, "--model", merged, "--overwrite", status=2)
    run(*flags, "--overwrite")
    assert not merged.exists()


def test_a_tracker_gets_the_log(tiny, built, tmp_path, monkeypatch):
    from transformers import TrainerCallback
    from transformers.integrations import INTEGRATION_TO_CALLBACK

    from perturb.pipeline.train import fitting

    class Tracker(TrainerCallback):
        def on_log(self, *_, logs, **__):
            seen.update(logs)

    seen, flags = {}, ["train", built, "--model", tiny, "--output", tmp_path, *QUICK, "--report-to"]
    monkeypatch.setitem(INTEGRATION_TO_CALLBACK, "mine", Tracker)
    assert "tensorboard" in run(*flags, "storm", status=2)
    assert "not installed" in run(*flags, "mine", status=2)
    monkeypatch.setattr(fitting, "get_available_reporting_integrations", lambda: ["mine"])
    run(*flags, "mine")
    assert {"loss", "test_loss", "grad_norm"} <= seen.keys()


def test_two_processes_under_accelerate_match_one(tiny, built, tmp_path):
    flags = ["train", built, "--model", tiny, "--precision", "fp32", "--log-every", 1, *QUICK]
    run(*flags, "--accumulate", 2, "--output", tmp_path / "one")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    command = [Path(sys.executable).with_name("accelerate"), "launch", "--cpu", "--no_python"]
    command += [Path(sys.executable).with_name("perturb"), *flags, "--output", tmp_path / "two"]
    # On CPUs, accelerate leaves the starting of ranks to MPI, which this stands in for.
    shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    shared |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    ranks = [
        subprocess.Popen(
            list(map(str, command)), env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank}
        )
        for rank in "01"
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    for one, two in zip(log_of(tmp_path / "one"), log_of(tmp_path / "two"), strict=True):
        for key in ("loss", "grad_norm", "tokens"):
            assert one[key] == pytest.approx(two[key], rel=1e-3)
    assert one["test_loss"] == pytest.approx(two["test_loss"], rel=1e-4)


def test_long_rows_are_refused_or_left_out_but_never_cut(tiny, built, tmp_path):
    flags = ["train", built, "--model", tiny, "--output", tmp_path / "m", "--max-length", 300]
    assert "--skip-long" in run(*flags, *QUICK, status=1)
    assert not (tmp_path / "m").exists()
    assert "longer than 300 tokens" in run(*flags, *QUICK, "--skip-long")


def test_stages_are_consumed_in_order(tiny, corpus, tmp_path, monkeypatch):
    from perturb.pipeline.train import sft

    stages = [{"alpha": 0, "level": 1}, {"alpha": 1, "level": 3}]
    fault = {"name": "down", "results": ["LINK DOWN"], "reaction": "stop"}
    recipe = Recipe.from_dict(
        {"steps": {"transform": "fatal_error"}, "stages": stages, "faults": {"fault": [fault]}}
    )
    build_dataset(corpus, tmp_path / "data", recipe=recipe)
    seen, real = [], sft._Trainer.compute_loss

    def spy(self, model, inputs, **options):
        seen.extend("LINK DOWN" in text for text in decode(self, inputs))
        return real(self, model, inputs, **options)

    def decode(trainer, inputs):
        return trainer.processing_class.batch_decode(inputs["input_ids"])

    monkeypatch.setattr(sft._Trainer, "compute_loss", spy)
    flags = ["--model", tiny, "--output", tmp_path / "m", *QUICK, "--steps", 8]
    assert "Stage 2: 8 rows" in run("train", tmp_path / "data", *flags)
    assert seen == [False] * 8 + [True] * 8


def test_an_output_folder_is_never_lost_unasked(tiny, built, tmp_path):
    flags = ["train", built, "--model", tiny, "--output", tmp_path / "m", *QUICK]
    run(*flags, "--lora-rank", 2)
    assert "step 2/2" not in run(*flags, "--lora-rank", 2)  # it is done already
    assert "--lora-rank was 2" in run(*flags, status=2)
    (tmp_path / "m" / "notes.txt").write_text("mine")
    run(*flags, "--overwrite")
    names = {path.name for path in (tmp_path / "m").iterdir()}
    assert {"notes.txt", "model.safetensors"} <= names and "adapter_config.json" not in names
    (tmp_path / "m" / "run.json").unlink()
    assert "holds no training run" in run(*flags, "--overwrite", status=2)


def test_pickled_weights_are_refused(tiny, built, tmp_path):
    shutil.copytree(tiny, tmp_path / "old")
    (tmp_path / "old" / "model.safetensors").rename(tmp_path / "old" / "pytorch_model.bin")
    flags = ["--model", tmp_path / "old", "--output", tmp_path / "m", *QUICK]
    assert "safetensors" in run("train", built, *flags, status=2)


def test_the_papers_config():
    settings = resolve_settings("paft-qwen2.5-7b", {"batch_size": 1, "steps": None})
    assert (settings.model, settings.lora_rank) == ("Qwen/Qwen2.5-7B-Instruct", 0)
    assert (settings.rate, settings.steps, settings.batch_size) == (3e-5, 800, 1)


def test_batches_are_even_in_length_and_lose_no_row():
    lengths = Random(0).choices(range(100, 500), k=259)
    order = grouped_by_length(range(259), lengths, 4, Random(0))
    assert sorted(order) == list(range(259))
    longest = [max(lengths[row] for row in order[at : at + 4]) for at in range(0, 256, 4)]
    assert 4 * sum(longest) < 1.03 * sum(lengths) and longest[:32] != sorted(longest[:32])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--model is needed"),
        (["--model", "m", "--steps", 0], "--steps is 0"),
        (["--model", "m", "--learning-rate", "nan"], "finite"),
        (["--model", "m", "--method", "ppo"], "sft, grpo"),
        (["--model", "m", "--noise", "all"], "does not apply to --method sft"),
        (["--model", "m", "--method", "grpo", "--noises", "storm"], "unknown noise"),
        (["--model", "m", "--method", "grpo", "--rollouts", 3], "a multiple of --rollouts 3"),
        (["--config", "nothing"], "paft-qwen2.5-7b"),
    ],
)
def test_wrong_usage(built, tmp_path, flags, message):
    assert message in run("train", built, "--output", tmp_path / "m", *flags, status=2)


def test_a_retrained_base_is_noticed_and_never_overwritten(tiny, built, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    base = ["train", built, "--model", tiny, "--output", "base", *QUICK]
    adapter = ["train", built, "--model", "base", "--output", "adapter", "--lora-rank", 2, *QUICK]
    run(*base)
    run(*adapter)
    assert str(tmp_path / "base") in (tmp_path / "adapter" / "adapter_config.json").read_text()
    assert "its base" in run(*base, "--model", "adapter", "--overwrite", status=2)
    run(*base, "--seed", 1, "--overwrite")
    assert "files were different" in run(*adapter, status=2)
