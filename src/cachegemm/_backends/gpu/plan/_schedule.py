"""Deals a product's tiles out to a device, so that no wave of work-groups is nearly empty.

The last wave's tiles are split along k, by split-k or Stream-K; kernels/job.cl has a drawing.
Everything here is a pure function of shapes and traits.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from ...._base._dtypes import RUN, Types
from ._tiles import Tile, sum_storage
from ._traits import Traits

# Where k may be cut: anywhere; at the same places in every tile, which keeps a Gram product
# symmetric; only between the runs of mode "reproducible"; or not at all. "invariant" is whichever
# of the last two leaves a tile's bits as they are.
Cuts: TypeAlias = Literal["anywhere", "alike", "runs", "none", "invariant"]

_SLOT_BYTES = 1 << 26  # the most memory that the slots may take
_LARGEST_CLUSTER = 8  # as in kernels/cluster.cl
_UNITS_IN_GROUP = 16  # on average: a cluster has to lie within one such group, a GPC
_RANGE_ROWS = 128  # most tiles have as many rows, or twice as many


class Extent(NamedTuple):
    members: int
    m: int
    n: int
    k: int


class Schedule(NamedTuple):
    tiles_down: int
    tiles_across: int
    whole: int  # tiles that one worker sums
    split: int  # and those whose k is split among several
    tile_steps: int  # allotted to a split tile
    worker_steps: int  # allotted to a Stream-K worker
    cluster: int = 1  # above 1, each tile's workers form a cluster, and add up their own pieces

    @property
    def needs_gather(self) -> bool:
        return self.split > 0 and self.cluster == 1

    @property
    def stream_k_workers(self) -> int:
        return divide_up(self.split * self.tile_steps, self.worker_steps)

    @property
    def workers(self) -> int:
        return self.whole + self.stream_k_workers

    @property
    def slots(self) -> int:
        return self.stream_k_workers + self.split

    @property
    def k_splits(self) -> int:
        return divide_up(self.tile_steps, self.worker_steps)


def divide_up(x: int, y: int) -> int:
    return -(-x // y)


def round_up(x: int, multiple: int) -> int:
    return divide_up(x, multiple) * multiple


def top_of_range(rows: int) -> int:
    """Round a count of rows up to the one that is planned for in its place.

    The ranges end at 1, 2, 3, 4, 6, 8, 12 ... 192, 256, then at every 64 up to 512 and at every 128
    up to 8192. From there on they are a 32nd to a 64th of the rows wide.
    """
    bits = (rows - 1).bit_length()
    step = 1 << max(bits - 2 - (rows > 256), 0)
    return round_up(rows, min(step, max(_RANGE_ROWS, step >> 3)))


def planned(extent: Extent, side: int | None) -> Extent:
    """Return the extent to plan for, where m (side 0) or n (side 1) stands for its range."""
    if side is None:
        return extent
    members, m, n, k = extent
    return (
        Extent(members, m, top_of_range(n), k) if side else Extent(members, top_of_range(m), n, k)
    )


def narrowed(schedule: Schedule, tile: Tile, m: int, n: int) -> Schedule:
    """Drop the tiles that a smaller product lacks. The split ones go first."""
    down, across = divide_up(m, tile.rows), divide_up(n, tile.columns)
    if (down, across) == schedule[:2]:
        return schedule
    whole = min(schedule.whole, down * across)
    return Schedule(down, across, whole, down * across - whole, *schedule[4:])


def steps_of(tile: Tile, k: int) -> int:
    return max(divide_up(k * (1 + tile.tf32), tile.depth), 1)


def at_once(traits: Traits, types: Types, tile: Tile) -> int:
    """Count the workers in a wave."""
    return traits.units // tile.groups * tile.occupancy(traits, types)


def clustered_units(traits: Traits, size: int) -> int:
    """Estimate the units that clusters of this size can fill. Each GPC has some left over."""
    return traits.units - (size > 2) * (traits.units // _UNITS_IN_GROUP * (size - 1) // 2)


def _cluster_sizes(traits: Traits, types: Types, tile: Tile, tiles: int) -> Iterator[int]:
    """Give the largest that leaves each unit one work-group, and the largest that fits a wave."""
    for held in sorted({1, min(tile.occupancy(traits, types), 2)}):
        for size in range(_LARGEST_CLUSTER, 1, -1):
            if tiles * size <= held * clustered_units(traits, size):
                yield size
                break


def _schedules(
    traits: Traits, types: Types, tile: Tile, extent: Extent, cuts: Cuts
) -> Iterator[Schedule]:
    grid = divide_up(extent.m, tile.rows), divide_up(extent.n, tile.columns)
    tiles, steps = extent.members * grid[0] * grid[1], steps_of(tile, extent.k)
    yield Schedule(*grid, tiles, 0, steps, steps)
    if cuts == "invariant":
        cuts = "runs" if tile.sums_in_runs("batch_invariant") else "none"
    if cuts == "none":
        return
    if cuts != "runs" and tiles <= traits.units and tile.gathers_in_cluster(traits, types):
        for size in _cluster_sizes(traits, types, tile, tiles):
            if (each := divide_up(steps, size)) < steps:
                yield Schedule(*grid, 0, tiles, round_up(steps, each), each, divide_up(steps, each))
    wave, units = at_once(traits, types, tile), traits.units // tile.groups
    split = tiles if cuts == "alike" else tiles % wave
    counts = {wave, wave // 2, units, *(units >> i for i in (1, 2, 4))} - {0}
    for workers in sorted(counts) if split else ():
        each = divide_up(steps, max(workers // split, 2))
        each = RUN // tile.depth if cuts == "runs" else each
        if each < steps:
            yield Schedule(*grid, tiles - split, split, round_up(steps, each), each)
        each = divide_up(split * steps, workers)
        if cuts == "anywhere" and each < steps:
            yield Schedule(*grid, tiles - split, split, steps, each)


def slot_bytes(types: Types, tile: Tile, schedule: Schedule) -> int:
    return schedule.slots * tile.rows * tile.columns * sum_storage(types).itemsize


def options(traits: Traits, types: Types, tile: Tile, extent: Extent, cuts: Cuts) -> list[Schedule]:
    """List the schedules worth comparing. The first cuts nothing."""
    room = min(_SLOT_BYTES, traits.largest_buffer, traits.memory // 16)
    schedules = dict.fromkeys(_schedules(traits, types, tile, extent, cuts))
    return [x for x in schedules if slot_bytes(types, tile, x) <= room]


def waves(traits: Traits, types: Types, tile: Tile, schedule: Schedule) -> tuple[float, float]:
    """Return the number of waves of workers, and the share of the device that they keep busy."""
    count, units = schedule.workers / at_once(traits, types, tile), traits.units // tile.groups
    busiest = divide_up(schedule.whole, units) * schedule.tile_steps
    busiest += divide_up(schedule.stream_k_workers, units) * schedule.worker_steps
    return count, (schedule.whole + schedule.split) * schedule.tile_steps / (busiest * units)
