"""Decides how a product kernel reads an operand: in place, or from a packed copy."""

from __future__ import annotations

import math
from typing import NamedTuple, TypeAlias

from ...._base._dtypes import DType, Types
from . import _views
from ._coding import Coding
from ._schedule import Extent, round_up
from ._tiles import CHUNK_BYTES, Tile, is_byte
from ._views import LINE_BYTES, SECTOR_BYTES, Matrices, View, transposed

# A kernel reads an ill-aligned operand in place, more slowly. A pass that packs it can pay once
# each element is used this many times. For tensor cores that depends on the alignment in bytes.
_PACK_REUSE = 384
_NARROW_REUSE = {4: 256, 8: 512, 16: 1024}
_WIDE_REUSE = {8: 640, 16: 2048}
_TMA_REUSE = {16: 8192}  # TMA loses less to ill-aligned rows
_SHORT_K = 128  # up to here a product's time goes to its result, and no such pass pays

Reuses: TypeAlias = tuple[int, int]  # the uses of an element of `a`, and of `b`
NO_REUSE: Reuses = (0, 0)  # with which kernels read in place all that they can


class Access(NamedTuple):
    """How `a`, or `b` transposed, lies in memory. The defaults are the best case."""

    along_k: bool = True  # whether k is the fast axis
    alignment: int = LINE_BYTES  # of each run along the fast axis, in bytes; 1 if they have gaps
    is_plain: bool = True  # whether runs follow each other upwards, as TMA needs
    coding: Coding | None = None


Accesses: TypeAlias = tuple[Access, Access]  # of `a`, and of `b` transposed
ALIGNED: Accesses = (Access(), Access())


class Reading(NamedTuple):
    """How a product kernel reads one operand."""

    dtype: DType
    along_k: bool
    in_chunks: bool
    unit_bytes: int = CHUNK_BYTES  # what one copy moves, for the tensor cores
    coding: Coding | None = None  # of quantised weights that the kernel expands itself


def access_of(lines: View) -> Access:
    if lines.coding:
        return Access(coding=lines.coding)
    along_k = _views.is_row_major(lines)
    runs = lines if along_k else transposed(lines)
    (members, rows, columns), (member, row, column) = runs.shape, runs.strides
    is_plain = row >= columns and member >= 0
    if column != 1 and columns > 1:
        return Access(along_k, 1, is_plain)
    starts = math.gcd(runs.offset, row * (rows > 1), member * (members > 1))
    return Access(along_k, math.gcd(starts * runs.dtype.itemsize, LINE_BYTES), is_plain)


def accesses(a: Matrices, b: Matrices) -> Accesses:
    """Describe both operands by their strides alone. Those on the host will be uploaded aligned."""
    left, right = (
        access_of(x._replace(offset=0)) if isinstance(x, View) else Access(_views.is_row_major(x))
        for x in (a, transposed(b))
    )
    return left, right


def _same_bits(x: DType, y: DType) -> bool:
    return x == y or (x.kind in "iu" and y.kind in "iu" and x.itemsize == y.itemsize)


def _is_widened_in_chunks(own: DType, dtype: DType) -> bool:
    """Tell whether `load_chunk` in kernels/thin.cl converts between the two."""
    if dtype.char == "f":
        return own.itemsize == 2 and own.kind not in "iu"
    return dtype.kind in "iu" and dtype.itemsize == 4 and own.char in "bB"


def reuses(extent: Extent) -> Reuses:
    """Count the uses that could pay for a copy."""
    return (extent.n, extent.m) if extent.k > _SHORT_K else NO_REUSE


def reading_of(
    tile: Tile, types: Types, own: DType, access: Access, reuse: int
) -> tuple[Reading, bool]:
    """Return how a kernel that uses each element `reuse` times reads, and whether from a copy."""
    dtype, along_k = tile.operand_type(own, types), access.along_k
    as_wanted, in_chunks = _same_bits(own, dtype), access.alignment >= CHUNK_BYTES
    if access.coding and (tile.widens or tile.family in ("thin", "decode")):
        return Reading(own, True, True, coding=access.coding._replace(halves=())), False
    if tile.tf32 or access.coding:
        return Reading(dtype, True, True), True
    if tile.family == "decode":
        return Reading(own, True, True), not (along_k and in_chunks)
    if tile.widens and is_byte(own):
        return Reading(own, along_k, True), not in_chunks
    if tile.family == "direct":
        in_place = not as_wanted and reuse < _PACK_REUSE
        return Reading(own if in_place else dtype, along_k, True), not (as_wanted or in_place)
    if tile.family == "thin":
        in_chunks &= as_wanted or _is_widened_in_chunks(own, dtype)
        return Reading(own, along_k, in_chunks), False
    if tile.family == "tiled":
        if not (as_wanted and in_chunks) and reuse < _PACK_REUSE:
            return Reading(own, along_k, False), False
        return Reading(dtype, along_k, True), not (as_wanted and in_chunks)
    wanted = along_k or dtype.itemsize == 1  # tensor cores take bytes only along k
    limits = _WIDE_REUSE if dtype.itemsize > 4 else _NARROW_REUSE
    if tile.uses_tma:
        limits, as_wanted = _TMA_REUSE, as_wanted and access.is_plain
    is_cheap = access.alignment >= SECTOR_BYTES or reuse < limits.get(access.alignment, 0)
    if as_wanted and along_k == wanted and is_cheap:
        return Reading(dtype, wanted, True, min(access.alignment, CHUNK_BYTES)), False
    return Reading(dtype, wanted, True), True


def reuse_options(tile: Tile, types: Types, extent: Extent, accesses: Accesses) -> list[Reuses]:
    """List the routes worth comparing: a short product may not earn back a copy's launch."""
    counted = reuses(extent)
    for own, access, reuse in zip(types[:2], accesses, counted, strict=True):
        if reading_of(tile, types, own, access, reuse) != reading_of(tile, types, own, access, 0):
            return [counted, NO_REUSE]
    return [counted]


def room_for(source: View, dtype: DType, columns: int) -> View:
    """Lay out a row-major copy. A stack broadcast from one matrix is stored once."""
    room = _views.padded((*source.shape[:2], columns), dtype)
    return room if source.strides[0] else room._replace(strides=(0, *room.strides[1:]))


def route(tile: Tile, types: Types, lines: View, reuse: int) -> tuple[Reading, View | None]:
    """Return how a kernel reads `a`, or `b` transposed, and the row-major layout of any copy."""
    access = access_of(lines)
    runs = lines if access.along_k else transposed(lines)
    size, alignment = runs.dtype.itemsize, access.alignment
    if runs.buffer is not None and not runs.coding and _views.nbytes(runs) > runs.buffer.size:
        alignment = math.gcd(alignment, runs.shape[2] * size)  # no read may pass the buffer's end
    if tile.on_tensor_cores:  # these form addresses beyond a single run too
        alignment = math.gcd(alignment, runs.strides[1] * size)
    access = access._replace(alignment=alignment)
    reading, is_copied = reading_of(tile, types, lines.dtype, access, reuse)
    if not is_copied:
        return reading, None
    rows = lines if reading.along_k else transposed(lines)
    columns = round_up(2 * rows.shape[2], tile.depth) if tile.tf32 else rows.shape[2]
    return reading, room_for(rows, reading.dtype, columns)
