"""The table of product kernels: each one's tile, what it needs of a device, and its speed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ..._dtypes import DType, Types
from ._traits import KIB, Traits

CHUNK_BYTES = 16  # what one load or store moves
ROW_BYTES = 128  # of k, in one stage of a tensor-core kernel
RUN = 256  # terms in a run of mode "reproducible"

_UNIT_REGISTERS = 1 << 16  # 32-bit registers of a compute unit, on NVIDIA's cards and AMD's alike
_DIRECT_GROUP_ITEMS = 64
_COUNT = np.dtype(np.int32)


@dataclass(frozen=True, eq=False)
class Tile:
    """A product kernel. `family` names its source file, and the sizes are its build options."""

    family: Literal["direct", "tiled", "mma", "wgmma"]
    rows: int
    columns: int
    depth: int  # terms in a step of k
    part: tuple[int, int]  # the rows and columns of one work-item; on tensor cores, of one warp
    registers: int  # the most that a work-item may use
    speed: float  # on a full device, as a multiple of its float32 peak; measured on an H200
    stages: int = 2  # steps held in local memory
    split: bool = False  # whether three TF32 products stand in for one of float32

    @cached_property
    def name(self) -> str:
        size = f"{self.rows}x{self.columns}x{self.depth}"
        return f"{self.family}_{size}{'_split' if self.split else ''}"

    @property
    def on_tensor_cores(self) -> bool:
        return self.family in ("mma", "wgmma")

    @property
    def items(self) -> int:
        """The work-items that share the tile."""
        parts = self.rows // self.part[0] * (self.columns // self.part[1])
        return 32 * parts if self.on_tensor_cores else parts

    def group_items(self, traits: Traits) -> int:
        if self.family == "direct":
            return min(_DIRECT_GROUP_ITEMS, traits.group_items)
        return self.items

    def step_bytes(self, types: Types) -> int:
        """Count what one step of k reads of both operands."""
        if self.on_tensor_cores:
            return (self.rows + self.columns) * parts(types.sum) * ROW_BYTES
        return (self.rows + self.columns) * self.depth * sum_storage(types).itemsize

    def local_bytes(self, types: Types) -> int:
        ring = self.stages * self.step_bytes(types)
        if self.on_tensor_cores:
            sums = self.rows * (self.columns * parts(types.sum) + 8) * types.sum.itemsize
            return max(ring, sums) + KIB
        return ring + 4 * self.depth * CHUNK_BYTES if self.family == "tiled" else 0

    def occupancy(self, traits: Traits, types: Types) -> int:
        """Count the tiles that one compute unit works on at once; 0 if the kernel does not fit."""
        needed = self.local_bytes(types)
        allowed = traits.unit_local_bytes if self.on_tensor_cores else traits.local_bytes
        if self.items > traits.group_items or needed > allowed:
            return 0
        if not traits.local_bytes:  # a CPU: one work-group to a core
            return self.group_items(traits)
        by_registers = _UNIT_REGISTERS // (self.items * self.registers)
        return min(by_registers, traits.unit_local_bytes // max(needed, 1))

    def operand_type(self, own: DType, types: Types) -> DType:
        """Return the type in which this kernel likes an operand of type `own`."""
        narrow = self.on_tensor_cores and ROW_BYTES // self.depth < 4
        return own if narrow else sum_storage(types)


def parts(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


def sum_storage(types: Types) -> DType:
    """Return the type that holds sums on the device, where true products are counted."""
    return _COUNT if types.sum.kind == "b" else types.sum


def _direct(columns: int, speed: float) -> Tile:
    return Tile("direct", 4, columns, RUN, (4, columns), 128, speed)


# The portable kernels, by the type of the sum. Integers borrow those of the floats of their size.
_PORTABLE = {
    "float32": (
        Tile("tiled", 256, 128, 8, (16, 8), 255, 0.78),
        Tile("tiled", 128, 128, 8, (16, 8), 255, 0.755),
        Tile("tiled", 128, 64, 8, (16, 8), 255, 0.74),
        Tile("tiled", 64, 64, 16, (8, 4), 128, 0.645),
        Tile("tiled", 16, 128, 16, (4, 4), 80, 0.45),
        Tile("tiled", 64, 16, 32, (4, 4), 128, 0.39),
        Tile("tiled", 32, 32, 16, (4, 4), 80, 0.49),
        _direct(4, 0.09),
    ),
    "float64": (
        Tile("tiled", 128, 128, 8, (8, 8), 255, 0.38),
        Tile("tiled", 64, 64, 8, (8, 8), 255, 0.37),
        Tile("tiled", 32, 32, 8, (4, 4), 128, 0.25),
        Tile("tiled", 16, 64, 16, (4, 2), 80, 0.20),
        Tile("tiled", 64, 16, 16, (4, 2), 80, 0.16),
        _direct(4, 0.09),
    ),
    "complex64": (
        Tile("tiled", 128, 64, 8, (8, 4), 255, 0.185),
        Tile("tiled", 32, 32, 8, (4, 2), 128, 0.15),
        _direct(4, 0.02),
    ),
    "complex128": (
        Tile("tiled", 64, 64, 8, (4, 4), 255, 0.085),
        Tile("tiled", 32, 32, 8, (2, 2), 128, 0.07),
        _direct(2, 0.01),
    ),
}


def _narrow(depth: int, scale: float) -> tuple[Tile, ...]:
    return (
        Tile("wgmma", 128, 256, depth, (16, 256), 255, 11.9 * scale, stages=4),
        Tile("wgmma", 128, 192, depth, (16, 192), 255, 11.3 * scale, stages=5),
        Tile("wgmma", 128, 128, depth, (16, 128), 255, 11.1 * scale, stages=6),
        Tile("wgmma", 64, 64, depth, (16, 64), 128, 5.4 * scale, stages=6),
        Tile("mma", 128, 128, depth, (64, 64), 255, 6.7 * scale, stages=3),
        Tile("mma", 64, 64, depth, (32, 32), 128, 4.9 * scale, stages=4),
    )


# The tensor-core kernels, by the operands' size in bytes.
_TENSOR = {
    1: _narrow(128, 2.0),
    2: _narrow(64, 1.0),
    4: (
        Tile("wgmma", 128, 128, 32, (16, 128), 255, 2.1, stages=6, split=True),
        Tile("mma", 128, 128, 32, (64, 32), 255, 1.1, stages=3, split=True),
    ),
    8: (Tile("mma", 64, 64, 16, (32, 32), 168, 0.93, stages=4),),
    16: (Tile("mma", 32, 32, 16, (16, 16), 168, 0.23, stages=4),),
}


def _portable_tiles(types: Types) -> tuple[Tile, ...]:
    storage = sum_storage(types)
    return _PORTABLE[storage.name if storage.kind == "c" else f"float{8 * storage.itemsize}"]


def _tensor_tiles(traits: Traits, types: Types, mode: str) -> tuple[Tile, ...]:
    a, b, total = types.a, types.b, types.sum.name
    if traits.capability is None or traits.capability < (8, 0) or mode == "reproducible":
        return ()
    if total == "int32" and a.name.endswith("int8") and b.name.endswith("int8"):
        size = 1
    elif total == "float32" and a == b and a.name.endswith("float16"):
        size = 2
    elif traits.is_compute_card and (
        types.sum.char in "dD" or (total, mode) == ("float32", "fast")
    ):
        size = types.sum.itemsize
    else:
        return ()
    return tuple(x for x in _TENSOR[size] if x.family == "mma" or traits.capability == (9, 0))


def candidates(traits: Traits, types: Types, mode: str) -> list[Tile]:
    """List the kernels that can compute such a product on this device. The last needs nothing."""
    tiles = _tensor_tiles(traits, types, mode) + _portable_tiles(types)
    return [tile for tile in tiles if tile.occupancy(traits, types)]
