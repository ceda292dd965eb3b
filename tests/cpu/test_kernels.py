"""Every kernel in the registry, at every edge of its tile and blocks, on every path."""

import contextlib
import itertools

import numpy as np
import pytest
from support.data import assert_equal, assert_same_bits, exact, operands, small
from support.layouts import laid_out, only_writes
from support.paths import PRODUCTS, instruction_sets, product
from support.system import FE_INVALID, libm

import cachegemm
from cachegemm import gemm
from cachegemm._backends import cpu

KERNELS = [kernel for kernel in cpu.kernels() if kernel.available]
kernels = pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
# The types that reach a kernel, by the type of its sums.
INPUTS = {
    "float32": ["float32", "float16", "bfloat16"],
    "float64": ["float64"],
    "complex64": ["complex64"],
    "complex128": ["complex128"],
    "int32": ["int32", "int8", "uint8", "int16"],
    "int64": ["int64", "uint64"],
    "bool": ["bool"],
}


@contextlib.contextmanager
def forced(kernel, **tuning):
    """Prefer `kernel`. Yields a check of one product, and asserts that some check ran on it."""
    used = set()

    def check(a, b, layouts=("C", "C", "range"), **options):
        dtype = kernel.type if kernel.type.startswith("int") else a.dtype
        expected = exact(a, b)
        before = small(expected.shape, dtype, 3)
        if layouts[0]:
            a, b = laid_out(a, layouts[0]), laid_out(b, layouts[1])
        out = laid_out(before, layouts[2])
        plan = cachegemm.plan(a, b, out, **options)
        used.add(plan.kernel)
        with only_writes(out):
            gemm(a, b, out, beta=1, **options)
        assert_equal(out, expected + before, (a.shape, b.shape, a.dtype, layouts, plan))
        out[...] = np.nan if out.dtype.kind in "fc" else 1
        assert_equal(gemm(a, b, out, **options), expected, (a.shape, b.shape, a.dtype, plan))

    with cpu.overridden(kernel.isa, kernel=kernel.name, **tuning):
        yield check
    assert kernel.name in used


def around(*sizes):
    return sorted({size + step for size in sizes for step in (-1, 0, 1)} - {0})


def test_the_registry_is_well_formed():
    names = [kernel.name for kernel in cpu.kernels()]
    assert len(set(names)) == len(names)
    vector_bytes = {"portable": 16, "neon": 16, "avx2": 32, "avx512": 64}
    for kernel in cpu.kernels():  # a tile is whole vectors wide
        sum_bytes = max(np.dtype(kernel.type).itemsize, 4)
        assert kernel.nr * sum_bytes % vector_bytes[kernel.isa] == 0, kernel
    for isa in instruction_sets():
        assert {kernel.type for kernel in KERNELS if kernel.isa == isa} == set(INPUTS)


def test_the_widest_instruction_set_is_the_default():
    assert "portable" in instruction_sets()
    with cpu.overridden():
        assert cpu.isa() == max(
            instruction_sets(), key=["portable", "neon", "avx2", "avx512"].index
        )


@kernels
@pytest.mark.parametrize("pack_rows", [1, 10_000], ids=["packed", "unpacked"])
def test_every_part_of_a_tile(kernel, pack_rows):
    depths = itertools.cycle([*range(1, 10), *around(16, 32, 64)])
    with forced(kernel, pack_rows=pack_rows) as check:
        for m, n in itertools.product(range(1, kernel.mr + 1), range(1, kernel.nr + 1)):
            check(*operands(m, n, next(depths), kernel.type))
            check(*operands(2 * kernel.mr + m, 2 * kernel.nr + n, 64 + next(depths), kernel.type))
        check(*operands(200, 200, 200, kernel.type))


@kernels
@pytest.mark.parametrize("threads", [1, 3])
def test_tiny_blocks(kernel, threads):
    mc, nc, kc = 2 * kernel.mr, 2 * kernel.nr, 64 if kernel.type == "bool" else 16
    layouts = itertools.cycle(itertools.product(["C", "F range", "both steps"], repeat=3))
    dtypes = itertools.cycle(INPUTS[kernel.type] + [kernel.type] * 3)
    with forced(kernel, mc=mc, nc=nc, kc=kc, pack_rows=1, thread_work=1) as check:
        for shape in itertools.product(around(mc, 3 * mc), around(nc, 3 * nc), around(kc, 9 * kc)):
            check(*operands(*shape, next(dtypes)), next(layouts), threads=threads)


