"""Turns a checked `Problem` into work for the pipeline, and says beforehand how it would run."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ...._base import _dtypes
from ...._base._dtypes import DType, Types
from ...._base._float_errors import quietly
from ...._base._placement import on_device
from ...._base._plan import Plan
from ...._base._problem import Operand, PackedStorage, Problem, Quantised
from ...._machine import _profile
from .. import schemes
from ..plan import _choice, _routes, _schedule, _tiles, _views
from ..plan._choice import Task
from ..plan._schedule import Extent
from ..plan._views import Matrices, View, transposed
from ..runtime import _recordings, _transfer
from ..runtime._engine import Engine, Runtime, Scratch, Stream
from ..runtime._packed import DeviceQuantised, for_replay
from ..runtime._protocol import Resident
from ..schemes._launch import Launcher, Recipe
from ..schemes._long_bytes import SLICE
from ..schemes._scheme import Choice
from . import _merging, _packing, _permuting, _pipeline, _resident, _stacks, _trials
from ._pipeline import Operands

_INT32 = np.dtype(np.int32)

_FEW_LINES, _THIN_RATIO = 8, 4  # a thin result's short side at most, and long over short at least

_FEW_TERMS = 16  # up to here tensor cores gain nothing, and a stack's members may be tiny

_CALL_SECONDS = 4.5e-4  # for `backend="auto"`: what a call with host operands costs at any size


class _Work(NamedTuple):
    """A problem in the pipeline's terms. Where `out` is column-major, all of it is transposed."""

    task: Task
    recipe: Recipe
    stacks: list[Operands]
    swapped: bool


def _device_arrays(given: dict[str, Operand | None]) -> dict[str, Any]:
    return {name: x.source for name, x in given.items() if x and on_device(x.source)}


def _with_readable_b(runtime: str, stream: Stream, problem: Problem, computes: bool) -> Problem:
    """Replace a `b` that was packed for the CPU with the device's copy, or the plain matrix."""
    b = problem.b
    if not isinstance(b.source, PackedStorage) or on_device(b.source):
        return problem
    if copy := _packing.kept_copy(runtime, stream, b.source, fills=computes):
        return problem._replace(b=b._replace(source=copy))
    plain = b.source.to_numpy()
    return problem._replace(b=Operand(plain, b.shape, b.strides[:-2] + plain.strides))


def _check_writable(out: Any) -> None:
    if isinstance(out, Resident) and _resident.overlaps_itself(out):
        raise ValueError(f"out overlaps itself: shape {out.shape}, strides {out.strides}")


@contextmanager
def _opened(
    runtime: Runtime, problem: Problem, device: Any, *, computes: bool = False
) -> Iterator[tuple[Stream, Problem]]:
    """Start a call, and check it against its device. Device arrays become `Resident`s."""
    given = {"out": problem.out, "a": problem.a, "b": problem.b, "bias": problem.bias}
    arrays = _device_arrays(given)
    if not isinstance(problem.alpha, np.ndarray):
        arrays["alpha"] = problem.alpha
    with runtime.open_stream(device, arrays) as stream:
        if arrays:
            located: Any = {k: _resident.located(stream, x, k) for k, x in given.items() if x}
            if "alpha" in arrays:
                located["alpha"] = stream.locate(problem.alpha, "alpha")
            problem = problem._replace(**located, shape=tuple(map(int, problem.shape)))
        _check_writable(problem.out and problem.out.source)
        traits = stream.engine.traits
        traits.check_serves(problem.types, problem.mode == "reproducible")
        for name, array in arrays.items():
            traits.check_reads(array.dtype, name)
        yield stream, _with_readable_b(runtime.NAME, stream, problem, computes)


def _arithmetic(problem: Problem, k: int) -> tuple[Types, str]:
    """Return the types and the mode to compute in. Exact sums need no mode, and few bits."""
    types = problem.types
    if types.sum.kind in "fc":
        is_short = problem.mode == "batch_invariant" and k <= _FEW_TERMS
        return types, "reproducible" if is_short else problem.mode
    narrow = types.a.itemsize == types.b.itemsize == 1 and k <= SLICE
    return types._replace(sum=_INT32) if narrow and types.sum.kind != "b" else types, "standard"


