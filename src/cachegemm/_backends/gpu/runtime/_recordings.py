"""Keeps the launches of products on device arrays, so that a like call need not be planned.

Checking and planning take longer than a product of a thousand rows does on a large card. So each
runtime has a `Replayer`, which gemm calls before anything else. It makes a key of all that the
checks and the launches depend on, and replays the recording under that key if there is one.

Two things can stay out of a key, since the launches only pass them on to the kernels: the values
of the factors (alpha, beta, and a bias that is a number), and the exact count of `a`'s rows within
the range that was planned for.
"""

from __future__ import annotations

import math
import struct
import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...._base import _overlap
from ...._base._dtypes import DType
from ...._base._forks import at_fork
from ...._base._problem import Shape
from ...._machine import _profile
from ... import _keys
from ..codegen._job import WithFactors
from ..plan._choice import overrides
from ..plan._schedule import top_of_range
from ..plan._traits import Traits
from ._engine import IDLE_SHARE, Engine, Launch, Recording, Stream
from ._packed import DevicePacked
from ._protocol import Buffer, Resident

_MOST_RECORDINGS = 4096  # that were planned, and as many again that were resized from those
_BYTE = np.dtype(np.uint8)
_REAL = frozenset({int, float, np.float32, np.float64})
# Between these a factor passes every check, stays non-zero in float32, and is exact as a double.
_LEAST_FACTOR, _LARGEST_FACTOR = 1e-30, 1e15

Factors: TypeAlias = tuple[Any, Any, Any]  # alpha, beta, and a bias that is a number, or None
# A runtime's description of a call's arrays. The second item has a tuple each for `a` and for any
# of out, bias and alpha, which starts with its shape and strides. The third is what else may change
# with `a`'s rows, and the first is all the rest.
Arrays: TypeAlias = tuple[Hashable, tuple[tuple[Any, ...], ...], Hashable]


class _Entry(NamedTuple):
    replay: Any
    spans: tuple[tuple[int, int], ...]  # of out and of the inputs, from their buffers' starts
    engine: Engine
    traits: Traits  # this and the next: what the plan was made for
    profile: object
    pack: Callable[[Factors], bytes] | None  # if the key leaves the factors' values open


class _Range(NamedTuple):
    """A recording that serves other counts of rows too."""

    entry: _Entry
    recording: Recording
    rows: int
    growths: tuple[int, ...]  # of each span, with each row


_recordings: dict[Hashable, Any] = {}
_planned: deque[Hashable] = deque()  # these two have its keys, the oldest first
_resized: deque[Hashable] = deque()
_seen: set[int] = set()  # the hashes of keys that were resized for
_lock = threading.Lock()
forget = _recordings.clear
at_fork(after_in_child=forget)  # there, the long way says what is wrong


def find(
    arrays: Arrays, options: tuple[Any, ...], number: Any = None, starts: Sequence[int] = ()
) -> tuple[Hashable, Any, bytes]:
    """Return a call's keys, what `Stream.prepare` made of its recording, and its packed factors.

    Either of the first two may be None. `options` are gemm's arguments but the arrays, and `number`
    is a bias that is no array. Where `out` may overlap an input, `starts` has the addresses of its
    buffer and of the inputs'.
    """
    alpha, beta, settings = options[0], options[1], _keys.of_options(options)
    if settings is None:
        return None, None, b""
    if type(alpha) is int and type(beta) is int and alpha == 1 and not beta and number is None:
        keys: Any = ((arrays, settings, overrides.get()),)
    else:
        keys = _keys_with_factors(arrays, options, settings, number)
    try:
        entry = _recordings.get(keys[0]) or _others(keys)
    except TypeError:
        return None, None, b""
    if entry is None:
        return keys, None, b""
    replay, spans, engine, traits, profile, pack = entry
    if traits is not engine.traits or profile is not _profile.current():
        return keys, None, b""
    if starts:
        low, high = starts[0] + spans[0][0], starts[0] + spans[0][1]
        for index in range(1, len(starts)):
            start, (below, above) = starts[index], spans[index]
            if start + below < high and low < start + above:
                return None, None, b""  # the long way looks closer, and copies what does overlap
    return keys, replay, pack((alpha, beta, number)) if pack else b""


def _keys_with_factors(
    arrays: Arrays, options: tuple[Any, ...], settings: Hashable, number: Any
) -> tuple[Any, ...]:
    """Return the key that leaves the factors' values open, if they allow one, and then theirs."""
    alpha, beta = options[0], options[1]
    exact = arrays, (settings, type(number), repr(number)), overrides.get()
    for x in (alpha, beta, number or 0):
        if type(x) not in _REAL or (x and not _LEAST_FACTOR < abs(x) < _LARGEST_FACTOR):
            return (exact,)
    if not alpha or not (number is None or type(number) in _REAL):
        return (exact,)
    any_values = _keys.of_options((1, int(bool(beta)), *options[2:])), number is None
    return (arrays, any_values, overrides.get()), exact


def _others(keys: Sequence[Any]) -> _Entry | None:
    """Look under the second key, and then for a recording with other rows."""
    entry = _recordings.get(keys[1]) if len(keys) > 1 else None
    for key in () if entry else keys:
        range_key, rows = _range_key(key)
        if found := _recordings.get(range_key):
            entry = _with_rows(found, key[0][1][0][0][:-1], rows)
            if _comes_again(key):
                _remember(_resized, key, entry)
            break
    return entry


def _comes_again(key: Hashable) -> bool:
    """Note a call. Keeping those that come only once would bring on Python's garbage collector."""
    if len(_seen) > _MOST_RECORDINGS:
        _seen.clear()
    count = len(_seen)
    _seen.add(hash(key))
    return len(_seen) == count


