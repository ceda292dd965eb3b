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
# As in kernels/tensor.cl, bulk.cl and slabs.cl.
_RING_ALIGNMENT, _FEED_BYTES, _LOADERS, _SLAB_SUMS = KIB, 512, 128, 16 * 32
_COUNT = np.dtype(np.int32)


@dataclass(frozen=True, eq=False)
class Tile:
    """A product kernel. `family` names its source files, and the sizes are its build options."""

    family: Literal["direct", "thin", "tiled", "mma", "wgmma", "bulk"]
    rows: int
    columns: int
    depth: int  # terms in a step of k
    part: tuple[int, int]  # the rows and columns of one work-item; on tensor cores, of one warp
    registers: int  # the most that a work-item may use
    speed: float  # of its arithmetic, as a multiple of the float32 peak; fitted as _cost.py says
    stages: int = 2  # steps held in local memory
    split: bool = False  # whether three TF32 products stand in for one of float32
    layers: int = 1  # of work-items that share each step of k
    cluster: tuple[int, int] = (1, 1)  # the work-groups that share the tile: down, and across

    @cached_property
    def name(self) -> str:
        size = f"{self.rows}x{self.columns}x{self.depth}"
        return f"{self.family}_{size}{'_split' if self.split else ''}"

    @property
    def size(self) -> tuple[int, int]:
        return self.rows, self.columns

    @cached_property
    def on_tensor_cores(self) -> bool:
        return self.family in ("mma", "wgmma", "bulk")

    @cached_property
    def groups(self) -> int:
        return self.cluster[0] * self.cluster[1]

    @cached_property
    def items(self) -> int:
        """The work-items that share the tile, or one work-group's part of it."""
        parts = self.rows // self.part[0] * (self.columns // self.part[1]) // self.groups
        loaders = _LOADERS * (self.family == "bulk")
        return (32 if self.on_tensor_cores else self.layers) * parts + loaders

    def group_items(self, traits: Traits) -> int:
        if self.family == "direct":
            return min(_DIRECT_GROUP_ITEMS, traits.group_items)
        return self.items

    def step_bytes(self, types: Types) -> int:
        """Count what one step of k reads of both operands."""
        if self.on_tensor_cores:
            grain = min(self.depth, 64)  # a stage has room for whole squares
            own = self.rows // self.cluster[0], self.columns // self.cluster[1]
            lines = (-(-x * parts(types.sum) // grain) * grain for x in own)
            return sum(lines) * ROW_BYTES
        return (self.rows + self.columns) * self.depth * sum_storage(types).itemsize

    def local_bytes(self, types: Types) -> int:
        ring = self.stages * self.step_bytes(types)
        if self.family == "bulk":
            slabs = (self.items - _LOADERS) // 32 * _SLAB_SUMS * types.sum.itemsize
            return _RING_ALIGNMENT + ring + _FEED_BYTES + slabs
        if self.on_tensor_cores:
            return _RING_ALIGNMENT + ring
        if self.family == "thin":
            return self.layers * (self.rows * self.columns + 1) * sum_storage(types).itemsize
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


def _thin(size: tuple[int, int, int], chunk: int, layers: int, speed: float) -> Tile:
    rows, columns, depth = size
    registers = 64 if rows == 1 and chunk == 4 else 128
    return Tile("thin", rows, columns, depth, (rows, chunk), registers, speed, layers=layers)


# The portable kernels, by the type of the sum. Integers borrow those of the floats of their size.
_PORTABLE = {
    "float32": (
        _thin((1, 4, 1024), 4, 256, 0.076),
        _thin((1, 32, 512), 4, 64, 0.119),
        _thin((1, 128, 64), 4, 8, 0.111),
        _thin((4, 32, 256), 4, 32, 0.166),
        _thin((4, 128, 64), 4, 8, 0.225),
        _thin((4, 512, 16), 4, 2, 0.176),
        Tile("tiled", 256, 128, 8, (16, 8), 255, 0.874),
        Tile("tiled", 128, 128, 8, (16, 8), 255, 0.789),
        Tile("tiled", 128, 64, 8, (16, 8), 255, 0.835),
        Tile("tiled", 64, 128, 8, (8, 8), 168, 0.775),
        Tile("tiled", 64, 64, 16, (8, 4), 128, 0.674),
        Tile("tiled", 32, 128, 16, (8, 4), 128, 0.645),
        Tile("tiled", 16, 128, 16, (4, 4), 80, 0.488),
        Tile("tiled", 64, 16, 32, (4, 4), 128, 0.418),
        Tile("tiled", 32, 32, 16, (4, 4), 80, 0.524),
        _direct(4, 0.095),
    ),
    "float64": (
        _thin((1, 16, 256), 2, 32, 0.036),
        _thin((4, 4, 512), 2, 128, 0.053),
        _thin((4, 16, 256), 2, 32, 0.067),
        _thin((4, 128, 32), 2, 4, 0.068),
        Tile("tiled", 128, 128, 8, (8, 8), 255, 0.412),
        Tile("tiled", 64, 64, 8, (8, 8), 255, 0.376),
        Tile("tiled", 32, 32, 8, (4, 4), 128, 0.252),
        Tile("tiled", 16, 64, 16, (4, 2), 80, 0.211),
        Tile("tiled", 64, 16, 16, (4, 2), 80, 0.214),
        _direct(4, 0.045),
    ),
    "complex64": (
        _thin((1, 16, 256), 2, 32, 0.035),
        _thin((4, 16, 128), 2, 32, 0.053),
        _thin((1, 128, 32), 2, 4, 0.042),
        Tile("tiled", 128, 64, 8, (8, 4), 255, 0.197),
        Tile("tiled", 64, 64, 8, (4, 4), 128, 0.187),
        Tile("tiled", 32, 32, 8, (4, 2), 128, 0.161),
        _direct(4, 0.021),
    ),
    "complex128": (
        _thin((1, 8, 256), 1, 32, 0.015),
        _thin((1, 64, 32), 1, 4, 0.015),
        Tile("tiled", 64, 64, 8, (4, 4), 255, 0.085),
        Tile("tiled", 32, 32, 8, (2, 2), 128, 0.076),
        _direct(2, 0.0099),
    ),
}


def _narrow(depth: int, scale: float) -> tuple[Tile, ...]:
    return (
        Tile("bulk", 256, 256, depth, (16, 256), 168, 13 * scale, stages=4, cluster=(2, 1)),
        Tile("bulk", 192, 352, depth, (16, 176), 128, 12 * scale, stages=4, cluster=(1, 2)),
        Tile("bulk", 256, 208, depth, (16, 208), 168, 12.2 * scale, stages=4, cluster=(2, 1)),
        Tile("bulk", 256, 192, depth, (16, 192), 168, 12.1 * scale, stages=5, cluster=(2, 1)),
        Tile("bulk", 256, 160, depth, (16, 160), 168, 11.4 * scale, stages=5, cluster=(2, 1)),
        Tile("bulk", 128, 256, depth, (16, 128), 168, 11.2 * scale, stages=6, cluster=(1, 2)),
        Tile("wgmma", 128, 256, depth, (16, 256), 255, 13.4 * scale, stages=4),
        Tile("wgmma", 128, 192, depth, (16, 192), 255, 12.8 * scale, stages=5),
        Tile("wgmma", 128, 128, depth, (16, 128), 255, 11.4 * scale, stages=6),
        Tile("wgmma", 128, 96, depth, (16, 96), 128, 9.76 * scale, stages=6),
        Tile("wgmma", 128, 64, depth, (16, 64), 128, 7.23 * scale, stages=4),
        Tile("wgmma", 64, 128, depth, (16, 128), 168, 7.69 * scale, stages=4),
        Tile("wgmma", 64, 64, depth, (16, 64), 128, 6.92 * scale, stages=6),
        Tile("wgmma", 64, 32, depth, (16, 32), 128, 3.89 * scale, stages=6),
        Tile("mma", 128, 128, depth, (64, 64), 255, 6.87 * scale, stages=3),
        Tile("mma", 64, 64, depth, (32, 32), 128, 4.49 * scale, stages=4),
        Tile("mma", 128, 32, depth, (32, 32), 128, 3.39 * scale, stages=2),
        Tile("mma", 16, 64, depth, (16, 16), 128, 1.81 * scale, stages=6),
    )


# The tensor-core kernels, by the operands' size in bytes.
_TENSOR = {
    1: _narrow(128, 2.0),
    2: _narrow(64, 1.0),
    4: (
        Tile("bulk", 256, 128, 32, (16, 128), 168, 2.1, stages=6, split=True, cluster=(2, 1)),
        Tile("wgmma", 128, 128, 32, (16, 128), 255, 2.1, stages=6, split=True),
        Tile("mma", 128, 128, 32, (64, 32), 255, 1.1, stages=3, split=True),
    ),
    8: (
        Tile("mma", 64, 64, 16, (32, 32), 168, 0.89, stages=4),
        Tile("mma", 32, 64, 16, (16, 32), 128, 0.697, stages=4),
        Tile("mma", 32, 32, 16, (16, 16), 96, 0.643, stages=4),
        Tile("mma", 16, 64, 16, (16, 16), 96, 0.576, stages=4),
    ),
    16: (
        Tile("mma", 32, 32, 16, (16, 16), 168, 0.213, stages=4),
        Tile("mma", 16, 16, 16, (8, 8), 96, 0.164, stages=4),
    ),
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
    is_hopper = traits.capability == (9, 0)
    runs = {"mma": True, "wgmma": is_hopper, "bulk": is_hopper and traits.clusters}
    return tuple(x for x in _TENSOR[size] if runs[x.family])


def candidates(traits: Traits, types: Types, mode: str) -> list[Tile]:
    """List the kernels that can compute such a product on this device. The last needs nothing."""
    tiles = _tensor_tiles(traits, types, mode) + _portable_tiles(types)
    if mode == "reproducible":  # whose order of sums has no layers
        tiles = tuple(x for x in tiles if x.layers == 1)
    return [tile for tile in tiles if tile.occupancy(traits, types)]
