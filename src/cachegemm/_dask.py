"""Builds the lazy product of dask arrays: a graph whose tasks call gemm on blocks."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from . import _operands, _options
from ._dtypes import Array, Types
from ._problem import Activation, Mode, PackedStorage, Problem

# A chain adds block products into one partial sum, each after the last; chains are then added in
# pairs. Long chains hold and move fewer partial sums, and short ones leave more tasks ready.
_LONGEST_CHAIN = 8
_FEWEST_CHAINS = 16
_RUN = 256  # the terms in one run of mode "reproducible"

Key: TypeAlias = tuple[Any, ...]
Chunks: TypeAlias = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class _Steps:
    """What a worker does to blocks. No step changes its inputs, since dask may run it again."""

    gemm: Callable[..., Array]
    types: Types
    activation: Activation | None
    mode: Mode

    def whole(self, a: Array, b: Array, alpha: Array, bias: Array | None) -> Array:
        options = {"bias": bias, "activation": self.activation, "mode": self.mode}
        return self.gemm(a, b, alpha=alpha, dtype=self.types.result, **options)

    def accumulate(self, a: Array, b: Array, alpha: Array, before: Array | None) -> Array:
        """Return a partial sum. One of integers is not yet scaled, if the result is a float."""
        scale = alpha if self.types.sum == self.types.scale else 1
        if before is None:
            return self.gemm(a, b, alpha=scale, dtype=self.types.sum, mode=self.mode)
        return self.gemm(a, b, before.copy(), alpha=scale, beta=1, mode=self.mode)

    def add(self, left: Array, right: Array) -> Array:
        with np.errstate(all="ignore"):
            total: Array = left + right
        return total

    def finish(self, total: Array, alpha: Array, bias: Array | None) -> Array:
        """Scale, shift, activate and round a whole sum, as gemm does after its last term."""
        with np.errstate(all="ignore"):
            if self.types.sum != self.types.scale:
                total = total.astype(self.types.scale) * alpha + 0  # gemm adds to +0
            if bias is not None or self.activation:
                no_terms = total[..., :0], total[..., :0, :]
                options = {"bias": bias, "activation": self.activation, "mode": self.mode}
                total = self.gemm(*no_terms, total.copy(), beta=1, **options)
            return total.astype(self.types.result, copy=False)


def multiply(
    gemm: Callable[..., Array],
    a: Any,
    b: Any,
    out: Any,
    alpha: Any,
    beta: Any,
    trans_a: Any,
    trans_b: Any,
    dtype: Any,
    bias: Any,
    activation: Any,
    mode: Any,
) -> Any:
    """Check gemm's arguments, and return a dask array whose tasks call `gemm`."""
    if out is not None:
        raise ValueError("out is refused with a dask operand; write the lazy result with .store")
    a, b = _checked(a, "a"), _checked(b, "b")
    bias = None if bias is None else _checked(bias, "bias")
    left, right, shift = map(_stand_in, (a, b, bias))
    problem = _operands.build(
        left, right, None, alpha, beta, trans_a, trans_b, dtype, shift, activation, mode
    )
    kept = (a.ndim > 1, b.ndim > 1)
    axes = len(problem.stack) + 2
    a = _with_axes(_applied(a, trans_a), axes)
    b = _applied(b, trans_b)
    b = _with_axes(b if kept[1] else b[:, None], axes)
    if bias is not None:
        bias = _with_axes(bias, len(problem.shape))
        bias = bias if kept[1] else bias[..., None]
        bias = bias if kept[0] else bias[..., None, :]
    result = _product(gemm, problem, a, b, bias)
    return result[(..., *(slice(None) if axis else 0 for axis in kept))]


def _checked(value: Any, argument: str) -> Any:
    """Return a dask array of known shape, or a numpy array."""
    if isinstance(value, da.Array):
        _operands.as_array(da.utils.meta_from_array(value), argument)  # refuses masked blocks
        if math.isnan(value.size):
            raise ValueError(f"{argument} has chunks of unknown size; call .compute_chunk_sizes()")
        return value
    if isinstance(value, PackedStorage):
        return value.to_numpy()
    if _operands.on_device(value):
        raise TypeError(f"{argument} lives on an OpenCL device, out of dask's reach; use .get()")
    return _operands.as_array(value, argument)


