"""What an epilogue adds to a small call: `python -m bench.epilogue`."""

from __future__ import annotations

import statistics

import numpy as np

from cachegemm import gemm
from cachegemm.lab._timing import burst

from .layers import Call
from .report import table

ROUNDS, BURST_SECONDS = 41, 0.003


def _calls(a: np.ndarray, b: np.ndarray, alpha: object, bias: np.ndarray, name: str) -> list[Call]:
    return [lambda: gemm(a, b), lambda: gemm(a, b, alpha=alpha, bias=bias, activation=name)]


def main() -> None:
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(x, np.float32) / 8 for x in [(1, 64), (64, 64)])
    vector = random.standard_normal(64, np.float32)
    lines = []
    for name, alpha in ("a numpy scalar", np.float32(0.5)), ("a vector", vector):
        for activation in "relu", "gelu", "silu":
            plain, call = _calls(a, b, alpha, vector, activation)
            pairs = [[burst(x, BURST_SECONDS) * 1e6 for x in (plain, call)] for _ in range(ROUNDS)]
            figures = [x for x, _ in pairs], [y - x for x, y in pairs]
            lines.append([name, activation, *(f"{statistics.median(x):.2f}" for x in figures)])
    print(table(["`alpha`", "Activation", "Plain call, µs", "More, µs"], lines))


if __name__ == "__main__":
    main()
