"""Searches for the scoreboard: ours, faiss's flat indexes, and numpy's products alone.

The metric is Euclidean, or counts bits. faiss builds its index and its selector off the clock. We
search the plain array, unless the case says "packed". numpy multiplies a float32 copy.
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
SURELY_BLAS = 256  # queries, from which faiss is not tried without its BLAS
SAMPLES = 2  # queries whose answers are checked
RIVALS_TOLERANCE = 1e-4  # of a distance: faiss subtracts sums in float32


@dataclass(frozen=True)
class Search:
    m: int
    n: int
    d: int
    k: int
    dtype: str = "float32"  # "uint8" holds packed bits, and then d counts those
    packed: bool = False
    kept: int = 100  # of a hundred points, by a random mask
    form = "search"

    @property
    def operations(self) -> int:
        return 2 * self.m * self.n * self.d

    @property
    def types(self) -> tuple[np.dtype, ...]:
        return (np.dtype(self.dtype),) * 3

    @property
    def nbytes(self) -> int:
        return (self.m + self.n) * self.width * self.types[0].itemsize

    @property
    def in_bits(self) -> bool:
        return self.dtype == "uint8"

    @property
    def width(self) -> int:
        return -(-self.d // 8) if self.in_bits else self.d

    @property
    def name(self) -> str:
        mask = f" in {self.kept}%" if self.kept < 100 else ""
        store = " bits" if self.in_bits else " packed" if self.packed else ""
        return f"{self.m}x{self.n}x{self.d}{store} k={self.k}{mask}"

    def make_operands(self) -> list[np.ndarray]:
        """Return queries, points and the mask. No query equals a point."""
        rng, dtype = np.random.default_rng(1), self.types[0]
        where = rng.random(self.n) < self.kept / 100
        if dtype.kind == "f":
            queries = rng.uniform(-1, 1, (self.m, self.d)).astype(dtype)
            return [queries, random_array((self.n, self.d), dtype, 1), where]
        values = rng.integers(256, size=(self.m + self.n, self.width), dtype=np.uint8).view(dtype)
        return [values[: self.m], values[self.m :], where]

    def make_call(self, library: str, operands: list[np.ndarray]) -> Call:
        queries, points, where = operands
        if library == "numpy":
            floats = (x.astype(np.float32, copy=False) for x in (queries, points))
            return partial(_products_alone, _blocks(*floats))
        if library == "faiss":
            return self._faiss_call(queries, points, where)
        options = {"metric": "bit_hamming"} if self.in_bits else {}
        options |= {"where": where} if self.kept < 100 else {}
        store = cachegemm.pack(points, trans_b=True) if self.packed else points
        return partial(cachegemm.nearest, queries, store, self.k, **options)

    def run_checked(self, library: str, operands: list[np.ndarray], call: Call) -> float:
        began = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - began
        is_right = _last_block_is_right if library == "numpy" else self._finds
        if result is None or not is_right(*operands, result):
            raise WrongResultError(f"{library} gave a wrong result for {self.name}")
        return seconds

    def _finds(self, queries: np.ndarray, points: np.ndarray, where: np.ndarray, result) -> bool:
        for i in np.unique(np.linspace(0, self.m - 1, SAMPLES, dtype=int)):
            parts = (
                self._scores(queries[i], points[j : j + BLOCK]) for j in range(0, self.n, BLOCK)
            )
            scores = np.where(where, np.concatenate([*parts]), np.inf)
            if not np.allclose(scores[result[1][i]], np.sort(scores)[: self.k], RIVALS_TOLERANCE):
                return False
        return True

    def _scores(self, query: np.ndarray, points: np.ndarray) -> np.ndarray:
        if self.in_bits:
            return np.unpackbits(points ^ query, axis=1).sum(axis=1)
        differences = np.subtract(points, query, dtype=np.float32)
        return np.einsum("ij,ij->i", differences, differences)

    def _faiss_call(self, queries: np.ndarray, points: np.ndarray, where: np.ndarray) -> Call:
        """Search with faiss's BLAS or without, whichever is faster. Its choice can lose tenfold.

        For fewer queries than threads, one thread may be twice as fast as all, and is tried too.
        """
        import faiss

        index = (faiss.IndexBinaryFlat if self.in_bits else faiss.IndexFlatL2)(self.d)
        index.add(points)
        if self.in_bits:
            return partial(index.search, queries, self.k)
        selector = faiss.IDSelectorBitmap(np.packbits(where, bitorder="little"))
        options = {"params": faiss.SearchParameters(sel=selector)} if self.kept < 100 else {}

        most = faiss.omp_get_max_threads()

        def search(threshold: int, threads: int):
            faiss.cvar.distance_compute_blas_threshold = threshold
            faiss.omp_set_num_threads(threads)
            found = index.search(queries, self.k, **options)
            faiss.omp_set_num_threads(most)
            return found

        if len(queries) >= SURELY_BLAS:
            return partial(search, 0, most)
        ways = product((0, queries.size + 1), {1, most} if len(queries) < most else {most})
        calls = [partial(search, *way) for way in ways]
        return min(calls, key=lambda call: min(burst(call, 0.02) for _ in range(2)))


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


def _last_block_is_right(queries: np.ndarray, points: np.ndarray, _, block: np.ndarray) -> bool:
    last, query = points[-block.shape[1] :].astype(float), queries[-1].astype(float)
    bound = len(query) * np.finfo(np.float32).eps * (abs(last) @ abs(query))
    return bool((abs(block[-1] - last @ query) <= bound).all())


LARGE, MEDIUM = (200_000, 384), (100_000, 128)
SEARCHES = [
    *(Search(m, *store, 10) for store in (LARGE, MEDIUM) for m in (1, 32, 256)),
    Search(100_000, 1000, 32, 1),
    *(Search(m, 100_000, d, k) for d, k in ((16, 10), (128, 500)) for m in (1, 32, 256)),
]
MANY_QUERIES = [
    *(Search(256, *store, k) for store in (LARGE, MEDIUM) for k in (10, 100)),
    Search(256, *LARGE, 100, "int8"),
    Search(1000, *MEDIUM, 10, "int8"),
    Search(1000, *LARGE, 10),
    Search(10_000, *MEDIUM, 10),
]
ONE_QUERY = [Search(1, *LARGE, k, packed=True) for k in (1, 10, 100)]
SHORT_VECTORS = [Search(100_000, 256, d, 1) for d in (2, 3, 8, 16)]
MASKS_AND_BITS = [
    *(Search(m, *LARGE, 10, kept=kept) for kept in (1, 50, 99) for m in (1, 8)),
    *(Search(m, *LARGE, 10, "uint8") for m in (1, 16, 512)),
]
