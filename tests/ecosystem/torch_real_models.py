"""Pretrained models, peft and the GGUF example. test_torch_models.py runs this."""

import copy
import importlib
from pydoc_data.topics import topics

import gguf
import peft
import pytest
import torch
import transformers
from support.children import ROOT
from torch.testing import assert_close
from transformers import AutoModelForCausalLM

from cachegemm.torch import convert, load, save

from .models import counted, inference  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error:convert left")
TEXT = " ".join(topics["objects"].split())


@pytest.fixture
def pretrained(require):
    """Return what loads a model, in its own type unless another is asked for, and some tokens."""

    def fetch(kind, name, **options):
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            model = kind.from_pretrained(name, **options)
        except OSError:
            require(False, f"the model {name}")
        return model, tokenizer(TEXT, return_tensors="pt", truncation=True, max_length=96).input_ids

    return fetch


def perplexity(model, tokens):
    return model(tokens, labels=tokens).loss.exp()


def test_gpt2_at_four_bits(pretrained):
    model, tokens = pretrained(AutoModelForCausalLM, "openai-community/gpt2")
    before = perplexity(model, tokens)
    after, products = counted(perplexity, convert(model, bits=4), tokens)
    assert products == 49
    assert after < 1.5 * before  # with a head of 4 bits it is ten times as much


def test_smollm2_in_bfloat16_through_a_file(pretrained, tmp_path):
    model, tokens = pretrained(AutoModelForCausalLM, "HuggingFaceTB/SmolLM2-135M-Instruct")
    assert model.dtype == torch.bfloat16
    before = perplexity(model, tokens[:, :32])
    save(convert(model, bits=8, mode="fast"), tmp_path / "file")
    assert perplexity(model, tokens[:, :32]) < 1.1 * before
    assert (tmp_path / "file").stat().st_size < 135e6 * 8.5 / 8
    with torch.device("meta"):
        empty = AutoModelForCausalLM.from_config(model.config)
    loaded = load(empty, tmp_path / "file").eval()
    loaded.tie_weights()
    assert loaded.lm_head.packed is loaded.model.embed_tokens.packed
    options = {"max_new_tokens": 4, "output_logits": True, "return_dict_in_generate": True}
    logits = [x.generate(tokens[:, :8], **options).logits for x in (model, loaded)]
    assert_close(*logits, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_minilm_at_eight_bits(pretrained, dtype):
    model, tokens = pretrained(transformers.AutoModel, "sentence-transformers/all-MiniLM-L6-v2")
    before = model(tokens).last_hidden_state.mean(1)
    after = convert(model.to(dtype), bits=8)(tokens).last_hidden_state.mean(1)
    assert torch.cosine_similarity(before, after.float()) > 0.999


def test_whisper_at_eight_bits(pretrained):
    model, tokens = pretrained(transformers.AutoModelForSpeechSeq2Seq, "openai/whisper-tiny")
    inputs = {"input_features": torch.randn(1, 80, 3000) / 4, "decoder_input_ids": tokens[:, :16]}
    before = model(**inputs).logits.log_softmax(-1)
    after = convert(model, bits=8)(**inputs).logits.log_softmax(-1)
    assert model.proj_out.weight is model.model.decoder.embed_tokens.weight
    assert (before.exp() * (before - after)).sum(-1).mean() < 0.02


def tiny(kind, **options):
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 96}
    sizes |= {"intermediate_size": 96, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.AutoConfig.for_model(kind, **sizes, **options)
    return AutoModelForCausalLM.from_config(config).eval()


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(
    ("kind", "use_dora", "safe_merge"), [("gpt2", False, False), ("llama", True, True)]
)
def test_an_adapter_trains_and_merges(kind, use_dora, safe_merge):
    tokens = torch.randint(96, (2, 12))
    config = peft.LoraConfig(target_modules="all-linear", use_dora=use_dora)
    model = peft.get_peft_model(convert(tiny(kind), bits=4), config)
    untrained = model(tokens, labels=tokens)
    optimiser = torch.optim.Adam([x for x in model.parameters() if x.requires_grad], 0.003)
    for _ in range(8):
        with torch.enable_grad():
            model(tokens, labels=tokens).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    trained = model(tokens, labels=tokens)
    assert trained.loss < untrained.loss - 0.1
    with torch.enable_grad():
        merged = model.merge_and_unload(safe_merge=safe_merge)
    assert not any(type(x) is torch.nn.Linear for x in merged.modules())
    lost = merged(tokens).logits - trained.logits
    assert lost.norm() < 0.25 * (trained.logits - untrained.logits).norm()


@pytest.mark.parametrize("converts_first", [False, True])
def test_peft_trains_all_that_it_would_without_us(converts_first):
    def trained(model):
        return {name: x.shape for name, x in model.named_parameters() if x.requires_grad}

    def adapted(model):
        return peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_CLS"))

    plain = transformers.AutoModelForSequenceClassification.from_config(tiny("llama").config)
    twin = copy.deepcopy(plain)
    model = adapted(convert(twin, bits=8)) if converts_first else convert(adapted(twin), bits=8)
    assert trained(model) == trained(adapted(plain))
    assert sum(hasattr(x, "packed") for x in model.modules()) >= 14


def test_a_decoder_compiles_to_one_graph():
    model, tokens = (
        convert(tiny("llama", tie_word_embeddings=True), bits=8),
        torch.randint(96, (1, 5)),
    )
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    assert_close(compiled(tokens, use_cache=False).logits, model(tokens).logits)


def test_a_vocabulary_can_grow():
    model, tokens = convert(tiny("llama", tie_word_embeddings=True)), torch.randint(96, (1, 5))
    before = model(tokens).logits
    model.resize_token_embeddings(100, mean_resizing=False)
    after = model(tokens).logits
    assert after.shape == (1, 5, 100)
    assert_close(after[..., :96], before)


@pytest.mark.parametrize("is_tied", [False, True])
def test_the_gguf_example_fills_a_model(is_tied, tmp_path, monkeypatch):
    plain = tiny("llama", tie_word_embeddings=is_tied, num_key_value_heads=1, initializer_range=0.2)
    writer = gguf.GGUFWriter(tmp_path / "tiny.gguf", "llama")
    writer.add_block_count(2)
    writer.add_embedding_length(64)
    writer.add_feed_forward_length(96)
    writer.add_head_count(2)
    writer.add_head_count_kv(1)
    writer.add_vocab_size(96)
    writer.add_layer_norm_rms_eps(plain.config.rms_norm_eps)
    names, kind = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 2), gguf.GGMLQuantizationType.Q5_0
    for name, values in plain.named_parameters():
        in_file = names.get_name(name, [".weight"])
        if values.dim() == 1:
            writer.add_tensor(in_file, values.numpy())
            continue
        rows = gguf.quantize(values.numpy(), kind)
        values.copy_(torch.from_numpy(gguf.dequantize(rows, kind)))
        if "q_proj" in name or "k_proj" in name:  # as llama.cpp's converter orders them
            rows = rows.reshape(-1, 2, 16, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)
        writer.add_tensor(in_file, rows, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    monkeypatch.syspath_prepend(ROOT / "examples")
    model = importlib.import_module("gguf_model").read_model(tmp_path / "tiny.gguf")
    tokens = torch.randint(96, (2, 9))
    assert_close(model(tokens).logits, plain(tokens).logits, rtol=0, atol=1e-3)
    assert all(x.dim() == 1 for x in model.parameters())
