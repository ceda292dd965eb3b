"""Alpha, beta, bias and the activations, on every way of looping."""

import math

import numpy as np
import pytest
from support.data import (
    ALL_TYPES,
    BOOL,
    FLOATS,
    HALVES,
    assert_equal,
    each,
    exact,
    full_range,
    operands,
    small,
    unit_roundoff,
    widened,
    wrapped,
)
from support.layouts import LAYOUTS, laid_out

import cachegemm

NUMBERS = [dtype for dtype in ALL_TYPES if dtype != BOOL]
PAIRS = [
    ((3, 5), (5, 4)),
    ((1, 300), (300, 70)),
    ((70, 300), (300, 1)),
    ((4, 300), (300, 200)),
    ((200, 300), (300, 4)),
    ((9, 5000), (5000, 10)),
    ((75, 600), (600, 90)),
    ((40, 3, 5), (40, 5, 4)),
    ((6, 20, 30), (30, 25)),
    ((20, 30), (6, 30, 25)),
    ((20, 30), (50, 30, 1)),
    ((7, 0), (0, 9)),
]
pairs = pytest.mark.parametrize(("left", "right"), PAIRS, ids=str)


@pairs
@each("dtype", NUMBERS, on_opencl=["float32", "float16", "complex64", "int32"])
def test_alpha_beta_and_bias_together(gemm, dtype, left, right):
    a, b = small(left, dtype, 1), small(right, dtype, 2)
    product = exact(a, b)
    m, n = product.shape[-2:]
    before, bias = small(product.shape, dtype, 3), small(n, dtype, 4)
    beta = 1 - 2j if dtype.kind == "c" else 2
    for order in "CF":
        for alpha in (small((), dtype, 1), small(n, dtype, 5), small((m, 1), dtype, 6)):
            result = gemm(a, b, before.copy(order), alpha=alpha, beta=beta, bias=bias)
            expected = widened(alpha) * product + beta * widened(before) + widened(bias)
            assert_equal(result, expected, (order, alpha.shape))


@pairs
def test_bias_broadcasts_against_the_result(gemm, left, right):
    a, b = small(left, seed=1), small(right, seed=2)
    product = exact(a, b)
    *stack, m, n = product.shape
    for shape in [(), (1,), (n,), (m, 1), (m, n), (*stack, 1, 1), (*stack, 1, n), product.shape]:
        bias = small(shape, seed=3)
        assert_equal(gemm(a, b, bias=bias), product + bias, shape)


@pytest.mark.parametrize(
    ("left", "right"), [((9,), (9,)), ((9,), (9, 5)), ((5, 9), (9,)), ((3, 5, 9), (9,))], ids=str
)
def test_alpha_and_bias_with_vectors(gemm, left, right):
    a, b = small(left, seed=1), small(right, seed=2)
    product = exact(a, b)
    alpha, bias = small(product.shape[-1:], seed=3), small(product.shape, seed=4)
    assert_equal(gemm(a, b, alpha=alpha, bias=bias), alpha * product + bias)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_alpha_and_bias_in_every_layout(gemm, layout):
    (a, b), bias, alpha = operands(37, 41, 20), small((37, 41)), small(41)
    result = gemm(a, b, alpha=laid_out(alpha, layout), bias=laid_out(bias, layout))
    assert_equal(result, alpha * exact(a, b) + bias)


@each("dtype", [t for t in NUMBERS if t.kind != "c"], on_opencl=["int8", "float64"])
@each("result", ["float32", "int32", "complex64"], on_opencl=["float32", "int32"])
def test_alpha_and_bias_of_other_types_leave_the_result_type(gemm, dtype, result):
    (a, b), values = operands(20, 30, 10, result), small(30, dtype)
    got = gemm(a, b, alpha=values, bias=values)
    assert got.dtype == result
    assert_equal(got, widened(values) * (exact(a, b) + 1))


def test_python_values_serve_as_alpha_and_bias(gemm):
    a = np.eye(2, dtype="float32")
    assert gemm(a, a, alpha=[2, 3], bias=[[10], [20]]).tolist() == [[12, 10], [20, 23]]
    assert gemm(a, a, alpha=np.float64(0.5), bias=1.5).tolist() == [[2, 1.5], [1.5, 2]]
    assert gemm(a, a, alpha=2 + 0j).tolist() == [[2, 0], [0, 2]]


