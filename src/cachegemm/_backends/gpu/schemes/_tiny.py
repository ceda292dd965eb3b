"""Multiplies long stacks of tiny matrices, many to a work-group. See kernels/tiny.cl.

A tall, narrow matrix times a tiny one is such a stack too, of slices of a few rows.
"""

from __future__ import annotations

import math
from functools import lru_cache

from ...._base._dtypes import Types
from ...._base._options import promises_bits
from ..codegen import _job, _programs
from ..plan import _choice, _cost, _routes, _views
from ..plan._choice import Task
from ..plan._schedule import Extent, Schedule, divide_up, round_up
from ..plan._tiles import Tile, parts, sum_storage
from ..plan._traits import KIB, Traits
from ..plan._views import View, transposed
from ..runtime._engine import Sized
from . import _launch
from ._launch import Block, Launcher, Recipe
from ._scheme import Choice, Filling, Request, Scheme

_ITEMS = 256
_STAGED_BYTES = 36 * KIB  # several work-groups then share a unit, and load while others sum
_MOST_TERMS = 64
_SLICE_ROWS, _MOST_SLICE_COLUMNS = (4, 2, 1), 32
_BANKS = 32  # of local memory, each of which moves four bytes in a cycle
_LANES_PER_BANK = 4  # float32 FMAs that a unit starts in that cycle
_LEAST_GAIN_SECONDS = 2e-6  # since each shape of member needs a build of its own
_LOCAL_LOSS = 1.6  # for the arithmetic on indices, and the barriers


