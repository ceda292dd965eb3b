"""Checks gemm's arguments, once, and turns them into a `Problem`."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from .. import _dtypes, _options, _overlap
from .._dtypes import Array, Kind, Types
from .._homes import is_instance, on_device
from .._problem import Operand, PackedStorage, Problem, Shape
from . import _factors


def any_lazy(*values: object) -> bool:
    """Tell whether any of these is a dask array."""
    lazy = getattr(sys.modules.get("dask.array"), "Array", None)
    return lazy is not None and any(isinstance(value, lazy) for value in values)


def as_array(value: Any, argument: str) -> Any:
    """Return a numpy array; a device array or packed storage passes through."""
    if type(value) is np.ndarray or isinstance(value, PackedStorage) or on_device(value):
        return value
    if is_instance(value, "numpy.ma", "MaskedArray"):
        raise TypeError(f"{argument} is a masked array, whose mask would be lost; use .filled()")
    if is_instance(value, "scipy.sparse", "spmatrix", "sparray"):
        raise TypeError(f"{argument} is a sparse matrix; make it dense with .toarray()")
    try:
        return _from_torch(value) if is_instance(value, "torch", "Tensor") else np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        refusal = ValueError if isinstance(error, ValueError) else TypeError
        raise refusal(f"{argument} cannot be read as an array: {error}") from error


def _from_torch(tensor: Any) -> Any:
    """Like `numpy.asarray`, which refuses a lazily conjugated tensor and one of bfloat16."""
    torch, tensor = sys.modules["torch"], tensor.resolve_conj().resolve_neg()
    if tensor.dtype != torch.bfloat16 or tensor.requires_grad:
        return np.asarray(tensor)
    try:
        from ml_dtypes import bfloat16
    except ImportError:
        raise TypeError("bfloat16 needs the package ml_dtypes") from None
    return np.asarray(tensor.view(torch.int16)).view(bfloat16)


def build(
    a: Any,
    b: Any,
    out: Any = None,
    alpha: Any = 1,
    beta: Any = 0,
    trans_a: Any = False,
    trans_b: Any = False,
    dtype: Any = None,
    bias: Any = None,
    activation: Any = None,
    mode: Any = None,
    types: Types | None = None,
) -> Problem:
    """Check gemm's arguments. `types`, if given, replaces gemm's type rules."""
    a, b = as_array(a, "a"), as_array(b, "b")
    target = None if out is None else _as_output(out)
    out_type = None if target is None else target.dtype
    types = types or _dtypes.resolve_for_call(a.dtype, b.dtype, out_type, dtype)
    left, right = matrix(a, trans_a, "a"), matrix(b, trans_b, "b")
    stack = _common_stack(left, right)
    m, n = left.shape[-2], right.shape[-1]
    kept = (len(a.shape) > 1, len(b.shape) > 1)
    shape = stack + (m,) * kept[0] + (n,) * kept[1]
    if target is not None and target.shape != shape:
        raise ValueError(f"out has shape {target.shape}, but the result has shape {shape}")
    if target is None and math.prod(filter(None, shape)) * types.result.itemsize > sys.maxsize:
        raise ValueError(f"the result would have shape {shape}, which is too large for any array")
    if bias is not None:
        bias = as_array(bias, "bias")
        _factors.check_bias(bias, types)
    problem = Problem(
        a=_broadcast(left, stack + left.shape[-2:]),
        b=_broadcast(right, stack + right.shape[-2:]),
        out=None if target is None else _like_result(target, shape, kept, "out"),
        bias=None if bias is None else _like_result(bias, shape, kept, "bias"),
        shape=shape,
        types=types,
        alpha=_alpha(_factor(alpha, types, "alpha"), m, n, has_columns=kept[1]),
        beta=_factor(beta, types, "beta"),
        activation=_options.activation(activation),
        mode=_options.mode(mode),
    )
    _check_combination(problem)
    if out is None and beta:
        raise ValueError("beta is not zero, so out is needed: it holds the values that beta scales")
    return problem


def matrix(source: Any, trans: Any, argument: str) -> Operand:
    """See operand "a" or "b" as a matrix or a stack of them, with `trans` applied."""
    transpose, conjugate = _options.transposition(trans, f"trans_{argument}")
    shape = source.shape
    if isinstance(source, PackedStorage):
        if transpose:
            raise ValueError("trans_b does not apply to a Packed; pass it to pack instead")
        return Operand(source, shape, (0, 0))
    strides = source.strides
    conjugate = conjugate and source.dtype.kind == "c"
    if not shape:
        raise ValueError(f"{argument} is a scalar, but needs at least one axis; scale with alpha")
    if len(shape) == 1:
        if argument == "a":
            return Operand(source, (1, *shape), (0, *strides), conjugate)
        return Operand(source, (*shape, 1), (*strides, 0), conjugate)
    if transpose:
        shape = (*shape[:-2], shape[-1], shape[-2])
        strides = (*strides[:-2], strides[-1], strides[-2])
    return Operand(source, shape, strides, conjugate)


def _as_output(out: Any) -> Any:
    if not (isinstance(out, np.ndarray) or on_device(out)):
        raise TypeError(f"out must be a numpy or pyopencl array, not {type(out).__name__}")
    target = as_array(out, "out")
    if isinstance(target, np.ndarray):
        if _overlap.overlaps_itself(target):
            raise ValueError(f"out overlaps itself: shape {target.shape}, strides {target.strides}")
        if not target.flags.writeable:
            raise ValueError("out is read-only")
    return target


def _common_stack(a: Operand, b: Operand) -> Shape:
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(
            f"a of shape {a.source.shape} and b of shape {b.source.shape} do not fit: "
            f"a gives {a.shape[-1]} columns and b {b.shape[-2]} rows"
        )
    left, right = a.shape[:-2], b.shape[:-2]
    if left == right:
        return left
    left, right = (1,) * (len(right) - len(left)) + left, (1,) * (len(left) - len(right)) + right
    if any(x != y and 1 not in (x, y) for x, y in zip(left, right, strict=True)):
        raise ValueError(
            f"a of shape {a.source.shape} and b of shape {b.source.shape} "
            "have stacks that do not broadcast together"
        )
    return tuple(y if x == 1 else x for x, y in zip(left, right, strict=True))


def _broadcast(operand: Operand, shape: Shape) -> Operand:
    if operand.shape == shape:
        return operand
    added = len(shape) - len(operand.shape)
    own = zip(operand.shape, operand.strides, strict=True)
    strides = (0,) * added + tuple(0 if size == 1 else stride for size, stride in own)
    return Operand(operand.source, shape, strides, operand.conjugate)


def _like_result(source: Any, shape: Shape, kept: tuple[bool, bool], argument: str) -> Operand:
    """Broadcast to the result's shape, and add the axes that 1-D operands left out of it."""
    pairs = zip(reversed(source.shape), reversed(shape), strict=False)
    if len(source.shape) > len(shape) or any(own not in (1, size) for own, size in pairs):
        raise ValueError(
            f"{argument} of shape {source.shape} does not broadcast to the result's shape {shape}"
        )
    strides = _broadcast(Operand(source, source.shape, source.strides), shape).strides
    if not kept[1]:
        shape, strides = (*shape, 1), (*strides, 0)
    if not kept[0]:
        shape, strides = (*shape[:-1], 1, shape[-1]), (*strides[:-1], 0, strides[-1])
    return Operand(source, shape, strides)


