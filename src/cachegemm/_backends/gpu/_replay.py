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

from ... import _options, _profile
from ..._dtypes import DType
from ..._problem import Shape
from ._choice import overrides
from ._engine import Engine, Launch, Stream
from ._runtime import Buffer
from ._traits import Traits

_MOST_RECORDINGS = 1024
# The kinds of alpha and beta that cannot change while they are part of a key.
NUMBERS = frozenset({bool, int, float, complex, *(np.dtype(x).type for x in "?bBhHiIlLqQefdFD")})


class Recording(NamedTuple):
    engine: Engine
    queue: Any
    shape: Shape  # of the result
    dtype: DType
    launches: list[Launch]  # with buffers by number: None, the operands', then the scratch
    scratch_sizes: list[int]
    traits: Traits  # this and the rest: what the plan was made for
    profile: object

    def replay(self, stream: Stream, buffers: list[Any]) -> None:
        """Launch on other buffers: None, and then those of out, a, b, bias and alpha, if any."""
        scratch = None
        if self.scratch_sizes:
            scratch = list(map(stream.borrow, self.scratch_sizes))
            buffers += scratch
        pick = buffers.__getitem__
        for kernel, groups, group_items, record, numbers in self.launches:
            stream.enqueue(kernel, groups, group_items, record, tuple(map(pick, numbers)))
        if scratch:
            stream.give_back(scratch)


_recordings: dict[Hashable, Recording] = {}  # the oldest first
_lock = threading.Lock()
forget = _recordings.clear
os.register_at_fork(after_in_child=forget)  # there, the long way says what is wrong


def find(operands: list[Any], options: tuple[Any, ...]) -> tuple[Hashable, Recording | None]:
    """Return a call's key and its recording, or None for either.

    `operands` is a runtime's description of the arrays. `options` are gemm's other arguments,
    starting with alpha and beta.
    """
    if type(options[0]) not in NUMBERS or type(options[1]) not in NUMBERS:
        return None, None
    # Types too, since True and 1.0 equal 1, but are not allowed wherever it is.
    key = (*operands, *options, *map(type, options), overrides.get(), _options.default_mode())
    try:
        found = _recordings.get(key)
    except TypeError:
        return None, None
    if found and found.traits is found.engine.traits and found.profile is _profile.current():
        return key, found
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
    engine = stream.engine
    with _lock:
        _recordings[key] = Recording(
            engine, stream.queue, shape, dtype, launches, sizes, engine.traits, _profile.current()
        )
        for old in list(_recordings)[:-_MOST_RECORDINGS]:
            _recordings.pop(old, None)
