"""What every scheme does, and the plain one, in which a tile multiplies the operands themselves."""

from __future__ import annotations

from typing import NamedTuple

from ..codegen import _job
from ..plan import _choice, _routes, _schedule
from ..plan._choice import Task
from ..plan._routes import Reuses
from ..plan._schedule import Cuts, Extent, Schedule, planned
from ..plan._tiles import Tile
from ..plan._traits import Traits
from ..plan._views import View
from ._launch import Block, Launcher, Recipe


class Request(NamedTuple):
    traits: Traits
    task: Task
    tiles: list[Tile]  # that suit the task as it is
    block: Extent  # the largest for those
    failed: frozenset[str]
    is_forced: bool  # whether the one tile was asked for by name


class Choice(NamedTuple):
    scheme: Scheme
    tile: Tile
    block: Extent
    cuts: Cuts = "anywhere"
    block_seconds: float = 0.0  # expected on the device

    def seconds(self, extent: Extent) -> float:
        return self.block_seconds * _choice.block_count(extent, self.block)


class Filling(NamedTuple):
    """How a block's largest product fills the device."""

    schedule: Schedule
    reuses: Reuses
    waves: float
    utilisation: float


class Scheme:
    """A way to compute one block of a product."""

    margin = 1.0  # by which it has to beat the plain product, to be worth its error and memory
    strassen_levels = 0
    takes_tf32 = False  # whether its tiles are those that multiply TF32 parts

    def estimate(self, request: Request) -> list[Choice]:
        """List the ways in which it can serve a request, each with its time."""
        traits, task, tiles, block, *_ = request
        tiles = [x for x in tiles if x.tf32 == self.takes_tf32]
        if not tiles:
            return []
        seconds, tile = _choice.fastest(traits, task, tiles, block)
        return [Choice(self, tile, block, _choice.allowed_cuts(task, block), seconds)]

    def _timed(
        self, traits: Traits, tiles: list[Tile], block: Extent, around: float, inner: list[Task]
    ) -> list[Choice]:
        """Time each tile on the `inner` products, beside passes that take `around` seconds."""
        times = {x: sum(_choice.seconds(traits, y, x, y.extent) for y in inner) for x in tiles}
        return [Choice(self, x, block, block_seconds=around + times[x]) for x in tiles]

    def inner(self, task: Task, block: Extent) -> Task:
        """Return the largest product that the tile itself runs for a block."""
        return task._replace(extent=block)

    def filling(self, traits: Traits, task: Task, choice: Choice, own: Extent) -> Filling:
        """`own` is the block itself, where the choice was made for the top of its range."""
        tile, inner = choice.tile, self.inner(task, choice.block)
        _, schedule, reuses = _choice.estimate(
            traits, inner.types, tile, inner.extent, choice.cuts, inner.accesses
        )
        if inner.extent == choice.block:
            schedule = _schedule.narrowed(schedule, tile, own.m, own.n)
        return Filling(schedule, reuses, *_schedule.waves(traits, inner.types, tile, schedule))

    def describe(
        self, choice: Choice, task: Task, lines: View, reuse: int
    ) -> tuple[str | None, View]:
        """Say what is done to a block of `a`, or of `b` transposed, and what the tile reads."""
        types = self.inner(task, choice.block).types
        reading, room = _routes.route(choice.tile, types, lines, reuse)
        if room is not None:
            if lines.coding:
                return "expanded", room
            return "split" if self.takes_tf32 else "packed", room
        return None if reading.in_chunks else "read by elements", lines

    def launch(self, launcher: Launcher, recipe: Recipe, block: Block, choice: Choice) -> None:
        launcher.product(recipe, block, choice.tile, choice.cuts)


class Guarded(Scheme):
    """A scheme of mode "fast". Blocks with extreme values take the standard product instead."""

    def multiply(self, launcher: Launcher, recipe: Recipe, block: Block, choice: Choice) -> None:
        """Enqueue the fast product. Packing the operands also scans them, and sets the verdict."""
        raise NotImplementedError

    def launch(self, launcher: Launcher, recipe: Recipe, block: Block, choice: Choice) -> None:
        """Enqueue both products, so that the host need not wait. The device runs one of them."""
        engine, launcher = launcher.stream.engine, launcher.scanning()
        self.multiply(launcher._replace(gate=_job.ORDINARY), recipe, block, choice)
        accesses = _routes.accesses(block.a, block.b)
        task = Task(planned(block.extent, recipe.side), recipe.types, "standard", accesses=accesses)
        standard = _choice.fallback(engine.traits, task, engine.failed)
        launcher._replace(gate=_job.EXTREME).product(recipe, block, *standard)
