"""The GPU backend: one planner and one set of kernels, over a thin runtime for each kind of driver.

This module imports with no runtime installed; the rest is loaded on first use.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._base._dtypes import DType
from ..._base._errors import BackendUnavailableError
from ..._base._placement import backend_of
from ..._base._plan import Plan
from ..._base._problem import Operand, PackedStorage, Problem, Quantised, Search
from .runtime import cuda, opencl
from .runtime.opencl import Device, devices, to_device

if TYPE_CHECKING:
    from .._protocol import Replayer
    from .runtime._engine import Runtime

__all__ = ["Device", "Gpu", "devices", "replayers_for", "to_device"]

_RUNTIMES: dict[str, Runtime] = {opencl.NAME: opencl, cuda.NAME: cuda}

# No device returns a result sooner than this, so `backend="auto"` need not wake a driver for less.
_SHORTEST_CALL_SECONDS = 5e-4


def replayers_for(array: Any) -> dict[type, Replayer]:
    return _RUNTIMES[backend_of(array)].replayers_for(array)


class Gpu(NamedTuple):
    """The `Backend` for the arguments `device` and `backend`."""

    device: Any
    name: str = opencl.NAME
    key: Hashable = None  # under which to record the launches of `multiply`

    @property
    def _runtime(self) -> Runtime:
        return _RUNTIMES[self.name]

    def multiply(self, problem: Problem) -> Any:
        with self._runtime.guarded():
            from .run import _backend

            return _backend.multiply(self._runtime, problem, self.device, self.key)

    def copy(self, source: Operand, out: Operand | None) -> Any:
        """Copy a device array that is not empty to `out`, apart from it, or to a new array."""
        with self._runtime.guarded():
            from .run import _backend

            return _backend.copy(self._runtime, source, out, self.key)

    def plan(self, problem: Problem) -> Plan:
        with self._runtime.guarded():
            from .run import _backend

            return _backend.plan(self._runtime, problem, self.device)

    def pack(self, matrix: Operand, dtype: DType) -> PackedStorage:
        with self._runtime.guarded():
            from .run import _backend

            return _backend.pack(self._runtime, matrix, dtype, self.device)

    def pack_quantised(self, parts: Quantised) -> PackedStorage:
        with self._runtime.guarded():
            from .run import _backend

            return _backend.pack_quantised(self._runtime, parts, self.device)

    def quantize(self, matrix: Operand, bits: int, group: int | None) -> PackedStorage:
        with self._runtime.guarded():
            from .run import _backend

            return _backend.quantize(self._runtime, matrix, bits, group)

    def expand(self, packed: PackedStorage, out: Any, start: int, columns: Any = None) -> None:
        """Write a quantised matrix's columns, or those listed, to the rows of a device array.

        They begin with term `start`, a multiple of 64. `out` has room for whole eights in each row.
        """
        with self._runtime.guarded():
            from .run import _backend

            _backend.expand(self._runtime, packed, out, start, columns)

    def find_nearest(self, search: Search) -> tuple[Any, Any]:
        with self._runtime.guarded():
            from .run import _search

            return _search.find_nearest(self._runtime, search)

    def seconds(self, problem: Problem, limit: float) -> float:
        if limit < _SHORTEST_CALL_SECONDS or not devices() or devices()[0].kind == "cpu":
            return math.inf
        try:
            with self._runtime.guarded():
                from .run import _backend

                return _backend.expected_seconds(self._runtime, problem)
        except BackendUnavailableError:
            return math.inf
