"""Works out the type and the memory order that numpy gives a contraction's result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._base import _dtypes
from ..._base._dtypes import Array, DType, Types
from ._network import Network

_MOST_ITERATED = 31  # operands that every numpy's iterator takes, beside the result


def common_type(
    operands: Sequence[DType], out: DType | None, dtype: Any, casting: Any, converts: bool = False
) -> Any:
    """Return the type in which numpy would multiply, if the kernels have it and casts allow.

    Unless the caller `converts` them, the kernels need the types of the operands and out too.
    """
    stored = [*operands] if out is None else [*operands, out]
    try:
        common = np.result_type(*stored) if dtype is None else np.dtype(dtype)
        allowed = all(np.can_cast(x, common, casting) for x in stored)
        allowed &= out is None or np.can_cast(common, out, casting)
    except (TypeError, ValueError):
        return None
    served = allowed and all(
        x.name in _dtypes.KINDS for x in (common, *([] if converts else stored))
    )
    keeps_order = common.isnative or dtype is not None
    return (common if keeps_order else common.newbyteorder("=")) if served else None


def step_types(a: DType, b: DType, result: DType) -> Types:
    """Integers that give a float are converted before they are multiplied, as in numpy."""
    types = _dtypes.resolve(a, b, result)
    return types._replace(sum=types.scale)


def result_strides(
    network: Network, sizes: Mapping[int, int], operands: Sequence[Array], order: Any
) -> tuple[int, ...] | None:
    """Return the strides in elements, from an iterator like that of `numpy.einsum`."""
    labels = [*network.output, *sorted(network.summed)]
    # Only strides decide, and an iterator refuses more turns than an index can count.
    sizes = {**sizes, **{x: min(sizes[x], 2) for x in network.summed}}
    views, axes, all_fortran = [], [], True
    for term, operand in zip(network.inputs[:_MOST_ITERATED], operands, strict=False):
        own = list(dict.fromkeys(term))
        if len(own) < len(term):
            raw = operand if operand.dtype.hasobject else operand.view(f"V{operand.itemsize}")
            strides = [
                sum(s for x, s in zip(term, raw.strides, strict=True) if x == y) for y in own
            ]
            shape = [raw.shape[term.index(x)] for x in own]
            operand = np.lib.stride_tricks.as_strided(raw, shape, strides)
        all_fortran &= operand.flags.f_contiguous
        corner: Any = (*(slice(sizes[x]) for x in own), ...)
        views.append(operand[corner])
        axes.append([own.index(x) if x in own else -1 for x in labels])
    axes.append([*range(len(network.output)), *[-1] * len(network.summed)])
    if order in ("A", "a"):
        order = "F" if all_fortran else "C"
    if len(network.output) < 2 and order in ("C", "F", "A", "K"):
        return (1,) * len(network.output)
    iterate: Any = np.nditer  # whose annotations allow for one operand only
    try:
        walk = iterate(
            [*views, None],
            ["reduce_ok", "refs_ok", "zerosize_ok"],
            [*[["readonly"]] * len(views), ["readwrite", "allocate"]],
            [*[None] * len(views), np.uint8],
            order,
            op_axes=axes,
            itershape=[sizes[x] for x in labels],
        )
    except (TypeError, ValueError):
        return None
    return tuple(walk.operands[-1].strides)
