"""A model small enough to train in a test, made here so that nothing is downloaded."""

import pytest

from perturb.pipeline import build_dataset, write_sandbox_corpus


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "corpus.jsonl"
    write_sandbox_corpus(path, 200, size="small")
    return path


@pytest.fixture(scope="session")
def built(corpus):
    build_dataset(corpus, corpus.parent / "data", test_size=0.2)
    return corpus.parent / "data"


@pytest.fixture(scope="session")
def tiny(corpus):
    """Its template, like SmolLM2's, shows neither tools nor calls."""
    pytest.importorskip("trl", reason="needs the train extra")
    import torch
    import transformers
    from tokenizers import ByteLevelBPETokenizer

    pieces = ByteLevelBPETokenizer()
    special = ["<|im_start|>", "<|im_end|>"]
    text = corpus.read_text().replace("\\", "")
    pieces.train_from_iterator([text], 420, special_tokens=special, show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer, bos_token=special[0], eos_token=special[1]
    )
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}"
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=4096,
        bos_token_id=0,
        eos_token_id=1,
    )
    torch.manual_seed(0)
    folder = corpus.parent / "tiny"
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def caller(tiny, corpus):
    """The tiny model, trained until it mostly writes a call and then an answer."""
    from perturb.pipeline import train_model

    build_dataset(corpus, corpus.parent / "clean", alpha=0)
    options = {"learning_rate": 1e-2, "steps": 120, "batch_size": 4, "accumulate": 1}
    folder = corpus.parent / "caller"
    train_model(corpus.parent / "clean", folder, model=tiny, chat_template="compact", **options)
    return folder