def _may_be_gram(a: Matrices, b: Matrices) -> bool:
    if a.shape[1] != b.shape[2] or a.strides[1:] != b.strides[:0:-1]:
        return False
    if isinstance(a, View) and isinstance(b, View):
        return bool(a.buffer == b.buffer and a.offset == b.offset)
    return True


def _is_turned(m: int, n: int, k: int, is_column_major: bool) -> bool:
    """Tell whether to compute the transpose. The thin kernels take few rows by many columns.

    Where the result outweighs the operands, it is its own order that counts.
    """
    short, long = sorted((m, n))
    if short <= min(_FEW_LINES, k) and long >= _THIN_RATIO * short:
        return n < m
    return n > 1 and is_column_major


def _shift(problem: Problem) -> bytes:
    """Return a bias that is one number on the host, which needs no upload."""
    bias, scale = problem.bias and problem.bias.source, problem.types.scale
    if not isinstance(bias, np.ndarray) or bias.size != 1:
        return b""
    return _transfer.convertible(bias, scale).astype(scale).tobytes()


def _work(problem: Problem, out: Operand) -> _Work:
    a, b, alpha, shift = problem.a, problem.b, problem.alpha, quietly(_shift, problem)
    extras = {"bias": None if shift else problem.bias}
    if alpha.ndim:
        extras["alphas"] = problem.alpha_operand()
    given = {"b": b, "a": a, "out": out} | {name: x for name, x in extras.items() if x}
    columns = map(_stacks.matrices, _stacks.simplified(list(given.values())))
    stacks = [Operands(**dict(zip(given, x, strict=True))) for x in zip(*columns, strict=True)]
    members, m, n = stacks[0].out.shape
    k = problem.k if isinstance(alpha, Resident) or alpha.any() else 0
    types, mode = _arithmetic(problem, k)
    if not k:  # neither input is read, and not even an infinite alpha counts
        unread_a = View(None, _tiles.sum_storage(types), (members, m, 0), (0, 0, 0))
        unread_b = unread_a._replace(shape=(members, 0, n))
        stacks = [x._replace(a=unread_a, b=unread_b, alphas=None) for x in stacks]
    conjugates = (a.conjugate, b.conjugate)
    on_host = not all(isinstance(x, View) for x in stacks[0][:3])
    is_gram = _may_be_gram(stacks[0].a, stacks[0].b)
    is_ranged = members == 1 and not (on_host or is_gram)
    m = _schedule.top_of_range(m) if is_ranged else m
    is_quantised = isinstance(b.source, DeviceQuantised)  # which only `b` can be
    swapped = not is_quantised and _is_turned(m, n, k, not _views.is_row_major(stacks[0].out))
    if swapped:
        stacks = [x.transposed() for x in stacks]
        types, conjugates, m, n = types._replace(a=types.b, b=types.a), conjugates[::-1], n, m
    accesses = _routes.accesses(stacks[0].a, stacks[0].b)
    task = Task(Extent(members, m, n, k), types, mode, is_gram, on_host, accesses)
    scalar = b"" if alpha.ndim or not k else alpha.tobytes()
    beta = problem.beta
    recipe = Recipe(types, mode, scalar, beta.tobytes(), bool(beta), problem.activation, conjugates)
    recipe = recipe._replace(shift=shift, side=int(swapped) if is_ranged else None)
    return _Work(task, recipe, stacks, swapped)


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


def _choose(stream: Stream, work: _Work) -> Choice:
    return _trials.proven_choice(stream, work.task, _named_tile(stream, work.task))


def _without_aliases(
    stream: Stream, scratch: Scratch, problem: Problem, work: _Work
) -> list[Operands]:
    """Return the stacks with copies of the device arrays that writing `out` would change."""
    stacks = work.stacks
    if problem.out is None or not isinstance(problem.out.source, Resident):
        return stacks
    a, b = (problem.b, problem.a) if work.swapped else (problem.a, problem.b)
    inputs: dict[str, Any] = {"bias": problem.bias and problem.bias.source}
    if work.task.extent.k:
        inputs |= {"a": a.source, "b": b.source, "alphas": problem.alpha}
    for name, x in inputs.items():
        if isinstance(x, Resident) and _resident.overlap(x, problem.out.source):
            stream.log = None  # a like call need not overlap
            stacks = [
                y._replace(**{name: _resident.snapshot(stream, scratch, getattr(y, name))})
                for y in stacks
            ]
    return stacks


