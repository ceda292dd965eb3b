"""Copies a device array of any axes to another layout. See kernels/permute.cl."""

from __future__ import annotations

import math
from typing import NamedTuple

from ...._base._problem import Operand
from ..codegen import _job, _programs
from ..plan._schedule import divide_up
from ..plan._tiles import CHUNK_BYTES
from ..plan._views import SECTOR_BYTES
from ..runtime._engine import Stream

_NARROWEST = 16  # a matrix with a shorter side would leave most of each square empty


class _Axis(NamedTuple):
    size: int
    source: int  # strides
    target: int


def _merged(source: Operand, target: Operand) -> list[_Axis]:
    """Return the fewest axes, from the target's fastest on. The first has the bytes of a run."""
    given = map(_Axis, source.shape, source.strides, target.strides)
    axes = [_Axis(source.source.dtype.itemsize, 1, 1)]
    for axis in sorted((x for x in given if x.size > 1), key=lambda x: abs(x.target)):
        size, of_source, of_target = axes[-1]
        if axis[1:] == (size * of_source, size * of_target):
            axes[-1] = axes[-1]._replace(size=size * axis.size)
        else:
            axes.append(axis)
    return axes


def _count(axes: list[_Axis]) -> int:
    return math.prod(x.size for x in axes)


def _as_matrix(axes: list[_Axis]) -> tuple[list[_Axis], list[_Axis]]:
    """Deal the axes out to columns, which run along the source, and rows, along the target."""
    left, columns, rows = list(axes), list[_Axis](), list[_Axis]()
    while left:
        if _count(columns) <= _count(rows):
            columns.append(axis := min(left, key=lambda x: abs(x.source) or math.inf))
        else:
            rows.append(axis := left[0])
        left.remove(axis)
    return columns, rows


def permute(stream: Stream, source: Operand, target: Operand) -> None:
    """Copy between two `Resident`s of one shape and type, which do not overlap."""
    engine, starts = stream.engine, (source.source.offset, target.source.offset)
    run, *outer = _merged(source, target)
    word = math.gcd(CHUNK_BYTES, run.size, *starts, *(x for axis in outer for x in axis[1:]))
    axes = [_Axis(x.size, x.source // word, x.target // word) for x in outer]
    if run.size > word or not axes:
        axes.insert(0, run._replace(size=run.size // word))
    if len(axes) > _job.MOST_AXES:
        raise ValueError(f"a GPU cannot reorder over {_job.MOST_AXES} axes that do not merge")
    columns, rows = _as_matrix(axes)
    if run.size >= SECTOR_BYTES or min(_count(columns), _count(rows)) < _NARROWEST:
        columns, rows = axes, []
    side, lines = _programs.pack_geometry(engine.traits, word, engine.traits.group_items)
    kernel = engine.kernels(_programs.permute_source, word, bool(rows), side, lines)["permute"]
    sizes = _count(columns), _count(rows)
    if rows:
        groups = divide_up(sizes[0], side) * divide_up(sizes[1], side)
    else:
        groups = divide_up(sizes[0], _job.FLAT_TURNS * side * lines)
    fields = [x for axis in columns + rows for x in axis]
    fields += [0] * (3 * _job.MOST_AXES - len(fields))
    parameters = _job.PERMUTATION.pack(
        *(x // word for x in starts), *sizes, len(columns), len(axes), *fields
    )
    buffers = source.source.buffer, target.source.buffer
    stream.launch(kernel, groups * side * lines, side * lines, parameters, buffers)
