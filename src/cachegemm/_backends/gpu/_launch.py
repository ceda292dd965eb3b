"""Enqueues the kernels for one block whose operands are all on the device."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..._base._dtypes import DType, Types
from . import _choice, _digits, _job, _maps, _programs, _residues, _routes, _schedule, _views
from ._choice import Choice
from ._engine import Scratch, Stream
from ._programs import Laying
from ._routes import Reading
from ._schedule import Cuts, Extent, Schedule, divide_up, round_up
from ._tiles import CHUNK_BYTES, Tile, sum_storage
from ._views import View, transposed

_PASS_ITEMS, _FEW_PASS_ITEMS = 256, 64  # in a work-group of the kernels that only pass over memory
_RAGGED_K = 384  # up to here, storing ragged rows takes long enough to deserve a build of its own
_MEASURED_LINES = 16  # by a work-group of its square, as in kernels/residues.cl
_ON_TRIAL = frozenset({"mma", "wgmma", "bulk"})  # _proof.py tries these before their use
_NO_LAYOUT = (0, 0, 0, 0)
_NO_SCHEDULE = Schedule(0, 0, 0, 0, 0, 0)


class Recipe(NamedTuple):
    """What all blocks of one product have in common."""

    types: Types
    mode: str
    alpha: bytes  # unused where a block has `alphas`
    beta: bytes = b""
    reads_out: bool = False
    activation: str | None = None
    conjugates: tuple[bool, bool] = (False, False)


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


def lay(stream: Stream, source: View, target: View, verdict: object = None) -> None:
    """Copy to a row-major view, converting to its type; with a `verdict`, split into TF32 parts."""
    transposes = not _views.is_row_major(source)
    if verdict is None and source.dtype == target.dtype:
        source, target = _views.in_words(source, target)
    laying = Laying(source.dtype, target.dtype, transposes, verdict is not None)
    _lay(stream, laying, source, target, 0, verdict)


def _lay(
    stream: Stream, laying: Laying, source: View, target: View, apart: int, verdict: object
) -> None:
    engine, limit = stream.engine, stream.engine.traits.group_items
    while True:
        side, lines = _programs.lay_geometry(engine.traits, laying.target, limit)
        kernel = engine.kernels(_programs.lay_source, laying, limit)["lay"]
        if side * lines <= kernel.group_items:
            break
        limit = kernel.group_items
    members, rows, columns = source.shape
    groups = (
        (members if target.strides[0] else 1) * divide_up(rows, side) * divide_up(columns, side)
    )
    move = _job.MOVE.pack(*source.layout, *target.layout, apart, rows, columns)
    items = side * lines
    stream.launch(kernel, groups * items, items, move, (source.buffer, target.buffer, verdict))


def room_for_digits(lines: View, count: int) -> View:
    return _routes.room_for(lines, _digits.BYTES.a, count * round_up(lines.shape[2], _digits.GROUP))


def room_for_sums(operand: View, dtype: DType) -> View:
    """Lay out Strassen's seven sums of an operand's quarters, in the operand's own order."""
    if not _views.is_row_major(operand):
        flipped: View = transposed(room_for_sums(transposed(operand), dtype))
        return flipped
    return _views.padded((7, divide_up(operand.shape[1], 2), divide_up(operand.shape[2], 2)), dtype)


def _form(recipe: Recipe, block: Block) -> _job.Form:
    return _job.Form(
        result_type=_job.type_code(recipe.types.result),
        bias_type=_job.NO_TYPE if block.bias is None else _job.type_code(block.bias.dtype),
        alphas_type=_job.NO_TYPE if block.alphas is None else _job.type_code(block.alphas.dtype),
        reads_out=recipe.reads_out,
        activation=_job.ACTIVATIONS[recipe.activation],
        resumes=block.resumes,
        suspends=block.suspends,
    )


def _chunk(types: Types) -> int:
    return CHUNK_BYTES // sum_storage(types).itemsize


