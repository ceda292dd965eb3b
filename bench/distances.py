"""Distances for the scoreboard: our `cdist` and `pdist`, and scipy's.

Both allocate their result. scipy has no metrics for packed bits, so it gets those as bools.
"""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import partial

import numpy as np

import cachegemm

from .lab import WrongResultError
from .layers import Call

METRICS = ("euclidean", "sqeuclidean", "cityblock", "chebyshev")
METRICS += ("cosine", "correlation", "hamming", "jaccard")
BIT_METRICS = ("bit_hamming", "bit_jaccard")
CATEGORIES = 4  # the values that "hamming" compares


@dataclass(frozen=True)
class Distances:
    function: str
    metric: str
    m: int  # points in a set
    d: int
    form = "distances"

    @property
    def dtype(self) -> str:
        return "bool" if self.metric in ("jaccard", *BIT_METRICS) else "float64"

    @property
    def operations(self) -> int:
        return self.m * self.m * self.d * (2 if self.function == "cdist" else 1)

    @property
    def types(self) -> tuple[np.dtype, ...]:
        return (np.dtype(self.dtype),) * 3

    @property
    def nbytes(self) -> int:
        return self.operations // self.d * 4  # of the result

    @property
    def name(self) -> str:
        return f"{self.function} {self.metric} {self.m}x{self.d}"

    def make_operands(self) -> list[np.ndarray]:
        shape = (2 if self.function == "cdist" else 1, self.m, self.d)
        values = np.random.default_rng(1).random(shape)
        if self.dtype == "bool":
            return list(values < 0.3)
        return list(np.floor(CATEGORIES * values) if self.metric == "hamming" else values)

    def make_call(self, library: str, operands: list[np.ndarray]) -> Call:
        if library == "scipy":
            from scipy.spatial import distance

            function = getattr(distance, self.function)
            return partial(function, *operands, self.metric.removeprefix("bit_"))
        if self.metric in BIT_METRICS:
            operands = [np.packbits(x, axis=1) for x in operands]
        return partial(getattr(cachegemm, self.function), *operands, self.metric)

    def run_checked(self, library: str, operands: list[np.ndarray], call: Call) -> float:
        from scipy.spatial import distance

        began = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - began
        pair = getattr(distance, self.metric.removeprefix("bit_"))
        unit = self.d if self.metric == "bit_hamming" and library != "scipy" else 1
        x, y, skipped = operands[0], operands[-1], self.function == "pdist"
        ends = (x[0], y[skipped:][0]), (x[-1 - skipped], y[-1])
        wanted = [unit * pair(*points) for points in ends]
        if result is None or not np.allclose(result.flat[[0, -1]], wanted, 1e-12, 1e-12):
            raise WrongResultError(f"{library} gave a wrong result for {self.name}")
        return seconds


_WIDTHS = {3: "cdist", 16: "pdist", 100: "cdist", 512: "pdist"}
OF_VALUES = [
    Distances(function, metric, 3000, d) for metric in METRICS for d, function in _WIDTHS.items()
]
OF_BITS = [Distances("pdist", metric, 3000, 256) for metric in BIT_METRICS]
