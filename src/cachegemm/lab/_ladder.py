"""The ladder: one product, computed by each of the classic steps from a plain loop upward."""

from __future__ import annotations

import statistics
import sys
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from operator import mul
from typing import Any

from .. import gemm, get_num_threads, plan
from .._backends import cpu
from .._base._dtypes import Array
from .._machine._native import in_default_float_mode
from . import _guards, _load, _steps, _timing
from ._gpu import open_gpu
from ._report import Progress, Report, in_figures, machine_name, part, silent
from ._steps import FLOAT_BYTES, Product, Step

LEAST_SIZE = 128  # below this there is nothing to block, or to split for Strassen
CPU_SIZE, GPU_SIZE = 1024, 4096
SLAB_SECONDS = 0.2  # a slow step is timed on as many rows as take this long
SLOW_TERM_SECONDS = 2e-9


@dataclass(frozen=True)
class LadderRecord:
    step: str
    rows_timed: int
    seconds: float  # for the whole product, scaled up from the rows timed
    gflops: float
    spread: float
    speedup: float  # over the first step
    gain: float  # over the step before
    verdict: str


def strassen_threshold(a: Array, b: Array) -> int:
    """Return a `strassen_min` with which mode "fast" takes two levels, whether or not that pays."""
    for threshold in range(len(a), 0, -max(len(a) // 32, 1)):
        with cpu.overridden(strassen_min=threshold):
            if plan(a, b, mode="fast").strassen_levels:
                return threshold
    raise ValueError(f"size {len(a)} is too small for Strassen's method on this CPU")


def _fast(product: Product, **settings: Any) -> _timing.Call:
    a, b, c = product.views()

    def multiply() -> None:
        with cpu.overridden(**settings):
            gemm(a, b, c, mode="fast")

    return multiply


def _strassen(product: Product) -> _timing.Call:
    threshold = strassen_threshold(*product.views()[:2])
    return _fast(product, strassen_min=threshold, winograd_side=sys.maxsize)


def _cpu_steps() -> list[Step]:
    steps = [
        _steps.PLAIN,
        _steps.TRANSPOSED,
        _steps.BLOCKED_TRANSPOSED,
        _steps.PACKED,
        _steps.gemm_step("SIMD", mode="standard", threads=1),
        _steps.gemm_step("threads", mode="standard", threads=get_num_threads()),
        Step("Strassen", _strassen),
    ]
    if any("winograd" in x.name and x.isa == cpu.isa() for x in cpu.kernels(special=True)):
        steps.append(Step("Winograd", partial(_fast, winograd_side=1)))
    return steps


def _records(
    product: Product, rows: dict[str, int], times: dict[str, _timing.Rounds]
) -> list[LadderRecord]:
    records = []
    names = list(times)
    for before, name in pairwise([names[0], *names]):
        gain = _timing.compare(times[before], times[name])
        records.append(
            LadderRecord(
                step=name,
                rows_timed=rows[name],
                seconds=statistics.median(times[name]),
                gflops=_timing.gflops(product.operations, times[name]),
                spread=_timing.spread(times[name]),
                speedup=_timing.compare(times[names[0]], times[name]).speedup,
                gain=gain.speedup,
                verdict="baseline" if name == before else gain.verdict,
            )
        )
    return records


def _finding(records: list[LadderRecord]) -> str:
    # Against the best so far, so that undoing a step backward does not count as a leap.
    leaps = {
        x.step: x.gflops / max(y.gflops for y in records[:i]) for i, x in enumerate(records) if i
    }
    first, top, leap = (
        records[0],
        max(records, key=lambda x: x.gflops),
        max(leaps, key=leaps.__getitem__),
    )
    if any(x.step == leap and x.verdict == _timing.TOO_NOISY for x in records):
        return f"It is {_timing.TOO_NOISY} which step gains most."
    return (
        f"The rate rises {top.speedup:,.0f} times, from {in_figures(first.gflops)} GFLOP/s "
        f"({first.step}) to {in_figures(top.gflops)} ({top.step}), and the largest step is {leap}."
    )


@_load.watched
@in_default_float_mode
def ladder(
    size: int | None = None,
    *,
    backend: str | None = None,
    device: Any = None,
    progress: Progress = silent,
) -> Report[LadderRecord]:
    """Time a float32 product of `size` cubed (1024; on a GPU 4096) at each step, checked."""
    gpu = open_gpu(backend, device)
    if size is None:
        size = GPU_SIZE if gpu and not gpu.is_cpu else CPU_SIZE
    size = _guards.count(size, "size", LEAST_SIZE)
    what, nbytes, work = f"size {size}", size * size * FLOAT_BYTES, 2.0 * size**3
    _guards.fits(what, 7 * nbytes)  # the operands, a transposed b, and Strassen's sums
    if gpu:
        gpu.check_fits(what, *[nbytes] * 4)
        _guards.ends(what, (work + 1e4 * size**2) / gpu.flops)
    else:
        _guards.ends(what, 2 * work / _guards.CORE_FLOPS + 150 * size**2 * SLOW_TERM_SECONDS)

    buffers = _steps.random_buffers(*[size * size] * 3)
    product = _steps.dense(size, size, size, gpu.upload(buffers) if gpu else buffers)
    steps = [*gpu.teaching_steps(), gpu.gemm_step("tuned kernel")] if gpu else _cpu_steps()
    calls, rows = {}, {}
    for done, step in enumerate(steps):
        progress(f"checking {step.name}", 0.2 * done / len(steps))
        rows[step.name] = _steps.affordable_rows(step, product, SLAB_SECONDS)
        calls[step.name, None] = _steps.checked(step, product.top(rows[step.name]))
    times = _timing.interleave(calls, part(progress, 0.2, 1))
    whole = {name: own.each(partial(mul, size / rows[name])) for (name, _), own in times.items()}

    records = _records(product, rows, whole)
    settings = {"size": size, "dtype": "float32"}
    return Report("ladder", machine_name(gpu), settings, records, _finding(records))
