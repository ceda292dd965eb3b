"""Assembles the kernels' source for each variant."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from importlib import resources
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...._base import _rounding
from ...._base._dtypes import RUN, TYPES, DType, Types
from ...._base._problem import DEVICE_METRICS
from ..plan import _tiles
from ..plan._coding import Coding
from ..plan._filter import Filter
from ..plan._routes import Reading
from ..plan._tiles import ROW_BYTES, Tile
from ..plan._traits import Traits
from . import _job, _moduli

Defines: TypeAlias = tuple[tuple[str, object], ...]  # macros and their values

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_BAND = 8  # tile rows that advance together; more of them share `b`, fewer share `a`
_FILES = {
    "direct": ("direct",),
    "tiled": ("tiled",),
    "thin": ("weights", "thin", "layers"),
    "decode": ("weights", "integers", "decode", "layers"),
    "mma": ("stages", "mma", "copies", "subtiles", "halves", "cluster", "tensor"),
    "wgmma": ("stages", "wgmma", "copies", "subtiles", "halves", "cluster", "tensor"),
    "bulk": ("stages", "wgmma", "tma", "subtiles", "halves", "tensor"),
    "complex": ("complex", "assemble"),
    "residues": ("residues", "assemble"),
}
_WORDS = {1: "uchar", 2: "ushort", 4: "uint", 8: "uint2", 16: "uint4"}  # by their bytes
_INT32 = np.dtype(np.int32)
_WIDENING = ("weights", "integers", "widening")  # these go after "stages"
_PTX_TYPES = {
    "bool": "u8",
    "int8": "s8",
    "uint8": "u8",
    "int32": "s32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
    "complex128": "f64",
}


class Packing(NamedTuple):
    """What the kernel `pack` does to each value: convert it, and then perhaps take it apart."""

    source: DType
    target: DType
    transposes: bool
    defines: Defines = ()  # that say into what


class Source(NamedTuple):
    text: str
    registers: int | None = None
    large_local_bytes: int = 0  # of the LARGE_LOCAL_ARRAY in the kernel `product`


@cache
def _file(name: str) -> str:
    return resources.files(__package__).joinpath("kernels", f"{name}.cl").read_text()


def _listed(numbers: Iterable[int]) -> str:
    return ", ".join(str(int(x)) for x in numbers)


def _registers(first: int, count: int) -> str:
    return "{" + ", ".join(f"%{first + i}" for i in range(count)) + "}"


def _assemble(
    traits: Traits, total: DType, scale: DType, defines: dict[str, Any], *files: str
) -> str:
    common = {
        **{name.upper(): code for code, name in enumerate(TYPES)},
        **_job.CONSTANTS,
        "DEVICE_HAS_DOUBLE": int(traits.float64),
        "SUM_TYPE": total.name.upper(),
        "SCALE_TYPE": scale.name.upper(),
    }
    header = "".join(f"#define {name} {value}\n" for name, value in (common | defines).items())
    return header + "".join(map(_file, ("types", *files)))


def _coding_defines(coding: Coding | None) -> dict[str, Any]:
    if coding is None:
        return {"B_BITS": 0}
    return {
        "B_BITS": coding.bits,
        "B_ZERO": coding.zero,
        "B_GROUP": coding.group,
        "B_SIDE_TYPE": coding.sides.name.upper(),
        "B_HAS_OFFSETS": int(coding.has_offsets),
    }


def _merit_defines(metric: str, dtype: DType, copies_points: bool) -> dict[str, Any]:
    return {
        **{name.upper(): code for code, name in enumerate(DEVICE_METRICS)},
        "METRIC": metric.upper(),
        "FILTER_TYPE": dtype.name.upper(),
        "COPIES_POINTS": int(copies_points),
    }


def _tensor_defines(
    traits: Traits, tile: Tile, sum_type: DType, a: Reading, b: Reading
) -> dict[str, Any]:
    total = "s32" if sum_type.kind == "b" else _PTX_TYPES[sum_type.name]
    parts = _tiles.parts(sum_type)
    multiplied = a, a if tile.widens else b
    inputs = ".".join("tf32" if tile.tf32 else _PTX_TYPES[x.dtype.name] for x in multiplied)
    constraint = {"s32": "r", "f32": "f", "f64": "d"}[total]
    depth = 8 if total == "f64" else tile.depth * 32 // ROW_BYTES
    narrow = total == "f64" and traits.capability == (8, 0)
    shape = "m8n8k4" if narrow else f"m16n8k{depth}"
    lines = tile.part[0] if tile.widens else tile.part[1]  # of the second operand of `wgmma`
    count = lines // 2
    # After the operands: add to the sums; for floats, two signs; for halves, two transpositions.
    flags = [1, 1, 1, int(not a.along_k), int(not b.along_k)][: {32: 1, 8: 3, 16: 5}[depth]]
    operands = f"%{count}, %{count + 1}, {_listed(flags)}"
    if tile.widens:  # `b` comes first, in four registers, and has no transposition
        operands = f"{_registers(count, 4)}, %{count + 4}, {_listed(flags[:-1])}"
    return {
        "PARTS": parts,
        "B_WIDENS": int(tile.widens),
        "WARP_ROWS": tile.part[0] * parts,
        "WARP_COLUMNS": tile.part[1] * parts,
        "STAGES": tile.stages,
        "TF32": int(tile.tf32),
        "CLUSTER_DOWN": tile.cluster[0],
        "CLUSTER_ACROSS": tile.cluster[1],
        "GATHERS_IN_CLUSTER": int(tile.gathers_in_cluster(traits, Types(*[sum_type] * 5))),
        "REGISTERS": tile.registers,
        "SUM_NAME": f'"{total}"',
        "SUM_INPUT(x)": f'"{constraint}"(x)',
        "SUM_REGISTER(x)": f'"+{constraint}"(x)',
        "WORD_REGISTER(x)": '"d"(x)' if total == "f64" else '"r"(x)',
        "NARROW_MMA": int(narrow),
        "MMA": f'"mma.sync.aligned.{shape}.row.col.{total}.{inputs}.{total}"',
        "WGMMA": f'"wgmma.mma_async.sync.aligned.m64n{lines}k{depth}.{total}.{inputs} '
        f'{_registers(0, count)}, {operands};"',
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
        defines |= dict(_moduli.DEFINES)
    for side, reading in zip("AB", readings, strict=True):
        defines[f"{side}_TYPE"] = reading.dtype.name.upper()
        defines[f"{side}_ALONG_K"] = int(reading.along_k)
        defines[f"{side}_IN_CHUNKS"] = int(reading.in_chunks)
        defines[f"{side}_UNIT_BYTES"] = reading.unit_bytes
    files = ["job", "epilogue", *_FILES[tile.family]]
    defines |= _coding_defines(readings[1].coding)
    if tile.on_tensor_cores:
        defines |= _tensor_defines(traits, tile, total, *readings)
        size, metric = _job.MAXIMA.get(form.activation if form else 0, (0, None))
        defines |= {"MAXIMA": size, "MEASURES": int(metric is not None)}
        if metric:
            defines |= _merit_defines(metric, readings[1].dtype, copies_points=False)
            files.insert(-1, "merits")
        if size:
            files.insert(-1, "maxima")
        if tile.widens:
            after = files.index("stages") + 1
            files[after:after] = _WIDENING
    elif tile.family == "decode":
        half = _PTX_TYPES[readings[0].dtype.name]
        defines["MMA"] = f'"mma.sync.aligned.m16n8k16.row.col.f32.{half}.{half}.f32"'
        defines["STAGES"] = tile.bricks_at_once(readings[1].coding)
    large = tile.local_bytes(Types(*[total] * 5)) if tile.has_ptx else 0
    return Source(_assemble(traits, total, scale, defines, *files), tile.registers, large)


def pass_source(
    traits: Traits, file: str, types: Types, form: _job.Form, defines: Defines = ()
) -> Source:
    """Return a scheme's program, which has a kernel that takes sums to the epilogue."""
    sizes = dict.fromkeys(("TILE_ROWS", "TILE_COLUMNS", "TILE_DEPTH", "BAND"), 4)
    own = {**sizes, "REPRODUCIBLE": 0, "FIXED_FORM": _listed(form), **dict(defines)}
    files = _FILES.get(file, (file,))
    return Source(_assemble(traits, types.sum, types.scale, own, "job", "epilogue", *files))


