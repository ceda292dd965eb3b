"""Holds memory for as long as a CUDA graph that uses it lives (see csrc/python/releases.h)."""

from __future__ import annotations

import itertools
from typing import Any

from cuda.bindings import driver as cu

from ....._machine._native import ffi, lib
from ._calls import check

_CALLBACK = int(ffi.cast("uintptr_t", ffi.addressof(lib, "cg_note_release")))
_held: dict[int, object] = {}
_tickets = itertools.count(1)


def hold(array: object, queue: Any) -> None:
    """Keep an array until the graph that `queue` is capturing, and every copy of it, is gone."""
    ticket = next(_tickets)
    _held[ticket] = array
    check(capture := cu.cuStreamGetCaptureInfo(queue))
    unsynchronised = int(cu.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
    owner = check(cu.cuUserObjectCreate(ticket, _CALLBACK, 1, unsynchronised))
    move = int(cu.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE)
    check(cu.cuGraphRetainUserObject(capture[3], owner, 1, move))


def collect() -> None:
    """Drop what was held for graphs that are gone."""
    while ticket := lib.cg_next_release():
        del _held[ticket]
