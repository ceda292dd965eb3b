"""Predicts how many elements a loop nest fetches into a fast memory of finite size."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .._machine._caches import CacheLevel

AXES = {"a": "mk", "b": "kn", "c": "mn"}


class Loop(NamedTuple):
    axis: str  # "m", "n" or "k"
    step: int
    cold: bool = False  # nothing is kept from one iteration to the next, whatever would fit


def fetches(
    shape: Sequence[int], loops: Iterable[Loop], capacity: float, operands: str = "abc"
) -> dict[str, int]:
    """Count the fetches of each operand of an m x n x k product. `loops` go from outer to inner.

    Each operand lacks one axis, and a loop along that axis meets it again in every iteration. It
    is still there if all that one iteration touches fits in `capacity` elements, which is when
    least-recently-used replacement keeps it. Otherwise it is fetched again.
    """
    whole = dict(zip("mnk", shape, strict=True))
    extent, passes = dict(whole), dict.fromkeys("mnk", 1)

    def elements(operand: str, sizes: dict[str, int]) -> int:
        return math.prod(sizes[axis] for axis in AXES[operand])

    for axis, step, cold in loops:
        if step < extent[axis]:
            extent[axis] = step
            if cold or sum(elements(x, extent) for x in operands) > capacity:
                passes[axis] = -(-whole[axis] // step)
    lacking = {"a": "n", "b": "m", "c": "k"}
    return {x: elements(x, whole) * passes[lacking[x]] for x in operands}


def tile_fetches(shape: Sequence[int], tile: Sequence[int], capacity: float) -> int:
    """Count the inputs fetched by plain triple loops over tiles, each of which starts afresh."""
    tiles = [Loop(axis, step, cold=True) for axis, step in zip("mnk", tile, strict=True)]
    return sum(fetches(shape, tiles + [Loop(axis, 1) for axis in "mnk"], capacity, "ab").values())


def sets_touched(cache: CacheLevel, rows: int, row_bytes: int) -> int:
    """Count the sets in which one column falls, if a set is chosen by the address's low bits."""
    return len(np.unique(np.arange(rows) * row_bytes // cache.line % cache.sets))
