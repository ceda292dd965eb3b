"""Checks nearest's arguments."""

from __future__ import annotations

import math
from functools import cache
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np

from .._base import _dtypes, _options
from .._base._dtypes import DType, Kind
from .._base._packed import unwrap
from .._base._placement import PLACES, backend_of, is_instance
from .._base._problem import DEVICE_METRICS, METRICS, PackedStorage, Search, rows_and_width
from . import _foreign, _labels, _metrics, _vectors


def build_search(
    queries: Any, points: Any, k: Any, metric: Any, where: Any = None, radius: Any = None
) -> Search:
    name = _options.choice(metric, METRICS, "metric")
    count = _options.whole_number(k, "k")
    given = _vectors.parts_of(points)
    parts, axes = _read_store(points, given, name)
    queries = _vectors.stacked(queries, "queries")
    if not parts:  # only empty columns, which take the queries' width
        width = () if queries is None else _array(unwrap(queries), "queries").shape[-1:]
        parts = [np.empty((0, *(width or (0,))), np.uint8)]
    counts, (d, *_) = zip(*map(rows_and_width, parts), strict=True)
    n = sum(counts)
    if queries is not None:
        queries = _read_queries(queries, axes, parts[0], name)
    most = n if queries is not None else max(n - 1, 0)
    if where is None and radius is None and not 1 <= count <= most:
        points = "points" if queries is not None else "other points"
        raise ValueError(f"k must be from 1 to the number of {points}, {most}, not {count}")
    if count < 1:
        raise ValueError(f"k must be at least 1, not {count}")
    if _labels.axes_of(where):
        where = _labels.like(where, _labels.rows_of(given or [points]), "where", "points")
    mask = None if where is None else _read_mask(where, n)
    _check_places(queries, parts, mask, name)
    result = _distance_type(frozenset(x.dtype for x in (queries, *parts) if x is not None))
    return Search(
        queries,
        tuple(compress(parts, counts)),
        n,
        d,
        count,
        name,
        result,
        mask,
        None if radius is None else _read_radius(radius, name, result),
    )


def _read_store(points: Any, given: list[Any], metric: str) -> tuple[list[Any], _labels.Axes]:
    """Return the parts, with their columns in the order of the first that has labels; and those."""
    parts: list[Any] = []
    axes: _labels.Axes = ()
    for i, value in enumerate(given or [points]):
        argument = f"points[{i}]" if given else "points"
        part = _vectors.stacked(unwrap(value), argument)
        if part is _vectors.NONE:
            continue
        packed = isinstance(part, PackedStorage)
        if packed:
            _labels.check_columns(part, axes, argument, "an earlier part")
        else:
            part = _labels.by_columns(part, axes, argument, "an earlier part")
        axes = axes or _labels.axes_of(part, packed)
        parts.append(part := _real_array(part, argument))
        if len(part.shape) != 2:
            raise ValueError(f"{argument} must have shape (n, d), not {part.shape}")
        d, first = rows_and_width(part)[1], rows_and_width(parts[0])[1]
        if d != first:
            raise ValueError(
                f"the widths differ: the points of {argument} have {d} values each, "
                f"and earlier ones {first}{_hint(part) or _hint(parts[0])}"
            )
        _metrics.check_points(metric, part, d, argument)
    return parts, axes


def _read_queries(value: Any, axes: _labels.Axes, part: Any, metric: str) -> Any:
    if isinstance(unwrap(value), PackedStorage):
        raise TypeError("queries is a Packed, but only points may be one")
    d = rows_and_width(part)[1]
    if value is _vectors.NONE:
        return value.reshape(0, d)
    queries = _real_array(_labels.by_columns(value, axes, "queries", "points"), "queries")
    if len(queries.shape) not in (1, 2):
        raise ValueError(f"queries must have shape (d,) or (m, d), not {queries.shape}")
    if queries.shape[-1] != d:
        raise ValueError(
            f"the widths differ: queries have {queries.shape[-1]} values each, and points {d}"
            + _hint(part)
        )
    _metrics.check_points(metric, queries, d, "queries")
    return queries


