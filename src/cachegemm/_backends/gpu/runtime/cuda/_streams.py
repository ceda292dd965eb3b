"""A call's work on a CUDA stream, with torch and CuPy arrays as its operands.

The work goes on the current stream of the first operand's library, like that library's own. The
other library's current stream, if it differs, is joined before the work and after it.
"""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from cuda.bindings import driver as cu

from ....._base import _cuda_arrays, _overlap
from ....._base._cuda_arrays import CudaArray
from ....._base._dtypes import DType
from ....._base._problem import Shape
from ...plan._schedule import round_up
from ...plan._tiles import CHUNK_BYTES
from ...plan._views import SECTOR_BYTES
from .. import _engine, _pool
from .._engine import Engine, Launch, Recording
from .._packed import DevicePacked
from .._protocol import Resident
from . import _libraries, _releases
from ._calls import check
from ._driver import Buffer, Driver, Event, buffer_at
from ._launches import Launches
from ._replay import Replay, stream_at

_creation = threading.Lock()
_lent: deque[tuple[Event, list[Any]]] = deque()  # other libraries' arrays that may still be read


def _join(waiting: Any, other: Any) -> None:
    event = Event(other)
    check(cu.cuStreamWaitEvent(waiting, event.handle, 0))


class Stream(_engine.Stream):
    """While it is open, its device's context is the thread's current one."""

    library: Any = None  # the `Library` of the first operand that has one
    others: Sequence[Any] = ()  # streams that wait for this one's work
    foreign: Sequence[Any] = ()  # other libraries' arrays, to keep until that work is done

    def __init__(self, engine: Engine, queue: Any) -> None:
        self.engine, self.queue = engine, queue
        self._scratch: dict[Buffer, Any] = {}  # the library's arrays that are lent as buffers
        check(cu.cuCtxPushCurrent(engine.driver.context))

    def enqueue(self, launch: Launch) -> None:
        addresses = [x or 0 for x in launch.buffers]
        numbered = [launch._replace(buffers=range(len(addresses)))]
        Launches(numbered, len(addresses)).run(self.queue, numbered, addresses)

    def _is_captured(self) -> bool:
        return bool(check(cu.cuStreamIsCapturing(self.queue)))

    def _check_not_captured(self, what: str) -> None:
        if self._is_captured():
            raise RuntimeError(f"a CUDA graph cannot capture {what}")

    def mark(self) -> Event:
        self._check_not_captured("pack, or a product with a numpy operand or result")
        return Event(self.queue)

    def check_may_upload(self) -> None:
        self._check_not_captured(
            "the first product with a Packed of the CPU; run it once beforehand"
        )

    def borrow(self, size: int, *, for_upload: bool = False) -> Buffer:
        if for_upload:
            self._check_not_captured(
                "an upload; make a, b, bias and alpha CUDA arrays unless they are single numbers, "
                'and move a Packed with pack(b, backend="cuda")'
            )
        engine = self.engine
        if for_upload or self.library is None:
            queue = None if for_upload else self.queue
            pooled: Buffer = engine.driver.scratch.take(_pool.rounded(engine.traits, size), queue)[
                0
            ]
            return pooled
        array, address = _libraries.scratch_maker(self.library, size, engine.driver.index)(
            self.queue
        )
        buffer = buffer_at(address, size)
        self._scratch[buffer] = array
        return buffer

    def give_back(self, buffers: list[Buffer], *, idle: bool = False) -> None:
        if pooled := [x for x in buffers if self._scratch.pop(x, None) is None]:
            used = None if idle else Event(self.queue)
            self.engine.driver.scratch.give(self.engine.traits, pooled, self.queue, used)

    def locate(self, array: CudaArray, argument: str) -> Resident:
        _, _, _, address, dtype, shape, strides, *_ = array
        if not dtype.isnative or any(x % dtype.itemsize for x in (address, *strides)):
            raise ValueError(
                f"{argument} is a CUDA array with swapped bytes or unaligned elements (type "
                f"{dtype}, address {address:#x}, strides {strides}); make a copy of it"
            )
        if not math.prod(shape):
            return Resident(array.array, dtype, shape, strides, None, 0, 0, object())
        offset = address % SECTOR_BYTES
        _, end = _overlap.span(shape, strides, dtype.itemsize)
        # An aligned chunk lies within one page, so reading all of the last one is safe.
        buffer = buffer_at(address - offset, round_up(offset + end, CHUNK_BYTES))
        return Resident(array.array, dtype, shape, strides, buffer, offset, address, None)

    def new_result(self, shape: Shape, dtype: DType, like: Any) -> CudaArray:
        return _cuda_arrays.describe(
            self.library.maker(shape, dtype, self.engine.driver.index)()[0]
        )

    def prepare(self, recording: Recording) -> Replay:
        return Replay(self.engine.driver, self.library, recording)

    def replay(self, prepared: Replay, buffers: Sequence[Buffer]) -> None:
        prepared.run(self, [0, *buffers], b"")  # any result will do, so that it makes none

    def private(self) -> Stream:
        self._check_not_captured("the first product of its kind; run it once beforehand")
        return Stream(self.engine, self.engine.driver.trials)

    def close(self) -> None:
        try:
            self._scratch.clear()  # what an error has left
            for other in self.others:
                _join(other, self.queue)
            if self.foreign and not self._is_captured():
                _lent.append((Event(self.queue), [*self.foreign]))
            _releases.collect()
            if _lent:
                _return_loans()
        finally:
            cu.cuCtxPopCurrent()


def _return_loans() -> None:
    with _creation:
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
    stream = Stream(engine, queues[0] if queues else engine.driver.queue)
    if given:
        stream.library, stream.others = libraries[0], queues[1:]
        stream.foreign = [x.array for x in given if x.is_borrowed]
    try:
        for other in stream.others:
            _join(stream.queue, other)
    except BaseException:
        stream.close()
        raise
    return stream