def test_integer_factors_are_exact(gemm):
    a, b = full_range((9, 30), "int64", 1), full_range((30, 11), "int64", 2)
    out, bias = full_range((9, 11), "int64", 3), full_range(11, "int64", 4)
    alpha, beta = 2**62 + 1, -(2**53) - 1
    expected = alpha * wrapped(a, b).view("int64") + beta * out + bias
    assert_equal(gemm(a, b, out, alpha=alpha, beta=beta, bias=bias), expected)


def test_whole_floats_serve_as_integer_factors(gemm):
    (a, b), before = operands(5, 6, 7, "int32"), small((5, 6), "int32")
    result = gemm(a, b, before.copy(), alpha=-2.0, beta=1.0, bias=np.full(6, -3.0))
    assert_equal(result, -2 * exact(a, b) + before - 3)


@pairs
def test_a_quantised_layer(gemm, left, right):
    a, b = full_range(left, "int8", 1), small(right, "int8", 2)
    scales = 2.0 ** small(right[-1])
    bias = small(right[-1], seed=1)
    result = gemm(a, b, alpha=scales, bias=bias, activation="relu", dtype="float32")
    assert_equal(result, np.maximum(scales * exact(a, b) + bias, 0))


@pairs
@each("dtype", HALVES + FLOATS, on_opencl=["float32"])
def test_relu_comes_last(gemm, dtype, left, right):
    a, b = small(left, dtype, 1), small(right, dtype, 2)
    product = exact(a, b)
    before = small(product.shape, dtype)
    result = gemm(a, b, before.copy(), alpha=-1, beta=2, bias=1, activation="ReLU")
    assert_equal(result, np.maximum(2 * widened(before) - product + 1, 0))


@pytest.mark.parametrize("activation", ["relu", "gelu"])
@each("dtype", FLOATS, on_opencl=["float32"])
def test_nan_and_infinity_pass_through_an_activation(gemm, dtype, activation):
    values = np.tile(np.array([np.nan, np.inf, -1e30, 0], dtype), 10)
    for m in (1, 30):
        result = gemm(np.ones((m, 1), dtype), values[None], activation=activation)
        assert_equal(result, np.tile([np.nan, np.inf, 0, 0], (m, 10)))


@each("dtype", HALVES + FLOATS, on_opencl=["float32", "float64"])
def test_gelu_of_minus_infinity_is_zero(gemm, dtype):
    for m, n in [(1, 1), (1, 37), (30, 37)]:
        result = gemm(np.ones((m, 1), dtype), np.full((1, n), -np.inf, dtype), activation="gelu")
        assert_equal(result, np.zeros((m, n)))


def test_gelu_in_float32_keeps_its_relative_error_in_the_tail():
    x = np.linspace(-12.5, 6, 3001, dtype="float32")
    expected = np.array([value * math.erfc(-value / math.sqrt(2)) / 2 for value in widened(x)])
    one = np.ones(1, "float32")
    error = np.abs(cachegemm.gemm(one, x[None], activation="gelu") - expected)
    bound = (8 + np.minimum(x, 0) ** 2) * unit_roundoff("float32") * np.abs(expected)
    assert (error <= bound).all()
    assert not cachegemm.gemm(one, -14 - np.abs(x[None]), activation="gelu").any()


@each("dtype", HALVES + FLOATS, on_opencl=["float32", "float64"])
@pytest.mark.parametrize("m", [1, 30])
def test_gelu_is_the_erf_form(gemm, dtype, m):
    x = np.linspace(-9, 9, 2001).astype(dtype)
    expected = np.array([value * math.erfc(-value / math.sqrt(2)) / 2 for value in widened(x)])
    result = widened(gemm(np.ones((m, 1), dtype), x[None], activation="gelu"))
    # OpenCL allows erf an error of 16 ulp, which x / 2 scales; four roundings surround it.
    in_sum = (16 + 4) * unit_roundoff("float64" if dtype == "float64" else "float32")
    bound = in_sum * np.abs(widened(x)) + unit_roundoff(dtype) * np.abs(expected)
    assert (np.abs(result - expected) <= bound + (2.0**-25 if dtype == "float16" else 0)).all()


@pytest.mark.parametrize("m", [1, 30])
def test_a_half_result_is_rounded_after_the_whole_epilogue(gemm, m):
    a, b = np.full((m, 600), 16, "float16"), np.full((600, 40), 16, "float16")
    out = np.full((m, 40), -38400, "float16")  # the product and beta * out overflow float16
    assert_equal(gemm(a, b, out, beta=4, bias=np.float16(0.5)), np.full((m, 40), 0.5))
