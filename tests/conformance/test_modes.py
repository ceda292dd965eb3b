"""The promises of modes "standard" and "fast", and of integers in every mode."""

import numpy as np
import pytest
from support.data import (
    COMPLEXES,
    FLOATS,
    INEXACT,
    assert_equal,
    assert_same_bits,
    each,
    exact,
    full_range,
    normal,
    operands,
    small,
    wrapped,
)

import cachegemm

MODES = ["standard", "reproducible", "fast", "batch_invariant"]


@pytest.mark.parametrize("mode", [*MODES, "FAST", "Reproducible"])
def test_integers_are_exact_in_every_mode(gemm, mode):
    a, b = full_range((70, 300), "int32", 1), full_range((300, 90), "int32", 2)
    assert_equal(gemm(a, b, mode=mode), wrapped(a, b))
    a, b = operands(70, 90, 30, bool)
    assert_equal(gemm(a, b, mode=mode), exact(a, b))


@each("dtype", INEXACT, on_opencl=["float32"])
@pytest.mark.parametrize("shape", [(150, 170, 600), (8, 9, 50_000), (1, 300, 3000)], ids=str)
def test_standard_gives_the_same_bits_twice(gemm, dtype, shape):
    m, n, k = shape
    a, b = normal((m, k), dtype, 1), normal((k, n), dtype, 2)
    assert_same_bits(gemm(a, b, threads=1), gemm(a.copy(), b.copy(), threads=5))


@each("dtype", FLOATS + COMPLEXES, on_opencl=["float32"])
@pytest.mark.parametrize("shape", [(25, 4, 8, 128), (19, 3, 6, 78), (22, 1, 19, 104)], ids=str)
def test_the_thread_count_changes_no_bit_of_a_stack_of_small_matrices(gemm, dtype, shape):
    members, m, n, k = shape
    a, b = normal((members, m, k), dtype, 1), normal((members, k, n), dtype, 2)
    for threads in (2, 3, 7):
        assert_same_bits(gemm(a, b, threads=threads), gemm(a, b, threads=1), threads)


def test_an_operand_times_its_transpose_takes_no_strassen_level():
    a, b = np.zeros((2, 5000, 5000), "float32")
    assert cachegemm.plan(a, b, trans_b=True, mode="fast").strassen_levels
    assert not cachegemm.plan(a, a, trans_b=True, mode="fast").strassen_levels


@each("dtype", INEXACT, on_opencl=["float32", "complex64"])
@pytest.mark.parametrize(
    "shape", [(3, 3), (40, 7), (7, 40), (300, 131), (9000, 30), (20, 9, 5), (3, 70, 50)], ids=str
)
@pytest.mark.parametrize("order", "CF")
def test_an_operand_times_its_transpose_is_exactly_symmetric(gemm, dtype, shape, order):
    a = normal(shape, dtype).copy(order)
    results = [gemm(a, a, trans_a=True, alpha=0.3), gemm(a.swapaxes(-1, -2), a)]
    if shape[-2] < 1000:
        results.append(gemm(a, a, trans_b=True, alpha=0.3))
    for result in results:
        assert_same_bits(result, result.swapaxes(-1, -2))


@each("dtype", FLOATS + COMPLEXES, on_opencl=["float32"])
def test_fast_is_exact_on_small_integers(gemm, dtype):
    (a, b), before = operands(301, 259, 515, dtype), small((301, 259), dtype)
    result = gemm(a, b, before.copy(), alpha=2, beta=-1, mode="fast")
    assert_equal(result, 2 * exact(a, b) - before)


@each("dtype", FLOATS, on_opencl=["float32"])
@pytest.mark.parametrize("poison", ["nan", "inf", "huge"])
def test_fast_is_standard_on_input_that_is_not_finite_or_near_overflow(gemm, dtype, poison):
    a, b = normal((300, 300), dtype, 1), normal((300, 300), dtype, 2) / 100
    a[7, 9] = np.finfo(dtype).max * 0.9 if poison == "huge" else float(poison)
    assert_equal(gemm(a, b, mode="fast"), gemm(a, b))