def _hint(part: Any) -> str:
    packed = isinstance(part, PackedStorage)
    return "; rows of points are packed with pack(points, trans_b=True)" if packed else ""


def _check_places(queries: Any, parts: list[Any], where: Any, metric: str) -> None:
    """The points decide where a search runs. The other arrays may come from the host."""
    place = backend_of(parts[0])
    for i, part in enumerate(parts):
        if backend_of(part) != place:
            raise TypeError(
                f"points[0] lives {PLACES[place]}, but points[{i}] {PLACES[backend_of(part)]}; "
                "move all parts to one place"
            )
    for argument, array in (("queries", queries), ("where", where)):
        if backend_of(array) not in ("cpu", place):
            raise TypeError(
                f"{argument} lives {PLACES[backend_of(array)]}, but the points {PLACES[place]}; "
                "a search runs where its points are"
            )
    if place != "cpu" and metric not in DEVICE_METRICS:
        raise ValueError(
            f'metric "{metric}" needs points on the host; on a device there are '
            + ", ".join(f'"{x}"' for x in DEVICE_METRICS)
        )


def _array(value: Any, argument: str) -> Any:
    if type(value) is np.ndarray:
        return value
    if is_instance(value, "dask.array", "Array"):
        raise TypeError(f"{argument} is a dask array; compute it, or search block by block")
    return _foreign.as_array(value, argument)


@cache
def _is_real(dtype: DType) -> bool:
    return dtype.name in _dtypes.KINDS and dtype.kind != "c"


def _real_array(value: Any, argument: str) -> Any:
    array = _array(value, argument)
    if not _is_real(array.dtype):
        raise TypeError(
            f"{argument} has type {array.dtype}, but nearest takes real numbers: "
            "bool, integers, float16, bfloat16, float32 or float64"
            + ("; a column of vectors goes alone, as table[name]" if array.dtype == object else "")
        )
    return array


def _read_mask(value: Any, n: int) -> Any:
    mask = _array(value, "where")
    if mask.dtype != np.bool_:
        raise TypeError(
            f"where has type {getattr(value, 'dtype', mask.dtype)}, but must be a mask of bools "
            "with no missing values; "
            "for indices, use numpy.isin(numpy.arange(n), indices)"
        )
    if tuple(mask.shape) != (n,):
        raise ValueError(f"where must have shape ({n},), one bool for each point, not {mask.shape}")
    return mask


def _read_radius(value: Any, metric: str, result: DType) -> float:
    is_array = getattr(value, "ndim", None) == 0 and hasattr(value, "item")
    number = value.item() if is_array else value
    if isinstance(number, bool) or not isinstance(number, Real):
        raise TypeError(f"radius must be one real number, not {value!r}")
    radius = float(number)
    if math.isnan(radius):
        raise ValueError("radius is NaN, which no distance is within")
    if result == np.float64:
        return radius
    return -_before_rounding(-radius) if metric == "dot" else _before_rounding(radius)


def _before_rounding(radius: float) -> float:
    """Take in all that rounds to a float32 within the radius, so that a result can serve as one."""
    with np.errstate(all="ignore"):
        within = np.float32(radius)
        if float(within) > radius:
            within = np.nextafter(within, np.float32(-np.inf))
        middle = (float(within) + float(np.nextafter(within, np.float32(np.inf)))) / 2
        if not math.isfinite(middle):
            return radius
        rounds_down = np.float32(middle) == within
    return max(radius, middle if rounds_down else math.nextafter(middle, -math.inf))


@cache
def _distance_type(types: frozenset[DType]) -> DType:
    integers = all(_dtypes.kind(x) <= Kind.INTEGER for x in types)
    wide = integers or any(x.kind == "f" and x.itemsize == 8 for x in types)
    return np.dtype(np.float64 if wide else np.float32)
