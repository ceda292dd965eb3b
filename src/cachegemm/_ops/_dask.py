"""Builds the lazy product of dask arrays: a graph whose tasks call gemm on blocks."""

from __future__ import annotations

import itertools
import math
import mmap
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from .. import _checks
from .._base import _dtypes, _options, _placement
from .._base._dtypes import Array, Types
from .._base._options import promises_bits
from .._base._problem import Activation, Mode, PackedStorage, Problem, Shape
from .._machine import _native
from ._unknown_sizes import ABOUT_STAND_INS, Unknown, check_blocks, find_unknown

# One task adds up several block products in place, which saves partial sums and scheduling. But it
# holds all their operands at once, and fewer tasks share out less evenly among the workers.
_TASK_BYTES = 64 << 20
_FEWEST_TASKS = 12
_FAN_IN = 4  # the partial sums that one task holds and adds
_LARGEST_EARLY_ALPHA = 2.0**16  # a larger one could overflow partial sums that would cancel

Key: TypeAlias = tuple[Any, ...]
Chunks: TypeAlias = tuple[Shape, ...]


@dataclass(frozen=True, eq=False)
class _Steps:
    """What workers do for one block. Dask may rerun a step, so none changes an input."""

    gemm: Callable[..., Array]  # takes `Types` before gemm's arguments
    types: Types
    alpha: Array
    scales_last: bool  # alpha multiplies the whole sum, not each partial one
    activation: Activation | None
    mode: Mode
    spanned: tuple[Shape, Shape, Shape]  # axes along which a, b and bias must not be broadcast

    def whole(self, a: Array, b: Array, bias: Array | None) -> Array:
        options = {"bias": bias, "activation": self.activation, "mode": self.mode}
        result = self.gemm(self.types, a, b, alpha=self.alpha, **options)
        check_blocks(result, (a, b, bias), self.spanned)
        return result

    def accumulate(self, before: Array | None, *pairs: Array) -> Array:
        """Return a partial sum, which continues `before` if that is given."""
        alpha = 1 if self.scales_last else self.alpha
        types = self.types._replace(result=self.types.sum)
        total = None if before is None else before.copy()
        for a, b in zip(pairs[::2], pairs[1::2], strict=True):
            beta = int(total is not None)
            total = self.gemm(types, a, b, total, alpha=alpha, beta=beta, mode=self.mode)
            check_blocks(total, (a, b, None), self.spanned)
        assert total is not None
        return total

    @_native.in_default_float_mode
    def add(self, first: Array, *others: Array) -> Array:
        with np.errstate(all="ignore"):
            total = first + others[0] if others else first
            for other in others[1:]:
                total += other
        return total

    @_native.in_default_float_mode
    def finish(self, bias: Array | None, *sums: Array) -> Array:
        """Add, then scale, shift, activate and round, as gemm does after its last term."""
        total = self.add(*sums)
        check_blocks(total, (None, None, bias), self.spanned)
        with np.errstate(all="ignore"):
            if self.scales_last:
                alpha = self.alpha.astype(self.types.scale)
                scaled = total.astype(self.types.scale) * alpha + 0  # gemm adds to +0
                total = np.where(alpha == 0, 0, scaled)
            if bias is not None or self.activation:
                no_terms = total[..., :0], total[..., :0, :]
                options = {"bias": bias, "activation": self.activation, "mode": self.mode}
                types = self.types._replace(result=total.dtype)
                total = self.gemm(types, *no_terms, total.copy(), beta=1, **options)
            return total.astype(self.types.result, copy=False)


def multiply(call: _checks.Call, gemm: Callable[..., Array]) -> Any:
    """Check the call, and return a dask array whose tasks call `gemm` with its types."""
    if hasattr(da.Array, "expr"):
        raise ValueError(
            'dask\'s experimental setting "array.query-planning" is on, and its arrays cannot be '
            "multiplied; turn it off before dask.array is imported"
        )
    if call.out is not None:
        raise ValueError("out is refused with a dask operand; write the lazy result with .store")
    a, b = _checked(call.a, "a"), _checked(call.b, "b")
    bias = None if call.bias is None else _checked(call.bias, "bias")
    unknown = find_unknown(call._replace(a=a, b=b, bias=bias))
    try:
        stand_ins = call._replace(**unknown.stand_ins)
        problem = _checks.build(stand_ins, lazy_bias=isinstance(bias, da.Array))
    except ValueError as error:
        if unknown.chunks and "shape" in str(error):
            raise ValueError(f"{error} ({ABOUT_STAND_INS})") from None
        raise
    kept = (a.ndim > 1, b.ndim > 1)
    axes = len(problem.stack) + 2
    a = _with_axes(_transposed(a, call.trans_a), axes)
    b = _transposed(b, call.trans_b)
    b = _with_axes(b if kept[1] else b[:, None], axes)
    if bias is not None:
        bias = _with_axes(bias, len(problem.shape))
        bias = bias if kept[1] else bias[..., None]
        bias = bias if kept[0] else bias[..., None, :]
    result = _product(gemm, problem, a, b, bias, unknown)
    return result[(..., *(slice(None) if axis else 0 for axis in kept))]