def expand_source(traits: Traits, coding: Coding, target: DType, gathers: bool) -> Source:
    total = _FLOAT32 if target.itemsize == 2 else target
    defines = {"TARGET_TYPE": target.name.upper(), "GATHERS": int(gathers)}
    defines |= _coding_defines(coding)
    files = ["weights", "expand"]
    if _tiles.is_half(target) and (traits.capability or (0, 0)) >= (8, 0):
        defines["A_TYPE"] = defines["TARGET_TYPE"]
        files.insert(1, "integers")
    return Source(_assemble(traits, total, total, defines, *files))


def quantise_source(traits: Traits, source: DType, coding: Coding) -> Source:
    peaks = ", ".join(f"{float(x)}f" for x in _rounding.PEAKS[coding.bits])
    defines = {"SOURCE_TYPE": source.name.upper(), "PEAKS": peaks} | _coding_defines(coding)
    return Source(_assemble(traits, _FLOAT32, _FLOAT32, defines, "weights", "quantise"))


def search_source(traits: Traits, chosen: Filter) -> Source:
    defines = {
        **_merit_defines(chosen.metric, chosen.dtype, chosen.copies_points),
        "QUERY_TYPE": chosen.queries.name.upper(),
        "POINT_TYPE": chosen.points.name.upper(),
        "DISTANCE_TYPE": chosen.distances.name.upper(),
        "POINTS_IN_CHUNKS": int(chosen.points_in_chunks),
        "MAXIMA": chosen.set_size,
        "ITEMS": chosen.items,
        "LOCAL_CANDIDATES": chosen.local_candidates,
    }
    files = "merits", "filter", "scores", "rerank"
    return Source(_assemble(traits, _FLOAT64, _FLOAT64, defines, *files))


