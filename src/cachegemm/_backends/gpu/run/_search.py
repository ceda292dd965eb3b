"""Runs a `Search` on a device, block by block. Only a result's download waits for it.

For each block a product gives every query a row of merits, which bound its scores. A second
kernel then scores directly the few points that the bounds cannot dismiss.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...._base._dtypes import DType
from ...._base._placement import on_device
from ...._base._problem import Search
from ..codegen import _job, _programs
from ..plan import _choice, _filter, _routes, _views
from ..plan._choice import Task
from ..plan._filter import FLOAT32, Filter
from ..plan._schedule import Extent, round_up
from ..plan._tiles import Tile
from ..plan._traits import Traits
from ..plan._views import View, cut, transposed
from ..runtime import _recordings
from ..runtime._engine import Runtime, Scratch, Stream
from ..runtime._packed import DevicePacked
from ..runtime._protocol import Kernel
from ..schemes import _launch
from ..schemes._launch import Block, Launcher
from . import _resident, _trials

_INDEX = np.dtype(np.int64)
_NO_VECTORS = View(None, FLOAT32, (1, 0, 0), (0, 0, 0))


class _Results(NamedTuple):
    ranks: Any  # of the best so far, between two blocks of points
    indices: Any
    distances: Any


def _rows(stream: Stream, scratch: Scratch, array: Any, argument: str) -> View:
    """See vectors, or a vector, as the rows of a matrix on the device."""
    if isinstance(array, DevicePacked):
        lines: View = transposed(array.view)
        return lines
    if isinstance(array, np.ndarray):
        host = np.atleast_2d(array)[None]
        view = scratch.view(_views.mirror(host, host.dtype.newbyteorder("=")), for_upload=True)
        stream.engine.staging.upload(host, view)
        return view
    own = stream.locate(array, argument)
    return _resident.view_of(own, (1, 1, *own.shape)[-3:], (0, 0, *own.strides)[-3:])


def _zeros(stream: Stream, scratch: Scratch, count: int) -> View:
    """Stand in for vectors of no values, which score as zero vectors do."""
    return _rows(stream, scratch, np.broadcast_to(np.False_, (count, 1)), "")


def _blocks(lines: View, size: int) -> Iterator[tuple[int, View]]:
    _, count, d = lines.shape
    for start in range(0, count, size):
        yield start, cut(lines, (0, start, 0), (1, min(size, count - start), d))


@lru_cache(maxsize=256)
def _fastest(
    traits: Traits, task: Task, sizes: tuple[int, ...], failed: frozenset[str]
) -> tuple[int, Tile]:
    """Return the first size of set that some tile can take the maxima of, and the best such."""
    tiles = _choice.suitable(traits, task, failed)
    for size in sizes:
        able = [x for x in tiles if size == 1 or (x.on_tensor_cores and not x.part[1] % (4 * size))]
        if able:
            break
    if size > 1:  # so little is stored that the narrowest result is the best likeness
        task = task._replace(types=task.types._replace(result=np.dtype(np.int8)))
    return size, min(able, key=lambda x: _choice.uncut_seconds(traits, task, x))


class _Searcher:
    """One call's search."""

    def __init__(self, stream: Stream, search: Search, results: _Results, mask: View | None):
        self.stream, self.search, self.results, self.mask = stream, search, results, mask
        self.traits = stream.engine.traits

    def _plan(self, queries: View, points: View) -> tuple[Filter, Tile, Mapping[str, Kernel]]:
        traits, engine, k = self.traits, self.stream.engine, self.search.k
        (_, m, d), n = queries.shape, points.shape[1]
        dtype, copies = _filter.operand_type(traits, points)
        accesses = _routes.Access(), _routes.Access() if copies else _routes.access_of(points)
        extent = Extent(1, min(m, 2048), max(n, 1), d)
        task = Task(extent, _filter.product_types(dtype), "standard", accesses=accesses)
        sizes = tuple(_filter.set_sizes(n, k, d * points.dtype.itemsize))
        while True:
            size, tile = _fastest(traits, task, sizes, engine.failed)
            if (
                not tile.on_tensor_cores
                or _trials.proven_choice(self.stream, task, tile.name).tile is tile
            ):
                break
        items = _filter.group_items(traits, m)
        while True:
            chosen = Filter(
                self.search.metric,
                queries.dtype,
                points.dtype,
                self.search.distance_type,
                dtype,
                copies,
                _filter.is_read_in_chunks(points),
                size,
                items,
                _filter.local_candidates(traits, k, items),
                _filter.measures_in_product(points, copies, size, m),
            )
            kernels = engine.kernels(_programs.search_source, chosen)
            if all(x.group_items >= items for x in kernels.values()):
                return chosen, tile, kernels
            items //= 2

    def _job(
        self, chosen: Filter, queries: View, points: View, firsts: tuple[int, int], is_last: bool
    ) -> bytes:
        search, (_, m, d), n = self.search, queries.shape, points.shape[1]
        mask = self.mask or _NO_VECTORS
        merits = chosen.merits(n)
        return _job.SEARCH.pack(
            *queries.layout,
            *points.layout,
            *(mask.offset + firsts[1] * mask.strides[2], 0, mask.strides[2], 0),
            _views.pitch(round_up(d, 8), chosen.dtype),
            _views.pitch(merits, FLOAT32),
            *firsts,
            search.k,
            chosen.capacity(search.k),
            *chosen.errors(d),
            math.nan if search.radius is None else search.radius,
            *(m, n, d, merits, merits * chosen.set_size),
            self.mask is not None,
            search.queries is None,
            firsts[1] > 0,
            not is_last,
        )

    def _plain(self, launcher: Launcher, lines: View) -> View:
        return launcher.expanded(lines, FLOAT32) if lines.coding else lines

    def _room_for_copy(self, scratch: Scratch, chosen: Filter, lines: View) -> View:
        _, count, d = lines.shape
        room = scratch.view(_views.padded((1, count, round_up(d, 8)), chosen.dtype))
        return room._replace(shape=lines.shape)

    def search_block(self, parts: list[View], points: View, first: int, is_last: bool) -> None:
        """Search a block of points, from number `first` on, for the queries in `parts`."""
        stream, scratch = self.stream, Scratch(self.stream)
        points, number = self._plain(Launcher(stream, scratch), points), 0
        prepared: dict[object, tuple[Any, ...]] = {}
        for part in parts:
            plain = part._replace(coding=None)
            chosen, tile, kernels = self._plan(plain, points)
            (_, m, d), n = part.shape, points.shape[1]
            key = chosen.set_size, chosen.errors(d)  # all that the points' side depends on
            if n and key not in prepared:
                job = self._job(chosen, plain, points, (0, first), is_last)
                prepared[key] = self._prepare_points(scratch, chosen, kernels, job, points, first)
            size = _filter.block_queries(self.traits, chosen, m, n, d, self.search.k)
            if size < m:  # a replay would hold the scratch of all blocks at once
                stream.log = None
            for start, block in _blocks(part, round_up(size, 16) if part.coding else size):
                launcher = Launcher(stream, Scratch(stream))
                queries = self._plain(launcher, block)
                job = self._job(chosen, queries, points, (number + start, first), is_last)
                bounds = merits = None
                if n:
                    side = prepared[key]
                    bounds, merits = self._filter(
                        launcher, chosen, tile, kernels, job, queries, *side
                    )
                self._rerank(
                    launcher.scratch, chosen, kernels, job, queries, points, merits, bounds
                )
                launcher.scratch.release()
            number += m
        scratch.release()

    def _launch(
        self, kernel: Kernel, chosen: Filter, items: int, job: bytes, *buffers: Any
    ) -> None:
        self.stream.launch(kernel, items, chosen.items, job, buffers)

    def _prepare_points(
        self,
        scratch: Scratch,
        chosen: Filter,
        kernels: Mapping[str, Kernel],
        job: bytes,
        points: View,
        first: int,
    ) -> tuple[Any, View, View | None, View | None]:
        """Return the centre, what the product reads, and its alphas and its bias."""
        _, n, d = points.shape
        if chosen.measures:
            return None, points, None, self.mask and cut(self.mask, (0, 0, first), (1, 1, n))
        padded, is_euclidean = chosen.merits(n) * chosen.set_size, chosen.metric == "euclidean"
        centre = copy = None
        if chosen.copies_points:
            copy = self._room_for_copy(scratch, chosen, points)
            if is_euclidean:
                centre = scratch.buffer(8 * (2 + round_up(d, 8)))
                self._launch(kernels["survey"], chosen, 1, job, points.buffer, centre)
        factors, terms = (
            None if is_euclidean else scratch.buffer(4 * padded),
            scratch.buffer(4 * padded),
        )
        inputs = points.buffer, self.mask and self.mask.buffer, centre
        outputs = copy and copy.buffer, factors, terms
        self._launch(
            kernels["prepare_points"], chosen, padded * _filter.LANES, job, *inputs, *outputs
        )
        alphas, bias = (
            None if x is None else View(x, FLOAT32, (1, 1, n), (0, 0, 1)) for x in (factors, terms)
        )
        return centre, copy or points, alphas, bias

    def _filter(
        self,
        launcher: Launcher,
        chosen: Filter,
        tile: Tile,
        kernels: Mapping[str, Kernel],
        job: bytes,
        queries: View,
        centre: Any,
        points: View,
        alphas: View | None,
        bias: View | None,
    ) -> tuple[Any, Any]:
        """Return the queries' bounds, and their merits."""
        scratch, m, n = launcher.scratch, queries.shape[1], points.shape[1]
        copy, bounds = self._room_for_copy(scratch, chosen, queries), scratch.buffer(16 * m)
        buffers = queries.buffer, centre, copy.buffer, bounds
        self._launch(kernels["prepare_queries"], chosen, m * _filter.LANES, job, *buffers)
        merits = scratch.view(_views.padded((1, m, chosen.merits(n)), FLOAT32))
        block = Block(copy, transposed(points), merits._replace(shape=(1, m, n)), alphas, bias)
        recipe, metric = _launch.bare(chosen.types), chosen.metric if chosen.measures else None
        if chosen.set_size > 1:
            recipe = recipe._replace(activation=_job.maxima_of(chosen.set_size, metric))
        if chosen.measures:
            recipe = recipe._replace(alpha=np.float32(chosen.errors(points.shape[2])[0]).tobytes())
        launcher.product(recipe, block, tile, "none")
        return bounds, merits.buffer

    def _rerank(
        self,
        scratch: Scratch,
        chosen: Filter,
        kernels: Mapping[str, Kernel],
        job: bytes,
        queries: View,
        points: View,
        merits: Any,
        bounds: Any,
    ) -> None:
        _, m, d = queries.shape
        exact, lists = scratch.buffer(8 * m * round_up(d, _filter.PARTIAL_SUMS)), None
        if not chosen.local_candidates:
            lists = scratch.buffer(m * chosen.capacity(self.search.k) * _filter.CANDIDATE_BYTES)
        inputs = queries.buffer, points.buffer, self.mask and self.mask.buffer, merits, bounds
        self._launch(
            kernels["rerank"], chosen, m * chosen.items, job, *inputs, exact, lists, *self.results
        )


