"""Stores a right-hand operand in the layout that the CPU's kernels read fastest."""

from __future__ import annotations

import numpy as np

from ..._dtypes import Array, DType
from ..._native import address, lib, type_code
from ..._problem import PackedStorage
from ._settings import kernels, machine, padded_bytes

_PANEL_TYPES = ("float32", "float64", "complex64", "complex128")
_HUGE_PAGE = 2 << 20


class Panels(PackedStorage):
    """A matrix as `panels[j // width, p, j % width]`, with the panels spaced by the padding rule.

    Types that a kernel takes as they are get that kernel's width. The others get a width of 1, so
    their columns are contiguous, and can be widened as they are loaded.
    """

    on_device = False

    def __init__(self, matrix: Array, dtype: DType, conjugate: bool) -> None:
        k, n = matrix.shape
        self.shape, self.dtype, self.width = (k, n), dtype, 1
        if dtype.name in _PANEL_TYPES:
            kernel = kernels()[lib.cg_effective_tuning(machine(), type_code(dtype)).kernel - 1]
            self.width = min(kernel.nr, n) or 1
        whole, edge = divmod(n, self.width)
        count, spacing = whole + bool(edge), padded_bytes(k * self.width * dtype.itemsize)
        self.nbytes = count * spacing
        rows = _aligned_zeros(self.nbytes).view(dtype).reshape(count, spacing // dtype.itemsize)
        self.panels = rows[:, : k * self.width].reshape(count, k, self.width)
        self.for_shortcut = self.panels, n
        by_panel = matrix[:, : n - edge].reshape(k, whole, self.width).swapaxes(0, 1)
        with np.errstate(all="ignore"):
            self.panels[:whole] = by_panel
            self.panels[whole:, :, :edge] = matrix[:, n - edge :]
        if conjugate:
            np.conjugate(self.panels, out=self.panels)

    def to_numpy(self) -> Array:
        k, n = self.shape
        padded = self.panels.swapaxes(0, 1).reshape(k, len(self.panels) * self.width)
        return np.array(padded[:, :n], order="C")


def _aligned_zeros(nbytes: int) -> Array:
    """Start on a cache line, or on a huge page if that wastes only address space that is spare."""
    alignment = _HUGE_PAGE if nbytes >= 2 * _HUGE_PAGE else machine().l1.line
    memory = np.zeros(nbytes + alignment, np.uint8)
    start = -address(memory) % alignment
    return memory[start : start + nbytes]
