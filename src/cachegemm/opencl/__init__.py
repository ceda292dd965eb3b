"""The OpenCL backend. This module imports without pyopencl; the rest is loaded on first use."""

from __future__ import annotations

from typing import Any

from .._dtypes import DType
from .._errors import BackendUnavailableError
from .._plan import Plan
from .._problem import Operand, PackedStorage, Problem
from . import _devices
from ._devices import Device, devices

__all__ = ["Device", "devices"]

# No device returns a result sooner than this, so `backend="auto"` need not wake a driver for less.
_SHORTEST_CALL_SECONDS = 5e-4


def multiply(problem: Problem, device: Any) -> Any:
    with _devices.driver():
        from . import _backend

        return _backend.multiply(problem, device)


def plan(problem: Problem, device: Any) -> Plan:
    with _devices.driver():
        from . import _backend

        return _backend.plan(problem, device)


def pack(matrix: Operand, dtype: DType, device: Any) -> PackedStorage:
    with _devices.driver():
        from . import _resident

        return _resident.pack(matrix, dtype, device)


def to_device(a: Any, device: Any = None) -> Any:
    with _devices.driver():
        from . import _resident

        return _resident.to_device(a, device)


def beats_cpu(problem: Problem, cpu_seconds: float) -> bool:
    """Tell whether the first device, transfers included, is expected to finish sooner."""
    if cpu_seconds < _SHORTEST_CALL_SECONDS or not devices() or devices()[0].kind == "cpu":
        return False
    try:
        with _devices.driver():
            from . import _backend

            return _backend.expected_seconds(problem) < cpu_seconds
    except BackendUnavailableError:
        return False