def _serves_range(problem: Problem, work: _Work, choice: Choice) -> bool:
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


def _compute(stream: Stream, problem: Problem, out: Operand, key: Hashable) -> None:
    stream.log = None if key is None else []
    scratch = Scratch(stream)
    merged = _merging.merged(stream, scratch, problem, out)
    work = _work(merged, out)
    choice = _choose(stream, work)
    _pipeline.run(stream, work.recipe, choice, _without_aliases(stream, scratch, merged, work))
    scratch.release()
    if stream.log:
        given = [x.source for x in (out, problem.a, problem.b, problem.bias) if x]
        resident = [x for x in (*given, problem.alpha) if not isinstance(x, np.ndarray)]
        serves_range = _serves_range(problem, work, choice)
        _recordings.record(key, stream, resident, problem.types.scale, serves_range)


def multiply(runtime: Runtime, problem: Problem, device: Any, key: Hashable) -> Any:
    b = problem.b.source
    with _opened(runtime, problem, device, computes=True) as (stream, problem):
        if isinstance(b, PackedStorage) and for_replay(b, runtime.NAME) is not problem.b.source:
            key = None  # which describes another copy of it
        shape, dtype, out = problem.shape, problem.types.result, problem.out
        if out is None and isinstance(problem.a.source, Resident):
            stream.engine.check_fits(math.prod(shape) * dtype.itemsize)
            array = stream.new_result(shape, dtype, problem.a.source.array)
            out = problem.result_operand(stream.locate(array, "the result"))
        out = out or problem.result_operand(np.empty(shape, dtype))
        if math.prod(shape):
            _compute(stream, problem, out, key)
        return out.source.array if isinstance(out.source, Resident) else out.source


def copy(runtime: Runtime, source: Operand, out: Operand | None, key: Hashable) -> Any:
    with runtime.open_stream(None, _device_arrays({"out": out, "a": source})) as stream:
        source = _resident.located(stream, source, "an operand")
        shape, dtype = source.shape, source.source.dtype
        if out is None:
            stream.engine.check_fits(math.prod(shape) * dtype.itemsize)
            new = stream.new_result(shape, dtype, source.source.array)
            out = Operand(new, shape, new.strides)
        out = _resident.located(stream, out, "out")
        _check_writable(out.source)
        stream.log = None if key is None else []
        _permuting.permute(stream, source, out)
        _recordings.record(key, stream, [out.source, source.source, source.source], dtype, False)
        return out.source.array


def pack(runtime: Runtime, matrix: Operand, dtype: DType, device: Any) -> PackedStorage:
    with runtime.open_stream(device, _device_arrays({"b": matrix})) as stream:
        return _packing.pack(runtime.NAME, stream, matrix, dtype)


def pack_quantised(runtime: Runtime, parts: Quantised, device: Any) -> PackedStorage:
    with runtime.open_stream(device, {}) as stream:
        return _packing.pack_quantised(runtime.NAME, stream.engine, parts)


def quantize(runtime: Runtime, matrix: Operand, bits: int, group: int | None) -> PackedStorage:
    with runtime.open_stream(None, {"b": matrix.source}) as stream:
        return _packing.quantize(runtime.NAME, stream, matrix, bits, group)


def expand(runtime: Runtime, packed: Any, out: Any, start: int, columns: Any) -> None:
    given = {"out": out, "b": packed} | ({} if columns is None else {"columns": columns})
    with runtime.open_stream(None, given) as stream:
        own = stream.locate(out, "out")
        target = _resident.view_of(own, (1, *own.shape), (0, *own.strides))
        lines = _views.cut(transposed(packed.view), (0, 0, start), target.shape)
        indices = None if columns is None else stream.locate(columns, "columns").buffer
        Launcher(stream, Scratch(stream)).expand(lines, target, indices)


