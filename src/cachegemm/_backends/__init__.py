"""Chooses the backend that serves a call."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base import _options
from .._base._placement import PLACES, backend_of, on_device
from .._base._problem import Operand, Problem
from .._machine import _native, _profile
from . import _keys, cpu
from ._protocol import Backend, Replayer

if TYPE_CHECKING:
    from .gpu import Gpu

__all__ = [
    "Backend",
    "allow_replays",
    "auto_key",
    "copy_on_device",
    "for_arrays",
    "for_operands",
    "for_problem",
    "replayers",
    "stays_on_cpu",
]

_MOST_KEPT = 1024

replayers: dict[type, Replayer] = {}  # by the type of `a`
# The keys of calls for which "auto" has chosen the CPU, each with the profile then in force.
_kept_on_cpu: dict[Hashable, object] = {}


def _name(backend: Any, device: Any, *sources: Any) -> str:
    """Return a backend's name, or "auto" if the choice is still open."""
    name = None if backend is None else _options.choice(backend, _options.BACKENDS, "backend")
    places = set(map(backend_of, sources)) - {"cpu"}
    if len(places) > 1:
        raise ValueError("one operand lives in CUDA memory and another on an OpenCL device")
    own = places.pop() if places else None
    if device is not None and name in ("cpu", "cuda"):
        raise ValueError(f'device={device!r} names an OpenCL device, but backend is "{name}"')
    if device is not None and own == "cuda":
        raise ValueError(f"device={device!r} names an OpenCL device, but an operand is CUDA's")
    if own and name not in (None, "auto", own):
        raise ValueError(f'an operand lives {PLACES[own]}, but backend is "{name}"')
    return own or ("opencl" if device is not None else name or "cpu")


def _gpu(name: str, device: Any, key: Hashable = None) -> Gpu:
    from .gpu import Gpu

    return Gpu(device, name, key)


def for_arrays(*arrays: Any) -> Gpu | None:
    """Return the backend of the device on which any of these lives."""
    name = _name(None, None, *arrays)
    return None if name == "cpu" else _gpu(name, None)


def for_operands(backend: Any, device: Any, threads: Any, *operands: Operand | None) -> Backend:
    """Check the three options, and return the backend that they and the operands call for."""
    host = cpu.Cpu(cpu.thread_count(threads))
    name = _name(backend, device, *(x and x.source for x in operands))
    return _gpu(name, device) if name not in ("cpu", "auto") else host


def for_problem(
    problem: Problem, backend: Any, device: Any, threads: Any, key: Hashable = None
) -> Backend:
    """The same for a whole product, where "auto" can weigh one backend against the other."""
    host = cpu.Cpu(cpu.thread_count(threads))
    operands = (problem.a, problem.b, problem.out, problem.bias)
    name = _name(backend, device, problem.alpha, *(x and x.source for x in operands))
    # The choice goes by size, and in this mode the CPU and a card give different bits.
    if name == "cpu" or (name == "auto" and problem.mode == "batch_invariant"):
        return host
    if name != "auto":
        return _gpu(name, device, key if on_device(problem.a.source) else None)
    card, limit = _gpu("opencl", device), host.seconds(problem, math.inf)
    if card.seconds(problem, limit) < limit:
        return card
    if key is not None:
        if len(_kept_on_cpu) >= _MOST_KEPT:
            _kept_on_cpu.clear()
        _kept_on_cpu[key] = _profile.current()
    return host


def copy_on_device(source: Operand, out: Operand | None, key: Hashable) -> Any:
    from .gpu import Gpu

    return Gpu(None, _name(None, None, source.source, out and out.source), key).copy(source, out)


def auto_key(out: Any, a: Any, b: Any, bias: Any, options: tuple[Any, ...]) -> Hashable:
    """Return all that "auto" weighs in a call on numpy arrays; None for any other call.

    The arguments are a `Replayer`'s. Weighing takes longer than a cube of 300 on a large CPU.
    """
    described: list[Any] = [_keys.of_options(options), cpu.get_num_threads()]
    for x in (out, a, b, bias):
        if type(x) is np.ndarray:
            described += (x.shape, x.strides, x.dtype)
        elif x is None:
            described.append(None)
        elif type(x) is cpu.Panels:
            described += (x.shape, x.dtype)
        else:
            return None
    key = (*described, type(b) is np.ndarray and _native.may_share(a, b))  # as in a Gram product
    try:
        hash(key)
    except TypeError:
        return None
    return key if described[0] else None


def stays_on_cpu(key: Hashable) -> bool:
    return _kept_on_cpu.get(key) is _profile.current()


def allow_replays(a: Any) -> None:
    """Let later calls on arrays like `a` be replayed. A product with it has run on its device."""
    from .gpu import replayers_for

    replayers.update(replayers_for(a))