def _stand_in(x: Any) -> Any:
    """Replace a dask array with one that takes no memory, for the checks of shapes and types."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, da.Array) else x


def _applied(x: Any, trans: Any) -> Any:
    transpose, conjugate = _options.transposition(trans, "trans")
    x = x.conj() if conjugate and x.dtype.kind == "c" else x
    return x.swapaxes(-1, -2) if transpose and x.ndim > 1 else x


def _with_axes(x: Any, count: int) -> Any:
    return x[(None,) * (count - x.ndim) + (...,)]


def _shared_chunks(size: int, *candidates: tuple[Any, int]) -> tuple[int, ...]:
    """Cut an axis as the largest dask array that spans it does, so that the others move."""
    spanning = [
        (x.nbytes, x.chunks[axis])
        for x, axis in candidates
        if isinstance(x, da.Array) and x.shape[axis] == size
    ]
    return tuple(filter(None, max(spanning)[1] if spanning else ())) or (size,)


def _k_chunks(problem: Problem, a: Any, b: Any) -> tuple[int, ...]:
    chunks = _shared_chunks(problem.k, (a, -1), (b, -2))
    types = problem.types
    if types.result.name == "bfloat16" and types.scale.name == "float64":
        return (problem.k,)  # astype would round such a partial sum twice
    if problem.mode != "reproducible" or types.sum.kind not in "fc" or len(chunks) == 1:
        return chunks
    ends = {end // _RUN * _RUN for end in itertools.accumulate(chunks[:-1])}
    return tuple(end - start for start, end in itertools.pairwise(sorted({0, *ends, problem.k})))


def _cut(x: Any, chunks: Chunks) -> da.Array:
    """Give `x` these chunks, except along the axes that it is broadcast on."""
    own = tuple(c if sum(c) == size else (size,) for c, size in zip(chunks, x.shape, strict=True))
    return x.rechunk(own) if isinstance(x, da.Array) else da.from_array(x, own, name=False)


def _key(x: da.Array | None, index: tuple[int, ...]) -> Key | None:
    if x is None:
        return None
    own = zip(index[-x.ndim :], x.numblocks, strict=True)
    return (x.name, *(i if blocks > 1 else 0 for i, blocks in own))


def _product(gemm: Callable[..., Array], problem: Problem, a: Any, b: Any, bias: Any) -> da.Array:
    """Multiply operands that have all of the problem's axes."""
    stack = tuple(
        _shared_chunks(size, (a, axis), (b, axis), (bias, axis))
        for axis, size in enumerate(problem.stack)
    )
    rows = _shared_chunks(problem.m, (a, -2), (bias, -2))
    columns = _shared_chunks(problem.n, (b, -1), (bias, -1))
    depth = _k_chunks(problem, a, b)
    chunks = (*stack, rows, columns)
    a, b = _cut(a, (*stack, rows, depth)), _cut(b, (*stack, depth, columns))
    alpha = _cut(_with_axes(problem.alpha, 2), (rows, columns))
    bias = None if bias is None else _cut(bias, chunks)
    inputs = [x for x in (a, b, alpha, bias) if x is not None]

    steps = _Steps(gemm, problem.types, problem.activation, problem.mode)
    name = f"gemm-{tokenize(*inputs)}"  # alpha's name is unique, so this one is
    graph = _Graph(name, steps, a, b, alpha, bias)
    blocks = list(itertools.product(*(range(len(sizes)) for sizes in chunks)))
    chain = min(max(len(blocks) * len(depth) // _FEWEST_CHAINS, 1), _LONGEST_CHAIN)
    for index in blocks:
        graph.add_block(index, len(depth) if problem.mode == "reproducible" else chain)
    layers = HighLevelGraph.from_collections(name, graph.tasks, dependencies=inputs)
    meta = np.empty((0,) * len(chunks), problem.types.result)
    return da.Array(layers, name, chunks, meta=meta)


class _Graph:
    """Collects the tasks that compute each block of the result."""

    def __init__(self, name: str, steps: _Steps, a: Any, b: Any, alpha: Any, bias: Any) -> None:
        self.tasks: dict[Key, Any] = {}
        self._name, self._steps = name, steps
        self._a, self._b, self._alpha, self._bias = a, b, alpha, bias

    def add_block(self, index: tuple[int, ...], chain: int) -> None:
        key, terms = (self._name, *index), range(self._a.numblocks[-1])
        epilogue = _key(self._alpha, index), _key(self._bias, index)
        if len(terms) == 1:
            self.tasks[key] = (self._steps.whole, *self._operands(index, 0), *epilogue)
        else:
            self.tasks[key] = (self._steps.finish, self._sum(index, terms, chain), *epilogue)

    def _operands(self, index: tuple[int, ...], p: int) -> tuple[Key | None, Key | None]:
        *member, i, j = index
        return _key(self._a, (*member, i, p)), _key(self._b, (*member, p, j))

    def _sum(self, index: tuple[int, ...], terms: range, chain: int) -> Key | None:
        """Add the tasks that sum these block products, and return the key of their sum."""
        key = None
        if len(terms) > chain:
            halves = terms[: len(terms) // 2], terms[len(terms) // 2 :]
            key = (f"add-{self._name}", *index, terms.start, terms.stop)
            self.tasks[key] = (self._steps.add, *(self._sum(index, half, chain) for half in halves))
            return key
        for p in terms:
            before, key = key, (f"accumulate-{self._name}", *index, p)
            operands = self._operands(index, p)
            self.tasks[key] = (self._steps.accumulate, *operands, _key(self._alpha, index), before)
        return key
