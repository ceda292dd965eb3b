"""Checks gemm's arguments, once, and turns them into a `Problem`."""

from __future__ import annotations

import math
import sys

from .._base import _dtypes, _options
from .._base._compiled import lib
from .._base._dtypes import Types, type_code
from .._base._problem import Activation, Mode, Problem
from . import _factors, _faults
from ._call import Call
from ._foreign import as_array, as_output, unconjugated, with_dlpack_inputs
from ._operands import broadcast, common_stack, like_result, matrix


def build(call: Call, types: Types | None = None, *, lazy_bias: bool = False) -> Problem:
    """Check all but the options that choose a backend. `types` replaces gemm's type rules.

    With `lazy_bias`, the bias only stands in for one whose values are yet to be computed.
    """
    call = with_dlpack_inputs(call)
    (a, flips_a), (b, flips_b) = unconjugated(call.a), unconjugated(call.b)
    a, b = as_array(a, "a"), as_array(b, "b")
    out = None if call.out is None else as_output(call.out)
    out_type = None if out is None else out.dtype
    is_default = types is None and out is None and call.dtype is None
    types = types or _dtypes.resolve_for_call(a.dtype, b.dtype, out_type, call.dtype)
    left, right = matrix(a, call.trans_a, "a", flips_a), matrix(b, call.trans_b, "b", flips_b)
    stack = common_stack(left, right)
    if is_default and types.result.itemsize > types.a.itemsize == types.b.itemsize == 1:
        types = _types_for_bytes(call, types, left.shape[-1], lazy_bias)
    mode = _options.mode(call.mode)
    if is_default and types.sum != types.scale and mode != "reproducible":
        # No integer type holds both uint64 and a signed one, so their sums would wrap unasked.
        types = _dtypes.resolve_like_numpy(types.a.char, types.b.char)
    m, n = left.shape[-2], right.shape[-1]
    kept = (len(a.shape) > 1, len(b.shape) > 1)
    shape = stack + (m,) * kept[0] + (n,) * kept[1]
    if out is not None and out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    if out is None and math.prod(filter(None, shape)) * types.result.itemsize > sys.maxsize:
        raise ValueError(f"the result would have shape {shape}, which is too large for any array")
    bias = None if call.bias is None else _factors.bias(call.bias, types)
    problem = Problem(
        a=broadcast(left, stack + left.shape[-2:]),
        b=broadcast(right, stack + right.shape[-2:]),
        out=None if out is None else like_result(out, shape, kept, "out"),
        bias=None if bias is None else like_result(bias, shape, kept, "bias"),
        shape=shape,
        types=types,
        alpha=_factors.alpha(call.alpha, types, m, n, shape, kept),
        beta=_factors.beta(call.beta, types),
        activation=_options.activation(call.activation),
        mode=mode,
    )
    if problem.activation:
        _check_activation(problem.activation, problem.mode, types)
    if out is None and call.beta:
        raise ValueError("beta is not zero, so out is needed: it holds the values that beta scales")
    return problem


def _types_for_bytes(call: Call, types: Types, k: int, lazy_bias: bool) -> Types:
    """Choose a result that holds whatever inputs of 8 bits can add up to in this call."""
    # An alpha below 1 counts as 1, so that switching a term off does not change the type.
    alpha = max(_factors.magnitude(call.alpha, "alpha"), 1)
    bias = 0 if call.bias is None else _factors.magnitude(call.bias, "bias", is_known=not lazy_bias)
    result = _dtypes.default_result(types.a, types.b, k, alpha, bias)
    return _dtypes.resolve(types.a, types.b, result)


def _check_activation(activation: Activation, mode: Mode, types: Types) -> None:
    codes = 1 + _options.ACTIVATIONS.index(activation), _options.MODES.index(mode)
    fault = lib.cg_check_activation(*codes, type_code(types.result))
    _faults.check(fault, "activation", activation, types)
