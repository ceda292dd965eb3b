"""Finds the kernels with which BLIS is fastest here. On a CPU that it does not know, its own
choice can be ten times slower."""

from __future__ import annotations

import ctypes
import statistics
from contextlib import ExitStack, suppress
from functools import cache, partial

from cachegemm._backends import cpu
from cachegemm.lab._timing import compare, take_turns

from . import cblas
from .cases import FLOATS, Entrant
from .products import Product
from .worker import Worker

# BLIS's sets of kernels that can run where each of our instruction sets can.
KERNELS = {"avx512": ("skx", "zen3", "haswell"), "avx2": ("zen3", "haswell")}
X86_SETS = 13  # which come first in BLIS's numbering
SHAPES = [(512, 512, 512), (64, 64, 64), (16, 512, 512)]
TRIALS = [Entrant("blis", Product(*shape, dtype)) for shape in SHAPES for dtype in FLOATS]
ROUNDS, BURST_SECONDS = 8, 0.003


def _numbers() -> list[str]:
    """BLIS 0.9 takes only numbers, and reads any name as that of its AVX-512 kernels."""
    name = cblas.load("blis").bli_arch_string
    name.restype = ctypes.c_char_p
    return [str(x) for x in range(X86_SETS) if name(x).decode() in KERNELS.get(cpu.isa(), ())]


def _time(worker: Worker) -> float:
    return statistics.geometric_mean(worker.ask("time", x, BURST_SECONDS) for x in TRIALS)


@cache
def best_variables() -> dict[str, str]:
    """Return the environment of the fastest kernels: none, unless they beat BLIS's own choice."""
    with ExitStack() as stack:

        def timer(variables: dict[str, str]) -> partial[float]:
            worker = stack.enter_context(Worker("blis", variables))
            worker.ask("set_up", 1, [x.product for x in TRIALS])
            for trial in TRIALS:
                worker.ask("prepare", trial)
            return partial(_time, worker)

        timers = {None: timer({})}
        for number in _numbers():
            with suppress(ChildProcessError):  # BLIS aborts if it was built without them
                timers[number] = timer({"BLIS_ARCH_TYPE": number})
        times = take_turns(timers, ROUNDS)
    faster = [x for x in times if compare(times[None], times[x]).faster]
    best = min(faster, key=lambda x: statistics.median(times[x]), default=None)
    return {"BLIS_ARCH_TYPE": best} if best else {}