def _factor(value: Any, types: Types, argument: str) -> Array:
    if type(value) in (int, float):
        return _factors.from_number(value, types, argument)
    values = as_array(value, argument)
    return _factors.from_array(values.get() if on_device(values) else values, types, argument)


def _alpha(values: Array, m: int, n: int, *, has_columns: bool) -> Array:
    if not values.ndim:
        return values
    if values.shape in ((1,), (1, 1)):
        return values.reshape(())
    if values.shape in ((n,), (1, n)):
        return values.reshape(n)
    if values.shape == (m, 1) or (values.shape == (m,) and not has_columns):
        return values.reshape(m, 1)
    raise ValueError(
        f"alpha has shape {values.shape}, but must be a scalar, one value per column {(n,)} "
        f"or one per row {(m, 1)}"
    )


def _check_combination(problem: Problem) -> None:
    if problem.beta.ndim:
        raise ValueError(f"beta must be a scalar, but has shape {problem.beta.shape}")
    result = problem.types.result
    if problem.activation and _dtypes.kind(result) != Kind.FLOAT:
        raise TypeError(f"activation needs a real float result, not {result}; pass a float dtype")
    if problem.mode == "reproducible":
        if problem.activation == "gelu":
            raise ValueError(
                'activation "gelu" is refused in mode "reproducible": its erf differs between '
                "machines"
            )
        if result.kind == "c" and (problem.alpha.imag.any() or problem.beta.imag):
            raise ValueError('alpha and beta must be real in mode "reproducible"')
