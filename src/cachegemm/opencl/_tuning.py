"""What the lab and the benchmarks may ask of this backend, beyond the public functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _dtypes
from . import _devices, _tiles
from ._choice import overridden

__all__ = ["overridden", "queue", "tile_names"]


def _stream(device: Any) -> Any:
    with _devices.driver():
        from ._engine import open_stream

        return open_stream(device)


def queue(device: Any = None) -> Any:
    """Return the queue on which products for this `device` argument run."""
    return _stream(device).queue


def tile_names(dtype: Any, device: Any = None, mode: str = "standard") -> list[str]:
    """List the kernels that can multiply two matrices of `dtype` there."""
    traits, types = _stream(device).engine.traits, _dtypes.resolve(*[np.dtype(dtype)] * 2, None)
    traits.check_serves(types, mode == "reproducible")
    return [tile.name for tile in _tiles.candidates(traits, types, mode)]
