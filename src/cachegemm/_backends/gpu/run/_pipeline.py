"""Takes a product through the device block by block, overlapping upload, product and download."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...._base._dtypes import DType, Types
from ..plan import _views
from ..plan._tiles import Tile, sum_storage
from ..plan._views import Matrices, Triple, View, cut
from ..runtime import _transfer
from ..runtime._engine import Scratch, Stream
from ..runtime._protocol import Event
from ..schemes._launch import Block, Launcher, Recipe
from ..schemes._scheme import Choice

_BLOCKS_AHEAD = 6  # queued while the host prepares another; each holds its buffers
_KEPT_SHARE = 8  # the uploaded blocks of one operand may fill this fraction of the device


class Operands(NamedTuple):
    """One stack of products. `alphas` and `bias` have the shape of `out`."""

    a: Matrices
    b: Matrices
    out: Matrices
    alphas: Matrices | None = None
    bias: Matrices | None = None

    def transposed(self) -> Operands:
        flipped: list[Any] = [x if x is None else _views.transposed(x) for x in self]
        return Operands(flipped[1], flipped[0], *flipped[2:])


def upload_type(tile: Tile, own: DType, types: Types) -> DType:
    """Narrow operands travel as they are, unless their kernel has no way to widen them."""
    return tile.operand_type(own, types) if tile.family == "direct" else own


def _upload(stream: Stream, scratch: Scratch, host: Matrices, dtype: DType) -> View:
    if isinstance(host, View):
        return host
    view = scratch.view(_views.mirror(host, dtype), for_upload=True)
    stream.engine.staging.upload(host, view)
    return view


class _Panels:
    """The blocks of one input that are on the device, kept for as long as they may come again."""

    def __init__(self, stream: Stream, dtype: DType) -> None:
        self._stream, self._dtype = stream, dtype
        self._scratch = Scratch(stream)
        self._views: dict[object, View] = {}
        self._size = 0
        self._lines = 0

    def get(self, lines: Matrices, start: Triple, shape: Triple) -> View:
        """Return a block of `lines`. No block of other lines is asked for again."""
        block = cut(lines, start, shape)
        if isinstance(block, View) or isinstance(lines, View):
            return _upload(self._stream, self._scratch, block, self._dtype)
        key = (block.ctypes.data, shape)
        if key not in self._views:
            full = self._size > self._stream.engine.traits.memory // _KEPT_SHARE
            if full or lines.ctypes.data != self._lines:
                self.release()
            self._lines = lines.ctypes.data
            self._views[key] = _upload(self._stream, self._scratch, block, self._dtype)
            self._size += _views.nbytes(self._views[key])
        return self._views[key]

    def release(self) -> None:
        self._scratch.release()
        self._views, self._size = {}, 0


class _InFlight(NamedTuple):
    launched: Event | None
    downloads: _transfer.Pending
    scratch: Scratch | None


def _spans(size: int, block: int) -> list[tuple[int, int]]:
    """Return the starts and lengths of an axis's blocks; an empty axis has one."""
    return [(start, min(block, size - start)) for start in range(0, size or 1, block or 1)]


class _Pipeline:
    def __init__(self, stream: Stream, recipe: Recipe, choice: Choice) -> None:
        self.stream, self.recipe, self.choice = stream, recipe, choice
        types = recipe.types
        self.a = _Panels(stream, upload_type(choice.tile, types.a, types))
        self.b = _Panels(stream, upload_type(choice.tile, types.b, types))
        self.in_flight: deque[_InFlight] = deque()

    def drain(self, keep: int) -> None:
        """Wait until at most `keep` launches are under way."""
        while len(self.in_flight) > keep:
            launched, downloads, scratch = self.in_flight[0]
            _transfer.finish(downloads)
            if launched is not None:
                launched.wait()
            if scratch is not None:
                scratch.release(idle=True)
            self.in_flight.popleft()

    def _result_block(self, scratch: Scratch, out: Matrices) -> View:
        result = self.recipe.types.result
        if isinstance(out, View) or self.recipe.reads_out:
            return _upload(self.stream, scratch, out, result)
        return scratch.view(_views.mirror(out, result))

    def run_block(self, operands: Operands, start: Triple, shape: Triple, last: bool) -> None:
        """Compute one block of the result, through all of k."""
        stream, recipe, choice = self.stream, self.recipe, self.choice
        (member, row, column), (members, m, n) = start, shape
        k = operands.a.shape[2]
        scratch = Scratch(stream)
        target = cut(operands.out, start, shape)
        out = self._result_block(scratch, target)
        alphas, bias = (
            None
            if x is None
            else _upload(stream, scratch, cut(x, start, shape), recipe.types.scale)
            for x in (operands.alphas, operands.bias)
        )
        carried = None
        if k > choice.block.k:
            carried = scratch.view(_views.padded(shape, sum_storage(recipe.types)))
        a_lines = cut(operands.a, (member, row, 0), (members, m, k))
        b_lines = cut(operands.b, (member, 0, 0), (members, k, operands.b.shape[2]))
        uploads = not all(isinstance(x, View | None) for x in operands[:3])
        for p, depth in _spans(k, choice.block.k):
            a = self.a.get(a_lines, (0, 0, p), (members, m, depth))
            b = self.b.get(b_lines, (0, p, column), (members, depth, n))
            block = Block(a, b, out, alphas, bias, carried, resumes=p > 0, suspends=p + depth < k)
            launcher = Launcher(stream, Scratch(stream))
            choice.scheme.launch(launcher, recipe, block, choice)
            launcher.scratch.release()
            if uploads and (block.suspends or isinstance(target, View)):
                self.in_flight.append(_InFlight(stream.mark(), [], None))
                self.drain(_BLOCKS_AHEAD)
        if isinstance(target, View):
            scratch.release()
            return
        downloads = stream.engine.staging.download(out, target, stream.mark(), last=last)
        self.in_flight.append(_InFlight(None, downloads, scratch))
        self.drain(0 if last else _BLOCKS_AHEAD)


def _blocks(stacks: list[Operands], choice: Choice) -> Iterator[tuple[Operands, Triple, Triple]]:
    spans = list(map(_spans, stacks[0].out.shape, choice.block))
    for operands, (i, members), (j, m), (k, n) in itertools.product(stacks, *spans):
        yield operands, (i, j, k), (members, m, n)


def run(stream: Stream, recipe: Recipe, choice: Choice, stacks: list[Operands]) -> None:
    """Compute equally shaped stacks. This waits for the result only if it goes to the host."""
    pipeline = _Pipeline(stream, recipe, choice)
    blocks = list(_blocks(stacks, choice))
    try:
        for index, block in enumerate(blocks, 1):
            pipeline.run_block(*block, last=index == len(blocks))
    except BaseException:
        _transfer.abandon([future for x in pipeline.in_flight for future in x.downloads])
        raise
    pipeline.a.release()
    pipeline.b.release()
