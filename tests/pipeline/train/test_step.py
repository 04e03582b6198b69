"""However a step is cut into passes, its loss and gradient are those of its rows, and it fits."""

from itertools import accumulate

import numpy as np
import pytest

pytest.importorskip("trl", reason="needs the train extra")

import torch
import transformers
from peft import LoraConfig, get_peft_model
from trl.trainer.utils import add_fused_lm_head

from perturb.pipeline.train.settings import TrainSettings
from perturb.pipeline.train.step import learner as learner_module
from perturb.pipeline.train.step.learner import Learner
from perturb.pipeline.train.step.planning import Batch, Limits, Row, Tree, batch_load, plan

SIZES = {"vocab_size": 200, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
GROUPED = {"num_key_value_heads": 2}
CONVOLVED = GROUPED | {"layer_types": ["conv", "full_attention"]}


def model_of(kind, lora=False, **sizes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | sizes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    adapter = LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False)
    return get_peft_model(model, adapter) if lora else model


def learner_of(model, bf16=False, **settings):
    return Learner(model, TrainSettings(model="m", **settings), bf16)


def rows_of(forks=(90, 90, 60, 60, 0, 90), own=(5, 60), seed=0):
    """They part from one start at `forks`. One is there twice, and one is the start of others."""
    rng = np.random.default_rng(seed)
    start = rng.integers(200, size=max(forks) + 2)
    texts = [[*start[:fork], *rng.integers(200, size=rng.integers(*own))] for fork in forks]
    texts += [texts[0], start[: len(start) * 3 // 4 + 1]]
    return [Row(t, rng.normal(size=len(t) - 1) * (rng.random(len(t) - 1) < 0.4)) for t in texts]


def outcome(model, compute):
    model.zero_grad()
    loss = compute()
    return loss, torch.cat([w.grad.flatten() for w in model.parameters() if w.grad is not None])


def one_by_one(model, rows):
    def compute():
        total = 0
        for row in (row for row in rows if row.size):
            tokens = torch.tensor(row.tokens)
            logits = model(input_ids=tokens[None]).logits[0, :-1]
            losses = torch.nn.functional.cross_entropy(logits, tokens[1:], reduction="none")
            total += losses @ torch.tensor(row.weights)
        total.backward()
        return total.detach()

    return outcome(model, compute)


def assert_same(ours, expected, tolerance=1e-5):
    assert float(ours[0]) == pytest.approx(float(expected[0]), rel=10 * tolerance)
    assert (ours[1] - expected[1]).norm() < tolerance * expected[1].norm()


def tokens_read(model):
    read = []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, x: read.append(x[0].numel()))
    return read


@pytest.mark.parametrize(
    ("enough", "lora", "checkpoints", "fused"),
    [
        (4000, False, None, False),
        (70, False, None, False),
        (70, True, True, False),
        (70, False, True, True),  # the head that a GPU uses
    ],
)
def test_sharing_changes_no_loss_or_gradient(monkeypatch, enough, lora, checkpoints, fused):
    monkeypatch.setattr(learner_module, "_CPU_COSTS", (enough, 8, 0))
    monkeypatch.setattr("perturb.pipeline.train.step.attention._QUERIES_A_CALL", 16)
    model, rows = model_of("qwen2", lora, **GROUPED), rows_of()
    expected, learner = (
        one_by_one(model, rows),
        learner_of(model, gradient_checkpointing=checkpoints),
    )
    if fused:
        add_fused_lm_head(model)
        learner.passes.is_fused = True
    read = tokens_read(model)
    assert_same(outcome(model, lambda: learner.learn(rows)), expected)
    assert sum(read) < 0.5 * sum(row.size for row in rows) and (len(read) > 3) == (enough == 70)
    assert model.config._attn_implementation == "sdpa"


def test_compiled_layers_share_too():
    model, rows = model_of("llama", num_hidden_layers=1), rows_of((1200, 1200), (20, 30))[:2]
    expected, learner = one_by_one(model, rows), learner_of(model, compile=True)
    model.model.layers[0].compile(dynamic=True, backend="eager")
    assert learner.plan(rows)[0][0].branches
    assert_same(outcome(model, lambda: learner.learn(rows)), expected)


def test_the_attention_of_a_gpu_gives_the_same(monkeypatch):
    """Torch computes its bias by the plain formula here, so only the kernels go untested."""
    from perturb.pipeline.train.step import attention

    class OnGpu(torch.Tensor):
        is_cuda = True

    query, key, value = torch.randn(1, 4, 5, 8), *torch.randn(2, 1, 2, 12, 8)
    layout = attention.Layout([(7, 5)], {}, False)
    (expected,) = attention._causal(query, key, value, layout, {})
    monkeypatch.setattr(OnGpu, "__torch_function__", torch._C._disabled_torch_function_impl)
    (found,) = attention._causal(query.as_subclass(OnGpu), key, value, None, {})
    assert torch.allclose(found, expected, atol=1e-5)


def test_sharing_in_bf16_only_rounds():
    model, rows = model_of("llama", **GROUPED), rows_of()
    expected, learner = one_by_one(model, rows), learner_of(model, bf16=True)
    assert learner.unshared is None
    assert_same(outcome(model, lambda: learner.learn(rows)), expected, 2e-2)


@pytest.mark.parametrize(
    ("kind", "sizes", "reason"),
    [
        ("mistral", GROUPED | {"sliding_window": 40}, "sliding"),
        ("gemma2", GROUPED | {"head_dim": 8, "layer_types": ["full_attention"] * 2}, "not plain"),
        ("lfm2", CONVOLVED, "conv"),
        ("bloom", {}, "not plain"),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, "length"),
        ("diffllama", GROUPED, "trial"),
    ],
)
def test_other_attention_falls_back_on_whole_rows(kind, sizes, reason):
    model, rows = model_of(kind, **sizes, max_position_embeddings=192), rows_of()
    learner = learner_of(model)
    assert reason in learner.unshared
    assert_same(outcome(model, lambda: learner.learn(rows)), one_by_one(model, rows))


@pytest.mark.parametrize("bf16", [False, True])
def test_a_convolution_that_the_config_hides_is_found_by_trial(bf16):
    from perturb.pipeline.train.step.passes import Passes
    from perturb.pipeline.train.step.sharing import why_not_shared

    model = model_of("llama")
    model.model.layers[0].mlp.register_forward_hook(
        lambda _, __, out: out + 1e-3 * torch.nn.functional.pad(out, (0, 0, 1, -1))
    )
    assert "trial" in why_not_shared(Passes(model, bf16))


def test_a_model_that_counts_its_own_positions_is_found_by_trial():
    model = model_of("gpt2")
    model.transformer.wpe.register_forward_pre_hook(lambda _, x: torch.arange(x[0].shape[1])[None])
    assert "trial" in learner_of(model).unshared


def learned_places(passes):
    for one in passes:
        start = one.start if isinstance(one, Tree) else 0
        for row in one.rows:
            for at in range(start, row.size):
                yield tuple(row.tokens[: at + 2]), float(row.weights[at])
        yield from learned_places(getattr(one, "branches", ()))


@pytest.mark.parametrize("seed", range(40))
def test_a_plan_learns_each_token_after_its_own_prefix_with_its_whole_weight(seed):
    rng = np.random.default_rng(seed)
    texts = [rng.choice(2, rng.integers(1, 30), p=[0.9, 0.1]) for _ in range(rng.integers(1, 12))]
    rows = [Row(text, rng.integers(3, size=len(text) - 1)) for text in texts]
    room, enough, a_pass = rng.integers(1, 150), rng.integers(1, 40), rng.integers(4)
    limits = Limits(lambda load: load.tokens + load.keys / 4 <= room, enough, a_pass, 0)
    left = {}
    for sign, passes in ((1, [Batch(rows)]), (-1, plan(rows, limits, True))):
        for prefix, weight in learned_places(passes):
            left[prefix] = left.get(prefix, 0) + sign * weight
    assert not any(left.values())


def test_rows_with_nothing_in_common_stay_in_batches():
    rows = [Row([number, *range(100)], np.ones(100)) for number in range(8)]
    assert [type(one) for one in learner_of(model_of("llama")).plan(rows)[0]] == [Batch]


def peak_bytes(compute):
    """Of torch's own allocator."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        compute()
    events = [e for e in profile.kineto_results.events() if e.name() == "[memory]"]
    return max(accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())))


@pytest.mark.parametrize(
    ("kind", "sizes", "lora", "bf16"),
    [
        ("qwen2", GROUPED, True, True),
        ("llama", {"vocab_size": 2000}, False, False),
        ("mistral", GROUPED | {"sliding_window": 300}, True, False),  # it keeps masks
        ("bloom", {}, False, False),  # it keeps all attention weights
    ],
)
def test_the_measured_peak_stays_within_the_free_memory(kind, sizes, lora, bf16):
    model = model_of(kind, lora, **sizes, num_hidden_layers=4, intermediate_size=256)
    rows, learner = rows_of((200, 200), (150, 200))[:2], learner_of(model, bf16)
    load = batch_load([longest := max(rows, key=lambda row: row.size)])
    for weight in model.parameters():  # gradients are counted apart
        weight.grad = torch.zeros_like(weight) if weight.requires_grad else None
    alone, least = (learner.memory.needed(load, count) for count in (0, 4))
    for free, counts in ((1.2 * alone, {0}), (0.85 * alone, {1, 2, 3}), (least, {4})):
        learner.memory.free = free
        assert learner.plan(rows)[1] in counts
        assert peak_bytes(lambda: learner.learn(rows)) <= free
    # No row is refused that would have fitted in half the memory.
    assert peak_bytes(lambda: learner.learn([longest])) > 0.5 * least


def test_a_container_s_limit_counts(tmp_path, monkeypatch):
    from perturb.pipeline.train.step import memory

    (tmp_path / "none").write_text("max\n")
    (tmp_path / "limit").write_text("1000\n")
    monkeypatch.setattr(memory, "_CGROUP_LIMITS", [tmp_path / "none", tmp_path / "absent"])
    assert memory.free_bytes(torch.device("cpu")) > 2**20
    monkeypatch.setattr(memory, "_CGROUP_LIMITS", [tmp_path / "limit"])
    assert memory.free_bytes(torch.device("cpu")) < 1000
