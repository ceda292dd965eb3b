"""Puts a checked `Problem` into the planner's and the pipeline's terms, and chooses its way."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...._base import _dtypes
from ...._base._dtypes import Types
from ...._base._float_errors import quietly
from ...._base._problem import Operand, Problem
from ...._machine import _profile
from ..plan import _choice, _routes, _schedule, _tiles, _views
from ..plan._choice import Task
from ..plan._schedule import Extent
from ..plan._traits import Traits
from ..plan._views import Matrices, View, transposed
from ..runtime import _transfer
from ..runtime._engine import Stream
from ..runtime._packed import DeviceQuantised
from ..runtime._protocol import Resident
from ..schemes._launch import Recipe
from ..schemes._long_bytes import SLICE
from ..schemes._scheme import Choice
from . import _stacks, _trials
from ._pipeline import Operands

_INT32 = np.dtype(np.int32)
_FEW_LINES, _THIN_RATIO = 8, 4  # a thin result's short side at most, and long over short at least
# Up to such a k, scattering a thin result costs more than turning it gains. The second is for
# halves with more lines than `thin` takes, which then fill tensor cores' tiles better as they are.
_SHORT_K, _SHORT_HALF_K, _THIN_LINES = 16, 128, 4
_FEW_TERMS = 16  # up to here tensor cores gain nothing, and a stack's members may be tiny


class Work(NamedTuple):
    """A problem in the pipeline's terms. Where `out` is column-major, all of it is transposed."""

    task: Task
    recipe: Recipe
    stacks: list[Operands]
    swapped: bool


def arithmetic(problem: Problem, k: int) -> tuple[Types, str]:
    """Return the types and the mode to compute in. Exact sums need no mode, and few bits."""
    types = problem.types
    if types.sum.kind in "fc":
        is_short = problem.mode == "batch_invariant" and problem.k <= _FEW_TERMS
        return types, "reproducible" if is_short else problem.mode
    narrow = types.a.itemsize == types.b.itemsize == 1 and k <= SLICE
    return types._replace(sum=_INT32) if narrow and types.sum.kind != "b" else types, "standard"


def _may_be_gram(a: Matrices, b: Matrices) -> bool:
    if a.shape[1] != b.shape[2] or a.strides[1:] != b.strides[:0:-1]:
        return False
    if isinstance(a, View) and isinstance(b, View):
        return bool(a.buffer == b.buffer and a.offset == b.offset)
    return True


def _is_turned(types: Types, m: int, n: int, k: int, is_column_major: bool) -> bool:
    """Tell whether to compute the transpose. The thin kernels take few rows by many columns.

    With a short k, the result is much of the traffic, and it is its own order that counts.
    """
    short, long = sorted((m, n))
    is_for_tiles = short > _THIN_LINES and _tiles.is_half(types.a) and types.a == types.b
    has_long_k = short == 1 or k > (_SHORT_HALF_K if is_for_tiles else _SHORT_K)
    if short <= _FEW_LINES and long >= _THIN_RATIO * short and has_long_k:
        return n < m
    return n > 1 and is_column_major


def _shift(problem: Problem) -> bytes:
    """Return a bias that is one number on the host, which needs no upload."""
    bias, scale = problem.bias and problem.bias.source, problem.types.scale
    if not isinstance(bias, np.ndarray) or bias.size != 1:
        return b""
    return _transfer.convertible(bias, scale).astype(scale).tobytes()


