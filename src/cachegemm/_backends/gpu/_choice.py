"""Chooses a product's kernel and the blocks in which it is launched.

The choice depends on shapes, strides, types and the device, and so do the result's bits. Neither
depends on addresses.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import NamedTuple

from ..._base._dtypes import Types
from . import _cost, _digits, _residues, _routes, _schedule, _tiles
from ._cost import Estimate
from ._routes import ALIGNED, Accesses
from ._schedule import Cuts, Extent, Schedule, divide_up, round_up
from ._tiles import RUN, Tile
from ._traits import Traits

_LAUNCH_LIMIT_SECONDS = 0.25  # well inside the two seconds that display watchdogs allow
_LONGEST_CHAIN = 1 << 22  # terms in one launch: a float32 sum of ones stalls at 2**24
_BLOCK_ELEMENTS = 1 << 30  # kernels count rows, columns and tiles in 32 bits
_STRASSEN_MARGIN = 1.02  # it has to win by this much to be worth its error and memory
_DIGITS_MARGIN = 1.1  # the same for wide integers as bytes, which only cost memory
_RESIDUES_MARGIN = 1.05  # and for float64 as residues
_SCRATCH_SHARE = 17  # the residues take less of the device's memory than a pool keeps
_SMALL_SIDE = 64  # a tile this small suits any product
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


class Choice(NamedTuple):
    tile: Tile
    block: Extent
    cuts: Cuts
    strassen: bool = False
    seconds: float = 0.0  # expected on the device, for all blocks
    digits: bool = False  # whether `tile` multiplies the bytes of wider integers
    residues: bool = False  # whether it multiplies the residues of scaled floats


class Overrides(NamedTuple):
    tile: str | None = None
    relay: bool = True
    pick: Callable[[list[Schedule]], Schedule] | None = None


overrides = ContextVar("overrides", default=Overrides())  # noqa: B039 - it is immutable


def estimate(
    traits: Traits, types: Types, tile: Tile, extent: Extent, cuts: Cuts, accesses: Accesses
) -> Estimate:
    """Return how a tile is to run a block, unless that is overridden."""
    best = _cost.best(traits, types, tile, extent, cuts, accesses)
    if pick := overrides.get().pick:
        best = best._replace(schedule=pick(_schedule.options(traits, types, tile, extent, cuts)))
    return best if overrides.get().relay else best._replace(reuses=_routes.NO_REUSE)


def seven_halves(block: Extent) -> Extent:
    """Return the stack of products that one level of Strassen's method makes of a block."""
    return Extent(7, divide_up(block.m, 2), divide_up(block.n, 2), divide_up(block.k, 2))


def _cuts(task: Task, block: Extent) -> Cuts:
    if task.mode == "reproducible":
        return "runs"
    if not task.symmetric:
        return "anywhere"
    return "alike" if block[1:3] == task.extent[1:3] else "none"


def _seconds(traits: Traits, task: Task, tile: Tile, block: Extent) -> float:
    best = _cost.best(traits, task.types, tile, block, _cuts(task, block), task.accesses)
    return best.seconds + 3 * _cost.launch_seconds(traits) * tile.split  # a fallback stands by


def _suits(tile: Tile, extent: Extent) -> bool:
    """Tell whether a tile is worth an estimate. The model was fitted to no others."""
    _, m, n, _ = extent
    if tile.family == "thin" and m > 4 * tile.rows and m * n > _SMALL_SIDE**2:
        return False
    return tile.rows <= max(3 * m, _SMALL_SIDE) and tile.columns <= max(3 * n, _SMALL_SIDE)


def _fastest(traits: Traits, task: Task, tiles: list[Tile], block: Extent) -> tuple[float, Tile]:
    """Return the least time and its tile. Most tiles lose by their arithmetic alone."""
    floors = {x: _cost.busy_seconds(traits, task.types, x, block) for x in tiles}
    least, fastest = math.inf, tiles[-1]
    for tile in sorted(tiles, key=floors.__getitem__):
        # A step of the direct kernel may be cut short, so that its floor is none.
        if tile.family == "direct" or _cost.with_host(floors[tile]) < least:
            seconds = _seconds(traits, task, tile, block)
            if seconds < least:
                least, fastest = seconds, tile
    return least, fastest


