"""Describes an operand to TMA, Hopper's Tensor Memory Accelerator, for kernels/tma.cl."""

from __future__ import annotations

from typing import NamedTuple

from ._routes import Reading
from ._schedule import round_up
from ._tiles import CHUNK_BYTES, Tile
from ._views import View, transposed


class TensorMap(NamedTuple):
    """All but the buffer's address. The axes are the fast one, the slow one and the stack."""

    start: int  # in bytes, as are the next two
    itemsize: int
    strides: tuple[int, int]  # of the last two axes
    sizes: tuple[int, int, int]
    box: tuple[int, int, int]


def _map(tile: Tile, lines: View, along_k: bool, box_lines: int, receivers: int) -> TensorMap:
    runs: View = lines if along_k else transposed(lines)
    (members, rows, columns), (member, row, _), size = runs.shape, runs.strides, runs.dtype.itemsize
    members = members if member else 1
    # An axis of one element may come with any stride, but the driver checks it all the same.
    pitch = row * size if rows > 1 else round_up(columns * size, CHUNK_BYTES)
    strides = pitch, member * size if members > 1 else pitch * rows
    box_rows = (box_lines if along_k else tile.depth) // receivers  # as in kernels/tma.cl
    return TensorMap(
        runs.offset * size, size, strides, (columns, rows, members), (tile.depth, box_rows, 1)
    )


def resized(given: tuple[TensorMap, ...], side: int, lines: int) -> tuple[TensorMap, ...]:
    """Give one operand other lines. It is a single matrix, whose fast axis is k."""
    start, itemsize, (pitch, _), (columns, _, _), box = given[side]
    own = TensorMap(start, itemsize, (pitch, pitch * lines), (columns, lines, 1), box)
    return (given[0], own) if side else (own, given[1])


def maps(tile: Tile, readings: tuple[Reading, Reading], a: View, b: View) -> tuple[TensorMap, ...]:
    """Return what a tile's kernel needs of `a`, and of `b` transposed."""
    if not tile.uses_tma:
        return ()
    down, across = tile.cluster
    return (
        _map(tile, a, readings[0].along_k, tile.rows // down, across),
        _map(tile, b, readings[1].along_k, tile.columns // across, down),
    )
