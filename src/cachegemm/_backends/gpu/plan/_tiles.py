"""The table of product kernels: each one's tile, and what it needs of a device."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Literal

import numpy as np

from ...._base._dtypes import RUN, DType, Types
from ...._base._options import promises_bits
from ._coding import BRICK_DEPTH, PANEL_COLUMNS, Coding
from ._traits import KIB, Traits

CHUNK_BYTES = 16  # what one load or store moves
ROW_BYTES = 128  # of k, in one stage of a tensor-core kernel

_UNIT_REGISTERS = 1 << 16  # 32-bit registers of a compute unit, on NVIDIA's cards and AMD's alike
_DIRECT_GROUP_ITEMS = 64
_CLUSTERED_COLUMNS = 128  # wider tiles have no registers to spare, and too many sums to pass on
_DEEP = 6  # a ring with more stages lets a lone work-group keep up with memory
# As in kernels/tensor.cl, tma.cl and subtiles.cl.
_RING_ALIGNMENT, _FEED_BYTES, _LOADERS, _SUBTILE_SUMS = KIB, 256, 128, 16 * 32
_INVARIANT_LAYERS = 8  # of the `decode` tiles that mode "batch_invariant" takes
_SMALL_PART, _WIDEST_PART_BITS = 16 * 32, 256
_LOADED_SHARE = 0.66  # of its registers; with more, `decode` spills
_COUNT, _BYTE = np.dtype(np.int32), np.dtype(np.uint8)


@dataclass(frozen=True, eq=False)
class Tile:
    """A product kernel. `family` names its source files, and the sizes are its build options."""

    family: Literal["direct", "tiny", "thin", "decode", "tiled", "mma", "wgmma", "bulk"]
    rows: int
    columns: int
    depth: int  # terms in a step of k
    part: tuple[int, int]  # the rows and columns of one work-item; on tensor cores, of one warp
    registers: int  # the most that a work-item may use
    stages: int = 2  # steps held in local memory
    tf32: bool = False  # whether three TF32 products stand in for one of float32
    layers: int = 1  # of work-items that share each step of k
    cluster: tuple[int, int] = (1, 1)  # the work-groups that share the tile: down, and across
    for_layers: bool = False  # whether it is one of the few that serve a layer at every length
    widens: bool = False  # whether it makes halves of `b`'s integers as it reads them from a stage
    table: str = ""  # with `name`, the key of its speed in a `Fit`

    @cached_property
    def name(self) -> str:
        size = f"{self.rows}x{self.columns}x{self.depth}"
        marks = {"_split": self.tf32, "_widening": self.widens, "_deep": self.stages > _DEEP}
        return f"{self.family}_{size}" + "".join(x for x, applies in marks.items() if applies)

    @property
    def size(self) -> tuple[int, int]:
        return self.rows, self.columns

    @cached_property
    def on_tensor_cores(self) -> bool:
        return self.family in ("mma", "wgmma", "bulk")

    @cached_property
    def has_ptx(self) -> bool:
        """Whether it needs NVIDIA's instructions. `decode` does, but has no ring of stages."""
        return self.on_tensor_cores or self.family == "decode"

    @cached_property
    def uses_tma(self) -> bool:
        return self.family == "bulk"  # after the instruction, cp.async.bulk.tensor

    @cached_property
    def groups(self) -> int:
        return self.cluster[0] * self.cluster[1]

    @cached_property
    def items(self) -> int:
        """The work-items that share the tile, or one work-group's part of it."""
        parts = self.rows // self.part[0] * (self.columns // self.part[1]) // self.groups
        loaders = _LOADERS * (self.uses_tma)
        return (32 if self.has_ptx else 1) * self.layers * parts + loaders

    def sums_in_runs(self, mode: str) -> bool:
        """Tell whether it keeps the order of mode "reproducible", in which k can be cut."""
        is_plain = self.family in ("tiled", "direct")
        return mode == "reproducible" or (mode == "batch_invariant" and is_plain)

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
        if self.uses_tma:
            subtiles = (self.items - _LOADERS) // 32 * _SUBTILE_SUMS * sum_storage(types).itemsize
            return _RING_ALIGNMENT + ring + _FEED_BYTES + subtiles
        if self.on_tensor_cores:
            return _RING_ALIGNMENT + ring
        if self.family in ("thin", "decode"):
            pitch = self.rows * self.columns + (self.family == "thin")
            return self.layers * pitch * sum_storage(types).itemsize
        return ring + 4 * self.depth * CHUNK_BYTES if self.family == "tiled" else 0

    @lru_cache(maxsize=4096)  # noqa: B019 - the tiles last as long as the process
    def gathers_in_cluster(self, traits: Traits, types: Types) -> bool:
        """Tell whether it can add up the pieces of a split k itself, as in kernels/cluster.cl."""
        if not traits.clusters or self.family not in ("mma", "wgmma") or self.tf32:
            return False
        sums = self.rows * self.columns + self.items // 32 * _SUBTILE_SUMS
        fits = sums * sum_storage(types).itemsize <= self.stages * self.step_bytes(types)
        return fits and self.columns <= _CLUSTERED_COLUMNS

    @lru_cache(maxsize=4096)  # noqa: B019
    def occupancy(self, traits: Traits, types: Types) -> int:
        """Count the tiles that one compute unit works on at once; 0 if the kernel does not fit."""
        needed = self.local_bytes(types)
        allowed = traits.unit_local_bytes if self.has_ptx else traits.local_bytes
        if self.items > traits.group_items or needed > allowed:
            return 0
        if not traits.local_bytes:  # a CPU: one work-group to a core
            return self.group_items(traits)
        by_registers = _UNIT_REGISTERS // (self.items * self.registers)
        return min(by_registers, traits.unit_local_bytes // max(needed, 1))

    def bricks_at_once(self, coding: Coding | None) -> int:
        """Count those whose loads `decode` has registers for, beside its sums."""
        panels, blocks = self.part[1] // PANEL_COLUMNS, self.rows // 8
        stage = panels * (coding.lane_words if coding else 8) + 8 * blocks
        room = int(self.registers * _LOADED_SHARE) - 4 * panels * blocks
        return min(max(room // stage, 1), self.stages)

    def spills(self, coding: Coding) -> bool:
        """Tell whether a part of `decode` lacks so many registers that two small ones win."""
        rows, columns = self.part
        is_large = rows * columns > _SMALL_PART
        return is_large and bool(coding.group % 32 or columns * coding.bits > _WIDEST_PART_BITS)

    def operand_type(self, own: DType, types: Types) -> DType:
        """Return the type in which this kernel likes an operand of type `own`."""
        if self.family == "decode" or self.widens:
            return own
        if self.on_tensor_cores and ROW_BYTES // self.depth == 2:
            return types.a if is_half(types.a) else types.b
        if not (self.on_tensor_cores and ROW_BYTES // self.depth == 1):
            return sum_storage(types)
        # A true may be any byte but 0. That does no harm unless it is counted.
        return _BYTE if own.kind == "b" != types.sum.kind else own


@cache  # numpy takes microseconds to spell a name
def is_half(dtype: DType) -> bool:
    return dtype.name.endswith("float16")


@cache
def is_byte(dtype: DType) -> bool:
    return dtype.name.endswith("int8")


def _fit_one_half_type(a: DType, b: DType) -> bool:
    """Both half types hold every byte and bool."""
    wide = {x for x in (a, b) if x.itemsize > 1}
    return len(wide) == 1 and is_half(*wide)


def parts(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


def sum_storage(types: Types) -> DType:
    """Return the type that holds sums on the device, where true products are counted."""
    return _COUNT if types.sum.kind == "b" else types.sum


def _direct(columns: int) -> Tile:
    return Tile("direct", 4, columns, RUN, (4, columns), 128)


def _thin(size: tuple[int, int, int], chunk: int, layers: int) -> Tile:
    rows, columns, depth = size
    registers = 64 if rows == 1 and chunk == 4 else 128
    return Tile("thin", rows, columns, depth, (rows, chunk), registers, layers=layers)


# The portable kernels, by the type of the sum. Integers borrow those of the floats of their size.
_PORTABLE = {
    "float32": (
        _thin((1, 4, 4096), 4, 1024),
        _thin((1, 4, 1024), 4, 256),
        _thin((1, 8, 256), 4, 32),
        _thin((1, 32, 512), 4, 64),
        _thin((1, 128, 64), 4, 8),
        _thin((4, 16, 256), 4, 32),
        _thin((4, 32, 256), 4, 32),
        _thin((4, 128, 64), 4, 8),
        _thin((4, 512, 16), 4, 2),
        Tile("tiled", 256, 128, 8, (16, 8), 255),
        Tile("tiled", 128, 128, 8, (16, 8), 255),
        Tile("tiled", 128, 64, 8, (16, 8), 255),
        Tile("tiled", 64, 128, 8, (8, 8), 168),
        Tile("tiled", 64, 64, 16, (8, 4), 128),
        Tile("tiled", 32, 128, 16, (8, 4), 128),
        Tile("tiled", 16, 128, 16, (4, 4), 80),
        Tile("tiled", 64, 16, 32, (4, 4), 128),
        Tile("tiled", 32, 32, 16, (4, 4), 80),
        _direct(4),
    ),
    "float64": (
        _thin((1, 4, 256), 2, 32),
        _thin((1, 16, 256), 2, 32),
        _thin((4, 4, 512), 2, 128),
        _thin((4, 16, 256), 2, 32),
        _thin((4, 128, 32), 2, 4),
        Tile("tiled", 128, 128, 8, (8, 8), 255),
        Tile("tiled", 64, 64, 8, (8, 8), 255),
        Tile("tiled", 32, 32, 8, (4, 4), 128),
        Tile("tiled", 16, 64, 16, (4, 2), 80),
        Tile("tiled", 64, 16, 16, (4, 2), 80),
        _direct(4),
    ),
    "complex64": (
        _thin((1, 16, 256), 2, 32),
        _thin((4, 16, 128), 2, 32),
        _thin((1, 128, 32), 2, 4),
        Tile("tiled", 128, 64, 8, (8, 4), 255),
        Tile("tiled", 64, 64, 8, (4, 4), 128),
        Tile("tiled", 32, 32, 8, (4, 2), 128),
        _direct(4),
    ),
    "complex128": (
        _thin((1, 8, 256), 1, 32),
        _thin((1, 64, 32), 1, 4),
        Tile("tiled", 64, 64, 8, (4, 4), 255),
        Tile("tiled", 32, 32, 8, (2, 2), 128),
        _direct(2),
    ),
}


def _narrow(depth: int) -> tuple[Tile, ...]:
    return (
        Tile("bulk", 256, 256, depth, (16, 256), 168, stages=4, cluster=(2, 1), for_layers=True),
        Tile("bulk", 192, 352, depth, (16, 176), 128, stages=4, cluster=(1, 2)),
        Tile("bulk", 256, 208, depth, (16, 208), 168, stages=4, cluster=(2, 1)),
        Tile("bulk", 256, 192, depth, (16, 192), 168, stages=5, cluster=(2, 1)),
        Tile("bulk", 256, 160, depth, (16, 160), 168, stages=5, cluster=(2, 1)),
        Tile("bulk", 192, 256, depth, (16, 128), 128, stages=5, cluster=(1, 2)),
        Tile("bulk", 128, 256, depth, (16, 128), 168, stages=6, cluster=(1, 2)),
        Tile("bulk", 192, 192, depth, (16, 192), 128, stages=4),
        Tile("bulk", 64, 128, depth, (16, 128), 128, stages=4),
        Tile("wgmma", 128, 256, depth, (16, 256), 255, stages=4, for_layers=True),
        Tile("wgmma", 128, 192, depth, (16, 192), 255, stages=5, for_layers=True),
        Tile("wgmma", 128, 128, depth, (16, 128), 255, stages=6, for_layers=True),
        Tile("wgmma", 128, 96, depth, (16, 96), 128, stages=6, for_layers=True),
        Tile("wgmma", 128, 64, depth, (16, 64), 128, stages=4),
        Tile("wgmma", 64, 128, depth, (16, 128), 168, stages=4),
        Tile("wgmma", 64, 128, depth, (16, 128), 168, stages=9, for_layers=True),
        Tile("wgmma", 64, 64, depth, (16, 64), 128, stages=6),
        Tile("wgmma", 64, 64, depth, (16, 64), 128, stages=12, for_layers=True),
        Tile("wgmma", 64, 32, depth, (16, 32), 128, stages=6),
        Tile("wgmma", 64, 32, depth, (16, 32), 128, stages=12, for_layers=True),
        Tile("mma", 128, 128, depth, (64, 64), 255, stages=3),
        Tile("mma", 64, 128, depth, (32, 64), 128, stages=2),
        Tile("mma", 64, 64, depth, (32, 32), 128, stages=4),
        Tile("mma", 128, 32, depth, (32, 32), 128, stages=2),
        Tile("mma", 16, 64, depth, (16, 16), 128, stages=6),
    )


def _decode(size: tuple[int, int], across: int, layers: int, stages: int, registers: int) -> Tile:
    part = size[0], size[1] // across
    return Tile("decode", *size, layers * BRICK_DEPTH, part, registers, stages, layers=layers)


# The tensor-core kernels, by the operands' type.
_TENSOR = {
    "tensor decode": (
        _decode((8, 16), 1, 16, 2, 64),
        _decode((8, 16), 1, 8, 2, 64),
        _decode((16, 32), 1, 16, 2, 128),
        _decode((16, 32), 1, 8, 2, 128),
        _decode((16, 64), 1, 8, 1, 128),
        _decode((32, 32), 1, 8, 1, 128),
        _decode((32, 128), 4, 1, 1, 128),
    ),
    "tensor widening": (
        Tile("wgmma", 256, 128, 64, (256, 16), 255, stages=4, widens=True),
        Tile("wgmma", 128, 128, 64, (128, 16), 255, stages=6, widens=True),
        Tile("wgmma", 128, 64, 64, (128, 16), 255, stages=9, widens=True),
        Tile("wgmma", 64, 64, 64, (64, 16), 168, stages=6, widens=True),
        Tile("mma", 128, 128, 64, (128, 32), 255, stages=3, widens=True),
        Tile("mma", 16, 64, 64, (16, 16), 128, stages=6, widens=True),
    ),
    "tensor 8-bit": _narrow(128),
    "tensor 16-bit": _narrow(64),
    "tensor tf32": (
        Tile("bulk", 256, 128, 32, (16, 128), 168, stages=6, tf32=True, cluster=(2, 1)),
        Tile("wgmma", 128, 128, 32, (16, 128), 255, stages=6, tf32=True),
        Tile("mma", 128, 128, 32, (64, 32), 255, stages=3, tf32=True),
    ),
    "tensor float64": (
        Tile("mma", 64, 64, 16, (32, 32), 168, stages=4),
        Tile("mma", 32, 64, 16, (16, 32), 128, stages=4),
        Tile("mma", 32, 32, 16, (16, 16), 96, stages=4),
        Tile("mma", 16, 64, 16, (16, 16), 96, stages=4),
    ),
    "tensor complex128": (
        Tile("mma", 32, 32, 16, (16, 16), 168, stages=4),
        Tile("mma", 16, 16, 16, (8, 8), 96, stages=4),
    ),
}
_TABLES = {
    name: tuple(replace(x, table=name) for x in tiles)
    for name, tiles in (_PORTABLE | _TENSOR).items()
}


def _portable_tiles(types: Types) -> tuple[Tile, ...]:
    storage = sum_storage(types)
    return _TABLES[storage.name if storage.kind == "c" else f"float{8 * storage.itemsize}"]


def _tensor_tiles(
    traits: Traits, types: Types, mode: str, coding: Coding | None
) -> tuple[Tile, ...]:
    a, b, total = types.a, types.b, types.sum.name
    if traits.capability is None or traits.capability < (8, 0):
        return ()
    is_hopper = traits.capability == (9, 0)
    # PTX does not say in which order float64 is added. On Hopper that is tested to be the mode's.
    if mode == "reproducible" and not (is_hopper and types.sum.char in "dD"):
        return ()
    decoding: tuple[Tile, ...] = ()
    if total == "float32" and is_half(a) and (coding or is_byte(b)):
        decoding = tuple(x for x in _TABLES["tensor decode"] if not (coding and x.spills(coding)))
        if mode == "batch_invariant":  # one order of sums: in equal layers, or else in none
            decoding = tuple(x for x in decoding if coding and x.layers == _INVARIANT_LAYERS)
        if coding and not (mode == "fast" and a.name in coding.halves):
            return decoding  # the others would round the weights
        decoding += _TABLES["tensor widening"]
        kind = "16-bit"
    elif total == "bool" or (total == "int32" and a.itemsize == b.itemsize == 1):
        kind = "8-bit"
    elif total == "float32" and not coding and _fit_one_half_type(a, b):
        kind = "16-bit"
    elif traits.is_compute_card and (
        types.sum.char in "dD" or (total, mode) == ("float32", "fast")
    ):
        kind = "tf32" if total == "float32" else total
    else:
        return ()
    runs = {"decode": True, "mma": True, "wgmma": is_hopper, "bulk": is_hopper and traits.clusters}
    return tuple(x for x in decoding + _TABLES[f"tensor {kind}"] if runs[x.family])


def candidates(traits: Traits, types: Types, mode: str, coding: Coding | None = None) -> list[Tile]:
    """List the kernels that can compute such a product on this device.

    The last needs nothing, unless the mode keeps to the tensor cores.
    """
    tensor, portable = (
        [x for x in tiles if x.occupancy(traits, types)]
        for tiles in (_tensor_tiles(traits, types, mode, coding), _portable_tiles(types))
    )
    if mode == "batch_invariant" and tensor:  # all of these add a row's terms in the same way
        return tensor
    return tensor + [x for x in portable if x.layers == 1 or not promises_bits(mode)]
