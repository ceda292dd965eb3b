"""Mode "batch_invariant": a row has the same bits alone, and at any place in any batch."""

import numpy as np
import pytest
from support import data
from support.devices import on_host, placed

import cachegemm
from cachegemm._base import _options

MODE = {"mode": "batch_invariant"}
PARTS = [slice(0, 1), slice(299, 300), slice(5, 8), slice(20, 37), slice(100, 230)]


@data.each("dtype", data.INEXACT, on_opencl=["float32"])
@pytest.mark.parametrize(("n", "k"), [(200, 1100), (3, 5000), (24, 9)])
@pytest.mark.parametrize("order", "CF")
def test_a_row_does_not_depend_on_its_batch(where, dtype, n, k, order):
    a, b = data.normal((300, k), dtype, 1), data.normal((k, n), dtype, 2).copy(order)
    weights = placed(b, **where)

    def product(rows, **keywords):
        return on_host(cachegemm.gemm(placed(rows, **where), weights, **MODE, **keywords))

    whole = product(a)
    data.assert_within_bound(whole[:4], a[:4], b, "float32" if a.itemsize == 2 else dtype)
    for part in PARTS:
        data.assert_same_bits(product(a[part].copy(), threads=1), whole[part], part)
    data.assert_same_bits(product(a[7].copy()), whole[7])
    data.assert_same_bits(product(np.asfortranarray(a), threads=5), whole)
    data.assert_same_bits(cachegemm.gemm(a[:50], b, **MODE, **where), whole[:50])
    stack = np.stack([b] * 6) if order == "C" else np.stack([b.T] * 6).swapaxes(1, 2)
    members = cachegemm.gemm(a.reshape(6, 50, k), stack, **MODE, **where)
    data.assert_same_bits(members.reshape(whole.shape), whole)


@data.each("dtype", [*data.HALVES, *data.FLOATS], on_opencl=["float32"])
@pytest.mark.parametrize("activation", _options.ACTIVATIONS)
def test_nor_does_its_epilogue(gemm, dtype, activation):
    a, b = data.normal((300, 600), dtype, 1), data.normal((600, 37), dtype, 2)
    old, bias = data.normal((300, 37), dtype, 3), data.normal(37, dtype, 4)
    keywords = {"alpha": 0.04, "beta": -0.3, "bias": bias, "activation": activation, **MODE}
    whole = gemm(a, b, old.copy(), **keywords)
    for part in PARTS:
        data.assert_same_bits(gemm(a[part], b, old[part].copy(), **keywords), whole[part], part)
    data.assert_same_bits(gemm(a, b, np.asfortranarray(old), **keywords), whole)


@pytest.mark.parametrize("stored", ["float32", "bfloat16", 4, 8])
def test_packed_weights(where, stored):
    a, b = data.normal((300, 640), seed=1), data.normal((640, 70), seed=2)
    if isinstance(stored, int):
        packed = cachegemm.pack(cachegemm.quantize(b, bits=stored), **where)
    else:
        packed = cachegemm.pack(b, dtype=stored, **where)
    whole = cachegemm.gemm(a, packed, **MODE)
    for part in PARTS:
        data.assert_same_bits(cachegemm.gemm(a[part], packed, **MODE), whole[part], part)


def test_a_long_stack_of_tiny_members(where):
    a, b = data.normal((40_000, 4, 7), "e", 1), data.normal((40_000, 7, 5), "e", 2)
    whole, few = (
        on_host(cachegemm.gemm(placed(a[:count], **where), placed(b[:count], **where), **MODE))
        for count in (len(a), 2)
    )
    data.assert_same_bits(few, whole[:2])


def test_auto_does_not_move_a_large_batch_to_another_backend():
    a = np.broadcast_to(np.float16(1), (16384, 16384))
    assert cachegemm.plan(a, a, backend="auto", **MODE).backend == "cpu"


def test_einsum_keeps_the_order_of_its_steps():
    x, u, v = (data.normal(s, seed=i) for i, s in enumerate([(300, 8), (8, 200), (200, 8)]))
    whole = cachegemm.einsum("bi,ij,jk->bk", x, u, v, **MODE)
    data.assert_same_bits(cachegemm.einsum("bi,ij,jk->bk", x[:1], u, v, **MODE), whole[:1])
    with pytest.raises(TypeError, match="would order the steps by their sizes"):
        cachegemm.einsum("bi,ij,jk->bk", x, u, v, optimize="greedy", **MODE)


def test_accelerate_gives_numpy_the_same_promise():
    a, b = data.normal((300, 700), seed=1), data.normal((90, 700), seed=2).T
    whole = cachegemm.gemm(a, b, **MODE)
    with cachegemm.accelerate(**MODE):
        for rows in a[3], a[3:5], a[3:200]:
            for result in rows @ b, np.dot(rows, b), cachegemm.gemm(rows, b):
                data.assert_same_bits(np.atleast_2d(result)[0], whole[3])