def _strassen_seconds(traits: Traits, task: Task, tile: Tile, block: Extent) -> float:
    if (
        block.members > 1
        or not block.k
        or tile.split
        or tile.operand_type(task.types.a, task.types) != task.types.sum
    ):
        return math.inf
    halves = seven_halves(block)
    # Each of the three matrices passes through memory as four quarters and as seven.
    traffic = sum(_areas(halves)) * 11 / 7 * task.types.sum.itemsize
    around = traffic / traits.bandwidth + 5 * _cost.launch_seconds(traits)
    return (
        _seconds(traits, Task(halves, task.types, task.mode), tile, halves) + around
    ) * _STRASSEN_MARGIN


def _halved(block: Extent, *, along_k: bool) -> Extent:
    """Halve the stack, else the longest axis. Blocks of k are whole runs."""
    if block.members > 1:
        return block._replace(members=divide_up(block.members, 2))
    axes = ("m", "n", "k") if along_k and block.k > RUN else ("m", "n")
    axis = max(axes, key=lambda name: getattr(block, name))
    size = getattr(block, axis)
    return block._replace(**{axis: round_up(divide_up(size, 2), RUN if size > RUN else 1)})


def _areas(block: Extent) -> tuple[int, int, int]:
    members, m, n, k = block
    return members * m * k, members * k * n, members * m * n


