"""Copies operands whose stack has axes that do not merge, where that spares many launches."""

from __future__ import annotations

import itertools
import math
from typing import Any

from ...._base._problem import Operand, Problem
from ..plan import _choice
from ..plan._schedule import round_up
from ..plan._tiles import CHUNK_BYTES
from ..plan._traits import Traits
from ..runtime._engine import MOST_LOGGED, Scratch, Stream
from ..runtime._protocol import Resident
from . import _permuting, _stacks


def _dense(operand: Operand) -> Operand:
    """Lay out a copy in which each matrix keeps its order. It has no buffer yet."""
    *stack, rows, columns = operand.shape
    dtype, (row, column) = operand.source.dtype, map(abs, operand.strides[-2:])
    member = (columns, 1) if rows == 1 or (columns > 1 and column <= row) else (1, rows)
    steps = (*(math.prod(operand.shape[i + 1 :]) for i in range(len(stack))), *member)
    strides = tuple(x * dtype.itemsize for x in steps)
    source = Resident(None, dtype, operand.shape, strides, None, 0, 0, object())
    return operand._replace(source=source, strides=strides)


def _nbytes(operand: Operand) -> int:
    return int(math.prod(operand.shape) * operand.source.dtype.itemsize)


def copies(traits: Traits, problem: Problem, out: Operand) -> dict[str, Operand]:
    """Return, by name, the layouts of the inputs that are better copied."""
    if sum(size > 1 for size in problem.stack) < 2 or not problem.k:
        return {}
    inputs = {"b": problem.b, "a": problem.a}
    others = [out, *filter(None, [problem.bias])] + [problem.alpha_operand()] * bool(
        problem.alpha.ndim
    )
    dense = {
        name: _dense(x)
        for name, x in inputs.items()
        if isinstance(x.source, Resident) and _nbytes(x) <= _choice.block_bytes(traits) // 2
    }

    def seconds(names: tuple[str, ...]) -> float:
        operands = (inputs | {name: dense[name] for name in names}).values()
        launches = math.prod(_stacks.simplified([*operands, *others])[0].shape[:-3])
        # A call of more launches is not replayed, so each of them is planned every time.
        each = traits.fit.host_launch_seconds * (1 if 2 * launches <= MOST_LOGGED else 20)
        moved = 2 * sum(_nbytes(dense[name]) for name in names)
        return (
            launches * each + len(names) * traits.fit.host_launch_seconds + moved / traits.bandwidth
        )

    ways = (x for count in range(3) for x in itertools.combinations(dense, count))
    return {name: dense[name] for name in min(ways, key=seconds)}


def merged(stream: Stream, scratch: Scratch, problem: Problem, out: Operand) -> Problem:
    """Make those copies, and return the problem that reads them."""
    made: dict[str, Any] = {}
    for name, layout in copies(stream.engine.traits, problem, out).items():
        buffer = scratch.buffer(round_up(_nbytes(layout), CHUNK_BYTES))
        copy = layout._replace(source=layout.source._replace(buffer=buffer))
        _permuting.permute(stream, getattr(problem, name), copy)
        made[name] = copy
    return problem._replace(**made) if made else problem
