"""Serves a call on pyopencl arrays that is like an earlier one, in as few steps as Python can."""

from __future__ import annotations

from collections.abc import Hashable
from operator import attrgetter
from typing import Any

import pyopencl as cl
from pyopencl.array import Array

from .. import _pool, _recordings
from .._engine import Recording
from .._packed import DevicePacked
from . import _devices, _order
from ._queue import Queue, dense, root_of

# Raises AttributeError for an empty array, which has no buffer.
_facts = attrgetter("shape", "strides", "dtype", "offset", "base_data.size", "queue")
_handle = attrgetter("base_data.int_ptr")


class Replay:
    """A recording, ready to run on the queue that it was made for."""

    def __init__(self, queue: Queue, recording: Recording) -> None:
        self._queue, self._layout = queue, dense(recording.shape, recording.dtype)
        self._scratch_sizes = recording.scratch_sizes
        self._parks = queue.in_order and _pool.may_park(queue.engine.traits, self._scratch_sizes)
        self._launches = [
            (kernel, (groups * items,), (items,), record, [x for x in enumerate(own, 1) if x[1]])
            for kernel, groups, items, record, own, _ in recording.launches
        ]

    def run(self, out: Any, inputs: list[Any], buffers: list[Any]) -> Any:
        """Return the result, or None if the caller's allocator gives no buffer for it."""
        queue = self._queue
        if out is None:
            out = queue.new_result(self._layout, inputs[0].allocator)
            buffers[1] = out.base_data
            if out.allocator is not None and not isinstance(buffers[1], cl.MemoryObjectHolder):
                return None
        written = out.events
        waits, readings, seen = _order.before(queue.handle, queue.in_order, written, inputs)
        inputs.append(out)
        try:
            if self._scratch_sizes:
                last = self._run_with_scratch(buffers, waits)
            else:
                last = queue.run(self._launches, buffers, waits)
        except BaseException:  # some launches may be under way
            queue.end(cl.enqueue_marker(queue.handle), written, readings, [], inputs)
            raise
        queue.end(last, written, readings, seen, inputs)
        return out

    def _run_with_scratch(self, buffers: list[Any], waits: list[Any]) -> Any:
        queue, own = self._queue, len(buffers)
        pool, traits = queue.engine.driver.scratch, queue.engine.traits
        if parked := pool.parked.pop(self, None):
            buffers += parked[0]
        else:
            for size in self._scratch_sizes:
                buffer, event = pool.take(size, queue.handle)
                buffers.append(buffer)
                if event is not None and not queue.in_order:
                    waits.append(event)
        last = queue.run(self._launches, buffers, waits)
        if self._parks:
            pool.park(traits, self, buffers[own:], queue.handle, last)
        else:
            pool.give(traits, buffers[own:], queue.handle, last)
        return last


def repeat(out: Any, a: Any, b: Any, bias: Any, options: tuple[Any, ...]) -> tuple[Any, Hashable]:
    """Meet the contract of `repeaters`. An array without a queue goes the long way."""
    right: Any
    inputs, left = [a], a.base_data
    try:
        if type(b) is Array and b.queue is not None:
            right, of_b = b.base_data, _facts(b)
            inputs.append(b)
        elif type(b) is DevicePacked:
            right, of_b = b.view.buffer, (b.shape, b.dtype, b.engine)
        else:
            return None, None
        # Only an OpenCL buffer has this attribute.
        described: tuple[Any, ...] = (_facts(a), of_b, left is right, left.int_ptr == right.int_ptr)
        buffers = [None, None, left, right]
        if bias is not None:
            if type(bias) is not Array or bias.queue is None or not _handle(bias):
                return None, None
            described += (_facts(bias), bias.base_data is left, bias.base_data is right)
            buffers.append(bias.base_data)
            inputs.append(bias)
        if out is not None:
            if type(out) is not Array or out.queue is None:
                return None, None
            described += (_facts(out),)
            buffers[1], root = out.base_data, root_of(out.base_data).int_ptr
            for buffer in buffers[2:]:
                if root_of(buffer).int_ptr == root:  # an input may overlap it
                    return None, None
    except AttributeError:
        return None, None
    if a.queue is None:
        return None, None
    key, replay = _recordings.find(described, options)
    if replay is None:
        return None, key
    try:
        out = replay.run(out, inputs, buffers)
    except cl.Error:
        with _devices.guarded():
            raise
    return out, None
