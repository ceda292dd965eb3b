"""Serves a call on CUDA arrays that is like an earlier one, in as few steps as Python can."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

from cuda.bindings import driver as cu

from ...plan._schedule import round_up
from ...plan._views import SECTOR_BYTES
from .. import _recordings
from .._engine import Recording
from .._packed import DevicePacked
from ._calls import check
from ._driver import Driver
from ._launches import Launches
from ._libraries import Library

_SCRATCH_ALIGNMENT = 256
_current_context = cu.cuCtxGetCurrent
stream_at = lru_cache(maxsize=256)(cu.CUstream)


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
                launches = Launches(self._recording.launches, addresses)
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
    kinds, signature = library.kinds, library.signature
    left, first = signature(a)
    if not first:
        return None, None
    if type(b) in kinds:
        right, second = signature(b)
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
                facts, address = signature(x) if type(x) in kinds else (None, 0)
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
    key, replay = _recordings.find(described, options)
    if replay is None:
        return None, key
    if out is not None and replay.may_overlap(addresses):
        return None, None
    return replay.run(out, addresses), key
