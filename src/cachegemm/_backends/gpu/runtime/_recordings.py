"""Keeps the launches of products on device arrays, so that a like call need not be planned.

Checking and planning take longer than a product of a thousand rows does on a large card. So each
runtime has a `repeat`, which gemm calls before anything else. It makes a key of all that the
checks and the launches depend on, and replays the recording under that key if there is one.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ...._base import _options
from ...._base._dtypes import DType
from ...._base._problem import Shape
from ...._machine import _profile
from ..plan._choice import overrides
from ..plan._traits import Traits
from ._engine import IDLE_SHARE, Engine, Recording, Stream
from ._protocol import Buffer

_MOST_RECORDINGS = 1024
# The kinds of alpha and beta that cannot change while they are part of a key.
NUMBERS = frozenset({bool, int, float, complex, *(np.dtype(x).type for x in "?bBhHiIlLqQefdFD")})


class _Entry(NamedTuple):
    replay: Any
    engine: Engine
    traits: Traits  # this and the next: what the plan was made for
    profile: object


_recordings: dict[Hashable, _Entry] = {}  # the oldest first
_lock = threading.Lock()
forget = _recordings.clear
os.register_at_fork(after_in_child=forget)  # there, the long way says what is wrong


def find(operands: Hashable, options: tuple[Any, ...]) -> tuple[Hashable, Any]:
    """Return a call's key, and what `Stream.prepare` made of its recording; or None for either.

    `operands` is a runtime's description of the arrays. `options` are gemm's other arguments,
    starting with alpha and beta.
    """
    alpha, beta, trans_a, trans_b, _, _, _, _, device, threads = options
    if type(alpha) not in NUMBERS or type(beta) not in NUMBERS:
        return None, None
    # True and 1.0 equal 1, but are not allowed wherever it is.
    kinds = (type(alpha), type(beta), type(trans_a), type(trans_b), type(device), type(threads))
    key: Any = (operands, options, kinds, overrides.get(), _options.default_mode())
    try:
        entry = _recordings.get(key)
    except TypeError:
        return None, None
    if entry is not None:
        replay, engine, traits, profile = entry
        if traits is engine.traits and profile is _profile.current():
            return key, replay
    return key, None


def record(
    key: Hashable, stream: Stream, buffers: list[Buffer], shape: Shape, dtype: DType
) -> None:
    """Keep what a stream has logged, but none of its buffers. Those given are the operands'."""
    if stream.log is None:
        return
    known = [id(None), *map(id, buffers)]
    launches, sizes = [], []
    for launch in stream.log:
        for buffer in launch.buffers:
            if id(buffer) not in known:
                known.append(id(buffer))
                sizes.append(buffer.size)
        launches.append(launch._replace(buffers=[known.index(id(x)) for x in launch.buffers]))
    engine, own_sizes = stream.engine, [0 if x is None else x.size for x in buffers]
    if sum(sizes) > engine.traits.memory // IDLE_SHARE:  # a replay holds all its scratch at once
        return
    replay = stream.prepare(Recording(shape, dtype, launches, own_sizes, sizes))
    with _lock:
        _recordings[key] = _Entry(replay, engine, engine.traits, _profile.current())
        while len(_recordings) > _MOST_RECORDINGS:
            del _recordings[next(iter(_recordings))]
