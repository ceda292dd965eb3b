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
from ..._base._problem import Operand, PackedStorage, Problem
from .runtime import cuda, opencl
from .runtime.opencl import Device, devices, to_device

if TYPE_CHECKING:
    from .._protocol import Replayer
    from .runtime._engine import Runtime

__all__ = ["Device", "Gpu", "devices", "replayers_for", "to_device"]

_RUNTIMES: dict[str, Runtime] = {opencl.NAME: opencl, cuda.NAME: cuda}

# No device returns a result sooner than this, so `backend="auto"` need not wake a driver for less.
_SHORTEST_CALL_SECONDS = 5e-4


def _with_plain_b(problem: Problem) -> Problem:
    """Replace a `b` that was packed for the CPU with the plain matrix."""
    b = problem.b
    if not isinstance(b.source, PackedStorage) or b.source.backend != "cpu":
        return problem
    plain = b.source.to_numpy()
    return problem._replace(b=Operand(plain, b.shape, b.strides[:-2] + plain.strides))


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

            return _backend.multiply(self._runtime, _with_plain_b(problem), self.device, self.key)

    def copy(self, source: Operand, out: Operand | None) -> Any:
        """Copy a device array that is not empty to `out`, apart from it, or to a new array."""
        with self._runtime.guarded():
            from .run import _backend

            return _backend.copy(self._runtime, source, out, self.key)

    def plan(self, problem: Problem) -> Plan:
        with self._runtime.guarded():
            from .run import _backend

            return _backend.plan(self._runtime, _with_plain_b(problem), self.device)

    def pack(self, matrix: Operand, dtype: DType) -> PackedStorage:
        with self._runtime.guarded():
            from .run import _backend

            return _backend.pack(self._runtime, matrix, dtype, self.device)

    def seconds(self, problem: Problem, limit: float) -> float:
        if limit < _SHORTEST_CALL_SECONDS or not devices() or devices()[0].kind == "cpu":
            return math.inf
        try:
            with self._runtime.guarded():
                from .run import _backend

                return _backend.expected_seconds(self._runtime, problem)
        except BackendUnavailableError:
            return math.inf
