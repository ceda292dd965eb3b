"""Checks that points suit their metric, for distances and for search."""

from __future__ import annotations

from typing import Any

from .._base._compiled import lib
from .._base._problem import BIT_METRICS


def check_points(metric: str, points: Any, width: int, argument: str) -> None:
    """Raise if the metric cannot compare real points of this type and width."""
    packed = metric in BIT_METRICS
    if packed and points.dtype.name not in ("uint8", "int8"):
        raise TypeError(
            f"{argument} has type {points.dtype}, but {metric!r} takes bytes, as "
            f"numpy.packbits(..., axis=-1) makes them; {metric.removeprefix('bit_')!r} takes others"
        )
    if (packed or metric == "jaccard") and width * (8 if packed else 1) > lib.CG_MOST_BITS:
        raise ValueError(f"{argument} is too wide: {metric!r} counts up to {lib.CG_MOST_BITS} bits")
