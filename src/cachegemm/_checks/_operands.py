"""Sees arrays as stacks of matrices: transposed, given missing axes and broadcast."""

from __future__ import annotations

from typing import Any

from .._base import _options
from .._base._problem import Operand, PackedStorage, Shape


def matrix(source: Any, trans: Any, argument: str, is_conjugated: bool = False) -> Operand:
    """See operand "a" or "b" as a matrix or a stack of them, with `trans` applied."""
    transpose, conjugate = _options.transposition(trans, f"trans_{argument}")
    shape = source.shape
    if isinstance(source, PackedStorage):
        if transpose:
            raise ValueError("trans_b does not apply to a Packed; pass it to pack instead")
        return Operand(source, shape, (0, 0))
    strides = source.strides
    conjugate = conjugate != is_conjugated and source.dtype.kind == "c"
    if not shape:
        raise ValueError(f"{argument} is a scalar, but needs at least one axis; scale with alpha")
    if len(shape) == 1:
        if argument == "a":
            return Operand(source, (1, *shape), (0, *strides), conjugate)
        return Operand(source, (*shape, 1), (*strides, 0), conjugate)
    if transpose:
        shape = (*shape[:-2], shape[-1], shape[-2])
        strides = (*strides[:-2], strides[-1], strides[-2])
    return Operand(source, shape, strides, conjugate)


def common_stack(a: Operand, b: Operand) -> Shape:
    """Check that two operands can be multiplied, and return the stack of their product."""
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(
            f"a of shape {a.source.shape} and b of shape {b.source.shape} do not fit: "
            f"a gives {a.shape[-1]} columns and b {b.shape[-2]} rows"
        )
    left, right = a.shape[:-2], b.shape[:-2]
    if left == right:
        return left
    left, right = (1,) * (len(right) - len(left)) + left, (1,) * (len(left) - len(right)) + right
    if any(x != y and 1 not in (x, y) for x, y in zip(left, right, strict=True)):
        raise ValueError(
            f"a of shape {a.source.shape} and b of shape {b.source.shape} "
            "have stacks that do not broadcast together"
        )
    return tuple(y if x == 1 else x for x, y in zip(left, right, strict=True))


def broadcast(operand: Operand, shape: Shape) -> Operand:
    if operand.shape == shape:
        return operand
    added = len(shape) - len(operand.shape)
    own = zip(operand.shape, operand.strides, strict=True)
    strides = (0,) * added + tuple(0 if size == 1 else stride for size, stride in own)
    return Operand(operand.source, shape, strides, operand.conjugate)


def like_result(source: Any, shape: Shape, kept: tuple[bool, bool], argument: str) -> Operand:
    """Broadcast to the result's shape, and add the axes that 1-D operands left out of it."""
    pairs = zip(reversed(source.shape), reversed(shape), strict=False)
    if len(source.shape) > len(shape) or any(own not in (1, size) for own, size in pairs):
        raise ValueError(
            f"{argument} of shape {source.shape} does not broadcast to the result's shape {shape}"
        )
    strides = broadcast(Operand(source, source.shape, source.strides), shape).strides
    if not kept[1]:
        shape, strides = (*shape, 1), (*strides, 0)
    if not kept[0]:
        shape, strides = (*shape[:-1], 1, shape[-1]), (*strides[:-1], 0, strides[-1])
    return Operand(source, shape, strides)
