"""Recycles scratch buffers, which drivers are slow to allocate."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from ..plan._schedule import round_up
from ..plan._traits import Traits
from ._engine import IDLE_SHARE
from ._protocol import Buffer

_IDLE_BUFFERS = 256
_PARKED_SETS, _PARKED_SHARE = 16, 4096  # each takes at most this fraction of the device's memory


def rounded(traits: Traits, size: int, bits: int = 3) -> int:
    """Round a size up to so many significant bits, so that buffers can be used again."""
    step = 1 << max(size.bit_length() - bits, 8)
    return max(size, min(round_up(size, step), traits.largest_buffer))


class Pool:
    """Scratch buffers. One may come back while a kernel that uses it is still queued."""

    def __init__(self, allocate: Callable[[int], Buffer], is_done: Callable[[Any], bool]) -> None:
        self._allocate, self._is_done = allocate, is_done
        # Each with its size, and the queue and event of its last use. The oldest comes first.
        self._idle: list[tuple[Buffer, int, object, Any]] = []
        self._idle_bytes = 0
        self._lock = threading.Lock()
        # The scratch of recent replays, with its queue and last event. Its owner pops it, which
        # needs no lock, and is soon done.
        self.parked: dict[object, tuple[list[Buffer], object, Any]] = {}

    def take(self, size: int, queue: object) -> tuple[Buffer, Any]:
        """Return a buffer, and an event on `queue` to wait for. With no queue it is free now."""
        with self._lock:
            for index in reversed(range(len(self._idle))):
                buffer, own_size, own_queue, event = self._idle[index]
                if own_size != size:
                    continue
                same = queue is not None and (own_queue is queue or own_queue == queue)
                if same or event is None or self._is_done(event):
                    del self._idle[index]
                    self._idle_bytes -= size
                    return buffer, event if same else None
        return self._allocate(size), None

    def give(self, traits: Traits, buffers: list[Buffer], queue: object, event: Any) -> None:
        with self._lock:
            idle = self._idle
            for buffer in buffers:
                size = buffer.size
                idle.append((buffer, size, queue, event))
                self._idle_bytes += size
            while self._idle_bytes > traits.memory // IDLE_SHARE or len(idle) > _IDLE_BUFFERS:
                self._idle_bytes -= idle.pop(0)[1]

    def park(
        self, traits: Traits, owner: object, buffers: list[Buffer], queue: object, event: Any
    ) -> None:
        """Keep buffers for their owner's next call, in place of those that have waited longest."""
        self.parked[owner] = buffers, queue, event
        if len(self.parked) > _PARKED_SETS:
            for oldest in list(self.parked)[:1]:
                if evicted := self.parked.pop(oldest, None):
                    self.give(traits, *evicted)


def may_park(traits: Traits, sizes: list[int]) -> bool:
    return sum(sizes) <= traits.memory // _PARKED_SHARE
