"""One level of Strassen's method: seven products of half the size. See kernels/strassen.cl."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...._base._compiled import lib
from ...._base._dtypes import DType, Types
from ..codegen import _job, _programs
from ..plan import _choice, _cost, _views
from ..plan._choice import Task
from ..plan._routes import Access
from ..plan._schedule import Extent, divide_up
from ..plan._views import View, transposed
from ..runtime._protocol import Kernel
from . import _launch
from ._launch import Block, Launcher, Recipe
from ._scheme import Choice, Guarded, Request

_SLICES = 16  # a work-group of its square measures so many lines, as in kernels/strassen.cl
_LINE_REALS = 3  # in that file's struct Line


def defines(total: DType, source: DType) -> _programs.Defines:
    """Pass on the rule that the CPU goes by, for an operand of type `source`."""
    is_double = np.finfo(total).bits == 64
    return (
        ("SOURCE_TYPE", source.name.upper()),
        ("CLIP", f"{lib.CG_CLIP}f"),
        ("LEAST_OVERLAP", f"{lib.CG_STRASSEN_OVERLAP}f"),
        ("RANGE", lib.CG_DOUBLE_RANGE if is_double else lib.CG_FLOAT_RANGE),
    )


def _kernels(launcher: Launcher, total: DType, form: _job.Form, of: View) -> Mapping[str, Kernel]:
    variant = Types(*[total] * 5), form, defines(total, of.dtype)
    return launcher.stream.engine.kernels(_programs.pass_source, "strassen", *variant)


def _measured(launcher: Launcher, total: DType, form: _job.Form, block: Block) -> object:
    """Set the verdict, and return the buffer that has the scale of each row and column."""
    (_, m, n, k), stream = block.extent, launcher.stream
    found = launcher.scratch.buffer((m + n) * _LINE_REALS * np.finfo(total).dtype.itemsize)
    for first, lines in ((0, block.a), (m, transposed(block.b))):
        kernels, count = _kernels(launcher, total, form, lines), lines.shape[1]
        job = _job.MEASURE_FULLNESS.pack(*lines.layout, count, k, _views.is_row_major(lines), first)
        stream.launch(kernels["measure"], count * _SLICES, _SLICES**2, job, [lines.buffer, found])
    sizes = _job.COMPARE.pack(m, n)
    stream.launch(kernels["compare"], _SLICES**2, _SLICES**2, sizes, [found, launcher.verdict])
    return found


def _seven_halves(block: Extent) -> Extent:
    return Extent(7, divide_up(block.m, 2), divide_up(block.n, 2), divide_up(block.k, 2))


def _room_for_sums(operand: View, dtype: DType) -> View:
    """Lay out the seven sums of an operand's quarters, in the operand's own order."""
    if not _views.is_row_major(operand):
        flipped: View = transposed(_room_for_sums(transposed(operand), dtype))
        return flipped
    return _views.padded((7, divide_up(operand.shape[1], 2), divide_up(operand.shape[2], 2)), dtype)


class Strassen(Guarded):
    margin = 1.02
    strassen_levels = 1

    def estimate(self, request: Request) -> list[Choice]:
        traits, (_, types, mode, *_), tiles, block, *_ = request
        if mode != "fast" or block.members > 1 or not block.k or traits.group_items < _SLICES**2:
            return []
        halves = self.inner(request.task, block)
        # Each of the three matrices passes through memory as four quarters and as seven.
        traffic = sum(_choice.areas(halves.extent)) * 11 / 7 * types.sum.itemsize
        traffic += 2 * sum(_choice.areas(block)[:2]) * types.sum.itemsize  # to measure the lines
        around = traffic / traits.bandwidth + 8 * _cost.launch_seconds(traits)
        tiles = [x for x in tiles if not x.tf32 and x.operand_type(types.a, types) == types.sum]
        return self._timed(traits, tiles, block, around, [halves])

    def inner(self, task: Task, block: Extent) -> Task:
        accesses = Access(task.accesses[0].along_k), Access(task.accesses[1].along_k)
        types = Types(*[task.types.sum] * 5)
        return Task(_seven_halves(block), types, "standard", accesses=accesses)

    def describe(self, choice: Choice, task: Task, lines: View, reuse: int) -> tuple[str, View]:
        return "summed", _room_for_sums(lines, task.types.sum)

    def multiply(self, launcher: Launcher, recipe: Recipe, block: Block, choice: Choice) -> None:
        total, form = recipe.types.sum, _launch.form_of(recipe, block)
        types = Types(*[total] * 5)
        lines = _measured(launcher, total, form, block)
        a, b = (launcher.scratch.view(_room_for_sums(x, total)) for x in block[:2])
        for is_b, (x, sums) in enumerate(((block.a, a), (block.b, b))):
            kernels, first = _kernels(launcher, total, form, x), is_b * block.extent.m
            spread = _job.SPREAD.pack(*x.layout, *sums.layout, *x.shape[1:], is_b, first)
            buffers = [x.buffer, sums.buffer, lines, launcher.verdict]
            launcher.run_pass(kernels["spread"], sums.shape[1] * sums.shape[2], spread, buffers)
        _, m, n, _ = _seven_halves(block.extent)
        products = launcher.scratch.view(_views.padded((7, m, n), total))
        bare = _launch.bare(types, conjugates=recipe.conjugates)
        launcher.product(bare, Block(a, b, products), choice.tile, choice.cuts)
        chunks = m * divide_up(n, _launch.chunk_of(types))
        block = block._replace(a=products)
        launcher.assemble(kernels["assemble"], chunks, recipe, block, slots=lines)
