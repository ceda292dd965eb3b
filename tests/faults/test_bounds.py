"""No path reads or writes outside its operands, or overflows an offset."""

import ctypes
import itertools
import mmap

import numpy as np
import pytest
from support.children import in_child
from support.data import assert_equal, exact, operands, small
from support.paths import PRODUCTS, instruction_sets, product
from support.system import forbid

import cachegemm
from cachegemm._backends import cpu

TYPES = ["float32", "float64", "complex64", "float16", "int8", "int16", "int32", "int64", "bool"]


class Fenced:
    """Memory between two inaccessible pages."""

    def __init__(self, size=4 << 20):
        self.size = size
        self.memory = mmap.mmap(-1, size + 2 * mmap.PAGESIZE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        for fence in (start, start + mmap.PAGESIZE + size):
            forbid(fence, mmap.PAGESIZE)

    def hold(self, values, at_end, order="C"):
        offset = mmap.PAGESIZE + (self.size - values.nbytes if at_end else 0)
        copy = np.ndarray(values.shape, values.dtype, self.memory, offset, order=order)
        copy[...] = values
        return copy


def check_fenced(fences, a, b, orders):
    expected = exact(a, b)
    zeros = np.zeros(expected.shape, "int32" if a.dtype == "int8" else a.dtype)
    for at_end in (False, True):
        left, right, out = map(Fenced.hold, fences, (a, b, zeros), [at_end] * 3, orders)
        assert_equal(cachegemm.gemm(left, right, out), expected)
    bias = None if a.dtype == bool else fences[3].hold(zeros[..., :1, :], at_end=True)
    assert_equal(cachegemm.gemm(left, right, out, beta=1, bias=bias), 2 * expected)
    if b.ndim == 2:
        assert_equal(cachegemm.gemm(left, cachegemm.pack(right), out), expected)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", TYPES)
@in_child
def test_operands_against_inaccessible_pages(dtype):
    fences = [Fenced() for _ in range(4)]
    orders = itertools.cycle(itertools.product("CF", repeat=3))
    a, b = operands(17, 17, 17, dtype)
    # Every m and n, and between them every k in every order; float32 gets every triple.
    for isa, m, n in itertools.product(instruction_sets(), range(1, 18), range(1, 18)):
        with cpu.overridden(isa):
            for k in range(1, 18) if dtype == "float32" else (1 + (m + n) % 17, 1 + m * n % 17):
                check_fenced(fences, a[:m, :k], b[:k, :n], next(orders))
    for name, order in itertools.product(PRODUCTS, ["CCC", "FFF", "CFC"]):
        check_fenced(fences, *product(name, dtype), order)
    for isa in instruction_sets():
        with cpu.overridden(isa):
            for size in range(1, 18):
                stack = small((5, size, size), dtype)
                check_fenced(fences, stack, stack, "CCC")
                check_fenced(fences, *operands(1, size, 99, dtype), "CCC")
            for m, n, k in itertools.product([160, 163], range(1, 5), range(1, 5)):
                check_fenced(fences, *operands(m, n, k, dtype), "CCC")
                check_fenced(fences, small((3, 2, k), dtype), small((3, k, n), dtype), "CCC")


@pytest.mark.posix("needs a sparse file")
@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "int8"])
@in_child
def test_a_row_stride_past_2_to_the_31_elements(tmp_path, dtype):
    def spread(values, axis):
        moved = np.moveaxis(values, axis, 0)
        shape = (len(moved), 2**31 + 24)
        file = np.memmap(tmp_path / "sparse", values.dtype, "w+", shape=shape)
        view = file[:, : moved[0].size].reshape(moved.shape)
        view[...] = moved
        return np.moveaxis(view, 0, axis)

    shapes = [((3, 4), (4, 5)), ((1, 40), (40, 50)), ((70, 40), (40, 60)), ((3, 4, 4), (3, 4, 4))]
    for (left, right), which, axis in itertools.product(shapes, range(3), range(2)):
        a, b = small(left, dtype, 1), small(right, dtype, 2)
        arrays = [a, b, np.zeros_like(cachegemm.gemm(a, b))]
        arrays[which] = spread(arrays[which], axis)
        assert_equal(cachegemm.gemm(*arrays), exact(a, b), (left, which, axis))
    (tmp_path / "sparse").unlink()


@pytest.mark.slow
@in_child
def test_a_sum_of_more_than_2_to_the_31_terms():
    k = 2**31 + 5
    a, b = np.zeros(k, "int8"), np.zeros(k, "int8")  # pages that are only read take no memory
    a[[0, -1]], b[[0, -1]] = [2, 3], [5, 7]
    assert cachegemm.gemm(a, b) == 31
