"""Estimates how long one product takes with a given tile and schedule.

The numbers are fitted to timings of some 950 shapes on an H100, each with the tiles that suit it,
and checked on 450 more. The model matches those to 7% at the median, and its choice is within 3%
of the best on average.
Other devices scale the rates by their own peak and bandwidth.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from ..._base._dtypes import Types
from . import _routes, _schedule
from ._routes import Accesses, Reuses
from ._schedule import Cuts, Extent, Schedule, divide_up, round_up
from ._tiles import CHUNK_BYTES, Tile, parts, sum_storage
from ._traits import Traits
from ._views import LINE_BYTES, SECTOR_BYTES

_LAUNCH_SECONDS, _EARLY_LAUNCH_SECONDS = 3.2e-6, 1.5e-6  # that one more kernel adds
_START_SECONDS, _BULK_START_SECONDS = 1.4e-6, 3.3e-6
_SLOT_SECONDS = 3.4e-8  # for `gather` to add one more slot to a tile
# The host takes this long over a call and over each further launch, however fast the device is.
_CALL_SECONDS, _HOST_LAUNCH_SECONDS = 1.5e-5, 7e-6

# A work-group pauses to fill its pipeline and to pass on its sums, the longer the more they are.
_PAUSE_SECONDS, _PAUSE_PER_BYTE = 7.8e-7, 1.7e-11
_BULK_PAUSE, _PORTABLE_PAUSE = 0.5, 0.8  # of that; `thin` takes all of it, to add its layers
_RAGGED_PAUSE_PER_BYTE = 5.6e-9  # of one work-item's sums, where `tiled` stores them one by one
_START_FMAS = 50  # a work-item of `tiled` or `direct` takes the time of so many to find its place

# A unit runs at half its speed when it holds this few work-items on tensor cores. Elsewhere what
# counts is the bytes of their sums, within limits: their chains of FMAs hide each other's latency.
_HIDING_ITEMS, _HIDING_BYTES = 100, 4800
_LEAST_ITEM_BYTES, _MOST_ITEM_BYTES = 64, 256
_SCHEDULED_ITEMS = 128  # a unit issues for this many work-items at once, or idles in part
_BY_ELEMENTS, _TRANSPOSING = 1.08, 1.08  # the time of a step, for each operand that is read so
_DIRECT_CACHED_K, _DIRECT_UNCACHED = 32, 1.5  # the same for `direct`, whose long rows leave L1
# Graphics cards run float64 at down to 1/64 of float32; the card that the speeds come from, at 1/2.
_WEAK_FLOAT64 = 32

# Bytes that a unit fetches from the cache, and stores to it, for each operation of its peak.
_FETCH_RATE, _STORE_RATE = 0.39, 0.15
_BULK_FETCH = 0.85  # the copy engine's time, against that of other fetches
# What the tensor cores' copies cost where rows start on less than so many bytes.
_MISALIGNED = {CHUNK_BYTES: 5.0, SECTOR_BYTES: 4.0, LINE_BYTES: 2.1}
# The same for rows of a result that start inside a chunk, and for such rows of a half type.
_RAGGED_STORES, _RAGGED_HALF_STORES = 1.9, 2.9
_BULK_STORES = 1.35  # for rows that start inside a sector
_NARROW_STORES = 1.4  # where a portable kernel's results are narrower than its sums
_DIRECT_STORES = 1.2  # for each chunk in a row of its tile
_MEMORY_SHARE = 0.61  # of what such stores lose, memory loses this much too
_FEW_LAYERS = 4.0  # the cost of fetches by elements, where a warp of `thin` reads several columns
_LINE_OPERATIONS = 190  # a load takes the time of so many, for each line of L1 that it touches
_WARP = 32

# The cache holds all of a product up to the first size, and none that counts from the second on.
_CACHED_BYTES, _UNCACHED_BYTES = 3.2e7, 4.5e7
_CACHE_RATE = 0.07  # its bytes for each operation of the device's peak
_CACHE_LATENCY, _MEMORY_LATENCY = 3.1e-7, 6.3e-7  # in seconds

# Times against those of a plain pass over memory.
_STREAMED, _SCATTERED, _RELAID, _GATHERED = 1.02, 0.88, 0.97, 1.02
_RUN_BYTES = 13  # that memory loses for each run of consecutive ones
_SQUARE, _SQUARE_BYTES = 64, 9000  # a copy costs this much a square, even a nearly empty one


class Estimate(NamedTuple):
    seconds: float  # from any re-laying to the end of `gather`
    schedule: Schedule
    reuses: Reuses  # by which the operands' routes are to be chosen


class _Operand(NamedTuple):
    """What reading one operand costs."""

    size: float  # in bytes, as the kernel reads it
    traffic: float  # the same, with what memory loses
    step_bytes: float  # that one work-group fetches in a step
    fetch_cost: float  # of those, against aligned ones
    slowdown: float  # of the arithmetic
    copied: float  # bytes that a pass moves to re-lay it


def _operands(
    types: Types, tile: Tile, extent: Extent, accesses: Accesses, reuses: Reuses
) -> list[_Operand]:
    members, k, found = extent.members, extent.k, []
    sides = zip(types[:2], accesses, reuses, extent[1:3], tile.size, strict=True)
    for own, access, reuse, lines, tile_lines in sides:
        reading, is_copied = _routes.reading_of(tile, types, own, access, reuse)
        width, terms = reading.dtype.itemsize, min(tile.depth, k)
        size = members * lines * k * width * (1 + tile.split)
        run = (terms if reading.along_k else min(tile_lines, lines)) * width
        costs = []
        if tile.on_tensor_cores and not is_copied:
            costs = [x for least, x in _MISALIGNED.items() if access.alignment < least]
        elif tile.family == "thin" and not reading.along_k and lines > tile_lines:
            costs = [max(LINE_BYTES / run, 1)]  # each run takes as long as a whole line of cache
        elif tile.family == "thin" and reading.along_k and not reading.in_chunks:
            costs = [_FEW_LAYERS] if tile.layers < _WARP else []
        squares = members * divide_up(lines, _SQUARE) * divide_up(k, _SQUARE)
        copied = max(size + members * lines * k * own.itemsize, squares * _SQUARE_BYTES)
        slowdown = 1 if reading.in_chunks else _BY_ELEMENTS
        if tile.family == "tiled" and reading.along_k:
            slowdown *= _TRANSPOSING
        if tile.family == "direct" and k > _DIRECT_CACHED_K:
            slowdown *= _DIRECT_UNCACHED
        found.append(
            _Operand(
                size=size,
                traffic=size * (1 + _RUN_BYTES / max(run, SECTOR_BYTES)),
                step_bytes=lines / divide_up(lines, tile_lines) * terms * width / tile.groups,
                fetch_cost=max(costs, default=1) * (_BULK_FETCH if tile.family == "bulk" else 1),
                slowdown=slowdown,
                copied=copied * is_copied,
            )
        )
    return found


def _scattered_lines(types: Types, tile: Tile, m: int, accesses: Accesses) -> float:
    """Count the lines of L1 that a step of `thin` touches, if its layers lie apart in `a`."""
    of_a, of_b = accesses
    if tile.family != "thin" or of_a.along_k or not of_b.along_k or m == 1:
        return 0
    chunk = CHUNK_BYTES // sum_storage(types).itemsize
    reading, _ = _routes.reading_of(tile, types, types.a, of_a, 0)
    is_across = reading.in_chunks and tile.rows >= chunk  # as A_ACROSS in kernels/thin.cl
    loads = tile.rows / chunk if is_across else tile.rows * parts(types.a)  # for each term
    lines = min(tile.layers, _WARP) * min(chunk * m * types.a.itemsize / LINE_BYTES, 1)
    return tile.items / _WARP * tile.depth / tile.layers * loads * lines


def _store_cost(types: Types, tile: Tile, n: int) -> float:
    """Return the time of storing the result, against that of storing it in whole, dense chunks."""
    size = types.result.itemsize
    if tile.family == "direct":
        return _DIRECT_STORES * divide_up(tile.columns * size, CHUNK_BYTES)
    cost = _BULK_STORES if tile.family == "bulk" and n * size % SECTOR_BYTES else 1
    if not tile.on_tensor_cores and size < sum_storage(types).itemsize:
        cost = _NARROW_STORES
    if n * size % CHUNK_BYTES:
        cost *= _RAGGED_HALF_STORES if tile.on_tensor_cores and size <= 2 else _RAGGED_STORES
    return cost


def _pause_seconds(types: Types, tile: Tile, n: int) -> float:
    sums = tile.rows * tile.columns * sum_storage(types).itemsize / tile.groups
    pause = _PAUSE_SECONDS + sums * _PAUSE_PER_BYTE
    if tile.family == "bulk":  # whose loaders run ahead
        pause *= _BULK_PAUSE
    if tile.family in ("tiled", "direct"):
        pause *= _PORTABLE_PAUSE
    if tile.family == "tiled" and n * types.result.itemsize % CHUNK_BYTES:
        pause += sums / tile.items * _RAGGED_PAUSE_PER_BYTE
    return pause


def _lag(types: Types, tile: Tile) -> float:
    """Count the work-groups with which a unit runs at half its speed."""
    if tile.on_tensor_cores:
        return _HIDING_ITEMS / tile.items
    sums = tile.rows * tile.columns * sum_storage(types).itemsize / tile.items
    return _HIDING_BYTES / min(max(sums, _LEAST_ITEM_BYTES), _MOST_ITEM_BYTES) / tile.items


def _overlapped(x: float, y: float, z: float = 0) -> float:
    """Return the time of things that go on at once, and hinder each other when about equal."""
    return float((x**4 + y**4 + z**4) ** 0.25)


def _step_seconds(traits: Traits, types: Types, tile: Tile) -> float:
    """Estimate the time that a full compute unit spends on one step of one work-group."""
    rate = traits.unit_rate * tile.speed
    if types.sum.char in "dD" and not traits.fast_float64:
        rate /= _WEAK_FLOAT64
    return 2 * tile.rows * tile.columns * tile.depth / (1 + tile.split) / rate / tile.groups


def busy_seconds(traits: Traits, types: Types, tile: Tile, extent: Extent) -> float:
    """Estimate the arithmetic of a product that keeps the whole device busy."""
    tiles = extent.members * divide_up(extent.m, tile.rows) * divide_up(extent.n, tile.columns)
    steps = tiles * tile.groups * _schedule.steps_of(tile, extent.k)
    return steps * _step_seconds(traits, types, tile) / traits.units


def launch_seconds(traits: Traits) -> float:
    return _EARLY_LAUNCH_SECONDS if traits.early_starts else _LAUNCH_SECONDS


def with_host(seconds: float, passes: int = 0) -> float:
    """Return a call's time in a loop. Where the host sets the pace, the device's decides ties."""
    return max(seconds, _CALL_SECONDS + passes * _HOST_LAUNCH_SECONDS + seconds / 8)


class _Model:
    """One product with one tile, for which schedules can then be compared."""

    def __init__(
        self,
        traits: Traits,
        types: Types,
        tile: Tile,
        extent: Extent,
        accesses: Accesses,
        reuses: Reuses,
    ) -> None:
        self.traits, self.tile, self.k = traits, tile, extent.k
        self.operands = a, b = _operands(types, tile, extent, accesses, reuses)
        self.occupancy = tile.occupancy(traits, types)
        self.step = _step_seconds(traits, types, tile) * a.slowdown * b.slowdown
        fetched = sum(x.step_bytes * x.fetch_cost for x in self.operands)
        touched = _scattered_lines(types, tile, extent.m, accesses)
        self.fetch = (fetched / _FETCH_RATE + touched * _LINE_OPERATIONS) / traits.unit_rate
        self.pause, self.lag = _pause_seconds(types, tile, extent.n), _lag(types, tile)

        result, store_cost = types.result.itemsize, _store_cost(types, tile, extent.n)
        elements = min(tile.rows, extent.m) * min(tile.columns, extent.n)
        self.slot_bytes = elements * sum_storage(types).itemsize
        self.result_bytes = elements * result * store_cost

        written = extent.members * extent.m * extent.n * result
        missed = (a.size + b.size + written - _CACHED_BYTES) / (_UNCACHED_BYTES - _CACHED_BYTES)
        missed = min(max(missed, 0), 1)
        cache_rate = traits.units * traits.unit_rate * _CACHE_RATE
        self.bandwidth = 1 / (missed / traits.bandwidth + (1 - missed) / cache_rate)
        traffic = a.traffic + b.traffic + written * (1 + (store_cost - 1) * _MEMORY_SHARE)
        self.memory = traffic * _STREAMED / self.bandwidth
        ahead = tile.stages - 1 - (tile.family == "wgmma")  # steps whose fetches are under way
        self.latency = (_CACHE_LATENCY + missed * (_MEMORY_LATENCY - _CACHE_LATENCY)) / ahead

    def _wave(self, held: float, steps: float, stored: float) -> float:
        """Time a unit that holds so many work-groups. A nearly empty one hides less latency."""
        share = (held + self.lag) / (self.occupancy + self.lag)
        step = _overlapped(self.step * self.occupancy * share, held * self.fetch, self.latency)
        storing = held * stored / self.tile.groups / (_STORE_RATE * self.traits.unit_rate)
        return steps * step + self.pause + storing

    def _phase(self, workers: int, steps: float, stored: float) -> float:
        """Time the busiest unit, where each worker takes `steps` steps and stores so many bytes."""
        groups, items = workers * self.tile.groups, self.tile.items
        waves, rest = divmod(divide_up(groups, self.traits.units), self.occupancy)
        held = min(round_up(rest * items, _SCHEDULED_ITEMS) / items, self.occupancy)
        last = self._wave(held, steps, stored) if rest else 0
        return waves * self._wave(self.occupancy, steps, stored) + last

    def seconds(self, schedule: Schedule) -> float:
        tile, shared = self.tile, schedule.shared
        # The direct kernel stages nothing, so it pays only for the terms of a step that exist.
        steps = self.k / tile.depth if tile.family == "direct" else schedule.span
        if tile.family in ("tiled", "direct"):
            steps += _START_FMAS / (tile.part[0] * tile.part[1] * tile.depth)
        busy = self._phase(schedule.whole, steps, self.result_bytes)
        passes = [x.copied * _RELAID / self.traits.bandwidth for x in self.operands if x.copied]
        if shared:
            sharing = self._phase(schedule.sharers, schedule.share, self.slot_bytes)
            pieces = schedule.sharers
            if schedule.span % schedule.share:  # workers that are all at different k share no reads
                step_bytes = sum(x.step_bytes for x in self.operands) * tile.groups
                reading = shared * schedule.span * step_bytes * _SCATTERED / self.bandwidth
                sharing, pieces = max(sharing + self.pause, reading), schedule.slots
            busy += sharing
            gathering = (pieces + shared) * self.slot_bytes * _GATHERED / self.traits.bandwidth
            passes.append(gathering + schedule.k_splits * _SLOT_SECONDS)
        total = _BULK_START_SECONDS if tile.family == "bulk" else _START_SECONDS
        total += _overlapped(busy, self.memory) + sum(passes)
        total += len(passes) * launch_seconds(self.traits)
        return with_host(total, len(passes))


@lru_cache(maxsize=4096)
def best(
    traits: Traits, types: Types, tile: Tile, extent: Extent, cuts: Cuts, accesses: Accesses
) -> Estimate:
    """Find the best schedule. Where re-laying the operands is optional, try it both ways."""
    schedules, estimates = _schedule.options(traits, types, tile, extent, cuts), []
    for reuses in _routes.reuse_options(tile, types, extent, accesses):
        model = _Model(traits, types, tile, extent, accesses, reuses)
        estimates += [Estimate(model.seconds(x), x, reuses) for x in schedules]
    return min(estimates)
