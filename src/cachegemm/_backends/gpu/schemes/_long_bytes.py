"""Multiplies bytes whose sums may pass int32, by split-k: each slice of k is summed in int32.

The operands stay as they are, and the slices are added in 64 bits.
"""

from __future__ import annotations

from ...._base._dtypes import Types
from ..plan import _choice, _cost, _views
from ..plan._choice import Task
from ..plan._schedule import Extent, divide_up, round_up
from ..plan._views import Triple, View
from . import _digits, _launch
from ._launch import Block, Launcher, Recipe
from ._scheme import Choice, Request, Scheme

SLICE = 1 << 15  # this many products of bytes cannot overflow int32


def _types(types: Types) -> Types:
    return _digits.BYTES._replace(a=types.a, b=types.b)


def _launches(block: Extent) -> tuple[int, list[tuple[int, Extent]]]:
    """Return the slices' length, and each launch's first slice and extent.

    The full slices of a single product go in one launch, as a stack.
    """
    length = round_up(divide_up(block.k, divide_up(block.k, SLICE)), _views.LINE_BYTES)
    full, rest = divmod(block.k, length)
    found = [(i, block._replace(k=length)) for i in range(full)]
    if block.members == 1 and full:
        found = [(0, block._replace(members=full, k=length))]
    return length, found + [(full, block._replace(k=rest))] * (rest > 0)


class LongBytes(Scheme):
    def estimate(self, request: Request) -> list[Choice]:
        traits, task, _, block, failed, is_forced = request
        types = task.types
        if not types.a.itemsize == types.b.itemsize == 1 or is_forced:
            return []
        if types.sum.kind not in "iu" or types.sum.itemsize < 8 or not block.k:
            return []
        count = divide_up(block.k, SLICE)
        block = _digits.fitting(traits, block, count)
        inner = [self.inner(task, block)._replace(extent=x) for _, x in _launches(block)[1]]
        traffic = _choice.areas(block)[2] * (4 * count + types.result.itemsize)
        around = traffic / traits.bandwidth + _cost.launch_seconds(traits)
        return self._timed(traits, _choice.suitable(traits, inner[0], failed), block, around, inner)

    def inner(self, task: Task, block: Extent) -> Task:
        _, [(_, extent), *_] = _launches(block)
        return Task(extent, _types(task.types), "standard", accesses=task.accesses)

    def launch(self, launcher: Launcher, recipe: Recipe, block: Block, choice: Choice) -> None:
        (members, m, n, k), bare = block.extent, _launch.bare(_types(recipe.types))
        length, launches = _launches(block.extent)
        count = divide_up(k, length)
        sums = launcher.scratch.view(_views.padded((members * count, m, n), bare.types.sum))

        def part(x: View, first: int, shape: Triple, step: int, member: int) -> View:
            """Cut out a launch's part of `x`, whose slices are `step` apart."""
            strides = (member if members > 1 else step, *x.strides[1:])
            return View(x.buffer, x.dtype, shape, strides, x.offset + first * step)

        a, b, apart = block.a, block.b, sums.strides[0]
        for first, (stack, _, _, depth) in launches:
            left = part(a, first, (stack, m, depth), length * a.strides[2], a.strides[0])
            right = part(b, first, (stack, depth, n), length * b.strides[1], b.strides[0])
            out = part(sums, first, (stack, m, n), apart, count * apart)
            launcher.product(bare, Block(left, right, out), choice.tile, choice.cuts)
        _digits.add_up(launcher, recipe, block, sums)
