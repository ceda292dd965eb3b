"""Adapts a product's launches to another count of rows, within the range that was planned for."""

from __future__ import annotations

from typing import NamedTuple

from ..codegen import _job
from ..plan import _schedule, _tensor_maps
from ..plan._schedule import Schedule, divide_up
from ..plan._tensor_maps import TensorMap
from ..plan._tiles import Tile
from ..runtime._engine import Sized


class Grid(NamedTuple):
    """How many work-groups a tile's two kernels take."""

    tile: Tile
    items: int  # in a work-group of `product`
    most_workers: int  # at once, for a kernel whose work-groups take one after another; or 0
    tile_chunks: int

    def groups(self, schedule: Schedule) -> int:
        if self.most_workers:
            return min(schedule.workers, self.most_workers) * self.tile.groups
        return divide_up(schedule.workers * self.tile.items, self.items)

    def chunks(self, schedule: Schedule) -> int:
        """Count the work-items of `gather`. It is launched even where nothing is left to split."""
        return max(schedule.split, 1) * self.tile_chunks


class Product(NamedTuple):
    """One product as it was launched. It holds no buffer."""

    grid: Grid
    schedule: Schedule  # for the top of the range
    job: bytes
    maps: tuple[TensorMap, ...]
    m: int
    n: int
    side: int  # 0 if m varies, and 1 if n does

    def _sized(self, lines: int) -> tuple[Schedule, bytes]:
        m, n = (self.m, lines) if self.side else (lines, self.n)
        schedule = _schedule.narrowed(self.schedule, self.grid.tile, m, n)
        return schedule, _job.resized(self.job, m, n, schedule)

    def product(self, lines: int) -> Sized:
        schedule, job = self._sized(lines)
        maps = self.maps and _tensor_maps.resized(self.maps, self.side, lines)
        return self.grid.groups(schedule), job, maps

    def gather(self, group_items: int, lines: int) -> Sized:
        schedule, job = self._sized(lines)
        return divide_up(self.grid.chunks(schedule), group_items), job, ()
