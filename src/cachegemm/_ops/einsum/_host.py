"""Makes the program that computes a contraction of numpy arrays, for any of the same layouts."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from ..._base import _overlap
from ..._base._dtypes import Array, DType
from ..._base._problem import Axis, Contraction
from ..._machine import _native
from ._network import Labels
from ._originals import plain_einsum
from ._record import prepare
from ._request import Request, dense_strides, strides_by_label
from ._result import result_strides, step_types
from ._steps import Step, steps_of

# Takes the operands and `out`, which may be None, and returns the result as an array.
Program: TypeAlias = Callable[[Sequence[Array], Any], Array]
# Takes a step's inputs and then its result.
Compute: TypeAlias = Callable[..., Any]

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


def _is_half(dtype: DType) -> bool:
    """These are summed in float32, through every step, which numpy would not do by itself."""
    return dtype.name in ("float16", "bfloat16")


def _is_elementwise(contraction: Contraction) -> bool:
    """Tell whether nothing is summed, or whether tiny products lie side by side in memory."""
    axes = contraction.kept + contraction.summed
    m = math.prod(axis.size for axis in contraction.kept if not axis.b)
    n = math.prod(axis.size for axis in contraction.kept if not axis.a)
    if not contraction.summed or m * n >= _USES_FOR_A_GATHER * (m + n):
        return not contraction.summed
    nearest = min(axes, key=lambda axis: abs(axis.a if m >= n else axis.b) or math.inf)
    return bool(nearest.a and nearest.b and nearest.out) and not _is_half(contraction.types.result)


def _by_numpy(inputs: Sequence[_Tensor], out: _Tensor, dtype: DType) -> Compute:
    numbers = {x: i for i, x in enumerate({*chain(*(tensor.labels for tensor in inputs))})}
    *terms, result = ([numbers[x] for x in tensor.labels] for tensor in (*inputs, out))

    def compute(*arrays: Array) -> None:
        *operands, target = (array.squeeze() for array in arrays)
        pairs = chain(*zip(operands, terms, strict=True))
        if target.dtype == dtype:
            plain_einsum(*pairs, result, out=target, dtype=dtype, casting="unsafe")
            return
        with np.errstate(all="ignore"):  # numpy's buffers would round partial sums to out's type
            target[...] = plain_einsum(*pairs, result, dtype=dtype, casting="unsafe")

    return compute


def _by_kernels(request: Request, inputs: Sequence[_Tensor], out: _Tensor) -> Compute | None:
    """Return None for a step that is no product, unless its bits are promised."""
    promised = request.mode == "reproducible"
    if len(inputs) == 1 and promised:
        one = np.ones((), inputs[0].dtype)
        contraction = _contraction(request, inputs[0], _tensor((), one), out)
        multiply = prepare(contraction, request.threads or 0)
        return lambda a, result: multiply(a, one, result)
    if len(inputs) != 2:
        return None
    contraction = _contraction(request, inputs[0], inputs[1], out)
    if _is_elementwise(contraction) and not promised:
        return None
    return prepare(contraction, request.threads or 0)


def _in_steps(request: Request, tensors: list[_Tensor], result: _Tensor, steps: list[Step]) -> Any:
    """Return what computes the steps, or None if numpy may as well have all of it."""
    wide = np.dtype(np.float32) if _is_half(request.dtype) else request.dtype
    work, any_ours = [], len(steps) > 1 or _is_half(request.dtype)
    for step in steps:
        inputs = [tensors[place] for place in step.places]
        between = _Tensor(step.output, dense_strides(request, step.output, wide), wide)
        tensors.append(result if step is steps[-1] else between)
        ours = _by_kernels(request, inputs, tensors[-1])
        any_ours |= ours is not None
        work.append(
            (ours or _by_numpy(inputs, tensors[-1], wide), step.places, request.shape(step.output))
        )
    if len(work) == 1:
        return work[0][0] if any_ours else None

    @_native.in_default_float_mode
    def compute(*arrays: Array) -> None:
        values = dict(enumerate(arrays[:-1]))  # each is dropped as soon as it has been used
        for place, (step, places, shape) in enumerate(work[:-1], len(values)):
            values[place] = np.empty(shape, wide)
            step(*map(values.pop, places), values[place])
        work[-1][0](*map(values.pop, work[-1][1]), arrays[-1])

    return compute


def steps_for(request: Request, operands: Sequence[Array]) -> list[Step] | None:
    """Return None if `optimize` is at fault."""
    terms = [tuple(x) for x in map(strides_by_label, request.network.inputs, operands)]
    pairs = request.mode == "reproducible"
    return steps_of(terms, request.output, request.sizes, request.optimize, pairs)


def _computation(request: Request, operands: Sequence[Array], result: Array) -> Any:
    if 0 in request.sizes.values():
        return lambda *arrays: arrays[-1].fill(0)
    tensors = list(map(_tensor, request.network.inputs, operands))
    steps = steps_for(request, operands)
    if steps is None:
        return None
    tiny = len(steps) > 1 and math.prod(request.sizes.values()) <= _TINY_WORK
    if tiny and request.mode != "reproducible" and not _is_half(request.dtype):
        return None
    return _in_steps(request, tensors, _tensor(request.network.output, result), steps)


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


def _into_new(request: Request, operands: Sequence[Array]) -> Program | None:
    steps = _result_strides(request, operands)
    if steps is None:
        return None
    dtype, shape = request.dtype, request.shape(request.network.output)
    strides = tuple(step * dtype.itemsize for step in steps)
    new: Callable[[], Array] = partial(cast(Any, np.ndarray), shape, dtype, None, 0, strides)
    if new().flags.c_contiguous:
        new = partial(np.empty, shape, dtype)
    compute = _computation(request, operands, new())

    def program(arrays: Sequence[Array], _: None) -> Array:
        result = new()
        compute(*arrays, result)
        return result

    return program if compute else None


def _into_out(request: Request, operands: Sequence[Array], out: Array) -> Program | None:
    if not out.flags.writeable or _overlap.overlaps_itself(out):
        return None
    apart = _into_new(request, operands)
    direct = apart and out.dtype.name == request.dtype.name and _computation(request, operands, out)

    def program(arrays: Sequence[Array], target: Array) -> Array:
        near = _native.may_share(target, *arrays)
        if direct and not (near and any(_overlap.share(x, target) for x in arrays)):
            direct(*arrays, target)
        elif apart:
            with np.errstate(all="ignore"):
                np.copyto(target, apart(arrays, None), "unsafe")
        return target

    return program if apart else None


def program_for(request: Request, operands: Sequence[Array], out: Array | None) -> Program | None:
    """Return None for a call that is better left to numpy."""
    if all(np.can_cast(x.dtype, request.dtype) for x in operands):
        return _into_new(request, operands) if out is None else _into_out(request, operands, out)

    def narrowed(arrays: Sequence[Array]) -> list[Array]:
        return [
            x if np.can_cast(x.dtype, request.dtype) else x.astype(request.dtype) for x in arrays
        ]

    inner = program_for(request, narrowed(operands), out)
    return inner and (lambda arrays, target: inner(narrowed(arrays), target))