@kernels
def test_either_side_of_the_derived_blocks(kernel):
    with forced(kernel) as check:
        plan = cachegemm.plan(*operands(1500, 1500, 1500, kernel.type), threads=1)
        for m in around(plan.mc):
            check(*operands(m, 3 * kernel.nr + 1, 70, kernel.type), threads=1)
        for n in around(plan.nc):
            check(*operands(150, n, 70, kernel.type), threads=1)
        for k in around(plan.kc, 2 * plan.kc):
            check(*operands(150, 3 * kernel.nr + 1, k, kernel.type), threads=1)


@kernels
def test_every_path(kernel):
    with forced(kernel, thread_work=1) as check:
        for dtype, name, order in itertools.product(INPUTS[kernel.type], PRODUCTS, "CF"):
            check(*product(name, dtype, order=order), (None, None, order), threads=3)


@kernels
def test_few_rows_or_columns_with_short_and_ragged_k(kernel):
    """These reach every form of the dot kernel, and the packing of short lines."""
    depths = itertools.cycle([*range(1, 10), 17, 24, 25, 67, 300, 1400])
    layouts = itertools.cycle(itertools.product("CF", repeat=3))
    with forced(kernel) as check:
        for m, n in itertools.product([*range(1, 11), 13, 100], [*range(1, 11), 13, 16, 17, 150]):
            check(*operands(m, n, next(depths), kernel.type), next(layouts))
            check(*operands(m, n, next(depths), kernel.type), ("C", "F", "range"))
        check(*operands(70, 70, 70, kernel.type))


real_kernels = pytest.mark.parametrize(
    "kernel", [x for x in KERNELS if x.type.startswith("float")], ids=lambda kernel: kernel.name
)


@kernels
def test_a_tiny_result_with_a_long_k(kernel):
    depths = itertools.cycle([*range(31, 37), 301, 5003])
    with forced(kernel) as check:
        for n in range(1, 2 * kernel.nr + 2):
            check(*operands(1, n, next(depths), kernel.type), ("C", "C", "C"))
        for m, n in itertools.product([2, 3, 4], range(1, kernel.nr + 1)):
            check(*operands(m, n, next(depths), kernel.type), ("C", "C", "C"))
        a, b = (small((5, *shape), kernel.type, 1) for shape in [(1, 45), (45, 7)])
        assert_equal(gemm(a, b), exact(a, b))
        check(*operands(200, 200, 200, kernel.type))


@kernels
@pytest.mark.parametrize("padding", [0, 4], ids=["streamed", "in place"])
def test_every_width_of_a_few_rows(kernel, padding):
    stride = -(-5 * kernel.nr // 128) * 128 + padding  # unpadded, b's rows favour a few sets
    heights = itertools.cycle([1, 2, 3, 4, 5, 7, 16])
    with forced(kernel) as check:
        for n in range(2 * kernel.nr + 1, 5 * kernel.nr + 1):
            a, b = operands(next(heights), stride, 260 + n % 7, kernel.type)
            check(a, b[:, :n], (None, None, "C"))
        if kernel.type.startswith("float"):
            # For a single row, Zen 3 streams a padded b that is as large as float64's.
            for rows in [2] if padding and kernel.type == "float64" else [1, 2]:
                streams = cachegemm.plan(a[[0] * rows], b[:, :n]).path == "thin-stream"
                assert streams == (padding == 0)
        check(*operands(200, 200, 200, kernel.type))


@pytest.mark.skipif("avx512" not in instruction_sets(), reason="needs AVX-512")
@pytest.mark.parametrize(("n", "nr"), [(48, 48), (64, 64), (80, 48), (100, 64), (1024, 48)])
def test_the_tile_suits_a_narrow_result(n, nr):
    a, b = operands(2000, n, 300, "float32")
    with cpu.overridden("avx512"):
        assert cachegemm.plan(a, b).nr == nr
        assert_equal(gemm(a, b), exact(a, b))


@real_kernels
@pytest.mark.parametrize("out", ["C", "F", "range"])
def test_lists_of_points(kernel, out):
    with forced(kernel) as check:
        for m, n, k in itertools.product([3, 131, 1000], range(1, 6), range(1, 6)):
            check(*operands(m, n, k, kernel.type), ("C", "C", out))
        a, b = operands(1000, 1, 3, kernel.type)
        assert (cachegemm.plan(a, b).body == "points") == ("portablefma" not in kernel.name)
        assert_equal(gemm(a, b, alpha=-2), -2 * exact(a, b))


@real_kernels
def test_every_shape_of_a_stack_member(kernel):
    depths = itertools.cycle([1, 2, 5, 16, 33])
    with cpu.overridden(kernel.isa, kernel=kernel.name):
        for m, n in itertools.product([*range(1, 19), 24], [*range(1, 18), *around(24, 32, 48)]):
            k = next(depths)
            a, b = small((5, m, k), kernel.type, 1), small((5, k, n), kernel.type, 2)
            assert_equal(gemm(a, b, threads=1), exact(a, b), (m, n, k))


@real_kernels
@pytest.mark.parametrize("m", [4, 7, 8, 15, 24])
def test_every_depth_of_a_stack_member(kernel, m):
    with cpu.overridden(kernel.isa, kernel=kernel.name):
        for n, k in itertools.product([3, 8, 16, 21, 32], range(1, 34)):
            a, b = small((40, m, k), kernel.type, 1), small((40, k, n), kernel.type, 2)
            assert_same_bits(gemm(a, b, threads=1), (exact(a, b) + 0).astype(kernel.type), (n, k))


@real_kernels
def test_long_narrow_results_of_every_short_depth(kernel):
    with cpu.overridden(kernel.isa, kernel=kernel.name):
        for m, n, k in itertools.product([7, 333, 5003], [5, 8, 13, 32], range(1, 23)):
            a, b = operands(m, n, k, kernel.type)
            assert_equal(gemm(a, b, alpha=-2), -2 * exact(a, b), (m, n, k))


def test_a_result_of_one_tile_gets_no_team_unless_k_is_cut():
    for k in range(100, 30_000, 700):
        plan = cachegemm.plan(np.ones((k, 2), "uint8").T, np.ones((k, 2), "uint8"), threads=8)
        assert plan.threads <= plan.k_splits


def test_the_products_reach_every_path():
    plans = [cachegemm.plan(*product(name, order=order)) for name in PRODUCTS for order in "CF"]
    words = {word for plan in plans for word in plan.path.split("-")}
    assert words - {"tall"} == {"small", "thin", "blocked", "dot", "gram", "stream", "across"}
    assert any(plan.k_splits > 1 for plan in plans)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "complex128", "int8"])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
