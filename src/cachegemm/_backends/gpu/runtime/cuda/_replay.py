"""Serves a call on CUDA arrays that is like an earlier one, in as few steps as Python can."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from functools import lru_cache, partial
from typing import Any

from cuda.bindings import driver as cu

from ...._protocol import Replayer
from ...plan._schedule import round_up
from ...plan._views import SECTOR_BYTES
from .. import _recordings
from .._engine import Recording
from .._packed import DevicePacked
from ._calls import check
from ._driver import Driver
from ._launches import Launches
from ._libraries import Library, named, scratch_maker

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
        self._make_scratch = scratch_maker(library, self._scratch_bytes, driver.index)
        self._idle: list[Launches] = []

    def run(self, out: Any, addresses: list[int]) -> Any:
        driver, idle = self._driver, self._idle
        is_elsewhere = _current_context()[1] != driver.context
        if is_elsewhere:
            check(cu.cuCtxPushCurrent(driver.context))
        try:
            queue = stream_at(self._current_stream(driver.index))
            if out is None:
                out, addresses[1] = self._make()
            if self._scratch_bytes:
                # Once the launches are queued, the stream's order protects this memory.
                _scratch, start = self._make_scratch(queue)
                addresses += map(start.__add__, self._starts)
            try:
                launches = idle.pop()
            except IndexError:
                launches = Launches(self._recording.launches, addresses)
            launches.run(queue, addresses)
            idle.append(launches)
        finally:
            if is_elsewhere:
                cu.cuCtxPopCurrent()
        return out


def _replay(
    library: Library, out: Any, a: Any, b: Any, bias: Any, options: tuple[Any, ...]
) -> tuple[Any, Hashable]:
    """Be a `Replayer`, for calls whose arrays all belong to one library."""
    if library.may_be_traced():
        return None, None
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
    key, replay = _recordings.find(described, options, () if out is None else addresses[1:])
    if replay is None:
        return None, key
    return replay.run(out, addresses), key


def replayers(name: str) -> dict[type, Replayer]:
    library = named(name)
    return dict.fromkeys(library.kinds, partial(_replay, library))
