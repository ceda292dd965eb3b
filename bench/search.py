"""Searches for the scoreboard: ours, faiss's flat index, and numpy's products alone.

The metric is Euclidean. faiss builds its index off the clock, and we search the plain array.
"""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

import cachegemm

from .lab import WrongResultError, burst
from .layers import Call
from .products import random_array

BLOCK = 1024  # queries and points in each of numpy's products
SURELY_BLAS = 1000  # queries, from which faiss is not tried without its BLAS
SAMPLES = 2  # queries whose answers are checked
RIVALS_TOLERANCE = 1e-4  # of a distance: faiss subtracts sums in float32


@dataclass(frozen=True)
class Search:
    m: int
    n: int
    d: int
    k: int
    dtype: str = "float32"
    form = "search"

    @property
    def operations(self) -> int:
        return 2 * self.m * self.n * self.d

    @property
    def types(self) -> tuple[np.dtype, ...]:
        return (np.dtype(self.dtype),) * 3

    @property
    def nbytes(self) -> int:
        return (self.m + self.n) * self.d * self.types[0].itemsize

    @property
    def name(self) -> str:
        return f"{self.m}x{self.n}x{self.d} k={self.k}"

    def make_operands(self) -> list[np.ndarray]:
        """Return queries and points. The queries are new values, so that none equals a point."""
        queries = np.random.default_rng(1).uniform(-1, 1, (self.m, self.d)).astype(self.dtype)
        return [queries, random_array((self.n, self.d), self.types[0], 1)]

    def make_call(self, library: str, operands: list[np.ndarray]) -> Call:
        queries, points = operands
        if library == "numpy":
            return partial(_products_alone, _blocks(queries, points))
        if library == "faiss":
            return _faiss_call(queries, points, self.k)
        return partial(cachegemm.nearest, queries, points, self.k)

    def run_checked(self, library: str, operands: list[np.ndarray], call: Call) -> float:
        began = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - began
        is_right = _last_block_is_right if library == "numpy" else self._finds
        if result is None or not is_right(*operands, result):
            raise WrongResultError(f"{library} gave a wrong result for {self.name}")
        return seconds

    def _finds(self, queries: np.ndarray, points: np.ndarray, result) -> bool:
        for i in np.unique(np.linspace(0, self.m - 1, SAMPLES, dtype=int)):
            parts = (points[j : j + BLOCK] - queries[i] for j in range(0, self.n, BLOCK))
            squares = np.concatenate([np.einsum("ij,ij->i", x, x) for x in parts])
            if not np.allclose(squares[result[1][i]], np.sort(squares)[: self.k], RIVALS_TOLERANCE):
                return False
        return True


def _faiss_call(queries: np.ndarray, points: np.ndarray, k: int) -> Call:
    """Search with faiss's BLAS or without, whichever is faster. Its own choice can lose tenfold."""
    import faiss

    index = faiss.IndexFlatL2(points.shape[1])
    index.add(points)

    def search(threshold: int):
        faiss.cvar.distance_compute_blas_threshold = threshold
        return index.search(queries, k)

    with_blas, without = partial(search, 0), partial(search, queries.size + 1)
    if len(queries) >= SURELY_BLAS:
        return with_blas
    return min(with_blas, without, key=lambda call: min(burst(call, 0.02) for _ in range(2)))


def _blocks(queries: np.ndarray, points: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """List each product's arguments. All results share one buffer."""
    scores = np.empty(BLOCK * BLOCK, queries.dtype)
    left, right = ([x[i : i + BLOCK] for i in range(0, len(x), BLOCK)] for x in (queries, points))
    return [
        (a, b.T, scores[: len(a) * len(b)].reshape(len(a), len(b))) for a, b in product(left, right)
    ]


def _products_alone(blocks: list[tuple[np.ndarray, ...]]) -> np.ndarray:
    for arguments in blocks:
        last = np.matmul(*arguments)
    return last


def _last_block_is_right(queries: np.ndarray, points: np.ndarray, block: np.ndarray) -> bool:
    expected = points[-block.shape[1] :].astype(float) @ queries[-1]
    return np.allclose(block[-1], expected, atol=points.shape[1] * np.finfo(np.float32).eps)


SEARCHES = [
    *(Search(m, n, d, 10) for n, d in ((200_000, 384), (100_000, 128)) for m in (1, 32, 1000)),
    Search(100_000, 1000, 32, 1),
    *(Search(m, 100_000, d, k) for d, k in ((16, 10), (128, 500)) for m in (1, 32, 1000)),
]
