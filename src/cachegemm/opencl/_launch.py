"""Enqueues the kernels for one block whose operands are all on the device."""

from __future__ import annotations

from typing import NamedTuple

from .._dtypes import DType, Types
from . import _choice, _job, _programs, _schedule, _views
from ._engine import Scratch, Stream
from ._programs import Reading
from ._schedule import Cuts, Extent, divide_up, round_up
from ._tiles import CHUNK_BYTES, Tile, sum_storage
from ._views import View, transposed

# The portable kernel reads any layout in place, more slowly. A pass that re-lays an operand pays
# once each of its elements is used this many times.
_RELAY_REUSE = 256
_GATHER_ITEMS = 256
_NO_LAYOUT = (0, 0, 0, 0)


class Recipe(NamedTuple):
    """What all blocks of one product have in common."""

    types: Types
    mode: str
    alpha: bytes  # unused where a block has `alphas`
    beta: bytes
    reads_out: bool = False
    activation: str | None = None
    conjugates: tuple[bool, bool] = (False, False)


class Block(NamedTuple):
    a: View
    b: View
    out: View
    alphas: View | None
    bias: View | None
    carried: View | None  # the totals, between the blocks of k
    resumes: bool
    suspends: bool


def lay(stream: Stream, source: View, target: View, verdict: object = None) -> None:
    """Copy to a row-major view, converting to its type; with a `verdict`, split into TF32 parts."""
    variant = (source.dtype, target.dtype, not _views.is_row_major(source), verdict is not None)
    kernel = stream.engine.kernels(_programs.lay_source, *variant)["lay"]
    side, lines = _programs.lay_geometry(stream.engine.traits, target.dtype)
    members, rows, columns = source.shape
    groups = (
        (members if target.strides[0] else 1) * divide_up(rows, side) * divide_up(columns, side)
    )
    move = _job.MOVE.pack(*source.layout, *target.layout, rows, columns)
    items = side * lines
    stream.launch(kernel, groups * items, items, move, source.buffer, target.buffer, verdict)


def _room_for(source: View, dtype: DType, columns: int) -> View:
    """Lay out a row-major copy. A stack broadcast from one matrix is stored once."""
    room = _views.padded((*source.shape[:2], columns), dtype)
    return room if source.strides[0] else room._replace(strides=(0, *room.strides[1:]))


def _same_bits(x: DType, y: DType) -> bool:
    return x == y or (x.kind in "iu" and y.kind in "iu" and x.itemsize == y.itemsize)


def _is_in_chunks(lines: View, along_k: bool) -> bool:
    chunk = CHUNK_BYTES // lines.dtype.itemsize
    rows = lines if along_k else transposed(lines)
    if not rows.is_aligned(chunk):
        return False
    if rows.shape[2] % chunk == 0 or rows.buffer is None:
        return True
    return bool(_views.nbytes(rows) <= rows.buffer.size)  # the last chunk is read whole


def route(tile: Tile, types: Types, lines: View, reuse: int) -> tuple[Reading, View | None]:
    """Decide how a kernel reads `a`, or `b` transposed, each element of which it uses `reuse` times.

    Where the operand is re-laid first, this also returns the row-major layout of the copy.
    """
    dtype = tile.operand_type(lines.dtype, types)
    along_k = _views.is_row_major(lines)
    if tile.split:
        return Reading(dtype, True, True), _room_for(
            lines, dtype, round_up(2 * lines.shape[2], tile.depth)
        )
    only_along_k = tile.on_tensor_cores and dtype.itemsize == 1
    fits = tile.family == "direct" or (_is_in_chunks(lines, along_k) and along_k >= only_along_k)
    if fits and _same_bits(lines.dtype, dtype):
        return Reading(dtype, along_k, True), None
    if tile.family == "tiled" and (reuse < _RELAY_REUSE or not _choice.overrides.get().relay):
        return Reading(lines.dtype, along_k, False), None
    along_k |= only_along_k
    rows = lines if along_k else transposed(lines)
    return Reading(dtype, along_k, True), _room_for(rows, dtype, rows.shape[2])


