"""A right-hand operand that stays on a device."""

from __future__ import annotations

import numpy as np

from ...._base._dtypes import Array, DType
from ...._base._problem import PackedStorage, Shape
from ..plan import _views
from . import _transfer
from ._engine import Engine


class DevicePacked(PackedStorage):
    """A matrix with padded lines in a buffer of its own, which is never written once filled."""

    def __init__(self, runtime: str, engine: Engine, shape: Shape, dtype: DType) -> None:
        self.backend, self.engine = runtime, engine
        self.shape, self.dtype = (shape[0], shape[1]), dtype
        # Tensor cores read 8-bit operands only along k.
        self.view, self.nbytes = _views.padded((1, *self.shape), dtype), 0
        if dtype.itemsize == 1:
            self.view = _views.transposed(_views.padded((1, *self.shape[::-1]), dtype))
        if all(shape):
            self.nbytes = _views.nbytes(self.view)
            engine.check_fits(self.nbytes)
            self.view = self.view._replace(buffer=engine.driver.allocate(self.nbytes))

    def to_numpy(self) -> Array:
        matrix = np.empty(self.shape, self.dtype)
        if matrix.size:
            with self.engine.driver.guarded():
                staging = self.engine.staging
                _transfer.finish(staging.download(self.view, matrix[None], None, last=True))
        return matrix