def _checked(value: Any, argument: str) -> Any:
    """Return a dask array, or a numpy array."""
    if isinstance(value, da.Array):
        _checks.as_array(da.utils.meta_from_array(value), argument)  # refuses masked blocks
        return value
    if isinstance(value, PackedStorage):
        return value.to_numpy()
    array = _checks.as_array(value, argument)
    if _placement.on_device(array):
        raise TypeError(f"{argument} lives on a device, out of dask's reach; use .get() or .cpu()")
    return array


def _transposed(x: Any, trans: Any) -> Any:
    transpose, _ = _options.transposition(trans, "trans")
    return x.swapaxes(-1, -2) if transpose and x.ndim > 1 else x


def _with_axes(x: Any, count: int) -> Any:
    return x[(None,) * (count - x.ndim) + (...,)]


def _shared_chunks(size: int, *candidates: tuple[Any, int]) -> Shape:
    """Cut an axis as the largest dask array that spans it does, so that the others move."""
    spanning = [
        (math.inf if math.isnan(x.nbytes) else x.nbytes, x.chunks[axis])
        for x, axis in candidates
        if isinstance(x, da.Array) and x.shape[axis] == size
    ]
    return tuple(filter(None, max(spanning)[1] if spanning else ())) or (size,)


def _k_chunks(problem: Problem, a: Any, b: Any, fixed: Shape | None) -> Shape:
    chunks = fixed or _shared_chunks(problem.k, (a, -1), (b, -2))
    types = problem.types
    # astype would round a partial sum of these types twice.
    is_whole = types.result.name == "bfloat16" and types.scale.name == "float64"
    in_runs = promises_bits(problem.mode) and types.sum.kind in "fc"
    if len(chunks) == 1 or not (is_whole or in_runs):
        return chunks
    if fixed:
        needs = "a bfloat16 result of float64 sums" if is_whole else f'mode "{problem.mode}"'
        raise ValueError(
            f"{needs} has to cut the summed axis anew, but its chunks are of unknown size; "
            "call .compute_chunk_sizes()"
        )
    if is_whole:
        return (problem.k,)
    ends = {end - end % _dtypes.RUN for end in itertools.accumulate(chunks[:-1])}
    return tuple(end - start for start, end in itertools.pairwise(sorted({0, *ends, problem.k})))


def _cut(x: Any, chunks: Chunks) -> da.Array:
    """Give `x` these chunks, except along the axes that it is broadcast on."""
    own = tuple(c if sum(c) == size else (size,) for c, size in zip(chunks, x.shape, strict=True))
    if isinstance(x, da.Array):
        return x.rechunk({i: c for i, c in enumerate(own) if not math.isnan(x.shape[i])})
    if not _is_mapped(x):
        return da.from_array(x, own, name=False)
    # from_array would copy the whole file into memory.
    name, places = f"mapped-{uuid.uuid4().hex}", itertools.product(*(range(len(c)) for c in own))
    slices = da.core.slices_from_chunks(own)
    views = {(name, *place): x[part] for place, part in zip(places, slices, strict=True)}
    return da.Array(views, name, own, meta=np.empty((0,) * x.ndim, x.dtype))


def _is_mapped(memory: Any) -> bool:
    """Follow an array to the owner of its memory, and tell whether that is a memory map."""
    while memory is not None and not isinstance(memory, mmap.mmap):
        memory = memory.obj if isinstance(memory, memoryview) else getattr(memory, "base", None)
    return memory is not None


def _key(x: da.Array | None, index: Shape) -> Key | None:
    if x is None:
        return None
    own = zip(index[-x.ndim :], x.numblocks, strict=True)
    return (x.name, *(i if blocks > 1 else 0 for i, blocks in own))


