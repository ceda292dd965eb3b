"""The record that says how a product would be computed."""

from __future__ import annotations

from dataclasses import dataclass, fields


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How `gemm` would compute a product. The fields are diagnostics, and may grow and change.

    A field that does not apply to the backend or the path is None.
    """

    __module__ = "cachegemm"

    backend: str  # "cpu", "opencl" or "cuda"
    kernel: str
    path: str  # the loops around the kernel
    body: str | None = None  # on the CPU, the kernel's own loop that takes the first call
    mode: str
    transposed: bool | None = None  # computed as (b.T @ a.T).T, which the other fields describe
    mr: int  # the tile of the result that one kernel call or work-group holds
    nr: int
    kc: int  # terms summed before a tile is updated, or staged at once on a device
    mc: int | None = None  # rows of `a` and columns of `b` per cache block
    nc: int | None = None
    pack_a: str | None = None  # how each operand reaches the kernel
    pack_b: str | None = None
    leading_dimension_a: int | None = None  # elements between packed or re-laid rows or panels
    leading_dimension_b: int | None = None
    k_splits: int = 1
    strassen_levels: int = 0
    threads: int | None = None
    device: str | None = None
    tiles: int | None = None  # work-groups in all
    waves: float | None = None  # tiles, over the number that the device runs at once
    utilisation: float | None = None  # the share of the device in use, over all waves

    def __str__(self) -> str:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        return "\n".join(f"{name:20} {value}" for name, value in values if value is not None)
