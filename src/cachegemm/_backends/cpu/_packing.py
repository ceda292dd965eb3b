"""Holds a right-hand operand in the layout that the C core gives it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from ..._dtypes import Array, DType
from ..._native import address, ffi, lib, matrix_fields, pointer, type_code
from ..._problem import PackedStorage
from ._settings import machine

_BLOCK_ELEMENTS = 1 << 17  # converted at a time: they stay in L2, and Ctrl-C comes in between


class Panels(PackedStorage):
    """A cg_packed, and the memory that it points to."""

    def __init__(self, matrix: Array, dtype: DType, conjugate: bool) -> None:
        k, n = matrix.shape
        self.shape, self.dtype = (k, n), dtype
        self.record = ffi.new(
            "cg_packed *", lib.cg_lay_out_packed(machine(), type_code(dtype), k, n)
        )
        self.nbytes = self.record.bytes
        memory = _aligned_zeros(self.nbytes, self.record.alignment)
        self.record.matrix.data = ffi.cast("char *", address(memory))
        self.for_shortcut = memory.view(dtype), pointer(self.record)
        with np.errstate(all="ignore"):
            for i, j, block in _blocks(matrix):
                values = block.astype(dtype, copy=False)
                source = _matrix(values, conjugate)
                lib.cg_fill_packed(machine(), self.record, source, i, j, *values.shape)

    def to_numpy(self) -> Array:
        plain = np.empty(self.shape, self.dtype)
        lib.cg_unpack(machine(), self.record, _matrix(plain))
        return plain


def _matrix(array: Array, conjugate: bool = False) -> Any:
    """Make a whole cg_matrix: cffi would not clear the other fields of a tuple passed by value."""
    return ffi.new("cg_matrix *", matrix_fields(array, array.strides, conjugate))[0]


def _blocks(matrix: Array) -> Iterator[tuple[int, int, Array]]:
    """Cover the matrix with blocks that are long in the direction in which its memory runs."""
    by_rows = abs(matrix.strides[1]) <= abs(matrix.strides[0])
    long = min(matrix.shape[by_rows], _BLOCK_ELEMENTS // 64) or 1
    height, width = (_BLOCK_ELEMENTS // long, long) if by_rows else (long, _BLOCK_ELEMENTS // long)
    if matrix.size:
        for i, j in product(range(0, matrix.shape[0], height), range(0, matrix.shape[1], width)):
            yield i, j, matrix[i : i + height, j : j + width]


def _aligned_zeros(nbytes: int, alignment: int) -> Array:
    memory = np.zeros(nbytes + alignment, np.uint8)
    start = -address(memory) % alignment
    return memory[start : start + nbytes]
