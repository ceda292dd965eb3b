"""Reads alpha, beta and bias, and checks their values against a product's types."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from .._cuda_arrays import CudaArray
from .._dtypes import Array, DType, Kind, Types, kind, supported
from .._problem import Shape
from ._foreign import as_array, on_host
from ._pieces import PIECE_ELEMENTS, pieces


def alpha(value: Any, types: Types, m: int, n: int, *, has_columns: bool) -> Any:
    """Return alpha as a `Problem` holds it. Only a short vector is converted."""
    if type(value) in (int, float):
        return _from_number(value, types, "alpha")
    given = as_array(value, "alpha")
    supported(given.dtype, "alpha")
    shape = _alpha_shape(given.shape, m, n, has_columns)
    if isinstance(given, CudaArray):
        return _in_cuda_memory(given, types, shape or (n,))
    values = on_host(given, "alpha").reshape(shape)
    if shape and values.size and not values.strides[0]:
        return _from_array(values[:1].reshape(()), types, "alpha")
    if values.size <= PIECE_ELEMENTS:
        return _from_array(values, types, "alpha")
    if values.dtype != types.scale:
        for start in range(0, len(values), PIECE_ELEMENTS):
            _from_array(values[start : start + PIECE_ELEMENTS], types, "alpha")
    return values.real if values.dtype.kind == "c" and types.scale.kind != "c" else values


def _alpha_shape(given: Shape, m: int, n: int, has_columns: bool) -> Shape:
    if given in ((), (1,), (1, 1)):
        return ()
    if given in ((n,), (1, n)):
        return (n,)
    if given == (m, 1) or (given == (m,) and not has_columns):
        return (m, 1)
    raise ValueError(
        f"alpha has shape {given}, but must be a scalar, one value per column {(n,)} "
        f"or one per row {(m, 1)}"
    )


def beta(value: Any, types: Types) -> Array:
    if type(value) in (int, float):
        return _from_number(value, types, "beta")
    values = on_host(value, "beta")
    if values.ndim:
        raise ValueError(f"beta must be a scalar, but has shape {values.shape}")
    return _from_array(values, types, "beta")


def _in_cuda_memory(values: CudaArray, types: Types, shape: Shape) -> CudaArray:
    """Leave alpha where it is: to look at its values, the host would have to wait for them."""
    if kind(supported(values.dtype, "alpha")) > kind(types.result):
        raise TypeError(
            f"alpha is a CUDA array of {values.dtype}, which a result of type {types.result} "
            "cannot hold; pass a wider dtype"
        )
    steps = (step for size, step in zip(values.shape, values.strides, strict=True) if size != 1)
    return values._replace(shape=shape, strides=(next(steps, 0), 0)[: len(shape)])


@lru_cache(maxsize=256, typed=True)
def _from_number(value: float, types: Types, argument: str) -> Array:
    """Like `_from_array`, for a Python int or float. The result is shared: do not write to it."""
    if isinstance(value, int) and kind(types.scale) == Kind.INTEGER:
        return _from_array(np.asarray(value % 2**64), types, argument)
    try:
        return _from_array(np.asarray(float(value)), types, argument)
    except OverflowError:
        raise TypeError(f"{argument} is too large for {types.scale}, or any float") from None


def _from_array(values: Array, types: Types, argument: str) -> Array:
    """Return alpha or beta as a new C-contiguous array of type `types.scale`."""
    if values.dtype == types.scale:
        return values.copy()
    target = kind(types.scale)
    if kind(supported(values.dtype, argument)) == Kind.COMPLEX and target < Kind.COMPLEX:
        if values.imag.any():
            raise TypeError(
                f"{argument} is complex, but the result is {types.result}; pass a complex dtype"
            )
        values = values.real
    if target == Kind.BOOL and not np.isin(values, (0, 1)).all():
        raise TypeError(f"{argument} must be 0 or 1 for a bool result; pass an integer dtype")
    if target == Kind.INTEGER and kind(values.dtype) == Kind.FLOAT:
        _check_whole(values, types.result, argument)
        values = values.astype(np.int64)
    with np.errstate(all="ignore"):
        converted = values.astype(types.scale, order="C")
    if target >= Kind.FLOAT and (np.isinf(converted) & np.isfinite(values)).any():
        raise TypeError(f"{argument} is too large for {types.scale}; pass a wider dtype")
    return converted


def _check_whole(values: Array, result: DType, argument: str) -> None:
    """Raise unless every one of these floats is a whole number that int64 holds."""
    for piece in pieces(values, np.float64):
        if not ((np.abs(piece) < 2.0**63).all() and (np.rint(piece) == piece).all()):
            raise TypeError(
                f"{argument} must have whole values (below 2**63) for a result of type {result}; "
                "pass a float dtype to scale or shift by fractions"
            )


def bias(value: Any, types: Types) -> Any:
    """Return a host or device array that can be added to the result."""
    array = as_array(value, "bias")
    given, target = kind(supported(array.dtype, "bias")), kind(types.result)
    if Kind.BOOL in (given, target):
        raise TypeError(
            f"bias has type {array.dtype} and the result {types.result}, but neither may be bool "
            "where there is a bias; use an integer type"
        )
    if given == Kind.FLOAT and target == Kind.INTEGER and isinstance(array, np.ndarray):
        _check_whole(array, types.result, "bias")
    elif given > target:
        raise TypeError(
            f"bias has type {array.dtype}, which a result of type {types.result} cannot hold; "
            "pass a wider dtype"
        )
    return array
