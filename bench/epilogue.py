"""What an epilogue adds to a small call: `python -m bench.epilogue`."""

from __future__ import annotations

import statistics
from functools import partial

import numpy as np

from cachegemm import gemm
from cachegemm.lab._timing import burst, take_turns

from .layers import Call
from .report import table

ROUNDS, BURST_SECONDS = 40, 0.003


def _calls(a: np.ndarray, b: np.ndarray, alpha: object, bias: np.ndarray, name: str) -> list[Call]:
    return [lambda: gemm(a, b), lambda: gemm(a, b, alpha=alpha, bias=bias, activation=name)]


def main() -> None:
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(x, np.float32) / 8 for x in [(1, 64), (64, 64)])
    vector = random.standard_normal(64, np.float32)
    lines = []
    for name, alpha in ("a numpy scalar", np.float32(0.5)), ("a vector", vector):
        for activation in "relu", "gelu", "silu":
            calls = _calls(a, b, alpha, vector, activation)
            timers = {x: partial(burst, x, BURST_SECONDS) for x in calls}
            plain, full = take_turns(timers, ROUNDS).values()
            figures = plain, np.subtract(full, plain)
            lines.append(
                [name, activation, *(f"{statistics.median(x) * 1e6:.2f}" for x in figures)]
            )
    print(table(["`alpha`", "Activation", "Plain call, µs", "More, µs"], lines))


if __name__ == "__main__":
    main()
