"""x.T @ y for tall operands with few columns, of which a vector holds several rows."""

import itertools

import numpy as np
import pytest
from support.data import assert_equal, assert_same_bits, exact, normal, small
from support.paths import instruction_sets

from cachegemm import gemm, plan
from cachegemm._backends import cpu

pytestmark = pytest.mark.parametrize("dtype", ["float32", "float64"])


@pytest.fixture(params=instruction_sets(), autouse=True)
def isa(request):
    with cpu.overridden(request.param):
        yield request.param


def test_x86_takes_the_path(dtype, isa):
    x, y = small((2, 50_000, 2), dtype)
    assert (plan(x.T, y).path == "blocked-tall") == isa.startswith("avx")


def test_every_pair_of_widths(dtype):
    depths = itertools.cycle([64, 65, 127, 255, 1001, 4099, 20_003])
    for m, n in itertools.product(range(1, 10), range(1, 18)):
        k = next(depths)
        x, y, out = small((k, m), dtype, 1), small((k, n), dtype, 2), small((m, n), dtype, 3)
        assert_equal(gemm(x.T, y), exact(x.T, y), (m, n, k))
        expected = 2 * exact(x.T, y) - 3 * out
        assert_equal(gemm(x.T, y, out, alpha=2, beta=-3), expected, (m, n, k))


@pytest.mark.parametrize("row", [0, 500, 1000])
def test_an_infinity_stays_in_its_row_or_column(dtype, row):
    for m, n in itertools.product([2, 3, 5], repeat=2):
        x, y = np.ones((1001, m), dtype), np.ones((1001, n), dtype)
        x[row, -1] = y[row, 0] = np.inf
        expected = np.full((m, n), 1001, dtype)
        expected[-1] = expected[:, 0] = np.inf
        assert_equal(gemm(x.T, y), expected, (m, n))


def test_stacks_and_the_epilogue(dtype):
    x, y, bias = small((5, 3000, 3), dtype, 1), small((5, 3000, 4), dtype, 2), small(4, dtype, 3)
    a = x.swapaxes(1, 2)
    assert_equal(gemm(a, y, bias=bias, activation="relu"), np.maximum(exact(a, y) + bias, 0))


def test_the_threads_do_not_change_the_bits(dtype):
    x, y = normal((2, 400_000, 3), dtype)
    assert_same_bits(gemm(x.T, y, threads=1), gemm(x.T, y, threads=5))
