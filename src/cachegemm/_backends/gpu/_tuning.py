"""What the lab and the benchmarks may ask of this backend, beyond the public functions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from operator import itemgetter
from typing import Any

import numpy as np

from ..._base import _dtypes
from .plan import _choice, _tiles
from .runtime import opencl

_UNCUT = itemgetter(0)


@contextmanager
def overridden(
    *, tile: str | None = None, pack: bool = True, split_k: bool = True, pick: Any = None
) -> Iterator[None]:
    """Overrule the planner in this thread.

    `tile` forces a kernel by name. Without `pack`, kernels read in place all that they can.
    Without `split_k`, every tile is summed by one work-group; or `pick` takes one of the schedules.
    """
    token = _choice.overrides.set(_choice.Overrides(tile, pack, pick if split_k else _UNCUT))
    try:
        yield
    finally:
        _choice.overrides.reset(token)


def _stream(device: Any) -> Any:
    with opencl.guarded():
        return opencl.open_stream(device, {})


def queue(device: Any = None) -> Any:
    """Return the queue on which products for this `device` argument run."""
    return _stream(device).queue


def tile_names(dtype: Any, device: Any = None, mode: str = "standard") -> list[str]:
    """List the kernels that can multiply two matrices of `dtype` there."""
    own = np.dtype(dtype)
    traits, types = _stream(device).engine.traits, _dtypes.resolve(own, own, None)
    traits.check_serves(types, mode == "reproducible")
    return [tile.name for tile in _tiles.candidates(traits, types, mode)]
