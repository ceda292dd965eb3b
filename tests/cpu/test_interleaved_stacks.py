"""Stacks whose axis is the innermost in memory, which vector lanes run across."""

import itertools

import numpy as np
import pytest
from support.data import ALL_TYPES, assert_equal, assert_same_bits, each, exact, normal, small
from support.paths import instruction_sets

from cachegemm import gemm, plan
from cachegemm._backends import cpu


@pytest.fixture(params=instruction_sets(), autouse=True)
def _isa(request):
    with cpu.overridden(request.param):
        yield


@each("dtype", ALL_TYPES[1:])
def test_every_order_of_each_operand(dtype):
    counts = itertools.cycle([(8,), (17,), (1001,), (16, 3), (9, 5, 2)])
    shapes = [(3, 3, 3), (2, 1, 4), (1, 5, 2), (1, 1, 7), (6, 7, 1), (9, 8, 10)]
    for (m, n, k), orders in itertools.product(shapes, itertools.product("CF", repeat=3)):
        stack = next(counts)
        a, b, out = (
            np.asarray(small((*stack, *shape), dtype, seed), order=orders[seed])
            for seed, shape in enumerate([(m, k), (k, n), (m, n)])
        )
        expected = 2 * exact(a, b) + 3 * out.astype(exact(a, b).dtype)
        assert_equal(gemm(a, b, out, alpha=2, beta=3), expected, (stack, m, n, k, orders))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shared", ["neither", "a", "b"])
def test_the_epilogue(order, shared):
    a, b = (np.asfortranarray(small((500, *x), seed=x[0])) for x in [(3, 4), (4, 5)])
    a, b = (a[0] if shared == "a" else a), (b[0] if shared == "b" else b)
    for shape in (5,), (1, 3, 1), (500, 1, 1), (500, 3, 5):
        alpha, bias = small(shape, seed=1), small(shape, seed=2)
        out = np.full((500, 3, 5), np.nan, "float32", order)
        gemm(a, b, out, alpha=alpha, bias=bias, activation="relu")
        assert_equal(out, np.maximum(alpha * exact(a, b) + bias, 0), shape)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_neither_the_order_nor_the_threads_change_the_bits(dtype):
    a, b = normal((2, 30_000, 3, 3), dtype)
    x, y = np.asfortranarray(a), np.asfortranarray(b)
    assert plan(x, y).path == "small-across"
    assert_same_bits(gemm(x, y, mode="reproducible"), gemm(a, b, mode="reproducible"))
    assert_same_bits(gemm(x, y, threads=1), gemm(x, y, threads=5))


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex128", "int8", "int64"])
@pytest.mark.parametrize("order", "CF")
def test_members_with_one_long_side(dtype, order):
    for m, n, k in [(1, 1, 300), (1, 1, 4096), (1, 700, 2), (600, 1, 3), (2, 5, 256), (130, 4, 1)]:
        a = np.asarray(small((37, m, k), dtype, 1), order=order)
        b = np.asarray(small((37, k, n), dtype, 2), order=order)
        for mode in ("standard", "reproducible"):
            assert_equal(gemm(a, b, mode=mode), exact(a, b), (m, n, k, mode))