def _stores_elements(tile: Tile, types: Types, block: Block) -> bool:
    is_ragged = not block.out.is_aligned(_chunk(types)) and not block.suspends
    return tile.family == "tiled" and is_ragged and block.extent.k <= _RAGGED_K


class _Launcher(NamedTuple):
    stream: Stream
    scratch: Scratch
    verdict: object = None  # the buffer in which a scan says whether the operands are ordinary
    gate: int = _job.UNGATED

    def _arguments(
        self, recipe: Recipe, block: Block, schedule: Schedule, slots: object = None
    ) -> tuple[bytes, list[Any]]:
        views = block[:6]
        job = _job.JOB.pack(
            recipe.alpha,
            recipe.beta,
            *(x for view in views for x in (_NO_LAYOUT if view is None else view.layout)),
            *block.extent[1:],
            *recipe.conjugates,
            sum(block.out.is_aligned(x * _chunk(recipe.types)) for x in (1, 2)),
            self.gate,
            *_form(recipe, block),
            *schedule,
        )
        return job, [*(view and view.buffer for view in views), slots, self.verdict]

    def _pass(self, kernel: Any, items: int, record: bytes, buffers: list[Any]) -> None:
        group = min(_PASS_ITEMS, self.stream.engine.traits.group_items, kernel.group_items)
        if items < group * self.stream.engine.traits.units:  # smaller groups reach more units
            group = min(group, _FEW_PASS_ITEMS)
        self.stream.launch(kernel, items, group, record, buffers)

    def _prepared(self, tile: Tile, types: Types, lines: View, reuse: int) -> tuple[Reading, View]:
        reading, room = _routes.route(tile, types, lines, reuse)
        if room is None:
            return reading, lines
        copy = self.scratch.view(room)
        source = lines if reading.along_k else transposed(lines)
        lay(self.stream, source, copy, self.verdict if tile.split else None)
        return reading, copy if reading.along_k else transposed(copy)

    def product(self, recipe: Recipe, block: Block, tile: Tile, cuts: Cuts) -> None:
        engine, types, extent = self.stream.engine, recipe.types, block.extent
        accesses = _routes.accesses(block.a, block.b)
        _, schedule, reuses = _choice.estimate(engine.traits, types, tile, extent, cuts, accesses)
        reading_a, a = self._prepared(tile, types, block.a, reuses[0])
        reading_b, b = self._prepared(tile, types, transposed(block.b), reuses[1])
        readings = reading_a, reading_b
        if tile.family == "direct":  # one build serves all layouts
            readings = Reading(reading_a.dtype, True, True), Reading(reading_b.dtype, True, True)
        # On a CPU, a build for each form would cost more time than it saves.
        form = _form(recipe, block) if engine.traits.local_bytes else None
        reproducible = recipe.mode == "reproducible"
        variant = (tile, types.sum, types.scale, reproducible, readings, form)
        kernels = engine.kernels(
            _programs.product_source, *variant, _stores_elements(tile, types, block)
        )
        group_items = min(tile.group_items(engine.traits), kernels["product"].group_items)
        if group_items < tile.items:  # the build takes too many registers for its work-group
            engine.failed |= {tile.name}
            self.portable(recipe, block, cuts)
            return
        slots = None
        if schedule.shared:
            slots = self.scratch.buffer(_schedule.slot_bytes(types, tile, schedule))
        groups = schedule.workers
        if tile.family == "bulk":  # whose work-groups take one worker after another
            groups = min(groups, _schedule.at_once(engine.traits, types, tile)) * tile.groups
        block = block._replace(a=a, b=transposed(b))
        job, (left, right, out, *rest) = self._arguments(recipe, block, schedule, slots)
        # Each buffer that a kernel is given costs the driver time.
        uses_out = schedule.whole or reproducible
        buffers = [left, right, out if uses_out else None, *rest]
        maps = _maps.maps(tile, readings, a, b)
        self.stream.launch(kernels["product"], groups * tile.items, group_items, job, buffers, maps)
        if schedule.shared:
            chunks = schedule.shared * tile.rows * tile.columns // _chunk(types)
            self._pass(kernels["gather"], chunks, job, [None, None, out, *rest])

    def portable(self, recipe: Recipe, block: Block, cuts: Cuts) -> None:
        """Run the best of the kernels that take any block and need no trial."""
        engine = self.stream.engine
        mode = "standard" if recipe.mode == "fast" else recipe.mode
        task = _choice.Task(block.extent, recipe.types, mode)
        tile = _choice.choose(engine.traits, task, None, engine.failed | _ON_TRIAL).tile
        self.product(recipe, block, tile, cuts)

    def strassen(self, recipe: Recipe, block: Block, tile: Tile) -> None:
        total = recipe.types.sum
        kernels = self.stream.engine.kernels(_programs.strassen_source, total, _form(recipe, block))
        a, b = (self.scratch.view(room_for_sums(x, total)) for x in block[:2])
        for is_b, (x, sums) in enumerate(((block.a, a), (block.b, b))):
            record = _job.SPREAD.pack(
                *x.layout, *sums.layout, *x.shape[1:], _job.type_code(x.dtype), is_b
            )
            buffers = [x.buffer, sums.buffer, self.verdict]
            self._pass(kernels["spread"], sums.shape[1] * sums.shape[2], record, buffers)
        _, m, n, _ = _choice.seven_halves(block.extent)
        products = self.scratch.view(_views.padded((7, m, n), total))
        one = np.ones((), total).tobytes()
        plain = Recipe(Types(*[total] * 5), "standard", one, conjugates=recipe.conjugates)
        self.product(plain, Block(a, b, products), tile, "anywhere")
        arguments = self._arguments(recipe, block._replace(a=products), _NO_SCHEDULE)
        self._pass(kernels["assemble"], m * divide_up(n, _chunk(recipe.types)), *arguments)

    def _in_digits(self, lines: View, own: DType, total: DType, *, backwards: bool) -> View:
        count = _digits.count(own, total)
        copy = self.scratch.view(room_for_digits(lines, count))
        part = copy.shape[2] // count
        lowest = copy._replace(offset=(count - 1) * part * backwards)
        laying = Laying(lines.dtype, total, not _views.is_row_major(lines), digits=count)
        _lay(self.stream, laying, lines, lowest, -part if backwards else part, None)
        return copy

    def by_digits(self, recipe: Recipe, block: Block, tile: Tile) -> None:
        types, (members, m, n, k) = recipe.types, block.extent
        a = self._in_digits(block.a, types.a, types.sum, backwards=False)
        b = self._in_digits(transposed(block.b), types.b, types.sum, backwards=True)
        diagonals = _digits.diagonals(types, k)
        count, plain = len(diagonals), Recipe(_digits.BYTES, "standard", np.int32(1).tobytes())
        sums = self.scratch.view(_views.padded((members * count, m, n), plain.types.sum))
        apart = sums.strides[0]
        for index, (a_start, b_start, length) in enumerate(diagonals):
            left = _views.cut(a, (0, 0, a_start), (members, m, length))
            right = transposed(_views.cut(b, (0, 0, b_start), (members, n, length)))
            strides = (count * apart, *sums.strides[1:])
            out = sums._replace(shape=(members, m, n), strides=strides, offset=index * apart)
            self.product(plain, Block(left, right, out), tile, "anywhere")
        variant = (types.sum, types.scale, _form(recipe, block), count)
        kernel = self.stream.engine.kernels(_programs.digits_source, *variant)["assemble"]
        schedule = _NO_SCHEDULE._replace(whole=members)
        arguments = self._arguments(recipe, block._replace(a=sums), schedule)
        self._pass(kernel, members * m * divide_up(n, _chunk(types)), *arguments)

    def _in_residues(
        self, recipe: Recipe, form: _job.Form, lines: View, room: View, is_b: bool
    ) -> tuple[View, View]:
        """Return the residues of an operand's lines, and the exponents that scaled them."""
        total, (_, count, k), along_k = recipe.types.sum, lines.shape, _views.is_row_major(lines)
        copy = self.scratch.view(room)
        exponents = self.scratch.view(_views.padded((1, 1, count), np.dtype(np.int32)))
        kernels = self.stream.engine.kernels(_programs.residues_source, total, lines.dtype, form)
        self.stream.launch(
            kernels["measure"],
            count * _MEASURED_LINES,
            _MEASURED_LINES**2,
            _job.MEASURE.pack(*lines.layout, count, k, along_k),
            [lines.buffer, exponents.buffer, self.verdict],
        )
        variant = (is_b, recipe.conjugates[is_b]) if total.kind == "c" else (False, False)
        laying = Laying(lines.dtype, total, not along_k, residues=variant)
        _lay(self.stream, laying, lines, copy, copy.strides[0], exponents.buffer)
        return copy, exponents

    def by_residues(self, recipe: Recipe, block: Block, tile: Tile) -> None:
        types, form, inner = recipe.types, _form(recipe, block), _residues.BYTES
        count, m, n, k = _residues.extent(block.extent, types.sum)
        rooms = (_views.padded((count, lines, k), inner.a) for lines in (m, n))
        a, of_a = self._in_residues(recipe, form, block.a, next(rooms), False)
        b, of_b = self._in_residues(recipe, form, transposed(block.b), next(rooms), True)
        sums = self.scratch.view(_views.padded((count, m, n), inner.result))
        plain = Recipe(inner, "standard", np.int32(1).tobytes(), activation="residue")
        self.product(plain, Block(a, transposed(b), sums), tile, "anywhere")
        job, buffers = self._arguments(recipe, block._replace(a=sums), _NO_SCHEDULE, of_a.buffer)
        buffers[1] = of_b.buffer
        kernels = self.stream.engine.kernels(
            _programs.residues_source, types.sum, block.a.dtype, form
        )
        self._pass(kernels["assemble"], m * divide_up(block.extent.n, _chunk(types)), job, buffers)


