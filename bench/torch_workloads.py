"""Ordinary torch programs, which know nothing of cachegemm: `python bench/torch_workloads.py`.

For each name on its input it runs that program once, and prints the seconds and a figure that
depends on its products. The models have the shapes of the named ones, and random weights.
"""

import torch
import transformers as hf
from on_request import serve
from torch import nn

MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12}


def _inference(model, *inputs, **named):
    model.eval()

    @torch.inference_mode()
    def run():
        result = model(*inputs, **named)
        return (result if torch.is_tensor(result) else result[0]).float().abs().mean()

    return run


def _training(model, loss, steps):
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-5)

    def run():
        for _ in range(steps):
            optimiser.zero_grad()
            (value := loss()).backward()
            optimiser.step()
        return value.detach()

    return run


def _encoder():
    return hf.BertModel(hf.BertConfig(intermediate_size=1536, **MINILM))


def encoder():
    return _inference(_encoder(), torch.randint(30_000, (8, 128)))


def encoder_float16():
    return _inference(_encoder().half(), torch.randint(30_000, (2, 128)))


def encoder_bfloat16():
    return _inference(_encoder().bfloat16(), torch.randint(30_000, (2, 128)))


def encoder_training():
    model, tokens = _encoder(), torch.randint(30_000, (4, 128))
    return _training(model, lambda: model(tokens)[0][..., 0].square().mean(), 1)


def perceptron_training():
    layers = nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)
    model, x, y = nn.Sequential(*layers), torch.randn(256, 784), torch.randint(10, (256,))
    return _training(model, lambda: nn.functional.cross_entropy(model(x), y), 8)


def vit():
    return _inference(hf.ViTModel(hf.ViTConfig()), torch.randn(1, 3, 224, 224))


def whisper():
    model = hf.WhisperModel(hf.WhisperConfig())
    return _inference(model, torch.randn(1, 80, 3000), decoder_input_ids=torch.arange(32)[None])


def decoder():
    model, prompt = hf.GPT2LMHeadModel(hf.GPT2Config()).eval(), torch.arange(4)[None]

    options = {"min_new_tokens": 9, "max_new_tokens": 9, "pad_token_id": 50256}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    mask = torch.ones_like(prompt)
    return lambda: model.generate(prompt, attention_mask=mask, **options).logits[-1].abs().mean()


def resnet():
    return _inference(hf.ResNetModel(hf.ResNetConfig()), torch.randn(1, 3, 224, 224))


def lstm():
    return _inference(nn.LSTM(256, 512, 2), torch.randn(64, 16, 256))


def tiny_matrices():
    rotation = torch.linalg.qr(torch.randn(4, 4))[0]

    def run():
        x = torch.eye(4)
        for _ in range(40_000):
            x = rotation @ x
        return x.norm()

    return run


def _prepared(name):
    torch.manual_seed(0)
    return globals()[name]()


if __name__ == "__main__":
    serve(_prepared)
