"""Measures the two ceilings of the roofline: multiply-adds on registers, and reading memory."""

from __future__ import annotations

import itertools
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from .. import cache_info, empty
from .._backends import cpu
from .._base._dtypes import Array

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

TRIES = 9  # a ceiling is the best of these: a disturbance can only lower a try
FMA_STEPS = 8_000_000  # about 15 ms, which dwarfs the start of a thread
READ_BYTES = 1 << 28  # what one thread reads in a try, at least
READ_UNIT = 1024  # cg_lab_read takes multiples of this many floats


def _pinner(threads: int) -> Callable[[], None]:
    """Give each thread a CPU of its own: for so short a run, the system may put two on one."""
    turns = itertools.count()

    def pin() -> None:
        if sys.platform == "linux":
            cpus = sorted(os.sched_getaffinity(0))
            os.sched_setaffinity(0, {cpus[next(turns) * len(cpus) // threads]})
        elif sys.platform == "win32":
            from .._base import _windows

            cpus = _windows.allowed_cpus()
            _windows.pin_thread(*cpus[next(turns) * len(cpus) // threads])

    return pin


def _rates(work: Callable[[int], float], threads: int) -> list[float]:
    """Run `work(thread)`, which returns how much it did, on all threads at once."""
    rates = []
    with ThreadPoolExecutor(threads, initializer=_pinner(threads)) as pool:
        everyone = threading.Barrier(threads)
        list(pool.map(lambda _: everyone.wait(), range(threads)))  # starts every thread
        for _ in range(TRIES):
            start = time.perf_counter()
            done = sum(pool.map(work, range(threads)))
            rates.append(done / (time.perf_counter() - start))
    return rates


def fma_rates(dtype: DTypeLike, threads: int = 1) -> list[float]:
    """Return each try's operations a second, in float32 or float64 multiply-adds."""
    isa, itemsize = cpu.isa().encode(), np.dtype(dtype).itemsize
    return _rates(lambda _: cpu.lib.cg_lab_multiply_add(isa, itemsize, FMA_STEPS), threads)


def beyond_caches() -> int:
    """Return a number of bytes of which the caches can hold only a small part."""
    caches = cache_info()
    return min(max(8 * (caches.l3 or caches.l2).size, 1 << 27), 1 << 30)


def read_rates(nbytes: int, threads: int = 1) -> list[float]:
    """Return each try's bytes a second, as the threads read their parts of `nbytes` repeatedly."""
    count = max(nbytes // 4 // threads // READ_UNIT, 1) * READ_UNIT
    parts: Array = empty((threads, count), np.float32)
    parts[...] = 0  # untouched pages would all be the system's one page of zeros
    isa, repeats = cpu.isa().encode(), max(READ_BYTES // (4 * count), 1)

    def read(thread: int) -> float:
        cpu.lib.cg_lab_read(isa, cpu.ffi.from_buffer("float[]", parts[thread]), count, repeats)
        return 4.0 * count * repeats

    return _rates(read, threads)


def peak_flops(dtype: DTypeLike, threads: int = 1) -> float:
    return max(fma_rates(dtype, threads))


def read_bandwidth(nbytes: int, threads: int = 1) -> float:
    return max(read_rates(nbytes, threads))
