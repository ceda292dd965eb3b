"""Pretrained models give stock torch's answers under `accelerate`. test_torch.py runs this file."""

import pytest
import torch

from cachegemm._backends import cpu

from .helpers import taking_all

transformers = pytest.importorskip("transformers")

ENCODER, DECODER = "sentence-transformers/all-MiniLM-L6-v2", "openai-community/gpt2"
SENTENCES = ["A cache holds what a core has just read.", "Rain fell on the harbour all night long."]
MODES = ["standard", "fast", "reproducible"]


def ours_and_torchs(call, mode, least_products):
    expected = call()
    with taking_all(mode):
        before = cpu.products()
        result = call()
        assert cpu.products() - before >= least_products
    return result, expected


def distance(x, y):
    return float((x.double() - y.double()).norm() / y.double().norm())


@pytest.fixture(scope="module")
def tokens():
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
    return tokenizer(SENTENCES, padding=True, return_tensors="pt")


@pytest.mark.parametrize("mode", MODES)
def test_an_encoders_training_step(tokens, mode):
    model = transformers.AutoModel.from_pretrained(ENCODER, add_pooling_layer=False)

    def gradients():
        first, second = model(**tokens).last_hidden_state.mean(1)
        found = torch.autograd.grad(first @ second, [*model.encoder.parameters()])
        return torch.cat([x.ravel() for x in found])

    # Six layers have six weights each, and each takes part in three products.
    assert distance(*ours_and_torchs(gradients, mode, 6 * 6 * 3)) < 1e-4


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@torch.no_grad()
def test_an_encoder_in_a_half_type_is_as_near_the_truth(tokens, dtype):
    model = transformers.AutoModel.from_pretrained(ENCODER).to(dtype)
    # Only this mode takes the products that torch would give to oneDNN.
    result, expected = ours_and_torchs(lambda: model(**tokens)[0], "reproducible", 6 * 6)
    truth = model.double()(**tokens)[0]
    assert distance(result, truth) < 1.5 * distance(expected, truth)


@torch.no_grad()
def test_a_decoder_writes_the_same_text():
    model = transformers.AutoModelForCausalLM.from_pretrained(DECODER)
    prompt = transformers.AutoTokenizer.from_pretrained(DECODER)(SENTENCES[0], return_tensors="pt")

    def text():
        return model.generate(**prompt, max_new_tokens=8, do_sample=False).tolist()

    result, expected = ours_and_torchs(text, "standard", 8 * 12 * 4)
    assert result == expected


@torch.no_grad()
def test_a_speech_models_logits():
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    sound = torch.randn(1, 80, 3000, generator=torch.Generator().manual_seed(0))
    start = torch.tensor([[model.config.decoder_start_token_id]])
    found = ours_and_torchs(lambda: model(sound, decoder_input_ids=start).logits, "standard", 64)
    assert distance(*found) < 1e-4
