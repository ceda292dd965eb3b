"""Real models before and after `cachegemm.torch.convert`: `python -m bench.models [NAME ...]`.

It downloads them from Hugging Face. Each setting alternates with torch's `float32` in one process.
"""

from __future__ import annotations

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from functools import partial
from pydoc_data.topics import topics

import torch
import transformers
from torch.ao.quantization import quantize_dynamic

from cachegemm.lab._timing import speedup, take_turns
from cachegemm.torch import convert

MODELS = {
    "encoder": "sentence-transformers/all-MiniLM-L6-v2",
    "decoder": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
SETTINGS = {
    "`convert(model)`": convert,
    '`dtype="bfloat16"`': partial(convert, dtype="bfloat16"),
    "`bits=8`": partial(convert, bits=8),
    '`bits=8, mode="fast"`': partial(convert, bits=8, mode="fast"),
    "`bits=4`": partial(convert, bits=4),
    '`bits=4, mode="fast"`': partial(convert, bits=4, mode="fast"),
    "torch's dynamic `int8`": partial(quantize_dynamic, qconfig_spec={torch.nn.Linear}),
}
# English prose that every Python has: its reference on the data model.
TEXT = " ".join((topics["objects"] + topics["types"]).split())
ROUNDS, SCORED_TOKENS, PROMPT_TOKENS, NEW_TOKENS = 5, 384, 16, 4
REST_SECONDS = 0.01  # for the other's threads to stop spinning

Timer = Callable[[torch.nn.Module], float]


def _forward(tokens: torch.Tensor, repeats: int) -> Timer:
    def seconds(model: torch.nn.Module) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            model(tokens)
        return (time.perf_counter() - start) / repeats

    return seconds


def _token_by_token(tokens: torch.Tensor) -> Timer:
    def seconds(model: torch.nn.Module) -> float:
        cache = model(tokens[:, :PROMPT_TOKENS], logits_to_keep=1).past_key_values
        start = time.perf_counter()
        for at in range(PROMPT_TOKENS, PROMPT_TOKENS + NEW_TOKENS):
            model(tokens[:, at : at + 1], past_key_values=cache)
        return (time.perf_counter() - start) / NEW_TOKENS

    return seconds


def _paired(timer: Timer, ours: torch.nn.Module, plain: torch.nn.Module) -> str:
    def turn(model: torch.nn.Module) -> float:
        time.sleep(REST_SECONDS)
        return timer(model)

    times = take_turns({x: partial(turn, x) for x in (ours, plain)}, ROUNDS)
    ratio = speedup(times[plain], times[ours])
    return f"{ratio:.2f} ({statistics.median(times[ours]) * 1e3:.1f} ms)"


def _megabytes(model: torch.nn.Module) -> str:
    packed = {x.packed for x in model.modules() if hasattr(x, "packed")}
    torchs = [x.weight() for x in model.modules() if callable(getattr(x, "weight", None))]
    return f"{sum(x.nbytes for x in [*model.parameters(), *packed, *torchs]) / 1e6:.0f} MB"


def _table(name: str, threads: list[int]) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODELS[name])
    kind = transformers.AutoModel if name == "encoder" else transformers.AutoModelForCausalLM
    plain = kind.from_pretrained(MODELS[name], dtype=torch.float32).eval()
    tokens = tokenizer(TEXT, return_tensors="pt", truncation=True, max_length=2048).input_ids
    sentences = TEXT.split(". ")[:32]

    def embeddings(model: torch.nn.Module) -> torch.Tensor:
        alone = (tokenizer(x, return_tensors="pt") for x in sentences)
        return torch.cat([model(**x).last_hidden_state.mean(1) for x in alone])

    def quality(model: torch.nn.Module) -> str:
        if name == "encoder":
            return f"{torch.cosine_similarity(embeddings(model), reference).min():.5f}"
        scored = tokens[:, :SCORED_TOKENS]
        return f"{model(scored, labels=scored).loss.exp():.2f}"

    timers = {"a token": _token_by_token(tokens)}
    if name == "encoder":
        reference = embeddings(plain)
        timers = {"1x16": _forward(tokens[:, :16], 5), "16x128": _forward(tokens.view(16, 128), 1)}
    columns = [f"{x}, {count} thread{'s' * (count > 1)}" for x in timers for count in threads]
    measure = "Least cosine" if name == "encoder" else "Perplexity"
    print(f"\n| Setting | Weights | {measure} | {' | '.join(columns)} |")
    print("|---" * (3 + len(columns)) + "|")
    print(f"| torch's `float32` | {_megabytes(plain)} | {quality(plain)} |" + " 1 |" * len(columns))
    for label, change in SETTINGS.items():
        model = change(copy.deepcopy(plain))
        cells = [label, _megabytes(model), quality(model)]
        for timer in timers.values():
            for count in threads:
                torch.set_num_threads(count)
                cells.append(_paired(timer, model, plain))
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.models", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="encoder or decoder; by default both"
    )
    parser.add_argument("--threads", nargs="+", type=int, help="by default one and all")
    options = parser.parse_args()
    if unknown := set(options.names) - set(MODELS):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    with torch.inference_mode():
        for name in options.names or MODELS:
            _table(name, options.threads or sorted({1, torch.get_num_threads()}))


if __name__ == "__main__":
    main()
