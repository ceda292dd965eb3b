"""The ways to compute a block. Each is an object that estimates, describes and launches itself."""

from __future__ import annotations

from functools import lru_cache

from ..plan import _choice
from ..plan._choice import Task
from ..plan._traits import Traits
from ._complex import ComplexSplit
from ._digits import Digits
from ._long_bytes import LongBytes
from ._residues import Residues
from ._scheme import Choice, Request, Scheme
from ._strassen import Strassen
from ._tf32 import Tf32Split
from ._tiny import Tiny

# Of two that are equally fast, the earlier wins.
SCHEMES = (
    Scheme(),
    Tf32Split(),
    Strassen(),
    Digits(),
    LongBytes(),
    Residues(),
    ComplexSplit(),
    Tiny(),
)
_FOR_QUANTISED = SCHEMES[:2]  # the others read `b` with kernels of their own


@lru_cache(maxsize=1024)
def choose(
    traits: Traits, task: Task, named: str | None = None, failed: frozenset[str] = frozenset()
) -> Choice:
    """Pick the fastest scheme and tile, or the tile `named`, leaving out those that `failed`."""
    tiles = _choice.suitable(traits, task, failed, named)
    block = _choice.largest_block(traits, task, tiles)
    request = Request(traits, task, tiles, block, failed, is_forced=tiles[0].name == named)
    able = _FOR_QUANTISED if task.accesses[1].coding else SCHEMES
    choices = (x for scheme in able for x in scheme.estimate(request))
    return min(choices, key=lambda x: x.seconds(task.extent) * x.scheme.margin)
