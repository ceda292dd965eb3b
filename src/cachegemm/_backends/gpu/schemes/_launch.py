"""Enqueues the kernels for one block whose operands are all on the device."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...._base._dtypes import DType, Types, type_code
from ..codegen import _job, _programs
from ..codegen._programs import Packing
from ..plan import _choice, _routes, _schedule, _tensor_maps, _views
from ..plan._coding import BRICK_DEPTH, PANEL_COLUMNS
from ..plan._routes import Reading
from ..plan._schedule import Cuts, Extent, Schedule, divide_up, round_up
from ..plan._tiles import CHUNK_BYTES, Tile, sum_storage
from ..plan._views import View, transposed
from ..runtime._engine import Scratch, Sized, Stream, unchanged
from ..runtime._protocol import Kernel
from . import _resizing

_PASS_ITEMS, _FEW_PASS_ITEMS = 256, 64  # in a work-group of the kernels that only pass over memory
_RAGGED_K = 384  # up to here, storing ragged rows takes long enough to deserve a build of its own
_ON_TRIAL = frozenset({"decode", "mma", "wgmma", "bulk"})  # _trials.py tries these before their use
_OCTET, _EXPANDED_DEPTH = 8, 4 * BRICK_DEPTH  # as in kernels/expand.cl
TF32 = (("TF32", 1),)
_NO_LAYOUT = (0, 0, 0, 0)
NO_SCHEDULE = Schedule(0, 0, 0, 0, 0, 0)


class Recipe(NamedTuple):
    """What all blocks of one product have in common."""

    types: Types
    mode: str
    alpha: bytes  # unused where a block has `alphas`
    beta: bytes = b""
    reads_out: bool = False
    activation: str | None = None
    conjugates: tuple[bool, bool] = (False, False)
    shift: bytes = b""  # a bias that is one number
    side: int | None = None  # 0 or 1 where the plan is for a range of m, or of n


def bare(types: Types, **more: Any) -> Recipe:
    """Return the recipe of `a @ b` alone."""
    return Recipe(types, "standard", np.ones((), types.scale).tobytes(), **more)


class Block(NamedTuple):
    a: View
    b: View
    out: View
    alphas: View | None = None
    bias: View | None = None
    carried: View | None = None  # the totals, between the blocks of k
    resumes: bool = False
    suspends: bool = False

    @property
    def extent(self) -> Extent:
        return Extent(*self.out.shape, self.a.shape[2])


def pack(
    stream: Stream,
    source: View,
    target: View,
    verdict: object = None,
    rows_vary: bool | None = None,
) -> None:
    """Copy to a row-major view, converting to its type; with a `verdict`, split into TF32 parts."""
    transposes = not _views.is_row_major(source)
    if verdict is None and source.dtype == target.dtype:
        source, target = _views.in_words(source, target)
    packing = Packing(source.dtype, target.dtype, transposes, () if verdict is None else TF32)
    pack_parts(stream, packing, source, target, 0, verdict, rows_vary)


def pack_parts(
    stream: Stream,
    packing: Packing,
    source: View,
    target: View,
    apart: int,
    notes: object,
    rows_vary: bool | None = None,
) -> None:
    """Run kernels/pack.cl. The parts of a value go to places `apart` elements from each other.

    Where a call may be replayed with other rows, `rows_vary` says whether these are those.
    """
    engine, limit = stream.engine, stream.engine.traits.group_items
    while True:
        side, lines = _programs.pack_geometry(engine.traits, packing.target.itemsize, limit)
        kernel = engine.kernels(_programs.pack_source, packing, limit)["pack"]
        if side * lines <= kernel.group_items:
            break
        limit = kernel.group_items
    members, rows, columns = source.shape
    across = (members if target.strides[0] else 1) * divide_up(columns, side)
    move = partial(_job.MOVE.pack, *source.layout, *target.layout, apart)

    def sized(count: int) -> Sized:
        count = count if rows_vary else rows
        return across * divide_up(count, side), move(count, columns), ()

    (groups, parameters, _), items = sized(rows), side * lines
    buffers, resize = (source.buffer, target.buffer, notes), None if rows_vary is None else sized
    stream.launch(kernel, groups * items, items, parameters, buffers, resize=resize)


def form_of(recipe: Recipe, block: Block) -> _job.Form:
    no_array = _job.IN_JOB if recipe.shift else _job.NO_TYPE
    return _job.Form(
        result_type=type_code(recipe.types.result),
        bias_type=no_array if block.bias is None else type_code(block.bias.dtype),
        alphas_type=_job.NO_TYPE if block.alphas is None else type_code(block.alphas.dtype),
        reads_out=recipe.reads_out,
        activation=_job.ACTIVATIONS[recipe.activation],
        resumes=block.resumes,
        suspends=block.suspends,
    )


def chunk_of(types: Types) -> int:
    """Count the sums in a chunk."""
    return CHUNK_BYTES // sum_storage(types).itemsize


def _stores_elements(tile: Tile, types: Types, block: Block) -> bool:
    is_ragged = not block.out.is_aligned(chunk_of(types)) and not block.suspends
    return tile.family == "tiled" and is_ragged and block.extent.k <= _RAGGED_K


class Launcher(NamedTuple):
    stream: Stream
    scratch: Scratch
    verdict: object = None  # the buffer in which a scan of the operands says which launches run
    gate: int = _job.UNGATED

    def scanning(self) -> Launcher:
        """Return a launcher with a new verdict, which has only the first bit."""
        verdict = self.scratch.buffer(_job.VERDICT_BYTES)
        reset = self.stream.engine.kernels(_programs.verdict_source)["reset"]
        self.stream.launch(reset, 1, 1, _job.RESET, [verdict], resize=unchanged(1, _job.RESET))
        return self._replace(verdict=verdict)

    def arguments(
        self, recipe: Recipe, block: Block, schedule: Schedule, slots: object = None
    ) -> tuple[bytes, list[Any]]:
        views = block[:6]
        job = _job.JOB.pack(
            recipe.alpha,
            recipe.beta,
            recipe.shift,
            *(x for view in views for x in (_NO_LAYOUT if view is None else view.layout)),
            *block.extent[1:],
            *recipe.conjugates,
            sum(block.out.is_aligned(x * chunk_of(recipe.types)) for x in (1, 2)),
            self.gate,
            *form_of(recipe, block),
            *schedule[:6],
        )
        if recipe.beta:  # which a scheme's own products lack
            job = _job.WithFactors(job)
        return job, [*(view and view.buffer for view in views), slots, self.verdict]

    def _pass_items(self, kernel: Kernel, items: int) -> int:
        """Size the work-groups of a pass. Smaller ones reach more units."""
        traits = self.stream.engine.traits
        group = min(_PASS_ITEMS, traits.group_items, kernel.group_items)
        return min(group, _FEW_PASS_ITEMS) if items < group * traits.units else group

    def run_pass(self, kernel: Kernel, items: int, parameters: bytes, buffers: list[Any]) -> None:
        self.stream.launch(kernel, items, self._pass_items(kernel, items), parameters, buffers)

    def expand(self, lines: View, target: View, indices: object = None) -> None:
        """Expand columns of quantised weights, or those that `indices` names, into padded rows."""
        assert lines.coding is not None
        variant = lines.coding._replace(halves=()), target.dtype, indices is not None
        kernel = self.stream.engine.kernels(_programs.expand_source, *variant)["expand"]
        _, count, k = target.shape
        job = _job.TWO_VIEWS.pack(*transposed(lines).layout, *transposed(target).layout, count, k)
        items = divide_up(count, PANEL_COLUMNS) * divide_up(k, _EXPANDED_DEPTH) * BRICK_DEPTH
        group, buffers = self._pass_items(kernel, items), [lines.buffer, target.buffer, indices]
        resize = unchanged(divide_up(items, group), job)
        self.stream.launch(kernel, items, group, job, buffers, resize=resize)

    def expanded(self, lines: View, dtype: DType) -> View:
        members, count, k = lines.shape
        copy = self.scratch.view(_routes.room_for(lines, dtype, round_up(k, _OCTET)))
        copy = copy._replace(shape=(members, count, k))
        self.expand(lines, copy)
        return copy

    def _prepared(
        self, tile: Tile, recipe: Recipe, lines: View, reuse: int, side: int
    ) -> tuple[Reading, View]:
        reading, room = _routes.route(tile, recipe.types, lines, reuse)
        if room is None:
            return reading, lines
        if lines.coding:
            lines = self.expanded(lines, reading.dtype)
            if not tile.tf32:
                return reading, lines
        members, rows, columns = room.shape
        varies = None if recipe.side is None else recipe.side == side
        if varies and reading.along_k:
            rows = _schedule.top_of_range(rows)
        copy = self.scratch.view(room._replace(shape=(members, rows, columns)))
        copy = copy._replace(shape=room.shape)
        source = lines if reading.along_k else transposed(lines)
        pack(self.stream, source, copy, self.verdict if tile.tf32 else None, varies)
        return reading, copy if reading.along_k else transposed(copy)

    def product(self, recipe: Recipe, block: Block, tile: Tile, cuts: Cuts) -> None:
        engine, types = self.stream.engine, recipe.types
        extent = _schedule.planned(block.extent, recipe.side)
        accesses = _routes.accesses(block.a, block.b)
        _, schedule, reuses = _choice.estimate(engine.traits, types, tile, extent, cuts, accesses)
        reading_a, a = self._prepared(tile, recipe, block.a, reuses[0], 0)
        reading_b, b = self._prepared(tile, recipe, transposed(block.b), reuses[1], 1)
        readings = reading_a, reading_b
        if tile.family == "direct":  # one build serves all layouts
            readings = Reading(reading_a.dtype, True, True), Reading(reading_b.dtype, True, True)
        if not self.run_tile(
            recipe, block._replace(a=a, b=transposed(b)), tile, schedule, readings
        ):
            engine.failed |= {tile.name}
            mode = "standard" if recipe.mode == "fast" else recipe.mode
            task, failed = _choice.Task(extent, types, mode), engine.failed | _ON_TRIAL
            self.product(recipe, block, _choice.fallback(engine.traits, task, failed)[0], cuts)

    def run_tile(
        self,
        recipe: Recipe,
        block: Block,
        tile: Tile,
        schedule: Schedule,
        readings: tuple[Reading, Reading],
    ) -> bool:
        """Multiply operands that the tile can read. False means that its build does not fit."""
        engine, types = self.stream.engine, recipe.types
        # On a CPU, a build for each form would cost more time than it saves.
        form = form_of(recipe, block) if engine.traits.local_bytes else None
        reproducible = tile.sums_in_runs(recipe.mode)
        variant = (tile, types.sum, types.scale, reproducible, readings, form)
        kernels = engine.kernels(
            _programs.product_source, *variant, _stores_elements(tile, types, block)
        )
        group_items = min(tile.group_items(engine.traits), kernels["product"].group_items)
        if group_items < tile.items:  # the build takes too many registers for its work-group
            return False
        slots = None
        if schedule.needs_gather:
            slots = self.scratch.buffer(_schedule.slot_bytes(types, tile, schedule))
        most = _schedule.at_once(engine.traits, types, tile) if tile.uses_tma else 0
        grid = _resizing.Grid(tile, group_items, most, tile.rows * tile.columns // chunk_of(types))
        _, m, n = block.out.shape
        own = _schedule.narrowed(schedule, tile, m, n)
        job, (left, right, out, *rest) = self.arguments(recipe, block, own, slots)
        # Each buffer that a kernel is given costs the driver time.
        uses_out = schedule.whole or reproducible or schedule.cluster > 1
        buffers = [left, right, out if uses_out else None, *rest]
        maps = _tensor_maps.maps(tile, readings, block.a, transposed(block.b))
        ranged = None
        if recipe.side is not None:
            ranged = _resizing.Product(grid, schedule, job, maps, m, n, recipe.side)
        items, resize = grid.groups(own) * group_items, ranged and ranged.product
        launch = partial(self.stream.launch, kernels["product"], items, group_items, job, buffers)
        launch(maps, resize, schedule.cluster)
        if schedule.needs_gather:
            kernel, buffers = kernels["gather"], [None, None, out, *rest]
            group = self._pass_items(kernel, grid.chunks(schedule))
            gather = ranged and partial(ranged.gather, group)
            self.stream.launch(kernel, grid.chunks(own), group, job, buffers, resize=gather)
        return True

    def assemble(
        self,
        kernel: Kernel,
        items: int,
        recipe: Recipe,
        block: Block,
        schedule: Schedule = NO_SCHEDULE,
        slots: object = None,
    ) -> None:
        """Run a scheme's last pass, which finds the products of its parts in place of `a`."""
        self.run_pass(kernel, items, *self.arguments(recipe, block, schedule, slots))
