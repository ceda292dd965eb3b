"""Stacks of matrices in a device buffer, and the padded layout that new ones get."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...._base._dtypes import Array, DType
from ._coding import Coding
from ._schedule import round_up
from ._tiles import CHUNK_BYTES

Triple: TypeAlias = tuple[int, int, int]

LINE_BYTES, SECTOR_BYTES = 128, 32  # of the device's caches, which move whole sectors
_WORDS = tuple(map(np.dtype, ("complex128", "uint64", "uint32")))  # only their sizes matter


class View(NamedTuple):
    """Members, rows and columns in a buffer. It slices and transposes like a 3-D numpy array."""

    buffer: Any
    dtype: DType
    shape: Triple
    strides: Triple  # in elements, as is the offset
    offset: int = 0
    coding: Coding | None = None  # of quantised weights, whose strides only number them

    @property
    def layout(self) -> tuple[int, int, int, int]:
        if self.coding:  # as kernels/weights.cl says
            first = self.offset % max(self.strides)
            return self.offset - first, first, *self.strides[1:]
        return self.offset, *self.strides

    @property
    def end(self) -> int:
        """The offset just past the last element in memory."""
        reach = ((x - 1) * max(step, 0) for x, step in zip(self.shape, self.strides, strict=True))
        return self.offset + sum(reach) + 1

    def is_aligned(self, elements: int) -> bool:
        """Tell whether rows are dense, and each starts at a multiple of `elements`."""
        (members, _, columns), (member, row, column) = self.shape, self.strides
        starts = self.offset | row | (member if members > 1 else 0)
        return (column == 1 or columns == 1) and starts % elements == 0


Matrices: TypeAlias = "View | Array"  # on the device or on the host; always three axes


def transposed(x: Any) -> Any:
    if not isinstance(x, View):
        return x.swapaxes(1, 2)
    (members, rows, columns), (member, row, column) = x.shape, x.strides
    return View(x.buffer, x.dtype, (members, columns, rows), (member, column, row), *x[4:])


def cut(x: Matrices, start: Triple, shape: Triple) -> Any:
    if shape == x.shape:
        return x
    if isinstance(x, View):
        offset = x.offset + sum(i * step for i, step in zip(start, x.strides, strict=True))
        return x._replace(shape=shape, offset=offset)
    return x[tuple(slice(i, i + size) for i, size in zip(start, shape, strict=True))]


def is_row_major(x: Matrices) -> bool:
    """Tell whether neighbours in a row lie closer in memory than neighbours in a column."""
    (_, rows, columns), (_, row, column) = x.shape, x.strides
    if rows == 1 or not row:
        return True
    return columns > 1 and 0 < abs(column) <= abs(row)


def in_words(*views: View) -> tuple[View, ...]:
    """Join neighbours in the rows of like views, into the widest elements that they all allow."""
    members, rows, columns = views[0].shape
    for word in _WORDS:
        count = word.itemsize // views[0].dtype.itemsize
        if count > 1 and columns % count == 0 and all(x.is_aligned(count) for x in views):
            shape = (members, rows, columns // count)
            return tuple(
                View(buffer, word, shape, (member // count, row // count, 1), offset // count)
                for buffer, _, _, (member, row, _), offset, _ in views
            )
    return views


def pitch(columns: int, dtype: DType) -> int:
    """Space rows so that they start on a sector, and long ones on a cache line."""
    size = columns * dtype.itemsize
    return round_up(size, LINE_BYTES if size > 8 * LINE_BYTES else SECTOR_BYTES) // dtype.itemsize


def padded(shape: Triple, dtype: DType) -> View:
    """Lay out row-major matrices with padded rows; the view has no buffer yet."""
    row = pitch(shape[2], dtype)
    return View(None, dtype, shape, (shape[1] * row, row, 1))


def mirror(host: Matrices, dtype: DType) -> View:
    """Lay out a copy of host matrices: in their own order, and with broadcast axes stored once."""
    if not is_row_major(host):
        flipped: View = transposed(mirror(transposed(host), dtype))
        return flipped
    stored = [size if step else 1 for size, step in zip(host.shape, host.strides, strict=True)]
    members, rows, columns = stored
    row = pitch(columns, dtype) if columns * dtype.itemsize > CHUNK_BYTES else columns
    strides = (rows * row * (members > 1), row * (rows > 1), int(columns > 1))
    return View(None, dtype, (host.shape[0], host.shape[1], host.shape[2]), strides)


def nbytes(view: View) -> int:
    """Return the size of a buffer for this layout, in whole chunks."""
    return round_up(view.end * view.dtype.itemsize, CHUNK_BYTES)
