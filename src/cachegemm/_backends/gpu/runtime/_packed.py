"""A right-hand operand that stays on a device."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...._base._dtypes import Array, DType
from ...._base._problem import PackedStorage, Quantised, Shape
from ..plan import _views
from ..plan._coding import PANEL_COLUMNS, Coding
from ..plan._schedule import divide_up
from ..plan._views import View
from . import _panels, _transfer
from ._engine import Engine

_BYTE = np.dtype(np.uint8)
_PIECE_WEIGHTS = 1 << 21  # converted at a time, so that the host needs little room for it


class DevicePacked(PackedStorage):
    """A matrix with padded lines in a buffer of its own, which is never written once filled.

    Until `allocate` it has no buffer, and can only be planned with.
    """

    view: View
    signature: Hashable  # all that decides how a product reads it

    def __init__(self, runtime: str, engine: Engine, shape: Shape, dtype: DType) -> None:
        self.backend, self.engine = runtime, engine
        self.shape, self.dtype = (shape[0], shape[1]), dtype
        self.view = _views.padded((1, *self.shape), dtype)
        if dtype.itemsize == 1:  # tensor cores read 8-bit operands only along k
            self.view = _views.transposed(_views.padded((1, *self.shape[::-1]), dtype))
        self.nbytes = _views.nbytes(self.view) if all(shape) else 0
        self.signature = self.shape, dtype, engine

    def allocate(self) -> None:
        if self.nbytes:
            self.engine.check_fits(self.nbytes)
            self.view = self.view._replace(buffer=self.engine.driver.allocate(self.nbytes))

    def _download(self, view: View) -> Array:
        matrix = np.empty(view.shape[1:], view.dtype)
        if matrix.size:
            with self.engine.driver.guarded():
                staging = self.engine.staging
                _transfer.finish(staging.download(view, matrix[None], None, last=True))
        return matrix

    def to_numpy(self) -> Array:
        return self._download(self.view)


class DeviceQuantised(DevicePacked):
    """The same for a quantised matrix, which stays so."""

    def __init__(
        self, runtime: str, engine: Engine, shape: Shape, coding: Coding, group: int | None
    ) -> None:
        super().__init__(runtime, engine, shape, np.dtype(np.float32))
        k, n = self.shape
        self.coding, self.bits, self.group = coding, coding.bits, group
        self.view = View(None, self.dtype, (1, k, n), (0, 1, coding.pitch(k)), 0, coding)
        self._panel_bytes = coding.pitch(k) * PANEL_COLUMNS * coding.bits // 8
        self.nbytes = divide_up(n, PANEL_COLUMNS) * self._panel_bytes if k else 0
        self.signature = self.shape, coding, engine

    def _pieces(self) -> Iterator[tuple[slice, View]]:
        """Cover the columns with stacks of panels."""
        (k, n), size = self.shape, self._panel_bytes
        step = divide_up(_PIECE_WEIGHTS, max(k, 1) * PANEL_COLUMNS) * PANEL_COLUMNS
        for left in range(0, n if k else 0, step):
            count = divide_up(min(step, n - left), PANEL_COLUMNS)
            start = left // PANEL_COLUMNS * size
            piece = View(self.view.buffer, _BYTE, (1, count, size), (0, size, 1), start)
            yield slice(left, left + step), piece

    def fill(self, parts: Quantised) -> None:
        for columns, piece in self._pieces():
            sides = [x[:, columns] for x in (parts.scale, parts.offset) if x is not None]
            panels = _panels.laid_out(self.coding, parts.q[:, columns], sides)
            self.engine.staging.upload(panels[None], piece)

    def to_quantised(self) -> Quantised:
        (k, n), coding = self.shape, self.coding
        groups = 1 if self.group is None else divide_up(k, self.group)
        q = np.empty((k, n), np.int8 if coding.zero else np.uint8)
        sides = np.zeros((1 + coding.has_offsets, groups, n), coding.sides)
        for columns, piece in self._pieces():
            integers, padded = _panels.taken_apart(coding, self._download(piece), k)
            count = q[:, columns].shape[1]
            q[:, columns], sides[..., columns] = integers[:k, :count], padded[:, :groups, :count]
        offset = sides[1] if coding.has_offsets else None
        return Quantised(q, sides[0], offset, coding.bits, self.group)

    def to_numpy(self) -> Array:
        matrix = np.empty(self.shape, self.dtype)
        for columns, piece in self._pieces():
            own = matrix[:, columns]
            parts = _panels.taken_apart(self.coding, self._download(piece), len(own))
            own[...] = _panels.weights(self.coding, *parts)[: len(own), : own.shape[1]]
        return matrix


def coding_for(
    k: int, bits: int, group: int | None, is_signed: bool, scale: Array, offset: Array | None
) -> Coding:
    zero, own = is_signed << bits - 1, group if group and group < k else 0
    halves = _panels.halves_for(bits, zero, scale, offset)
    return Coding(bits, zero, own, scale.dtype.newbyteorder("="), offset is not None, halves)


# The copies that devices keep of operands that were packed for the CPU, while those live.
copies: WeakKeyDictionary[PackedStorage, dict[Engine, DevicePacked]] = WeakKeyDictionary()


def for_replay(b: Any, runtime: str) -> DevicePacked | None:
    """Return `b` if it is packed on one of a runtime's devices, or else its only copy there."""
    if isinstance(b, DevicePacked):
        return b if b.backend == runtime else None
    if not isinstance(b, PackedStorage):
        return None
    found = [x for x in [*copies.get(b, {}).values()] if x.backend == runtime]
    return found[0] if len(found) == 1 else None
