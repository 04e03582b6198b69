"""Checks SFT and GRPO on this machine's GPU, and times LoRA beside stock TRL. `gpu.sh` runs it.

It downloads nothing. The model has Qwen2's shape and random weights, and a tokenizer made here.
"""

import argparse
import gc
import json
import math
import tempfile
from pathlib import Path

import datasets
import torch
import transformers
from peft import LoraConfig
from tokenizers import ByteLevelBPETokenizer
from trl import SFTConfig, SFTTrainer

from perturb.pipeline import evaluate_agent, open_dataset, train_model
from perturb.pipeline.models.local.chat import read_template
from perturb.pipeline.models.local.loading import uses_bf16
from perturb.schemas.rows import message_dict, tool_dict

# Width, inner width, layers, heads, key heads and vocabulary: a toy's, and two of Qwen2.5's.
SHAPES = {
    "tiny": (64, 128, 2, 4, 2, 2048),
    "0.5b": (896, 4864, 24, 14, 2, 151936),
    "7b": (3584, 18944, 28, 28, 4, 152064),
}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
RANK = 16
NOISES = "transient_failure,redundant_output"  # user noise needs spaCy, which is too large to carry


def save_model(folder, records, shape):
    pieces, special = ByteLevelBPETokenizer(), ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    texts = (json.dumps(record).replace("\\", "") for record in records)
    pieces.train_from_iterator(texts, 2000, special_tokens=special, show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer, eos_token=special[2], pad_token=special[0]
    )
    tokenizer.chat_template = read_template("qwen2.5", tokenizer)
    names = (
        "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads"
    )
    *sizes, vocabulary = SHAPES[shape]
    sizes = dict(zip(names.split(), sizes, strict=True))
    config = transformers.Qwen2Config(vocab_size=vocabulary, eos_token_id=2, **sizes)
    with torch.device(DEVICE):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def release_memory():
    """Returns the peak in GiB since the last call."""
    gc.collect()
    if DEVICE == "cpu":
        return None
    peak = torch.cuda.max_memory_allocated() / 2**30
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return round(peak, 1)


def stock(model, records, output, steps, rows, batch, checkpoints):
    """Tokens a second after the first step, or 0 if the batch does not fit."""
    arguments = SFTConfig(
        output_dir=str(output),
        max_steps=steps,
        per_device_train_batch_size=batch,
        gradient_accumulation_steps=rows // batch,
        max_length=None,
        assistant_only_loss=True,
        gradient_checkpointing=checkpoints,
        model_init_kwargs={"dtype": torch.bfloat16 if uses_bf16("auto") else torch.float32},
        bf16=uses_bf16("auto"),
        use_cpu=DEVICE == "cpu",
        include_num_input_tokens_seen="non_padding",
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    data = datasets.Dataset.from_list(records, on_mixed_types="use_json")
    adapter = LoraConfig(r=RANK, target_modules="all-linear", task_type="CAUSAL_LM")
    trainer = SFTTrainer(str(model), arguments, train_dataset=data, peft_config=adapter)
    trainer.remove_callback(transformers.PrinterCallback)
    try:
        trainer.train()
    except torch.OutOfMemoryError:
        return 0
    first, *_, last = (line for line in trainer.state.log_history if "loss" in line)
    tokens, seconds = (last[key] - first[key] for key in ("num_input_tokens_seen", "train_runtime"))
    return round(tokens / seconds, 1)


def ours(data, output, **options):
    lines = []
    train_model(data, output, log_every=1, progress=lines.append, lora_rank=RANK, **options)
    _, *later = steps = [line for line in lines if "loss" in line]
    speed = sum(line["tokens"] for line in later) / sum(line["seconds"] for line in later)
    return {
        "tokens_per_second": round(speed, 1),
        "losses": [round(line["loss"], 3) for line in steps],
        "first_gradient": steps[0]["grad_norm"],
        "notes": [line["note"] for line in lines if "note" in line],
        "peak_gib": release_memory(),
    }


def check(data, folder, shape, steps, rows):
    records = [
        {
            "messages": list(map(message_dict, row.trajectory.messages)),
            "tools": json.dumps(list(map(tool_dict, row.trajectory.tools))),
        }
        for row in open_dataset(data).rows("train")
    ]
    save_model(base := folder / "base", records, shape)
    release_memory()
    options = {"model": base, "steps": steps, "batch_size": 1, "accumulate": rows}
    options["learning_rate"] = 1e-3
    shared = ours(data, folder / "sft", **options)
    separate = ours(data, folder / "separate", separate_rows=True, **options)
    assert not shared["notes"] and shared["losses"][-1] < shared["losses"][0], shared
    assert math.isclose(shared["first_gradient"], separate["first_gradient"], rel_tol=0.05)
    speeds = {}
    for batch, checkpoints in ((1, False), (rows, False), (rows, True)):
        speed = stock(base, records, folder / "stock", steps, rows, batch, checkpoints)
        speeds[f"batch {batch}" + ", checkpointing" * checkpoints] = speed
        release_memory()
    lora = {"model": folder / "sft", "lora_rank": RANK, "steps": 2}
    train_model(data, folder / "lora", gradient_checkpointing=True, **lora)
    release_memory()
    grpo = train_model(
        data, folder / "grpo", method="grpo", max_new_tokens=32, noises=NOISES, **lora
    )
    release_memory()
    played = evaluate_agent(
        folder / "grpo", size="small", conditions="clean", tasks=8, max_new_tokens=48
    )
    return {
        "device": torch.cuda.get_device_name() if DEVICE == "cuda" else "cpu",
        "versions": {"torch": torch.__version__, "transformers": transformers.__version__},
        "shared": shared,
        "separate": separate,
        "stock_trl_tokens_per_second": speeds,
        "ratio_to_stocks_best": round(shared["tokens_per_second"] / max(speeds.values()), 2),
        "grpo_rollouts": grpo["rollouts"],
        "clean_success": played.conditions["clean"].success,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a built dataset")
    parser.add_argument("--shape", choices=SHAPES, default="0.5b")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--rows", type=int, default=8, help="of a step")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(check(given.data, Path(folder), given.shape, given.steps, given.rows)))


if __name__ == "__main__":
    main()
