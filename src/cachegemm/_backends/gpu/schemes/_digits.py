"""Computes a product of wide integers as products of bytes, which tensor cores do far faster.

Each value is written in signed digits to base 256. Digits i of `a` and j of `b` count 256^(i + j)
times, so the pairs on one diagonal i + j = d can share a sum, and those whose weight overflows the
sum's type drop out. With the digits laid along k, `b`'s backwards, a diagonal is one product:

    a's line   | a0 | a1 | a2 | a3 |          diagonal 1 multiplies the first two parts of the one
    b's line   | b3 | b2 | b1 | b0 |          with the last two of the other

Most integers are far smaller than their type allows. Packing finds each operand's highest digit,
and the device skips the diagonals beyond their sum, which are all zeros.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...._base._dtypes import DType, Types
from ..codegen import _programs
from ..plan import _choice, _cost, _routes, _views
from ..plan._choice import Task
from ..plan._schedule import Extent, divide_up, round_up
from ..plan._traits import Traits
from ..plan._views import View, transposed
from . import _launch
from ._launch import Block, Launcher, Recipe
from ._scheme import Choice, Request, Scheme

_INT8, _INT32 = np.dtype(np.int8), np.dtype(np.int32)
BYTES = Types(_INT8, _INT8, _INT32, _INT32, _INT32)
GROUP = 32  # a part's length is a multiple of this, as in kernels/pack.cl
# Diagonals 0 to 3 of a 64-bit sum may not wrap. They have up to 4 k terms, of up to 2**14 each.
LONGEST_K = 1 << 14


class _Diagonal(NamedTuple):
    a_start: int  # along k, as are the others
    b_start: int
    length: int


def _count(own: DType, total: DType) -> int:
    """Count an operand's digits. A carry may need one more than it has bytes."""
    return 1 if own.name in ("bool", "int8") else min(own.itemsize + 1, total.itemsize)


def _diagonals(types: Types, k: int) -> list[_Diagonal]:
    of_a, of_b, part = _count(types.a, types.sum), _count(types.b, types.sum), round_up(k, GROUP)
    found = []
    for d in range(min(of_a + of_b - 1, types.sum.itemsize)):
        first, last = max(0, d - of_b + 1), min(d, of_a - 1)
        b_start = of_b - 1 - (d - first)
        found.append(_Diagonal(first * part, b_start * part, (last - first + 1) * part))
    return found


def _room(lines: View, count: int) -> View:
    return _routes.room_for(lines, _INT8, count * round_up(lines.shape[2], GROUP))


def _in_digits(launcher: Launcher, lines: View, own: DType, total: DType, is_b: bool) -> View:
    count = _count(own, total)
    copy = launcher.scratch.view(_room(lines, count))
    part = copy.shape[2] // count
    lowest = copy._replace(offset=(count - 1) * part * is_b)
    transposes = not _views.is_row_major(lines)
    defines = ("DIGITS", count), ("IS_B", int(is_b))
    packing, apart = (
        _programs.Packing(lines.dtype, total, transposes, defines),
        -part if is_b else part,
    )
    _launch.pack_parts(launcher.stream, packing, lines, lowest, apart, launcher.verdict)
    return copy


def fitting(traits: Traits, block: Extent, count: int) -> Extent:
    """Shrink a block until there is room for `count` int32 sums of each element."""
    while count * _INT32.itemsize * _choice.areas(block)[2] > _choice.block_bytes(traits):
        block = _choice.halved(block, along_k=False)
    return block


def add_up(
    launcher: Launcher, recipe: Recipe, block: Block, sums: View, defines: _programs.Defines = ()
) -> None:
    """Take int32 sums, each member's one after another, to the epilogue."""
    (members, m, n, _), form = block.extent, _launch.form_of(recipe, block)
    variant = ("digits", recipe.types, form, defines)
    kernel = launcher.stream.engine.kernels(_programs.pass_source, *variant)["assemble"]
    schedule = _launch.NO_SCHEDULE._replace(whole=members, split=sums.shape[0] // members)
    chunks = members * m * divide_up(n, _launch.chunk_of(recipe.types))
    launcher.assemble(kernel, chunks, recipe, block._replace(a=sums), schedule)


class Digits(Scheme):
    margin = 1.1

    def estimate(self, request: Request) -> list[Choice]:
        traits, (extent, types, *_), _, block, failed, is_forced = request
        if types.sum.kind not in "iu" or not extent.k or is_forced:
            return []
        tiles = _choice.byte_tiles(traits, Task(block, BYTES, "standard"), failed)
        size = types.sum.itemsize
        if size > _INT32.itemsize:
            block = block._replace(k=min(block.k, LONGEST_K))
        block = fitting(traits, block, size)
        lengths = [x.length for x in _diagonals(types, block.k)]
        inner = [Task(block._replace(k=k), BYTES, "standard") for k in lengths]
        of_a, of_b, of_out = _choice.areas(block)
        traffic = 2 * (of_a + of_b) * size + of_out * (4 * len(inner) + size)
        around = traffic / traits.bandwidth + (4 + len(inner)) * _cost.launch_seconds(traits)
        return self._timed(traits, tiles, block, around, inner)

    def inner(self, task: Task, block: Extent) -> Task:
        longest = max(x.length for x in _diagonals(task.types, block.k))
        return Task(block._replace(k=longest), BYTES, "standard")

    def describe(self, choice: Choice, task: Task, lines: View, reuse: int) -> tuple[str, View]:
        return "split into bytes", _room(lines, _count(lines.dtype, task.types.sum))

    def launch(self, launcher: Launcher, recipe: Recipe, block: Block, choice: Choice) -> None:
        types, (members, m, n, k) = recipe.types, block.extent
        launcher = launcher.scanning()
        a = _in_digits(launcher, block.a, types.a, types.sum, is_b=False)
        b = _in_digits(launcher, transposed(block.b), types.b, types.sum, is_b=True)
        diagonals = _diagonals(types, k)
        sums = launcher.scratch.view(_views.padded((members * len(diagonals), m, n), _INT32))
        apart, row, column = sums.strides
        first = View(sums.buffer, _INT32, (members, m, n), (len(diagonals) * apart, row, column))
        for index, (a_start, b_start, length) in enumerate(diagonals):
            left = _views.cut(a, (0, 0, a_start), (members, m, length))
            right = transposed(_views.cut(b, (0, 0, b_start), (members, n, length)))
            diagonal = Block(left, right, first._replace(offset=index * apart))
            gated = launcher._replace(gate=1 << index)
            gated.product(_launch.bare(BYTES), diagonal, choice.tile, choice.cuts)
        add_up(launcher, recipe, block, sums, (("DIAGONALS", len(diagonals)),))
