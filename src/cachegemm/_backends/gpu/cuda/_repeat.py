"""Launches kernels, and serves a call like an earlier one in as few steps as Python can."""

from __future__ import annotations

import ctypes
import itertools
import struct
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

from cuda.bindings import driver as cu

from .. import _replay
from .._engine import Launch, Recording
from .._resident import DevicePacked
from .._schedule import round_up
from .._views import SECTOR_BYTES
from ._calls import check
from ._driver import Driver
from ._libraries import Library

_SCRATCH_ALIGNMENT = 256
_launch, _current_context = cu.cuLaunchKernel, cu.cuCtxGetCurrent
stream_at = lru_cache(maxsize=256)(cu.CUstream)


class Launches:
    """Launches whose arguments lie ready for the driver, but for a list of buffers' addresses."""

    def __init__(self, launches: Sequence[Launch], buffers: int) -> None:
        self._addresses = (ctypes.c_uint64 * buffers)()
        self._set = struct.Struct(f"={buffers}Q").pack_into
        self._kept: list[Any] = []
        self._calls = []
        for kernel, groups, items, record, numbers in launches:
            own = ctypes.create_string_buffer(record)
            places = (ctypes.addressof(self._addresses) + 8 * number for number in numbers)
            table = (ctypes.c_void_p * (1 + len(numbers)))(ctypes.addressof(own), *places)
            self._kept += (own, table)
            local = kernel.large_local_bytes
            self._calls.append((kernel.handle, groups, items, local, ctypes.addressof(table)))

    def run(self, queue: Any, addresses: list[int]) -> None:
        """One thread at a time may call this."""
        self._set(self._addresses, 0, *addresses)
        for handle, groups, items, local, table in self._calls:
            returned = _launch(handle, groups, 1, 1, items, 1, 1, local, queue, table, 0)
            if returned[0]:
                check(returned)


class Replay:
    """A recording, ready to run on any stream."""

    def __init__(self, driver: Driver, library: Library, recording: Recording) -> None:
        self._driver, self._recording = driver, recording
        self._make = library.maker(recording.shape, recording.dtype, driver.index)
        self._current_stream = library.current_stream
        sizes = (round_up(x, _SCRATCH_ALIGNMENT) for x in recording.scratch_sizes)
        *self._starts, self._scratch_bytes = itertools.accumulate(sizes, initial=0)
        self._idle: list[Launches] = []

    def may_overlap(self, addresses: list[int]) -> bool:
        own, *sizes = self._recording.operand_sizes
        start = addresses[1]
        for address, size in zip(addresses[2:], sizes, strict=True):
            if start - size < address < start + own:
                return True
        return False

    def run(self, out: Any, addresses: list[int]) -> Any:
        driver, idle, scratch = self._driver, self._idle, 0
        is_elsewhere = _current_context()[1] != driver.context
        if is_elsewhere:
            check(cu.cuCtxPushCurrent(driver.context))
        try:
            queue = stream_at(self._current_stream(driver.index))
            if out is None:
                out, addresses[1] = self._make()
            if size := self._scratch_bytes:
                scratch = int(check(cu.cuMemAllocFromPoolAsync(size, driver.scratch, queue)))
                addresses += map(scratch.__add__, self._starts)
            try:
                launches = idle.pop()
            except IndexError:
                launches = Launches(self._recording.launches, len(addresses))
            launches.run(queue, addresses)
            idle.append(launches)
        finally:
            if scratch:
                cu.cuMemFreeAsync(scratch, queue)
            if is_elsewhere:
                cu.cuCtxPopCurrent()
        return out


def repeat(
    library: Library, out: Any, a: Any, b: Any, bias: Any, options: tuple[Any, ...]
) -> tuple[Any, Hashable]:
    """Meet the contract of `repeaters`, for calls whose arrays all belong to one library."""
    kinds, glance = library.kinds, library.glance
    left, first = glance(a)
    if not first:
        return None, None
    if type(b) in kinds:
        right, second = glance(b)
    elif type(b) is DevicePacked and b.backend == "cuda":
        right, second = (b.shape, b.dtype, b.engine), b.view.buffer
    else:
        return None, None
    if not second:
        return None, None
    into_a, into_b = first % SECTOR_BYTES, second % SECTOR_BYTES
    described: tuple[Any, ...] = (left, right, into_a, into_b, first == second)
    addresses = [0, 0, first - into_a, second - into_b]
    has_alphas = type(options[0]) in kinds
    if has_alphas or out is not None or bias is not None:
        for role, x in enumerate((out, bias, options[0] if has_alphas else None)):
            if x is not None:
                facts, address = glance(x) if type(x) in kinds else (None, 0)
                if not address:
                    return None, None
                offset = address % SECTOR_BYTES
                described += (role, facts, offset)
                if role:
                    addresses.append(address - offset)
                else:
                    addresses[1] = address - offset
        if has_alphas:
            options = (1, *options[1:])
    key, replay = _replay.find(described, options)
    if replay is None:
        return None, key
    if out is not None and replay.may_overlap(addresses):
        return None, None
    return replay.run(out, addresses), key
