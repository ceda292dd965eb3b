"""Multiplies complex64 on tensor cores, as three real products, each by the TF32 split.

With a = p + iq and b = r + is, the real part is pr - qs, and the imaginary one is
(p + q)(r + s) - pr - qs. Packing writes the three factors of each operand as a stack.
"""

from __future__ import annotations

import numpy as np

from ...._base._dtypes import DType, Types
from ...._base._errors import BackendUnavailableError
from ..codegen import _programs
from ..plan import _choice, _cost, _routes, _views
from ..plan._choice import Task
from ..plan._schedule import Extent, divide_up, round_up
from ..plan._tiles import Tile
from ..plan._views import View, transposed
from . import _launch, _tf32
from ._launch import Block, Launcher, Recipe
from ._scheme import Choice, Guarded, Request

_FLOAT32 = np.dtype(np.float32)
_REAL = Types(*[_FLOAT32] * 5)
_SPLIT = _routes.Reading(_FLOAT32, True, True)


def _room(tile: Tile, lines: View) -> View:
    _, rows, k = lines.shape
    return _views.padded((3, rows, round_up(2 * k, tile.depth)), _FLOAT32)


def _split(launcher: Launcher, tile: Tile, lines: View, total: DType, conjugates: bool) -> View:
    copy, defines = launcher.scratch.view(_room(tile, lines)), (("CONJUGATES", int(conjugates)),)
    transposes = not _views.is_row_major(lines)
    packing = _programs.Packing(lines.dtype, total, transposes, (*_launch.TF32, *defines))
    _launch.pack_parts(launcher.stream, packing, lines, copy, copy.strides[0], launcher.verdict)
    return copy


class ComplexSplit(Guarded):
    margin = 1.05

    def estimate(self, request: Request) -> list[Choice]:
        traits, task, _, block, failed, is_forced = request
        if task.mode != "fast" or task.types.sum.char != "F" or is_forced:
            return []
        if task.extent.members > 1 or not block.k:
            return []
        inner = self.inner(task, block)
        tiles = [x for x in _choice.suitable(traits, inner, failed) if x.tf32]
        traffic = _choice.areas(block)[2] * (3 * _FLOAT32.itemsize + task.types.result.itemsize)
        around = traffic / traits.bandwidth + _cost.launch_seconds(traits)
        return self._timed(traits, tiles, block, around + _tf32.guard_seconds(traits), [inner])

    def inner(self, task: Task, block: Extent) -> Task:
        return Task(block._replace(members=3), _REAL, "fast")

    def describe(self, choice: Choice, task: Task, lines: View, reuse: int) -> tuple[str, View]:
        return "split", _room(choice.tile, lines)

    def multiply(self, launcher: Launcher, recipe: Recipe, block: Block, choice: Choice) -> None:
        engine, tile, types = launcher.stream.engine, choice.tile, recipe.types
        _, m, n, _ = extent = block.extent._replace(members=3)
        a = _split(launcher, tile, block.a, types.sum, recipe.conjugates[0])
        b = _split(launcher, tile, transposed(block.b), types.sum, recipe.conjugates[1])
        products = launcher.scratch.view(_views.padded((3, m, n), _FLOAT32))
        best = _choice.estimate(engine.traits, _REAL, tile, extent, choice.cuts, _routes.ALIGNED)
        inner = Block(a, transposed(b), products)
        if not launcher.run_tile(_launch.bare(_REAL), inner, tile, best.schedule, (_SPLIT, _SPLIT)):
            raise BackendUnavailableError(f"{tile.name} does not fit {engine.traits.name}")
        variant = ("complex", types, _launch.form_of(recipe, block))
        kernel = engine.kernels(_programs.pass_source, *variant)["assemble"]
        chunks = m * divide_up(n, _launch.chunk_of(types))
        launcher.assemble(kernel, chunks, recipe, block._replace(a=products))
