"""Checks a sample of a product's elements against plain sums, before the product is timed.

This file imports nothing of cachegemm, so that the benchmarks can use it beside any other build.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .._base._dtypes import Array

SIDE = 12  # rows and columns sampled: few enough to be cheap where k is a million
MEMBERS = 4  # members sampled along each axis of a stack
TERMS = 4096  # summed at a time, so that the wide copies stay in cache
_EPSILON = {"float16": 2.0**-10, "bfloat16": 2.0**-7}


class WrongResultError(RuntimeError):
    """A product that was about to be timed is not right."""


def _picks(size: int, count: int) -> Array:
    """Choose indices, always with the first and the last, since tiles go wrong at the edges."""
    if size <= count:
        return np.arange(size)
    inner = np.random.default_rng(size).choice(size - 2, count - 2, replace=False) + 1
    return np.concatenate([[0], inner, [size - 1]])


def _sample(x: Array, stack: tuple[int, ...]) -> Array:
    """Take the sampled rows of the sampled members."""
    x = np.broadcast_to(x, stack + x.shape[-2:])
    return x[np.ix_(*map(_picks, x.shape, [MEMBERS] * len(stack) + [SIDE]))]


def _elements(c: Array) -> Array:
    return _sample(c, c.shape[:-2])[..., _picks(c.shape[-1], SIDE)]


def _sums(rows: Array, columns: Array, convert: Callable[[Array], Array]) -> Array:
    """Multiply by numpy's own loops, with no BLAS."""
    parts = (
        [convert(x[..., start : start + TERMS]) for x in (rows, columns)]
        for start in range(0, max(rows.shape[-1], 1), TERMS)
    )
    return np.asarray(sum(np.einsum("...ik,...jk->...ij", *x) for x in parts))


def is_product(a: Array, b: Array, c: Array, start: Array | None = None) -> bool:
    """Say whether `c` is `a @ b`, or `start - a @ b`, at the sampled elements.

    Integers must be exact. Floats get the error bound for random data, in which the square root
    of k stands for k: the worst-case bound would pass anything where k is large.
    """
    stack, got = c.shape[:-2], _elements(c)
    lines = _sample(a, stack), _sample(b.swapaxes(-1, -2), stack)
    if c.dtype.kind in "biu":
        exact = _sums(*lines, lambda x: x.astype(np.int64))
        return np.array_equal(got, exact.astype(c.dtype))
    wide = np.complex128 if c.dtype.kind == "c" else np.float64
    expected = _sums(*lines, lambda x: x.astype(wide))
    magnitude = _sums(*lines, lambda x: np.abs(x.astype(wide)))
    if start is not None:
        before = _elements(start)
        expected, magnitude = before - expected, np.abs(before) + magnitude
    rounding = _EPSILON.get(c.dtype.name) or float(np.finfo(c.dtype).eps)
    summing = min(rounding, float(np.finfo(np.float32).eps)) * (math.sqrt(a.shape[-1]) + 4)
    underflow = 2.0**-24 if c.dtype == np.float16 else 0
    bound = summing * magnitude + rounding * np.abs(expected) + underflow
    return bool((np.abs(got.astype(wide) - expected) <= bound).all())


def check(name: str, a: Array, b: Array, c: Array, start: Array | None = None) -> None:
    if not is_product(a, b, c, start):
        raise WrongResultError(f"{name} gave a wrong result for shapes {a.shape} and {b.shape}")
