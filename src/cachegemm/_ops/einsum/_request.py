"""The record in which a checked contraction travels."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._base._dtypes import Array, DType
from ..._base._options import promises_bits
from ..._base._problem import Mode, Shape
from ._network import Labels, Network

# Takes the operands and `out`, which may be None, and returns the result.
Program: TypeAlias = Callable[[Sequence[Any], Any], Any]
# Takes the operands of a contraction, and the array for its result. Returns False if
# a step has left the range of its type, where that must not show.
Compute: TypeAlias = Callable[[tuple[Array, ...], Array], bool]


def is_half(dtype: DType) -> bool:
    return dtype.name in ("float16", "bfloat16")


class Request(NamedTuple):
    network: Network
    sizes: Mapping[int, int]
    dtype: DType  # in which numpy would multiply
    order: Any  # None leaves some freedom
    optimize: Any
    mode: Mode
    threads: int | None
    as_one_loop: bool  # steps may not show, neither by overflowing nor by their memory
    may_be_one_loop: bool  # numpy's may compute it, where that is faster

    def shape(self, labels: Labels) -> Shape:
        return tuple(self.sizes[label] for label in labels)

    @property
    def is_promised(self) -> bool:
        return promises_bits(self.mode)

    @property
    def between(self) -> DType:
        """The type of intermediates. Half types are rounded only once, at the end."""
        return np.dtype(np.float32) if is_half(self.dtype) else self.dtype.newbyteorder("=")

    @property
    def output(self) -> Labels:
        """The result's labels that are not of size 1."""
        return tuple(label for label in self.network.output if self.sizes[label] != 1)

    @property
    def summed(self) -> Labels:
        """The same of the summed labels."""
        return tuple(label for label in self.network.summed if self.sizes[label] != 1)


def strides_by_label(labels: Labels, array: Any) -> dict[int, int]:
    """Leave out axes of one element, and join those of a diagonal. The longest stride is first."""
    strides: dict[int, int] = {}
    for label, size, stride in zip(labels, array.shape, array.strides, strict=True):
        if size != 1:
            strides[label] = strides.get(label, 0) + stride
    return dict(sorted(strides.items(), key=lambda item: -abs(item[1])))


def dense_strides(request: Request, labels: Labels, dtype: DType) -> dict[int, int]:
    strides, stride = {}, dtype.itemsize
    for label in reversed(labels):
        strides[label] = stride
        stride *= request.sizes[label]
    return dict(reversed(strides.items()))
