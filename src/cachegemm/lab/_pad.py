"""The padding experiment: one product, with the rows of its matrices at different distances."""

from __future__ import annotations

import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .. import cache_info, leading_dimension
from .._base import _options
from .._machine._native import in_default_float_mode
from . import _guards, _load, _steps, _timing, _traffic
from ._gpu import Gpu, open_gpu
from ._report import Progress, Report, listing, machine_name, part, silent
from ._steps import FLOAT_BYTES, Matrix, Product, Step

OPERANDS = ("all", "a", "b", "c")
SLAB_SECONDS = 0.04  # a slow kernel is timed on as many rows as take this long
EMULATED_ROWS = 128  # on a device that is a CPU, gemm counts as slow too
SLOW_TERM_SECONDS = 5e-9  # one multiply-add of an unpacked loop whose loads all miss


@dataclass(frozen=True)
class PadRecord:
    kernel: str
    leading_dimension: int
    layout: str
    recommended: bool
    rows_timed: int
    seconds: float  # for the whole product, scaled up from the rows timed
    gflops: float
    spread: float
    speedup: float  # over the first layout
    verdict: str
    l1_sets: int | None  # that one column touches
    l2_sets: int | None
    l3_sets: int | None


class Layout(NamedTuple):
    ld: int
    offset: int = 0  # elements between a cache line's start and the matrix's


def _layouts(size: int, pads: Iterable[int] | None, best: Layout) -> dict[Layout, str]:
    """Name the layouts to compare. The first is the baseline."""
    if pads is not None:
        names = {Layout(size + x): f"+{x}" for x in _guards.counts(pads, "pads", least=0)}
        return names | {best: f"+{best.ld - size}"}
    power, line = 1 << (size - 1).bit_length(), cache_info().l1.line // FLOAT_BYTES
    named = {
        Layout(size): "dense",
        best: "odd lines",
        Layout(power): "power of two",
        Layout(power + 1): "+1 element",
        **{Layout(power + x * line): f"+{x} line{'s' * (x > 1)}" for x in (1, 2, 3)},
        Layout(best.ld, 1): "misaligned",
        Layout(2 * power): "power of two",
    }
    return dict(sorted(named.items()))


def _product(size: int, layout: Layout, operand: str, buffers: list[Any]) -> Product:
    """All layouts share the same buffers, so that none is luckier in its pages."""
    own = (layout if operand in ("all", name) else Layout(size) for name in "abc")
    return Product(*(Matrix(x, size, size, *y) for x, y in zip(buffers, own, strict=True)))


def _gpu_steps(gpu: Gpu) -> list[Step]:
    per_element, _, tiles, *_ = gpu.teaching_steps()
    steps = [per_element, tiles, gpu.gemm_step("gemm in place", pack=False), gpu.gemm_step("gemm")]
    rows = EMULATED_ROWS if gpu.is_cpu else None
    return [Step(f"GPU {x.name}", x.bind, x.least_rows or rows) for x in steps]


def _sets(size: int, layout: Layout) -> list[int | None]:
    caches, row_bytes = cache_info(), layout.ld * FLOAT_BYTES
    return [
        _traffic.sets_touched(x, size, row_bytes) if x else None
        for x in (caches.l1, caches.l2, caches.l3)
    ]


def _finding(size: int, times: dict[tuple[str, Layout], _timing.Rounds], best: Layout) -> str:
    layouts = list(dict.fromkeys(layout for _, layout in times))
    others = [x for x in layouts if x != best]
    if not others:
        return f"Only the recommended leading dimension, {best.ld}, was timed."
    base = layouts[0] if layouts[0] != best else min(others, key=lambda x: _sets(size, x)[0] or 0)
    by_verdict: dict[str, list[str]] = {}
    for kernel in dict.fromkeys(kernel for kernel, _ in times):
        verdict = _timing.compare(times[kernel, base], times[kernel, best]).verdict
        by_verdict.setdefault(verdict, []).append(kernel)
    effects = [f"{verdict} for {listing(kernels)}" for verdict, kernels in by_verdict.items()]
    return f"The recommended leading dimension, {best.ld}, against {base.ld}: {'; '.join(effects)}."


def _check_cost(size: int, layouts: int, elements: int, gpu: Gpu | None) -> None:
    what, work = f"size {size} with {layouts} layouts", 2.0 * size**3
    _guards.fits(what, 4 * elements * FLOAT_BYTES)
    seconds = 2 * work / _guards.cpu_flops() + 17 * size**2 * SLOW_TERM_SECONDS + 4 * SLAB_SECONDS
    if gpu:
        gpu.check_fits(what, *[elements * FLOAT_BYTES] * 3)
        seconds += 2 * work / gpu.flops
    _guards.ends(what, layouts * seconds)


@_load.watched
@in_default_float_mode
def pad(
    size: int = 1024,
    *,
    pads: Iterable[int] | None = None,
    operand: str = "all",
    backend: str | None = None,
    device: Any = None,
    progress: Progress = silent,
) -> Report[PadRecord]:
    """Time a float32 product of `size` cubed for each kernel and leading dimension.

    `pads` lists the elements to add to a row; the recommended padding always joins them. `operand`
    is the one matrix to pad, "a", "b" or "c", or "all". A device's kernels join the CPU's.
    """
    size, operand = _guards.count(size, "size"), _options.choice(operand, OPERANDS, "operand")
    best = Layout(leading_dimension(size, "float32"))
    layouts, gpu = _layouts(size, pads, best), open_gpu(backend, device)
    elements = max(size * x.ld + x.offset for x in layouts)
    _check_cost(size, len(layouts), elements, gpu)

    buffers = _steps.random_buffers(*[elements] * 3)
    steps = dict.fromkeys([_steps.PLAIN, _steps.BLOCKED, _steps.GEMM, _steps.NUMPY], buffers)
    if gpu:
        steps |= dict.fromkeys(_gpu_steps(gpu), gpu.upload(buffers))
    calls, rows, first = {}, {}, next(iter(layouts))
    for done, (step, own) in enumerate(steps.items()):
        progress(f"checking {step.name}", 0.1 * done / len(steps))
        rows[step.name] = _steps.affordable_rows(
            step, _product(size, first, operand, own), SLAB_SECONDS
        )
        for layout in layouts:
            product = _product(size, layout, operand, own).top(rows[step.name])
            calls[step.name, layout] = _steps.checked(step, product)
    times = _timing.interleave(calls, part(progress, 0.1, 1))

    records = []
    for (kernel, layout), own_times in times.items():
        seconds = statistics.median(own_times) * size / rows[kernel]
        comparison = _timing.compare(times[kernel, first], own_times)
        records.append(
            PadRecord(
                kernel,
                layout.ld,
                layouts[layout],
                layout == best,
                rows[kernel],
                seconds,
                2 * size**3 / seconds / 1e9,
                _timing.spread(own_times),
                comparison.speedup,
                "baseline" if layout == first else comparison.verdict,
                *([None] * 3 if kernel.startswith("GPU") else _sets(size, layout)),
            )
        )
    caches = cache_info()
    sets = [x.sets for x in (caches.l1, caches.l2, caches.l3) if x]
    settings = {"size": size, "dtype": "float32", "operand": operand, "sets": sets}
    return Report("pad", machine_name(gpu), settings, records, _finding(size, times, best))
