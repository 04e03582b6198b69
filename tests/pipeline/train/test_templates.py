"""The templates of the models that people train, on a tokenizer that has their control tokens."""

import re
from itertools import groupby
from pathlib import Path

import pytest

from perturb.pipeline import train_model
from perturb.pipeline.models.local.chat import Chat
from perturb.pipeline.models.local.parsing import TurnReader
from perturb.pipeline.train.encoding import NO_LOSS, encode_row
from perturb.schemas.model import Message, Tool, ToolCall, Trajectory
from tests.commands import run

trl = pytest.importorskip("trl", reason="needs the train extra")

SCHEMA = {"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}}
THINKERS = ["qwen3", "gptoss", "glm4_7", "nemotron_3_nano", "gemma4_v5", "gemma4_v10", "lfm2_v3"]
OTHERS = ["deepseekv3", "deepseekv3_v3", "deepseekv3_v5", "llama3_1", "qwen2_5", "lfm2"]


def path_of(name):
    return Path(trl.__path__[0], "chat_templates", f"{name}.jinja")


def chat_of(name):
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    template, pieces = path_of(name).read_text(encoding="utf-8"), ByteLevelBPETokenizer()
    control = sorted(set(re.findall(r"<[|｜][^<> ]+>|<[^<> ]+[|｜]>", template)))
    pieces.train_from_iterator([], 256, special_tokens=["</s>", *control], show_progress=False)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer, bos_token="</s>", eos_token="</s>"
    )
    tokenizer.chat_template = template
    return Chat(tokenizer)


def row(thought=None, beside=""):
    calls = [ToolCall(f"call0000{n}", "get_fact", {"key": f"k{n}"}) for n in range(3)]
    results = [Message("tool", f"r{c.id}", tool_call_id=c.id, name=c.name) for c in calls]
    messages = (
        Message("system", "Be brief."),
        Message("user", "Hi"),
        Message("assistant", beside, tuple(calls[:2]), reasoning=thought),
        *results[:2],
        Message("assistant", "", (calls[2],), reasoning=thought),
        results[2],
        Message("assistant", "Done.", reasoning=thought),
        Message("user", "Thanks"),
        Message("assistant", "Bye.", reasoning=thought),
    )
    return Trajectory(messages, (Tool("get_fact", "Get a fact.", SCHEMA),))


def prompts_and_turns(encoded):
    for ids, labels in encoded.examples:
        for is_learned, run_of in groupby(enumerate(labels), lambda pair: pair[1] != NO_LOSS):
            places = [at for at, _ in run_of]
            if is_learned:
                yield ids[: places[0]], ids[places[0] : places[-1] + 1]


@pytest.mark.parametrize("name", THINKERS + OTHERS)
@pytest.mark.parametrize("thought", [None, "Let me see."])
def test_each_turn_is_learned_after_its_served_prompt_and_reads_back(name, thought):
    chat, source = chat_of(name), row(thought)
    encoded, shown = encode_row(source, chat), chat.fitted(source)
    turns = [(at, m) for at, m in enumerate(shown.messages) if m.role == "assistant"]
    calls = []
    for (at, turn), (prompt, own) in zip(turns, prompts_and_turns(encoded), strict=True):
        served = chat.render(shown, at, True, enable_thinking=bool(turn.reasoning))
        assert chat.tokenizer.decode(prompt) == served
        assert "Get a fact." in served and own[-1] in chat.stop_ids
        assert turn.reasoning or "think>" not in chat.tokenizer.decode(own)
        read = TurnReader(chat).read(own, prompt, shown.tools)
        assert read.content.strip() == turn.content
        if name in THINKERS:
            assert (read.reasoning or "").strip() == (turn.reasoning or "")
        calls += [call.arguments for call in read.tool_calls]
    assert calls == [step.call.arguments for step in source.steps]
    assert ("reasoning is left out" in encoded.changes) == (bool(thought) and name in OTHERS)


@pytest.mark.parametrize("name", THINKERS + OTHERS)
def test_a_rollout_goes_on_from_a_call_and_from_a_reply(name):
    chat = chat_of(name)
    whole = chat.fitted(row())
    assert chat.keeps_calls()
    for turn, seen, hidden in ((-5, "rcall00002", '"k2"'), (-3, "Thanks", "Done.")):
        at = len(whole.messages) + turn
        following = chat.after_turn(Trajectory(whole.messages[: at + 2], whole.tools), at)
        text = chat.tokenizer.decode(following)
        assert seen in text and hidden not in text and "probe" not in text


def test_what_llama_cannot_show_is_counted():
    assert encode_row(row(beside="One moment."), chat_of("llama3_1")).changes == {
        "parallel calls are made one after the other",
        "text beside a call is left out",
    }