def test_either_side_of_each_change_of_plan(dtype, orders):
    """Grow one size at a time; wherever the path or the threads change, check both neighbours."""
    x, y = (small((2100, 2100), dtype, 1).copy(order) for order in orders)

    def sliced(base, axes, size):
        m, n, k = (size if axis in axes else fixed for axis, fixed in zip("mnk", base, strict=True))
        return x[:m, :k], y[:k, :n]

    def summary(a, b):
        plan = cachegemm.plan(a, b, threads=3)
        return plan.path, plan.kernel, plan.pack_a, plan.pack_b, plan.threads, plan.k_splits > 1

    changes = 0
    for base, axes in [*itertools.product([(2, 2, 2100), (9, 700, 300)], "mnk"), ((0,) * 3, "mnk")]:
        sizes = range(1, 2100 if len(axes) == 1 else 400)
        plans = [summary(*sliced(base, axes, size)) for size in sizes]
        for size in (s for s, (p, q) in enumerate(itertools.pairwise(plans), 1) if p != q):
            changes += 1
            for a, b in (sliced(base, axes, size), sliced(base, axes, size + 1)):
                assert_equal(gemm(a, b, threads=3), exact(a, b), (a.shape, b.shape))
    assert changes > 3


@pytest.mark.parametrize("isa", instruction_sets())
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nan_and_infinity_stay_in_their_row_and_column(isa, dtype):
    with cpu.overridden(isa), np.errstate(invalid="ignore"):
        for name, order in itertools.product(PRODUCTS, "CF"):
            a, b = product(name, dtype, order=order)
            a.flat[-1], b.flat[0] = np.inf, np.nan
            assert_equal(gemm(a, b), exact(a, b), name)


@pytest.mark.parametrize("isa", instruction_sets())
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_no_lane_multiplies_what_an_earlier_call_left(isa, dtype):
    """Leftover denormals would cost 40 times the time. Infinities show, by the invalid flag."""
    poison = np.full((400, 400), np.inf, "float32" if dtype == "float32" else "float64")
    with cpu.overridden(isa):
        for k, layout in itertools.product([5, 70, 300], ["C", "F", "both steps"]):
            a, b = np.zeros((300, k), dtype), laid_out(np.ones((k, 179), dtype), layout)
            gemm(poison, poison, threads=1)
            libm.feclearexcept(FE_INVALID)
            gemm(a, b, threads=1)
            assert not libm.fetestexcept(FE_INVALID), (k, layout)