class _Launcher(NamedTuple):
    stream: Stream
    scratch: Scratch
    recipe: Recipe
    block: Block
    cuts: Cuts
    verdict: object = None  # the buffer in which `lay` says whether the operands can be split

    def _prepared(self, tile: Tile, lines: View, reuse: int) -> tuple[Reading, View]:
        reading, room = route(tile, self.recipe.types, lines, reuse)
        if room is None:
            return reading, lines
        copy = self.scratch.view(room)
        source = lines if reading.along_k else transposed(lines)
        lay(self.stream, source, copy, self.verdict if tile.split else None)
        return reading, copy if reading.along_k else transposed(copy)

    def _form(self) -> _job.Form:
        recipe, block = self.recipe, self.block
        return _job.Form(
            result_type=_job.type_code(recipe.types.result),
            bias_type=_job.NO_TYPE if block.bias is None else _job.type_code(block.bias.dtype),
            reads_out=recipe.reads_out,
            alpha_varies=block.alphas is not None,
            activation=_job.ACTIVATIONS[recipe.activation],
            resumes=block.resumes,
            suspends=block.suspends,
        )

    def product(self, tile: Tile, gate: int = _job.UNGATED) -> None:
        stream, recipe, block = self.stream, self.recipe, self.block
        traits, types = stream.engine.traits, recipe.types
        extent = Extent(*block.out.shape, block.a.shape[2])
        schedule = _schedule.best(traits, types, tile, extent, self.cuts)
        reading_a, a = self._prepared(tile, block.a, extent.n)
        reading_b, b = self._prepared(tile, transposed(block.b), extent.m)
        form = self._form()
        variant = (None, None) if tile.family == "direct" else ((reading_a, reading_b), form)
        arithmetic = Types(types.sum, types.sum, types.scale, types.sum, types.scale)
        kernels = stream.engine.kernels(
            _programs.product_source, tile, arithmetic, recipe.mode == "reproducible", *variant
        )
        chunk = CHUNK_BYTES // sum_storage(types).itemsize
        views = (a, transposed(b), block.out, block.alphas, block.bias, block.carried)
        job = _job.JOB.pack(
            recipe.alpha,
            recipe.beta,
            *(x for view in views for x in (_NO_LAYOUT if view is None else view.layout)),
            extent.m,
            extent.n,
            a.shape[2],
            *recipe.conjugates,
            block.out.is_aligned(chunk),
            gate,
            *form,
            *schedule,
        )
        slots = None
        if schedule.shared:
            slots = self.scratch.buffer(_schedule.slot_bytes(types, tile, schedule))
        arguments = (job, *(view and view.buffer for view in views), slots, self.verdict)
        items = schedule.workers * tile.items
        stream.launch(kernels["product"], items, tile.group_items(traits), *arguments)
        if schedule.shared:
            items = schedule.shared * tile.rows * tile.columns // chunk
            group = min(_GATHER_ITEMS, tile.group_items(traits))
            stream.launch(kernels["gather"], items, group, *arguments)


def run(stream: Stream, recipe: Recipe, block: Block, tile: Tile, cuts: Cuts) -> None:
    scratch = Scratch(stream)
    if not tile.split:
        _Launcher(stream, scratch, recipe, block, cuts).product(tile)
    else:
        # Splitting scans the operands. Both products are enqueued, and the device runs the one
        # that the scan allows, so that the host need not wait for it.
        verdict = scratch.buffer(4)
        stream.zero(verdict, 4)
        launcher = _Launcher(stream, scratch, recipe, block, cuts, verdict)
        launcher.product(tile, _job.CAN_SPLIT)
        extent = Extent(*block.out.shape, block.a.shape[2])
        task = _choice.Task(extent, recipe.types, "standard")
        launcher.product(_choice.choose(stream.engine.traits, task).tile, _job.CANNOT_SPLIT)
    scratch.release()
