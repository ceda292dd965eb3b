"""Times torch programs under `cachegemm run` against plain `python`, without their imports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from .programs import measure_without_imports
from .records import Row

WORKLOADS = Path(__file__).with_name("torch_workloads.py")
ROUNDS, QUICK_ROUNDS = 9, 3

# Each workload's title, and how far rounding may move its figure.
PROGRAMS = {
    "encoder": ("MiniLM, 8 texts of 128 tokens", 1e-4),
    "encoder_training": ("a training step of MiniLM", 1e-3),
    "perceptron_training": ("training a 784-1024-1024-10 perceptron", 1e-4),
    "vit": ("ViT-Base, one image", 1e-4),
    "whisper": ("Whisper tiny, 30 s of sound", 1e-4),
    "decoder": ("GPT-2, token by token", 1e-4),
    "encoder_float16": ("MiniLM in `float16`", 2e-3),
    "encoder_bfloat16": ("MiniLM in `bfloat16`", 2e-2),
    "resnet": ("ResNet-50, one image", 1e-4),
    "lstm": ("an LSTM of two layers", 1e-4),
    "tiny_matrices": ("a loop over 4x4 matrices", 0),
}


def measure(names: Sequence[str], thread_counts: Sequence[int], quick: bool) -> Iterator[Row]:
    tolerances = {name: PROGRAMS[name][1] for name in names}
    rounds = QUICK_ROUNDS if quick else ROUNDS
    return measure_without_imports(WORKLOADS, tolerances, thread_counts, rounds)
