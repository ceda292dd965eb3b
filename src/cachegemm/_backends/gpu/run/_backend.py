"""What the backend does with a checked call: it opens a stream, and runs or describes the work."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...._base._dtypes import DType
from ...._base._placement import on_device
from ...._base._plan import Plan
from ...._base._problem import Operand, PackedStorage, Problem, Quantised
from .. import schemes
from ..plan import _views
from ..plan._choice import Task
from ..plan._schedule import Extent
from ..plan._views import transposed
from ..runtime import _recordings, _transfer
from ..runtime._engine import Engine, Runtime, Scratch, Stream
from ..runtime._packed import for_replay
from ..runtime._protocol import Resident
from ..schemes._launch import Launcher
from . import _merging, _packing, _permuting, _pipeline, _resident
from ._describing import plan_of, unallocated_out
from ._pipeline import Operands
from ._work import Work, arithmetic, choose, serves_range, work_of

_CALL_SECONDS = 4.5e-4  # for `backend="auto"`: what a call with host operands costs at any size


def _device_arrays(given: dict[str, Operand | None]) -> dict[str, Any]:
    return {name: x.source for name, x in given.items() if x and on_device(x.source)}


def _with_readable_b(runtime: str, stream: Stream, problem: Problem, computes: bool) -> Problem:
    """Replace a `b` that was packed for the CPU with the device's copy, or the plain matrix."""
    b = problem.b
    if not isinstance(b.source, PackedStorage) or on_device(b.source):
        return problem
    if copy := _packing.kept_copy(runtime, stream, b.source, fills=computes):
        return problem._replace(b=b._replace(source=copy))
    if b.source.bits and all(b.source.shape) and problem.mode == "batch_invariant":
        raise MemoryError(
            f"{stream.engine.traits.name} has no room to keep another Packed of the CPU, and an "
            'expanded one would give other bits in mode "batch_invariant"; move it there with pack'
        )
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


def _without_aliases(
    stream: Stream, scratch: Scratch, problem: Problem, work: Work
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


def _compute(stream: Stream, problem: Problem, out: Operand, key: Hashable) -> None:
    stream.log = None if key is None else []
    scratch = Scratch(stream)
    merged = _merging.merged(stream, scratch, problem, out)
    work = work_of(stream.engine.traits, merged, out)
    choice = choose(stream, work)
    _pipeline.run(stream, work.recipe, choice, _without_aliases(stream, scratch, merged, work))
    scratch.release()
    if stream.log:
        given = [x.source for x in (out, problem.a, problem.b, problem.bias) if x]
        resident = [x for x in (*given, problem.alpha) if not isinstance(x, np.ndarray)]
        is_ranged = serves_range(problem, work, choice)
        _recordings.record(key, stream, resident, problem.types.scale, is_ranged)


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


def plan(runtime: Runtime, problem: Problem, device: Any) -> Plan:
    with _opened(runtime, problem, device) as (stream, problem):
        return plan_of(runtime.NAME, stream, problem)


def expected_seconds(runtime: Runtime, problem: Problem) -> float:
    """Estimate a call with host operands on the first device, transfers included."""
    with runtime.open_stream(None, {}) as stream:
        engine = stream.engine
    engine.traits.check_serves(problem.types, problem.mode == "reproducible")
    members, m, n, k = extent = Extent(math.prod(problem.stack), problem.m, problem.n, problem.k)
    if not members * m * n:
        return math.inf
    task = Task(extent, *arithmetic(problem, k), on_host=True)
    moved = [members * m * n * problem.types.result.itemsize] * (2 if problem.beta else 1)
    inputs = (x.source for x in (problem.a, problem.b, problem.bias) if x)
    moved += [math.prod(x.shape) * x.dtype.itemsize for x in inputs]
    seconds = schemes.choose(engine.traits, task, None, engine.failed).seconds(extent)
    return _CALL_SECONDS + seconds + sum(map(_transfer.seconds, moved))


def task_of(runtime: Runtime, problem: Problem) -> tuple[Engine, Task]:
    """Return a problem's device, and the problem as the planner sees it."""
    with runtime.guarded(), _opened(runtime, problem, None) as (stream, problem):
        return stream.engine, work_of(stream.engine.traits, problem, unallocated_out(problem)).task