def _block(traits: Traits, task: Task, tiles: list[Tile]) -> Extent:
    # A buffer may hold the widest type, twice over for padding or the parts of a split.
    widest = 2 * max(4, *(dtype.itemsize for dtype in task.types))
    room = min(traits.largest_buffer, traits.memory // _BLOCKS_IN_MEMORY) // widest
    block = task.extent._replace(k=min(task.extent.k, _LONGEST_CHAIN))

    def is_too_large(block: Extent) -> bool:
        seconds = min(_cost.busy_seconds(traits, task.types, tile, block) for tile in tiles)
        return seconds > _LAUNCH_LIMIT_SECONDS or max(_areas(block)) > min(room, _BLOCK_ELEMENTS)

    while is_too_large(block):
        smaller = _halved(block, along_k=True)
        if smaller == block:
            break
        block = smaller
    while task.on_host and sum(_areas(block)) * task.types.a.itemsize > _OVERLAP_BYTES:
        smaller = _halved(block, along_k=False)
        if _areas(smaller)[2] < traits.units * _UNIT_ELEMENTS:
            break
        block = smaller
    return block


def block_count(extent: Extent, block: Extent) -> int:
    return math.prod(divide_up(x, y) for x, y in zip(extent, block, strict=True) if y)


def _usable(traits: Traits, task: Task, failed: frozenset[str]) -> list[Tile]:
    tiles = _tiles.candidates(traits, task.types, task.mode)
    return [x for x in tiles if failed.isdisjoint((x.family, x.name))]


def _byte_tiles(traits: Traits, task: Task, failed: frozenset[str]) -> list[Tile]:
    tiles = _usable(traits, task, failed)
    return [x for x in tiles if x.on_tensor_cores and _suits(x, task.extent)] or tiles[-1:]


def _by_residues(traits: Traits, task: Task, block: Extent, failed: frozenset[str]) -> list[Choice]:
    """List the ways to multiply float64 or complex128 by residues."""
    if task.extent.members > 1 or not block.k or traits.group_items < 256:
        return []
    block = block._replace(k=min(block.k, _residues.LONGEST_K))
    room = min(traits.largest_buffer, traits.memory // _SCRATCH_SHARE)
    while sum(_residues.scratch_bytes(block, task.types)) > room:
        if block == (block := _halved(block, along_k=True)):
            return []
    extent, (of_a, of_b, of_out) = _residues.extent(block, task.types.sum), _areas(block)
    traffic = (2 * (of_a + of_b) + of_out) * task.types.sum.itemsize
    traffic += sum(_residues.scratch_bytes(block, task.types))
    # These passes compute as much as they move, and run at half of memory's speed.
    around = 2 * traffic / traits.bandwidth + 8 * _cost.launch_seconds(traits)
    inner, count = Task(extent, _residues.BYTES, "standard"), block_count(task.extent, block)
    times = {
        x: around + _seconds(traits, inner, x, extent) for x in _byte_tiles(traits, inner, failed)
    }
    return [Choice(x, block, "anywhere", seconds=count * times[x], residues=True) for x in times]


def _by_digits(traits: Traits, task: Task, block: Extent, failed: frozenset[str]) -> list[Choice]:
    """List the ways to multiply integers byte by byte. Only tensor cores make that pay."""
    types, inner = task.types, Task(block, _digits.BYTES, "standard")
    if types.sum.itemsize > _digits.BYTES.sum.itemsize:
        block = block._replace(k=min(block.k, _digits.LONGEST_K))
    width = 4 * types.sum.itemsize  # bytes of sums for each element of the result
    while width * _areas(block)[2] > min(traits.largest_buffer, traits.memory // _BLOCKS_IN_MEMORY):
        block = _halved(block, along_k=False)
    parts = [block._replace(k=x.length) for x in _digits.diagonals(types, block.k)]
    of_a, of_b, of_out = _areas(block)
    traffic = 2 * (of_a + of_b) * types.sum.itemsize + of_out * (
        4 * len(parts) + types.sum.itemsize
    )
    around = traffic / traits.bandwidth + (3 + len(parts)) * _cost.launch_seconds(traits)
    choices = []
    for tile in _byte_tiles(traits, inner, failed):
        seconds = around + sum(_seconds(traits, inner, tile, x) for x in parts)
        seconds *= block_count(task.extent, block)
        choices.append(Choice(tile, block, "anywhere", seconds=seconds, digits=True))
    return choices


def launched(types: Types, choice: Choice) -> tuple[Types, Extent]:
    """Return the types and the extent of the largest product that a choice's tile runs."""
    if choice.residues:
        return _residues.BYTES, _residues.extent(choice.block, types.sum)
    if choice.digits:
        longest = max(x.length for x in _digits.diagonals(types, choice.block.k))
        return _digits.BYTES, choice.block._replace(k=longest)
    return types, seven_halves(choice.block) if choice.strassen else choice.block


@lru_cache(maxsize=1024)
def choose(
    traits: Traits, task: Task, named: str | None = None, failed: frozenset[str] = frozenset()
) -> Choice:
    """Pick the fastest kernel, or the one `named`, leaving out tiles and families that `failed`."""
    tiles = _usable(traits, task, failed)
    if not task.extent.k:
        tiles = tiles[-1:]  # there is only the epilogue to run
    tiles = [x for x in tiles if x.name == named] or [x for x in tiles if _suits(x, task.extent)]
    block = _block(traits, task, tiles)
    ways = [(*_fastest(traits, task, tiles, block), False)]
    if task.mode == "fast":
        ways += [(_strassen_seconds(traits, task, tile, block), tile, True) for tile in tiles]
    seconds, tile, strassen = min(ways, key=lambda way: way[0])
    seconds *= block_count(task.extent, block)
    best = Choice(tile, block, "anywhere" if strassen else _cuts(task, block), strassen, seconds)
    if task.types.sum.kind in "iu" and task.extent.k and tile.name != named:
        others = _by_digits(traits, task, block, failed)
        return min([best, *others], key=lambda x: x.seconds * (_DIGITS_MARGIN if x.digits else 1))
    if task.mode == "fast" and task.types.sum.char in "dD" and tile.name != named:
        others = _by_residues(traits, task, block, failed)
        return min(
            [best, *others], key=lambda x: x.seconds * (_RESIDUES_MARGIN if x.residues else 1)
        )
    return best
