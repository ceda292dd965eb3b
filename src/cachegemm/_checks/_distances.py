"""Checks the arguments of cdist and pdist. Where scipy refuses a call, the error has its type."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base import _dtypes, _options
from .._base._dtypes import Array, DType
from .._base._placement import is_instance, on_device
from .._base._problem import DISTANCES, Distances, PackedStorage, Shape
from . import _foreign
from ._metrics import check_points

_OTHER_NAMES = {"manhattan": "cityblock", "l1": "cityblock", "l2": "euclidean"}  # scikit-learn's


def build_distances(sets: tuple[Any, ...], metric: Any, out: Any, dtype: Any) -> Distances:
    """`sets` holds x and y, or for pdist x alone."""
    name = _metric(metric, len(sets))
    x, *others = (
        _points(value, name, argument) for value, argument in zip(sets, "xy", strict=False)
    )
    y = others[0] if others else None
    if y is not None and x.shape[1] != y.shape[1]:
        raise ValueError(
            f"x and y must have the same number of columns, not {x.shape[1]} and {y.shape[1]}"
        )
    shape = (len(x) * (len(x) - 1) // 2,) if y is None else (len(x), len(y))
    asked = None if dtype is None else _result_type(np.dtype(dtype), "dtype")
    if out is None:
        return Distances(x, y, name, np.empty(shape, asked))
    return Distances(x, y, name, _output(out, shape, asked))


def _metric(metric: Any, sets: int) -> str:
    if not isinstance(metric, str) and not callable(metric):
        hint = "; cdist compares two sets" if sets == 1 and hasattr(metric, "shape") else ""
        raise TypeError(f"metric must be a string, not {type(metric).__name__}{hint}")
    try:
        return _options.choice(metric, DISTANCES, "metric")
    except ValueError as error:
        if meant := _OTHER_NAMES.get(str(metric).lower()):
            raise ValueError(f"{error}, which is called {meant!r} here") from None
        raise


def _on_host(value: Any, argument: str) -> Array:
    if is_instance(value, "dask.array", "Array"):
        raise TypeError(f"{argument} is a dask array; compute it, or go block by block")
    if isinstance(value, PackedStorage):
        raise TypeError(f"{argument} is a Packed, but distances take arrays; use numpy.asarray")
    _foreign.check_gradient_of(value, argument)
    array: Array = (
        _foreign.as_output(value) if argument == "out" else _foreign.as_array(value, argument)
    )
    if on_device(array):
        raise TypeError(f"{argument} lives on a device, but distances run on the CPU; copy it back")
    return array


def _points(value: Any, metric: str, argument: str) -> Array:
    array = _on_host(value, argument)
    if array.ndim != 2:
        raise ValueError(
            f"{argument} must be a 2-dimensional array with a point in each row, "
            f"but has shape {array.shape}"
        )
    if array.dtype.name not in _dtypes.KINDS or array.dtype.kind == "c":
        raise ValueError(
            f"{argument} has type {array.dtype}, but distances take real numbers: "
            "bool, integers, float16, bfloat16, float32 or float64"
        )
    check_points(metric, array, array.shape[1], argument)
    return array


def _result_type(dtype: DType, argument: str) -> DType:
    if dtype not in (np.float64, np.float32):
        raise ValueError(f"{argument} must be float64 or float32 in native byte order, not {dtype}")
    return dtype


def _output(out: Any, shape: Shape, asked: DType | None) -> Array:
    if not hasattr(out, "strides") and not is_instance(out, "torch", "Tensor"):
        raise TypeError(f"out must be a numpy array or a CPU tensor, not {type(out).__name__}")
    array = _on_host(out, "out")
    if array.shape != shape:
        raise ValueError(f"out has the incorrect shape {array.shape}; the result's is {shape}")
    if not (array.flags.c_contiguous and array.flags.aligned):
        raise ValueError("out must be C-contiguous and aligned")
    if _result_type(array.dtype, "out") != (array.dtype if asked is None else asked):
        raise ValueError(f"dtype is {asked}, but out has type {array.dtype}")
    return array
