"""Times steps of training on one CPU core, with each way taking the same rows in turn.

python -m tests.benchmarks.training long DIR       # long rows, and work that is split as a 7B's
python -m tests.benchmarks.training short DIR      # the sandbox's rows, and SmolLM2-135M
python -m tests.benchmarks.training decoding DIR   # the packed decoder beside `generate`
"""

import argparse
import time
from collections import Counter
from functools import partial
from random import Random

import numpy as np
import torch
import transformers
from peft import LoraConfig, get_peft_model
from peft.helpers import disable_input_dtype_casting
from torch.nn.utils.rnn import pad_sequence
from trl.trainer.utils import add_fused_lm_head

from perturb.pipeline import open_dataset
from perturb.pipeline.models.local.chat import Chat
from perturb.pipeline.models.local.decoding import Decoder
from perturb.pipeline.models.local.loading import load_for_inference, load_tokenizer, uses_bf16
from perturb.pipeline.train.encoding import NO_LOSS, encode_row
from perturb.pipeline.train.fitting import compile_layers, load_for_training
from perturb.pipeline.train.row_order import grouped_by_length
from perturb.pipeline.train.settings import TrainSettings
from perturb.pipeline.train.step.learner import Learner
from perturb.pipeline.train.step.planning import Batch, Row, starts

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BATCH = 2


def rows_of(data, template, count):
    """In the order in which training would take them."""
    chat, rng = Chat(load_tokenizer(SMOL), template), Random(0)
    sources = list(open_dataset(data).rows("train"))
    rows = [
        Row(ids, np.array(labels[1:]) != NO_LOSS)
        for source in rng.sample(sources, min(len(sources), max(count, 32 * BATCH)))
        for ids, labels in encode_row(source.trajectory, chat).examples
    ]
    order = grouped_by_length(range(len(rows)), [row.size for row in rows], BATCH, rng)
    return [rows[at] for at in order[:count]]


def compare(ways, steps, warm_up=0):
    seconds = Counter()
    for number, step in enumerate(steps):
        for name, way in ways.items():
            began = time.process_time()
            way(step)
            seconds[name] += (time.process_time() - began) * (number >= warm_up)
    ours = next(iter(seconds.values()))
    for name, total in seconds.items():
        print(f"{name}: {total / (len(steps) - warm_up):.2f} s, {total / ours:.2f} times as long")


def steps_of(rows, size):
    steps = [rows[at : at + size] for at in range(0, len(rows), size)]
    tokens = sum(row.size for row in rows)
    repeated = sum(sum(starts(sorted(s, key=lambda r: r.tokens.tobytes()), 0)) for s in steps)
    print(f"{tokens / len(rows):,.0f} tokens a row, {1 - repeated / tokens:.0%} of them distinct")
    return steps


def long(given, bf16):
    """So wide an inner layer gives attention about the share of the time that it has in a 7B."""
    sizes = {"hidden_size": 128, "intermediate_size": 8192, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.Qwen2Config(vocab_size=2048, **sizes, **heads)
    base = transformers.Qwen2ForCausalLM(config).to(torch.bfloat16 if bf16 else torch.float32)
    model = get_peft_model(base, LoraConfig(r=16, target_modules="all-linear"))
    rows = rows_of(given.data, "qwen2.5", given.rows * given.steps)
    for row in rows:  # the head is a small part of a 7B
        row.tokens %= config.vocab_size
    with disable_input_dtype_casting(model):
        shared, apart = (
            Learner(model, TrainSettings(model="", separate_rows=off), bf16) for off in (0, 1)
        )
        steps = [rows[:1], *steps_of(rows, given.rows)]  # the first call sets the kernels up
        compare({"shared": shared.learn, "separate": apart.learn}, steps, 1)


def short(given, bf16):
    settings = TrainSettings(model=SMOL, lora_rank=16, precision=given.precision)
    model = load_for_training(settings)
    add_fused_lm_head(model.get_base_model())
    steps = steps_of(rows_of(given.data, given.template, given.rows * given.steps), given.rows)

    def batches(step):
        return [Batch(step[at : at + BATCH]) for at in range(0, len(step), BATCH)]

    def trl(step):
        for (rows,) in batches(step):
            labels = [np.where(np.r_[0, row.weights], row.tokens, NO_LOSS) for row in rows]
            labels = pad_sequence(list(map(torch.tensor, labels)), True, NO_LOSS)
            ids = pad_sequence([torch.tensor(row.tokens) for row in rows], True)
            with torch.autocast("cpu", enabled=bf16):
                loss = model(input_ids=ids, labels=labels, fused_lm_head=True).loss
            loss.backward()

    with disable_input_dtype_casting(model):
        learner = Learner(model, settings, bf16)
        ways = {"ours": learner.learn, "batches": lambda step: learner.passes.run(batches(step))}
        if given.compile:
            compile_layers(model)
        compare(ways if given.compile else ways | {"TRL's loss": trl}, steps, 2)


def decoding(given, _):
    """Two turns of one task's rollouts, as in GRPO. Every turn is 24 tokens long."""
    model = load_for_inference(SMOL, given.precision)

    def play(packs, row):
        decoder = Decoder(model, {model.config.vocab_size - 1}, 24, 1.0)
        decoder._packed = decoder._packed if packs else None
        prompt = row.tokens[: np.flatnonzero(row.weights)[0] + 1].tolist()
        turns = decoder.complete([prompt] * given.rows)
        decoder.complete([prompt + turn + prompt[-20:] for turn in turns])

    rows = rows_of(given.data, given.template, given.steps)
    compare({"packed": partial(play, True), "generate": partial(play, False)}, rows)


def main():
    cases = {"long": long, "short": short, "decoding": decoding}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("data", help="a built dataset")
    parser.add_argument("--rows", type=int, default=8, help="of a step")
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--precision", choices=("auto", "bf16", "fp32"), default="auto")
    parser.add_argument("--template", default="compact", help="for `short` and `decoding`")
    parser.add_argument("--compile", action="store_true")
    given = parser.parse_args()
    torch.set_num_threads(1)
    cases[given.case](given, uses_bf16(given.precision))


if __name__ == "__main__":
    main()
