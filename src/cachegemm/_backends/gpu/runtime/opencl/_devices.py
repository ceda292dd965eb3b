"""Finds the OpenCL devices, and says clearly why where there are none."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any

from ....._base._errors import BackendUnavailableError

_driver_process: int | None = None  # the process in which the driver was started
_probes: list[tuple[Any, ...]] = []  # that have not run; to release one would hang

_FORKED = (
    "OpenCL was used before this process was forked, and drivers do not survive a fork; "
    'start workers with multiprocessing\'s "spawn" method, or use backend="cpu"'
)
_PROBE_SECONDS = 3
_FORKED_WITHOUT_EXEC = 0x40  # among a Linux process's flags


@dataclass(frozen=True)
class Device:
    """An OpenCL device. Pass it, its `index` or part of its `name` as `device=`."""

    index: int
    name: str
    platform: str
    kind: str  # "gpu", "accelerator" or "cpu"
    compute_units: int
    memory: int  # bytes
    float64: bool
    _handle: Any = field(repr=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_handle": None}


def _pyopencl() -> Any:
    global _driver_process
    try:
        import pyopencl
    except ImportError as error:
        raise BackendUnavailableError(
            'the OpenCL backend needs pyopencl: pip install "cachegemm[opencl]"'
        ) from error
    _driver_process = _driver_process or os.getpid()
    if _driver_process != os.getpid():
        raise BackendUnavailableError(_FORKED)
    return pyopencl


@contextmanager
def guarded() -> Iterator[None]:
    """Make sure that the driver can be called, and report its failures as built-in kinds."""
    cl = _pyopencl()
    try:
        yield
    except cl.MemoryError as error:
        raise MemoryError(f"the OpenCL device is out of memory: {error}") from error
    except cl.Error as error:
        hint = f"; perhaps {_FORKED}" if _is_forked() else ""  # as NVIDIA's driver shows it
        raise BackendUnavailableError(f"the OpenCL device failed: {error}{hint}") from error


def _is_forked() -> bool:
    try:
        flags = Path("/proc/self/stat").read_text().rpartition(")")[2].split()[6]
    except OSError:
        return False
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


def check_alive(context: Any, handle: Any) -> None:
    """Raise in a forked child whose parent had started the driver through pyopencl itself.

    OpenCL has no query for that. Such a driver takes commands, but has no threads to run them.
    """
    if not _is_forked():
        return
    cl = _pyopencl()
    if not _probes:
        queue, buffer = cl.CommandQueue(context, handle), cl.Buffer(context, 0, 4)
        _probes.append((cl.enqueue_fill_buffer(queue, buffer, bytes(4), 0, 4), queue, buffer))
        queue.flush()
        deadline = time.monotonic() + _PROBE_SECONDS
        while _probes[0][0].command_execution_status > 0 and time.monotonic() < deadline:
            time.sleep(1e-3)
    if _probes[0][0].command_execution_status > 0:
        raise BackendUnavailableError(_FORKED)
    _probes.clear()


def _kind(cl: Any, handle: Any) -> str:
    if handle.type & cl.device_type.GPU:
        return "gpu"
    return "cpu" if handle.type & cl.device_type.CPU else "accelerator"


def _listed(cl: Any, query: Any) -> list[Any]:
    """Call a query that reports an empty list as an error."""
    try:
        return list(query())
    except cl.Error:
        return []


@cache
def _discover() -> tuple[Device, ...]:
    cl = _pyopencl()
    # A driver that is registered twice shows up as two equal platforms. Equal cards on one
    # platform are different cards.
    platforms: dict[tuple[str, ...], list[Any]] = {}
    for platform in _listed(cl, cl.get_platforms):
        own = [x for x in _listed(cl, platform.get_devices) if x.available and x.compiler_available]
        platforms.setdefault((platform.name, platform.version, *(x.name for x in own)), own)
    handles = [handle for own in platforms.values() for handle in own]
    order = ("gpu", "accelerator", "cpu")
    handles.sort(key=lambda x: (order.index(_kind(cl, x)), bool(x.host_unified_memory)))
    return tuple(
        Device(
            index=index,
            name=handle.name.strip(),
            platform=handle.platform.name.strip(),
            kind=_kind(cl, handle),
            compute_units=handle.max_compute_units,
            memory=handle.global_mem_size,
            float64=has_float64(handle),
            _handle=handle,
        )
        for index, handle in enumerate(handles)
    )


def has_float64(handle: Any) -> bool:
    return "cl_khr_fp64" in handle.extensions.split()


def devices() -> list[Device]:
    """List the devices: cards with their own memory, then other GPUs, accelerators and CPUs."""
    try:
        return list(_discover())
    except BackendUnavailableError:
        return []


def find(device: Any) -> Any:
    """Return pyopencl's handle for a `Device`, an index, part of a name, or None for the first."""
    if isinstance(device, bool) or not isinstance(device, Device | Integral | str | None):
        raise TypeError(
            "device must be an index into devices(), part of a device's name or a "
            f"pyopencl.CommandQueue, not {type(device).__name__}"
        )
    known = _discover()
    if not known:
        raise BackendUnavailableError(
            "no OpenCL platform with a device was found; install your GPU's OpenCL driver, or "
            "PoCL to run on the CPU (Debian and Ubuntu: apt install pocl-opencl-icd). "
            "PoCL also hides its device if it cannot make its cache under XDG_CACHE_HOME"
        )
    for candidate in known:
        named = isinstance(device, str) and device.casefold() in candidate.name.casefold()
        if named or device is None or device in (candidate, candidate.index):
            return candidate._handle
    names = "; ".join(f"{x.index}: {x.name}" for x in known)
    raise BackendUnavailableError(
        f"no OpenCL device matches device={device!r}; choose from {names}"
    )
