"""Assembles the kernels' source for each variant."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from ..._base._dtypes import KINDS, DType, Types
from . import _job, _residues, _tiles
from ._routes import Reading
from ._tiles import ROW_BYTES, RUN, Tile
from ._traits import Traits

_BAND = 8  # tile rows that advance together; more of them share `b`, fewer share `a`
_FILES = {
    "direct": ("direct",),
    "tiled": ("tiled",),
    "thin": ("thin",),
    "mma": ("stages", "mma", "copies", "slabs", "halves", "tensor"),
    "wgmma": ("stages", "wgmma", "copies", "slabs", "halves", "tensor"),
    "bulk": ("stages", "wgmma", "bulk", "slabs", "halves", "tensor"),
}
_PTX_TYPES = {
    "int8": "s8",
    "uint8": "u8",
    "int32": "s32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
    "complex128": "f64",
}


class Laying(NamedTuple):
    """What the kernel `lay` does to each value: convert it, and then perhaps take it apart."""

    source: DType
    target: DType
    transposes: bool
    split: bool = False  # into two TF32 parts
    digits: int = 0  # into this many bytes
    residues: tuple[bool, bool] | None = None  # whether they are those of `b`, and of conjugates


class Source(NamedTuple):
    text: str
    registers: int | None = None
    large_local_bytes: int = 0  # of the LARGE_LOCAL_ARRAY in the kernel `product`


@cache
def _file(name: str) -> str:
    return resources.files(__package__).joinpath("kernels", f"{name}.cl").read_text()


def _listed(numbers: Iterable[int]) -> str:
    return ", ".join(str(int(x)) for x in numbers)


def _assemble(
    traits: Traits, total: DType, scale: DType, defines: dict[str, Any], *files: str
) -> str:
    common = {
        **{name.upper(): code for code, name in enumerate(KINDS)},
        **_job.CONSTANTS,
        "DEVICE_HAS_DOUBLE": int(traits.float64),
        "SUM_TYPE": total.name.upper(),
        "SCALE_TYPE": scale.name.upper(),
    }
    header = "".join(f"#define {name} {value}\n" for name, value in (common | defines).items())
    return header + "".join(map(_file, ("types", *files)))


def _tensor_defines(
    traits: Traits, tile: Tile, sum_type: DType, a: Reading, b: Reading
) -> dict[str, Any]:
    total, parts = _PTX_TYPES[sum_type.name], _tiles.parts(sum_type)
    inputs = ".".join("tf32" if tile.split else _PTX_TYPES[x.dtype.name] for x in (a, b))
    constraint = {"s32": "r", "f32": "f", "f64": "d"}[total]
    depth = 8 if total == "f64" else tile.depth * 32 // ROW_BYTES
    narrow = total == "f64" and traits.capability == (8, 0)
    shape = "m8n8k4" if narrow else f"m16n8k{depth}"
    count = tile.part[1] // 2
    # After the descriptors: add to the sums; for floats, two signs; for halves, two transpositions.
    flags = [1, 1, 1, int(not a.along_k), int(not b.along_k)][: {32: 1, 8: 3, 16: 5}[depth]]
    return {
        "PARTS": parts,
        "WARP_ROWS": tile.part[0] * parts,
        "WARP_COLUMNS": tile.part[1] * parts,
        "STAGES": tile.stages,
        "SPLIT": int(tile.split),
        "CLUSTER_DOWN": tile.cluster[0],
        "CLUSTER_ACROSS": tile.cluster[1],
        "REGISTERS": tile.registers,
        "SUM_NAME": f'"{total}"',
        "SUM_INPUT(x)": f'"{constraint}"(x)',
        "SUM_REGISTER(x)": f'"+{constraint}"(x)',
        "WORD_REGISTER(x)": '"d"(x)' if total == "f64" else '"r"(x)',
        "NARROW_MMA": int(narrow),
        "MMA": f'"mma.sync.aligned.{shape}.row.col.{total}.{inputs}.{total}"',
        "WGMMA": f'"wgmma.mma_async.sync.aligned.m64n{tile.part[1]}k{depth}.{total}.{inputs} '
        f"{{{', '.join(f'%{i}' for i in range(count))}}}, %{count}, %{count + 1}, "
        f'{_listed(flags)};"',
        "WGMMA_SUMS(x)": ", ".join(f"SUM_REGISTER(x[{i}])" for i in range(count)),
    }


def product_source(
    traits: Traits,
    tile: Tile,
    total: DType,
    scale: DType,
    reproducible: bool,
    readings: tuple[Reading, Reading],
    form: _job.Form | None,
    stores_elements: bool = False,
) -> Source:
    """Return the program with the kernels `product` and `gather`.

    Without a form, one build serves every epilogue. `stores_elements` asks the tiled kernel to suit
    a result whose rows do not start on a chunk, if its epilogue is short.
    """
    defines: dict[str, Any] = {
        "TILE_ROWS": tile.rows,
        "TILE_COLUMNS": tile.columns,
        "TILE_DEPTH": tile.depth,
        "ITEM_ROWS": tile.part[0],
        "ITEM_COLUMNS": tile.part[1],
        "LAYERS": tile.layers,
        "BAND": 1 if tile.family == "direct" else _BAND,
        "RUN": RUN,
        "LIMITS_REGISTERS": int(traits.capability is not None),
        "REPRODUCIBLE": int(reproducible),
    }
    if form is not None:
        defines["FIXED_FORM"] = _listed(form)
    heavy = form is None or reproducible or form.activation > _job.ACTIVATIONS["relu"]
    defines["UNROLLS_EPILOGUE"] = int(not heavy)
    defines["STORES_ELEMENTS"] = int(stores_elements and not heavy)
    if form is None or form.activation == _job.ACTIVATIONS["residue"]:
        defines |= _residues.defines()
    for side, reading in zip("AB", readings, strict=True):
        defines[f"{side}_TYPE"] = reading.dtype.name.upper()
        defines[f"{side}_ALONG_K"] = int(reading.along_k)
        defines[f"{side}_IN_CHUNKS"] = int(reading.in_chunks)
        defines[f"{side}_UNIT_BYTES"] = reading.unit_bytes
    files = ["job", "epilogue", *_FILES[tile.family]]
    if tile.on_tensor_cores:
        defines |= _tensor_defines(traits, tile, total, *readings)
    large = tile.local_bytes(Types(*[total] * 5)) if tile.on_tensor_cores else 0
    return Source(_assemble(traits, total, scale, defines, *files), tile.registers, large)


def _untiled(form: _job.Form) -> dict[str, Any]:
    sizes = dict.fromkeys(("TILE_ROWS", "TILE_COLUMNS", "TILE_DEPTH", "BAND"), 4)
    return {**sizes, "REPRODUCIBLE": 0, "FIXED_FORM": _listed(form)}


def strassen_source(traits: Traits, total: DType, form: _job.Form) -> Source:
    """Return the program with the kernels `spread` and `assemble`."""
    return Source(_assemble(traits, total, total, _untiled(form), "job", "epilogue", "strassen"))


def digits_source(
    traits: Traits, total: DType, scale: DType, form: _job.Form, diagonals: int
) -> Source:
    defines = _untiled(form) | {"DIAGONALS": diagonals}
    return Source(_assemble(traits, total, scale, defines, "job", "epilogue", "digits"))


def residues_source(traits: Traits, total: DType, source: DType, form: _job.Form) -> Source:
    """Return the program with the kernels `measure`, for this source, and `assemble`."""
    defines = _untiled(form) | _residues.defines() | {"SOURCE_TYPE": source.name.upper()}
    return Source(_assemble(traits, total, total, defines, "job", "epilogue", "residues"))


def verdict_source(traits: Traits) -> Source:
    return Source(_file("verdict"))


def lay_geometry(traits: Traits, dtype: DType, group_items: int) -> tuple[int, int]:
    """Return the side of the square that a work-group of `lay` copies, and its lines of items."""
    side = 64 if dtype.itemsize <= 4 else 32
    while side > group_items or 0 < traits.local_bytes < 2 * side * side * dtype.itemsize:
        side //= 2
    return side, min(4, side, 1 << (group_items // side).bit_length() - 1)


def lay_source(traits: Traits, laying: Laying, group_items: int) -> Source:
    source, target, transposes, split, digits, residues = laying
    side, lines = lay_geometry(traits, target, group_items)
    defines: dict[str, Any] = {
        "SOURCE_TYPE": source.name.upper(),
        "SOURCE_BYTES": source.itemsize,
        "SIDE": side,
        "LINES": lines,
        "TRANSPOSES": int(transposes and traits.local_bytes > 0),
        "SPLIT": int(split),
        "DIGITS": digits,
    }
    if residues:
        defines |= _residues.defines() | {"IS_B": int(residues[0]), "CONJUGATES": int(residues[1])}
    elif source == target and not split and not digits:
        defines["RAW"] = {1: "uchar", 2: "ushort", 4: "uint", 8: "uint2", 16: "uint4"}[
            source.itemsize
        ]
        target = np.dtype(np.int32)
    scale = np.dtype(np.int64) if target.name == "uint64" else target
    return Source(_assemble(traits, target, scale, defines, "lay"))
