"""Chooses the backend that serves a call."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

from .. import _options
from .._homes import on_device
from .._problem import Operand, Problem
from . import cpu
from ._protocol import Backend, repeaters

__all__ = ["Backend", "for_operands", "for_problem", "repeaters"]


def _name(backend: Any, device: Any, *operands: Operand | None) -> str:
    """Return "cpu", "opencl", or "auto" if the choice is still open."""
    name = None if backend is None else _options.choice(backend, _options.BACKENDS, "backend")
    resident = any(x is not None and on_device(x.source) for x in operands)
    if name == "cpu" and device is not None:
        raise ValueError(f'device={device!r} names an OpenCL device, but backend is "cpu"')
    if name == "cpu" and resident:
        raise ValueError('an operand lives on an OpenCL device, but backend is "cpu"')
    return "opencl" if resident or device is not None else name or "cpu"


def _gpu(device: Any, key: Hashable = None) -> Backend:
    from .gpu import Gpu

    return Gpu(device, key=key)


def for_operands(backend: Any, device: Any, threads: Any, *operands: Operand | None) -> Backend:
    """Check the three options, and return the backend that they and the operands call for."""
    host = cpu.Cpu(cpu.thread_count(threads))
    return _gpu(device) if _name(backend, device, *operands) == "opencl" else host


def for_problem(
    problem: Problem, backend: Any, device: Any, threads: Any, key: Hashable = None
) -> Backend:
    """The same for a whole product, where "auto" can weigh one backend against the other."""
    host = cpu.Cpu(cpu.thread_count(threads))
    name = _name(backend, device, problem.a, problem.b, problem.out, problem.bias)
    if name == "cpu":
        return host
    card = _gpu(device, key)
    if name != "auto":
        return card
    limit = host.seconds(problem, math.inf)
    return card if card.seconds(problem, limit) < limit else host
