"""Hands a `Search` to the C core."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from ..._base._dtypes import Array
from ..._base._problem import METRICS, PackedStorage, Search
from ..._machine._native import (
    TYPES,
    address,
    ffi,
    lib,
    matrix_fields,
    pointer,
    run_search,
    type_code,
)
from ._settings import machine

# The squared lengths of packed points, from their first search on. Those never change.
_squares: WeakKeyDictionary[PackedStorage, Array] = WeakKeyDictionary()


def find_nearest(search: Search, threads: int, memory: int = 0) -> tuple[Array, Array]:
    """Return distances and indices. `memory` replaces the usual bytes for candidates."""
    if search.metric not in ("euclidean", "cosine", "dot"):
        raise ValueError(f"metric must be one of 'euclidean', 'cosine', 'dot', not {search.metric}")
    if search.queries is None or len(search.parts) != 1:
        raise ValueError("queries and points must each be one matrix")
    queries, (points,), shape = search.queries, search.parts, search.shape
    distances, indices = np.empty(shape, search.distance_type), np.empty(shape, np.int64)
    if not indices.size:
        return distances, indices
    packed = isinstance(points, PackedStorage)
    n = points.shape[packed]
    if not queries.shape[-1]:  # vectors of no values score as zero vectors do
        queries = np.broadcast_to(np.False_, (*shape[:-1], 1))
        points, packed = np.broadcast_to(np.False_, (n, 1)), False
    fields = {
        "m": indices.size // search.k,
        "n": n,
        "d": queries.shape[-1],
        "k": search.k,
        "queries": matrix_fields(queries, (0, *queries.strides)),
        "points": points.record.matrix if packed else matrix_fields(points, points.strides[::-1]),
        "metric": METRICS.index(search.metric),
        "indices": ffi.cast("int64_t *", address(indices)),
        "distances": ffi.cast("void *", address(distances)),
        "distance_type": type_code(search.distance_type),
        "memory": memory,
        "threads": threads,
    }
    record = ffi.new("cg_search *", fields)
    if packed:
        squares = _squares.get(points)
        record.squares_known = squares is not None
        if squares is None:
            squares = np.empty(n, TYPES[lib.cg_filter_type(record)])
        record.squares = ffi.cast("void *", address(squares))
        run_search(pointer(record), pointer(machine()))
        _squares[points] = squares
    else:
        run_search(pointer(record), pointer(machine()))
    return distances, indices