@pytest.mark.parametrize("name", ["gemma4", "gemma4_v8", "gemma4_v10"])
@pytest.mark.parametrize("thinking", ["auto", "on"])
def test_gemma_4_learns_no_text_that_its_template_would_move(name, thinking):
    chat, source = chat_of(name), row(beside="One moment.")
    encoded = encode_row(source, chat, thinking)
    turns = [chat.tokenizer.decode(own) for _, own in prompts_and_turns(encoded)]
    assert encoded.changes == {"text beside a call is left out"}
    assert turns[0].startswith("<|tool_call>") and turns[0].endswith("|><|tool_response>")
    assert turns[2].endswith("Done.<turn|>") and "probe" not in "".join(turns)
    answered = chat.fitted(Trajectory(source.messages[:5], source.tools))
    assert chat.tokenizer.decode(chat.after_turn(answered, 2)).startswith("response:get_fact{")


def test_gpt_oss_takes_text_or_reasoning_beside_a_call():
    assert "reasoning is left out" in encode_row(row("Hmm.", "Wait."), chat_of("gptoss")).changes


@pytest.mark.parametrize("name", THINKERS)
def test_a_thought_inside_the_content_is_learned_as_reasoning(name):
    def exchange(turn):
        return encode_row(Trajectory((Message("user", "Hi"), turn)), chat_of(name))

    inline = exchange(Message("assistant", "<think>\nHmm.\n</think>\n\nHello."))
    assert inline == exchange(Message("assistant", "Hello.", reasoning="Hmm.")) and inline.thinks


def test_a_model_that_must_think_is_warned_of_its_empty_thoughts():
    changes = encode_row(row(), chat_of("qwen3_thinking_2507")).changes
    assert changes == {"an empty thought is learned"}


def test_a_base_models_own_template_gives_the_end_token():
    assert chat_of("qwen2_5_base").tokenizer.eos_token == "<|im_end|>"


def test_thinking_can_be_turned_off_and_on():
    chat = chat_of("qwen3")

    def learned(source, thinking):
        turns = prompts_and_turns(encode_row(source, chat, thinking))
        return "".join(chat.tokenizer.decode(own) for _, own in turns)

    assert learned(row("Let me see."), "off") == learned(row(), "auto")
    assert learned(row(), "on").count("<think>\n\n</think>") == 4


def test_a_model_that_never_thought_is_served_with_thinking_off(tiny, built, tmp_path):
    from transformers import AutoTokenizer

    train_model(built, tmp_path / "m", model=tiny, chat_template=str(path_of("qwen3")), steps=1)
    saved, hello = (
        AutoTokenizer.from_pretrained(tmp_path / "m"),
        [{"role": "user", "content": "Hi"}],
    )

    def prompt(**switches):
        return saved.apply_chat_template(
            hello, tokenize=False, add_generation_prompt=True, **switches
        )

    assert prompt().endswith("</think>\n\n") and prompt(enable_thinking=True).endswith(
        "assistant\n"
    )
    assert prompt().startswith("<|im_start|>user")


@pytest.mark.parametrize("rank", [0, 4])
def test_a_base_model_is_saved_with_the_templates_end_token(tiny, built, tmp_path, rank):
    from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

    base, output = tmp_path / "base", tmp_path / "m"
    AutoTokenizer.from_pretrained(tiny, eos_token="<|im_start|>").save_pretrained(base)
    model = AutoModelForCausalLM.from_pretrained(tiny)
    model.config.eos_token_id = model.generation_config.eos_token_id = 0
    model.save_pretrained(base)
    train_model(built, output, model=base, chat_template="qwen2.5", steps=1, lora_rank=rank)
    assert AutoTokenizer.from_pretrained(output).eos_token == "<|im_end|>"
    ends = GenerationConfig.from_pretrained(output).eos_token_id
    assert ends == 1 or 1 in ends


@pytest.mark.parametrize("method", ["sft", "grpo"])
def test_several_gpus_without_a_launcher_use_one(caller, built, tmp_path, monkeypatch, method):
    from transformers import TrainingArguments

    usual = TrainingArguments.__post_init__

    def with_four(self):
        usual(self)
        self._n_gpu = 4

    monkeypatch.setattr(TrainingArguments, "__post_init__", with_four)
    monkeypatch.setattr("torch.nn.DataParallel.__init__", lambda *_: pytest.fail("DataParallel"))
    flags = ["--method", "grpo", "--max-new-tokens", 4] if method == "grpo" else [built]
    said = run("train", *flags, "--model", caller, "--steps", 1, "--output", tmp_path / "m")
    assert "one of 4 GPUs" in said and "accelerate launch" in said
