"""The steps that a planned call and a repeated one share: allocating, launching and ending."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyopencl as cl
from pyopencl.array import Array
from pyopencl.tools import PooledBuffer

from ....._base._dtypes import DType
from ....._base._problem import Shape
from .._engine import Engine
from . import _order

_OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
_PARENT = cl.mem_info.ASSOCIATED_MEMOBJECT
_enqueue = cl.enqueue_nd_range_kernel


class Dense(NamedTuple):
    """The layout that pyopencl gives a C-contiguous array."""

    shape: Shape
    dtype: DType
    strides: Shape
    size: int
    nbytes: int


def dense(shape: Shape, dtype: DType) -> Dense:
    steps = (math.prod(filter(None, shape[i + 1 :])) for i in range(len(shape)))
    size = math.prod(shape)
    return Dense(
        shape, dtype, tuple(x * dtype.itemsize for x in steps), size, size * dtype.itemsize
    )


def root_of(buffer: Any) -> Any:
    """Return a sub-buffer's parent; any other buffer is its own."""
    return buffer.get_info(_PARENT) or buffer


class Queue:
    """A queue, with what is known of it."""

    def __init__(self, engine: Engine, handle: Any) -> None:
        self.engine, self.handle = engine, handle
        self.is_own = handle == engine.driver.queue
        self.in_order = self.is_own or not handle.properties & _OUT_OF_ORDER

    def new_result(self, layout: Dense, allocator: Any) -> Any:
        """Allocate as pyopencl would for an operand with this allocator, or else from the pool."""
        shape, dtype, strides, size, nbytes = layout
        driver, data = self.engine.driver, None
        if allocator is None and self.is_own and size:
            data = driver.allocate_result(self.engine.traits, nbytes)
        # As pyopencl makes its own results: checking the shape would take longer than a launch.
        return Array(
            None, shape, dtype, "C", allocator, data, 0, strides,
            _fast=True, _size=size, _context=driver.context, _queue=self.handle,
        )  # fmt: skip

    def run(self, launches: Sequence[Any], buffers: Sequence[Any], waits: list[Any]) -> Any:
        """Start launches in order, after `waits`, and return the last one's event.

        Each has a kernel, its two sizes and its record, and then a list that pairs the numbers of
        its arguments with places in `buffers`. The other arguments are None.
        """
        for kernel, items, group, record, used in launches:
            handle = kernel.handle
            with kernel.lock:
                if kernel.used is not used:  # a replay passes the very same list, and record
                    kernel.used = None
                    handle.set_arg(0, record)
                    for index in range(1, kernel.arguments):
                        handle.set_arg(index, None)
                    kernel.used = used
                for index, place in used:
                    handle.set_arg(index, buffers[place])
                last = _enqueue(self.handle, handle, items, group, None, waits or None)
            waits = [] if self.in_order else [last]
        return last

    def end(self, last: Any, written: Any, readings: Any, seen: Any, arrays: list[Any]) -> None:
        """Send a call's launches on their way, and make later work wait for them."""
        queue = self.handle
        _order.after(queue, self.in_order, last, written, readings, seen)
        queue.flush()
        if _order.kept:
            _order.let_go()
        for array in arrays:
            if type(array.base_data) is PooledBuffer:
                is_ours = array.allocator is None
                if not (self.is_own if is_ours else self.in_order and array.queue == queue):
                    _order.kept.append((last, array.base_data))
