"""Estimates how long one product takes with a given tile and schedule.

The numbers in it are the device's `Fit`.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from ...._base._dtypes import Types
from . import _routes, _schedule
from ._fit import Fit
from ._routes import Accesses, Reuses
from ._schedule import Cuts, Extent, Schedule, divide_up, round_up
from ._tiles import CHUNK_BYTES, Tile, parts, sum_storage
from ._traits import Traits
from ._views import LINE_BYTES, SECTOR_BYTES

_WARP = 32
_SCHEDULED_ITEMS = 128  # a unit issues for this many work-items at once, or idles in part
_SQUARE = 64  # the side of what a work-group of kernels/pack.cl copies


class Estimate(NamedTuple):
    seconds: float  # from any re-packing to the end of `gather`
    schedule: Schedule
    reuses: Reuses  # by which the operands' routes are to be chosen


class _Operand(NamedTuple):
    """What reading one operand costs."""

    size: float  # in bytes, as the kernel reads it
    traffic: float  # the same, with what memory loses
    step_bytes: float  # that one work-group fetches in a step
    fetch_cost: float  # of those, against aligned ones
    slowdown: float  # of the arithmetic
    copied: float  # bytes that a pass moves to pack it


def _operands(
    fit: Fit, types: Types, tile: Tile, extent: Extent, accesses: Accesses, reuses: Reuses
) -> list[_Operand]:
    members, k, found = extent.members, extent.k, []
    sides = zip(types[:2], accesses, reuses, extent[1:3], tile.size, strict=True)
    for own, access, reuse, lines, tile_lines in sides:
        reading, is_copied = _routes.reading_of(tile, types, own, access, reuse)
        stored = access.coding.width if access.coding else own.itemsize
        width, terms = stored if reading.coding else reading.dtype.itemsize, min(tile.depth, k)
        size = members * lines * k * width * (1 + tile.tf32)
        run = (terms if reading.along_k else min(tile_lines, lines)) * width
        costs = []
        if tile.on_tensor_cores and not is_copied:
            factors = fit.fetch_inside_chunk, fit.fetch_inside_sector, fit.fetch_inside_line
            sizes = CHUNK_BYTES, SECTOR_BYTES, LINE_BYTES
            costs = [x for x, least in zip(factors, sizes, strict=True) if access.alignment < least]
        elif tile.family == "thin" and not reading.along_k and lines > tile_lines:
            costs = [max(LINE_BYTES / run, 1)]  # each run takes as long as a whole line of cache
        elif tile.family == "thin" and reading.along_k and not reading.in_chunks:
            costs = [fit.few_layers] if tile.layers < _WARP else []
        squares = members * divide_up(lines, _SQUARE) * divide_up(k, _SQUARE)
        copied = max(size + members * lines * k * stored, squares * fit.square_bytes)
        slowdown = 1 if reading.in_chunks else fit.by_elements
        if tile.family == "thin" and reading.coding:
            slowdown *= fit.expanding
        if tile.family == "tiled" and reading.along_k:
            slowdown *= fit.transposing
        if tile.family == "direct" and k > fit.direct_cached_k:
            slowdown *= fit.direct_uncached
        found.append(
            _Operand(
                size=size,
                traffic=size * (1 + fit.run_bytes / max(run, SECTOR_BYTES)),
                step_bytes=lines / divide_up(lines, tile_lines) * terms * width / tile.groups,
                fetch_cost=max(costs, default=1) * (fit.tma_fetch if tile.uses_tma else 1),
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


def _store_cost(fit: Fit, types: Types, tile: Tile, n: int) -> float:
    """Return the time of storing the result, against that of storing it in whole, dense chunks."""
    size = types.result.itemsize
    if tile.family == "direct":
        return fit.direct_stores * divide_up(tile.columns * size, CHUNK_BYTES)
    cost = fit.tma_stores if tile.uses_tma and n * size % SECTOR_BYTES else 1
    if not tile.on_tensor_cores and size < sum_storage(types).itemsize:
        cost = fit.narrow_stores
    if n * size % CHUNK_BYTES:
        cost *= fit.ragged_half_stores if tile.on_tensor_cores and size <= 2 else fit.ragged_stores
    return cost


def _pause_seconds(fit: Fit, types: Types, tile: Tile, n: int) -> float:
    sums = tile.rows * tile.columns * sum_storage(types).itemsize / tile.groups
    pause = fit.pause_seconds + sums * fit.pause_per_byte
    if tile.uses_tma:  # whose loaders run ahead
        pause *= fit.tma_pause
    if tile.family in ("tiled", "direct"):
        pause *= fit.portable_pause
    if tile.family == "tiled" and n * types.result.itemsize % CHUNK_BYTES:
        pause += sums / tile.items * fit.ragged_pause_per_byte
    return pause


def _lag(fit: Fit, types: Types, tile: Tile) -> float:
    """Count the work-groups with which a unit runs at half its speed."""
    if tile.on_tensor_cores:
        return fit.hiding_items / tile.items
    sums = tile.rows * tile.columns * sum_storage(types).itemsize / tile.items
    return fit.hiding_bytes / min(max(sums, fit.least_item_bytes), fit.most_item_bytes) / tile.items


def overlapped(x: float, y: float, z: float = 0) -> float:
    """Return the time of things that go on at once, and hinder each other when about equal."""
    return float((x**4 + y**4 + z**4) ** 0.25)


def _step_seconds(traits: Traits, types: Types, tile: Tile) -> float:
    """Estimate the time that a full compute unit spends on one step of one work-group."""
    rate = traits.unit_rate * traits.fit.speeds[tile.table][tile.name]
    if types.sum.char in "dD" and not traits.fast_float64:
        rate /= traits.fit.weak_float64
    return 2 * tile.rows * tile.columns * tile.depth / (1 + tile.tf32) / rate / tile.groups


def busy_seconds(traits: Traits, types: Types, tile: Tile, extent: Extent) -> float:
    """Estimate the arithmetic of a product that keeps the whole device busy."""
    tiles = extent.members * divide_up(extent.m, tile.rows) * divide_up(extent.n, tile.columns)
    steps = tiles * tile.groups * _schedule.steps_of(tile, extent.k)
    return steps * _step_seconds(traits, types, tile) / traits.units


def launch_seconds(traits: Traits) -> float:
    return traits.fit.early_launch_seconds if traits.early_starts else traits.fit.launch_seconds


def with_host(fit: Fit, seconds: float, passes: int = 0) -> float:
    """Return a call's time in a loop. Where the host sets the pace, the device's decides ties."""
    return max(seconds, fit.call_seconds + passes * fit.host_launch_seconds + seconds / 8)


class Model:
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
        self.traits, self.tile, self.k, fit = traits, tile, extent.k, traits.fit
        self.operands = a, b = _operands(fit, types, tile, extent, accesses, reuses)
        self.occupancy = tile.occupancy(traits, types)
        self.step = _step_seconds(traits, types, tile) * a.slowdown * b.slowdown
        fetched = sum(x.step_bytes * x.fetch_cost for x in self.operands)
        touched = _scattered_lines(types, tile, extent.m, accesses)
        self.fetch = (fetched / fit.fetch_rate + touched * fit.line_operations) / traits.unit_rate
        self.pause, self.lag = _pause_seconds(fit, types, tile, extent.n), _lag(fit, types, tile)

        result, store_cost = types.result.itemsize, _store_cost(fit, types, tile, extent.n)
        elements = min(tile.rows, extent.m) * min(tile.columns, extent.n)
        self.slot_bytes = elements * sum_storage(types).itemsize
        self.result_bytes = elements * result * store_cost

        written = extent.members * extent.m * extent.n * result
        missed = (a.size + b.size + written - fit.cached_bytes) / (
            fit.uncached_bytes - fit.cached_bytes
        )
        missed = min(max(missed, 0), 1)
        cache_rate = traits.units * traits.unit_rate * fit.cache_rate
        self.bandwidth = 1 / (missed / traits.bandwidth + (1 - missed) / cache_rate)
        traffic = a.traffic + b.traffic + written * (1 + (store_cost - 1) * fit.memory_share)
        self.memory = traffic * fit.streamed / self.bandwidth
        # The steps whose fetches are under way.
        ahead = tile.stages - {"wgmma": 2, "decode": 0}.get(tile.family, 1)
        self.latency = (
            fit.cache_latency + missed * (fit.memory_latency - fit.cache_latency)
        ) / ahead

    def _wave(self, held: float, steps: float, stored: float) -> float:
        """Time a unit that holds so many work-groups. A nearly empty one hides less latency."""
        share = (held + self.lag) / (self.occupancy + self.lag)
        step = overlapped(self.step * self.occupancy * share, held * self.fetch, self.latency)
        store_rate = self.traits.fit.store_rate * self.traits.unit_rate
        storing = held * stored / self.tile.groups / store_rate
        return steps * step + self.pause + storing

    def _phase(self, workers: int, steps: float, stored: float) -> float:
        """Time the busiest unit, where each worker takes `steps` steps and stores so many bytes."""
        groups, items = workers * self.tile.groups, self.tile.items
        waves, rest = divmod(divide_up(groups, self.traits.units), self.occupancy)
        held = min(round_up(rest * items, _SCHEDULED_ITEMS) / items, self.occupancy)
        last = self._wave(held, steps, stored) if rest else 0
        return waves * self._wave(self.occupancy, steps, stored) + last

    def seconds(self, schedule: Schedule) -> tuple[float, float]:
        """Return a call's time on the device, and its time in a loop on the host."""
        tile, split, fit = self.tile, schedule.split, self.traits.fit
        # The direct kernel stages nothing, so it pays only for the terms of a step that exist.
        steps = self.k / tile.depth if tile.family == "direct" else schedule.tile_steps
        if tile.family in ("tiled", "direct"):
            steps += fit.start_fmas / (tile.part[0] * tile.part[1] * tile.depth)
        busy = self._phase(schedule.whole, steps, self.result_bytes)
        passes = [x.copied * fit.packed / self.traits.bandwidth for x in self.operands if x.copied]
        if schedule.cluster > 1:
            busy += self._phase(schedule.workers, schedule.worker_steps, self.slot_bytes)
            busy += fit.cluster_seconds
        elif split:
            sharing = self._phase(schedule.stream_k_workers, schedule.worker_steps, self.slot_bytes)
            pieces = schedule.stream_k_workers
            if schedule.tile_steps % schedule.worker_steps:  # all at different k: no shared reads
                step_bytes = sum(x.step_bytes for x in self.operands) * tile.groups
                reading = split * schedule.tile_steps * step_bytes * fit.scattered / self.bandwidth
                sharing, pieces = max(sharing + self.pause, reading), schedule.slots
            busy += sharing
            gathering = (pieces + split) * self.slot_bytes * fit.gathered / self.traits.bandwidth
            passes.append(gathering + schedule.k_splits * fit.slot_seconds)
        total = fit.tma_start_seconds if tile.uses_tma else fit.start_seconds
        total += overlapped(busy, self.memory) + sum(passes)
        total += len(passes) * launch_seconds(self.traits)
        return total, with_host(fit, total, len(passes))


@lru_cache(maxsize=4096)
def best(
    traits: Traits, types: Types, tile: Tile, extent: Extent, cuts: Cuts, accesses: Accesses
) -> Estimate:
    """Find the best schedule. Where re-packing the operands is optional, try it both ways."""
    schedules, estimates = _schedule.options(traits, types, tile, extent, cuts), []
    for reuses in _routes.reuse_options(tile, types, extent, accesses):
        model = Model(traits, types, tile, extent, accesses, reuses)
        estimates += [Estimate(model.seconds(x)[1], x, reuses) for x in schedules]
    return min(estimates)