def _run_fast(launcher: _Launcher, recipe: Recipe, block: Block, choice: Choice) -> None:
    """Enqueue the fast product and the standard one; the device runs the one that suits.

    Preparing the fast one's operands scans them, so the host need not wait for a scan.
    """
    stream, verdict = launcher.stream, launcher.scratch.buffer(4)
    stream.launch(
        stream.engine.kernels(_programs.verdict_source)["reset"], 1, 1, _job.RESET, [verdict]
    )
    fast = launcher._replace(verdict=verdict, gate=_job.ORDINARY)
    if choice.strassen:
        fast.strassen(recipe, block, choice.tile)
    elif choice.residues:
        fast.by_residues(recipe, block, choice.tile)
    else:
        fast.product(recipe, block, choice.tile, choice.cuts)
    # Of the kernels for mode "standard", those of the chosen tile's family have proved themselves.
    # For residues, whose tile is one for bytes, the standard kernel has had a trial of its own.
    proven = _ON_TRIAL if choice.residues else {choice.tile.family}
    unproven = stream.engine.failed | (_ON_TRIAL - proven)
    accesses = _routes.accesses(block.a, block.b)
    task = _choice.Task(block.extent, recipe.types, "standard", accesses=accesses)
    standard = _choice.choose(stream.engine.traits, task, None, unproven)
    fast._replace(gate=_job.EXTREME).product(recipe, block, standard.tile, standard.cuts)


def run(stream: Stream, recipe: Recipe, block: Block, choice: Choice) -> None:
    launcher = _Launcher(stream, Scratch(stream))
    if choice.tile.split or choice.strassen or choice.residues:
        _run_fast(launcher, recipe, block, choice)
    elif choice.digits:
        launcher.by_digits(recipe, block, choice.tile)
    else:
        launcher.product(recipe, block, choice.tile, choice.cuts)
    launcher.scratch.release()
