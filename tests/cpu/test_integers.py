"""Integer products are exact on both sides of each bound that picks a faster kernel."""

import itertools

import numpy as np
import pytest
from support.data import assert_equal, small, wrapped
from support.paths import instruction_sets

import cachegemm
from cachegemm import gemm
from cachegemm._backends import cpu

# Around the limits of 8, 16 and 32 bits, and the square roots of 2**31 and 2**32.
BOUNDS = [2**7, 2**8, 2**14, 2**15, 46341, 2**16, 2**31, 2**32]
VALUES = [sign * (bound + step) for bound in BOUNDS for step in (-1, 0, 1) for sign in (1, -1)]


@pytest.fixture(autouse=True, params=instruction_sets())
def _on_each_instruction_set(request):
    with cpu.overridden(request.param):
        yield


def fitting(dtype):
    return [value for value in VALUES if np.iinfo(dtype).min <= value <= np.iinfo(dtype).max]


@pytest.mark.parametrize("dtype", ["int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_constant_operands_at_each_bound(dtype):
    kernels = set()
    for x, k in itertools.product(fitting(dtype), [64, 65]):
        for y in {x, 1, 127, -x - 1, 2**15 - 1, -(2**15)} & {1, *fitting(dtype)}:
            a, b = np.full((70, k), x, dtype), np.full((k, 80), y, dtype)
            expected = np.full((70, 80), k * x * y % 2**64, "uint64")
            kernels.add(cachegemm.plan(a, b, dtype="int64").kernel)
            assert_equal(gemm(a, b), expected, (x, y))
            assert_equal(gemm(b.T, a.T, dtype="int64"), expected.T, (x, y))
    assert len(kernels) > 1, "no scan chose a faster kernel"


@pytest.mark.parametrize(
    "value", [127, 128, 255, 2047, 2048, 2896, 2897, 4096, 2**15 - 1, -(2**15)]
)
def test_sums_on_both_sides_of_32_bits(value):
    limit = 2**31 // value**2
    for k in sorted({max(limit + step, 1) for step in (-1, 0, 1, 2)} | {2 * limit + 3}):
        a, b = np.full((20, k), value, "int16"), np.full((k, 40), value, "int16")
        assert_equal(gemm(a, b), np.full((20, 40), k * value**2), k)
        assert_equal(gemm(a, b, dtype="float64"), np.full((20, 40), k * value**2), k)


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint64", ">i8"])
@pytest.mark.parametrize("order", "CF")
def test_a_scan_sees_one_large_value_anywhere(dtype, order):
    limits = np.iinfo(dtype)
    for large in {2**15, 2**31 - 1, limits.max, limits.min} - {0}:
        for operand, corner in itertools.product([0, 1], itertools.product([0, 33, -1], repeat=2)):
            pair = [small((2, 67, 131), dtype).copy(order), small((2, 131, 75), dtype).copy(order)]
            pair[operand][(-1, *corner)] = large
            assert_equal(gemm(*pair, threads=3), wrapped(*pair), (large, operand, corner))


def test_a_scan_is_not_remembered():
    a, b = small((100, 100), "int64", 1), small((100, 100), "int64", 2)
    gemm(a, b)
    a[50, 50] = 2**40
    assert_equal(gemm(a, b), wrapped(a, b))


@pytest.mark.parametrize(("dtype", "value"), [("uint8", 255), ("int8", -128)])
@pytest.mark.parametrize(("m", "n"), [(1, 1), (3, 70), (20, 20), (41, None)], ids=str)
def test_long_sums_of_bytes_keep_a_narrow_kernel(dtype, value, m, n):
    k = 140_000
    a = np.full((m, k), value, dtype)
    b = np.full((k, n), value, dtype) if n else a.T
    for right in (b, cachegemm.pack(b)) if n else (b,):
        assert_equal(gemm(a, right, dtype="int64"), np.full((m, n or m), k * value**2))
        assert not cachegemm.plan(a, right, dtype="int64").kernel.startswith(("i64", "i32wide"))


@pytest.mark.parametrize("gram", [False, True])
def test_slices_that_are_added_to_a_large_result_take_the_epilogue_once(gram):
    k, m = 9000, 370
    a = np.random.default_rng(0).integers(500, 512, (m, k), "int16")
    b = a.T if gram else a[::-1].T.copy()
    sums = (a.astype("float64") @ b).astype("int64")
    assert cachegemm.plan(a, b).k_splits == 2
    assert sums.min() > 2**31
    assert_equal(gemm(a, b), sums)
    start, bias = small((m, m), "int64"), small((m,), "int64")
    assert_equal(gemm(a, b, start.copy(), alpha=3, beta=-2, bias=bias), 3 * sums - 2 * start + bias)


@pytest.mark.parametrize("k", [64, 301, 1026, 40_000])
@pytest.mark.parametrize("n", [17, 40])
def test_rows_of_pairs_may_lie_at_any_distance(n, k):
    rng = np.random.default_rng(k)
    whole, b = (rng.integers(-(2**15), 2**15, x, np.int16) for x in ((70, k + 3), (k, n)))
    for a in whole[:, :k], whole[::-2, 1 : k + 1], np.broadcast_to(whole[0, 3:], (70, k)):
        expected = a.astype(np.int32) @ b.astype(np.int32)
        assert np.array_equal(cachegemm.gemm(a, b, dtype=np.int32), expected)
        assert np.array_equal(cachegemm.gemm(b.T, a.T, dtype=np.int32), expected.T)
