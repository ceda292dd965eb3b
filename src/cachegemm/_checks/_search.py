"""Checks nearest's arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base import _dtypes, _options
from .._base._dtypes import DType, Kind
from .._base._placement import is_instance, on_device
from .._base._problem import PackedStorage, Search
from . import _foreign, _labels


def build_search(queries: Any, points: Any, k: Any, metric: Any) -> Search:
    name = _options.choice(metric, ("euclidean", "cosine", "dot"), "metric")
    count = _options.whole_number(k, "k")
    axes = _labels.axes_of(points, isinstance(points, PackedStorage))
    if not isinstance(queries, PackedStorage):
        queries = _labels.by_columns(queries, axes, "queries", "points")
    queries, points = _real_array(queries, "queries"), _real_array(points, "points")
    if isinstance(queries, PackedStorage):
        raise TypeError("queries is a Packed, but only points may be one")
    if queries.ndim not in (1, 2):
        raise ValueError(f"queries must have shape (d,) or (m, d), not {queries.shape}")
    if len(points.shape) != 2:
        raise ValueError(f"points must have shape (n, d), not {points.shape}")
    packed = isinstance(points, PackedStorage)
    n, d = points.shape[::-1] if packed else points.shape
    if queries.shape[-1] != d:
        raise ValueError(
            f"the widths differ: queries have {queries.shape[-1]} values each, and points {d}"
            + ("; rows of points are packed with pack(points, trans_b=True)" if packed else "")
        )
    if not 1 <= count <= n:
        raise ValueError(f"k must be from 1 to the number of points, {n}, not {count}")
    return Search(queries, points, count, name, _distance_type(queries.dtype, points.dtype))


def _real_array(value: Any, argument: str) -> Any:
    if is_instance(value, "dask.array", "Array"):
        raise TypeError(f"{argument} is a dask array; compute it, or search block by block")
    array = _foreign.as_array(value, argument)
    if on_device(array):
        raise TypeError(f"{argument} lives on a device, but nearest runs on the CPU; copy it back")
    if array.dtype.name not in _dtypes.KINDS or array.dtype.kind == "c":
        raise TypeError(
            f"{argument} has type {array.dtype}, but nearest takes real numbers: "
            "bool, integers, float16, bfloat16, float32 or float64"
        )
    return array


def _distance_type(*types: DType) -> DType:
    integers = all(_dtypes.kind(x) <= Kind.INTEGER for x in types)
    wide = integers or any(x.kind == "f" and x.itemsize == 8 for x in types)
    return np.dtype(np.float64 if wide else np.float32)
