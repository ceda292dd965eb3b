"""Families of products and searches, from which a probe draws its cases at random."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes  # noqa: F401 (lets numpy name bfloat16)
import numpy as np

import cachegemm
from cachegemm import _checks
from cachegemm._backends.cpu import _product, ffi
from cachegemm._base._packed import unwrap

Sizes: TypeAlias = tuple[int, int]  # the least and the greatest

POOL_BYTES = 64 << 20  # the largest operand or result
# The types of a, b and the result.
FLOATS = ("float32 float32 float32", "float64 float64 float64")
LAYERS = ((256, 256), (384, 1536), (768, 768), (3072, 768), (768, 3072), (2048, 2048))  # k by n


class Case(NamedTuple):
    name: str
    run: Callable[[], Any]
    plan: Callable[[], Hashable]  # all that the core reports of its plan, under the row in force
    tolerance: float = 0  # as a share of the largest result. Small integers make most cases exact.


@cache
def _pool(dtype: str, wide: bool = False) -> np.ndarray:
    """Operands are views of this, so that drawing a case costs no more than planning it."""
    limit = np.iinfo(dtype).max if wide else 2
    values = np.random.default_rng(0).integers(-limit, limit, 65_537, endpoint=True)
    values = values > 1 if dtype == "bool" else values.astype(dtype)
    return np.resize(values, POOL_BYTES // values.itemsize)


@cache
def _results() -> np.ndarray:
    return np.empty(POOL_BYTES, np.uint8)


def _size(rng: random.Random, sizes: Sizes) -> int:
    """Draw evenly on a log scale. Strides matter, so a third are multiples of a power of two."""
    low, high = sizes
    size = int(low * ((high + 1) / low) ** rng.random())
    if rng.random() < 1 / 3:
        size -= size % (1 << max(size.bit_length() - rng.choice([1, 2, 3]), 0))
    return max(size, low)


def _laid_out(line: np.ndarray, shape: tuple[int, ...], layout: str) -> np.ndarray:
    """See the start of `line` by rows (N), columns (T), members (F), or with gaps (S)."""
    count = math.prod(shape)
    if layout == "S":
        return line[: 2 * count : 2].reshape(shape)
    if layout == "T":
        return line[:count].reshape(*shape[:-2], shape[-1], shape[-2]).swapaxes(-1, -2)
    return line[:count].reshape(shape, order="F" if layout == "F" else "C")


@cache
def _packed(k: int, n: int, dtype: str) -> cachegemm.Packed:
    if not dtype.startswith("q"):
        return cachegemm.pack(_pool(dtype)[: k * n].reshape(k, n))
    integers, scale = _pool("int8")[: k * n].reshape(k, n), np.ones((k // 32, n))
    return cachegemm.pack(integers, scale=scale, bits=int(dtype[1:]), group=32)


def _reported_plan(problem: Any, threads: int) -> Hashable:
    report = _product._explain(problem, threads)
    report.cycles = 0  # an estimate, which does not say what runs
    return bytes(ffi.buffer(report))


@dataclass(frozen=True)
class Products:
    m: Sizes
    n: Sizes = (1, 1)
    k: Sizes = (1, 1)
    types: tuple[str, ...] = FLOATS
    members: Sizes | None = None
    layouts: tuple[str, str, str] = ("NNT", "NNT", "N")  # the choices for a, b and the result
    b: str = "plain"  # or "gram"; or "packed", which is one of LAYERS, and may be of type q4 or q8
    modes: tuple[str, ...] = ("standard",)
    wide: bool = False  # whether integers fill their type, so that a scan gains nothing
    threaded: bool = False
    most_work: float = 4e8  # multiply-adds

    def draw(self, rng: random.Random, threads: int) -> Case:
        threads = threads if self.threaded else 1
        while True:
            m, n, k = (_size(rng, x) for x in (self.m, self.n, self.k))
            k, n = rng.choice(LAYERS) if self.b == "packed" else (k, m if self.b == "gram" else n)
            stack = (_size(rng, self.members),) if self.members else ()
            types, mode = rng.choice(self.types).split(), rng.choice(self.modes)
            layouts = [rng.choice(x) for x in self.layouts]
            shapes = (*stack, m, k), (*stack, k, n), (*stack, m, n)
            sizes = (1 if x.startswith("q") else np.dtype(x).itemsize for x in types)
            needs = zip(shapes, sizes, layouts, strict=True)
            fits = all(math.prod(x) * y * (1 + (z == "S")) <= POOL_BYTES for x, y, z in needs)
            if fits and math.prod(shapes[2]) * k <= self.most_work:
                break
        a = _laid_out(_pool(types[0], self.wide), shapes[0], layouts[0])
        if self.b == "plain":  # from the pool's other end
            count = math.prod(shapes[1]) * (1 + (layouts[1] == "S"))
            b = _laid_out(_pool(types[1], self.wide)[-count:], shapes[1], layouts[1])
        else:
            b = a.T if self.b == "gram" else _packed(k, n, types[1])
            layouts[1] = f"({self.b})"
        out = _laid_out(_results().view(types[2]), shapes[2], layouts[2])
        problem = _checks.build(_checks.Call(a, unwrap(b), out, mode=mode))
        shape, named = "x".join(map(str, (*stack, m, n, k))), "/".join(dict.fromkeys(types))
        named = f"wide {named}" if self.wide else named
        return Case(
            f"{shape} {named} {''.join(layouts)} {mode} threads={threads}",
            partial(cachegemm.gemm, a, b, out, mode=mode, threads=threads),
            partial(_reported_plan, problem, threads),
            0.02 if mode == "fast" else 0,  # which may round a to bytes
        )


@dataclass(frozen=True)
class Contractions:
    """Products whose summed axes do not merge, so that runs can end where one of them does."""

    inner: Sizes

    def draw(self, rng: random.Random, threads: int) -> Case:
        m, n, outer, inner = (_size(rng, x) for x in ((64, 400), (64, 400), (2, 6), self.inner))
        pool = _pool("float32")
        a = _laid_out(pool, (outer, m, inner), "N")
        b = _laid_out(pool[len(pool) // 2 :], (inner, outer, n), "N")
        run = partial(cachegemm.einsum, "piq,qpj->ij", a, b, threads=1)
        return Case(f"piq,qpj->ij of {a.shape} and {b.shape}", run, tuple)


@cache
def _vectors(centre: float) -> np.ndarray:
    values = np.random.default_rng(0).standard_normal(POOL_BYTES // 4, np.float32)
    return values + np.float32(centre)


@dataclass(frozen=True)
class Searches:
    queries: Sizes
    points: Sizes
    width: Sizes = (8, 384)
    k: Sizes = (1, 20)
    centres: tuple[float, ...] = (0,)  # far from the origin, products tell few points apart
    stores: tuple[str, ...] = ("plain",)  # or "packed", or "int8"
    kept: tuple[float, ...] = (1,)  # shares of the points, which a mask keeps
    metric: str = "euclidean"
    threaded: bool = False

    def draw(self, rng: random.Random, threads: int) -> Case:
        threads = threads if self.threaded else 1
        while True:
            m, n, d, k = (_size(rng, x) for x in (self.queries, self.points, self.width, self.k))
            if (m + n) * d * 4 <= POOL_BYTES and m * n * (d + 8) <= 1e9 and k <= n:
                break
        centre = rng.choice(self.centres)
        vectors = _vectors(centre)[: (m + n) * d].reshape(-1, d)
        store, kept = rng.choice(self.stores), rng.choice(self.kept)
        if store == "int8":
            vectors = (30 * vectors).clip(-127, 127).astype(np.int8)
        points = cachegemm.pack(vectors[m:], trans_b=True) if store == "packed" else vectors[m:]
        where = np.random.default_rng(n).random(n) < kept if kept < 1 else None
        options = {"metric": self.metric, "where": where, "threads": threads}
        return Case(
            f"{k} nearest of {m} in {kept} of {store} {n}x{d} around {centre} threads={threads}",
            lambda: cachegemm.nearest(vectors[:m], points, k, **options)[1],
            tuple,
        )


Family: TypeAlias = Products | Contractions | Searches
