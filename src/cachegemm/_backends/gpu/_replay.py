"""Repeats the launches of an earlier product that differed only in its buffers.

Planning takes longer than a product of a thousand rows does on a large card.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ... import _profile
from ..._problem import Operand, Problem
from . import _choice, _resident
from ._engine import Command, Scratch, Stream

_MOST_RECORDINGS = 256
_MOST_COMMANDS = 16


class _Recording(NamedTuple):
    commands: list[Command]  # with buffers by number: None, the operands', then the scratch
    scratch_sizes: list[int]


class Call(NamedTuple):
    key: tuple[Any, ...]  # all that the launches depend on
    buffers: list[Any]


def describe(stream: Stream, problem: Problem, out: Operand) -> Call | None:
    """Return None for a product that moves host data, or may have an input that overlaps `out`."""
    operands = [x for x in (out, problem.a, problem.b, problem.bias) if x]
    places = [_resident.place(x.source) for x in operands]
    buffers = [buffer for buffer, _ in places if buffer is not None]
    if len(buffers) < len(operands) or problem.alpha.ndim:
        return None
    roots = [_resident.root(buffer)[0] for buffer in buffers]
    if roots.count(roots[0]) > 1:
        return None
    engine = stream.engine
    key = (
        *(
            (*x[1:], where, buffer.size, buffers.index(buffer))
            for x, (buffer, where) in zip(operands, places, strict=True)
        ),
        problem.types,
        problem.bias and problem.bias.source.dtype,
        problem.alpha.tobytes(),
        problem.beta.tobytes(),
        problem.activation,
        problem.mode,
        engine.traits,
        engine.failed,
        _choice.overrides.get(),
        *_profile.gpu_tiles(engine.traits.name).items(),
    )
    return Call(key, buffers)


def record(stream: Stream, call: Call, log: list[Command]) -> None:
    """Keep what a call has launched, but none of its buffers."""
    if len(log) > _MOST_COMMANDS:
        return
    known = [None, *(buffer.int_ptr for buffer in call.buffers)]
    commands, sizes = [], []
    for command in log:
        numbers = []
        for buffer in command.buffers:
            identity = None if buffer is None else buffer.int_ptr
            if identity not in known:
                known.append(identity)
                sizes.append(buffer.size)
            numbers.append(known.index(identity))
        commands.append(command._replace(buffers=numbers))
    recordings = stream.engine.recordings
    if len(recordings) >= _MOST_RECORDINGS:
        recordings.clear()
    recordings[call.key] = _Recording(commands, sizes)


def repeat(stream: Stream, call: Call) -> bool:
    """Launch a recorded product on this call's buffers, if there is one."""
    recording = stream.engine.recordings.get(call.key)
    if recording is None:
        return False
    scratch = Scratch(stream)
    buffers = [None, *call.buffers, *map(scratch.buffer, recording.scratch_sizes)]
    for kernel, items, group, arguments, numbers in recording.commands:
        stream.launch(kernel, items, group, arguments, [buffers[i] for i in numbers])
    scratch.release()
    return True
