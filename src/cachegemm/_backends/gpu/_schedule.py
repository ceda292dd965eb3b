"""Deals a product's tiles out to a device, so that no wave of work-groups is nearly empty.

kernels/job.cl draws the scheme. Everything here is a pure function of shapes and traits.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from ..._dtypes import Types
from ._tiles import RUN, Tile, sum_storage
from ._traits import Traits

# Where k may be cut: anywhere; at the same places in every tile, which keeps a Gram product
# symmetric; only between the runs of mode "reproducible"; or not at all.
Cuts: TypeAlias = Literal["anywhere", "alike", "runs", "none"]

# Fitted to some 400 timings on an H200, which the model then matches to 2% at the median.
LAUNCH_SECONDS = 4.5e-6  # from the end of one kernel to the start of the next
_PIECE_SECONDS = 5e-7  # to fill a work-group's pipeline
_SLOT_SECONDS = 5e-8  # for `gather` to add one more slot to a tile
_SCHEDULED_ITEMS = 128  # a unit issues for this many work-items at once, or idles in part
_HIDING_ITEMS = 56  # a unit that holds this many work-items runs at half its speed
_SCATTERED_READS = 1.3  # the rate of reads that no two workers share, over that of memory
# The host takes this long over a call with two launches, however soon the device is done with them.
_TWO_LAUNCH_SECONDS = 2.2e-5
_SLOT_BYTES = 1 << 26  # the most memory that the slots may take
# Graphics cards run float64 at down to 1/64 of float32; the card that the speeds come from, at 1/2.
_WEAK_FLOAT64 = 32


class Extent(NamedTuple):
    members: int
    m: int
    n: int
    k: int


class Schedule(NamedTuple):
    tiles_down: int
    tiles_across: int
    whole: int
    shared: int
    span: int
    share: int

    @property
    def sharers(self) -> int:
        return divide_up(self.shared * self.span, self.share)

    @property
    def workers(self) -> int:
        return self.whole + self.sharers

    @property
    def slots(self) -> int:
        return self.sharers + self.shared

    @property
    def k_splits(self) -> int:
        return divide_up(self.span, self.share)


def divide_up(x: int, y: int) -> int:
    return -(-x // y)


def round_up(x: int, multiple: int) -> int:
    return divide_up(x, multiple) * multiple


def _steps(tile: Tile, k: int) -> int:
    return max(divide_up(k * (1 + tile.split), tile.depth), 1)


def _schedules(
    traits: Traits, types: Types, tile: Tile, extent: Extent, cuts: Cuts
) -> Iterator[Schedule]:

    grid = divide_up(extent.m, tile.rows), divide_up(extent.n, tile.columns)
    tiles, steps = extent.members * grid[0] * grid[1], _steps(tile, extent.k)
    yield Schedule(*grid, tiles, 0, steps, steps)
    if cuts == "none":
        return
    wave = traits.units * tile.occupancy(traits, types)
    shared = tiles if cuts == "alike" else tiles % wave
    counts = {wave, wave // 2, traits.units, *(traits.units >> i for i in (1, 2, 4))} - {0}
    for workers in sorted(counts) if shared else ():
        share = divide_up(steps, max(workers // shared, 2))
        share = RUN // tile.depth if cuts == "runs" else share
        if share < steps:
            yield Schedule(*grid, tiles - shared, shared, round_up(steps, share), share)
        share = divide_up(shared * steps, workers)
        if cuts == "anywhere" and share < steps:
            yield Schedule(*grid, tiles - shared, shared, steps, share)


def slot_bytes(types: Types, tile: Tile, schedule: Schedule) -> int:
    return schedule.slots * tile.rows * tile.columns * sum_storage(types).itemsize


def _step_seconds(traits: Traits, types: Types, tile: Tile) -> float:
    """Estimate the time that a full compute unit spends on one step of one tile."""
    rate = traits.unit_rate * tile.speed
    if types.sum.char in "dD" and not traits.fast_float64:
        rate /= _WEAK_FLOAT64
    return 2 * tile.rows * tile.columns * tile.depth / (1 + tile.split) / rate


def busy_seconds(traits: Traits, types: Types, tile: Tile, extent: Extent) -> float:
    """Estimate the time of a product that keeps the whole device busy."""
    tiles = extent.members * divide_up(extent.m, tile.rows) * divide_up(extent.n, tile.columns)
    return tiles * _steps(tile, extent.k) * _step_seconds(traits, types, tile) / traits.units


def _phase_seconds(traits: Traits, types: Types, tile: Tile, workers: int, steps: float) -> float:
    """Estimate how long the busiest compute unit takes over workers of `steps` steps each."""
    alone = steps * _step_seconds(traits, types, tile)
    occupancy = tile.occupancy(traits, types)
    waves, rest = divmod(divide_up(workers, traits.units), occupancy)
    # A unit that is not full hides less latency, so it does not speed up in proportion.
    lag = _HIDING_ITEMS / tile.items
    held = min(round_up(rest * tile.items, _SCHEDULED_ITEMS) / tile.items, occupancy)
    last = (held + lag) / (occupancy + lag) if rest else 0
    return (waves + last) * occupancy * alone + (waves + bool(rest)) * _PIECE_SECONDS


def seconds(traits: Traits, types: Types, tile: Tile, schedule: Schedule, k: int) -> float:
    """Estimate the time of a launch, from the product's start to the end of `gather`."""
    tile_bytes = tile.rows * tile.columns * sum_storage(types).itemsize
    traffic = schedule.whole * tile_bytes
    # The direct kernel stages nothing, so it pays only for the terms of a step that exist.
    steps = k / tile.depth if tile.family == "direct" else schedule.span
    total = LAUNCH_SECONDS + _phase_seconds(traits, types, tile, schedule.whole, steps)
    if schedule.shared:
        sharing, pieces = (
            _phase_seconds(traits, types, tile, schedule.sharers, schedule.share),
            schedule.sharers,
        )
        if schedule.span % schedule.share:
            # Workers that are all at different k share no reads.
            reads = schedule.shared * schedule.span * tile.step_bytes(types)
            sharing, pieces = (
                max(sharing, reads / (_SCATTERED_READS * traits.bandwidth)),
                schedule.slots,
            )
        total += sharing + LAUNCH_SECONDS + schedule.k_splits * _SLOT_SECONDS
        traffic += (2 * pieces + schedule.shared) * tile_bytes
    total += traffic / traits.bandwidth
    return max(total, _TWO_LAUNCH_SECONDS + total / 8) if schedule.shared else total


def options(traits: Traits, types: Types, tile: Tile, extent: Extent, cuts: Cuts) -> list[Schedule]:
    """List the schedules worth comparing. The first cuts nothing."""
    room = min(_SLOT_BYTES, traits.largest_buffer, traits.memory // 16)
    schedules = dict.fromkeys(_schedules(traits, types, tile, extent, cuts))
    return [x for x in schedules if slot_bytes(types, tile, x) <= room]


@lru_cache(maxsize=4096)
def best(traits: Traits, types: Types, tile: Tile, extent: Extent, cuts: Cuts) -> Schedule:
    return min(
        options(traits, types, tile, extent, cuts),
        key=lambda x: seconds(traits, types, tile, x, extent.k),
    )


def waves(traits: Traits, types: Types, tile: Tile, schedule: Schedule) -> tuple[float, float]:
    """Return the number of waves of workers, and the share of the device that they keep busy."""
    count = schedule.workers / (traits.units * tile.occupancy(traits, types))
    busiest = divide_up(schedule.whole, traits.units) * schedule.span
    busiest += divide_up(schedule.sharers, traits.units) * schedule.share
    return count, (schedule.whole + schedule.shared) * schedule.span / (busiest * traits.units)