def work_of(traits: Traits, problem: Problem, out: Operand) -> Work:
    a, b, alpha, shift = problem.a, problem.b, problem.alpha, quietly(_shift, problem)
    extras = {"bias": None if shift else problem.bias}
    if alpha.ndim:
        extras["alphas"] = problem.alpha_operand()
    given = {"b": b, "a": a, "out": out} | {name: x for name, x in extras.items() if x}
    columns = map(_stacks.matrices, _stacks.simplified(list(given.values())))
    stacks = [Operands(**dict(zip(given, x, strict=True))) for x in zip(*columns, strict=True)]
    members, m, n = stacks[0].out.shape
    k = problem.k if isinstance(alpha, Resident) or alpha.any() else 0
    types, mode = arithmetic(problem, k)
    if not k:  # neither input is read, and not even an infinite alpha counts
        if mode == "batch_invariant":  # the epilogue stays the same, for the signs of zeros
            tile, *_ = _tiles.candidates(traits, types, mode, getattr(stacks[0].b, "coding", None))
            mode = "reproducible" if tile.sums_in_runs(mode) else "standard"
        unread_a = View(None, _tiles.sum_storage(types), (members, m, 0), (0, 0, 0))
        unread_b = unread_a._replace(shape=(members, 0, n))
        stacks = [x._replace(a=unread_a, b=unread_b, alphas=None) for x in stacks]
    conjugates = (a.conjugate, b.conjugate)
    on_host = not all(isinstance(x, View) for x in stacks[0][:3])
    is_gram = _may_be_gram(stacks[0].a, stacks[0].b)
    is_ranged = members == 1 and not (on_host or is_gram)
    m = _schedule.top_of_range(m) if is_ranged else m
    is_quantised = isinstance(b.source, DeviceQuantised)  # which only `b` can be
    is_column_major = not _views.is_row_major(stacks[0].out)
    swapped = not is_quantised and _is_turned(types, m, n, k, is_column_major)
    if swapped:
        stacks = [x.transposed() for x in stacks]
        types, conjugates, m, n = types._replace(a=types.b, b=types.a), conjugates[::-1], n, m
    accesses = _routes.accesses(stacks[0].a, stacks[0].b)
    task = Task(Extent(members, m, n, k), types, mode, is_gram, on_host, accesses)
    scalar = b"" if alpha.ndim or not k else alpha.tobytes()
    beta = problem.beta
    recipe = Recipe(types, mode, scalar, beta.tobytes(), bool(beta), problem.activation, conjugates)
    recipe = recipe._replace(shift=shift, side=int(swapped) if is_ranged else None)
    return Work(task, recipe, stacks, swapped)


def _named_tile(stream: Stream, task: Task) -> str | None:
    """Return the kernel that is forced, or the profile's for a product that fills its tile."""
    traits, types = stream.engine.traits, task.types
    forced = _choice.overrides.get().tile
    tuned = _profile.gpu_tiles(traits.name)
    is_plain = types.a == types.b and task.mode == "standard" and not task.accesses[1].coding
    if forced is None and not (tuned and is_plain):
        return None
    name = forced or tuned.get(types.a.name)
    tiles = _tiles.candidates(traits, types, task.mode, task.accesses[1].coding)
    tile = next((x for x in tiles if x.name == name), None)
    if tile is None and forced:
        raise ValueError(f"{traits.name} has no kernel {forced} for {types.a} in mode {task.mode}")
    if tile is None and name and types == _dtypes.resolve(types.a, types.b, None):
        _profile.reject(f"names the unknown tile {name}")
    fills = tile is not None and task.extent.m >= tile.rows and task.extent.n >= tile.columns
    return name if forced or fills else None


def choose(stream: Stream, work: Work) -> Choice:
    return _trials.proven_choice(stream, work.task, _named_tile(stream, work.task))


def serves_range(problem: Problem, work: Work, choice: Choice) -> bool:
    """Tell whether the launches would differ only in their sizes, if `a` had other rows."""
    a, b, first = problem.a, problem.b, work.stacks[0]
    if work.recipe.side is None or len(work.stacks) > 1 or choice.block != work.task.extent:
        return False
    lines, others = (transposed(first.b), first.a) if work.swapped else first[:2]
    assert isinstance(lines, View)
    assert isinstance(others, View)
    if a.source.ndim < 2 or len(b.source.shape) != 2 or lines.buffer == others.buffer:
        return False
    (_, rows, k), (_, row, _) = lines.shape, lines.strides
    is_as_given = (a.shape[-1], a.strides[-1]) == (a.source.shape[-1], a.source.strides[-1])
    # Otherwise the way to read the last row depends on where its buffer ends.
    ends_alike = row == k or k * lines.dtype.itemsize % _tiles.CHUNK_BYTES == 0
    is_whole = rows == math.prod(a.source.shape[:-1])
    return is_as_given and is_whole and ends_alike and _views.is_row_major(lines)
