"""Mode "fast" with Strassen's levels forced on small matrices."""

import itertools
import sys

import numpy as np
import pytest
from support.data import (
    COMPLEXES,
    FLOATS,
    assert_equal,
    assert_same_bits,
    each,
    exact,
    normal,
    operands,
    small,
    widened,
)
from support.layouts import LAYOUTS, laid_out, only_writes
from support.paths import instruction_sets

import cachegemm
from cachegemm import gemm
from cachegemm._backends import cpu


def levels(*args, **kwargs):
    return cachegemm.plan(*args, **kwargs, mode="fast").strassen_levels


@pytest.mark.parametrize("isa", instruction_sets())
@each("dtype", FLOATS + COMPLEXES)
def test_any_sizes_levels_and_factors(isa, dtype):
    seen = set()
    alpha, beta = (2 - 1j, 1j) if dtype.kind == "c" else (2, -1)
    two_levels = 170 if dtype.kind == "c" else 100
    for side, threads in [(two_levels, 1), (two_levels, 3), (20, 8)]:
        with cpu.overridden(isa, strassen_min=side, thread_work=1, kc=40):
            for shape in [(200, 200, 200), (201, 203, 199), (255, 193, 257), (190, 400, 207)]:
                (a, b), before = operands(*shape, dtype), small(shape[:2], dtype)
                seen.add(levels(a, b))
                options = {"mode": "fast", "threads": threads}
                assert_equal(gemm(a, b, np.full_like(before, np.nan), **options), exact(a, b))
                result = gemm(a, b, before.copy(), alpha=alpha, beta=beta, **options)
                assert_equal(result, alpha * exact(a, b) + beta * before, (side, shape))
    assert {2, 3} <= seen


@pytest.mark.parametrize("layout", LAYOUTS)
@each("dtype", ["float32", "complex128", "float16"])
def test_any_layout_and_epilogue(layout, dtype):
    (a, b), row = operands(131, 157, 143, dtype), small(157, dtype)
    out = laid_out(np.ones((131, 157), dtype), layout)
    with cpu.overridden(strassen_min=30), only_writes(out):
        gemm(laid_out(a.conj().T, layout), laid_out(b, layout), out, trans_a="C", mode="fast")
        assert_equal(out, exact(a, b))
        result = gemm(a, b, alpha=row, bias=row, mode="fast")
        assert_equal(result, widened(row) * (exact(a, b) + 1))
        assert_equal(gemm(np.stack([a, -a]), cachegemm.pack(b), mode="fast")[1], -exact(a, b))


@pytest.mark.parametrize(
    ("left", "right", "k"), [("int8", "float16", 240), ("float32", "float32", 72)]
)
def test_with_room_for_one_product_at_a_time(left, right, k):
    """The wide sums for a float16 result take most of the memory that the mode may use."""
    a, b = small((240, k), left), small((k, 240), right)
    a[a == 0], b[b == 0] = 2, -2  # a third level needs full lines
    with cpu.overridden(strassen_min=8):
        assert levels(a, b, dtype="float16") == 3
        assert_equal(gemm(a, b, dtype="float16", mode="fast"), exact(a, b))


@pytest.mark.parametrize("shape", [(40, 4500, 40), (40, 40, 4500), (4500, 40, 40)])
@pytest.mark.parametrize("order", "CF")
def test_rows_that_take_several_pieces(shape, order):
    a, b = (np.asarray(x, order=order) for x in operands(*shape, "complex128"))
    with cpu.overridden(strassen_min=4):
        assert levels(a, b)
        assert_equal(gemm(a, b, mode="fast"), exact(a, b))


def test_overlapping_views_are_not_taken_for_a_gram_product():
    a = small((129, 128))
    with cpu.overridden(strassen_min=16):
        assert levels(a, a[:128].T)
        assert_equal(gemm(a, a[:128].T, mode="fast"), exact(a, a[:128].T))


@each("dtype", FLOATS + COMPLEXES)
def test_input_that_is_not_finite_or_near_overflow_gets_standard(dtype):
    huge = np.finfo(dtype).max * 0.9
    for value, operand, at in itertools.product([np.nan, -np.inf, huge], [0, 1], [0, -1]):
        pair = [normal((130, 130), dtype, seed) / 100 for seed in (1, 2)]
        pair[operand][at, at] = complex(0, value) if dtype.kind == "c" else value
        with cpu.overridden(strassen_min=30, winograd_side=sys.maxsize):
            assert_equal(gemm(*pair, mode="fast"), gemm(*pair), (value, operand, at))


def test_products_near_overflow_get_standard():
    a = np.sign(normal((128, 128))) * np.float32(np.sqrt(3.3e38 / 128))
    with cpu.overridden(strassen_min=16):
        assert np.isfinite(gemm(a, a.T.copy(), mode="fast")).all()


def test_a_bad_value_in_out_spoils_only_itself():
    (a, b), out = operands(128, 128, 128), np.zeros((128, 128), "float32")
    out[3, 4] = np.nan
    with cpu.overridden(strassen_min=16):
        assert_equal(gemm(a, b, out.copy(), beta=1, mode="fast"), exact(a, b) + out)


def test_the_cost_model_takes_levels_only_where_they_pay():
    def planned(m, n, k, dtype="float32", mode="fast"):
        a, b = np.zeros((m, k), dtype), np.zeros((k, n), dtype)
        return cachegemm.plan(a, b, mode=mode).strassen_levels

    assert planned(8192, 8192, 8192) > 0
    assert planned(8192, 8192, 8192, mode="standard") == 0
    assert planned(64, 64, 64) == planned(4, 8192, 8192) == planned(8192, 8192, 8) == 0
    a, b = normal((100, 100), seed=1), normal((100, 100), seed=2)
    assert_same_bits(gemm(a, b, mode="fast"), gemm(a, b))
