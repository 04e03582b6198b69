"""Advantages, mixed rollouts, and GRPO on a tiny model."""

import json
from itertools import chain, cycle

import pytest

from perturb.pipeline import train_model
from perturb.pipeline.live.episode import play
from perturb.pipeline.live.replay.scripted import blind
from perturb.pipeline.sandbox.tasks import task_numbered
from perturb.pipeline.sandbox.world import Sandbox
from perturb.pipeline.train.environments import environments_named
from perturb.pipeline.train.rollout_noise import RolloutNoise, TaskSuccesses, advantages, noise_met
from perturb.pipeline.train.settings import resolve_settings
from tests.commands import run
from tests.pipeline.train.support import Stop, largest_difference, stop_at

# Rewards 1, 1, 1, 0 have the mean 3/4 and the sample deviation 1/2; 1, 0 have 1/2 and √½.
BY_HAND = [0.5, 0.5, 0.5, -1.5, 0.7071, -0.7071]
FLAGS = {"method": "grpo", "steps": 2, "log_every": 1, "max_new_tokens": 30, "lora_rank": 4}
FLAGS["noises"] = "redundant_request"  # it strikes even if no call is valid


def test_advantages_match_values_worked_out_by_hand():
    assert advantages([1, 1, 1, 0, 1, 0], "ccccnn") == pytest.approx(BY_HAND, abs=1e-3)
    assert advantages([1, 0, 1], "ccn") == pytest.approx([0.7071, -0.7071, 0], abs=1e-3)
    assert advantages([0.1] * 3, "ccc") == [0, 0, 0]


def test_noise_alone_is_no_disadvantage():
    assert advantages([1, 1, 0, 0], "ccnn") == [0, 0, 0, 0]
    assert advantages([1, 1, 0, 0], "pppp") == pytest.approx([0.866] * 2 + [-0.866] * 2, abs=1e-3)


def rollout_noise(**flags):
    settings = resolve_settings(None, {"model": "m", "method": "grpo", "size": "small", **flags})
    return RolloutNoise(environments_named("sandbox", settings), settings)


@pytest.mark.parametrize(
    ("noise", "count"), [("none", 0), ("scheduled", 2), ("fixed", 4), ("all", 8)]
)
def test_the_ablations(noise, count):
    chooser, levels = rollout_noise(noise=noise), set()
    for task in range(30):
        set_up = chooser.set_up(task)
        noisy = [(environment, drawn) for environment, drawn in set_up if drawn]
        assert len(noisy) == count and len({id(environment) for environment, _ in set_up}) == 8
        assert len({(environment.request, drawn) for environment, drawn in noisy}) <= 1
        levels |= {drawn[1] for _, drawn in noisy}
    assert levels == {"none": set(), "scheduled": {1}}.get(noise, {1, 2, 3})


@pytest.mark.parametrize(("noise", "level"), [("scheduled", 3), ("fixed", 1)])
def test_only_the_schedule_answers_to_a_closed_gap(noise, level):
    chooser, name = (
        rollout_noise(noise=noise, window=16, noises="transient_failure"),
        "transient_failure",
    )
    for _ in range(20):
        drawn = (name, chooser.scheduler.levels[name])
        figures = chooser.record([TaskSuccesses(drawn, [1.0] * 4, [1.0] * 4)])
    assert (figures["level"], figures["share"], figures["gap"]) == (level, 0.5, 0)


def test_noise_that_struck_no_rollout_counts_as_none():
    set_up = rollout_noise(noise="fixed", noises="transient_failure").set_up(0)
    assert noise_met(set_up) == [None] * 8
    set_up[-1][0].touched = True
    assert noise_met(set_up) == [drawn for _, drawn in set_up] != [None] * 8


class Lenient(Sandbox):
    """A tiny model cannot copy a key, so here its luck with an answer's digits is rewarded."""

    def succeeded(self, answer):
        return sum(answer.encode()) % 2 == 0


def lenient(task):
    return Lenient(task_numbered(task, "train", 0, "small"))


@pytest.fixture
def trainer(caller, tmp_path):
    from perturb.pipeline.models.local.chat import Chat
    from perturb.pipeline.models.local.loading import load_tokenizer
    from perturb.pipeline.train.grpo import NoisyTrainer
    from perturb.pipeline.train.run_folder import RunFolder

    flags = FLAGS | {"model": caller, "precision": "fp32", "noise": "fixed", "batch_size": 4}
    settings = resolve_settings(None, flags | {"temperature": 0.7})
    folder, chat = RunFolder(tmp_path, settings, "", False), Chat(load_tokenizer(str(caller)))
    trainer = NoisyTrainer(RolloutNoise(lenient, settings), chat, settings, folder)
    trainer.model.train()
    trainer.current_gradient_accumulation_steps = settings.accumulate
    return trainer


