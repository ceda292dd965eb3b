"""Turns lists, scalars and subclasses into plain arrays, for which programs are remembered."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ... import _checks
from ..._base._cuda_arrays import library_of
from ..._base._placement import is_device_array, is_instance, on_device
from ..._base._tracing import check_eager, outside_compiler
from ..._machine._native import signature

_USUAL = np.ndarray.__array_function__


def has_a_say(value: Any) -> bool:
    """Tell whether a value's class overrides numpy's functions."""
    return getattr(type(value), "__array_function__", _USUAL) is not _USUAL


def check_not_traced(value: Any) -> None:
    if is_instance(value, "torch", "Tensor"):
        check_eager(value, "an operand")


def is_cupys(*values: Any) -> bool:
    """Tell whether CuPy could compute what the kernels do not serve."""
    return {library_of(x) for x in values if x is not None} == {"cupy"}


@outside_compiler
def device_signature(operands: Sequence[Any], out: Any, *options: Any) -> Hashable:
    """Return all that a program depends on, for a call with device arrays; else None."""
    described: list[Any] = []
    for x in operands if out is None else (*operands, out):
        if is_instance(x, "torch", "Tensor"):
            is_strided = x.layout is sys.modules["torch"].strided and not x.is_nested
            if not (x.is_cuda and is_strided) or x.is_conj() or x.is_neg():
                return None
            described += (x.shape, x.stride(), x.dtype)
        elif type(x) is np.ndarray or is_device_array(x):
            described += (type(x), x.shape, x.strides, x.dtype)
        else:
            return None
    rest = signature((), None, *options)
    return rest and (rest, out is None, *described)


@outside_compiler
def plain_arrays(operands: Sequence[Any]) -> list[Any] | None:
    """Return the operands with some converted, or None if none needs to be, or can be."""
    arrays, changed = list(operands), False
    for place, value in enumerate(operands):
        if is_device_array(value):
            arrays[place] = _checks.resolved(value)
            changed |= arrays[place] is not value
        elif type(value) is not np.ndarray and not has_a_say(value) and not on_device(value):
            check_not_traced(value)
            try:
                arrays[place], changed = np.asarray(value), True
            except (TypeError, ValueError, RuntimeError):
                return None
    return arrays if changed else None


def like_dots(result: Any, a: Any, b: Any) -> Any:
    """Give a new result the class of the operand that ranks higher, as `numpy.dot` does."""
    ranks = [x.__array_priority__ if isinstance(x, np.ndarray) else 0 for x in (a, b)]
    model = b if ranks[1] > ranks[0] else a
    if type(model) is np.ndarray or not (
        isinstance(model, np.ndarray) and type(result) is np.ndarray
    ):
        return result
    shell = np.empty_like(model, result.dtype, "C", True, result.shape)
    np.asarray(shell).reshape(result.shape)[...] = result
    return shell
