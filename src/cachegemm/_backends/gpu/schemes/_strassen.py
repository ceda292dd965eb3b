"""One level of Strassen's method: seven products of half the size. See kernels/strassen.cl."""

from __future__ import annotations

from ...._base._dtypes import DType, Types, type_code
from ..codegen import _job, _programs
from ..plan import _choice, _cost, _views
from ..plan._choice import Task
from ..plan._routes import Access
from ..plan._schedule import Extent, divide_up
from ..plan._views import View, transposed
from . import _launch
from ._launch import Block, Launcher, Recipe
from ._scheme import Choice, Guarded, Request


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
        if mode != "fast" or block.members > 1 or not block.k:
            return []
        halves = Task(_seven_halves(block), types, mode)
        # Each of the three matrices passes through memory as four quarters and as seven.
        traffic = sum(_choice.areas(halves.extent)) * 11 / 7 * types.sum.itemsize
        around = traffic / traits.bandwidth + 5 * _cost.launch_seconds(traits)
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
        kernels = launcher.stream.engine.kernels(_programs.pass_source, "strassen", types, form)
        a, b = (launcher.scratch.view(_room_for_sums(x, total)) for x in block[:2])
        for is_b, (x, sums) in enumerate(((block.a, a), (block.b, b))):
            spread = _job.SPREAD.pack(
                *x.layout, *sums.layout, *x.shape[1:], type_code(x.dtype), is_b
            )
            buffers = [x.buffer, sums.buffer, launcher.verdict]
            launcher.run_pass(kernels["spread"], sums.shape[1] * sums.shape[2], spread, buffers)
        _, m, n, _ = _seven_halves(block.extent)
        products = launcher.scratch.view(_views.padded((7, m, n), total))
        bare = _launch.bare(types, conjugates=recipe.conjugates)
        launcher.product(bare, Block(a, b, products), choice.tile, choice.cuts)
        chunks = m * divide_up(n, _launch.chunk_of(types))
        launcher.assemble(kernels["assemble"], chunks, recipe, block._replace(a=products))
