"""Prepares a `Contraction` for the C core, as a product of scattered matrices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._backends.cpu import machine
from ..._base import _options
from ..._base._dtypes import Array
from ..._base._problem import Axis, Contraction
from ..._machine._native import address, ffi, lib, pointer, run_on, sum_and_scale, type_code
from ._arrangement import OUT, A, Arrangement, B, arrangements, merged


class _Record:
    """A cg_problem without data, which runs on any arrays of the same shapes, strides and types."""

    def __init__(
        self, contraction: Contraction, axes: Arrangement, threads: int, adds: bool
    ) -> None:
        self._contraction = contraction
        self._kept: list[Any] = []  # what the record points to
        total, scale = sum_and_scale(contraction.types)
        self._factors = np.array(
            [1, adds], contraction.types.scale if scale != lib.CG_I32 else "i4"
        )
        one = ffi.cast("char *", address(self._factors))
        fields = {
            "m": math.prod(axis.size for axis in axes.m),
            "n": math.prod(axis.size for axis in axes.n),
            "k": math.prod(axis.size for axis in axes.k),
            "a": self._matrix(A, axes.m, axes.k),
            "b": self._matrix(B, axes.k, axes.n),
            "out": self._matrix(OUT, axes.m, axes.n),
            "alpha": {"data": one, "type": scale},
            "beta": one + self._factors.itemsize,
            "sum": total,
            "scale": scale,
            "mode": _options.MODES.index(contraction.mode),
            "threads": threads,
            "axes": len(axes.stack),
            "stack": self._new("cg_axis[]", [(*axis, 0) for axis in axes.stack]),
        }
        self._record = ffi.new("cg_problem *", fields)
        self.address = pointer(self._record)

    def _new(self, kind: str, items: list[Any]) -> Any:
        self._kept.append(ffi.new(kind, items))
        return self._kept[-1]

    def _matrix(self, tensor: int, rows: Sequence[Axis], columns: Sequence[Axis]) -> dict[str, Any]:
        dtype = self._contraction.dtypes[tensor - 1]
        fields: dict[str, Any] = {"type": type_code(dtype), "swapped": not dtype.isnative}
        sides = {"row": merged(rows, [tensor]), "col": merged(columns, [tensor])}
        for side, axes in sides.items():
            strides = [axis[tensor] for axis in axes if axis[tensor]]
            fields[f"{side}_stride"] = min(strides, key=abs, default=0)
            if max(map(len, sides.values())) > 1:
                extents = [(axis.size, axis[tensor]) for axis in axes]
                fields[f"{side}_axes"] = self._new("cg_extent[]", [*extents, (0, 0)])
        return fields

    def cycles(self) -> float:
        return float(lib.cg_estimate_cycles(self._record, machine()))


def prepare(
    contraction: Contraction, threads: int, adds: bool
) -> Callable[[Array, Array, Array], None]:
    """Return what takes a, b and out, in the arrangement that the planner expects to be fastest.

    0 threads stands for the default. With `adds`, the product is added to what out holds.
    """
    ways = [_Record(contraction, axes, threads, adds) for axes in arrangements(contraction)]
    best = min(ways, key=_Record.cycles)
    multiply = partial(run_on, best.address)
    vars(multiply)["keeps_alive"] = best
    return multiply
