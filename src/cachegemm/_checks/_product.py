"""Checks gemm's arguments, once, and turns them into a `Problem`."""

from __future__ import annotations

import math
import sys

from .._base import _dtypes, _options
from .._base._dtypes import Kind, Types
from .._base._placement import on_device
from .._base._problem import Problem
from . import _factors
from ._call import Call
from ._foreign import as_array, as_output, with_dlpack_inputs
from ._operands import broadcast, common_stack, like_result, matrix


def build(call: Call, types: Types | None = None) -> Problem:
    """Check all but the options that choose a backend. `types` replaces gemm's type rules."""
    call = with_dlpack_inputs(call)
    a, b = as_array(call.a, "a"), as_array(call.b, "b")
    out = None if call.out is None else as_output(call.out)
    out_type = None if out is None else out.dtype
    types = types or _dtypes.resolve_for_call(a.dtype, b.dtype, out_type, call.dtype)
    left, right = matrix(a, call.trans_a, "a"), matrix(b, call.trans_b, "b")
    stack = common_stack(left, right)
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
        mode=_options.mode(call.mode),
    )
    _check_combination(problem)
    if out is None and call.beta:
        raise ValueError("beta is not zero, so out is needed: it holds the values that beta scales")
    return problem


def _check_combination(problem: Problem) -> None:
    result = problem.types.result
    if problem.activation and _dtypes.kind(result) != Kind.FLOAT:
        raise TypeError(f"activation needs a real float result, not {result}; pass a float dtype")
    if problem.mode == "reproducible":
        if problem.activation not in (None, "relu"):
            raise ValueError(
                f'activation "{problem.activation}" is refused in mode "reproducible": its last '
                "bits differ between machines"
            )
        factors = (x for x in (problem.alpha, problem.beta) if x.dtype.kind == "c")
        if any(on_device(x) or x.imag.any() for x in factors):
            raise ValueError('alpha and beta must be real in mode "reproducible"')
