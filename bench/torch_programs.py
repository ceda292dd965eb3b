"""Times torch programs under `cachegemm run` against plain `python`, without their imports."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from .programs import COMMAND, compare, environment
from .records import Row

WORKLOADS = Path(__file__).with_name("torch_workloads.py")
ROUNDS, QUICK_ROUNDS = 9, 3
SETTLING_SECONDS = 0.05  # in which OpenMP's idle threads stop spinning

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


def _run(process: subprocess.Popen[str], name: str) -> tuple[float, float]:
    time.sleep(SETTLING_SECONDS)
    print(name, file=process.stdin, flush=True)
    seconds, figure = map(float, process.stdout.readline().split())
    return seconds, figure


def measure(names: Sequence[str], thread_counts: Sequence[int], quick: bool) -> Iterator[Row]:
    """Each side is one process, which runs a program once before it is timed."""
    for threads in thread_counts:
        variables = environment(threads) | {"OPENBLAS_THREAD_TIMEOUT": "18"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with ExitStack() as stack:
            commands = ([sys.executable, *under, WORKLOADS] for under in ((), COMMAND))
            sides = [
                stack.enter_context(subprocess.Popen(x, env=variables, **pipes)) for x in commands
            ]
            for name in names:
                runs = [partial(_run, side, name) for side in sides]
                for run in runs:
                    run()
                rounds = QUICK_ROUNDS if quick else ROUNDS
                yield compare(name, threads, *runs, rounds, PROGRAMS[name][1])