def _pitch(tile: Tile, is_tall: bool) -> int:
    """Space members so that a warp's reads, of as many as it has, fall on different banks."""
    lines = tile.rows if is_tall else tile.rows + tile.columns  # slices share their `b`
    size = max(lines * tile.depth, tile.rows * tile.columns)
    apart = max(_BANKS // tile.layers, 1)
    return round_up(size - apart, 2 * apart) + apart


def _blocks(m: int, n: int, side: int) -> tuple[int, int]:
    return divide_up(m, side), divide_up(n, side)


@lru_cache(maxsize=256)
def _tile(traits: Traits, types: Types, m: int, n: int, k: int, is_tall: bool) -> Tile | None:
    """Describe a member or a slice as a tile. A work-group takes `layers` of them."""
    size, widest = sum_storage(types).itemsize, 4 // parts(types.sum)
    room = min(_STAGED_BYTES, traits.local_bytes)
    for members in (_ITEMS >> shift for shift in range(7)):
        for side in range(1, widest + 1):
            down, across = _blocks(m, n, side)
            part = divide_up(m, down), divide_up(n, across)
            tile = Tile("tiny", m, n, k, part, 0, layers=members)
            staged = members * _pitch(tile, is_tall) + is_tall * k * n
            if members * down * across <= _ITEMS and staged * size <= room:
                return tile
    return None


def _groups(tile: Tile, is_tall: bool, members: int, m: int) -> int:
    if is_tall:
        return members * divide_up(m, tile.layers * tile.rows)
    return divide_up(members, tile.layers)


def _tiles(traits: Traits, types: Types, block: Extent) -> list[Tile]:
    """List the tile for whole members, or else those for slices, if there is enough to do."""
    members, m, n, k = block
    whole = _tile(traits, types, m, n, k, False) if members >= traits.units else None
    if whole and members >= traits.units * whole.layers:
        return [whole]
    if m <= max(_SLICE_ROWS) or n > _MOST_SLICE_COLUMNS or members * m < traits.units * _ITEMS:
        return []
    return [tile for rows in _SLICE_ROWS if (tile := _tile(traits, types, rows, n, k, True))]


def _is_dense(x: View) -> bool:
    (members, rows, columns), (member, row, column) = x.shape, x.strides
    is_member_dense = (row == columns or rows == 1) and (column == 1 or columns == 1)
    return is_member_dense and (member == rows * columns or members == 1)


def _moves_in_pairs(types: Types, x: View, is_tall: bool) -> bool:
    """Tell whether each work-group's share is whole pairs; if tall, for any count of rows."""
    is_half = x.dtype.itemsize == 2 and x.dtype.kind not in "iu" and types.sum.char == "f"
    return is_half and x.offset % 2 == math.prod(x.shape[2 * is_tall :]) % 2 == 0


def _seconds(traits: Traits, types: Types, tile: Tile, block: Extent) -> float:
    areas = _choice.areas(block)
    moved = sum(area * dtype.itemsize for area, dtype in zip(areas, types, strict=False))
    blocks = divide_up(tile.rows, tile.part[0]) * divide_up(tile.columns, tile.part[1])
    members = _groups(tile, tile.rows < block.m, block.members, block.m) * tile.layers
    own = areas[1] + members * tile.rows * (block.k + block.n)  # slices past the end count too
    staged = 2 * own + members * blocks * block.k * sum(tile.part)
    words = staged * sum_storage(types).itemsize / 4
    local = _LOCAL_LOSS * words * 2 * _LANES_PER_BANK / (traits.units * traits.unit_rate)
    busy = _cost.overlapped(moved * traits.fit.streamed / traits.bandwidth, local)
    return _cost.with_host(traits.fit, _LEAST_GAIN_SECONDS + traits.fit.start_seconds + busy)


class Tiny(Scheme):
    def estimate(self, request: Request) -> list[Choice]:
        traits, task, tiles, block, _, is_forced = request
        types = task.types
        if not 0 < block.k <= _MOST_TERMS or block[2:] != task.extent[2:]:
            return []
        if is_forced or task.on_host or traits.group_items < _ITEMS:
            return []
        if task.mode == "batch_invariant" and not tiles[0].sums_in_runs(task.mode):
            return []
        # Where the members' elements interleave, its loads would not be dense.
        if any(x.alignment < y.itemsize for x, y in zip(task.accesses, types, strict=False)):
            return []
        own = _tiles(traits, types, block)
        return [Choice(self, x, block, "none", _seconds(traits, types, x, block)) for x in own]

    def filling(self, traits: Traits, task: Task, choice: Choice, own: Extent) -> Filling:
        tile, members = choice.tile, choice.block.members
        waves = _groups(tile, tile.rows < choice.block.m, members, own.m) / traits.units
        slices = divide_up(own.m, tile.rows)
        schedule = Schedule(slices, 1, members * slices, 0, 1, 1)
        return Filling(schedule, _routes.NO_REUSE, waves, waves / math.ceil(waves))

    def describe(self, choice: Choice, task: Task, lines: View, reuse: int) -> tuple[None, View]:
        return None, lines

    def launch(self, launcher: Launcher, recipe: Recipe, block: Block, choice: Choice) -> None:
        tile, (members, m, n) = choice.tile, block.out.shape
        is_tall = tile.rows < choice.block.m
        defines: dict[str, object] = {
            "ROWS": tile.rows,
            "COLUMNS": tile.columns,
            "TERMS": tile.depth,
            "ITEM_ROWS": tile.part[0],
            "ITEM_COLUMNS": tile.part[1],
            "ITEMS": _ITEMS,
            "MEMBERS": tile.layers,
            "PITCH": _pitch(tile, is_tall),
            "IS_TALL": int(is_tall),
            "REPRODUCIBLE": int(promises_bits(recipe.mode)),
        }
        for side, x in zip(("A", "B", "OUT"), block[:3], strict=True):
            by_rows = side == "OUT" or _views.is_row_major(x)
            is_dense = _is_dense(x if by_rows else transposed(x))
            is_dense &= by_rows or not (is_tall and side == "A")
            defines[f"{side}_TYPE"] = x.dtype.name.upper()
            defines[f"{side}_BY_ROWS"], defines[f"{side}_IS_DENSE"] = int(by_rows), int(is_dense)
            defines[f"{side}_UNIT"] = 1 + (is_dense and _moves_in_pairs(recipe.types, x, is_tall))
        variant = ("tiny", recipe.types, _launch.form_of(recipe, block), tuple(defines.items()))
        kernel = launcher.stream.engine.kernels(_programs.pass_source, *variant)["product"]
        schedule = _launch.NO_SCHEDULE._replace(whole=members)
        job, buffers = launcher.arguments(recipe, block, schedule)

        def sized(rows: int) -> Sized:
            return _groups(tile, is_tall, members, rows), _job.resized(job, rows, n, schedule), ()

        items, resize = sized(m)[0] * _ITEMS, sized if recipe.side == 0 else None
        launcher.stream.launch(kernel, items, _ITEMS, job, buffers, resize=resize)
