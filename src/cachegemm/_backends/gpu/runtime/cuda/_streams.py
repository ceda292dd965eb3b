"""A call's work on a CUDA stream, with torch and CuPy arrays as its operands.

The work goes on the current stream of the first operand's library, like that library's own. The
other library's current stream, if it differs, is joined before the work and after it.
"""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

from cuda.bindings import driver as cu

from ....._base import _cuda_arrays
from ....._base._cuda_arrays import CudaArray
from ....._base._dtypes import DType
from ....._base._problem import Shape
from ...._protocol import repeaters
from ...plan._schedule import round_up
from ...plan._tiles import CHUNK_BYTES
from ...plan._views import SECTOR_BYTES
from .. import _engine
from .._engine import Engine, Launch, Recording
from .._packed import DevicePacked
from .._protocol import Resident
from . import _libraries
from ._calls import check
from ._driver import Buffer, Driver, Event, beside_captures, buffer_at
from ._launches import Launches
from ._libraries import Library
from ._replay import Replay, repeat, stream_at

_creation = threading.Lock()
_lent: deque[tuple[Event, list[Any]]] = deque()  # other libraries' arrays that may still be read


def _join(waiting: Any, other: Any) -> None:
    event = Event(other)
    check(cu.cuStreamWaitEvent(waiting, event.handle, 0))


class Stream(_engine.Stream):
    """While it is open, its device's context is the thread's current one."""

    library: Library
    others: Sequence[Any] = ()  # streams that wait for this one's work
    borrowed: Sequence[Any] = ()  # arrays to keep until that work is done

    def __init__(self, engine: Engine, queue: Any) -> None:
        self.engine, self.queue = engine, queue
        self._scratch: list[Buffer] = []
        check(cu.cuCtxPushCurrent(engine.driver.context))

    def enqueue(self, launch: Launch) -> None:
        addresses = [x or 0 for x in launch.buffers]
        numbered = launch._replace(buffers=range(len(addresses)))
        Launches([numbered], addresses).run(self.queue, addresses)

    def _is_captured(self) -> bool:
        return bool(check(cu.cuStreamIsCapturing(self.queue)))

    def _check_not_captured(self, what: str) -> None:
        if self._is_captured():
            raise RuntimeError(f"a CUDA graph cannot capture {what}")

    def mark(self) -> Event:
        self._check_not_captured("pack, or a product with a numpy operand or result")
        return Event(self.queue)

    def borrow(self, size: int, *, for_upload: bool = False) -> Buffer:
        driver = self.engine.driver
        if for_upload:
            self._check_not_captured(
                "an upload; make a, b, bias and a vector alpha CUDA arrays, even where bias is "
                'one number, and move a Packed with pack(b, backend="cuda")'
            )
        queue = driver.up if for_upload else self.queue
        buffer = buffer_at(check(cu.cuMemAllocFromPoolAsync(size, driver.scratch, queue)), size)
        self._scratch.append(buffer)
        return buffer

    def give_back(self, buffers: list[Buffer], *, idle: bool = False) -> None:
        for buffer in buffers:
            self._scratch.remove(buffer)
            check(cu.cuMemFreeAsync(int(buffer), self.queue))

    def locate(self, array: CudaArray, argument: str) -> Resident:
        _, _, _, address, dtype, shape, strides, _ = array
        if not dtype.isnative or any(x % dtype.itemsize for x in (address, *strides)):
            raise ValueError(
                f"{argument} is a CUDA array with swapped bytes or unaligned elements (type "
                f"{dtype}, address {address:#x}, strides {strides}); make a copy of it"
            )
        if not math.prod(shape):
            return Resident(array.array, dtype, shape, strides, None, 0, 0, object())
        offset = address % SECTOR_BYTES
        reach = sum((size - 1) * max(step, 0) for size, step in zip(shape, strides, strict=True))
        # An aligned chunk lies within one page, so reading all of the last one is safe.
        buffer = buffer_at(address - offset, round_up(offset + reach + dtype.itemsize, CHUNK_BYTES))
        return Resident(array.array, dtype, shape, strides, buffer, offset, address, None)

    def new_result(self, shape: Shape, dtype: DType, like: Any) -> CudaArray:
        return _cuda_arrays.describe(
            self.library.maker(shape, dtype, self.engine.driver.index)()[0]
        )

    def prepare(self, recording: Recording) -> Replay:
        return Replay(self.engine.driver, self.library, recording)

    def private(self) -> Stream:
        self._check_not_captured("the first product of its kind; run it once beforehand")
        return Stream(self.engine, self.engine.driver.trials)

    def close(self) -> None:
        try:
            for buffer in self._scratch:  # left by an error
                cu.cuMemFreeAsync(int(buffer), self.queue)
            for other in self.others:
                _join(other, self.queue)
            if self.borrowed and not self._is_captured():
                _lent.append((Event(self.queue), [*self.borrowed]))
            if _lent:
                _return_loans()
        finally:
            cu.cuCtxPopCurrent()


def _return_loans() -> None:
    with _creation, beside_captures():
        finished = []  # dropped outside the lock, since that runs the lender's code
        while _lent and _lent[0][0].is_done():
            finished.append(_lent.popleft())


@cache
def _engine_for(index: int) -> Engine:
    return Engine(Driver(index))


def _device(arrays: Mapping[str, Any]) -> int:
    """Return the operands' device; without any, the thread's current one, or else the first."""
    devices = {
        name: x.engine.driver.index if isinstance(x, DevicePacked) else x.device
        for name, x in arrays.items()
    }
    if len(set(devices.values())) > 1:
        places = ", ".join(f"{name} on {index}" for name, index in devices.items())
        raise ValueError(
            f"the operands live on different CUDA devices ({places}); move them to one"
        )
    if devices:
        return int(next(iter(devices.values())))
    status, current = cu.cuCtxGetDevice()
    return 0 if status else int(current)


def open_stream(arrays: Mapping[str, Any]) -> Stream:
    index = _device(arrays)
    with _creation:
        engine = _engine_for(index)
    given = [x for x in arrays.values() if isinstance(x, CudaArray)]
    libraries = [_libraries.named(x.library) for x in given]
    queues = [*map(stream_at, dict.fromkeys(x.current_stream(index) for x in libraries))]
    for library in libraries:
        for kind in library.kinds - repeaters.keys():
            repeaters[kind] = partial(repeat, library)
    stream = Stream(engine, queues[0] if queues else engine.driver.queue)
    if given:
        stream.library, stream.others = libraries[0], queues[1:]
        stream.borrowed = [x.array for x in given if x.is_borrowed]
    try:
        for other in stream.others:
            _join(stream.queue, other)
    except BaseException:
        stream.close()
        raise
    return stream
