"""Python, its shortcut and the C library accept the same calls, and give the same bits."""

import itertools

import numpy as np
import pytest
from support.data import ALL_TYPES, assert_same_bits, small

import cachegemm
from cachegemm._base import _options

from .calling import lib, matrix, options

LARGEST = float(np.finfo("float32").max)
# The least that rounds to infinity in float32.
TOO_LARGE = 2.0**128 - 2.0**103
VALUES = [0, 1, -1, 3, 0.5, -0.0, 2**31 + 256, -(2.0**62), 2.0**63, 1e-60, 1 + 0j, 2 - 1j]
VALUES += [LARGEST, np.nextafter(TOO_LARGE, 0), TOO_LARGE, 1e300j, np.inf, np.nan]


def outcome(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except (TypeError, ValueError):
        return None


def is_accepted(result, in_python, in_c, shape=(2, 3, 4)):
    """Make one call in the three ways, and check that they agree."""
    a, b = small((*shape[:-1], 5), bool, 1), small((5, shape[-1]), bool, 2)
    start = small(shape, result, 3)
    out, note = start.copy(), (result, in_python)
    status = lib.cachegemm_gemm(matrix(a), matrix(b), matrix(out), options(**in_c, stack=shape[0]))
    for function in cachegemm.gemm, cachegemm.gemm.__wrapped__:
        expected = outcome(function, a, b, start.copy(), **in_python)
        assert (status == lib.CACHEGEMM_OK) == (expected is not None), note
        assert_same_bits(out, start if expected is None else expected, note)
    return status == lib.CACHEGEMM_OK


@pytest.mark.parametrize("role", ["alpha", "beta"])
def test_scalars(role):
    verdicts = {
        (result.name, value): is_accepted(result, {role: value}, {role: (value.real, value.imag)})
        for result, value in itertools.product(ALL_TYPES, VALUES)
    }
    assert all(map(verdicts.get, [("float32", LARGEST), ("int8", -(2.0**62)), ("bool", 1)]))
    assert not any(verdicts[x] for x in [("float32", TOO_LARGE), ("int64", 0.5), ("bool", 3)])
    with np.errstate(over="ignore"):
        assert np.isinf(np.float32(TOO_LARGE)) > np.isinf(np.float32(np.nextafter(TOO_LARGE, 0)))


def arrays(dtype):
    """Ones of this type with each value that it has in their last place, in two shapes."""
    for value, shape in itertools.product(VALUES, [(1, 1), (2, 3, 4)]):
        array = np.ones(shape, dtype)
        with np.errstate(all="ignore"):
            own = np.array(value if dtype.kind == "c" else value.real).astype(dtype)
        if own.item() == value or own != own:
            array[(-1,) * array.ndim] = own
            yield array


@pytest.mark.parametrize(("role", "field"), [("alpha", "alphas"), ("bias", "bias")])
@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_arrays(role, field, dtype):
    for result, array in itertools.product(ALL_TYPES, arrays(dtype)):
        is_accepted(result, {role: array}, {field: matrix(array)})


@pytest.mark.parametrize(
    ("result", "role", "values", "accepted"),
    [
        ("int32", "bias", [1.0, -7.0], True),
        ("int32", "bias", [1.0, 0.5], False),
        ("float32", "alpha", [True, False], True),
        ("float32", "alpha", [1, 1e300], False),
        ("float32", "alpha", [1, 2 + 0j], True),
    ],
)
def test_the_last_of_many_values_decides(result, role, values, accepted):
    array = np.full((2, 70, 600), values[0], np.result_type(*values))
    array[-1, -1, -1] = values[1]
    in_c = {"alphas" if role == "alpha" else role: matrix(array)}
    assert is_accepted(np.dtype(result), {role: array}, in_c, array.shape) == accepted


def test_activations_in_each_mode():
    for result, mode, name in itertools.product(ALL_TYPES, _options.MODES, _options.ACTIVATIONS):
        words = {"mode": mode, "activation": name}
        codes = {key: getattr(lib, f"CACHEGEMM_{word.upper()}") for key, word in words.items()}
        allowed = "float" in result.name and (mode != "reproducible" or name == "relu")
        assert is_accepted(result, words, codes) == allowed


@pytest.mark.parametrize("threads", [-1, 1, 1024, 2000, 2**40])
def test_threads_is_an_upper_limit(threads):
    given = {"threads": threads}
    assert is_accepted(np.dtype("float32"), given, given) == (threads > 0)
