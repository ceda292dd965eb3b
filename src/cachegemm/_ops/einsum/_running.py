"""Computes a contraction of numpy arrays step by step, each on the kernels or by numpy's loop."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..._backends.cpu import machine
from ..._base._dtypes import Array, DType
from ..._base._float_errors import quietly
from ..._base._options import MODES
from ..._base._problem import Axis, Contraction
from ..._machine import _native
from ._network import Labels
from ._originals import plain_einsum
from ._request import Compute, Request, dense_strides, is_half, strides_by_label
from ._result import step_types
from ._slices import in_slices, slice_lengths
from ._steps import Step, steps_of

# Up to this many terms, numpy's one loop is done before several steps could be started.
_TINY_WORK = 1000
# Where the stack's axis is innermost, numpy's loop runs along it in vectors, while we gather each
# element. That pays from this many uses of an element on.
_USES_FOR_A_GATHER = 4


class _Tensor(NamedTuple):
    """What is known of a value beforehand."""

    labels: Labels  # of its axes, once those of one element are squeezed out
    strides: dict[int, int]
    dtype: DType


def _tensor(labels: Labels, array: Array) -> _Tensor:
    long = tuple(label for label, size in zip(labels, array.shape, strict=True) if size != 1)
    return _Tensor(long, strides_by_label(labels, array), array.dtype)


def _contraction(request: Request, a: _Tensor, b: _Tensor, out: _Tensor) -> Contraction:
    def axis(label: int) -> Axis:
        return Axis(request.sizes[label], *(x.strides.get(label, 0) for x in (a, b, out)))

    present = {*a.strides, *b.strides} - {*out.strides}
    summed = tuple(axis(label) for label in request.network.summed if label in present)
    dtypes = a.dtype, b.dtype, out.dtype
    return Contraction(
        tuple(map(axis, out.strides)), summed, dtypes, step_types(*dtypes), request.mode
    )


def _is_elementwise(contraction: Contraction) -> bool:
    """Tell whether nothing is summed, or whether tiny products lie side by side in memory."""
    axes = contraction.kept + contraction.summed
    m = math.prod(axis.size for axis in contraction.kept if not axis.b)
    n = math.prod(axis.size for axis in contraction.kept if not axis.a)
    if not contraction.summed or m * n >= _USES_FOR_A_GATHER * (m + n):
        return not contraction.summed
    nearest = min(axes, key=lambda axis: abs(axis.a if m >= n else axis.b) or math.inf)
    return bool(nearest.a and nearest.b and nearest.out) and not is_half(contraction.types.result)


def _by_numpy(inputs: Sequence[_Tensor], out: _Tensor, dtype: DType, adds: bool) -> Compute:
    numbers = {x: i for i, x in enumerate({*chain(*(tensor.labels for tensor in inputs))})}
    *terms, result = ([numbers[x] for x in tensor.labels] for tensor in (*inputs, out))

    def compute(*arrays: Array) -> None:
        *operands, target = (array.squeeze() for array in arrays)
        pairs = chain(*zip(operands, terms, strict=True))
        loop = partial(plain_einsum, *pairs, result, dtype=dtype, casting="unsafe")
        if adds:
            quietly(np.add, target, loop(), target)
        elif target.dtype == dtype:
            loop(out=target)
        else:  # numpy's buffers would round partial sums to out's type
            quietly(np.copyto, target, loop(), "unsafe")

    return compute


def _prepare(contraction: Contraction, threads: int | None, adds: bool) -> Compute:
    """Return what takes a, b and out. With `adds`, the product is added to what out holds."""
    pair = _native.arrange(
        contraction.kept,
        contraction.summed,
        [_native.type_code(x) for x in contraction.dtypes],
        [not x.isnative for x in contraction.dtypes],
        _native.sum_and_scale(contraction.types)[0],
        MODES.index(contraction.mode),
        threads or 0,
        adds,
        _native.pointer(machine()),
    )
    return partial(_native.run_on, pair)


def _by_kernels(
    request: Request, inputs: Sequence[_Tensor], out: _Tensor, adds: bool
) -> Compute | None:
    """Return None for a step that is no product, unless its bits are promised."""
    if len(inputs) == 1 and request.is_promised:
        one = np.ones((), inputs[0].dtype)
        contraction = _contraction(request, inputs[0], _tensor((), one), out)
        multiply = _prepare(contraction, request.threads, adds)
        return lambda a, result: multiply(a, one, result)
    if len(inputs) != 2:
        return None
    contraction = _contraction(request, inputs[0], inputs[1], out)
    if _is_elementwise(contraction) and not request.is_promised:
        return None
    return _prepare(contraction, request.threads, adds)


def _in_steps(
    steps: Sequence[Step], request: Request, arrays: Sequence[Array], adds: bool
) -> Compute:
    """Return what computes the steps on arrays like these, of which the result is the last."""
    narrowed, wide = _narrowed(request, arrays[:-1]), request.between
    models = [np.empty_like(x, request.dtype) if i in narrowed else x for i, x in enumerate(arrays)]
    *tensors, result = map(_tensor, (*request.network.inputs, request.network.output), models)
    work = []
    for step in steps:
        labels = tuple(x for x in step.output if request.sizes[x] != 1)
        inputs, is_last = [tensors[place] for place in step.places], step is steps[-1]
        out = result if is_last else _Tensor(labels, dense_strides(request, labels, wide), wide)
        tensors.append(out)
        run = _by_kernels(request, inputs, out, adds and is_last)
        run = run or _by_numpy(inputs, out, wide, adds and is_last)
        work.append((run, step.places, request.shape(labels)))
    if len(work) == 1 and not narrowed:
        return work[0][0]

    @_native.in_default_float_mode
    def compute(*arrays: Array) -> None:
        values = dict(enumerate(arrays[:-1]))  # each is dropped as soon as it has been used
        for place in narrowed:
            values[place] = quietly(values[place].astype, request.dtype)
        for place, (step, places, shape) in enumerate(work[:-1], len(values)):
            values[place] = np.empty(shape, wide)
            step(*map(values.pop, places), values[place])
        work[-1][0](*map(values.pop, work[-1][1]), arrays[-1])

    return compute


def _narrowed(request: Request, operands: Sequence[Array]) -> list[int]:
    """List the operands that lose something in the type of the products, and so are converted."""
    return [i for i, x in enumerate(operands) if not np.can_cast(x.dtype, request.dtype)]


def steps_for(request: Request, operands: Sequence[Array]) -> list[Step] | None:
    """Return None if `optimize` is at fault."""
    terms = [tuple(x) for x in map(strides_by_label, request.network.inputs, operands)]
    return steps_of(terms, request.output, request.sizes, request.optimize, request.is_promised)


def _gains_nothing(request: Request, steps: Sequence[Step], arrays: Sequence[Array]) -> bool:
    """Tell whether numpy's one loop is as fast, and keeps every promise."""
    if request.is_promised or is_half(request.dtype):
        return False
    if len(steps) > 1:
        return math.prod(request.sizes.values()) <= _TINY_WORK
    if len(arrays) != 3:
        return True
    a, b, out = map(_tensor, (*request.network.inputs, request.network.output), arrays)
    a, b = (x._replace(dtype=request.dtype) for x in (a, b))
    return _is_elementwise(_contraction(request, a, b, out))


def computation(request: Request, steps: Sequence[Step], arrays: Sequence[Array]) -> Compute | None:
    """Return what computes operands like these into a result like the last, or None for numpy."""
    if 0 in request.sizes.values():
        return lambda *arrays: arrays[-1].fill(0)
    if _gains_nothing(request, steps, arrays):
        return None
    terms = [tensor.labels for tensor in map(_tensor, request.network.inputs, arrays)]
    lengths = slice_lengths(request, terms, steps, _narrowed(request, arrays[:-1]))
    if lengths == request.sizes:
        return _in_steps(steps, request, arrays, False)
    return _native.in_default_float_mode(in_slices(request, lengths, partial(_in_steps, steps)))
