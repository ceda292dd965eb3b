"""Real models before and after `cachegemm.torch.convert`: `python -m bench.models [TABLE ...]`.

It downloads them from Hugging Face. Each setting alternates with torch's `float32` in one process.
"""

from __future__ import annotations

import argparse
import copy
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import torch
import transformers
from torch.ao.quantization import quantize_dynamic

from cachegemm.lab._timing import speedup, take_turns
from cachegemm.torch import convert, save

ENCODER, ONNX_ENCODER = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
DECODER, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
# English prose that every Python has: its reference on the data model.
TEXT = " ".join((topics["objects"] + topics["types"]).split())
ROUNDS, SCORED_TOKENS, PASSAGE_TOKENS, PROMPT_TOKENS, NEW_TOKENS = 5, 2048, 512, 16, 4
REST_SECONDS = 0.01  # for the other's threads to stop spinning

Model = Callable[..., object]
Timer = Callable[[Model], float]


def _pretrained(kind: type, name: str) -> tuple[torch.nn.Module, torch.Tensor]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(TEXT, return_tensors="pt", truncation=True, max_length=SCORED_TOKENS)
    return kind.from_pretrained(name, dtype=torch.float32).eval(), tokens.input_ids


def _settings(plain: torch.nn.Module) -> Iterator[tuple[str, torch.nn.Module]]:
    yield "`convert(model)`", convert(copy.deepcopy(plain))
    yield '`dtype="bfloat16"`', convert(copy.deepcopy(plain), dtype="bfloat16")
    for bits in 8, 4:
        model = convert(copy.deepcopy(plain), bits=bits)
        yield f"`bits={bits}`", model
        yield f'`bits={bits}, mode="fast"`', convert(model, bits=bits, mode="fast")
    yield "torch's `bfloat16`", copy.deepcopy(plain).bfloat16()
    yield "torch's dynamic `int8`", quantize_dynamic(plain, {torch.nn.Linear})


class _OnnxEncoder:
    """Runs an exported encoder in ONNX Runtime, on as many threads as torch has."""

    def __init__(self, file: str) -> None:
        from huggingface_hub import hf_hub_download

        self.path, self.sessions = Path(hf_hub_download(ONNX_ENCODER, f"onnx/{file}")), {}

    def __call__(self, tokens: torch.Tensor) -> list[torch.Tensor]:
        import onnxruntime

        threads = torch.get_num_threads()
        if threads not in self.sessions:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            options.add_session_config_entry("session.force_spinning_stop", "1")  # between calls
            self.sessions[threads] = onnxruntime.InferenceSession(self.path, options)
        ids = tokens.numpy()
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        return [torch.from_numpy(x) for x in self.sessions[threads].run(None, inputs)]


def _forward(tokens: torch.Tensor, repeats: int, **options: object) -> Timer:
    def seconds(model: Model) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            model(tokens, **options)
        return (time.perf_counter() - start) / repeats

    return seconds


def _token_by_token(tokens: torch.Tensor) -> Timer:
    def seconds(model: Model) -> float:
        cache = model(tokens[:, :PROMPT_TOKENS], logits_to_keep=1).past_key_values
        start = time.perf_counter()
        for at in range(PROMPT_TOKENS, PROMPT_TOKENS + NEW_TOKENS):
            model(tokens[:, at : at + 1], past_key_values=cache)
        return (time.perf_counter() - start) / NEW_TOKENS

    return seconds


def _paired(timer: Timer, ours: Model, plain: Model) -> str:
    def turn(model: Model) -> float:
        time.sleep(REST_SECONDS)
        return timer(model)

    times = take_turns({x: partial(turn, x) for x in (ours, plain)}, ROUNDS)
    ratio = speedup(times[plain], times[ours])
    return f"{ratio:.2f} ({statistics.median(times[ours]) * 1e3:.1f} ms)"


def _megabytes(model: Model) -> str:
    if isinstance(model, _OnnxEncoder):
        return f"{model.path.stat().st_size / 1e6:.0f} MB"
    packed = {x.packed for x in model.modules() if hasattr(x, "packed")}
    torchs = [x.weight() for x in model.modules() if callable(getattr(x, "weight", None))]
    return f"{sum(x.nbytes for x in [*model.parameters(), *packed, *torchs]) / 1e6:.0f} MB"


def _print_row(*cells: str, is_header: bool = False) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
    if is_header:
        print("|---" * len(cells) + "|")


def _speeds(
    plain: Model,
    settings: Iterator[tuple[str, Model]],
    timers: dict[str, tuple[Timer, int]],
    measures: dict[str, Callable[[Model], str]],
) -> None:
    _print_row("Setting", *measures, *timers, is_header=True)
    _print_row("torch's `float32`", *(x(plain) for x in measures.values()), *["1"] * len(timers))
    for label, model in settings:
        cells = [x(model) for x in measures.values()]
        for timer, threads in timers.values():
            torch.set_num_threads(threads)
            cells.append(_paired(timer, model, plain))
        _print_row(label, *cells)


