"""A step of GRPO gives TRL's gradient, from samples of the model's whole distribution."""

import json
from itertools import cycle

import pytest

from perturb.pipeline import train_model
from perturb.schemas.errors import PerturbError
from tests.pipeline.train.support import Stop, largest_difference, stop_at

FLAGS = {"method": "grpo", "size": "small", "noise": "none", "max_new_tokens": 24}
FLAGS |= {"steps": 2, "log_every": 1, "precision": "fp32", "temperature": 0.7}


def test_loss_and_gradient_are_trls_with_and_without_sharing(caller, tmp_path, monkeypatch):
    from trl import GRPOTrainer

    from perturb.pipeline.train import grpo
    from perturb.pipeline.train.step import learner
    from perturb.pipeline.train.step.passes import Passes

    def logged(name, **flags):
        rewards, lines = cycle([1, 0, 0, 1, 1, 1, 0, 1] + [0] * 8), []
        monkeypatch.setattr(grpo.Rollout, "reward", property(lambda _: next(rewards)))
        flags |= FLAGS | {"batch_size": 4, "learning_rate": 1e-4}
        train_model(None, tmp_path / name, model=caller, progress=lines.append, **flags)
        return [line[key] for line in lines if "step" in line for key in ("loss", "grad_norm")]

    # One pass must hold a step, however long the sampled rollouts turn out.
    monkeypatch.setattr(learner, "_CPU_COSTS", (16384, *learner._CPU_COSTS[1:]))
    trees, tree_loss = [], Passes.tree_loss
    monkeypatch.setattr(Passes, "tree_loss", lambda *all: trees.append(all[1]) or tree_loss(*all))
    shared, separate = logged("shared"), logged("separate", separate_rows=True)
    assert [len(tree.rows) for tree in trees if len(tree.rows) > 3] == [8, 8]
    monkeypatch.setattr(grpo.NoisyTrainer, "compute_loss", GRPOTrainer.compute_loss)
    theirs = logged("trl")
    assert len(theirs) == 4 and theirs[1] > 0.01
    assert shared == pytest.approx(theirs, abs=1e-4) and separate == pytest.approx(theirs, abs=1e-4)
    assert largest_difference(tmp_path / "shared", tmp_path / "trl") < 2e-5
    assert largest_difference(tmp_path / "shared", caller) > 1e-4


@pytest.mark.parametrize("lora", [False, True])
def test_a_models_own_sampling_defaults_are_ignored(tiny, lora):
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    from perturb.pipeline.models.local.decoding import Decoder

    base = AutoModelForCausalLM.from_pretrained(tiny)
    model = get_peft_model(base, LoraConfig(task_type="CAUSAL_LM")) if lora else base

    def drawn():
        decoder = Decoder(model, {1}, 12, 1.0, at_once=40)
        decoder._packed = None  # as on a GPU
        torch.manual_seed(0)
        return decoder.complete([[5, 6, 7]] * 3)

    plain = drawn()
    own = {"min_p": 0.9, "typical_p": 0.2, "num_beams": 2, "suppress_tokens": plain[0]}
    for name, value in own.items():
        setattr(base.generation_config, name, value)
    assert drawn() == plain and len(plain) == 3 and base.generation_config.min_p == 0.9


def test_a_task_that_cannot_fit_is_refused_before_any_update(tiny, tmp_path, monkeypatch):
    from perturb.pipeline.train.step import memory

    monkeypatch.setattr(memory, "free_bytes", lambda _: 3e6)
    with pytest.raises(PerturbError, match=r"a rollout of \d+ tokens needs .* shorten the task"):
        train_model(None, tmp_path, model=tiny, chat_template="qwen2.5", **FLAGS)
    assert not (tmp_path / "log.jsonl").read_text()


def test_a_run_from_before_include_failed_resumes_only_with_it(tiny, tmp_path):
    flags = FLAGS | {
        "model": tiny,
        "chat_template": "compact",
        "max_new_tokens": 2,
        "save_every": 1,
    }
    with pytest.raises(Stop):
        train_model(None, tmp_path, progress=stop_at(2), **flags)
    record = json.loads((tmp_path / "run.json").read_text())
    del record["settings"]["include_failed"]
    (tmp_path / "run.json").write_text(json.dumps(record))
    with pytest.raises(PerturbError, match="--include-failed was True"):
        train_model(None, tmp_path, **flags)
    assert train_model(None, tmp_path, include_failed=True, **flags)["steps"] == 2
