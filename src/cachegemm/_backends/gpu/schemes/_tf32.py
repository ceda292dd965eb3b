"""Multiplies float32 on tensor cores: each value is split into two TF32 parts.

Packing writes the parts, and the tile sums three products of them. See kernels/tensor.cl.
"""

from __future__ import annotations

from ..plan import _cost
from ..plan._traits import Traits
from ._launch import Block, Launcher, Recipe
from ._scheme import Choice, Guarded, Request


def guard_seconds(traits: Traits) -> float:
    """Estimate the launches around the product, for the fallback that stands by."""
    return 3 * _cost.launch_seconds(traits)


class Tf32Split(Guarded):
    takes_tf32 = True

    def estimate(self, request: Request) -> list[Choice]:
        guard = guard_seconds(request.traits)
        choices = super().estimate(request)
        return [x._replace(block_seconds=x.block_seconds + guard) for x in choices]

    def multiply(self, launcher: Launcher, recipe: Recipe, block: Block, choice: Choice) -> None:
        launcher.product(recipe, block, choice.tile, choice.cuts)
