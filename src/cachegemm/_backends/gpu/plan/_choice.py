"""Chooses among a product's tiles, and the blocks in which it is launched.

The choice depends on shapes, strides, types and the device, and so do the result's bits. Neither
depends on addresses.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import NamedTuple

from ...._base._dtypes import RUN, Types
from ...._base._errors import BackendUnavailableError
from . import _cost, _routes, _schedule, _tiles
from ._coding import PANEL_COLUMNS
from ._cost import Estimate
from ._routes import ALIGNED, Accesses
from ._schedule import Cuts, Extent, Schedule, divide_up, round_up
from ._tiles import Tile
from ._traits import Traits
from ._views import LINE_BYTES

_LAUNCH_LIMIT_SECONDS = 0.25  # well inside the two seconds that display watchdogs allow
_LONGEST_CHAIN = 1 << 22  # terms in one launch: a float32 sum of ones stalls at 2**24
_LONGEST_COUNT = 1 << 16  # of bools as bytes, which may be up to 255: no such sum wraps to 0
_BLOCK_ELEMENTS = 1 << 30  # kernels count rows, columns and tiles in 32 bits
_SMALL_SIDE = 64  # a tile this small suits any product
_ROUND_SIDE = 128
_BLOCKS_IN_MEMORY = 24  # no block of one operand is larger than this fraction of the device's

# Host operands are cut up so that transfers and products overlap: until a block moves this few
# bytes, unless its product would then leave a unit fewer elements of the result than this.
_OVERLAP_BYTES = 1 << 25
_UNIT_ELEMENTS = 30_000


class Task(NamedTuple):
    """All that the choice depends on, beside the device."""

    extent: Extent
    types: Types
    mode: str
    symmetric: bool = False  # whether `b` may be `a` transposed
    on_host: bool = False  # whether any of the three operands has to travel
    accesses: Accesses = ALIGNED


class Overrides(NamedTuple):
    tile: str | None = None
    pack: bool = True
    pick: Callable[[list[Schedule]], Schedule] | None = None


overrides = ContextVar("overrides", default=Overrides())  # noqa: B039 - it is immutable


def estimate(
    traits: Traits, types: Types, tile: Tile, extent: Extent, cuts: Cuts, accesses: Accesses
) -> Estimate:
    """Return how a tile is to run a block, unless that is overridden."""
    best = _cost.best(traits, types, tile, extent, cuts, accesses)
    if pick := overrides.get().pick:
        best = best._replace(schedule=pick(_schedule.options(traits, types, tile, extent, cuts)))
    return best if overrides.get().pack else best._replace(reuses=_routes.NO_REUSE)


def allowed_cuts(task: Task, block: Extent) -> Cuts:
    if task.mode == "reproducible":
        return "runs"
    if task.mode == "batch_invariant":
        return "invariant"
    if not task.symmetric:
        return "anywhere"
    return "alike" if block[1:3] == task.extent[1:3] else "none"


def seconds(traits: Traits, task: Task, tile: Tile, block: Extent) -> float:
    return _cost.best(
        traits, task.types, tile, block, allowed_cuts(task, block), task.accesses
    ).seconds


def uncut_seconds(traits: Traits, task: Task, tile: Tile) -> float:
    return _cost.best(traits, task.types, tile, task.extent, "none", task.accesses).seconds


def _suits(tile: Tile, extent: Extent) -> bool:
    """Tell whether a tile is worth an estimate. The model was fitted to no others."""
    _, m, n, _ = extent
    if tile.family == "thin" and m > 4 * tile.rows and m * n > _SMALL_SIDE**2:
        return False
    return tile.rows <= max(3 * m, _SMALL_SIDE) and tile.columns <= max(3 * n, _SMALL_SIDE)


def fastest(traits: Traits, task: Task, tiles: list[Tile], block: Extent) -> tuple[float, Tile]:
    """Return the least time and its tile. Most tiles lose by their arithmetic alone."""
    floors = {x: _cost.busy_seconds(traits, task.types, x, block) for x in tiles}
    least, winner = math.inf, tiles[-1]
    for tile in sorted(tiles, key=floors.__getitem__):
        # A step of the direct kernel may be cut short, so that its floor is none.
        if tile.family == "direct" or _cost.with_host(traits.fit, floors[tile]) < least:
            own = seconds(traits, task, tile, block)
            if own < least:
                least, winner = own, tile
    return least, winner


def halved(block: Extent, *, along_k: bool) -> Extent:
    """Halve the stack, else the longest axis. Blocks of k are whole runs."""
    if block.members > 1:
        return block._replace(members=divide_up(block.members, 2))
    axes = ("m", "n", "k") if along_k and block.k > RUN else ("m", "n")
    axis = max(axes, key=lambda name: getattr(block, name))
    size = getattr(block, axis)
    return block._replace(**{axis: round_up(divide_up(size, 2), RUN if size > RUN else 1)})


def areas(block: Extent) -> tuple[int, int, int]:
    members, m, n, k = block
    return members * m * k, members * k * n, members * m * n


def block_bytes(traits: Traits) -> int:
    return min(traits.largest_buffer, traits.memory // _BLOCKS_IN_MEMORY)


def largest_block(traits: Traits, task: Task, tiles: list[Tile]) -> Extent:
    # A buffer may hold the widest type, twice over for padding or the parts of a split.
    widest = 2 * max(4, *(dtype.itemsize for dtype in task.types))
    room = block_bytes(traits) // widest
    block = task.extent._replace(k=min(task.extent.k, _LONGEST_CHAIN))
    if task.types.sum.kind == "b" and tiles[0].on_tensor_cores:
        block = block._replace(k=min(block.k, _LONGEST_COUNT))
    along_k = task.mode != "batch_invariant"  # in that mode, the other sizes have no say in k
    if not along_k:
        block = block._replace(k=min(block.k, max(room // RUN, 1) * RUN))

    def is_too_large(block: Extent) -> bool:
        busy = min(_cost.busy_seconds(traits, task.types, tile, block) for tile in tiles)
        return busy > _LAUNCH_LIMIT_SECONDS or max(areas(block)) > min(room, _BLOCK_ELEMENTS)

    while is_too_large(block):
        smaller = halved(block, along_k=along_k)
        if smaller == block:
            break
        block = smaller
    while task.on_host and sum(areas(block)) * task.types.a.itemsize > _OVERLAP_BYTES:
        smaller = halved(block, along_k=False)
        if areas(smaller)[2] < traits.units * _UNIT_ELEMENTS:
            break
        block = smaller
    if task.accesses[1].coding:  # which can only be cut between its panels
        block = block._replace(n=min(round_up(block.n, PANEL_COLUMNS), task.extent.n))
    return block


def block_count(extent: Extent, block: Extent) -> int:
    return math.prod(divide_up(x, y) for x, y in zip(extent, block, strict=True) if y)


_candidates = lru_cache(maxsize=256)(_tiles.candidates)


def _is_layer(task: Task) -> bool:
    """Tell whether it is some rows times weights of round sizes, as the layers of models have.

    Such rows come in every count. Each further tile would cost a build, and gain a hundredth.
    """
    (members, m, n, k), types = task.extent, task.types
    is_round = n % _ROUND_SIDE == 0 and min(n, k) >= 4 * _ROUND_SIDE
    is_aligned = all(x.alignment >= LINE_BYTES for x in task.accesses)
    return members == 1 and m > 1 and is_round and is_aligned and types.a == types.b


def _usable(traits: Traits, task: Task, failed: frozenset[str]) -> list[Tile]:
    tiles = _candidates(traits, task.types, task.mode, task.accesses[1].coding)
    if usable := [x for x in tiles if failed.isdisjoint((x.family, x.name))]:
        return usable
    raise BackendUnavailableError(
        f'no kernel that mode "{task.mode}" needs for {task.types.a} works on {traits.name}; '
        'mode "reproducible" is batch-invariant too'
    )


def suitable(
    traits: Traits, task: Task, failed: frozenset[str], named: str | None = None
) -> list[Tile]:
    """List the tiles to compare, or the one `named`, without tiles and families that `failed`."""
    tiles = _usable(traits, task, failed)
    if not task.extent.k:
        tiles = tiles[-1:]  # there is only the epilogue to run
    if chosen := [x for x in tiles if x.name == named]:
        return chosen
    few = [x for x in tiles if x.for_layers] if _is_layer(task) else []
    return [x for x in few or tiles if _suits(x, task.extent)]


def byte_tiles(traits: Traits, task: Task, failed: frozenset[str]) -> list[Tile]:
    """List the tiles for bytes that stand for wider numbers. Only tensor cores make that pay."""
    tiles = _usable(traits, task, failed)
    return [x for x in tiles if x.on_tensor_cores and _suits(x, task.extent)] or tiles[-1:]


@lru_cache(maxsize=1024)
def fallback(traits: Traits, task: Task, failed: frozenset[str]) -> tuple[Tile, Cuts]:
    """Pick the tile for a block that its first choice cannot take."""
    tiles = suitable(traits, task, failed)
    block = largest_block(traits, task, tiles)
    return fastest(traits, task, tiles, block)[1], allowed_cuts(task, block)
