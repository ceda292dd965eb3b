"""The steps that a planned call and a replayed one share: allocating, launching and ending."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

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


def root_of(buffer: Any) -> Any:
    """Return a sub-buffer's parent; any other buffer is its own."""
    return buffer.get_info(_PARENT) or buffer


class Queue:
    """A queue, with what is known of it."""

    def __init__(self, engine: Engine, handle: Any) -> None:
        self.engine, self.handle = engine, handle
        self.is_own = handle == engine.driver.queue
        self.in_order = self.is_own or not handle.properties & _OUT_OF_ORDER

    def maker(self, shape: Shape, dtype: DType) -> Callable[[Any], Any]:
        """Return what makes C-contiguous arrays, with a given allocator or else from the pool."""
        driver, traits, size = self.engine.driver, self.engine.traits, math.prod(shape)
        steps = (math.prod(filter(None, shape[i + 1 :])) for i in range(len(shape)))
        strides = tuple(x * dtype.itemsize for x in steps)

        def make(allocator: Any, data: Any = None) -> Any:
            # As pyopencl makes its own results: checking the shape would take longer than a launch.
            return Array(
                None, shape, dtype, "C", allocator, data, 0, strides,
                _fast=True, _size=size, _context=driver.context, _queue=self.handle,
            )  # fmt: skip

        if not (self.is_own and size):
            return make
        pooled = driver.results.maker(traits, make(None, data=object()))
        return lambda allocator: pooled() if allocator is None else make(allocator)

    def run(self, launches: Sequence[Any], buffers: Sequence[Any], waits: list[Any]) -> Any:
        """Start launches in order, after `waits`, and return the last one's event.

        Each has a kernel, its two sizes and its parameters, and then a list that pairs the numbers
        of its arguments with places in `buffers`. The other arguments are None.
        """
        for kernel, items, group, parameters, used in launches:
            handle = kernel.handle
            with kernel.lock:
                if kernel.used is not used:  # a replay passes the very same list, and parameters
                    kernel.used = None
                    handle.set_arg(0, parameters)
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
            is_local = self.in_order and (array.queue is queue or array.queue == queue)
            # A pool relies on the order of the array's own queue. Reading `base_data` takes one of
            # our results out of its pool for good; memory of a caller's pool is kept for now.
            if is_local and self.is_own:
                continue
            if type(array.base_data) is PooledBuffer and not is_local:
                _order.kept.append((last, array.base_data))