def batch_of(trainer):
    prompts = [{"prompt": str(task)} for task in (0, 1) for _ in range(8)]
    return trainer._generate_and_score_completions(prompts)


def test_the_trainer_does_not_pool_clean_and_noisy_rollouts(trainer, monkeypatch):
    rewards = iter([1, 1, 1, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 0, 0, 0])
    monkeypatch.setattr(
        "perturb.pipeline.train.grpo.Rollout.reward", property(lambda _: next(rewards))
    )
    expected = [*BY_HAND[:4], *[0] * 8, 1.5, -0.5, -0.5, -0.5]
    assert batch_of(trainer)["advantages"].tolist() == pytest.approx(expected, abs=1e-3)


def test_only_the_policys_own_tokens_have_loss(trainer, monkeypatch):
    tokenizer, rewards = trainer.processing_class, cycle([0, 1])
    turns = ['@look(key="1")', '@look(key="2")', "It is 7."]
    drawn = [tokenizer.encode(f"{turn}<|im_end|>", add_special_tokens=False) for turn in turns]
    script = iter(drawn)
    monkeypatch.setattr(
        "perturb.pipeline.train.grpo.Decoder.complete",
        lambda _, prompts: [next(script)] * len(prompts),
    )
    monkeypatch.setattr(  # so that every rollout has an advantage
        "perturb.pipeline.train.grpo.Rollout.reward", property(lambda _: next(rewards))
    )
    rows = list(trainer.rows_in(batch_of(trainer), None))
    assert len(rows) == 16
    for row in rows:
        assert tokenizer.decode(row.tokens).count("<|im_end|>tool\n") == 2
        assert row.tokens[1:][row.weights != 0].tolist() == [*chain(*drawn)]


def test_two_steps_from_the_command_line(caller, tmp_path):
    flags = [part for name, v in FLAGS.items() for part in (f"--{name.replace('_', '-')}", v)]
    said = run("train", f"{__name__}:lenient", "--model", caller, "--output", tmp_path, *flags)
    assert all(word in said for word in ("step 2/2", "success", "gap", "share 0.250", "level"))
    lines = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert all(line["calls"] > 0 and line["reward_std"] > 0 < line["grad_norm"] for line in lines)


def test_a_resumed_run_keeps_its_schedule(caller, tmp_path):
    options = FLAGS | {"model": caller, "steps": 4, "save_every": 2, "learning_rate": 1e-3}
    train_model(lenient, tmp_path / "whole", **options)
    with pytest.raises(Stop):
        train_model(lenient, tmp_path / "cut", progress=stop_at(3), **options)
    assert (tmp_path / "cut" / "checkpoint-2" / "scheduler.json").exists()
    train_model(lenient, tmp_path / "cut", **options)
    whole, cut = (
        json.loads((tmp_path / n / "scheduler.json").read_text()) for n in ("whole", "cut")
    )
    assert cut == whole and sum(len(track["tasks"]) for track in cut["noises"].values()) >= 3
    assert largest_difference(tmp_path / "whole", tmp_path / "cut") == 0


@pytest.fixture
def shards(tmp_path):
    run("sandbox", "--output", tmp_path / "logs.jsonl", "--size", "small", "--tasks", 20)
    run("build-dataset", tmp_path / "logs.jsonl", "--output", tmp_path / "out", "--workers", 1)
    return tmp_path / "out"


def test_a_run_on_shards_resumes(caller, shards, tmp_path):
    options = FLAGS | {"model": caller, "steps": 3, "save_every": 1, "noises": "fatal_error"}
    with pytest.raises(Stop):
        train_model(shards, tmp_path / "m", progress=stop_at(2), **options)
    steps = []
    train_model(shards, tmp_path / "m", progress=lambda at: steps.append(at.get("step")), **options)
    assert [*filter(None, steps)] == [2, 3]


@pytest.mark.parametrize(("off_log_calls", "reward"), [(0, 1), (1, 0)])
def test_a_rollout_that_leaves_the_log_gets_no_reward(caller, shards, off_log_calls, reward):
    from perturb.pipeline.models.local.chat import Chat
    from perturb.pipeline.models.local.loading import load_tokenizer
    from perturb.pipeline.train.rollouts import Rollout

    chat, settings = Chat(load_tokenizer(str(caller))), resolve_settings(None, {"model": "m"})
    rollout = Rollout(environments_named(str(shards), settings)(0), chat)
    next(play(blind, [rollout.episode], 1))
    rollout.completion, rollout.episode.off_log_calls = [*chat.stop_ids], off_log_calls
    assert rollout.reward == reward


def test_a_default_run_is_long_enough_for_the_schedule():
    assert rollout_noise().warning is None and "unlikely to rise" in rollout_noise(steps=20).warning