def _row_stride(shape: Shape, strides: Shape) -> int | None:
    """Return the step between rows, if all axes but the last merge and no rows interleave."""
    step = span = None
    for axis in range(len(shape) - 2, -1, -1):
        if shape[axis] != 1:
            if step is None:
                step = strides[axis]
            elif strides[axis] != span:
                return None
            span = strides[axis] * shape[axis]
    if not step:
        return 0
    return step if step >= shape[-1] * strides[-1] > 0 else None


def _range_key(key: Any) -> tuple[Hashable, int]:
    """Return the key that a call shares with all whose rows are in its range, and its rows."""
    (fixed, rowwise, _), *settings = key
    lead = rowwise[0][0][:-1]
    rows, described = int(math.prod(lead)), []
    for shape, strides, *rest in rowwise:
        if shape and shape[:-1] == lead:
            step = _row_stride(shape, strides)
            if step is None:
                return None, rows
            described.append((len(shape), shape[-1], step, strides[-1], *rest))
        elif math.prod(shape[:-1]) == 1:
            described.append((shape, strides, *rest))
        else:
            return None, rows
    return (top_of_range(rows), fixed, *described, *settings), rows


def _with_rows(found: _Range, lead: Shape, rows: int) -> _Entry:
    replay, spans, engine, traits, profile, pack = found.entry
    shape, dtype, launches, sizes, scaled = found.recording
    launches = [x.resized(rows) for x in launches]
    replay = replay.resized(Recording((*map(int, lead), shape[-1]), dtype, launches, sizes, scaled))
    more, growths = rows - found.rows, found.growths
    spans = tuple((low, high + more * x) for (low, high), x in zip(spans, growths, strict=True))
    return _Entry(replay, spans, engine, traits, profile, pack)


def _remember(order: deque[Hashable], key: Hashable, entry: _Entry | _Range) -> None:
    with _lock:
        if _recordings.setdefault(key, entry) is entry:
            order.append(key)
        _recordings[key] = entry
        while len(order) > _MOST_RECORDINGS:
            _recordings.pop(order.popleft(), None)


def _packer(scale: DType) -> Callable[[Factors], bytes]:
    """Return what lays out real factors as a `Job` starts with them."""
    part = scale.char.lower()
    pack = struct.Struct("=" + 3 * f"{part}{16 - struct.calcsize(part)}x").pack
    return lambda factors: pack(factors[0], factors[1], 0 if factors[2] is None else factors[2])


def _located(operand: Resident | DevicePacked) -> tuple[Buffer, tuple[int, int]]:
    """Return an operand's buffer, and the bytes of it that the operand spans."""
    if isinstance(operand, DevicePacked):
        return operand.view.buffer, (0, operand.nbytes)
    low, high = _overlap.span(operand.shape, operand.strides, operand.dtype.itemsize)
    return operand.buffer, (operand.offset + low, operand.offset + high)


def _growth(operand: Resident, lead: Shape) -> int:
    axes = zip(lead, operand.strides, strict=False) if operand.shape[:-1] == lead else ()
    return min((stride for size, stride in axes if size != 1), default=0)


def _numbered(log: list[Launch], buffers: Sequence[Buffer]) -> tuple[list[Launch], list[int]]:
    """Return the launches as a `Recording` has them, and the sizes of their scratch."""
    known = [id(None), *map(id, buffers)]
    launches, sizes = [], []
    for launch in log:
        for buffer in launch.buffers:
            if id(buffer) not in known:
                known.append(id(buffer))
                sizes.append(buffer.size)
        launches.append(launch._replace(buffers=[known.index(id(x)) for x in launch.buffers]))
    return launches, sizes


def record(
    keys: Any, stream: Stream, operands: list[Any], scale: DType, serves_range: bool
) -> None:
    """Keep what a stream has logged, but none of its buffers. `operands` start with out, a, b."""
    if not stream.log:
        return
    buffers, spans = zip(*map(_located, operands), strict=True)
    launches, sizes = _numbered(stream.log, buffers)
    engine, out = stream.engine, operands[0]
    if sum(sizes) > engine.traits.memory // IDLE_SHARE:  # a replay holds all its scratch at once
        return
    scaled = [i for i, x in enumerate(launches) if isinstance(x.parameters, WithFactors)]
    # For integers, the values decide what is allowed, and even the result's type.
    is_open = len(keys) > 1 and scaled and scale.kind in "fc"
    key, pack = (keys[0], _packer(scale)) if is_open else (keys[-1], None)
    recording = Recording(out.shape, out.dtype, launches, sizes, scaled)
    replay = stream.prepare(recording)
    entry = _Entry(replay, spans, engine, engine.traits, _profile.current(), pack)
    _remember(_planned, key, entry)
    if serves_range and all(x.resize for x in launches):
        range_key, rows = _range_key(key)
        lead = out.shape[:-1]
        growths = tuple(0 if i == 2 else _growth(x, lead) for i, x in enumerate(operands))
        if range_key:
            _remember(_planned, range_key, _Range(entry, recording, rows, growths))


def repeat(
    key: Hashable, stream: Stream, buffers: Sequence[Buffer], enqueue: Callable[[], None]
) -> None:
    """Call `enqueue`; or replay the launches that it made for an equal key, with these buffers."""
    ids, engine = [*map(id, buffers)], stream.engine
    key = key, engine.traits, stream.queue, overrides.get(), *map(ids.index, ids)
    if prepared := _recordings.get(key):
        stream.replay(prepared, buffers)
        return
    stream.log = []
    enqueue()
    if stream.log:
        launches, sizes = _numbered(stream.log, buffers)
        _remember(_planned, key, stream.prepare(Recording((), _BYTE, launches, sizes, [])))
