"""Plans a contraction of device arrays as matrix products, with copies where strides need them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ... import _checks
from ..._base import _cuda_arrays, _dtypes
from ..._base._dtypes import DType
from ..._base._placement import backend_of, on_device
from ..._base._problem import Shape
from ..._machine import _native
from ._device_calls import Copy, One, Product, Seen
from ._network import Labels
from ._request import Program, Request, dense_strides, strides_by_label
from ._result import step_types
from ._steps import plan_of

# Outer axes may join the stack in place of a copy, if so many rows are left to each member. Fewer
# do where the other operand is narrow, so that memory sets the pace and tiles may be part empty.
_MANY_ROWS, _FEW_ROWS, _NARROW = 128, 32, 256
_TINY_MATRIX = 16  # elements: such members are read well even where they interleave


class _Tensor(NamedTuple):
    """What is known of a value beforehand."""

    place: int
    dtype: DType
    strides: dict[int, int]  # the longest first
    on_device: bool
    leads: bool  # it is a device array of the library that the result has to be of


class _Way(NamedTuple):
    """A step's axes as a stack of matrix products."""

    a: _Tensor
    b: _Tensor
    stack: Labels
    m: Labels
    n: Labels
    k: Labels


def _tensor(first: Any, place: int, labels: Labels, array: Any) -> _Tensor:
    """`first` is the first array on the device."""
    is_alike = getattr(array, "library", None) == getattr(first, "library", None)
    strides, is_resident = strides_by_label(labels, array), on_device(array)
    return _Tensor(place, array.dtype, strides, is_resident, is_resident and is_alike)


def _among(labels: Any, wanted: Any) -> Labels:
    return tuple(label for label in labels if label in wanted)