def _unallocated_out(problem: Problem) -> Operand:
    """Describe the result without room for it. Nothing may read or write that."""
    if problem.out is not None:
        return problem.out
    stand_in: Any = np.empty(1, problem.types.result)
    if isinstance(problem.a.source, Resident):
        stand_in = Resident(None, problem.types.result, (), (), None, 0, 0, None)
    return problem.result_operand(stand_in)


def _route(work: _Work, choice: Choice, lines: Matrices, size: int, reuse: int) -> tuple[str, int]:
    """Say how an operand's first block reaches the kernel, and its leading dimension there."""
    types, steps = work.task.types, []
    lines = _views.cut(lines, (0, 0, 0), (choice.block.members, size, choice.block.k))
    if not isinstance(lines, View):
        own = _dtypes.supported(lines.dtype, "a")
        lines = _views.mirror(lines, _pipeline.upload_type(choice.tile, own, types))
        steps.append("uploaded")
    step, read = choice.scheme.describe(choice, work.task, lines, reuse)
    return ", ".join(filter(None, [*steps, step])) or "in place", max(map(abs, read.strides[1:]))


def plan(runtime: Runtime, problem: Problem, device: Any) -> Plan:
    with _opened(runtime, problem, device) as (stream, problem):
        return _plan(runtime.NAME, stream, problem)


def _plan(backend: str, stream: Stream, problem: Problem) -> Plan:
    traits = stream.engine.traits
    common: dict[str, Any] = {"backend": backend, "mode": problem.mode, "device": traits.name}
    if not math.prod(problem.shape):
        return Plan(**common, kernel="none", path="empty", mr=0, nr=0, kc=0)
    out = _unallocated_out(problem)
    copies: Any = _merging.copies(traits, problem, out)
    work = _work(problem._replace(**copies), out)
    choice = _choose(stream, work)
    tile, block = choice.tile, choice.block
    first = work.stacks[0]
    own = block._replace(m=min(block.m, first.out.shape[1]), n=min(block.n, first.out.shape[2]))
    schedule, reuses, waves, utilisation = choice.scheme.filling(traits, work.task, choice, own)
    launches = len(work.stacks) * _choice.block_count(work.task.extent, block)
    routes = [
        _route(work, choice, first.a, own.m, reuses[0]),
        _route(work, choice, transposed(first.b), own.n, reuses[1]),
    ]
    (pack_a, pitch_a), (pack_b, pitch_b) = routes[::-1] if work.swapped else routes
    return Plan(
        **common,
        kernel=tile.name,
        path="one launch" if launches == 1 else f"{launches} launches",
        mr=tile.rows,
        nr=tile.columns,
        kc=tile.depth,
        mc=own.m,
        nc=own.n,
        pack_a="packed" if "a" in copies else pack_a,
        pack_b="packed" if "b" in copies else pack_b,
        leading_dimension_a=pitch_a,
        leading_dimension_b=pitch_b,
        k_splits=schedule.k_splits,
        strassen_levels=choice.scheme.strassen_levels,
        tiles=schedule.whole + schedule.split,
        waves=round(waves, 3),
        utilisation=round(utilisation, 3),
    )


def expected_seconds(runtime: Runtime, problem: Problem) -> float:
    """Estimate a call with host operands on the first device, transfers included."""
    with runtime.open_stream(None, {}) as stream:
        engine = stream.engine
    engine.traits.check_serves(problem.types, problem.mode == "reproducible")
    members, m, n, k = extent = Extent(math.prod(problem.stack), problem.m, problem.n, problem.k)
    if not members * m * n:
        return math.inf
    task = Task(extent, *_arithmetic(problem, k), on_host=True)
    moved = [members * m * n * problem.types.result.itemsize] * (2 if problem.beta else 1)
    inputs = (x.source for x in (problem.a, problem.b, problem.bias) if x)
    moved += [math.prod(x.shape) * x.dtype.itemsize for x in inputs]
    seconds = schemes.choose(engine.traits, task, None, engine.failed).seconds(extent)
    return _CALL_SECONDS + seconds + sum(map(_transfer.seconds, moved))


def task_of(runtime: Runtime, problem: Problem) -> tuple[Engine, Task]:
    """Return a problem's device, and the problem as the planner sees it."""
    with runtime.guarded(), _opened(runtime, problem, None) as (stream, problem):
        return stream.engine, _work(problem, _unallocated_out(problem)).task
