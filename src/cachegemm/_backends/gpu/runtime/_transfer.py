"""Moves matrices between numpy arrays and device buffers, through pinned memory.

A transfer goes in pieces, each of which one thread takes through a pinned buffer. Several threads
are needed to copy as fast as the bus does, and their turns on the bus overlap the others' copies.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from typing import TypeAlias

import numpy as np

from ...._base._dtypes import Array, DType
from ...._base._forks import at_fork
from ...._machine import _native
from ...._machine._cores import available_cores
from ..plan import _views
from ..plan._views import View
from ._protocol import Driver, Event

_PIECE_BYTES = 1 << 23  # smaller pieces start the bus sooner, larger ones cost fewer calls
_MOST_THREADS = 8  # in each direction
# Bytes a second between numpy and a card on PCIe 5: for one thread's piece, and for all together.
_PIECE_RATE, _BUS_RATE = 7.8e9, 24e9

Pending: TypeAlias = list[Future[None]]


def seconds(size: int) -> float:
    """Estimate a transfer. Pieces after the first overlap it."""
    return min(size, _PIECE_BYTES) / _PIECE_RATE + max(size - _PIECE_BYTES, 0) / _BUS_RATE


def _pieces(host: Array, view: View, piece_bytes: int) -> Iterator[tuple[Array, View]]:
    """Cut a row-major layout into pieces that each fit a pinned buffer."""
    if not _views.is_row_major(view):
        host, view = _views.transposed(host), _views.transposed(view)
    limit = piece_bytes // view.dtype.itemsize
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


class _Movers:
    """Threads that start when needed. An executor's would refuse work once `__main__` has ended."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._reset()
        at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._count = 0
        self._work: SimpleQueue[tuple[Future[None], Callable[[], None]]] = SimpleQueue()
        self._starting = threading.Lock()

    def _serve(self) -> None:
        while True:
            self._run(*self._work.get())

    @staticmethod
    def _run(future: Future[None], move: Callable[[], None]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                move()
                future.set_result(None)
            except BaseException as error:
                future.set_exception(error)

    def start(self, moves: list[Callable[[], None]], *, alone: bool) -> Pending:
        """Start the moves. The caller makes a single one if `alone`, and all if no thread can."""
        is_single = alone and len(moves) == 1
        if not is_single and self._count < _MOST_THREADS:
            serve = _native.in_default_float_mode(self._serve)
            with self._starting, suppress(RuntimeError):
                for _ in range(self._count, min(available_cores(), _MOST_THREADS)):
                    threading.Thread(target=serve, name=self._name, daemon=True).start()
                    self._count += 1
        pending: Pending = []
        try:
            for move in moves:
                if is_single or not self._count:
                    move()
                else:
                    future: Future[None] = Future()
                    self._work.put((future, move))
                    pending.append(future)
        except BaseException:
            abandon(pending)
            raise
        return pending


# Apart, since a download waits for its product, and must not hold up the next upload.
_uploaders, _downloaders = _Movers("cachegemm-upload"), _Movers("cachegemm-download")


def convertible(host: Array, dtype: DType) -> Array:
    """Return values that an unsafe cast takes to `dtype` as gemm means it."""
    if dtype.kind != "c":
        host = host.real  # a complex alpha whose imaginary parts are all zero
    is_whole_float = dtype.kind in "iu" and host.dtype.kind not in "biu"  # a bias, which is to wrap
    return host.astype(np.int64) if is_whole_float else host


class Staging:
    """The pinned buffers of one device, and the transfers that go through them."""

    def __init__(self, driver: Driver, largest_buffer: int) -> None:
        self._driver, self._piece_bytes = driver, min(_PIECE_BYTES, largest_buffer)
        self._free: list[Array] = []

    def upload(self, host: Array, view: View) -> None:
        """Fill an idle buffer, converting to its type, and return when that is done."""
        pieces = _pieces(host, view, self._piece_bytes)
        finish(_uploaders.start([partial(self._write, *x) for x in pieces], alone=True))

    def download(self, view: View, host: Array, after: Event | None, *, last: bool) -> Pending:
        """Start reading a buffer once `after` has run. With `last`, the caller is free to help."""
        pieces = _pieces(host, view, self._piece_bytes)
        return _downloaders.start([partial(self._read, *x, after) for x in pieces], alone=last)

    @contextmanager
    def _pinned(self, piece: View) -> Iterator[tuple[Array, Array]]:
        """Lend pinned memory: the bytes that a piece spans, and its elements in them."""
        try:
            memory = self._free.pop()
        except IndexError:
            memory = self._driver.allocate_pinned(self._piece_bytes)
        size = piece.dtype.itemsize
        span = memory[: (piece.end - piece.offset) * size]
        yield span, np.ndarray(piece.shape, piece.dtype, span, 0, [x * size for x in piece.strides])
        self._free.append(memory)

    def _write(self, host: Array, piece: View) -> None:
        with self._pinned(piece) as (span, elements), np.errstate(all="ignore"):
            np.copyto(elements, convertible(host, piece.dtype), casting="unsafe")
            self._driver.write(piece.buffer, piece.offset * piece.dtype.itemsize, span)

    def _read(self, host: Array, piece: View, after: Event | None) -> None:
        if after is not None:
            after.wait()
        with self._pinned(piece) as (span, elements):
            self._driver.read(piece.buffer, piece.offset * piece.dtype.itemsize, span)
            np.copyto(host, elements)
