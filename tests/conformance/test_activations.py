"""The activations that are made of an exponential: their errors, and their limits."""

import decimal
from decimal import Decimal
from functools import cache

import numpy as np
import pytest
from support.data import FLOATS, HALVES, assert_equal, each, unit_roundoff, widened

ERRORS = {"sigmoid": 4, "silu": 5, "tanh": 5, "gelu_tanh": 6}  # in u, from docs/accuracy.md
OPENCL_EXTRA = 10  # it allows 3 ulp for exp, 2.5 for a division and 5 for tanh; an ulp is up to 2 u
SLOPE, CUBIC = Decimal("1.595769121605730711759784"), Decimal("0.044715")
activations = pytest.mark.parametrize("activation", ERRORS)


def exactly(activation, x):
    if activation == "tanh":
        return 2 / (1 + (-2 * x).exp()) - 1
    z = SLOPE * (x + CUBIC * x**3) if activation == "gelu_tanh" else x
    return (1 if activation == "sigmoid" else x) / (1 + (-z).exp())


@cache
def samples(activation, dtype):
    reach = {"float32": (86, 9.8), "float64": (700, 21)}[dtype][activation == "gelu_tanh"]
    sizes = np.concatenate([np.geomspace(1e-20, reach, 150), np.linspace(0.01, 9, 351)])
    x = np.concatenate([-sizes, sizes]).astype(dtype)
    with decimal.localcontext(prec=45):
        return x, [exactly(activation, Decimal(value)) for value in x.tolist()]


@activations
@each("dtype", FLOATS, on_opencl=["float32", "float64"])
def test_the_relative_error_is_as_stated(gemm, backend, dtype, activation):
    x, expected = samples(activation, dtype.name)
    result = gemm(np.ones(1, dtype), x[None], activation=activation).tolist()
    errors = [float(abs(Decimal(y) / z - 1)) for y, z in zip(result, expected, strict=True)]
    bound = ERRORS[activation] + OPENCL_EXTRA * (backend != "cpu")
    if activation == "gelu_tanh":
        below = -np.minimum(widened(x), 0)
        bound += 4 * float(SLOPE) * (below + float(CUBIC) * below**3)
    assert (np.array(errors) / unit_roundoff(dtype) <= bound).all()


@activations
@each("dtype", HALVES + FLOATS, on_opencl=["float32"])
def test_limits_and_nan(gemm, dtype, activation):
    x = np.tile(np.array([np.nan, np.inf, 2**15, 0, -(2**15), -np.inf], dtype), 7)
    expected = {"sigmoid": [np.nan, 1, 1, 0.5, 0, 0], "tanh": [np.nan, 1, 1, 0, -1, -1]}.get(
        activation, [np.nan, np.inf, 2**15, 0, 0, 0]
    )
    for m in (1, 30):
        result = gemm(np.ones((m, 1), dtype), x[None], activation=activation)
        assert_equal(result, np.tile(expected, (m, 7)))


@activations
def test_the_reproducible_mode_refuses_it(gemm, activation):
    with pytest.raises(ValueError, match=f'"{activation}" is refused in mode "reproducible"'):
        gemm(np.ones(2), np.ones(2), activation=activation, mode="reproducible")
