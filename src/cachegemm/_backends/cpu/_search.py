"""Hands a `Search` to the C core."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..._base._dtypes import Array
from ..._base._problem import METRICS, PackedStorage, Search, rows_and_width
from ..._machine._native import address, ffi, lib, matrix_fields, pointer, run_search, type_code
from ._settings import machine

# What packed points keep from their first search on, by name. Those never change.
_kept: WeakKeyDictionary[PackedStorage, dict[Hashable, Array]] = WeakKeyDictionary()


def find_nearest(search: Search, threads: int, memory: int = 0) -> tuple[Array, Array]:
    """Return distances and indices. `memory` replaces the usual bytes for candidates."""
    if search.where is None and search.radius is None:
        distances = np.empty(search.shape, search.distance_type)
        indices = np.empty(search.shape, np.int64)
    else:
        distances = np.full(search.shape, search.worst, search.distance_type)
        indices = np.full(search.shape, -1, np.int64)
    if not (indices.size and search.n):
        return distances, indices
    search = search if search.d else _as_zero_vectors(search)
    where = None if search.where is None else np.ascontiguousarray(search.where)
    parts = _describe_parts(search.parts)
    fields = {
        "m": indices.size // search.k,
        "n": search.n,
        "d": search.d,
        "k": search.k,
        "among_points": search.queries is None,
        "parts": parts,
        "part_count": len(parts),
        "metric": METRICS.index(search.metric),
        "where": ffi.NULL if where is None else ffi.cast("char *", address(where)),
        "has_radius": search.radius is not None,
        "radius": search.radius or 0,
        "indices": ffi.cast("int64_t *", address(indices)),
        "distances": ffi.cast("void *", address(distances)),
        "distance_type": type_code(search.distance_type),
        "memory": memory,
        "threads": threads,
    }
    if search.queries is not None:
        fields["queries"] = matrix_fields(search.queries, (0, *search.queries.strides))
    record, host = ffi.new("cg_search *", fields), machine()
    held = {
        points: _offer_room(points, parts + i, record, host)
        for i, points in enumerate(search.parts)
        if isinstance(points, PackedStorage)
    }
    run_search(pointer(record), pointer(host))
    for points, kept in held.items():
        _kept[points] = kept
    return distances, indices


def _as_zero_vectors(search: Search) -> Search:
    """Vectors of no values score as zero vectors do."""
    zero = np.uint8(0)
    queries = None if search.queries is None else np.broadcast_to(zero, (*search.shape[:-1], 1))
    return search._replace(queries=queries, parts=(np.broadcast_to(zero, (search.n, 1)),), d=1)


def _describe_parts(parts: tuple[Any, ...]) -> Any:
    records, first = [], 0
    for points in parts:
        n, packed = rows_and_width(points)[0], isinstance(points, PackedStorage)
        matrix = points.record.matrix if packed else matrix_fields(points, points.strides[::-1])
        records.append((matrix, first, n))
        first += n
    return ffi.new("cg_part[]", records)


def _offer_room(points: PackedStorage, part: Any, record: Any, host: Any) -> dict[Hashable, Array]:
    """Point a part to what it has kept, or else to room for that. Return all of it.

    Another thread may be searching the same points, so new room is this call's own until it ends.
    """
    kept = dict(_kept.get(points, ()))
    for name, field, nbytes in (
        ("squares", part.squares, lib.cg_squares_bytes(record, part)),
        (pointer(host.isa), part.rounded, lib.cg_rounded_bytes(record, part, host)),
    ):
        if nbytes:
            field.known = name in kept
            if not field.known:
                kept[name] = np.empty(nbytes, np.uint8)
            field.data = ffi.cast("char *", address(kept[name]))
    return kept
