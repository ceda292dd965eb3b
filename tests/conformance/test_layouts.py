"""Any strides serve for all three operands, and `out` may share memory with the inputs."""

import itertools

import numpy as np
import pytest
from support.data import ALL_TYPES, FLOATS, assert_equal, each, exact, operands, small
from support.layouts import LAYOUTS, laid_out, only_writes

CUTS = [
    ("C", "F"),
    ("range", "F range"),
    ("row steps",),
    ("column steps",),
    ("both steps", "F steps"),
]


def check(gemm, a, b, layouts, *, trans_a=False, trans_b=False):
    before = small((len(a), b.shape[1]), a.dtype, 3)
    left = laid_out(a.T if trans_a else a, layouts[0])
    right = laid_out(b.T if trans_b else b, layouts[1])
    out = laid_out(before, layouts[2])
    with only_writes(out):
        gemm(left, right, out, beta=1, trans_a=trans_a, trans_b=trans_b)
    assert_equal(out, exact(a, b) + before, (layouts, trans_a, trans_b))


@pytest.mark.slow_on_opencl
@pytest.mark.parametrize("shape", [(143, 284, 395), (128, 256, 384)], ids=str)
@pytest.mark.parametrize("cut", CUTS, ids=lambda cut: cut[0])
@each("dtype", FLOATS, on_opencl=["float32"])
def test_ranges_and_steps_in_every_order_and_transposition(gemm, dtype, cut, shape):
    a, b = operands(*shape, dtype)
    for layouts in itertools.product(cut, repeat=3):
        for trans_a, trans_b in itertools.product([False, True], repeat=2):
            check(gemm, a, b, layouts, trans_a=trans_a, trans_b=trans_b)


@pytest.mark.parametrize("layout", LAYOUTS)
@each("dtype", ALL_TYPES, on_opencl=["float32", "complex64", "float16", "int8"])
def test_every_layout_as_each_operand(gemm, dtype, layout):
    for shape in [(3, 4, 5), (1, 37, 70), (37, 1, 70), (4, 90, 70), (53, 67, 90)]:
        a, b = operands(*shape, dtype)
        for layouts in [(layout, "C", "C"), ("C", layout, "C"), ("C", "C", layout), (layout,) * 3]:
            check(gemm, a, b, layouts)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("size", [4, 30])
def test_stacks_in_every_layout(gemm, layout, size):
    a, b = small((3, 5, size, size), seed=1), small((5, size, size), seed=2)
    out = laid_out(np.zeros_like(a), layout)
    with only_writes(out):
        gemm(laid_out(a, layout), laid_out(b, layout), out)
    assert_equal(out, exact(a, b))


@pytest.mark.parametrize("size", [3, 70])
def test_zero_strides(gemm, size):
    x = small((size, size))
    for part in (x[:1], x[:, :1], x[:1, :1]):
        spread = np.broadcast_to(part, x.shape)
        assert_equal(gemm(spread, x), exact(spread, x))
        assert_equal(gemm(x, spread), exact(x, spread))
    stack, repeated = small((6, size, size)), np.broadcast_to(x, (6, size, size))
    for a, b in [(stack, repeated), (repeated, stack), (repeated, repeated)]:
        assert_equal(gemm(a, b), exact(a, b))


def test_an_input_may_overlap_itself(gemm):
    windows = np.lib.stride_tricks.sliding_window_view(small(200), 50)
    assert_equal(gemm(windows, windows.T), exact(windows, windows.T))


def test_read_only_and_mapped_files(gemm, tmp_path):
    a, b = operands(60, 50, 40)
    np.save(tmp_path / "a.npy", a)
    b.flags.writeable = False
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", "float32", (60, 50))
    assert gemm(np.load(tmp_path / "a.npy", mmap_mode="r"), b, out) is out
    out.flush()
    assert_equal(np.load(tmp_path / "out.npy"), exact(a, b))


# Each takes a matrix of n + 1 rows and columns, and returns a, b and out.
ALIASES = {
    "out is a": lambda x: (x, x.copy(), x),
    "out is b": lambda x: (x.copy(), x, x),
    "out is both": lambda x: (x, x, x),
    "out is a, transposed": lambda x: (x.T, x.copy(), x),
    "gram": lambda x: (x.T, x, x),
    "one row on": lambda x: (x[:-1], x.copy(), x[1:]),
    "one row back": lambda x: (x[1:], x.copy(), x[:-1]),
    "one column on": lambda x: (x.copy(), x[:, :-1], x[:, 1:]),
    "reversed": lambda x: (x[::-1, ::-1], x.copy(), x),
    "a broadcast row": lambda x: (np.broadcast_to(x[0], x.shape), x.copy(), x),
    "a vector": lambda x: (x.copy(), x[0], x[0]),
    "a row of the matrix": lambda x: (x, x[0].copy(), x[-1]),
    "one shared element": lambda x: (x[:2, :2], x[:2, :2].copy(), x[1:3, 1:3]),
    "a scalar": lambda x: (x[0], x[1], x[0, 1, ...]),
}


@pytest.mark.parametrize("alias", ALIASES)
@pytest.mark.parametrize("n", [3, 20, 300])
@pytest.mark.parametrize("beta", [0, 2])
def test_out_may_share_memory_with_an_input(gemm, alias, n, beta):
    a, b, out = ALIASES[alias](small((n + 1, n + 1)))
    expected = exact(a, b) + beta * out
    assert_equal(gemm(a, b, out, beta=beta), expected)


def test_out_may_be_a_stack_that_holds_the_shared_operand(gemm):
    stack = small((50, 4, 4))
    expected = exact(stack, stack[0])
    assert_equal(gemm(stack, stack[0], stack), expected)


def test_out_may_share_memory_with_an_input_of_another_type(gemm):
    out = np.zeros((40, 40), "int32")
    a, b = out.view("int8")[:, :40], small((40, 40), "int8")
    a[...] = small((40, 40), "int8", 1)
    expected = exact(a, b)
    assert_equal(gemm(a, b, out), expected)


@pytest.mark.parametrize("n", [4, 300])
def test_out_may_share_memory_with_bias_and_alpha(gemm, n):
    a, b = operands(n, n, 600)
    for pick in (lambda x: x, lambda x: x[0], lambda x: x.T):
        out = small((n, n))
        expected = exact(a, b) * out[1] + pick(out)
        assert_equal(gemm(a, b, out, alpha=out[1], bias=pick(out)), expected)


@pytest.mark.parametrize("order", "CF")
def test_disjoint_blocks_of_one_array(gemm, order):
    x, j = small((200, 200)).copy(order), 48
    expected = x.copy()
    expected[j:, j:] -= exact(x[j:, :j], x[:j, j:])
    gemm(x[j:, :j], x[:j, j:], x[j:, j:], alpha=-1, beta=1)
    assert_equal(x, expected)


def test_out_may_interleave_its_rows(gemm):
    a, b = operands(3, 4, 5)
    out = np.lib.stride_tricks.as_strided(np.zeros(20, "float32"), (3, 4), (8, 12))
    assert_equal(gemm(a, b, out), exact(a, b))
