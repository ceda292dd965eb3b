"""`Packed`: a right-hand operand prepared once for many products."""

from __future__ import annotations

from typing import Any

from ._dtypes import Array, DType
from ._problem import PackedStorage


class Packed:
    """A snapshot of a 2-D right-hand operand, in the kernels' own layout. `pack` makes one.

    Multiply with `gemm(x, packed)` or `x @ packed`; `numpy.asarray` gives the matrix back. It never
    changes, so threads may share it. Its pickle holds the plain matrix, and opens on the CPU.
    """

    __module__ = "cachegemm"
    __slots__ = ("__weakref__", "_storage")
    __array_priority__ = 100  # makes `ndarray @ packed` call __rmatmul__

    def __init__(self, storage: PackedStorage) -> None:
        if not isinstance(storage, PackedStorage):
            raise TypeError("a Packed is made by cachegemm.pack(b)")
        self._storage = storage

    @property
    def shape(self) -> tuple[int, int]:
        return self._storage.shape

    @property
    def dtype(self) -> DType:
        return self._storage.dtype

    @property
    def nbytes(self) -> int:
        """The memory that it holds, padding included."""
        return self._storage.nbytes

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a Packed cannot be seen as an array without a copy")
        return self._storage.to_numpy().astype(self.dtype if dtype is None else dtype, copy=False)

    def __rmatmul__(self, a: Any) -> Any:
        from . import gemm

        return gemm(a, self)

    def __reduce__(self) -> tuple[Any, ...]:
        # A stored pickle names only `cachegemm.pack`, which every release keeps.
        from . import pack

        return pack, (self._storage.to_numpy(),)

    def __repr__(self) -> str:
        backend = "opencl" if self._storage.on_device else "cpu"
        return f"Packed(shape={self.shape}, dtype={self.dtype}, backend={backend!r})"
