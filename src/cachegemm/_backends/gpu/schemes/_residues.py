"""Computes a float64 product from exact products of bytes: Ozaki's scheme II.

Each row of `a` and column of `b` is scaled by a power of two, and rounded to integers. Their
product is computed modulo each of fifteen numbers whose residues fit a byte, and the Chinese
remainder theorem gives it back whole. kernels/residues.cl has the steps.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...._base._dtypes import DType, Types
from ..codegen import _job, _moduli, _programs
from ..plan import _choice, _cost, _views
from ..plan._choice import Task
from ..plan._schedule import Extent, divide_up, round_up
from ..plan._tiles import parts
from ..plan._views import View, transposed
from . import _digits, _launch
from ._launch import Block, Launcher, Recipe
from ._scheme import Choice, Guarded, Request

LONGEST_K = 1 << 15  # twice this many products of bytes, for complex operands, still fit int32
BYTES = _digits.BYTES._replace(result=np.dtype(np.int16))  # sums are stored nearly reduced
_SCRATCH_SHARE = 17  # the residues take less of the device's memory than a pool keeps
_MEASURED_LINES = 16  # by a work-group of its square, as in kernels/residues.cl


def _extent(block: Extent, total: DType) -> Extent:
    """Return the stack of byte products that stands for a block.

    A complex row is laid out as its real parts and then its imaginary ones. Each column of `b`
    comes twice, for the real part of the result and for the imaginary one.
    """
    both = parts(total)
    return Extent(
        len(_moduli.MODULI), block.m, both * block.n, both * round_up(block.k, _digits.GROUP)
    )


def scratch_bytes(block: Extent, types: Types) -> tuple[int, int, int]:
    """Count the bytes of both operands' residues, and of their products."""
    count, m, n, k = _extent(block, types.sum)
    return count * m * k, count * n * k, count * m * n * BYTES.result.itemsize


def _kernels(launcher: Launcher, types: Types, form: _job.Form, source: DType) -> Mapping[str, Any]:
    defines = (*_moduli.DEFINES, ("SOURCE_TYPE", source.name.upper()))
    types = Types(*[types.sum] * 5)
    return launcher.stream.engine.kernels(_programs.pass_source, "residues", types, form, defines)


def _in_residues(
    launcher: Launcher, recipe: Recipe, form: _job.Form, lines: View, room: View, is_b: bool
) -> tuple[View, View]:
    """Return the residues of an operand's lines, and the exponents that scaled them."""
    total, (_, count, k), along_k = recipe.types.sum, lines.shape, _views.is_row_major(lines)
    copy = launcher.scratch.view(room)
    exponents = launcher.scratch.view(_views.padded((1, 1, count), np.dtype(np.int32)))
    launcher.stream.launch(
        _kernels(launcher, recipe.types, form, lines.dtype)["measure"],
        count * _MEASURED_LINES,
        _MEASURED_LINES**2,
        _job.MEASURE.pack(*lines.layout, count, k, along_k),
        [lines.buffer, exponents.buffer, launcher.verdict],
    )
    is_b, conjugates = (is_b, recipe.conjugates[is_b]) if total.kind == "c" else (False, False)
    defines = (*_moduli.DEFINES, ("IS_B", int(is_b)), ("CONJUGATES", int(conjugates)))
    packing = _programs.Packing(lines.dtype, total, not along_k, defines)
    _launch.pack_parts(launcher.stream, packing, lines, copy, copy.strides[0], exponents.buffer)
    return copy, exponents


class Residues(Guarded):
    margin = 1.05

    def estimate(self, request: Request) -> list[Choice]:
        traits, task, _, block, failed, is_forced = request
        if task.mode != "fast" or task.types.sum.char not in "dD" or is_forced:
            return []
        if task.extent.members > 1 or not block.k or traits.group_items < _MEASURED_LINES**2:
            return []
        block = block._replace(k=min(block.k, LONGEST_K))
        room = min(traits.largest_buffer, traits.memory // _SCRATCH_SHARE)
        while sum(scratch_bytes(block, task.types)) > room:
            if block == (block := _choice.halved(block, along_k=True)):
                return []
        inner, (of_a, of_b, of_out) = self.inner(task, block), _choice.areas(block)
        traffic = (2 * (of_a + of_b) + of_out) * task.types.sum.itemsize
        traffic += sum(scratch_bytes(block, task.types))
        # These passes compute as much as they move, and run at half of memory's speed.
        around = 2 * traffic / traits.bandwidth + 8 * _cost.launch_seconds(traits)
        tiles = _choice.byte_tiles(traits, inner, failed)
        return self._timed(traits, tiles, block, around, [inner])

    def inner(self, task: Task, block: Extent) -> Task:
        return Task(_extent(block, task.types.sum), BYTES, "standard")

    def describe(self, choice: Choice, task: Task, lines: View, reuse: int) -> tuple[str, View]:
        _, m, _, k = _extent(choice.block, task.types.sum)
        return "split into residues", _views.padded((1, m, k), BYTES.a)

    def multiply(self, launcher: Launcher, recipe: Recipe, block: Block, choice: Choice) -> None:
        types, form = recipe.types, _launch.form_of(recipe, block)
        count, m, n, k = _extent(block.extent, types.sum)
        rooms = (_views.padded((count, lines, k), BYTES.a) for lines in (m, n))
        a, of_a = _in_residues(launcher, recipe, form, block.a, next(rooms), False)
        b, of_b = _in_residues(launcher, recipe, form, transposed(block.b), next(rooms), True)
        sums = launcher.scratch.view(_views.padded((count, m, n), BYTES.result))
        bare = _launch.bare(BYTES, activation="residue")
        launcher.product(bare, Block(a, transposed(b), sums), choice.tile, choice.cuts)
        kernel = _kernels(launcher, types, form, block.a.dtype)["assemble"]
        chunks = m * divide_up(block.extent.n, _launch.chunk_of(types))
        # The exponents go in place of the slots, and of `b`.
        block = block._replace(a=sums, b=block.b._replace(buffer=of_b.buffer))
        launcher.assemble(kernel, chunks, recipe, block, slots=of_a.buffer)