class _Planner:
    """Collects the calls. The values are the operands, `out`, and then each call's result."""

    def __init__(self, request: Request, given: int) -> None:
        self.request, self._given = request, given
        self.calls: list[Callable[[list[Any]], None]] = []

    def _size(self, labels: Any) -> int:
        return math.prod(self.request.shape(labels))

    def _seen(self, tensor: _Tensor, *groups: Labels) -> Seen | None:
        """See a tensor with one axis for each group of labels, if its strides allow."""
        strides, sizes = [], self.request.sizes
        for group in groups:
            steps = [tensor.strides.get(label, 0) for label in group]
            spans = [step * sizes[label] for step, label in zip(steps, group, strict=True)]
            if steps[:-1] != spans[1:]:
                return None
            strides.append(steps[-1] if steps else 0)
        return Seen(tensor.place, tuple(map(self._size, groups)), tuple(strides))

    def _stacked(self, tensor: _Tensor | None, stack: Labels, *groups: Labels) -> Any:
        return tensor and self._seen(tensor, *((label,) for label in stack), *groups)

    def _add(self, call: Any, labels: Labels, dtype: DType, like: _Tensor | None) -> _Tensor:
        self.calls.append(call)
        long = tuple(label for label in labels if self.request.sizes[label] != 1)
        strides = dense_strides(self.request, long, dtype)
        home = (like.on_device, like.leads) if like else (False, False)
        return _Tensor(self._given + len(self.calls) - 1, dtype, strides, *home)

    def _multiply(
        self, a: _Tensor, b: _Tensor, seen: Sequence[Any], labels: Labels, dtype: DType
    ) -> _Tensor:
        request, types = self.request, step_types(a.dtype, b.dtype, dtype)
        left, right, out = seen
        call = Product(
            left, right, out, request.shape(labels), types, request.mode, request.threads
        )
        return self._add(call, labels, dtype, a)

    def one(self, beside: _Tensor) -> _Tensor:
        return self._add(One(beside.place), (), np.dtype(bool), None)

    def _copied(self, tensor: _Tensor, labels: Labels, out: _Tensor | None = None) -> _Tensor:
        """Copy a tensor into the order of these labels."""
        if tensor.on_device and (out is None or out.on_device):
            call = Copy(self._stacked(tensor, labels), self._stacked(out, labels))
            return self._add(call, labels, tensor.dtype, tensor)
        one, stack, last = self.one(tensor), labels[:-1], labels[-1:]  # columns times 1
        seen = [self._stacked(x, stack, last * (x is not one), ()) for x in (tensor, one, out)]
        return self._multiply(tensor, one, seen, labels, tensor.dtype)

    def _is_matrices(self, tensor: _Tensor, rows: Labels, columns: Labels) -> bool:
        """Tell whether the kernels can take a tensor as it lies, at full speed."""
        innermost = [label for label, stride in tensor.strides.items() if stride][-1:]
        is_interleaved = not set(innermost) <= {*rows, *columns}
        if is_interleaved and tensor.on_device and self._size(rows + columns) > _TINY_MATRIX:
            return False
        return self._seen(tensor, rows, columns) is not None

    def _nbytes(self, tensor: _Tensor) -> int:
        return self._size(tensor.strides) * tensor.dtype.itemsize

    def _reading_cost(self, tensor: _Tensor, stack: Labels, lines: Labels, k: Labels) -> float:
        """Count the bytes that are copied. The backend may loop over a stack's axes instead."""
        if not self._is_matrices(tensor, lines, k):
            return self._nbytes(tensor)
        return 0 if self._seen(tensor, stack) else self._nbytes(tensor) / 2

    def _writes_in_place(self, way: _Way, labels: Labels, out: _Tensor | None) -> bool:
        if out is None:
            return way.stack + way.m + way.n == labels
        return self._is_matrices(out, way.m, way.n) and self._seen(out, way.stack) is not None

    def _peeled(self, way: _Way) -> Iterator[_Way]:
        """Move the outer axes of the rows, or of the columns, into a stack that is still empty."""
        for side, tensor, lines, others in ("m", way.a, way.m, way.n), ("n", way.b, way.n, way.m):
            start = next((i for i in range(len(lines)) if self._seen(tensor, lines[i:])), 0)
            least = _FEW_ROWS if self._size(others) <= _NARROW else _MANY_ROWS
            if start and not way.stack and self._size(lines[start:]) >= least:
                yield way._replace(stack=lines[:start], **{side: lines[start:]})  # type: ignore[arg-type]

    def _ways(self, a: _Tensor, b: _Tensor, labels: Labels) -> Iterator[_Way]:
        """Give each group's axes the order that they have in an operand, or in the result."""
        summed = _among(self.request.network.summed, {*a.strides, *b.strides} - {*labels})
        orders = (summed,) if self.request.is_promised else (a.strides, b.strides)
        terms = dict.fromkeys(_among(x, summed) for x in orders if set(summed) <= set(x))
        for x, y in (a, b), (b, a):
            if (y.leads, y.on_device) > (x.leads, x.on_device):  # a result lives where `a` does
                continue
            shared = {label for label in labels if label in x.strides and label in y.strides}
            m, n = {*labels} - {*y.strides}, {*labels} - {*x.strides}
            groups = (
                dict.fromkeys((_among(labels, group), _among(owner.strides, group)))
                for group, owner in ((shared, x), (m, x), (n, y))
            )
            for arranged in itertools.product(*groups, terms or [summed]):
                yield (way := _Way(x, y, *arranged))
                yield from self._peeled(way)

    def _readable(self, tensor: _Tensor, stack: Labels, lines: Labels, k: Labels) -> _Tensor:
        if self._is_matrices(tensor, lines, k):
            return tensor
        # A copy is fastest where it keeps the innermost axis. Tensor cores want bytes along k.
        keeps = [*tensor.strides][-1] in lines[-1:] and tensor.dtype.itemsize > 1
        order = stack + k + lines if keeps else stack + lines + k
        return self._copied(tensor, _among(order, tensor.strides))

    def product(
        self, a: _Tensor, b: _Tensor, labels: Labels, dtype: DType, out: _Tensor | None, free: bool
    ) -> _Tensor:
        """With `free`, a new result may have its axes in any order."""
        long = tuple(label for label in labels if self.request.sizes[label] != 1)
        misplaced = 1 if free else self._size(long) * dtype.itemsize

        def cost(way: _Way) -> float:
            reading = self._reading_cost(way.a, way.stack, way.m, way.k)
            reading += self._reading_cost(way.b, way.stack, way.n, way.k)
            return reading + misplaced * (not self._writes_in_place(way, long, out))

        way = min(self._ways(a, b, long), key=cost)
        a, b, stack, m, n, k = way
        a, b = self._readable(a, stack, m, k), self._readable(b, stack, n, k)
        seen = [self._stacked(a, stack, m, k), self._stacked(b, stack, k, n)]
        if self._writes_in_place(way, long, out):
            return self._multiply(a, b, [*seen, self._stacked(out, stack, m, n)], labels, dtype)
        result = self._multiply(a, b, [*seen, None], stack + m + n, dtype)
        return result if free else self._copied(result, labels, out)

    def zeros(self, resident: _Tensor, out: _Tensor | None) -> _Tensor:
        """Make a result of empty sums, as a stack of products with k = 0."""
        labels = self.request.network.output
        stack, strides = self.request.shape(labels), (0,) * (len(labels) + 2)
        a, b = (Seen(resident.place, (*stack, *ends), strides) for ends in ((1, 0), (0, 1)))
        seen = a, b, self._stacked(out, labels, (), ())
        return self._multiply(resident, resident, seen, labels, self.request.dtype)


