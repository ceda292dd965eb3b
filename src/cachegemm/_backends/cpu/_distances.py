"""Hands `Distances` to the C core."""

from __future__ import annotations

from ..._base import _options
from ..._base._problem import DISTANCES, Distances
from ..._machine._native import pointer, run_distances, type_code
from ._settings import machine


def find_distances(distances: Distances, threads: int) -> None:
    """Fill `distances.out`, which is apart from the points."""
    x, y, metric, out = distances
    operands = x, type_code(x.dtype), y, type_code((x if y is None else y).dtype)
    mode = _options.MODES.index(_options.default_mode())
    run_distances(DISTANCES.index(metric), out, *operands, mode, threads, pointer(machine()))
