"""Moves matrices between numpy arrays and device buffers, through pinned memory.

A transfer goes in pieces, each of which one thread takes through a pinned buffer. Several threads
are needed to copy as fast as the bus does, and their turns on the bus overlap the others' copies.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import pyopencl as cl

from ..._cores import available_cores
from ..._dtypes import Array
from . import _views
from ._views import View

_PIECE_BYTES = 1 << 23  # smaller pieces start the bus sooner, larger ones cost fewer calls
_MOST_THREADS = 8  # in each direction

_BYTE = np.dtype(np.uint8)

Pending: TypeAlias = list[Future[None]]


def _pieces(host: Array, view: View) -> Iterator[tuple[Array, View]]:
    """Cut a row-major layout into pieces that each fit a pinned buffer."""
    if not _views.is_row_major(view):
        host, view = _views.transposed(host), _views.transposed(view)
    limit = _PIECE_BYTES // view.dtype.itemsize
    axes = []
    for size, stride in zip(view.shape, view.strides, strict=True):
        stored, step = (size, max(limit // stride, 1)) if stride else (1, 1)
        axes.append([(start, min(step, stored - start)) for start in range(0, stored, step)])
    for (i, members), (j, rows), (k, columns) in itertools.product(*axes):
        offset = view.offset + i * view.strides[0] + j * view.strides[1] + k * view.strides[2]
        piece = view._replace(shape=(members, rows, columns), offset=offset)
        yield host[i : i + members, j : j + rows, k : k + columns], piece


def finish(pending: Pending) -> None:
    """Wait for transfers. Even after an error or an interrupt, none is left running."""
    try:
        for future in pending:
            future.result()
    finally:
        abandon(pending)


def abandon(pending: Pending) -> None:
    wait([future for future in pending if not future.cancel()])


class Staging:
    """The transfer queues, pinned buffers and threads of one device."""

    def __init__(self, context: cl.Context, handle: cl.Device) -> None:
        self._up, self._down = cl.CommandQueue(context, handle), cl.CommandQueue(context, handle)
        threads = min(available_cores(), _MOST_THREADS)
        # Apart, since a download waits for its product, and must not hold up the next upload.
        self._uploaders = ThreadPoolExecutor(threads, "cachegemm-upload")
        self._downloaders = ThreadPoolExecutor(threads, "cachegemm-download")
        self._free: list[Array] = []

    def upload(self, host: Array, view: View) -> None:
        """Fill an idle buffer, converting to its type, and return when that is done."""
        finish(self._start(self._uploaders, self._write, list(_pieces(host, view)), alone=True))

    def download(self, view: View, host: Array, after: cl.Event | None, *, last: bool) -> Pending:
        """Start reading a buffer once `after` has run. With `last`, the caller is free to help."""

        def read(target: Array, piece: View) -> None:
            if after is not None:
                after.wait()
            self._read(target, piece)

        return self._start(self._downloaders, read, list(_pieces(host, view)), alone=last)

    @staticmethod
    def _start(
        threads: ThreadPoolExecutor,
        move: Callable[[Array, View], None],
        pieces: list[tuple[Array, View]],
        alone: bool,
    ) -> Pending:
        if alone and len(pieces) == 1:
            move(*pieces[0])
            return []
        pending: Pending = []
        try:
            pending.extend(threads.submit(move, *piece) for piece in pieces)
        except BaseException:
            abandon(pending)
            raise
        return pending

    @contextmanager
    def _pinned(self, piece: View) -> Iterator[tuple[Array, Array]]:
        """Lend pinned memory: the bytes that a piece spans, and its elements in them."""
        try:
            memory = self._free.pop()
        except IndexError:
            flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
            buffer = cl.Buffer(self._up.context, flags, _PIECE_BYTES)
            access: Any = cl.map_flags.READ | cl.map_flags.WRITE
            mapped: Any = cl.enqueue_map_buffer(self._up, buffer, access, 0, (_PIECE_BYTES,), _BYTE)
            memory = mapped[0]
        size = piece.dtype.itemsize
        span = memory[: (piece.end - piece.offset) * size]
        yield span, np.ndarray(piece.shape, piece.dtype, span, 0, [x * size for x in piece.strides])
        self._free.append(memory)

    def _write(self, host: Array, piece: View) -> None:
        with self._pinned(piece) as (span, elements), np.errstate(all="ignore"):
            if piece.dtype.kind != "c":
                host = host.real  # a complex alpha whose imaginary parts are all zero
            if piece.dtype.kind in "iu" and host.dtype.kind not in "biu":
                host = host.astype(np.int64)  # a bias of whole floats, which is to wrap
            np.copyto(elements, host, casting="unsafe")
            start = piece.offset * piece.dtype.itemsize
            cl.enqueue_copy(
                self._up, piece.buffer, span, dst_offset=start, is_blocking=False
            ).wait()

    def _read(self, host: Array, piece: View) -> None:
        with self._pinned(piece) as (span, elements):
            start = piece.offset * piece.dtype.itemsize
            cl.enqueue_copy(
                self._down, span, piece.buffer, src_offset=start, is_blocking=False
            ).wait()
            np.copyto(host, elements)
