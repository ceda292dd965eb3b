"""Here numpy's long double is a double under another type number, and gets a double's results."""

import numpy as np
import pytest
from support.data import assert_equal

import cachegemm

X, Y = np.random.default_rng(0).standard_normal((2, 40, 40))

PRODUCTS = {
    "matmul": np.matmul,
    "dot": np.dot,
    "method": lambda a, b: a.dot(b),
    "inner": np.inner,
    "vdot": np.vdot,
    "tensordot": lambda a, b: np.tensordot(a, b, 1),
    "einsum": lambda a, b: np.einsum("ij,jk", a, b),
    "chain": lambda a, b: np.einsum("ij,jk,kl", a, b, a),
    "into": lambda a, b: np.matmul(a, b, out=np.empty_like(a)),
    "our gemm": lambda a, b: cachegemm.gemm(a, b, alpha=b[0], bias=a[0], dtype=a.dtype),
    "our matmul": cachegemm.matmul,
    "our einsum": lambda a, b: cachegemm.einsum("ij,jk,kl", a, b, a, dtype=a.dtype),
}


@pytest.mark.parametrize("chars", ["gg", "gd", "dg", "GG", "Dg"])
@pytest.mark.parametrize("product", PRODUCTS.values(), ids=PRODUCTS)
def test_products_have_the_promised_bits(product, chars):
    operands = [x.astype(char) for x, char in zip((X, Y), chars, strict=True)]
    doubles = [x.astype(x.dtype.name) for x in operands]
    with cachegemm.accelerate(mode="reproducible"):
        assert_equal(product(*operands), product(*doubles))


@pytest.mark.parametrize("char", "gd")
def test_an_overflow_is_reported(char):
    huge = np.full((40, 40), 1e300, char)
    with cachegemm.accelerate(mode="reproducible"), pytest.warns(RuntimeWarning, match="overflow"):
        assert np.isposinf(huge @ huge).all()


@pytest.mark.parametrize("char", "gdi")
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_distances_may_be_asked_for_in_it(metric, char):
    x = (10 * X).astype(char)
    expected = cachegemm.cdist(x.astype(x.dtype.name), Y, metric)
    assert_equal(cachegemm.cdist(x, Y, metric, dtype="g"), expected)
    assert_equal(cachegemm.cdist(x, Y, metric, out=np.empty((40, 40), "g")), expected)
    assert_equal(cachegemm.pdist(x, metric, dtype="g"), cachegemm.pdist(x, metric))


def test_neighbours_are_the_same():
    found = cachegemm.nearest(X.astype("g"), Y.astype("g"), 3)
    for part, expected in zip(found, cachegemm.nearest(X, Y, 3), strict=True):
        assert_equal(part, expected)
