"""Makes the program that computes a contraction of numpy arrays, for any of the same layouts.

A program returns None where a step has left the range of its type, and that must not show.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from ..._base import _overlap
from ..._base._dtypes import Array
from ..._base._float_errors import quietly
from ..._machine import _native
from ._network import Labels
from ._request import Program, Request, dense_strides, strides_by_label
from ._running import computation
from ._steps import Plan


def _is_fortran(request: Request, labels: Labels, operand: Array) -> bool:
    """numpy asks this of an operand's diagonals."""
    strides = strides_by_label(labels, operand)
    backwards = tuple(x for x in dict.fromkeys(labels) if x in strides)[::-1]
    return not operand.size or strides == dense_strides(request, backwards, operand.dtype)


def _maker(request: Request, plan: Plan, operands: Sequence[Array]) -> Callable[[], Array] | None:
    """Return what makes a new result, or None if `order` is at fault."""
    try:
        np.empty_like(np.empty(0), order=request.order)
    except (TypeError, ValueError):
        return None
    order = request.order or "K"
    order = (order.decode() if isinstance(order, bytes) else order).upper()
    if order == "A":
        are_fortran = map(partial(_is_fortran, request), request.network.inputs, operands)
        order = "F" if all(are_fortran) else "C"
    dtype, shape = request.dtype, request.shape(request.network.output)
    in_c_order = plan.strides == dense_strides(request, request.output, np.dtype(bool))
    if order != "K" or in_c_order or 0 in shape:
        return partial(np.empty, shape, dtype, "F" if order == "F" else "C")
    strides = tuple(plan.strides.get(x, 1) * dtype.itemsize for x in request.network.output)
    return partial(cast(Any, np.ndarray), shape, dtype, None, 0, strides)


def _into_new(request: Request, plan: Plan, operands: Sequence[Array]) -> Program | None:
    new = _maker(request, plan, operands)
    compute = new and computation(request, plan.steps, operands, new())
    if not new or not compute:
        return None

    def program(arrays: Sequence[Array], _: None) -> Array | None:
        result = new()
        return result if compute(tuple(arrays), result) else None

    return program


def _into_out(
    request: Request, plan: Plan, operands: Sequence[Array], out: Array
) -> Program | None:
    if not out.flags.writeable or _overlap.overlaps_itself(out):
        return None
    apart = _into_new(request, plan, operands)
    if apart is None:
        return None
    fits = out.dtype.name == request.dtype.name
    direct = fits and computation(request, plan.steps, operands, out)

    def program(arrays: Sequence[Array], target: Array) -> Array | None:
        near = _native.may_share(target, *arrays)
        if direct and not (near and any(_overlap.share(x, target) for x in arrays)):
            return target if direct(tuple(arrays), target) else None
        result = apart(arrays, None)
        if result is None:
            return None
        quietly(np.copyto, target, result, "unsafe")
        return target

    return None if direct is None else program


def program_for(
    request: Request, plan: Plan, operands: Sequence[Array], out: Array | None
) -> Program | None:
    """Return None for a call that is better left to numpy."""
    if out is None:
        return _into_new(request, plan, operands)
    return _into_out(request, plan, operands, out)
