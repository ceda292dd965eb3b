"""Holds a right-hand operand in the layout that the C core gives it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from ..._base._dtypes import Array, DType
from ..._base._problem import PackedStorage, Quantised
from ..._machine._native import address, ffi, lib, matrix_fields, pointer, type_code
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
        return self.rows(0, self.shape[0])

    def rows(self, start: int, stop: int) -> Array:
        plain = np.empty((stop - start, self.shape[1]), self.dtype)
        lib.cg_unpack(machine(), self.record, _matrix(plain), start, len(plain))
        return plain

    def columns(self, indices: Array) -> Array:
        wanted = np.ascontiguousarray(indices, np.intp)
        plain = np.empty((len(wanted), self.shape[0]), self.dtype)
        places = ffi.from_buffer("ptrdiff_t[]", wanted)
        lib.cg_unpack_columns(machine(), self.record, _matrix(plain.T), places, len(wanted))
        return plain


class QuantisedPanels(Panels):
    """The same for a quantised matrix, which stays so."""

    bits: int

    def __init__(self, parts: Quantised) -> None:
        q, scale, offset, self.bits, self.group = parts
        k, n = q.shape
        self.shape, self.dtype = (k, n), np.dtype(np.float32)
        self._bytes, self._sides = np.dtype(f"{q.dtype.kind}1"), scale.dtype
        form = {
            "bits": self.bits,
            "zero": 1 << self.bits - 1 if q.dtype.kind == "i" else 0,
            "group_rows": self.group or -(-(k or 1) // lib.CG_BLOCK) * lib.CG_BLOCK,
            "groups": len(scale),
            "side_type": type_code(scale.dtype),
            "has_offsets": offset is not None,
        }
        self.record = ffi.new("cg_packed *", {"k": k, "n": n, "quantised": form})
        lib.cg_lay_out_quantised(machine(), self.record)
        self.nbytes = self.record.bytes
        memory = _aligned_zeros(self.nbytes, self.record.alignment)
        lib.cg_place_quantised(self.record, ffi.cast("char *", address(memory)))
        self.for_shortcut = memory.view(self.dtype), pointer(self.record)
        for i, j, block in _blocks(q):
            values = block.astype(self._bytes, copy=False)
            lib.cg_exchange_integers(self.record, _matrix(values), True, i, j, *values.shape)
        for record, sides in zip(self._side_records(), (scale, offset), strict=False):
            assert sides is not None
            lib.cg_fill_packed(machine(), record, _matrix(sides), 0, 0, *sides.shape)
        lib.cg_bound_quantised(machine(), self.record)

    def _side_records(self) -> list[Any]:
        kinds = range(1 + self.record.quantised.has_offsets)
        return [ffi.new("cg_packed *", lib.cg_sides_of(self.record, x)) for x in kinds]

    def to_quantised(self) -> Quantised:
        q, sides = np.empty(self.shape, self._bytes), []
        lib.cg_exchange_integers(self.record, _matrix(q), False, 0, 0, *self.shape)
        for record in self._side_records():
            sides.append(np.empty((record.k, record.n), self._sides))
            lib.cg_unpack(machine(), record, _matrix(sides[-1]), 0, record.k)
        offset = sides[1] if len(sides) > 1 else None
        return Quantised(q, sides[0], offset, self.bits, self.group)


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
