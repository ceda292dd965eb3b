"""Finds host arrays that share memory with `out`, and replaces them with copies."""

from __future__ import annotations

import numpy as np

from .._base._dtypes import Array
from .._base._overlap import share
from .._base._problem import Operand, Problem


def _separate(operand: Operand, out: Array) -> Operand:
    if not (isinstance(operand.source, np.ndarray) and share(operand.source, out)):
        return operand
    distinct = tuple(slice(None) if stride else slice(1) for stride in operand.strides)
    copy = operand.view()[distinct].copy(order="K")
    strides = tuple(
        new if old else 0 for old, new in zip(operand.strides, copy.strides, strict=True)
    )
    return operand._replace(source=copy, strides=strides)


def without_aliases(problem: Problem) -> Problem:
    """Return the same product, with no host input that writing `out` would change."""
    if problem.out is None or not isinstance(problem.out.source, np.ndarray):
        return problem
    out = problem.out.source
    a, b = _separate(problem.a, out), _separate(problem.b, out)
    bias = problem.bias and _separate(problem.bias, out)
    alpha = problem.alpha
    if isinstance(alpha, np.ndarray) and alpha.ndim and share(alpha, out):
        alpha = alpha.copy()
    if a is problem.a and b is problem.b and bias is problem.bias and alpha is problem.alpha:
        return problem
    return problem._replace(a=a, b=b, bias=bias, alpha=alpha)
