"""Measures the error of mode "fast": `python -m bench.accuracy` prints the table."""

from __future__ import annotations

import sys

import numpy as np

import cachegemm
from cachegemm._backends import cpu
from cachegemm._base._dtypes import Array

SIDE = 2048
# Values of the planner's threshold that give this side so many of Strassen's levels.
THRESHOLDS = {0: sys.maxsize, 2: SIDE // 2, 3: SIDE // 16}


def data(side: int, dtype: str = "float32") -> dict[str, tuple[Array, Array]]:
    """Return square operands, from harmless ones to those that a fast method can spoil."""
    rng, shape = np.random.default_rng(0), (2, side, side)

    def drawn(draw) -> Array:
        return draw(size=shape) + (1j * draw(size=shape) if np.dtype(dtype).kind == "c" else 0)

    (a, b), scales = drawn(rng.standard_normal), np.logspace(-3, 3, side)
    terms, kept = 2 ** rng.uniform(0, 12, side), rng.random(shape)
    block = np.arange(side) // (side * 3 // 10)
    diagonal = block[:, None] == block
    pairs = {
        "normal": (a, b),
        "uniform in [0, 1)": drawn(rng.random),
        "heavy-tailed (Laplace)": drawn(rng.laplace),
        "rows of `a` scaled from 1e-3 to 1e3": (a * scales[:, None], b),
        "the same, and columns of `b` too": (a * scales[:, None], b * scales),
        "terms scaled by up to 2¹² in `a`, and back in `b`": (a * terms, b / terms[:, None]),
        "`a` after a ReLU": (a * (a.real > 0), b),
        "both after a ReLU": (a * (a.real > 0), b * (b.real > 0)),
        "`a` is the identity": (np.eye(side), b),
        "block-diagonal": (a * diagonal, b * diagonal),
        "triangular": (np.triu(a), np.triu(b)),
        "sparse, 5% filled": (a * (kept[0] < 0.05), b * (kept[1] < 0.05)),
        "sparse, 80% filled": (a * (kept[0] < 0.8), b * (kept[1] < 0.8)),
    }
    return {name: (x.astype(dtype), y.astype(dtype)) for name, (x, y) in pairs.items()}


class Reference:
    """The product of single-precision operands, in double precision."""

    def __init__(self, a: Array, b: Array) -> None:
        a, b = (x.astype(np.result_type(x, np.float64)) for x in (a, b))
        self.exact, self.scale = a @ b, np.abs(a) @ np.abs(b) * 2.0**-24

    def worst(self, result: Array) -> float:
        """Return the largest error over abs(a) @ abs(b), in units of float32's roundoff."""
        error = np.abs(result - self.exact)
        with np.errstate(divide="ignore"):
            return float((error[error != 0] / self.scale[error != 0]).max(initial=0))


def main() -> None:
    print('| Data | `"standard"` | Winograd | and 2 levels | and 3 levels |\n' + "|---" * 5 + "|")
    for name, (a, b) in data(SIDE).items():
        reference = Reference(a, b)
        cells = [f"{reference.worst(cachegemm.gemm(a, b, mode='standard')):.1f}"]
        for levels, threshold in THRESHOLDS.items():
            with cpu.overridden(strassen_min=threshold, winograd_side=1):
                plan = cachegemm.plan(a, b, mode="fast")
                taken = plan.strassen_levels == levels and "winograd" in plan.kernel
                result = cachegemm.gemm(a, b, mode="fast")
            cells.append(f"{reference.worst(result):.1f}" if taken else "not taken")
        print("|", " | ".join([name, *cells]), "|")


if __name__ == "__main__":
    main()
