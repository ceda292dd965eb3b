"""Does a sequence get the same logits alone as in a batch? This program knows nothing of cachegemm.

Run it with `python`, and then with `cachegemm run --mode batch_invariant`.
"""

import argparse
import time

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--width", type=int, default=4096, help="of the model, a multiple of 512")
parser.add_argument("--layers", type=int, default=4)
parser.add_argument("--tokens", type=int, default=256, help="in each prompt")
parser.add_argument("--batch", type=int, default=8)
options = parser.parse_args()

torch.manual_seed(0)
torch.set_grad_enabled(False)
torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
shape = LlamaConfig(  # Llama 3's proportions, with random weights
    vocab_size=8 * options.width,
    hidden_size=options.width,
    intermediate_size=7 * options.width // 2,
    num_hidden_layers=options.layers,
    num_attention_heads=options.width // 128,
    num_key_value_heads=options.width // 512,
)
model = AutoModelForCausalLM.from_config(shape, dtype=torch.bfloat16).eval()
prompts = torch.randint(shape.vocab_size, (options.batch, options.tokens))


def first_logits(batch):
    """Return those of the first sequence: for its prompt, and for one more token."""
    read = model(batch, use_cache=True)
    more = model(batch[:, :1], past_key_values=read.past_key_values)
    return read.logits[0], more.logits[0]


for step, alone, among in zip(
    ("prompt", "next token"), first_logits(prompts[:1]), first_logits(prompts), strict=True
):
    print(f"{step}: {int((alone != among).sum())} of {alone.numel()} logits differ")

times = []
for _ in range(7):
    start = time.perf_counter()
    model(prompts).logits[0, 0, 0].item()
    times.append(time.perf_counter() - start)
print(f"{options.batch} prompts take {1e3 * sorted(times)[3]:.1f} ms")
