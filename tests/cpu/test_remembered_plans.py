"""Small products, whose plans the core remembers in one table for all threads."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support.data import assert_equal, assert_same_bits, exact, normal, operands, small
from support.paths import instruction_sets

from cachegemm import gemm
from cachegemm._backends import cpu


def test_a_plan_serves_only_its_own_strides_factors_and_kernels():
    layouts = [np.ascontiguousarray, np.asfortranarray, lambda x: np.repeat(x, 2, 1)[:, ::2]]
    factors = [(1, 0), (2, 1), (0, 3), (2**20, 0), (1, 0)]
    for shape, dtype in itertools.product([(9, 7, 5), (20, 1, 40)], ["f4", "f8", "c8", "i4"]):
        a, b = operands(*shape, dtype)
        start = small(shape[:2], dtype)
        for isa, (x, y, z) in itertools.product(
            instruction_sets(), itertools.product(layouts, repeat=3)
        ):
            with cpu.overridden(isa):
                for alpha, beta in factors:
                    out = gemm(x(a), y(b), z(start.copy()), alpha=alpha, beta=beta)
                    assert_equal(out, alpha * exact(a, b) + beta * start)


def test_a_plan_of_the_standard_mode_does_not_serve_the_reproducible_one():
    a, b = normal((1, 120), seed=1), normal((120, 4), seed=2)
    in_a_batch = gemm(np.repeat(a, 200, 0), b, mode="reproducible")[:1]
    assert (gemm(a, b) != in_a_batch).any()
    assert_same_bits(gemm(a, b, mode="reproducible"), in_a_batch)


def test_threads_with_more_shapes_than_the_table_holds():
    def multiply(first):
        for m, n in itertools.product(range(first, first + 12), range(20, 60)):
            a, b = operands(m, n, 70)
            assert_equal(gemm(a, b), exact(a, b))

    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(multiply, [30, 31, 32, 33]))) == 4


def test_calls_of_one_shape_that_differ_in_what_the_key_leaves_out():
    """Those are the epilogue, the factors' values, and whether b is a's transpose."""
    for side, mode in itertools.product([6, 44], ["standard", "reproducible", "fast"]):
        a, other, start = (small((side, side), "complex64", seed) for seed in range(3))
        vector = small((side,), "complex64")
        for b, alpha, beta, bias in itertools.product(
            [a.T, other.T], [1, 2j, vector], [0, 1, 1j], [None, vector]
        ):
            out = gemm(a, b, start.copy(), alpha=alpha, beta=beta, bias=bias, mode=mode)
            assert_equal(out, alpha * exact(a, b) + beta * start + (0 if bias is None else bias))


def test_a_plan_with_copies_serves_only_its_own_types_and_factors():
    """Types of one size give the same strides."""
    for shape, types in itertools.product(
        [(5, 3, 9), (2, 3, 300), (40, 50, 33)], [["i2", "u2", "f2"], ["i8", "f8", "c8"]]
    ):
        for left, right, result in itertools.product(types, types, ["c16", "f8", "i8"]):
            if not (
                np.can_cast(left, result, "same_kind") and np.can_cast(right, result, "same_kind")
            ):
                continue
            a, b = small(shape[::2], left), small(shape[1:], right, 1)
            start = small(shape[:2], result, 2)
            for trans, (alpha, beta), mode in itertools.product(
                "TC", [(1, 0), (2, 1), (1, 0)], ["standard", "reproducible"]
            ):
                out = gemm(a, b, start.copy(), alpha=alpha, beta=beta, trans_b=trans, mode=mode)
                product = exact(a, b.T.conj() if trans == "C" else b.T)
                assert_equal(out, alpha * product + beta * start)


def test_a_plan_for_small_integers_does_not_serve_large_ones():
    a, b = operands(40, 50, 60, "int64")
    for scale in [1, 2**20, 2**40, 1]:
        assert_equal(gemm(a * scale, b), a * scale @ b)


def test_tiny_operands_are_copied_from_any_strides():
    layouts = [
        np.asfortranarray,
        lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
        lambda x: np.asfortranarray(np.repeat(x, 3, 0))[::3],
        lambda x: np.broadcast_to(x[:, :1], x.shape),
    ]
    shapes = [(1, 2, 2), (2, 1, 23), (5, 3, 2), (73, 1, 3), (9, 32, 32), (3, 33, 32)]
    for shape, dtype in itertools.product(shapes, ["f4", "f8", "c8", "c16", "i4", "i8"]):
        for (x, y), order in itertools.product(itertools.product(layouts, repeat=2), "CF"):
            a, b = operands(*shape, dtype)
            a, b = x(a), y(b)
            for beta in (0, 1, 0):
                out = gemm(a, b, np.ones(shape[:2], dtype, order), beta=beta)
                assert_equal(out, exact(a, b) + beta)
