"""Recognises the ways to hold many vectors that are not one matrix: parts, and table columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base._packed import PackedBase
from .._base._placement import is_instance
from ._foreign import as_array

# An empty column, whose width nothing tells. Its type suits every metric, and changes no result's.
NONE = np.empty((0, 0), np.uint8)


def parts_of(value: Any) -> list[Any]:
    """Return the items of a list of matrices. A list of rows is one matrix, and gives none."""
    if isinstance(value, list | tuple) and value and _is_matrix(value[0]):
        return list(value)
    return []


def _count_axes(value: Any) -> int:
    """A tracer's stand-in has an `ndim` that is no number, and is refused by name later."""
    ndim = getattr(value, "ndim", 0)
    return ndim if isinstance(ndim, int) else 0


def _is_matrix(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and _is_vector(value[0])
    if isinstance(value, PackedBase) or _count_axes(value) > 1:
        return True
    return _is_column(value) and all(map(_is_vector, np.asarray(value)[:1]))


def _is_vector(value: Any) -> bool:
    return isinstance(value, list | tuple) or _count_axes(value) > 0


def _is_column(value: Any) -> bool:
    """Tell whether it has one axis, of Python objects or of Arrow's lists."""
    if _count_axes(value) != 1 or getattr(getattr(value, "dtype", None), "kind", None) != "O":
        return False
    return (
        type(value) is np.ndarray
        or is_instance(value, "pandas", "Series")
        or is_instance(value, "pandas.api.extensions", "ExtensionArray")
    )


def stacked(value: Any, argument: str) -> Any:
    """Copy a column whose items are vectors into a matrix. Return anything else as it is."""
    if not _is_column(value):
        return value
    rows = np.asarray(value)
    if not len(rows):
        return NONE
    if not any(map(_is_vector, rows)):
        return value
    for i, row in enumerate(rows):
        if not _is_vector(row):
            raise ValueError(f"{argument} is a column of vectors, but its row {i} is {row!r}")
        if len(row) != len(rows[0]):
            raise ValueError(
                f"the widths differ: row {i} of {argument} has {len(row)} values, "
                f"and row 0 has {len(rows[0])}"
            )
    return as_array(rows.tolist(), argument)


def check_packable(array: Any) -> None:
    """Raise unless the `b` of `pack` or `quantize` is a matrix."""
    if len(array.shape) != 2:
        hint = "; numpy.stack makes a matrix of a column of vectors" if _is_column(array) else ""
        raise ValueError(f"b must be 2-D to be packed, but has shape {array.shape}{hint}")