def _run(
    stream: Stream, scratch: Scratch, search: Search, results: list[Any], library: object
) -> None:
    """Fill the buffers of the distances and the indices. `library` made them, or is None."""
    traits, count = stream.engine.traits, math.prod(search.shape)
    if search.d:
        parts = [_rows(stream, scratch, x, "points") for x in search.parts]
        queries = (
            parts if search.queries is None else [_rows(stream, scratch, search.queries, "queries")]
        )
    else:
        parts = [_zeros(stream, scratch, search.n)] if search.n else []
        queries = [_zeros(stream, scratch, count // search.k)]
    blocks = [x for part in parts for _, x in _blocks(part, _filter.block_points(traits, part))]
    mask = (
        None
        if search.where is None or not blocks
        else _rows(stream, scratch, search.where, "where")
    )
    ranks = scratch.buffer(count * _INDEX.itemsize) if len(blocks) > 1 else None

    def enqueue() -> None:
        searcher, first = _Searcher(stream, search, _Results(ranks, *results[::-1]), mask), 0
        for points in blocks or [_NO_VECTORS]:
            searcher.search_block(queries, points, first, first + points.shape[1] == search.n)
            first += points.shape[1]

    if library is None or len(blocks) != 1 or len(queries) != 1:
        return enqueue()
    views = [*queries, *blocks, *filter(None, [mask])]
    options = search.k, search.metric, search.radius, search.queries is None
    key = library, options, *((x.buffer.size, *x[1:]) for x in views)
    return _recordings.repeat(key, stream, [*results, *(x.buffer for x in views)], enqueue)


def find_nearest(runtime: Runtime, search: Search) -> tuple[Any, Any]:
    """Return distances and indices, as arrays of the queries' kind."""
    given = {"queries": search.queries, **{f"points[{i}]": x for i, x in enumerate(search.parts)}}
    arrays = {name: x for name, x in (given | {"where": search.where}).items() if on_device(x)}
    like = search.parts[0] if search.queries is None and search.parts else search.queries
    shape, count = search.shape, math.prod(search.shape)
    types: tuple[DType, DType] = search.distance_type, _INDEX
    with runtime.open_stream(None, arrays) as stream:
        stream.engine.traits.check_searches()
        stream.engine.check_fits(count * _INDEX.itemsize)
        scratch, stays = Scratch(stream), on_device(like) and not isinstance(like, DevicePacked)
        if stays:
            located = [
                stream.locate(stream.new_result(shape, x, like), "the result") for x in types
            ]
            distances, indices = (x.array for x in located)
            if count:
                _run(stream, scratch, search, [x.buffer for x in located], type(indices))
        else:
            distances, indices = (np.empty(shape, x) for x in types)
            if count:
                views = [scratch.view(View(None, x, (1, 1, count), (0, 0, 1))) for x in types]
                _run(stream, scratch, search, [x.buffer for x in views], None)
                for host, view in zip((distances, indices), views, strict=True):
                    host[...] = _resident.fetch(stream, view).reshape(shape)
        scratch.release()
        return distances, indices
