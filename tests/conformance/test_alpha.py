"""Zeros in alpha, large values of it, and vectors too long to copy."""

import itertools
import tracemalloc

import numpy as np
import pytest
from support.data import assert_equal, assert_same_bits, each, exact, normal, small
from support.layouts import laid_out

LONG = 70_000  # more than the front converts at once


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((2, 3, 4, 5), (2, 3, 5, 6)),
        ((2, 3, 4, 5), (5, 6)),
        ((4, 5), (3, 5, 6)),
        ((3, 1, 5), (5, 6)),
        ((5,), (3, 5, 6)),
        ((3, 4, 5), (5,)),
        ((2, 40, 300), (2, 300, 150)),
        ((2, 3, 5000), (2, 5000, 4)),
    ],
    ids=str,
)
@pytest.mark.slow_on_opencl
def test_an_alpha_of_every_shape_that_broadcasts(gemm, backend, left, right):
    a, b = small(left, seed=1), small(right, seed=2)
    product = exact(a, b)
    before = small(product.shape, seed=3)
    modes = ["standard", "reproducible"] if backend == "cpu" else ["standard"]
    for dropped in range(product.ndim):
        sizes = [(1, size) for size in product.shape[dropped:]]
        for shape, mode, order in itertools.product(itertools.product(*sizes), modes, "CF"):
            alpha = np.asarray(small(shape, seed=4) + 1, order=order)
            result = gemm(a, b, before.copy(order), alpha=alpha, beta=1, mode=mode)
            assert_equal(result, alpha * product + before, (shape, mode, order))


@pytest.mark.parametrize("shape", [(LONG, 1, 1), (LONG // 2, 2, 2)], ids=str)
@pytest.mark.slow_on_opencl
def test_a_long_alpha_along_a_stack_keeps_its_own_type(gemm, shape):
    a, alpha = small((shape[0], 2, 2)), small(shape, "int8", seed=1)
    assert_equal(gemm(a, a, alpha=alpha), alpha * exact(a, a))


def test_a_column_keeps_its_meaning_where_b_is_a_vector(gemm):
    a, b, alpha = small((4, 4, 5)), small((5,)), np.arange(4, dtype="float32")
    assert_equal(gemm(a, b, alpha=alpha[:, None]), alpha * exact(a, b))


@pytest.mark.parametrize("layout", ["C", "reversed", "swapped", "unaligned"])
@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        ("float32", "float32"),
        ("bfloat16", "float32"),
        ("complex128", "float32"),
        ("int8", "complex64"),
        ("float64", "int32"),
        ("bool", "int32"),
    ],
)
def test_a_long_alpha_of_any_type_and_layout(gemm, dtype, result, layout):
    a, b = small((LONG, 2), result), small((2, 3), result)
    values = small(LONG, "bool" if dtype == "bool" else "int8")
    alpha, expected = laid_out(values.astype(dtype), layout), values[:, None] * exact(a, b)
    assert_equal(gemm(a, b, alpha=alpha[:, None]), expected)
    assert_equal(gemm(b.T, a.T, alpha=alpha), expected.T)


@pytest.mark.parametrize(
    ("last", "result", "message"),
    [(0.5, "int32", "whole"), (1e300, "float32", "large"), (1j, "f4", "complex"), (2, "?", "0 or")],
)
def test_a_long_alpha_is_checked_to_its_end(gemm, last, result, message):
    alpha = np.append(np.ones(LONG - 1), last)
    with pytest.raises(TypeError, match=f"^alpha .*{message}"):
        gemm(np.ones((2, 2), result), np.ones((2, LONG), result), alpha=alpha)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_a_long_alpha_is_not_copied(gemm, backend, dtype):
    m = 3_000_000 if backend == "cpu" else LONG
    a, b, out = np.ones((m, 1), "float32"), np.ones((1, 1), "float32"), np.empty((m, 1), "float32")
    for alpha in (np.full((m, 1), 2, dtype), np.broadcast_to(np.array(2, dtype), (m, 1))):
        gemm(a, b, out, alpha=alpha)
        assert (out == 2).all()
        if backend == "cpu":
            tracemalloc.start()
            gemm(a, b, out, alpha=alpha, mode="reproducible")
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < out.nbytes / 8


def test_a_long_alpha_may_share_memory_with_out(gemm):
    a, b, out = small((LONG, 2)), small((2, 3)), small((LONG, 3), seed=1)
    alpha = out[::-1, :1]
    expected = alpha * exact(a, b)
    assert_equal(gemm(a, b, out, alpha=alpha), expected)


@pytest.mark.slow_on_opencl
@pytest.mark.parametrize("mode", ["standard", "reproducible", "fast", "batch_invariant"])
@each("dtype", ["float16", "float32", "float64", "complex64"], on_opencl=["float32"])
@pytest.mark.parametrize(
    "shape", [(2, 2, 1), (1, 70, 300), (70, 1, 300), (9, 10, 5000), (75, 90, 600)], ids=str
)
def test_a_zero_in_a_vector_acts_as_a_scalar_zero_does(gemm, dtype, shape, mode):
    m, n, k = shape
    a, b, before = small((m, k), dtype), small((k, n), dtype, 1), normal((m, n), dtype)
    a[::2, -1], b[0, ::2], before[0, 0] = np.inf, np.nan, -0.0
    for alpha in (np.arange(n) % 2, np.arange(m)[:, None] % 2, np.zeros(n)):
        zero = np.broadcast_to(alpha == 0, (m, n))
        for beta in (0, 1, 0.5):
            result = gemm(a, b, before.copy(), alpha=alpha, beta=beta, mode=mode)
            unread = gemm(a, b, before.copy(), alpha=0, beta=beta, mode=mode)
            assert_same_bits(result[zero], unread[zero], (alpha.shape, beta))
            read = gemm(a, b, before.copy(), beta=beta, mode=mode)
            assert_equal(np.isfinite(result[~zero]), np.isfinite(read[~zero]))


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (4, 40), (64, 64)], ids=str)
@pytest.mark.parametrize(
    ("alpha", "turn", "expected"), [(np.inf, 7500, np.inf), (1e37, 5000, 0), (-1e37, 5000, 0)]
)
def test_a_large_alpha_scales_the_whole_sum(gemm, shape, alpha, turn, expected):
    a, b = np.ones((shape[0], 10_000), "float32"), np.ones((10_000, shape[1]), "float32")
    b[turn:] = -1
    for factor in (alpha, np.full(shape[1], alpha), np.full((shape[0], 1), alpha)):
        assert_equal(gemm(a, b, alpha=factor), np.full(shape, expected), np.shape(factor))
