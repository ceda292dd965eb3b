"""Reduces a problem's stack, which has any number of axes, to stacks of one axis."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from ...._base._problem import Operand, Shape
from ..plan._views import Matrices
from . import _resident


def _merged_axes(operands: Sequence[Operand]) -> list[tuple[int, Shape]]:
    """Return sizes and each operand's strides, with axes joined where every operand allows."""
    axes: list[tuple[int, Shape]] = []
    for axis, size in enumerate(operands[0].shape[:-2]):
        strides = tuple(x.strides[axis] for x in operands)
        if size == 1:
            continue
        if axes and axes[-1][1] == tuple(size * stride for stride in strides):
            size *= axes.pop()[0]
        axes.append((size, strides))
    return sorted(axes) or [(1, (0,) * len(operands))]


def simplified(operands: Sequence[Operand]) -> list[Operand]:
    """Give `b`, and then operands that have the result's rows, the fewest and longest axes.

    The longest stack axis comes last. One along which `b` is broadcast may join the rows.
    """
    axes = _merged_axes(operands)
    b, *others = operands
    rows, row_strides = others[0].shape[-2], tuple(x.strides[-2] for x in others)
    for axis in axes:
        size, (b_stride, *strides) = axis
        follows = rows == 1 or strides == [rows * stride for stride in row_strides]
        if size > 1 and not b_stride and follows:
            rows, row_strides = size * rows, tuple(strides) if rows == 1 else row_strides
            axes = [x for x in axes if x is not axis] or [(1, (0,) * len(operands))]
            break
    stack = tuple(size for size, _ in axes)
    lines = [(b.shape[-2], b.strides[-2]), *((rows, stride) for stride in row_strides)]
    return [
        Operand(
            x.source,
            (*stack, size, x.shape[-1]),
            (*(strides[i] for _, strides in axes), stride, x.strides[-1]),
            x.conjugate,
        )
        for i, (x, (size, stride)) in enumerate(zip(operands, lines, strict=True))
    ]


def matrices(operand: Operand) -> list[Matrices]:
    """Return a simplified operand's stack of one axis at each index of its other axes."""
    indices = itertools.product(*map(range, operand.shape[:-3]))
    if isinstance(operand.source, np.ndarray):
        whole = operand.view()
        return [whole[index] for index in indices]
    shape, strides = operand.shape[-3:], operand.strides[-3:]
    offsets = (sum(map(int.__mul__, index, operand.strides)) for index in indices)
    return [_resident.view_of(operand.source, shape, strides, offset) for offset in offsets]
