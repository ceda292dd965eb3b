"""What the parts below `Packed` know of it: that it holds a backend's storage."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._dtypes import DType
from ._problem import PackedStorage


class PackedBase:
    __slots__ = ("__weakref__", "_storage")
    _storage: PackedStorage
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return self._storage.shape

    @property
    def dtype(self) -> DType:
        return self._storage.dtype


def unwrap(value: Any) -> Any:
    return value._storage if isinstance(value, PackedBase) else value


def plain(value: Any) -> Any:
    """Replace a `Packed`, also inside lists and tuples, with its matrix."""
    if isinstance(value, PackedBase):
        return np.asarray(value)
    return type(value)(map(plain, value)) if holds_packed(value) else value


def holds_packed(value: Any) -> bool:
    if type(value) in (list, tuple):
        return any(map(holds_packed, value))
    return isinstance(value, PackedBase)
