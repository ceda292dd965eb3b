"""Serves a call on pyopencl arrays that is like an earlier one, in as few steps as Python can."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from operator import attrgetter
from typing import Any

import pyopencl as cl
from pyopencl.array import Array

from ...._keys import NUMBERS
from ...._protocol import Replayer
from .. import _pool, _recordings
from .._engine import Recording
from .._packed import for_replay
from . import _devices, _order
from ._queue import Queue, root_of
from ._results import buffer_of

_facts = attrgetter("shape", "strides", "dtype", "offset", "queue")


def _start(buffer: Any) -> int:
    """Give a buffer an address. Only the parts of one parent lie near each other."""
    root = root_of(buffer)
    return int(root.int_ptr << 64) + (0 if root is buffer else int(buffer.offset))


class Replay:
    """A recording, ready to run on the queue that it was made for."""

    def __init__(self, queue: Queue, recording: Recording) -> None:
        self._queue, self._make = queue, queue.maker(recording.shape, recording.dtype)
        self._scratch_sizes, self._scaled = recording.scratch_sizes, recording.scaled
        self._parks = queue.in_order and _pool.may_park(queue.engine.traits, self._scratch_sizes)
        self._launches = [
            (
                kernel,
                (groups * items,),
                (items,),
                parameters,
                [x for x in enumerate(own, 1) if x[1]],
            )
            for kernel, groups, items, parameters, own, *_ in recording.launches
        ]

    def resized(self, recording: Recording) -> Replay:
        return Replay(self._queue, recording)

    def _with_factors(self, factors: bytes) -> list[Any]:
        launches: list[Any] = self._launches.copy()
        for index in self._scaled:
            *sized, job, used = launches[index]
            launches[index] = (*sized, factors + job[len(factors) :], used.copy())
        return launches

    def run(self, out: Any, inputs: list[Any], buffers: list[Any], factors: bytes) -> Any:
        """Return the result, or None if the caller's allocator gives no buffer for it."""
        queue, launches = self._queue, self._with_factors(factors) if factors else self._launches
        if out is None:
            out = self._make(inputs[0].allocator)
            buffers[1] = buffer_of(out)
            if out.allocator is not None and not isinstance(buffers[1], cl.MemoryObjectHolder):
                return None
        written = out.events
        waits, readings, seen = _order.before(queue.handle, queue.in_order, written, inputs)
        inputs.append(out)
        try:
            if self._scratch_sizes:
                last = self._run_with_scratch(launches, buffers, waits)
            else:
                last = queue.run(launches, buffers, waits)
        except BaseException:  # some launches may be under way
            queue.end(cl.enqueue_marker(queue.handle), written, readings, [], inputs)
            raise
        queue.end(last, written, readings, seen, inputs)
        return out

    def run_after(self, waits: list[Any], buffers: list[Any]) -> Any:
        """Run within an open stream, which keeps the order. Return the last event."""
        return self._run_with_scratch(self._launches, buffers, waits)

    def _run_with_scratch(self, launches: list[Any], buffers: list[Any], waits: list[Any]) -> Any:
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
        last = queue.run(launches, buffers, waits)
        if self._parks:
            pool.park(traits, self, buffers[own:], queue.handle, last)
        else:
            pool.give(traits, buffers[own:], queue.handle, last)
        return last


def _replay(out: Any, a: Any, b: Any, bias: Any, options: tuple[Any, ...]) -> tuple[Any, Hashable]:
    """Be a `Replayer`. An array without a queue goes the long way."""
    right: Any
    of_b: Any
    starts: Sequence[int] = ()
    inputs, left, number = [a], buffer_of(a), None
    try:
        if type(b) is Array and b.queue is not None:
            right, of_b = buffer_of(b), _facts(b)
            inputs.append(b)
        elif packed := for_replay(b, "opencl"):
            right, of_b = packed.view.buffer, packed.signature
        else:
            return None, None
        # Only an OpenCL buffer has `int_ptr`. An empty array has no buffer at all.
        fixed: tuple[Any, ...] = (of_b, right.size, left is right, left.int_ptr == right.int_ptr)
        rowwise: tuple[Any, ...] = (_facts(a),)
        buffers = [None, None, left, right]
        if type(bias) in NUMBERS:
            number = bias
        elif bias is not None:
            if type(bias) is not Array or bias.queue is None:
                return None, None
            own = buffer_of(bias)
            fixed += (own is left, own is right, bool(own.int_ptr))
            rowwise += (_facts(bias),)
            buffers.append(own)
            inputs.append(bias)
        if out is not None:
            if type(out) is not Array or out.queue is None:
                return None, None
            buffers[1] = own = buffer_of(out)
            fixed += ("out",)
            rowwise += (_facts(out),)
            root = root_of(own).int_ptr
            for buffer in buffers[2:]:
                if root_of(buffer).int_ptr == root:  # else none can overlap it
                    fixed += tuple(x is own for x in buffers[2:])
                    starts = [*map(_start, buffers[1:])]
                    break
        arrays = fixed, rowwise, left.size
    except AttributeError:
        return None, None
    if a.queue is None:
        return None, None
    key, replay, factors = _recordings.find(arrays, options, number, starts)
    if replay is None:
        return None, key
    try:
        out = replay.run(out, inputs, buffers, factors)
    except cl.Error:
        with _devices.guarded():
            raise
    return out, None


def replayers() -> dict[type, Replayer]:
    return {Array: _replay}
