"""What may not change a bit: threads and addresses in "standard", anything in "reproducible"."""

import itertools
import json

import numpy as np
import pytest
from conformance import digests
from support.data import INEXACT, assert_same_bits, mixed, normal
from support.formula import reproducible, sum_type
from support.paths import PRODUCTS, instruction_sets, product

import cachegemm
from cachegemm import gemm
from cachegemm._backends import cpu

FLOAT_KERNELS = [k for k in cpu.kernels() if k.available and np.dtype(k.type).kind in "fc"]
TUNINGS = [{}, {"mc": 1, "kc": 8, "nc": 1, "pack_rows": 1}, {"kc": 1000, "pack_rows": 10_000}]


def moved(x, offset):
    """Copy `x`, with its strides, to an address `offset` bytes past a cache line."""
    memory = np.empty(x.nbytes + 128, "uint8")
    copy = np.ndarray(x.shape, x.dtype, memory, -memory.ctypes.data % 64 + offset, x.strides)
    copy[...] = x
    return copy


@pytest.mark.parametrize("isa", instruction_sets())
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "float16"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("tuning", [{}, {"thread_work": 1}], ids=["derived", "forced"])
def test_standard_ignores_threads_and_addresses(isa, dtype, order, tuning):
    with cpu.overridden(isa, **tuning):
        for name, (_, right) in PRODUCTS.items():
            a, b = product(name, dtype, normal, order)
            before = gemm(a, b, threads=1)
            expected = gemm(a, b, before.copy(), alpha=0.3, beta=0.7, threads=1)
            for threads, offset in [(2, 0), (3, a.itemsize), (8, 32), (64, 1)]:
                x = moved(a, offset)
                y = moved(b, 3 * offset % 64) if right else x.T
                assert_same_bits(gemm(x, y, threads=threads), before, (name, threads))
                out = gemm(x, y, moved(before, offset), alpha=0.3, beta=0.7, threads=threads)
                assert_same_bits(out, expected, (name, threads))


@pytest.mark.parametrize("isa", instruction_sets())
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_standard_ignores_threads_on_stacks_that_leave_a_thread_one_member(isa, dtype):
    shapes = itertools.product((2, 3, 9), (1, 2, 4), (1, 5, 16), (33, 100))
    with cpu.overridden(isa, thread_work=1):
        for members, m, n, k in shapes:
            a, b = normal((members, m, k), dtype, 1), normal((members, k, n), dtype, 2)
            expected = gemm(a, b, threads=1)
            for threads in (2, 3):
                assert_same_bits(gemm(a, b, threads=threads), expected, (members, m, n, k))


@pytest.mark.parametrize(
    "shape", [(700, 900, 1100), (32, 32, 200_000), (1, 1, 3_000_000), (4, 3000, 3000)], ids=str
)
def test_standard_ignores_threads_on_large_products(shape):
    m, n, k = shape
    a, b = normal((m, k), seed=1), normal((k, n), seed=2)
    assert cachegemm.plan(a, b, threads=8).threads > 1
    expected = gemm(a, b, threads=1)
    for threads in (2, 3, 8, 64):
        assert_same_bits(gemm(a, b, threads=threads), expected, threads)


@pytest.mark.parametrize("kernel", FLOAT_KERNELS, ids=lambda kernel: kernel.name)
def test_reproducible_keeps_the_digests_on_every_kernel_and_tuning(kernel):
    stored = json.loads(digests.STORE.read_text())
    cases = [case for case, (dtype, _) in digests.CASES.items() if sum_type(dtype) == kernel.type]
    for tuning in TUNINGS:
        with cpu.overridden(kernel.isa, kernel=kernel.name, thread_work=1, **tuning):
            for case in cases:
                result = gemm(**digests.arguments(case), mode="reproducible", threads=3)
                assert digests.digest(result) == stored[case], (case, tuning)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", INEXACT, ids=str)
def test_reproducible_agrees_across_instruction_sets_on_every_path(dtype):
    for name in PRODUCTS:
        results = []
        for isa in instruction_sets():
            for order in "CF":
                with cpu.overridden(isa, thread_work=1):
                    a, b = product(name, dtype, mixed, order)
                    results.append(gemm(a, b, alpha=0.3, mode="reproducible", threads=3))
        corner = reproducible(a[..., -1:, :], b[..., -1:], alpha=0.3, dtype=dtype)
        assert_same_bits(results[0][..., -1:, -1:], corner, name)
        for result in results[1:]:
            assert_same_bits(result, results[0], name)


@pytest.mark.skipif(instruction_sets() == ["portable"], reason="this CPU has no vector kernels")
def test_reproducible_runs_on_vector_kernels():
    for name in PRODUCTS:
        assert "portable" not in cachegemm.plan(*product(name), mode="reproducible").kernel