def _product(
    gemm: Callable[..., Array], problem: Problem, a: Any, b: Any, bias: Any, unknown: Unknown
) -> da.Array:
    """Multiply operands that have all of the problem's axes."""
    fixed = unknown.chunks.get
    stack = tuple(
        fixed(axis) or _shared_chunks(size, (a, axis), (b, axis), (bias, axis))
        for axis, size in enumerate(problem.stack)
    )
    rows = fixed("m") or _shared_chunks(problem.m, (a, -2), (bias, -2))
    columns = fixed("n") or _shared_chunks(problem.n, (b, -1), (bias, -1))
    depth = _k_chunks(problem, a, b, fixed("k"))
    chunks = (*stack, rows, columns)
    a, b = _cut(a, (*stack, rows, depth)), _cut(b, (*stack, depth, columns))
    a, b = a.conj() if problem.a.conjugate else a, b.conj() if problem.b.conjugate else b
    bias = None if bias is None else _cut(bias, chunks)

    blocks = list(itertools.product(*(range(len(sizes)) for sizes in chunks)))
    pair_bytes = sum(math.prod(x.chunksize) * x.itemsize for x in (a, b))
    fitting = 1 if math.isnan(pair_bytes) else _TASK_BYTES // max(pair_bytes, 1)
    terms = min(len(blocks) * len(depth) // _FEWEST_TASKS, fitting)
    graph = _Graph(f"gemm-{uuid.uuid4().hex}", a, b, bias, max(terms, 1))
    snapshot, last = problem._replace(alpha=problem.alpha.copy()), _scales_last(problem)
    spanned = _cut_axes(a, -1), _cut_axes(b, -2), _cut_axes(bias)
    # alpha is the same all along an axis of unknown size, so any slices of that will do.
    parts = da.core.slices_from_chunks([[0 if math.isnan(x) else x for x in c] for c in chunks])
    for index, part in zip(blocks, parts, strict=True):
        alpha = snapshot.alpha_part(part)
        steps = _Steps(gemm, problem.types, alpha, last, problem.activation, problem.mode, spanned)
        graph.add_block(index, steps)
    inputs = [x for x in (a, b, bias) if x is not None]
    layers = HighLevelGraph.from_collections(graph.name, graph.tasks, dependencies=inputs)
    meta = np.empty((0,) * len(chunks), problem.types.result)
    return da.Array(layers, graph.name, chunks, meta=meta)


def _cut_axes(x: da.Array | None, summed: int | None = None) -> Shape:
    """Name the axes of the result along which `x` has several blocks."""
    counts = () if x is None else x.numblocks
    return tuple(i for i in range(-len(counts), 0) if counts[i] > 1 and i != summed)


def _scales_last(problem: Problem) -> bool:
    types = problem.types
    if types.sum != types.scale:  # integers, which become floats only once they are summed
        return True
    if types.scale.kind not in "fc" or promises_bits(problem.mode):
        return False
    with np.errstate(all="ignore"):
        return not (np.abs(problem.alpha.astype(types.scale)) <= _LARGEST_EARLY_ALPHA).all()


@dataclass
class _Graph:
    """Collects the tasks that compute each block of the result."""

    name: str
    a: Any
    b: Any
    bias: Any
    terms_per_task: int
    tasks: dict[Key, Any] = field(default_factory=dict)

    def add_block(self, index: Shape, steps: _Steps) -> None:
        *member, i, j = index
        pairs = [
            (_key(self.a, (*member, i, p)), _key(self.b, (*member, p, j)))
            for p in range(self.a.numblocks[-1])
        ]
        key, bias = (self.name, *index), _key(self.bias, index)
        if len(pairs) == 1:
            self.tasks[key] = (steps.whole, *pairs[0], bias)
            return
        sums: list[Key] = []
        for group in _groups(pairs, self.terms_per_task):
            # In order, each from the one before, is how one machine folds its runs.
            before = sums.pop() if sums and promises_bits(steps.mode) else None
            sums.append(self._add_task(steps.accumulate, before, *itertools.chain(*group)))
        while len(sums) > _FAN_IN:
            sums = [self._add_task(steps.add, *group) for group in _groups(sums, _FAN_IN)]
        self.tasks[key] = (steps.finish, bias, *sums)

    def _add_task(self, step: Callable[..., Array], *inputs: Key | None) -> Key:
        key = (f"{step.__name__}-{self.name}", len(self.tasks))
        self.tasks[key] = (step, *inputs)
        return key


def _groups(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
