"""Hands a `Problem` to the C core."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._base import _options
from ..._base._dtypes import Array, DType
from ..._base._problem import Operand, Problem, Quantised
from ..._machine._native import address, ffi, lib, matrix_fields, pointer, run, sum_and_scale
from ._packing import Panels, QuantisedPanels
from ._settings import kernels, machine

if TYPE_CHECKING:
    from ..._base._plan import Plan

_ACTIVATIONS = (None, *_options.ACTIVATIONS)  # in the order of cg_activation
# Turns the planner's cycles into a time that a device's can be set against. It is low for a clock,
# since the planner counts no stalls, and threads often share a core.
_NOMINAL_HERTZ = 2.05e9


def _matrix(operand: Operand) -> Any:
    if isinstance(operand.source, Panels):
        return operand.source.record.matrix
    return matrix_fields(operand.source, operand.strides, operand.conjugate)


def _call(problem: Problem, result: Any, threads: int, report: int = 0) -> None:
    out, bias = problem.out or problem.result_operand(result), problem.bias
    alpha, beta = problem.alpha_operand(), problem.beta
    total, scale = sum_and_scale(problem.types)
    if beta.dtype.kind == "b":
        beta = beta.astype(np.int32)
        if not problem.alpha.ndim:
            alpha = alpha._replace(source=problem.alpha.astype(np.int32))
    axes = [
        (
            size,
            problem.a.strides[i],
            problem.b.strides[i],
            out.strides[i],
            bias.strides[i] if bias else 0,
            alpha.strides[i],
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
        "alpha": _matrix(alpha),
        "alpha_by_member": any(alpha.strides[:-2]),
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


def _explain(problem: Problem, threads: int) -> Any:
    report = ffi.new("cg_report *")
    # The planner takes the result's type and strides, and never touches its memory.
    _call(problem, np.empty(0, problem.types.result), threads, pointer(report))
    return report


def _plan(problem: Problem, threads: int) -> Plan:
    from ..._base._plan import Plan

    report = _explain(problem, threads)
    return Plan(
        backend="cpu",
        kernel=kernels(special=True)[report.kernel].name,
        path=ffi.string(report.path).decode(),
        body=ffi.string(report.body).decode(),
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


class Cpu(NamedTuple):
    """The `Backend` that uses at most so many threads."""

    threads: int

    def multiply(self, problem: Problem) -> Array:
        result: Array = (
            problem.out.source if problem.out else np.empty(problem.shape, problem.types.result)
        )
        _call(problem, result, self.threads)
        return result

    def plan(self, problem: Problem) -> Plan:
        return _plan(problem, self.threads)

    def pack(self, matrix: Operand, dtype: DType) -> Panels:
        return Panels(matrix.view(), dtype, matrix.conjugate)

    def pack_quantised(self, parts: Quantised) -> QuantisedPanels:
        return QuantisedPanels(parts)

    def seconds(self, problem: Problem, limit: float) -> float:
        report = _explain(problem, self.threads)
        return float(report.cycles / report.threads / _NOMINAL_HERTZ)


def products() -> int:
    """Count the products that the C core has run."""
    return int(lib.cg_products())
