"""Mode "reproducible" gives the bits of its formula, whatever comes along."""

import json

import numpy as np
import pytest
from support.data import FLOATS, INEXACT, assert_same_bits, each, mixed, normal
from support.formula import reproducible
from support.layouts import LAYOUTS, laid_out

import cachegemm

from . import digests

CHEAP = ["float32", "float64", "complex64"]


@pytest.fixture
def gemm(where):
    return lambda *args, **kwargs: cachegemm.gemm(*args, **kwargs, mode="reproducible", **where)


@pytest.mark.slow_on_opencl
@pytest.mark.parametrize("case", digests.CASES)
def test_the_stored_digests_hold(gemm, case):
    stored = json.loads(digests.STORE.read_text())
    assert digests.digest(gemm(**digests.arguments(case))) == stored[case]


@each("dtype", INEXACT)
def test_the_stored_digests_are_the_formulas(dtype):
    stored = json.loads(digests.STORE.read_text())
    for case in (f"{dtype.name} dot", f"{dtype.name} row", f"{dtype.name} stack"):
        assert digests.digest(reproducible(**digests.arguments(case))) == stored[case]


def test_the_data_tells_the_formula_from_other_orders_of_summing():
    a, b = mixed((6, 600), "float32", 1), mixed((600, 6), "float32", 2)
    expected = reproducible(a, b, dtype="float32")
    assert (reproducible(a[:, ::-1], b[::-1], dtype="float32") != expected).mean() > 0.5
    shifted = np.pad(a, [(0, 0), (128, 0)]), np.pad(b, [(128, 0), (0, 0)])
    assert (reproducible(*shifted, dtype="float32") != expected).mean() > 0.25


@each("dtype", INEXACT, on_opencl=CHEAP)
@pytest.mark.parametrize("k", [0, 1, 7, 255, 256, 257, 512, 1030])
def test_runs_of_256_terms(gemm, dtype, k):
    a, b, out = mixed((3, k), dtype, 1), mixed((k, 5), dtype, 2), mixed((3, 5), dtype, 3)
    assert_same_bits(gemm(a, b), reproducible(a, b, dtype=dtype))
    for alpha in (0, -0.3, mixed((5,), "float32", 4), mixed((3, 1), "float32", 5)):
        keywords = {"alpha": alpha, "beta": 0.7, "bias": out[0], "dtype": dtype}
        assert_same_bits(gemm(a, b, out.copy(), **keywords), reproducible(a, b, out, **keywords))


@each("dtype", ["complex64", "complex128"], on_opencl=["complex64"])
@pytest.mark.parametrize("k", [0, 7, 256, 700])
@pytest.mark.parametrize("shape", [(1, 1), (2, 2, 3), (1, 20), (20, 1), (9, 11)], ids=str)
def test_a_complex_alpha_and_beta(gemm, dtype, k, shape):
    *rows, n = shape
    a, b, out = mixed((*rows, k), dtype, 1), mixed((k, n), dtype, 2), mixed(shape, dtype, 3)
    alphas = mixed((n,), dtype, 4)
    alphas[1::4], alphas[2::4], alphas[3::4] = 0, 0.3, -0.7j
    for alpha, beta in (0.3 - 1.1j, 0), (1j, 1), (1, 0.7 + 0.2j), (0, -1j), (alphas, 0.7 + 0.2j):
        keywords = {"alpha": alpha, "beta": beta, "dtype": dtype}
        expected = reproducible(a, b, out, **keywords)
        assert_same_bits(gemm(a, b, out.copy(), **keywords), expected, keywords)


@pytest.mark.parametrize("real", ["", "a", "b", "ab"])
def test_a_complex_alpha_with_real_inputs_and_many_threads(gemm, real):
    a = mixed((30, 9000), "float32" if "a" in real else "complex64", 1)
    b = mixed((9000, 40), "float32" if "b" in real else "complex64", 2)
    out = mixed((30, 40), "complex64", 3)
    keywords = {"alpha": 0.3 - 1.1j, "beta": 0.7 + 0.2j, "dtype": "complex64"}
    corner = reproducible(a[-2:], b[:, -2:], out[-2:, -2:], **keywords)
    for threads in 1, 4, 8:
        assert_same_bits(gemm(a, b, out.copy(), **keywords, threads=threads)[-2:, -2:], corner)


@each("left", INEXACT, on_opencl=["float32"])
@each("right", INEXACT, on_opencl=["float16"])
def test_mixed_types(gemm, left, right):
    a, b = mixed((3, 300), left, 1), mixed((300, 5), right, 2)
    for dtype in ["complex64"] if "c" in (left.kind, right.kind) else ["bfloat16", "float64"]:
        assert_same_bits(gemm(a, b, dtype=dtype), reproducible(a, b, dtype=dtype))