def _on_threads(name: str, timer: Timer, counts: list[int]) -> dict[str, tuple[Timer, int]]:
    return {f"{name}, {count} thread{'s' * (count > 1)}": (timer, count) for count in counts}


def encoder(threads: list[int]) -> None:
    plain, tokens = _pretrained(transformers.AutoModel, ENCODER)
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
    sentences = [tokenizer(x, return_tensors="pt").input_ids for x in TEXT.split(". ")[:32]]

    def embeddings(model: Model) -> torch.Tensor:
        return torch.cat([model(x)[0].float().mean(1) for x in sentences])

    def least_cosine(model: Model) -> str:
        return f"{torch.cosine_similarity(embeddings(model), reference).min():.5f}"

    def settings() -> Iterator[tuple[str, Model]]:
        yield from _settings(plain)
        yield "ONNX Runtime's `float32`", _OnnxEncoder("model.onnx")
        yield "ONNX Runtime's dynamic `int8`", _OnnxEncoder("model_quantized.onnx")

    reference = embeddings(plain)
    timers = _on_threads("1x16", _forward(tokens[:, :16], 5), threads)
    timers |= _on_threads("4x128", _forward(tokens[:, :512].view(4, 128), 1), threads[-1:])
    _speeds(plain, settings(), timers, {"Weights": _megabytes, "Least cosine": least_cosine})


def decoder(threads: list[int]) -> None:
    plain, tokens = _pretrained(transformers.AutoModelForCausalLM, DECODER)
    timers = _on_threads("a token", _token_by_token(tokens), threads)
    timers |= _on_threads("64 tokens", _forward(tokens[:, :64], 1, logits_to_keep=1), threads[-1:])
    _speeds(plain, _settings(plain), timers, {"Weights": _megabytes})


def _as_q4_0(plain: torch.nn.Module) -> torch.nn.Module:
    """Round the weights as llama.cpp does for a Q4_0 file, with a head of Q8_0."""
    import gguf

    model = copy.deepcopy(plain)
    for layer in model.modules():
        is_linear = isinstance(layer, torch.nn.Linear)
        if is_linear or isinstance(layer, transformers.Conv1D):
            rows = layer.weight if is_linear else layer.weight.T
            kind = gguf.GGMLQuantizationType["Q8_0" if layer is model.lm_head else "Q4_0"]
            rounded = gguf.dequantize(gguf.quantize(rows.detach().numpy(), kind), kind)
            rows.copy_(torch.from_numpy(rounded))
    return model


def perplexity(_: list[int]) -> None:
    def of(model: Model) -> float:
        return float(torch.stack([model(x, labels=x).loss for x in passages]).mean().exp())

    changes = {
        "`bits=8`": partial(convert, bits=8),
        '`bits=8, mode="fast"`': partial(convert, bits=8, mode="fast"),
        "`bits=4`": partial(convert, bits=4),
        '`bits=4, mode="fast"`': partial(convert, bits=4, mode="fast"),
        "`bits=4, group=16`": partial(convert, bits=4, group=16),
        "llama.cpp's Q4_0": _as_q4_0,
    }
    _print_row("Model", "`float32`", *changes, is_header=True)
    for name in DECODER, GPT2:
        plain, tokens = _pretrained(transformers.AutoModelForCausalLM, name)
        passages = tokens.split(PASSAGE_TOKENS, 1)
        before = of(plain)
        ratios = (of(change(copy.deepcopy(plain))) / before for change in changes.values())
        _print_row(name.partition("/")[2], f"{before:.2f}", *(f"{x:.3f}" for x in ratios))


_LOADING = """
import sys, psutil, safetensors.torch, torch, transformers, cachegemm.torch
config = transformers.AutoConfig.from_pretrained(sys.argv[1])
kind = transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
before = psutil.Process().memory_info().rss
with torch.device("meta"):
    model = kind(config)
cachegemm.torch.load(model, sys.argv[2])
print(psutil.Process().memory_info().rss - before)
"""


def memory(_: list[int]) -> None:
    plain = _pretrained(transformers.AutoModelForCausalLM, DECODER)[0]
    _print_row("Setting", "File", "Memory after `load`", is_header=True)
    for bits in 8, 4:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.safetensors")
            save(convert(copy.deepcopy(plain), bits=bits), path)
            used = int(subprocess.check_output([sys.executable, "-c", _LOADING, DECODER, path]))
            _print_row(
                f"`bits={bits}`", *(f"{x / 1e6:.0f} MB" for x in (path.stat().st_size, used))
            )


TABLES = {table.__name__: table for table in (encoder, decoder, perplexity, memory)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.models", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="TABLE", help=f"{', '.join(TABLES)}; by default all"
    )
    parser.add_argument("--threads", nargs="+", type=int, help="by default one and all")
    options = parser.parse_args()
    if unknown := set(options.names) - set(TABLES):
        parser.error(f"no such table: {', '.join(sorted(unknown))}")
    threads = options.threads or sorted({1, torch.get_num_threads()})
    with torch.inference_mode():
        for name in options.names or TABLES:
            print()
            TABLES[name](threads)


if __name__ == "__main__":
    main()
