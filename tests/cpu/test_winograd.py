"""Mode "fast" with Winograd's kernels forced on small matrices."""

import itertools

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
    unit_roundoff,
    widened,
)
from support.layouts import LAYOUTS, laid_out, only_writes
from support.paths import instruction_sets

import cachegemm
from cachegemm._backends import cpu

ISAS = [isa for isa in instruction_sets() if isa.startswith("avx")]


@pytest.fixture(params=ISAS, autouse=True)
def isa(request):
    with cpu.overridden(request.param, winograd_side=1):
        yield request.param


def fast(*args, **options):
    assert "winograd" in cachegemm.plan(*args, **options, mode="fast").kernel
    return cachegemm.gemm(*args, **options, mode="fast")


def assert_accurate(result, a, b, units=64):
    error = np.abs(result - exact(a, b))
    assert (error <= units * unit_roundoff(result.dtype) * exact(abs(a), abs(b))).all()


@each("dtype", FLOATS + COMPLEXES)
@pytest.mark.parametrize("run", [0, 7, 37])
def test_every_edge_of_a_tile_and_of_a_run(isa, dtype, run):
    with cpu.overridden(isa, winograd_side=1, kc=run, thread_work=1):
        for turn in range(0, 66, 1 if run == 37 else 5):
            m, n, k = 130 + turn % 6, 65 + turn, 24 + turn
            (a, b), before = operands(m, n, k, dtype), small((m, n), dtype)
            assert_equal(fast(a, b, np.full_like(before, np.nan)), exact(a, b), (m, n, k))
            result = fast(a, b, before.copy(), alpha=2, beta=-1, threads=3)
            assert_equal(result, 2 * exact(a, b) - before, (m, n, k))


@pytest.mark.parametrize("layout", LAYOUTS)
@each("dtype", ["float32", "float64", "complex64", "complex128", "float16", "bfloat16"])
def test_any_layout_and_epilogue(layout, dtype):
    (a, b), row = operands(131, 157, 43, dtype), small(157, dtype)
    out = laid_out(np.ones((131, 157), dtype), layout)
    with only_writes(out):
        fast(laid_out(a.conj().T, layout), laid_out(b, layout), out, trans_a="C")
    assert_equal(out, exact(a, b))
    expected = (widened(row) * (exact(a, b) + 1)).astype(dtype)
    assert_equal(fast(a, b, alpha=row, bias=row), expected)


@each("dtype", [*FLOATS, *COMPLEXES, "float16"])
def test_stacks_packed_weights_and_long_sums(dtype):
    a, b = operands(600, 150, 140, dtype)
    assert_equal(fast(a, cachegemm.pack(b)), exact(a, b))
    assert_equal(fast(np.stack([a, -a]), np.stack([b, b]))[1], -exact(a, b))
    a, b = operands(40, 50, 9000, dtype)
    assert cachegemm.plan(a, b, mode="fast").k_splits > 1
    assert_equal(fast(a, b), exact(a, b).astype(dtype))


def test_quantised_weights_with_many_rows():
    a, weights = normal((300, 320), seed=1), cachegemm.quantize(normal((320, 150), seed=2), bits=8)
    a[0, 0] = 1e37  # too large to be rounded to bytes, which is faster still
    assert_accurate(fast(a, weights), a, np.asarray(weights))


@each("dtype", FLOATS + COMPLEXES)
def test_a_gram_product_is_exactly_hermitian(dtype):
    x = normal((300, 211), dtype)
    result = fast(x, x, trans_a="C")
    assert (result == result.conj().T).all()
    assert_accurate(result, x.conj().T, x)


@each("dtype", FLOATS + COMPLEXES)
def test_a_line_that_is_not_finite_spoils_only_its_own_results(dtype):
    for value, operand in itertools.product([np.nan, np.inf, -np.inf], [0, 1]):
        pair = list(operands(140, 150, 300, dtype))
        pair[operand][-1, -1] = value
        assert_equal(fast(*pair), cachegemm.gemm(*pair, mode="standard"), (value, operand))


@each("dtype", FLOATS + COMPLEXES)
def test_lines_of_any_magnitude_keep_their_digits(dtype):
    info = np.finfo(dtype)
    a, b = operands(140, 150, 300, dtype)
    for exponent in (
        info.minexp - info.nmant,
        info.minexp,
        -70,
        -41,
        -39,
        39,
        41,
        info.maxexp - 12,
    ):
        scale = np.ones((140, 1), info.dtype)
        scale[-3:] = np.ldexp(info.dtype.type(1), exponent)
        assert_equal(fast(a * scale, b), (exact(a, b) * scale).astype(dtype), exponent)


@each("dtype", FLOATS + COMPLEXES)
def test_a_row_that_picks_one_element_gets_it_back_however_small(dtype):
    a, b = normal((140, 300), dtype, 1), normal((300, 150), dtype, 2) * 2**30
    b[7] = np.finfo(dtype).smallest_subnormal
    a[-2:] = 0
    a[-1, 7] = 1
    result = fast(a, b)
    assert_equal(result[-1], b[7])
    assert not result[-2].any()


@each("dtype", COMPLEXES)
def test_a_tiny_imaginary_part_survives(dtype):
    """A derivative by the complex step has its whole answer there."""
    x, step, y = (normal((150, 150), "float32", seed) for seed in (1, 2, 3))
    result = cachegemm.gemm((x + 2.0**-50 * 1j * step).astype(dtype), y.astype(dtype), mode="fast")
    assert_accurate(result.imag * 2.0**50, widened(step), widened(y))


def test_sparse_operands_and_other_modes_keep_the_standard_kernel():
    a, b = normal((150, 150), seed=1), normal((150, 150), seed=2)
    for mode in ("standard", "reproducible", "batch_invariant"):
        assert "winograd" not in cachegemm.plan(a, b, mode=mode).kernel
    a[abs(a) < 2] = 0
    for order in "CF":  # one of which is computed as its transpose
        pair = np.stack([a, -a]), np.stack([b, b, b])[::2]
        out = np.empty((2, 150, 150), "float32").transpose((0, 1, 2) if order == "C" else (0, 2, 1))
        assert "winograd" not in cachegemm.plan(*pair, out, mode="fast").kernel
        expected = cachegemm.gemm(*pair, out, mode="standard").copy()
        assert_same_bits(cachegemm.gemm(*pair, out, mode="fast"), expected)


def test_one_failed_sample_keeps_the_standard_kernel():
    a, b = normal((300, 300), seed=1), normal((300, 300), seed=2)
    holed = a.copy()
    holed[:8, 150:160] = np.nan
    for pair in [(holed, b), (np.triu(a), np.triu(b))]:
        assert "winograd" not in cachegemm.plan(*pair, mode="fast").kernel


def test_accelerate_takes_large_products_and_raises_no_false_errors():
    a, b = normal((300, 300), seed=1), normal((300, 300), seed=2)
    a[5, 5], a[-1] = 1e-30, 1e25  # whose squares vanish and overflow
    alone = pytest.importorskip("threadpoolctl").threadpool_limits(1)  # or the BLAS's threads spin
    with alone, cachegemm.accelerate(mode="fast"), np.errstate(all="raise"):
        assert_same_bits(a @ b, fast(a, b))
