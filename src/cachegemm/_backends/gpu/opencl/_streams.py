"""A call's work on an OpenCL queue, with pyopencl arrays as its operands."""

from __future__ import annotations

import math
import threading
from collections.abc import Hashable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import pyopencl as cl
from pyopencl.array import Array
from pyopencl.tools import PooledBuffer

from .... import _dtypes
from ...._dtypes import DType
from ...._problem import Shape
from ..._protocol import repeaters
from .. import _engine, _replay
from .._engine import Engine
from .._resident import DevicePacked
from .._runtime import Resident
from .._views import View
from . import _devices, _order
from ._driver import Driver

_LIVE_ENGINES = 16  # callers' contexts are kept alive until this many newer ones have been used
_OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
_PARENT = cl.mem_info.ASSOCIATED_MEMOBJECT
_enqueue = cl.enqueue_nd_range_kernel
_creation = threading.Lock()


@lru_cache(maxsize=1024)
def _dense(shape: Shape, itemsize: int) -> tuple[Shape, int]:
    """Return the strides that pyopencl gives a C-contiguous array, and its size."""
    strides = (math.prod(max(x, 1) for x in shape[i + 1 :]) * itemsize for i in range(len(shape)))
    return tuple(strides), math.prod(shape)


def _root(buffer: Any) -> Any:
    """Return a sub-buffer's parent; any other buffer is its own."""
    return buffer.get_info(_PARENT) or buffer


class Stream(_engine.Stream):
    """Launches that run in order even on an out-of-order queue."""

    def __init__(self, engine: Engine, queue: Any, out: Any = None, inputs: Sequence[Any] = ()):
        self.engine, self.queue = engine, queue
        self._is_own = queue is engine.driver.queue or queue == engine.driver.queue
        self._in_order = self._is_own or not queue.properties & _OUT_OF_ORDER
        self._arrays = [*inputs] if out is None else [out, *inputs]
        self._written = None if out is None else out.events
        self._waits, self._readings, self._seen = _order.before(
            queue, self._in_order, self._written, [x.events for x in inputs]
        )
        self._last: Any = None

    def enqueue(
        self, kernel: Any, groups: int, group_items: int, record: bytes, buffers: Sequence[Any]
    ) -> None:
        handle = kernel.handle
        set_arg = handle.set_arg
        with kernel.lock:
            # A replay passes the very same record, and has None for the same buffers.
            is_new, kernel.record = kernel.record is not record, None
            if is_new:
                set_arg(0, record)
            for index, buffer in enumerate(buffers, 1):
                if is_new or buffer is not None:
                    set_arg(index, buffer)
            kernel.record = record
            items, group = (groups * group_items,), (group_items,)
            self._last = _enqueue(self.queue, handle, items, group, None, self._waits or None)
        self._waits = [] if self._in_order else [self._last]

    def mark(self) -> Any:
        self.queue.flush()
        return self._last

    def wait_for(self, event: Any) -> None:
        if not self._in_order:
            self._waits.append(event)

    def locate(self, array: Any, argument: str) -> Resident:
        size, buffer, offset = array.dtype.itemsize, array.base_data, int(array.offset)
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
        root = _root(buffer)
        address = offset + (0 if root is buffer else buffer.offset)
        return Resident(array, array.dtype, shape, strides, buffer, offset, address, root.int_ptr)

    def new_result(self, shape: Shape, dtype: DType, like: Any) -> Any:
        """Allocate as pyopencl would for an operation on `like`, or else from the pool."""
        engine, allocator, data = self.engine, like.allocator, None
        strides, size = _dense(shape, dtype.itemsize)
        if allocator is None and self._is_own and size:
            data = engine.driver.allocate_result(engine.traits, size * dtype.itemsize)
        # As pyopencl makes its own results: checking the shape would take longer than a launch.
        result = Array(
            *(None, shape, dtype, "C", allocator, data, 0, strides),
            _fast=True,
            _size=size,
            _context=engine.driver.context,
            _queue=self.queue,
        )
        self._written = result.events
        self._arrays.append(result)
        return result

    def private(self) -> Stream:
        driver = self.engine.driver
        return Stream(self.engine, cl.CommandQueue(driver.context, driver.handle))

    def close(self) -> None:
        last, queue = self._last, self.queue
        if last is None:
            return
        _order.after(queue, self._in_order, last, self._written, self._readings, self._seen)
        queue.flush()
        _order.let_go()
        for array in self._arrays:
            if type(array.base_data) is PooledBuffer:
                is_ours = array.allocator is None
                if not (self._is_own if is_ours else self._in_order and array.queue == queue):
                    _order.keep_until(last, array.base_data)


@lru_cache(maxsize=_LIVE_ENGINES)
def _engine_for(context: cl.Context, handle: cl.Device) -> Engine:
    _devices.check_alive(context, handle)
    if _engine_for.cache_info().currsize == _LIVE_ENGINES:
        _replay.forget()  # these two would keep the oldest context alive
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


def _repeat(out: Any, a: Any, b: Any, bias: Any, options: tuple[Any, ...]) -> tuple[Any, Hashable]:
    described: list[Any] = []
    inputs, buffers = [], []
    for x in (a, b, bias, out):
        if type(x) is Array:
            buffer: Any = x.base_data
            if not isinstance(buffer, cl.MemoryObjectHolder):
                return None, None
            described += (x.shape, x.strides, x.dtype, x.offset, buffer.size, x.queue or x.context)
            inputs.append(x)
        elif x is None:
            described.append(None)
            continue
        elif type(x) is DevicePacked and x is b:
            buffer = x.view.buffer
            described += (x.shape, x.dtype, x.engine)
        else:
            return None, None
        buffers.append(buffer)
    if b is None:
        return None, None
    if out is not None:
        inputs.pop()
        target = buffers.pop()
        if None in buffers or _root(target) in map(_root, buffers):  # an input may overlap it
            return None, None
    left, right, last = buffers[0], buffers[1], buffers[-1]
    described += (left is right, left == right, last is left, last is right)
    key, recording = _replay.find(described, options)
    if recording is None:
        return None, key
    try:
        stream = Stream(recording.engine, recording.queue, out, inputs)
        try:
            if out is None:
                out = stream.new_result(recording.shape, recording.dtype, a)
                if not isinstance(out.base_data, cl.MemoryObjectHolder):
                    return None, None
            recording.replay(stream, [None, out.base_data, *buffers])
        finally:
            stream.close()
    except cl.Error:
        with _devices.guarded():
            raise
    return out, key


repeaters[Array] = _repeat
