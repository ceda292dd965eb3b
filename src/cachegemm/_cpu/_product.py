"""Hands a `Problem` to the C core."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _options
from .._dtypes import Array
from .._problem import Operand, Problem
from ._core import address, ffi, lib, pointer, run, sum_and_scale, type_code
from ._packing import Panels
from ._settings import kernels, machine

if TYPE_CHECKING:
    from .._plan import Plan

_ACTIVATIONS = (None, *_options.ACTIVATIONS)  # in the order of cg_activation
_NOMINAL_HERTZ = 3e9  # turns the planner's cycles into a time that a device's can be set against


def _matrix(operand: Operand) -> tuple[Any, ...]:
    """Return the fields of a cg_matrix."""
    source, dtype = operand.source, operand.source.dtype
    if not isinstance(source, Panels):
        data, strides = ffi.cast("char *", address(source)), operand.strides
        return (
            data,
            strides[-2],
            strides[-1],
            type_code(dtype),
            not dtype.isnative,
            operand.conjugate,
        )
    data = ffi.cast("char *", address(source.panels))
    apart, row_bytes = source.panels.strides[0], source.width * dtype.itemsize
    if source.width == 1:
        return data, row_bytes, apart, type_code(dtype)
    width = source.width if source.shape[1] > source.width else 0
    return data, row_bytes, dtype.itemsize, type_code(dtype), False, False, width, 0, apart


def _call(problem: Problem, result: Any, threads: int, report: int = 0) -> None:
    out, bias = problem.out or problem.result_operand(result), problem.bias
    alpha, beta = problem.alpha, problem.beta
    total, scale = sum_and_scale(problem.types)
    if alpha.dtype.kind == "b":
        alpha, beta = alpha.astype(np.int32), beta.astype(np.int32)
    alpha_strides = ((0, 0), (0, alpha.itemsize), (alpha.itemsize, 0))[alpha.ndim]
    axes = [
        (
            size,
            problem.a.strides[i],
            problem.b.strides[i],
            out.strides[i],
            bias.strides[i] if bias else 0,
        )
        for i, size in enumerate(problem.stack)
    ]
    stack = ffi.new("cg_axis[]", axes) if axes else ffi.NULL
    fields = {
        "m": problem.m,
        "n": problem.n,
        "k": problem.k,
        "a": _matrix(problem.a),
        "b": _matrix(problem.b),
        "out": _matrix(out),
        "bias": _matrix(bias) if bias else (),
        "alpha": (ffi.cast("char *", address(alpha)), *alpha_strides, scale),
        "beta": ffi.cast("char *", address(beta)),
        "sum": total,
        "scale": scale,
        "activation": _ACTIVATIONS.index(problem.activation),
        "mode": _options.MODES.index(problem.mode),
        "threads": threads,
        "axes": len(axes),
        "stack": stack,
    }
    record = ffi.new("cg_problem *", fields)
    run(pointer(record), pointer(machine()), report)


def multiply(problem: Problem, threads: int) -> Array:
    """Compute the product. No input may overlap `out`."""
    result: Array = (
        problem.out.source if problem.out else np.empty(problem.shape, problem.types.result)
    )
    _call(problem, result, threads)
    return result


def _explain(problem: Problem, threads: int) -> Any:
    report = ffi.new("cg_report *")
    # The planner takes the result's type and strides, and never touches its memory.
    _call(problem, np.empty(0, problem.types.result), threads, pointer(report))
    return report


def plan(problem: Problem, threads: int) -> Plan:
    from .._plan import Plan

    report = _explain(problem, threads)
    return Plan(
        backend="cpu",
        kernel=kernels()[report.kernel].name,
        path=ffi.string(report.path).decode(),
        mode=problem.mode,
        transposed=report.transposed,
        mr=report.mr,
        nr=report.nr,
        kc=report.kc,
        mc=report.mc or None,
        nc=report.nc or None,
        pack_a=ffi.string(report.pack_a).decode(),
        pack_b=ffi.string(report.pack_b).decode(),
        leading_dimension_a=report.a_stride or None,
        leading_dimension_b=report.b_stride or None,
        k_splits=report.k_splits,
        strassen_levels=report.strassen_levels,
        threads=report.threads,
    )


def expected_seconds(problem: Problem, threads: int) -> float:
    report = _explain(problem, threads)
    return float(report.cycles / report.threads / _NOMINAL_HERTZ)


def products() -> int:
    """Count the products that the C core has run."""
    return int(lib.cg_products())
