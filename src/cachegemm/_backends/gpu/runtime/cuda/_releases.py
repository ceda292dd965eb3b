"""Holds memory for as long as a CUDA graph that uses it lives (see csrc/python/releases.h)."""

from __future__ import annotations

import gc
import itertools
import time
from typing import Any

from cuda.bindings import driver as cu

from ....._machine._native import ffi, lib
from ._calls import check

_CALLBACK = int(ffi.cast("uintptr_t", ffi.addressof(lib, "cg_note_release")))
_held: dict[int, object] = {}
_tickets = itertools.count(1)
_POLL_SECONDS = 0.002


def hold(array: object, queue: Any) -> None:
    """Keep an array until the graph that `queue` is capturing, and every copy of it, is gone."""
    if collect not in gc.callbacks:  # a program may never multiply again, and want its memory
        gc.callbacks.append(collect)
    ticket = next(_tickets)
    _held[ticket] = array
    check(capture := cu.cuStreamGetCaptureInfo(queue))
    unsynchronised = int(cu.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
    owner = check(cu.cuUserObjectCreate(ticket, _CALLBACK, 1, unsynchronised))
    move = int(cu.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE)
    check(cu.cuGraphRetainUserObject(capture[3], owner, 1, move))


def collect(*_: object) -> None:
    """Drop what was held for graphs that are gone."""
    while _held and (ticket := lib.cg_next_release()):
        del _held[ticket]


def is_held(array: object, patience: float = 0) -> bool:
    """Wait up to so many seconds for a no. The driver reports a graph's end from its own thread."""
    deadline = time.monotonic() + patience
    while True:
        collect()
        held = id(array) in map(id, _held.copy().values())
        if not held or time.monotonic() >= deadline:
            return held
        time.sleep(_POLL_SECONDS)
