"""The OpenCL backend. This module imports without pyopencl; the rest is loaded on first use."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from ..._dtypes import DType
from ..._errors import BackendUnavailableError
from ..._plan import Plan
from ..._problem import Operand, PackedStorage, Problem
from . import _devices
from ._devices import Device, devices

__all__ = ["Device", "Gpu", "devices", "to_device"]

# No device returns a result sooner than this, so `backend="auto"` need not wake a driver for less.
_SHORTEST_CALL_SECONDS = 5e-4


def _with_plain_b(problem: Problem) -> Problem:
    """Replace a `b` that was packed for the CPU with the plain matrix."""
    b = problem.b
    if not isinstance(b.source, PackedStorage) or b.source.on_device:
        return problem
    plain = b.source.to_numpy()
    return problem._replace(b=Operand(plain, b.shape, b.strides[:-2] + plain.strides))


class Gpu(NamedTuple):
    """The `Backend` for the argument `device`."""

    device: Any

    def multiply(self, problem: Problem) -> Any:
        with _devices.driver():
            from . import _backend

            return _backend.multiply(_with_plain_b(problem), self.device)

    def plan(self, problem: Problem) -> Plan:
        with _devices.driver():
            from . import _backend

            return _backend.plan(_with_plain_b(problem), self.device)

    def pack(self, matrix: Operand, dtype: DType) -> PackedStorage:
        with _devices.driver():
            from . import _resident

            return _resident.pack(matrix, dtype, self.device)

    def seconds(self, problem: Problem, limit: float) -> float:
        if limit < _SHORTEST_CALL_SECONDS or not devices() or devices()[0].kind == "cpu":
            return math.inf
        try:
            with _devices.driver():
                from . import _backend

                return _backend.expected_seconds(problem)
        except BackendUnavailableError:
            return math.inf


def to_device(a: Any, device: Any = None) -> Any:
    with _devices.driver():
        from . import _resident

        return _resident.to_device(a, device)
