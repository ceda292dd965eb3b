"""Turns lists, scalars and subclasses into plain arrays, for which programs are remembered."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._base._placement import is_instance, on_device
from ..._base._tracing import check_eager, outside_compiler

_USUAL = np.ndarray.__array_function__


def has_a_say(value: Any) -> bool:
    """Tell whether a value's class overrides numpy's functions."""
    return getattr(type(value), "__array_function__", _USUAL) is not _USUAL


def check_not_traced(value: Any) -> None:
    if is_instance(value, "torch", "Tensor"):
        check_eager(value, "an operand")


@outside_compiler
def plain_arrays(operands: Sequence[Any]) -> list[Any] | None:
    """Return the operands with some converted, or None if none needs to be, or can be."""
    arrays, changed = list(operands), False
    for place, value in enumerate(operands):
        if type(value) is not np.ndarray and not has_a_say(value) and not on_device(value):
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
