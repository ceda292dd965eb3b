"""A call's work on an OpenCL queue, with pyopencl arrays as its operands."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import pyopencl as cl
from pyopencl.array import Array

from ....._base import _dtypes
from ....._base._dtypes import DType
from ....._base._problem import Shape
from ...plan._views import View
from .. import _engine, _pool, _recordings
from .._engine import Engine, Launch, Recording
from .._packed import DevicePacked
from .._protocol import Resident
from . import _devices, _order
from ._driver import Driver
from ._queue import Queue, root_of
from ._replay import Replay
from ._results import buffer_of

_LIVE_ENGINES = 16  # callers' contexts are kept alive until this many newer ones have been used
_creation = threading.Lock()


class Stream(_engine.Stream):
    """Launches that run in order even on an out-of-order queue."""

    def __init__(self, engine: Engine, queue: Any, out: Any = None, inputs: Sequence[Any] = ()):
        self.engine, self.queue = engine, queue
        self._queue = Queue(engine, queue)
        self._arrays = [*inputs] if out is None else [out, *inputs]
        self._written = None if out is None else out.events
        self._waits, self._readings, self._seen = _order.before(
            queue, self._queue.in_order, self._written, inputs
        )
        self._last: Any = None

    def enqueue(self, launch: Launch) -> None:
        kernel, groups, group_items, parameters, buffers, *_ = launch
        used = [(i + 1, i) for i, buffer in enumerate(buffers) if buffer is not None]
        ready = (kernel, (groups * group_items,), (group_items,), parameters, used)
        self._last = self._queue.run([ready], buffers, self._waits)
        self._waits = [] if self._queue.in_order else [self._last]

    def mark(self) -> Any:
        self.queue.flush()
        return self._last

    def borrow(self, size: int, *, for_upload: bool = False) -> Any:
        queue, engine = None if for_upload else self.queue, self.engine
        buffer, event = engine.driver.scratch.take(_pool.rounded(engine.traits, size), queue)
        if event is not None and not self._queue.in_order:
            self._waits.append(event)
        return buffer

    def give_back(self, buffers: list[Any], *, idle: bool = False) -> None:
        engine = self.engine
        engine.driver.scratch.give(engine.traits, buffers, self.queue, None if idle else self._last)

    def locate(self, array: Any, argument: str) -> Resident:
        size, buffer, offset = array.dtype.itemsize, buffer_of(array), int(array.offset)
        shape, strides = tuple(map(int, array.shape)), tuple(map(int, array.strides))
        if not array.dtype.isnative or offset % size or any(x % size for x in strides):
            raise ValueError(
                f"{argument} is a device array with swapped bytes or unaligned elements (type "
                f"{array.dtype}, offset {offset}, strides {strides}); "
                "make it with cachegemm.to_device"
            )
        if not array.size:
            return Resident(array, array.dtype, shape, strides, None, 0, 0, object())
        if not isinstance(buffer, cl.MemoryObjectHolder):
            raise TypeError(
                f"{argument} is in shared virtual memory; make it with cachegemm.to_device"
            )
        root = root_of(buffer)
        address = offset + (0 if root is buffer else buffer.offset)
        return Resident(array, array.dtype, shape, strides, buffer, offset, address, root.int_ptr)

    def new_result(self, shape: Shape, dtype: DType, like: Any) -> Any:
        result = self._queue.maker(shape, dtype)(like.allocator)
        if self._written is not None:  # a call's results are all written together
            result.events = self._written
        self._written = result.events
        self._arrays.append(result)
        return result

    def prepare(self, recording: Recording) -> Replay:
        return Replay(self._queue, recording)

    def replay(self, prepared: Replay, buffers: Sequence[Any]) -> None:
        self._last = prepared.run_after(self._waits, [None, *buffers])
        self._waits = [] if self._queue.in_order else [self._last]

    def private(self) -> Stream:
        driver = self.engine.driver
        return Stream(self.engine, cl.CommandQueue(driver.context, driver.handle))

    def close(self) -> None:
        if self._last is not None:
            self._queue.end(self._last, self._written, self._readings, self._seen, self._arrays)


@lru_cache(maxsize=_LIVE_ENGINES)
def _engine_for(context: cl.Context, handle: cl.Device) -> Engine:
    _devices.check_alive(context, handle)
    if _engine_for.cache_info().currsize == _LIVE_ENGINES:
        _recordings.forget()  # these two would keep the oldest context alive
        _order.forget()
    return Engine(Driver(context, handle))


@cache
def _own_context(handle: cl.Device) -> cl.Context:
    return cl.Context([handle])


def _context(operand: Any) -> Any:
    return operand.engine.driver.context if isinstance(operand, DevicePacked) else operand.context


def open_stream(device: Any, arrays: Mapping[str, Any]) -> Stream:
    queues = (x.queue for x in arrays.values() if isinstance(x, Array) and x.queue is not None)
    queue = device if isinstance(device, cl.CommandQueue) else next(queues, None)
    named = None
    if queue is not device or device is None:
        named = None if device is None and arrays else _devices.find(device)
    with _creation:
        if queue is not None:
            engine = _engine_for(queue.context, queue.device)
        elif arrays:
            context = _context(next(iter(arrays.values())))
            engine = _engine_for(context, named if named in context.devices else context.devices[0])
        else:
            engine = _engine_for(_own_context(named), named)
    for argument, array in arrays.items():
        if _context(array) != engine.driver.context:
            raise ValueError(
                f"{argument} belongs to another OpenCL context than the other operands or the "
                "queue given as device; copy them all with to_device(x, queue) for one queue"
            )
    if named is not None and named != engine.driver.handle:
        raise ValueError(f"device={device!r}, but the operands live on {engine.traits.name}")
    inputs = [x for name, x in arrays.items() if name != "out" and isinstance(x, Array)]
    return Stream(engine, queue or engine.driver.queue, arrays.get("out"), inputs)


def to_device(a: Any, device: Any) -> Any:
    if isinstance(a, Array):
        queue = open_stream(device, {"a": a}).queue
        return a.with_queue(queue) if a.queue != queue else a
    dtype = _dtypes.supported(a.dtype, "a")
    stream = open_stream(device, {})
    stream.engine.check_fits(a.nbytes)
    order = "F" if a.flags.fnc else "C"
    array = Array(stream.queue, a.shape, dtype, order)
    if a.size:
        flat = View(array.base_data, dtype, (1, 1, a.size), (0, 0, 1))
        stream.engine.staging.upload(a.ravel(order)[None, None], flat)
    return array
