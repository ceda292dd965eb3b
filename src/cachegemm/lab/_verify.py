"""Checks a sample of a product's elements against plain sums, before the product is timed.

This file imports nothing of cachegemm, so that the benchmarks can use it beside any other build.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .._base._dtypes import Array

SIDE = 12  # rows and columns sampled: few enough to be cheap where k is a million
MEMBERS = 4  # members sampled along each axis of a stack
_EPSILON = {"float16": 2.0**-10, "bfloat16": 2.0**-7}


class WrongResultError(RuntimeError):
    """A product that was about to be timed is not right."""


def _picks(size: int, count: int) -> Array:
    """Choose indices, always with the first and the last, since tiles go wrong at the edges."""
    if size <= count:
        return np.arange(size)
    inner = np.random.default_rng(size).choice(size - 2, count - 2, replace=False) + 1
    return np.concatenate([[0], inner, [size - 1]])


def _sample(x: Array, stack: tuple[int, ...], axes: tuple[int, ...]) -> Array:
    """Take the sampled members, and the sampled positions along `axes` of each matrix."""
    x = np.broadcast_to(x, stack + x.shape[-2:])
    counts = [MEMBERS] * len(stack) + [SIDE if axis in axes else x.shape[axis] for axis in (-2, -1)]
    return x[np.ix_(*map(_picks, x.shape, counts))]


def _sums(a: Array, b: Array) -> Array:
    sums: Array = np.einsum("...ik,...kj->...ij", a, b)  # numpy's own loops: no BLAS
    return sums


def is_product(a: Array, b: Array, c: Array, start: Array | None = None) -> bool:
    """Say whether `c` is `a @ b`, or `start - a @ b`, at the sampled elements.

    Integers must be exact. Floats get the error bound for random data, in which the square root
    of k stands for k: the worst-case bound would pass anything where k is large.
    """
    stack = c.shape[:-2]
    left, right, got = (
        _sample(a, stack, (-2,)),
        _sample(b, stack, (-1,)),
        _sample(c, stack, (-2, -1)),
    )
    if c.dtype.kind in "biu":
        exact = _sums(left.astype(np.int64), right.astype(np.int64))
        return np.array_equal(got, exact.astype(c.dtype))
    wide = np.complex128 if c.dtype.kind == "c" else np.float64
    left, right = left.astype(wide), right.astype(wide)
    expected, magnitude = _sums(left, right), _sums(np.abs(left), np.abs(right))
    if start is not None:
        before = _sample(start, stack, (-2, -1))
        expected, magnitude = before - expected, np.abs(before) + magnitude
    rounding = _EPSILON.get(c.dtype.name) or float(np.finfo(c.dtype).eps)
    summing = min(rounding, float(np.finfo(np.float32).eps)) * (math.sqrt(a.shape[-1]) + 4)
    underflow = 2.0**-24 if c.dtype == np.float16 else 0
    bound = summing * magnitude + rounding * np.abs(expected) + underflow
    return bool((np.abs(got.astype(wide) - expected) <= bound).all())


def check(name: str, a: Array, b: Array, c: Array, start: Array | None = None) -> None:
    if not is_product(a, b, c, start):
        raise WrongResultError(f"{name} gave a wrong result for shapes {a.shape} and {b.shape}")
