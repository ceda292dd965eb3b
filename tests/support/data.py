"""Element types, and test data whose right product is known exactly."""

import math

import numpy as np
import pytest
from ml_dtypes import bfloat16


def _dtypes(*names):
    return [np.dtype(name) for name in names]


BOOL = np.dtype(bool)
INTEGERS = _dtypes(*(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")))
HALVES = _dtypes("float16", bfloat16)
FLOATS = _dtypes("float32", "float64")
COMPLEXES = _dtypes("complex64", "complex128")
INEXACT = HALVES + FLOATS + COMPLEXES
ALL_TYPES = [BOOL, *INTEGERS, *INEXACT]


def each(argument, dtypes, *, on_opencl=None):
    """Parametrise over types. Those not named in `on_opencl` need `--thorough` to run there."""

    def case(dtype):
        cheap = on_opencl is None or dtype.name in on_opencl
        return pytest.param(dtype, id=dtype.name, marks=() if cheap else pytest.mark.thorough)

    return pytest.mark.parametrize(argument, [case(np.dtype(dtype)) for dtype in dtypes])


def small(shape, dtype="float32", seed=0):
    """Return whole numbers so small that every partial sum of a product is exact."""
    dtype = np.dtype(dtype)
    rng = np.random.default_rng([seed, *np.atleast_1d(shape).astype(int)])
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.15)
    values = rng.integers(0 if dtype.kind == "u" else -3, 4, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.integers(-3, 4, shape)
    return np.asarray(values).astype(dtype)


def operands(m, n, k, dtype="float32"):
    return small((m, k), dtype, 1), small((k, n), dtype, 2)


def full_range(shape, dtype, seed=0):
    """Return integers from all of a type's range, with many at its two ends."""
    rng, limits = np.random.default_rng(seed), np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    draw = rng.random(shape)
    values[draw < 0.15], values[draw > 0.85] = limits.min, limits.max
    return values


def normal(shape, dtype="float32", seed=0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return values.astype(dtype)


def _hashes(shape, seed):
    """SplitMix64 of each element's index: unlike numpy's generators, fixed for ever."""
    u = np.uint64
    x = (np.arange(1, math.prod(shape) + 1, dtype=u) + u(seed << 32)) * u(0x9E3779B97F4A7C15)
    x = (x ^ (x >> u(30))) * u(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> u(27))) * u(0x94D049BB133111EB)
    return (x ^ (x >> u(31))).reshape(shape)


# Each type's significant bits, and the exponent of its smallest denormal.
_FORMATS = {
    "float16": (11, -24),
    "bfloat16": (8, -133),
    "float32": (24, -149),
    "float64": (53, -1074),
}


def mixed(shape, dtype, seed=0, *, tiny=False):
    """Return floats of widely mixed magnitudes, some denormal, the same on every machine.

    With `tiny`, all are denormal or nearly so. No value is rounded on its way to `dtype`.
    """
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        parts = mixed((*shape, 2), np.finfo(dtype).dtype, seed, tiny=tiny)
        return parts.view(dtype)[..., 0]
    bits, lowest = _FORMATS[dtype.name]
    digits = (_hashes(shape, 2 * seed) >> np.uint64(64 - bits)).astype(np.float64)
    choices = (_hashes(shape, 2 * seed + 1) >> np.uint64(32)).astype(np.int64)
    spread = 8 if dtype.name == "float16" else 24
    exponent = (choices >> 8) % spread - (spread - 3) - bits
    exponent = np.where(tiny | (choices % 16 == 0), lowest + (choices >> 8) % 3, exponent)
    sign = np.where(choices & 16, -1.0, 1.0)
    return np.ldexp(sign * digits, exponent.astype(np.int32)).astype(dtype)


def widened(x):
    x = np.asarray(x)
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def exact(a, b):
    """Return the product of operands from `small`, in a type that holds it exactly."""
    return np.matmul(widened(a), widened(b))


def wrapped(a, b):
    """Return the product of any integers modulo 2**64, as uint64."""
    return np.matmul(a.astype(np.uint64), b.astype(np.uint64))


def rounded(values, dtype):
    """Convert as gemm must: floats round once, integers wrap, and bool means non-zero."""
    values, dtype = np.asarray(values), np.dtype(dtype)
    with np.errstate(all="ignore"):
        if dtype.kind in "iu" and values.dtype.kind == "f":
            return values.astype(np.int64).astype(dtype)
        if dtype.name == "bfloat16" and values.dtype == np.float64:
            # ml_dtypes goes through float32. Rounding that step to odd makes it harmless.
            near = values.astype(np.float32)
            bits = near.view(np.uint32) - (np.abs(near) > np.abs(values))
            values = np.asarray(bits | (near != values), np.uint32).view(np.float32)
        return values.astype(dtype)


def assert_equal(result, expected, note=""):
    """Assert that `result` has the shape of `expected`, and its values in the result's type."""
    result = np.asarray(result)
    expected = rounded(expected, result.dtype.newbyteorder("="))
    assert result.shape == expected.shape, note
    if result.dtype.name == "bfloat16":
        result, expected = widened(result), widened(expected)
    if not np.array_equal(result, expected):
        np.testing.assert_array_equal(result, expected, err_msg=str(note))


def assert_same_bits(result, expected, note=""):
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape), note
    if result.tobytes() != expected.tobytes():
        np.testing.assert_array_equal(widened(result), widened(expected), err_msg=str(note))
        raise AssertionError(f"the signs of zeros or NaN payloads differ {note}")


def unit_roundoff(dtype):
    dtype = np.dtype(dtype)
    return 2.0 ** -_FORMATS[np.finfo(dtype).dtype.name if dtype.kind == "c" else dtype.name][0]


def assert_within_bound(result, a, b, sum_type):
    """Assert the componentwise bound of a product summed in `sum_type` and rounded once."""
    precise = np.clongdouble if result.dtype.kind == "c" else np.longdouble
    a, b = widened(a), widened(b)
    true = a.astype(precise) @ b.astype(precise)
    k = a.shape[-1]
    terms = math.sqrt(2) * (k + 2) if result.dtype.kind == "c" else k
    roundoff = unit_roundoff(sum_type) + float(np.finfo(np.longdouble).eps)
    bound = terms * roundoff / (1 - terms * roundoff) * (np.abs(a) @ np.abs(b))
    if result.dtype != sum_type:
        underflow = 2.0**-25 if result.dtype == np.float16 else 0
        bound = bound + unit_roundoff(result.dtype) * (np.abs(true) + bound) + underflow
    assert (np.abs(widened(result) - true) <= bound).all()
