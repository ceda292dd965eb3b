"""One CUDA device, in the primary context that torch and CuPy use too: traits, code and memory."""

from __future__ import annotations

import ctypes
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import driver as cu

from ....._base._dtypes import Array
from ....._base._errors import BackendUnavailableError
from ...codegen._programs import Source
from ...plan import _fit, _traits
from ...plan._traits import Traits
from .._pool import Pool
from . import _calls, _compiler
from ._calls import check

_NAME_BYTES = 256
_FUNCTION = cu.CUfunction_attribute
_OLDEST_CARD = (7, 5)  # the oldest compute capability that NVRTC 13 compiles for
_OLDEST_DRIVER = (12, 4)  # the first that can list a module's functions


class Buffer(int):
    """Device memory, by its address. Whoever made it frees it."""

    size: int


def buffer_at(address: Any, size: int) -> Buffer:
    buffer = Buffer(int(address))
    buffer.size = size
    return buffer


class Kernel(NamedTuple):
    handle: Any
    name: str
    group_items: int
    large_local_bytes: int
    starts_early: bool  # before the kernel ahead of it has ended; see prelude.cuh


class Event:
    """The end of what a stream holds now. It is made with the stream's context current."""

    def __init__(self, stream: Any) -> None:
        self.handle = check(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        weakref.finalize(self, _in_own_process, cu.cuEventDestroy, self.handle).atexit = False
        check(cu.cuEventRecord(self.handle, stream))

    def wait(self) -> None:
        check(cu.cuEventSynchronize(self.handle))

    def is_done(self) -> bool:
        with beside_captures():
            return bool(cu.cuEventQuery(self.handle)[0] != cu.CUresult.CUDA_ERROR_NOT_READY)


def _in_own_process(release: Any, handle: Any) -> None:
    if _calls.starting_process() == os.getpid():
        release(handle)


@contextmanager
def beside_captures() -> Iterator[None]:
    """Allow calls that would otherwise spoil a graph which some thread is capturing."""
    mode = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    previous = check(cu.cuThreadExchangeStreamCaptureMode(mode))
    try:
        yield
    finally:
        cu.cuThreadExchangeStreamCaptureMode(previous)


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


class Driver:
    guarded = staticmethod(_calls.guarded)

    def __init__(self, index: int) -> None:
        self.index, self._device = index, check(cu.cuDeviceGet(index))
        name = check(cu.cuDeviceGetName(_NAME_BYTES, self._device))
        self._name = name.partition(b"\0")[0].decode().strip()
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR"))
        self._capability = major, minor
        self._check_supported()
        self.context = check(cu.cuDevicePrimaryCtxRetain(self._device))
        with self._current():
            apart = cu.CUstream_flags.CU_STREAM_NON_BLOCKING
            self.queue, self.trials, self._up, self._down = (
                check(cu.cuStreamCreate(apart)) for _ in range(4)
            )
        self.scratch = Pool(self.allocate, Event.is_done)

    def _check_supported(self) -> None:
        if self._capability < _OLDEST_CARD:
            raise BackendUnavailableError(
                f"{self._name} has compute capability {_dotted(self._capability)}, and the CUDA "
                f'backend needs {_dotted(_OLDEST_CARD)}; backend="opencl" runs on older cards'
            )
        driver = divmod(check(cu.cuDriverGetVersion()) // 10, 100)
        found = f"NVIDIA's driver here is for CUDA {_dotted(driver)}"
        if driver < _OLDEST_DRIVER:
            raise BackendUnavailableError(
                f"{found}, and the CUDA backend needs {_dotted(_OLDEST_DRIVER)}; update the driver"
            )
        if driver[0] < _compiler.version()[0]:
            raise BackendUnavailableError(
                f"{found}, and cannot run what NVRTC {_dotted(_compiler.version())} compiles; "
                "update the driver, or pip uninstall nvidia-cuda-nvrtc and "
                'pip install "cuda-bindings[all]<13"'
            )

    @contextmanager
    def _current(self) -> Iterator[None]:
        check(cu.cuCtxPushCurrent(self.context))
        try:
            with beside_captures():
                yield
        finally:
            cu.cuCtxPopCurrent()

    def _attribute(self, name: str) -> int:
        attribute = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(check(cu.cuDeviceGetAttribute(attribute, self._device)))

    def read_traits(self) -> Traits:
        memory = check(cu.cuDeviceTotalMem(self._device))
        megahertz, lanes = (
            self._attribute("CLOCK_RATE") // 1000,
            _traits.nvidia_lanes(self._capability),
        )
        transfers = 2e3 * self._attribute("MEMORY_CLOCK_RATE")  # two in each cycle
        return Traits(
            name=self._name,
            units=self._attribute("MULTIPROCESSOR_COUNT"),
            group_items=self._attribute("MAX_THREADS_PER_BLOCK"),
            local_bytes=self._attribute("MAX_SHARED_MEMORY_PER_BLOCK"),
            memory=memory,
            largest_buffer=memory,
            float64=True,
            exact_float32=True,
            capability=self._capability,
            unit_rate=_traits.unit_rate(megahertz, lanes),
            fit=_fit.for_device(self._name),
            clusters=bool(self._attribute("CLUSTER_LAUNCH")),
            early_starts=self._capability >= (9, 0),
            known_bandwidth=transfers * self._attribute("GLOBAL_MEMORY_BUS_WIDTH") / 8,
        )

    def build(self, traits: Traits, source: Source) -> dict[str, Kernel]:
        assert traits.capability is not None
        code, kernels = _compiler.machine_code(traits.capability, source), {}
        with self._current():
            module = check(cu.cuModuleLoadData(code))
            count = check(cu.cuModuleGetFunctionCount(module))
            for handle in check(cu.cuModuleEnumerateFunctions(count, module)):
                check(cu.cuFuncLoad(handle))
                name = check(cu.cuFuncGetName(handle)).decode()
                large = source.large_local_bytes if name == "product" else 0
                allowance = _FUNCTION.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                check(cu.cuFuncSetAttribute(handle, allowance, large))
                most = cu.cuFuncGetAttribute(
                    _FUNCTION.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, handle
                )
                kernels[name] = Kernel(handle, name, check(most), large, traits.early_starts)
        return kernels

    def allocate(self, size: int) -> Buffer:
        """Allocate memory that is freed with its last reference."""
        with self._current():
            buffer = buffer_at(check(cu.cuMemAlloc(size)), size)
        vars(buffer)["owner"] = owner = _Owner()
        weakref.finalize(owner, _in_own_process, self._free, int(buffer)).atexit = False
        return buffer

    def _free(self, address: int) -> None:
        with self._current():
            cu.cuMemFree(address)  # which first waits for the kernels that may read it

    def allocate_pinned(self, size: int) -> Array:
        with self._current():
            address = check(cu.cuMemHostAlloc(size, 0))
        return np.asarray((ctypes.c_uint8 * size).from_address(int(address)))

    def write(self, buffer: Buffer, start: int, pinned: Array) -> None:
        with self._current():
            check(cu.cuMemcpyHtoDAsync(buffer + start, pinned.ctypes.data, pinned.size, self._up))
            Event(self._up).wait()

    def read(self, buffer: Buffer, start: int, pinned: Array) -> None:
        with self._current():
            check(cu.cuMemcpyDtoHAsync(pinned.ctypes.data, buffer + start, pinned.size, self._down))
            Event(self._down).wait()


class _Owner:
    """Lives as long as a buffer, to which, being an integer, no weak reference can be made."""