def verdict_source(traits: Traits) -> Source:
    return Source(_file("verdict"))


def permute_source(traits: Traits, word: int, transposes: bool, side: int, lines: int) -> Source:
    sizes = {
        "SIDE": side,
        "LINES": lines,
        "MOST_AXES": _job.MOST_AXES,
        "FLAT_TURNS": _job.FLAT_TURNS,
    }
    defines = {"WORD": _WORDS[word], "TRANSPOSES": int(transposes), **sizes}
    return Source(_assemble(traits, _INT32, _INT32, defines, "permute"))


def pack_geometry(traits: Traits, itemsize: int, group_items: int) -> tuple[int, int]:
    """Return the side of the square that a work-group of `pack` copies, and its lines of items."""
    side = 64 if itemsize <= 4 else 32
    while side > group_items or 0 < traits.local_bytes < 2 * side * side * itemsize:
        side //= 2
    return side, min(4, side, 1 << (group_items // side).bit_length() - 1)


def pack_source(traits: Traits, packing: Packing, group_items: int) -> Source:
    source, target, transposes, parts = packing
    side, lines = pack_geometry(traits, target.itemsize, group_items)
    defines: dict[str, Any] = {
        "SOURCE_TYPE": source.name.upper(),
        "SOURCE_BYTES": source.itemsize,
        "SIDE": side,
        "LINES": lines,
        "TRANSPOSES": int(transposes and traits.local_bytes > 0),
        "TF32": 0,
        "DIGITS": 0,
        **dict(parts),
    }
    if source == target and not parts:
        defines["RAW"] = _WORDS[source.itemsize]
        target = _INT32
    elif _tiles.is_half(target):
        defines["HALF"], target = target.name.upper(), _FLOAT32
    elif target.itemsize == 1:
        defines["BYTE"], target = 1, _INT32
    scale = np.dtype(np.int64) if target.name == "uint64" else target
    return Source(_assemble(traits, target, scale, defines, "pack"))