def _result(planner: _Planner, tensors: list[_Tensor], out: _Tensor | None, free: bool) -> _Tensor:
    request = planner.request
    plan = plan_of(request, [tensor.strides for tensor in tensors], pairs=True)
    if plan is None:
        raise ValueError(f"optimize={request.optimize!r} gives no order for these operands")
    if 0 in request.sizes.values():
        return planner.zeros(next((x for x in tensors if x.leads), tensors[0]), out)
    first = tensors[0]
    if free and len(tensors) == 1 and first.dtype == request.dtype and not request.network.summed:
        return first
    between = request.dtype if request.mode == "fast" else request.between
    for step in plan.steps:
        a, *b = (tensors[place] for place in step.places)
        last = (request.network.output, request.dtype, out, free)
        rest = last if step is plan.steps[-1] else (step.output, between, None, True)
        tensors.append(planner.product(a, b[0] if b else planner.one(a), *rest))
    return tensors[-1]


def _steps_of_view(request: Request, result: _Tensor) -> Shape | None:
    """Return the strides, in elements, of a result that is not in the order of the subscripts."""
    if result.place and tuple(result.strides) == request.output:
        return None
    size = result.dtype.itemsize
    return tuple(result.strides.get(label, size) // size for label in request.network.output)


def program_for(request: Request, arrays: Sequence[Any], out: Any) -> Program:
    """Return what computes operands that lie as these do, which the checks have read."""
    network, order = request.network, str(request.order).upper()
    if out is None and order not in ("C", "A", "K", "NONE"):
        raise ValueError(f"a result on a device is in C order, not {request.order!r}; pass out")
    if out is not None and out.dtype.name != request.dtype.name:
        raise TypeError(f"out has type {out.dtype}, but the result {request.dtype}")
    _dtypes.check_holds(request.dtype, *(x.dtype for x in arrays), argument="dtype")
    described = partial(_tensor, next(filter(on_device, arrays), None))
    tensors = list(map(described, itertools.count(), network.inputs, arrays))
    target = None if out is None else described(len(arrays), network.output, out)
    # torch and CuPy return views from their own contractions too.
    free = out is None and order in ("K", "NONE") and "cuda" in map(backend_of, arrays)
    planner = _Planner(request, len(arrays) + 1)
    result = _result(planner, tensors, target, free)
    calls, shape = planner.calls, request.shape(network.output)
    place, steps = result.place, _steps_of_view(request, result) if free else None

    @_native.in_default_float_mode
    def program(operands: Sequence[Any], into: Any) -> Any:
        values = [*operands, into]
        if into is not None:
            _checks.announce_write(into)
        for call in calls:
            call(values)
        if into is not None:
            return into
        return values[place] if steps is None else _cuda_arrays.view(values[place], shape, steps)

    return program
