"""Reads alpha, beta and bias, and checks their values against a product's types."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np

from .._base._compiled import ffi, lib
from .._base._cuda_arrays import CudaArray
from .._base._dtypes import Array, DType, Kind, Types, kind, sum_and_scale, supported, type_code
from .._base._float_errors import quietly
from .._base._problem import Shape
from . import _faults
from ._foreign import as_array, on_host
from ._operands import like_result
from ._pieces import PIECE_ELEMENTS, pieces


def alpha(value: Any, types: Types, m: int, n: int, shape: Shape, kept: tuple[bool, bool]) -> Any:
    """Return alpha as a `Problem` holds it; `shape` is the result's. A long one is not copied."""
    if type(value) in (int, float):
        return _from_number(value or 0, types, "alpha")
    given = as_array(value, "alpha")
    supported(given.dtype, "alpha")
    # These shapes stand for rows and columns even where the result lacks one of those axes.
    if given.shape in ((), (1,), (1, 1), (n,), (1, n), (m, 1)):
        shape, kept = (m, n), (True, True)
    whole = like_result(given, shape, kept, "alpha")
    if isinstance(given, CudaArray):
        return _in_cuda_memory(given._replace(shape=whole.shape, strides=whole.strides), types)
    values = on_host(given, "alpha")
    values = values if kept[1] else values[..., None]
    values = values if kept[0] else values[..., None, :]
    values = _distinct(values)
    if values.size <= 1:
        return _from_array(
            values.reshape(()) if values.size else np.ones((), values.dtype), types, "alpha"
        )
    if values.size <= PIECE_ELEMENTS:
        return _from_array(values, types, "alpha")
    _check_factor(values, types, "alpha")
    return values.real if values.dtype.kind == "c" and types.scale.kind != "c" else values


def beta(value: Any, types: Types) -> Array:
    if type(value) in (int, float):
        return _from_number(value or 0, types, "beta")
    values = on_host(value, "beta")
    if values.ndim:
        raise ValueError(f"beta must be a scalar, but has shape {values.shape}")
    return _from_array(values, types, "beta")


def _in_cuda_memory(values: CudaArray, types: Types) -> CudaArray:
    """Leave alpha where it is: to look at its values, the host would have to wait for them."""
    if kind(supported(values.dtype, "alpha")) > kind(types.result):
        raise TypeError(
            f"alpha is a CUDA array of {values.dtype}, which a result of type {types.result} "
            "cannot hold; convert alpha, or pass a dtype of its kind"
        )
    return values


@lru_cache(maxsize=256, typed=True)
def _from_number(value: float, types: Types, argument: str) -> Array:
    """Like `_from_array`, for a Python int or float. The result is shared: do not write to it.

    The cache cannot tell -0.0 from 0.0, so callers pass 0 for both. Either switches its term off.
    """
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
    _check_factor(values, types, argument)
    if values.dtype.kind == "c" and types.scale.kind != "c":
        values = values.real
    if kind(types.scale) == Kind.INTEGER and kind(values.dtype) == Kind.FLOAT:
        values = values.astype(np.int64)  # from there it wraps
    return quietly(values.astype, types.scale, "C")


def _check_factor(values: Array, types: Types, argument: str) -> None:
    own, (_, scale) = type_code(supported(values.dtype, argument)), sum_and_scale(types)
    if lib.cg_check_factor_type(own, type_code(types.result), scale) == lib.CG_DEPENDS_ON_VALUES:
        _check_values(values, types, argument)


def _check_values(values: Array, types: Types, argument: str) -> None:
    wide = np.dtype(np.complex128 if values.dtype.kind == "c" else np.float64)
    targets = type_code(types.result), sum_and_scale(types)[1]
    for piece in pieces(values, wide) if values.size > PIECE_ELEMENTS else [values]:
        parts = ffi.from_buffer("double[]", np.require(piece, wide, ["C", "A"]))
        fault = lib.cg_check_values(parts, type_code(wide), piece.size, *targets)
        _faults.check(fault, argument, values.dtype, types)


def _distinct(values: Array) -> Array:
    """Leave out what a stride of 0 repeats."""
    part: Array = values[(*(slice(None if stride else 1) for stride in values.strides), ...)]
    return part


def bias(value: Any, types: Types) -> Any:
    """Return a host or device array that can be added to the result."""
    array = as_array(value, "bias")
    given = supported(array.dtype, "bias")
    fault = lib.cg_check_bias_type(type_code(given), type_code(types.result))
    if fault != lib.CG_DEPENDS_ON_VALUES:
        _faults.check(fault, "bias", given, types)
    elif isinstance(array, np.ndarray):
        _check_values(_distinct(array), types, "bias")
    else:  # to look at its values, the host would have to wait for the device
        _faults.check(lib.CG_BIAS_OF_HIGHER_KIND, "bias", given, types)
    return array


def magnitude(value: Any, argument: str, *, is_known: bool = True) -> float:
    """Return the largest magnitude in alpha or the bias, on which a default type may depend.

    Values that are on a device, or not known yet, could be any of their type. But a bias that
    int32 can hold is taken at its word, as an input of that type is.
    """
    if type(value) in (int, float):
        return float(min(abs(value), math.inf if type(value) is float else 2**64))
    values = as_array(value, argument)
    dtype: DType = supported(values.dtype, argument)
    if not (is_known and isinstance(values, np.ndarray)):
        if argument == "bias":
            return 0 if np.can_cast(dtype, np.int32) else math.inf
        return 1 if dtype.kind == "b" else 2 ** (8 * dtype.itemsize)
    values = _distinct(values).real
    if kind(dtype) > Kind.INTEGER:  # without warnings about NaN, which is refused later
        return max((float(np.fmax.reduce(np.abs(x))) for x in pieces(values, float)), default=0)
    return max(-float(values.min(initial=0)), float(values.max(initial=0)))
