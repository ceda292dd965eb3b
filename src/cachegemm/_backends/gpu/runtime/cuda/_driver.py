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
from ...codegen._programs import Source
from ...plan import _fit, _traits
from ...plan._traits import Traits
from .._engine import IDLE_SHARE
from . import _calls, _compiler
from ._calls import check

_NAME_BYTES = 256
_POOL, _FUNCTION = cu.CUmemPool_attribute, cu.CUfunction_attribute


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


class Driver:
    guarded = staticmethod(_calls.guarded)

    def __init__(self, index: int) -> None:
        self.index, self._device = index, check(cu.cuDeviceGet(index))
        self.context = check(cu.cuDevicePrimaryCtxRetain(self._device))
        with self._current():
            apart = cu.CUstream_flags.CU_STREAM_NON_BLOCKING
            self.queue, self.trials, self.up, self._down = (
                check(cu.cuStreamCreate(apart)) for _ in range(4)
            )
            self.scratch = self._new_pool()

    @contextmanager
    def _current(self) -> Iterator[None]:
        check(cu.cuCtxPushCurrent(self.context))
        try:
            with beside_captures():
                yield
        finally:
            cu.cuCtxPopCurrent()

    def _new_pool(self) -> Any:
        """Make a pool whose allocations are ordered on a stream, and can be part of a graph."""
        properties = cu.CUmemPoolProps()
        properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.index
        pool = check(cu.cuMemPoolCreate(properties))
        kept = cu.cuuint64_t(check(cu.cuDeviceTotalMem(self._device)) // IDLE_SHARE)
        check(cu.cuMemPoolSetAttribute(pool, _POOL.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, kept))
        # Otherwise an upload could be made to wait for an earlier product's memory.
        waiting = _POOL.CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES
        check(cu.cuMemPoolSetAttribute(pool, waiting, 0))
        return pool

    def _attribute(self, name: str) -> int:
        attribute = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(check(cu.cuDeviceGetAttribute(attribute, self._device)))

    def read_traits(self) -> Traits:
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR"))
        name = check(cu.cuDeviceGetName(_NAME_BYTES, self._device)).partition(b"\0")[0].decode()
        memory = check(cu.cuDeviceTotalMem(self._device))
        megahertz, lanes = (
            self._attribute("CLOCK_RATE") // 1000,
            _traits.nvidia_lanes((major, minor)),
        )
        transfers = 2e3 * self._attribute("MEMORY_CLOCK_RATE")  # two in each cycle
        return Traits(
            name=name.strip(),
            units=self._attribute("MULTIPROCESSOR_COUNT"),
            group_items=self._attribute("MAX_THREADS_PER_BLOCK"),
            local_bytes=self._attribute("MAX_SHARED_MEMORY_PER_BLOCK"),
            memory=memory,
            largest_buffer=memory,
            float64=True,
            exact_float32=True,
            capability=(major, minor),
            unit_rate=_traits.unit_rate(megahertz, lanes),
            fit=_fit.for_device(name),
            clusters=bool(self._attribute("CLUSTER_LAUNCH")),
            early_starts=major >= 9,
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
            check(cu.cuMemcpyHtoDAsync(buffer + start, pinned.ctypes.data, pinned.size, self.up))
            Event(self.up).wait()

    def read(self, buffer: Buffer, start: int, pinned: Array) -> None:
        with self._current():
            check(cu.cuMemcpyDtoHAsync(pinned.ctypes.data, buffer + start, pinned.size, self._down))
            Event(self._down).wait()


class _Owner:
    """Lives as long as a buffer, to which, being an integer, no weak reference can be made."""
