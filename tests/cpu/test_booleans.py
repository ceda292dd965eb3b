"""Boolean products: packing into bits, and the early end where the first terms make all true."""

import itertools

import numpy as np
import pytest
from support.data import assert_equal, exact, small
from support.layouts import laid_out, only_writes
from support.paths import instruction_sets

from cachegemm import gemm
from cachegemm._backends import cpu

LAYOUTS = ["C", "F", "both steps", "reversed"]


@pytest.fixture(autouse=True, params=instruction_sets())
def _on_each_instruction_set(request):
    with cpu.overridden(request.param):
        yield


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("side", [7, 8, 15, 16, 33, 200])
def test_each_term_becomes_its_own_bit(layout, side):
    """Against the identity, a bit in the wrong place shows. Any byte but 0 is true."""
    for k in [*range(1, 35), 63, 64, 65, 130]:
        truth = small((side, k), "bool", 1)
        raw = truth * np.resize(np.array([1, 2, 128, 255, 64], "uint8"), truth.shape)
        # Enough rows and columns that the product is not left to the integer kernel.
        identity = np.tile(np.eye(k, dtype=bool), 40_000 // (k * k * side) + 1)
        expected = exact(truth, identity)
        assert_equal(gemm(laid_out(raw, layout).view(bool), identity), expected, k)
        assert_equal(gemm(identity.T, laid_out(raw.T, layout).view(bool)), expected.T, k)


@pytest.mark.parametrize(("m", "n"), [(1, 1), (1, 700), (700, 1), (9, 5), (300, 520)])
def test_one_element_that_is_false_or_true_late_is_noticed(m, n):
    layouts = itertools.cycle(itertools.product(LAYOUTS, LAYOUTS[:3], ["range", "F", "F steps"]))
    corners = [(0, 0), (m // 2, n // 2), (m - 1, n - 1)]
    for k, (i, j) in itertools.product([24, 40, 64, 65, 300], corners):
        for term in (None, 0, 23, k - 1):
            a, b = np.ones((m, k), bool), np.ones((k, n), bool)
            a[i, ::2] = b[1::2, j] = False
            if term is not None:
                a[i, term] = b[term, j] = True
            expected = np.ones((m, n), bool)
            expected[i, j] = term is not None
            *inputs, out = map(laid_out, (a, b, ~expected), next(layouts))
            with only_writes(out):
                gemm(*inputs, out, threads=3)
            assert_equal(out.view("uint8"), expected, (k, i, j, term))


def test_factors_of_zero_hold_where_every_term_is_true():
    a, alpha = np.ones((50, 300), bool), np.arange(50) % 2
    assert not gemm(a, a.T, alpha=0).any()
    assert_equal(gemm(a, a.T, alpha=alpha), np.tile(alpha, (50, 1)))
