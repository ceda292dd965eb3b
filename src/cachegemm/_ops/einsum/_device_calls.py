"""The products and copies that make up a contraction on a device, each of which is replayed."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ... import _backends, _checks
from ..._base import _cuda_arrays
from ..._base._dtypes import Types
from ..._base._placement import on_device
from ..._base._problem import Mode, Operand, Problem, Shape


class Seen(NamedTuple):
    """One of a contraction's values, by its place among them, in some shape."""

    place: int
    shape: Shape
    strides: Shape


class Call:
    """Takes the values that it needs from a list of them, and appends its result."""

    def __init__(self, a: Seen, b: Seen, out: Seen | None) -> None:
        self._seen = a, b, out
        # This object stands in a replay's key for all that the arrays do not tell.
        self._options = (1, 0, False, False, self, None, None, None, None, None)

    def _planned(self, a: Operand, b: Operand, out: Operand | None, key: Hashable) -> Any:
        raise NotImplementedError

    def __call__(self, values: list[Any]) -> None:
        left, right, target = self._seen
        a, b, out = values[left.place], values[right.place], target and values[target.place]
        values[left.place] = values[right.place] = result = key = None
        if replay := _backends.replayers.get(type(a)):
            result, key = replay(out, a, b, None, self._options)
        if result is None:
            _checks.check_no_gradient(_checks.Call(a, b, out))
            first = Operand(_checks.as_array(a, "an operand"), *left[1:])
            second = Operand(_checks.as_array(b, "an operand"), *right[1:])
            into = target and Operand(_checks.as_output(out), *target[1:])
            result = self._planned(first, second, into, key)
            if key is None and on_device(first.source):
                _backends.allow_replays(first.source)
        values.append(result)


class Product(Call):
    def __init__(
        self,
        a: Seen,
        b: Seen,
        out: Seen | None,
        shape: Shape,
        types: Types,
        mode: Mode,
        threads: Any,
    ) -> None:
        super().__init__(a, b, out)
        factors = np.ones((), types.scale), np.zeros((), types.scale)
        self._rest, self._threads = (shape, types, *factors, None, mode), threads

    def _planned(self, a: Operand, b: Operand, out: Operand | None, key: Hashable) -> Any:
        problem = Problem(a, b, out, None, *self._rest)
        backend = _backends.for_problem(problem, None, None, self._threads, key)
        return backend.multiply(_checks.without_aliases(problem))


class Copy(Call):
    def __init__(self, source: Seen, out: Seen | None) -> None:
        super().__init__(source, source, out)

    def _planned(self, a: Operand, b: Operand, out: Operand | None, key: Hashable) -> Any:
        return _backends.copy_on_device(a, out, key)


class One(NamedTuple):
    """Appends a True, by which a product sums a value alone. On CUDA it lies beside that value."""

    place: int

    def __call__(self, values: list[Any]) -> None:
        beside = values[self.place]
        is_cuda = _cuda_arrays.library_of(beside)
        values.append(_cuda_arrays.true_beside(beside) if is_cuda else np.ones((), bool))
