"""Measures the two ceilings of the roofline: multiply-adds on registers, and reading memory."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from .. import _cpu, cache_info, empty
from .._dtypes import Array

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

TRIES = 9  # a ceiling is the best of these: a disturbance can only lower a try
FMA_STEPS = 8_000_000  # about 15 ms, which dwarfs the start of a thread
READ_BYTES = 1 << 28  # what one thread reads in a try, at least
READ_UNIT = 1024  # cg_lab_read takes multiples of this many floats


def _best_rate(work: Callable[[int], float], threads: int) -> float:
    """Run `work(thread)`, which returns how much it did, on all threads at once."""
    rates = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(TRIES):
            start = time.perf_counter()
            done = sum(pool.map(work, range(threads)))
            rates.append(done / (time.perf_counter() - start))
    return max(rates)


def peak_flops(dtype: DTypeLike, threads: int = 1) -> float:
    """Return the floating-point operations a second of float32 or float64 multiply-adds."""
    isa, itemsize = _cpu.isa().encode(), np.dtype(dtype).itemsize
    return _best_rate(lambda _: _cpu.lib.cg_lab_multiply_add(isa, itemsize, FMA_STEPS), threads)


def beyond_caches() -> int:
    """Return a number of bytes of which the caches can hold only a small part."""
    caches = cache_info()
    return min(max(8 * (caches.l3 or caches.l2).size, 1 << 27), 1 << 30)


def read_bandwidth(nbytes: int, threads: int = 1) -> float:
    """Return the bytes a second at which threads read `nbytes`, each its part, over and over."""
    count = max(nbytes // 4 // threads // READ_UNIT, 1) * READ_UNIT
    parts: Array = empty((threads, count), np.float32)
    parts[...] = 0  # untouched pages would all be the system's one page of zeros
    isa, repeats = _cpu.isa().encode(), max(READ_BYTES // (4 * count), 1)

    def read(thread: int) -> float:
        _cpu.lib.cg_lab_read(isa, _cpu.ffi.from_buffer("float[]", parts[thread]), count, repeats)
        return 4.0 * count * repeats

    return _best_rate(read, threads)
