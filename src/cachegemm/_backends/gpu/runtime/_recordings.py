"""Keeps the launches of products on device arrays, so that a like call need not be planned.

Checking and planning take longer than a product of a thousand rows does on a large card. So each
runtime has a `Replayer`, which gemm calls before anything else. It makes a key of all that the
checks and the launches depend on, and replays the recording under that key if there is one.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from ...._base import _overlap
from ...._machine import _profile
from ... import _keys
from ..plan._choice import overrides
from ..plan._traits import Traits
from ._engine import IDLE_SHARE, Engine, Recording, Stream
from ._packed import DevicePacked
from ._protocol import Buffer, Resident

_MOST_RECORDINGS = 1024


class _Entry(NamedTuple):
    replay: Any
    spans: tuple[tuple[int, int], ...]  # of out and of the inputs, from their buffers' starts
    engine: Engine
    traits: Traits  # this and the next: what the plan was made for
    profile: object


_recordings: dict[Hashable, _Entry] = {}  # the oldest first
_lock = threading.Lock()
forget = _recordings.clear
os.register_at_fork(after_in_child=forget)  # there, the long way says what is wrong


def find(
    operands: Hashable, options: tuple[Any, ...], starts: Sequence[int] = ()
) -> tuple[Hashable, Any]:
    """Return a call's key, and what `Stream.prepare` made of its recording; or None for either.

    `operands` is a runtime's description of the arrays, and `options` are gemm's other arguments.
    Where `out` may overlap an input, `starts` has the addresses of its buffer and of the inputs'.
    """
    settings = _keys.of_options(options)
    if settings is None:
        return None, None
    key = (operands, settings, overrides.get())
    try:
        replay, spans, engine, traits, profile = _recordings[key]
    except KeyError:
        return key, None
    except TypeError:
        return None, None
    if traits is not engine.traits or profile is not _profile.current():
        return key, None
    if starts:
        low, high = starts[0] + spans[0][0], starts[0] + spans[0][1]
        for index in range(1, len(starts)):
            start, (below, above) = starts[index], spans[index]
            if start + below < high and low < start + above:
                return None, None  # the long way looks closer, and copies what does overlap
    return key, replay


def _located(operand: Resident | DevicePacked) -> tuple[Buffer, tuple[int, int]]:
    """Return an operand's buffer, and the bytes of it that the operand spans."""
    if isinstance(operand, DevicePacked):
        return operand.view.buffer, (0, operand.nbytes)
    low, high = _overlap.span(operand.shape, operand.strides, operand.dtype.itemsize)
    return operand.buffer, (operand.offset + low, operand.offset + high)


def record(key: Hashable, stream: Stream, out: Resident, inputs: list[Any]) -> None:
    """Keep what a stream has logged, but none of its buffers."""
    if not stream.log:
        return
    buffers, spans = zip(*map(_located, (out, *inputs)), strict=True)
    known = [id(None), *map(id, buffers)]
    launches, sizes = [], []
    for launch in stream.log:
        for buffer in launch.buffers:
            if id(buffer) not in known:
                known.append(id(buffer))
                sizes.append(buffer.size)
        launches.append(launch._replace(buffers=[known.index(id(x)) for x in launch.buffers]))
    engine = stream.engine
    if sum(sizes) > engine.traits.memory // IDLE_SHARE:  # a replay holds all its scratch at once
        return
    replay = stream.prepare(Recording(out.shape, out.dtype, launches, sizes))
    with _lock:
        _recordings[key] = _Entry(replay, spans, engine, engine.traits, _profile.current())
        while len(_recordings) > _MOST_RECORDINGS:
            del _recordings[next(iter(_recordings))]
