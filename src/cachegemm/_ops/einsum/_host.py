"""Makes the program that computes a contraction of numpy arrays, for any of the same layouts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np

from ..._base import _overlap
from ..._base._dtypes import Array
from ..._base._float_errors import quietly
from ..._machine import _native
from ._request import Request, dense_strides, strides_by_label
from ._result import result_strides
from ._running import computation
from ._steps import Step

# Takes the operands and `out`, which may be None, and returns the result as an array.
Program: TypeAlias = Callable[[Sequence[Array], Any], Array]


def _result_strides(request: Request, operands: Sequence[Array]) -> Sequence[int] | None:
    """Follow numpy, unless that would interleave the members of a stack that lie apart."""
    network, order = request.network, "K" if request.order is None else request.order
    steps = result_strides(network, request.sizes, operands, order)
    if steps is None or request.order is not None or len(request.output) < 2:
        return steps
    inputs = list(map(strides_by_label, network.inputs, operands))
    stack = {label for label in request.output if all(label in strides for strides in inputs)}
    by_stride = dict(zip(network.output, steps, strict=True))
    labels = sorted(request.output, key=lambda label: -by_stride[label])
    if labels[-1] not in stack or any([*strides][-1] in stack for strides in inputs):
        return steps
    labels.sort(key=lambda label: label not in stack)
    apart = dense_strides(request, tuple(labels), np.dtype(np.uint8))
    return [apart.get(label, 1) for label in network.output]


def _into_new(request: Request, steps: Sequence[Step], operands: Sequence[Array]) -> Program | None:
    in_elements = _result_strides(request, operands)
    if in_elements is None:
        return None
    dtype, shape = request.dtype, request.shape(request.network.output)
    strides = tuple(x * dtype.itemsize for x in in_elements)
    new: Callable[[], Array] = partial(cast(Any, np.ndarray), shape, dtype, None, 0, strides)
    if new().flags.c_contiguous:
        new = partial(np.empty, shape, dtype)
    compute = computation(request, steps, (*operands, new()))
    if compute is None:
        return None

    def program(arrays: Sequence[Array], _: None) -> Array:
        result = new()
        compute(*arrays, result)
        return result

    return program


def _into_out(
    request: Request, steps: Sequence[Step], operands: Sequence[Array], out: Array
) -> Program | None:
    if not out.flags.writeable or _overlap.overlaps_itself(out):
        return None
    apart = _into_new(request, steps, operands)
    fits = out.dtype.name == request.dtype.name
    direct = apart and fits and computation(request, steps, (*operands, out))

    def program(arrays: Sequence[Array], target: Array) -> Array:
        near = _native.may_share(target, *arrays)
        if direct and not (near and any(_overlap.share(x, target) for x in arrays)):
            direct(*arrays, target)
        elif apart:
            quietly(np.copyto, target, apart(arrays, None), "unsafe")
        return target

    return program if apart else None


def program_for(
    request: Request, steps: Sequence[Step], operands: Sequence[Array], out: Array | None
) -> Program | None:
    """Return None for a call that is better left to numpy."""
    if out is None:
        return _into_new(request, steps, operands)
    return _into_out(request, steps, operands, out)
