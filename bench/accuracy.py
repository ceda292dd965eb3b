"""Measures the error of each Strassen level: `python -m bench.accuracy` prints the table."""

from __future__ import annotations

import numpy as np

import cachegemm
from cachegemm._backends import cpu
from cachegemm._base._dtypes import Array

SIDE = 1024
# Values of the planner's threshold that give this side so many levels.
THRESHOLDS = {0: SIDE, 2: SIDE // 2, 3: SIDE // 4}


def data() -> dict[str, tuple[Array, Array]]:
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, SIDE, SIDE), np.float32)
    scales = np.logspace(-3, 3, SIDE, dtype=np.float32)
    return {
        "normal": (a, b),
        "uniform in [0, 1)": tuple(rng.random((2, SIDE, SIDE), np.float32)),
        "normal, rows of `a` scaled from 1e-3 to 1e3": (a * scales[:, None], b),
        "the same, and columns of `b` too": (a * scales[:, None], b * scales),
    }


def errors(a: Array, b: Array, levels: int) -> str:
    """Return the normwise and the componentwise error, in units of float32's roundoff."""
    with cpu.overridden(strassen_min=THRESHOLDS[levels]):
        if cachegemm.plan(a, b, mode="fast").strassen_levels != levels:
            raise SystemExit(f"the planner did not choose {levels} levels")
        result = cachegemm.gemm(a, b, mode="fast")
    a, b = a.astype(np.float64), b.astype(np.float64)
    exact = a @ b
    error = np.abs(result - exact) / 2.0**-24
    normwise = np.linalg.norm(error) / np.linalg.norm(exact)
    return f"{normwise:.1f} / {(error / (np.abs(a) @ np.abs(b))).max():.3g}"


def main() -> None:
    print('| Data | `"standard"` | 2 levels | 3 levels |\n' + "| --- " * 4 + "|")
    for name, (a, b) in data().items():
        print("|", " | ".join([name, *(errors(a, b, levels) for levels in THRESHOLDS)]), "|")


if __name__ == "__main__":
    main()
