"""What lasts from call to call on one device: queues, built programs and pooled buffers."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import pyopencl as cl
import pyopencl.tools

from . import _devices, _programs, _traits, _views
from ._schedule import round_up
from ._transfer import Staging
from ._views import View

_IDLE_SHARE = 16  # each pool keeps at most this fraction of the device's memory unused
_IDLE_BUFFERS = 256
_LIVE_ENGINES = 16  # callers' contexts are kept alive until this many newer ones have been used

_creation = threading.Lock()


class _Idle(NamedTuple):
    buffer: cl.Buffer
    size: int
    queue: cl.CommandQueue
    last_use: cl.Event | None


class Pool:
    """Scratch buffers. One may come back while a kernel that uses it is still queued."""

    def __init__(self, context: cl.Context, traits: _traits.Traits) -> None:
        self._context, self._traits = context, traits
        self._idle: list[_Idle] = []  # the oldest first
        self._lock = threading.Lock()

    def take(self, size: int, queue: cl.CommandQueue | None) -> tuple[cl.Buffer, cl.Event | None]:
        """Return a buffer, and an event on `queue` to wait for. With no queue it is free now."""
        step = 1 << max(size.bit_length() - 3, 8)  # four sizes to each doubling
        size = max(size, min(round_up(size, step), self._traits.largest_buffer))
        with self._lock:
            for index in reversed(range(len(self._idle))):
                buffer, own_size, own_queue, event = self._idle[index]
                if own_size != size:
                    continue
                same = queue is not None and own_queue == queue
                if same or event is None or event.command_execution_status <= 0:
                    del self._idle[index]
                    return buffer, event if same else None
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size), None

    def give(
        self, buffers: list[cl.Buffer], queue: cl.CommandQueue, event: cl.Event | None
    ) -> None:
        with self._lock:
            self._idle += (_Idle(buffer, buffer.size, queue, event) for buffer in buffers)
            excess = sum(x.size for x in self._idle) - self._traits.memory // _IDLE_SHARE
            while excess > 0 or len(self._idle) > _IDLE_BUFFERS:
                excess -= self._idle.pop(0).size


class Engine:
    def __init__(self, context: cl.Context, handle: cl.Device) -> None:
        self.context, self.handle = context, handle
        self.traits = _traits.read(handle)
        self.queue = cl.CommandQueue(context, handle)
        self.pool = Pool(context, self.traits)
        self.staging = Staging(context, handle)
        self.recordings: dict[object, Any] = {}
        self.proven: set[object] = set()
        self.failed: frozenset[str] = frozenset()  # kernel families
        self.proving = threading.Lock()
        self.launching = threading.Lock()  # a kernel holds one set of arguments at a time
        self._building = threading.Lock()
        self._kernels: dict[tuple[Any, ...], dict[str, cl.Kernel]] = {}
        self._results = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(self.queue))

    def kernels(self, source: Callable[..., _programs.Source], *variant: Any) -> dict[str, Any]:
        """Return the kernels of `source(traits, *variant)` by name, built on first use."""
        key = (source, self.traits, *variant)
        if key not in self._kernels:
            with self._building:
                if key not in self._kernels:
                    text = source(self.traits, *variant)
                    program = _programs.build(self.context, self.handle, self.traits, text)
                    self._kernels[key] = {x.function_name: x for x in program.all_kernels()}
        return self._kernels[key]

    def allocate_result(self, size: int) -> Any:
        """Allocate for an array on `queue`, whose order makes it safe to recycle memory at once."""
        results = self._results
        if results.managed_bytes - results.active_bytes > self.traits.memory // _IDLE_SHARE:
            results.free_held()
        return results.allocate(size)


class Command(NamedTuple):
    kernel: cl.Kernel
    items: int
    group: int
    record: bytes
    buffers: Sequence[Any]


class Stream:
    """One call's commands, which run in order even on an out-of-order queue."""

    def __init__(self, engine: Engine, queue: cl.CommandQueue, waits: Iterable[cl.Event] = ()):
        self.engine, self.queue = engine, queue
        self._in_order = (
            not queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        )
        self.awaited = list(waits)
        self._waits: list[cl.Event] = []  # for the next command
        self.last: cl.Event | None = None
        self.log: list[Command] | None = None
        for event in self.awaited:
            self.wait_for(event)

    def wait_for(self, event: cl.Event) -> None:
        """Hold the next command until `event`, unless the queue's order does that for nothing."""
        if not (self._in_order and event.command_queue == self.queue):
            self._waits.append(event)

    def launch(
        self, kernel: cl.Kernel, items: int, group: int, record: bytes, buffers: Sequence[Any]
    ) -> None:
        """Enqueue a kernel. Each takes one struct and then buffers, any of which may be None."""
        sizes = (round_up(items, group),), (group,)
        with self.engine.launching:
            self.last = kernel(self.queue, *sizes, record, *buffers, wait_for=self._waits)
        self._waits = [] if self._in_order else [self.last]
        if self.log is not None:
            self.log.append(Command(kernel, items, group, record, buffers))


class Scratch:
    """Buffers that a stream borrows from the pool, and returns together."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._held: list[cl.Buffer] = []

    def buffer(self, size: int, *, for_upload: bool = False) -> cl.Buffer:
        stream = self._stream
        buffer, event = stream.engine.pool.take(size, None if for_upload else stream.queue)
        if event is not None:
            stream.wait_for(event)
        self._held.append(buffer)
        return buffer

    def view(self, layout: View, *, for_upload: bool = False) -> View:
        return View(self.buffer(_views.nbytes(layout), for_upload=for_upload), *layout[1:])

    def release(self, *, idle: bool = False) -> None:
        """Return the buffers. After an error this is skipped, and the driver frees them."""
        if self._held:
            stream = self._stream
            stream.engine.pool.give(self._held, stream.queue, None if idle else stream.last)
            self._held = []


@lru_cache(maxsize=_LIVE_ENGINES)
def _engine(context: cl.Context, handle: cl.Device) -> Engine:
    return Engine(context, handle)


@cache
def _own_context(handle: cl.Device) -> cl.Context:
    return cl.Context([handle])


def open_stream(device: Any, residents: Iterable[tuple[str, Any]] = ()) -> Stream:
    """Start a call on `device`, or where the `residents` live: arrays by their arguments' names."""
    residents = list(residents)
    own = (x.queue for _, x in residents if x.queue is not None)
    queue = device if isinstance(device, cl.CommandQueue) else next(own, None)
    named = None
    if queue is not device or device is None:
        named = None if device is None and residents else _devices.find(device)
    with _creation:
        if queue is not None:
            engine = _engine(queue.context, queue.device)
        elif residents:
            context = residents[0][1].context
            engine = _engine(context, named if named in context.devices else context.devices[0])
        else:
            engine = _engine(_own_context(named), named)
    for argument, array in residents:
        if array.context != engine.context:
            raise ValueError(
                f"{argument} belongs to another OpenCL context than the other operands or the "
                "queue given as device; copy them all with to_device(x, queue) for one queue"
            )
    if named is not None and named != engine.handle:
        raise ValueError(f"device={device!r}, but the operands live on {engine.traits.name}")
    events = (event for _, array in residents for event in array.events)
    return Stream(engine, queue or engine.queue, events)
