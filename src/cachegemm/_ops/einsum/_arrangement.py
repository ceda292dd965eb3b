"""Arranges a contraction's axes as the stack, rows, columns and terms of a matrix product."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..._base._options import promises_bits
from ..._base._problem import Axis, Contraction

A, B, OUT = 1, 2, 3  # the fields of an Axis that hold each tensor's stride

# A block should take at least so many neighbouring elements of a tensor at a time. More would read
# memory faster, but a block that does so for two tensors has the square of this many terms.
_NEAR = 16
# A tensor that is so many times smaller than another is read in whichever order suits the other.
_NEGLIGIBLE = 8


class Arrangement(NamedTuple):
    """`m`, `n` and `k` start with the axis that varies fastest, and `stack` ends with it."""

    stack: Sequence[Axis]
    m: Sequence[Axis]
    n: Sequence[Axis]
    k: Sequence[Axis]


def merged(axes: Iterable[Axis], tensors: Sequence[int] = (A, B, OUT)) -> list[Axis]:
    """Join each axis to the one before it, where it continues that one in these tensors."""
    joined: list[Axis] = []
    for axis in axes:
        if joined and all(axis[x] == joined[-1].size * joined[-1][x] for x in tensors):
            joined[-1] = joined[-1]._replace(size=joined[-1].size * axis.size)
        else:
            joined.append(axis)
    return joined


def _split(axis: Axis, wanted: int) -> list[Axis]:
    """Cut an axis into an inner one of about `wanted` elements and an outer one, if it divides."""
    sizes = [size for size in range(wanted // 2 + 1, 3 * wanted) if axis.size % size == 0]
    size = min(sizes, key=lambda x: (x < wanted, x % 8 > 0, abs(x - wanted)), default=axis.size)
    if size == axis.size:
        return [axis]
    outer = Axis(axis.size // size, axis.a * size, axis.b * size, axis.out * size)
    return [axis._replace(size=size), outer]


class _Tensors:
    """Knows how large a contraction's tensors are, and which way their memory runs."""

    def __init__(self, contraction: Contraction) -> None:
        axes = contraction.kept + contraction.summed
        self.itemsize = {x: contraction.dtypes[x - 1].itemsize for x in (A, B, OUT)}
        self.nbytes = {
            x: size * math.prod(axis.size for axis in axes if axis[x])
            for x, size in self.itemsize.items()
        }

    def step(self, axis: Axis, tensors: Sequence[int]) -> float:
        """Return the axis's least stride, in elements."""
        return min(abs(axis[x]) / self.itemsize[x] or math.inf for x in tensors)

    def that_matter(self, *tensors: int) -> list[int]:
        large, small = sorted(tensors, key=lambda x: -self.nbytes[x])
        return [large] if self.nbytes[large] >= _NEGLIGIBLE * self.nbytes[small] else [large, small]

    def ordered(self, axes: Iterable[Axis], tensors: Sequence[int]) -> list[Axis]:
        """Order axes so that consecutive indices stay within few cache lines of each tensor.

        Where two tensors run along different axes, a short piece of each comes first.
        """
        left = merged(sorted(axes, key=lambda axis: self.step(axis, tensors[:1])))
        order = []
        while left:
            axis = min(left, key=lambda axis: self.step(axis, tensors))
            left.remove(axis)
            step = self.step(axis, tensors)
            inner, *outer = _split(axis, math.ceil(_NEAR / step)) if step < _NEAR else [axis]
            order.append(inner)
            left += outer
        return merged(order)

    def choices(self, axes: Sequence[Axis], owner: int) -> Iterator[tuple[list[Axis], list[Axis]]]:
        """Give ways to divide the axes of a's rows, or b's columns, between them and the stack.

        With one axis left, the kernels can work on the tensors in place.
        """
        tensors = self.that_matter(OUT, owner)
        order = self.ordered(axes, tensors)
        yield order, []
        for kept in {order[0], max(order)} if len(order) > 1 else ():
            others = list(order)
            others.remove(kept)
            if all(self.step(axis, tensors) >= _NEAR for axis in others):
                yield [kept], others


def arrangements(contraction: Contraction) -> Iterator[Arrangement]:
    """Give the arrangements that are worth an estimate."""
    tensors = _Tensors(contraction)
    if promises_bits(contraction.mode):
        k = merged(reversed(contraction.summed))
    else:
        k = tensors.ordered(contraction.summed, tensors.that_matter(A, B))
    rows = tensors.choices([axis for axis in contraction.kept if not axis.b], A)
    columns = tensors.choices([axis for axis in contraction.kept if axis.b and not axis.a], B)
    shared = [axis for axis in contraction.kept if axis.a and axis.b]
    for (m, of_rows), (n, of_columns) in itertools.product(rows, columns):
        stack = sorted(shared + of_rows + of_columns, key=lambda axis: -sum(map(abs, axis[1:])))
        yield Arrangement(stack, m, n, k)
