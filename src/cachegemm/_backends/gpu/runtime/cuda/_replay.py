"""Serves a call on CUDA arrays that is like an earlier one, in as few steps as Python can."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from functools import lru_cache, partial
from typing import Any

from cuda.bindings import driver as cu

from ....._base._cuda_arrays import CudaArray
from ...._keys import NUMBERS
from ...._protocol import Replayer
from ...plan._schedule import round_up
from ...plan._views import SECTOR_BYTES
from .. import _recordings
from .._engine import Recording
from .._packed import for_replay
from ._calls import check
from ._driver import Driver
from ._launches import Launches
from ._libraries import Library, Reader, Records, named, scratch_maker

_SCRATCH_ALIGNMENT = 256
_current_context = cu.cuCtxGetCurrent
stream_at = lru_cache(maxsize=256)(cu.CUstream)


class Replay:
    """A recording, ready to run on any stream."""

    def __init__(self, driver: Driver, library: Library, recording: Recording) -> None:
        self._driver, self._library, self._recording = driver, library, recording
        self._make = library.maker(recording.shape, recording.dtype, driver.index)
        self._current_stream = library.current_stream
        sizes = (round_up(x, _SCRATCH_ALIGNMENT) for x in recording.scratch_sizes)
        *self._starts, size = itertools.accumulate(sizes, initial=0)
        self._make_scratch = size and scratch_maker(library, size, driver.index)
        self._idle: list[Launches] = []

    def resized(self, recording: Recording) -> Replay:
        """Share all that does not depend on the rows, the driver's arguments included."""
        own = object.__new__(Replay)
        own.__dict__ = self.__dict__.copy()
        own._recording = recording
        own._make = self._library.maker(recording.shape, recording.dtype, self._driver.index)
        return own

    def run(self, out: Any, addresses: list[int], factors: bytes) -> Any:
        driver, idle, recording = self._driver, self._idle, self._recording
        is_elsewhere = _current_context()[1] != driver.context
        if is_elsewhere:
            check(cu.cuCtxPushCurrent(driver.context))
        try:
            queue = stream_at(self._current_stream(driver.index))
            if out is None:
                out, addresses[1] = self._make()
            if self._make_scratch:
                # Once the launches are queued, the stream's order protects this memory.
                _scratch, start = self._make_scratch(queue)
                addresses += map(start.__add__, self._starts)
            try:
                launches = idle.pop()
            except IndexError:
                launches = Launches(recording.launches, len(addresses), recording.scaled)
            launches.run(queue, recording.launches, addresses, factors)
            idle.append(launches)
        finally:
            if is_elsewhere:
                cu.cuCtxPopCurrent()
        return out


def _replay(
    reader: Reader, out: Any, a: Any, b: Any, bias: Any, options: tuple[Any, ...]
) -> tuple[Any, Hashable]:
    """Be a `Replayer`, for calls whose arrays are all of one kind."""
    if reader.may_be_traced():
        return None, None
    kind, signature = reader.kind, reader.signature
    left, first = signature(a)
    if not first:
        return None, None
    if isinstance(b, kind):
        right, second = signature(b)
    elif packed := for_replay(b, "cuda"):
        right, second = packed.signature, packed.view.buffer
    else:
        return None, None
    if not second:
        return None, None
    into_a, into_b = first % SECTOR_BYTES, second % SECTOR_BYTES
    fixed: tuple[Any, ...] = (right, into_a, into_b, first == second)
    rowwise: tuple[Any, ...] = (left,)
    addresses, number = [0, 0, first - into_a, second - into_b], None
    has_alphas = type(options[0]) not in NUMBERS
    if has_alphas or out is not None or bias is not None:
        if type(bias) in NUMBERS:
            number, bias = bias, None
        for role, x in enumerate((out, bias, options[0] if has_alphas else None)):
            if x is not None:
                facts, address = signature(x) if isinstance(x, kind) else ((None,), 0)
                if not address or facts[-1]:  # only a and b are conjugated as they are read
                    return None, None
                offset = address % SECTOR_BYTES
                fixed += (role, offset)
                rowwise += (facts,)
                if role:
                    addresses.append(address - offset)
                else:
                    addresses[1] = address - offset
        if has_alphas:
            if options[0] is None:
                return None, None
            options = (1, *options[1:])
    starts = () if out is None else addresses[1:]
    key, replay, factors = _recordings.find((fixed, rowwise, None), options, number, starts)
    if replay is None:
        return None, key
    return replay.run(out, addresses, factors), key


def replayers(array: CudaArray) -> dict[type, Replayer]:
    """Serve this array's class, which may be a subclass, and records that only describe memory."""
    library = named(array.library)
    found: dict[type, Replayer] = {CudaArray: partial(_replay, Records())}
    for kind in {library.kind, type(array.array)}:
        if issubclass(kind, library.kind):
            found[kind] = partial(_replay, library)
    return found