@each("dtype", [*FLOATS, "complex64"], on_opencl=CHEAP)
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 40), (40, 1), (20, 40)], ids=str)
def test_the_signs_of_zeros(gemm, dtype, shape):
    m, n = shape
    tiny, out = np.finfo(dtype).smallest_subnormal, np.full(shape, -0.0, dtype)
    for x, y in [(-0.0, 1), (0.0, 1), (-tiny, 0.25), (-tiny, 1)]:
        a, b = np.full((m, 3), x, dtype), np.full((3, n), y, dtype)
        for keywords in ({}, {"alpha": -1}, {"alpha": 0.125}, {"beta": 1}, {"alpha": 0, "beta": 1}):
            expected = reproducible(a, b, out, dtype=dtype, **keywords)
            assert_same_bits(gemm(a, b, out.copy(), **keywords), expected, (x, y, keywords))


@pytest.mark.parametrize("shape", [(1, 1), (20, 40)], ids=str)
def test_relu_keeps_a_negative_zero(gemm, shape):
    a, b = np.full((shape[0], 3), -0.0, "float32"), np.ones((3, shape[1]), "float32")
    out = np.full(shape, -0.0, "float32")
    keywords = {"alpha": -1, "beta": 1, "activation": "relu", "dtype": "float32"}
    assert_same_bits(gemm(a, b, out.copy(), **keywords), reproducible(a, b, out, **keywords))


@each("dtype", INEXACT, on_opencl=["float32"])
def test_other_rows_columns_and_members_change_no_bit(gemm, dtype):
    a, b = mixed((1000, 530), dtype, 1), mixed((530, 150), dtype, 2)
    whole = gemm(a, b)
    assert_same_bits(whole[-3:, -3:], reproducible(a[-3:], b[:, -3:], dtype=dtype))
    for count in (1, 2, 3, 4, 7, 16, 17, 64):
        assert_same_bits(gemm(a[5 : 5 + count], b), whole[5 : 5 + count], count)
        assert_same_bits(gemm(a, b[:, 5 : 5 + count]), whole[:, 5 : 5 + count], count)
        assert_same_bits(gemm(a[:count], b[:, :count]), whole[:count, :count], count)
    assert_same_bits(gemm(a[9], b), whole[9])
    assert_same_bits(gemm(a, b[:, 9].copy()), whole[:, 9])
    assert_same_bits(gemm(a[9], b[:, 9].copy()), whole[9, 9])
    assert_same_bits(gemm(a.reshape(250, 4, 530), b), whole.reshape(250, 4, 150))
    assert_same_bits(gemm(a[:40], b.T[:, :, None]), whole[:40].T[:, :, None])


@each("dtype", INEXACT, on_opencl=["float32"])
@pytest.mark.parametrize("size", [2, 3, 4, 9, 16, 40])
def test_a_member_of_a_stack_has_its_own_bits(gemm, dtype, size):
    a, b = mixed((70, size, size), dtype, 1), mixed((70, size, size), dtype, 2)
    assert_same_bits(gemm(a, b)[-1], reproducible(a[-1], b[-1], dtype=dtype))
    assert_same_bits(gemm(a, b)[3], gemm(a[3], b[3]))


@each("dtype", CHEAP, on_opencl=["float32"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (4, 90), (60, 90)], ids=str)
def test_layout_packing_and_threads_change_no_bit(gemm, where, dtype, shape):
    m, n = shape
    a, b = mixed((m, 700), dtype, 1), mixed((700, n), dtype, 2)
    expected = gemm(a, b, alpha=0.3, threads=1)
    for layout in LAYOUTS:
        out = laid_out(np.zeros(shape, dtype), layout)
        gemm(laid_out(a, layout), laid_out(b, layout), out, alpha=0.3, threads=3)
        assert_same_bits(out.astype(dtype), expected, layout)
    assert_same_bits(gemm(a, cachegemm.pack(b, **where), alpha=0.3), expected)


@each("dtype", CHEAP, on_opencl=["float32"])
def test_a_huge_k_is_folded_in_order(gemm, dtype):
    a, b = normal((8, 100_000), dtype, 1), normal((100_000, 9), dtype, 2)
    corner = reproducible(a[-1:], b[:, -1:], dtype=dtype, alpha=0.3)
    assert_same_bits(gemm(a, b, alpha=0.3, threads=4)[-1:, -1:], corner)


@each("dtype", INEXACT, on_opencl=["float32", "complex64"])
@pytest.mark.parametrize("trans", "TC")
def test_a_gram_product_has_the_general_products_bits(gemm, dtype, trans):
    for shape in [(600, 7), (600, 270), (5000, 40)]:
        a = mixed(shape, dtype)
        other = np.ascontiguousarray(a.conj().T if trans == "C" and dtype.kind == "c" else a.T)
        assert_same_bits(gemm(a, a, trans_a=trans, alpha=0.3), gemm(other, a, alpha=0.3), shape)
