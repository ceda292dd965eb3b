"""Computes a contraction of device arrays as matrix products, and copies where strides need it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _backends, _checks
from ..._base import _dtypes
from ..._base._dtypes import DType
from ..._base._placement import on_device
from ..._base._problem import Operand, Problem
from ._network import Labels
from ._request import Request, strides_by_label
from ._result import step_types
from ._steps import steps_of


class _Tensor(NamedTuple):
    array: Any  # as the caller knows it
    source: Any  # as a backend does
    strides: dict[int, int]


def _tensor(labels: Labels, array: Any) -> _Tensor:
    source = _checks.as_array(array, "an operand")
    return _Tensor(array, source, strides_by_label(labels, source))


def _matrices(request: Request, tensor: _Tensor, *groups: Labels) -> Operand | None:
    """See a tensor as an array with one axis for each group of labels, if its strides allow."""
    strides = []
    for group in groups:
        steps = [tensor.strides.get(label, 0) for label in group]
        spans = [step * request.sizes[label] for step, label in zip(steps, group, strict=True)]
        if steps[:-1] != spans[1:]:
            return None
        strides.append(steps[-1] if steps else 0)
    shape = tuple(math.prod(request.shape(group)) for group in groups)
    return Operand(tensor.source, shape, tuple(strides))


def _run(request: Request, a: Any, b: Any, out: Any, labels: Labels, dtype: DType) -> _Tensor:
    """Multiply two `Operand`s into a third, or into a new array with these labels."""
    types = step_types(a.source.dtype, b.source.dtype, dtype)
    alpha, beta = np.ones((), types.scale), np.zeros((), types.scale)
    problem = Problem(
        a, b, out, None, request.shape(labels), types, alpha, beta, None, request.mode
    )
    backend = _backends.for_problem(problem, None, None, request.threads)
    return _tensor(labels, backend.multiply(_checks.without_aliases(problem)))


def _one(tensor: _Tensor) -> _Tensor:
    return _tensor((), np.ones((), tensor.source.dtype))


def _copied(request: Request, tensor: _Tensor, labels: Labels, out: _Tensor | None) -> _Tensor:
    """Copy a tensor into the order of these labels, as a stack of columns times 1."""
    stack = [(label,) for label in labels[:-1]]
    one = _matrices(request, _one(tensor), *stack, (), ())
    columns = _matrices(request, tensor, *stack, labels[-1:], ())
    target = out and _matrices(request, out, *stack, labels[-1:], ())
    return _run(request, columns, one, target, labels, (out or tensor).source.dtype)


def _as_matrices(request: Request, tensor: _Tensor, *groups: Labels) -> Operand | None:
    labels = tuple(label for group in groups for label in group if label in tensor.strides)
    return _matrices(request, tensor, *groups) or _matrices(
        request, _copied(request, tensor, labels, None), *groups
    )


def _product(
    request: Request, a: _Tensor, b: _Tensor, labels: Labels, dtype: DType, out: _Tensor | None
) -> _Tensor:
    long = [label for label in labels if request.sizes[label] != 1]
    shared = tuple(label for label in long if label in a.strides and label in b.strides)
    b_first = next((label in b.strides for label in long if label not in shared), False)
    if on_device(b.source) and (b_first or not on_device(a.source)):  # a result lives where a does
        a, b = b, a
    m = tuple(label for label in long if label not in b.strides)
    n = tuple(label for label in long if label not in a.strides)
    k = tuple(
        x for x in request.network.summed if x not in long and (x in a.strides or x in b.strides)
    )
    stack = [(label,) for label in shared]
    left, right = _as_matrices(request, a, *stack, m, k), _as_matrices(request, b, *stack, k, n)
    target = out and _matrices(request, out, *stack, m, n)
    if target or (not out and list(shared + m + n) == long):
        return _run(request, left, right, target, labels, dtype)
    return _copied(request, _run(request, left, right, None, shared + m + n, dtype), labels, out)


def _zeros(request: Request, resident: _Tensor, out: _Tensor | None) -> _Tensor:
    """Make a result of empty sums, as a stack of products with k = 0."""
    labels = request.network.output
    stack, strides = request.shape(labels), (0,) * (len(labels) + 2)
    a, b = (Operand(resident.source, (*stack, *ends), strides) for ends in ((1, 0), (0, 1)))
    target = out and _matrices(request, out, *((label,) for label in labels), (), ())
    return _run(request, a, b, target, labels, request.dtype)


def contract(request: Request, operands: Sequence[Any], out: Any) -> Any:
    network = request.network
    tensors = list(map(_tensor, network.inputs, operands))
    target = None if out is None else _tensor(network.output, _checks.as_output(out))
    if out is None and str(request.order).upper() not in ("C", "A", "K", "NONE"):
        raise ValueError(f"a result on a device is in C order, not {request.order!r}; pass out")
    if target and target.source.dtype.name != request.dtype.name:
        raise TypeError(f"out has type {target.source.dtype}, but the result {request.dtype}")
    _dtypes.check_holds(request.dtype, *(x.source.dtype for x in tensors), argument="dtype")
    terms = [tuple(tensor.strides) for tensor in tensors]
    steps = steps_of(terms, request.output, request.sizes, request.optimize, pairs=True)
    if steps is None:
        raise ValueError(f"optimize={request.optimize!r} gives no order for these operands")
    _checks.announce_write(out)
    if 0 in request.sizes.values():
        resident = next((x for x in tensors if on_device(x.source)), tensors[0])
        result = _zeros(request, resident, target)
        return result.array if out is None else out
    values = dict(enumerate(tensors))
    for place, step in enumerate(steps, len(tensors)):
        a, *b = map(values.pop, step.places)
        last = (network.output, request.dtype, target)
        labels, dtype, into = last if step is steps[-1] else (step.output, request.between, None)
        result = values[place] = _product(request, a, b[0] if b else _one(a), labels, dtype, into)
    return result.array if out is None else out
