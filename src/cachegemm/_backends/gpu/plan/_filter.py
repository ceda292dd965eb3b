"""Plans a search: the product that filters it, that product's error, and the blocks.

kernels/filter.cl has the bounds, and kernels/rerank.cl says how they are used.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...._base._dtypes import DType, Types
from . import _choice, _routes, _tiles
from ._schedule import divide_up, round_up
from ._tiles import CHUNK_BYTES
from ._traits import Traits
from ._views import View

FLOAT16, FLOAT32 = np.dtype(np.float16), np.dtype(np.float32)
LANES, PARTIAL_SUMS, CANDIDATE_BYTES = 8, 16, 16  # as in the kernels
SET_SIZES = (32, 8, 1)  # points that share a merit; more than one only on tensor cores

_SCRATCH_BYTES = 1 << 28  # for each of: the copy of the points, the merits, the queries' own
_BLOCK_POINTS = 1 << 22  # so that the merits of several hundred queries fit
_LOCAL_CANDIDATES = 1024
_MERIT_BYTES = 10  # of traffic: it is written, read, and in part read again
_MEASURING_QUERIES = 1024  # with more, one pass over the store costs less than each tile's own
_SPARE_SETS = 3  # that a query usually scores beyond k
_UNIT_ROUNDOFFS = {"float16": 2.0**-11, "bfloat16": 2.0**-8, "float32": 2.0**-24}


class Filter(NamedTuple):
    """What a search's kernels are built for."""

    metric: str
    queries: DType
    points: DType
    distances: DType
    dtype: DType  # of the product's operands
    copies_points: bool
    points_in_chunks: bool
    set_size: int
    items: int  # in a work-group
    local_candidates: int  # a list's capacity, or 0 if it is in global memory
    measures: bool = False  # whether the product finds the points' lengths as it reads them

    @property
    def types(self) -> Types:
        return product_types(self.dtype)

    def capacity(self, k: int) -> int:
        return self.local_candidates or 2 * k + self.items

    def errors(self, d: int) -> tuple[float, float]:
        """Bound a sum's error, relative to the two lengths; and what underflow adds to a square."""
        rounded = self.copies_points + (self.copies_points or self.queries != self.dtype)
        # Tensor cores truncate each term. The last part is for the steps in float32 around them.
        error = 1.01 * rounded * _UNIT_ROUNDOFFS[self.dtype.name] + d * 2.0**-22 + 2.0**-20
        error += self.measures * (d * 2.0**-24 + 2.0**-20)  # of a squared length in float32
        if self.dtype != FLOAT16 or (self.metric == "euclidean" and not rounded):
            return error, d * 2.0**-100
        # Underflow moves each value by up to 2**-25, and so a vector by that times the root of d.
        if self.metric == "euclidean":
            return error + 2.0**-14, d * 2.0**-34
        return error + math.sqrt(d) * 2.0**-23, 0

    def merits(self, n: int) -> int:
        """Count those in a query's row. Sets come in fours, which share their points."""
        return n if self.set_size == 1 else 4 * divide_up(n, 4 * self.set_size)


def product_types(dtype: DType) -> Types:
    return Types(dtype, dtype, FLOAT32, FLOAT32, FLOAT32)


@lru_cache(maxsize=64)
def _has_tensor_cores(traits: Traits) -> bool:
    return _tiles.candidates(traits, product_types(FLOAT16), "standard")[0].on_tensor_cores


def operand_type(traits: Traits, points: View) -> tuple[DType, bool]:
    """Return the type to multiply in, and whether the points have to be copied for that."""
    if not _has_tensor_cores(traits):
        return FLOAT32, True
    if _tiles.is_half(points.dtype) and _routes.access_of(points).alignment >= CHUNK_BYTES:
        return points.dtype, False
    return FLOAT16, True


def measures_in_product(points: View, copies: bool, set_size: int, m: int) -> bool:
    is_able = not copies and set_size > 1 and _routes.access_of(points).along_k
    return is_able and m <= _MEASURING_QUERIES


def is_read_in_chunks(points: View) -> bool:
    is_known = _tiles.is_half(points.dtype) or points.dtype == FLOAT32
    return is_known and points.is_aligned(CHUNK_BYTES // points.dtype.itemsize)


def set_sizes(n: int, k: int, point_bytes: int) -> list[int]:
    """List the sizes, the best first. Larger sets leave fewer merits, but more points to score."""
    return sorted(
        SET_SIZES, key=lambda x: _MERIT_BYTES * n / x + (k + _SPARE_SETS) * x * max(point_bytes, 64)
    )


def group_items(traits: Traits, m: int) -> int:
    """Return a power of two. Many queries fill the device even with smaller work-groups."""
    wanted = 512 if m <= traits.units else 256 if m < 8 * traits.units else 128
    return min(wanted, 1 << traits.group_items.bit_length() - 1)


def local_candidates(traits: Traits, k: int, items: int) -> int:
    fits = traits.local_bytes >= 2 * _LOCAL_CANDIDATES * CANDIDATE_BYTES
    return _LOCAL_CANDIDATES if fits and 2 * k + items <= _LOCAL_CANDIDATES else 0


def _room(traits: Traits) -> int:
    return min(_SCRATCH_BYTES, _choice.block_bytes(traits))


def _even_share(count: int, most: int, multiple: int) -> int:
    """Return the size of equal blocks of at most so many, in whole multiples if there is room."""
    multiple = multiple if most >= multiple else 1
    most = max(most // multiple * multiple, 1)
    return min(round_up(divide_up(count, divide_up(count, most)), multiple), count)


def block_points(traits: Traits, points: View) -> int:
    _, n, d = points.shape
    dtype, copies = operand_type(traits, points)
    size = round_up(d, 64) * (copies * dtype.itemsize + 4 * bool(points.coding)) + 8
    most = min(_room(traits) * 17 // 16 // size if copies else n, _room(traits) // 8, _BLOCK_POINTS)
    return _even_share(n, max(most, 16), 16)  # quantised points are cut between their panels


def block_queries(traits: Traits, chosen: Filter, m: int, n: int, d: int, k: int) -> int:
    own = round_up(d, 64) * (8 + chosen.dtype.itemsize)
    own += 0 if chosen.local_candidates else chosen.capacity(k) * CANDIDATE_BYTES
    return _even_share(m, _room(traits) // max(own, 4 * chosen.merits(n) + 128), 256)
