"""The one rule that orders a product among other work on the same pyopencl arrays.

An array's `events` hold the work that may still use it: what writes it, and the products that read
it. A product waits for all of them on the array that it writes. On an array that it reads it
waits for all but the other readers, so that products on two queues can share their weights.
Afterwards its own event joins every one of these lists, in place of the events that it implies.
pyopencl's arithmetic waits for a whole list, so it too leaves a reader time to finish.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any, TypeAlias

import pyopencl as cl

Events: TypeAlias = list[Any]  # an array's; its views share the same list

_MOST_LISTS = 4096
_TIDY_LENGTH = 4  # a list that has grown longer is searched for finished work

# By the identity of a list: the list, and the last product on each queue that read its array.
# An event that is not found here counts as a write, so forgetting is always safe.
_readers: dict[int, tuple[Events, dict[Any, Any]]] = {}
forget = _readers.clear
# Pooled memory, each with the event before which it may not go back to its pool of one queue.
kept: deque[tuple[Any, object]] = deque()


def _drop(events: Events, event: Any) -> None:
    try:  # noqa: SIM105 - suppress costs half a microsecond
        events.remove(event)
    except ValueError:  # another thread came first
        pass


def before(
    queue: Any, in_order: bool, written: Events | None, read: Sequence[Any]
) -> tuple[Events, list[tuple[Events, dict[Any, Any], Any]], Events]:
    """Return the events that a product on `queue` waits for, and two arguments for `after`."""
    waits, readings = [], []
    seen = written[:] if written else []
    candidates = seen[:]
    for array in read:
        events = array.events
        if events is written:
            continue
        known = _readers.get(id(events))
        if known is None:
            if len(_readers) >= _MOST_LISTS:
                _readers.clear()
            known = _readers[id(events)] = (events, {})
        readers = known[1]
        previous = readers.get(queue)
        readings.append((events, readers, previous))
        if previous is not None and events == [previous]:  # the usual case in a loop
            continue
        is_long = len(events) > _TIDY_LENGTH
        for event in events[:]:
            if event is previous:
                continue
            own = event.command_queue
            is_local = in_order and own == queue
            if (is_long or not is_local) and event.command_execution_status == 0:
                _drop(events, event)
                if readers.get(own) is event:
                    readers.pop(own, None)
            elif not is_local and readers.get(own) is not event:
                candidates.append(event)
    for event in candidates:
        own = event.command_queue
        if own != queue:
            if own is not None:
                own.flush()  # OpenCL need never start a command whose queue was not flushed
            waits.append(event)
        elif not in_order:
            waits.append(event)
    return waits, readings, seen


def after(
    queue: Any,
    in_order: bool,
    last: Any,
    written: Events | None,
    readings: list[tuple[Events, dict[Any, Any], Any]],
    seen: Events,
) -> None:
    """Note a product's last event. This does not use `add_event`, which blocks on a long list."""
    for events, readers, previous in readings:
        event = last
        if not in_order and previous is not None:
            event = cl.enqueue_marker(queue, wait_for=[previous, last])
        readers[queue] = event
        events.append(event)
        if previous is not None:
            _drop(events, previous)
    if written is not None:
        _readers.pop(id(written), None)
        written.append(last)
        for event in seen:
            _drop(written, event)


def let_go() -> None:
    """Drop the memory that is kept for finished work."""
    for _ in range(len(kept)):
        try:
            entry = kept.popleft()
        except IndexError:  # another thread came first
            return
        if entry[0].command_execution_status > 0:
            kept.append(entry)  # behind the others, which it would otherwise hold up
            return
