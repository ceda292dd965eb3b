"""The sweep: rate against size, to show dips at powers of two and a GPU's waves."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from operator import truediv
from typing import Any

import numpy as np

from .. import plan
from .._base import _dtypes, _options
from .._base._dtypes import DType
from .._base._plan import Plan
from .._machine._native import in_default_float_mode
from . import _guards, _load, _steps, _timing
from ._gpu import Gpu, open_gpu
from ._report import Progress, Report, listing, machine_name, part, silent
from ._steps import Product, Step

AXES = ("size", "m", "n", "k")
TYPES = ("float32", "float64")
CPU_SIZES, GPU_SIZES = range(64, 1153, 32), range(1024, 2817, 64)
EMULATED_SIZES = range(64, 641, 32)  # for an OpenCL device that is a CPU
SLAB_TERMS = 4_000_000  # multiply-adds of the plain loop that are timed at each size
NEIGHBOUR = 1.3  # sizes within this factor of a power of two are its neighbours
ONE_TILE = "one tile"
Rates = dict[str, dict[int, _timing.Rounds]]  # by series and size


@dataclass(frozen=True)
class SweepRecord:
    series: str
    size: int
    m: int
    n: int
    k: int
    gflops: float
    spread: float
    speedup: float  # over numpy
    verdict: str
    waves: float | None = None
    utilisation: float | None = None  # less idle units, and the parts of tiles past an edge
    predicted_gflops: float | None = None  # a full device's rate, times the share in use


def _gpu_series(gpu: Gpu, largest: Product) -> dict[str, dict[str, Any]]:
    """Give each series' overrides. One keeps the largest size's tile, and never splits k."""
    tile = plan(*largest.views(), mode="standard").kernel
    return {"gemm": {}, ONE_TILE: {"tile": tile, "split_k": False}}


def _filled(side: int, tile: int) -> float:
    return side / (-(-side // tile) * tile)


def _with_waves(records: list[SweepRecord], plans: Sequence[Plan]) -> list[SweepRecord]:
    shares = [
        (own.utilisation or 1) * _filled(x.m, own.mr) * _filled(x.n, own.nr)
        for x, own in zip(records, plans, strict=True)
    ]
    full = statistics.median(x.gflops / share for x, share in zip(records, shares, strict=True))
    return [
        replace(
            record,
            waves=own.waves,
            utilisation=share,
            predicted_gflops=full * share if record.series == ONE_TILE else None,
        )
        for record, own, share in zip(records, plans, shares, strict=True)
    ]


def _dip(rates: dict[int, _timing.Rounds]) -> str | None:
    """Describe the deepest dip at a power of two below both neighbours, if any has neighbours."""
    sizes, dips = sorted(rates), {}
    for below, size, above in zip(sizes, sizes[1:], sizes[2:], strict=False):
        if size.bit_count() == 1 and size <= NEIGHBOUR * below and above <= NEIGHBOUR * size:
            both = [_timing.compare(rates[size], rates[x]) for x in (below, above)]
            dips[size] = max(both, key=lambda x: (not x.slower, x.noisy, x.speedup))
    if real := {size: x.speedup for size, x in dips.items() if x.slower and not x.noisy}:
        deepest = min(real, key=real.__getitem__)
        return f"a dip of {1 - real[deepest]:.0%} at {deepest}"
    if any(x.noisy for x in dips.values()):
        return _timing.TOO_NOISY
    return _timing.NO_DIFFERENCE if dips else None


def _dips_finding(rates: Rates) -> str | None:
    by_dip: dict[str, list[str]] = {}
    for series, own in rates.items():
        if dip := _dip(own):
            by_dip.setdefault(dip, []).append(series)
    effects = "; ".join(f"{dip} for {listing(series)}" for dip, series in by_dip.items())
    return f"Powers of two against their neighbours: {effects}." if by_dip else None


def _waves_finding(records: list[SweepRecord], rates: Rates) -> str | None:
    steps = list(pairwise(x for x in records if x.predicted_gflops))

    def predicted(step: tuple[SweepRecord, SweepRecord]) -> float:
        return (step[1].utilisation or 1) / (step[0].utilisation or 1)

    if not steps or predicted(step := min(steps, key=predicted)) > 1 - _timing.NOISE_FLOOR:
        return None

    def change(series: str) -> str:
        found = _timing.compare(rates[series][step[1].size], rates[series][step[0].size])
        clear = (found.faster or found.slower) and not found.noisy
        return f"{found.speedup - 1:+.0%}" if clear else found.verdict

    return (
        f"The steepest predicted step is {predicted(step) - 1:+.0%}, from {step[0].size} "
        f"({step[0].waves:.2f} waves) to {step[1].size} ({step[1].waves:.2f}): measured, "
        f"{change(ONE_TILE)} with one tile, and {change('gemm')} for gemm, which may change tile "
        "and split k."
    )


def _finding(records: list[SweepRecord], rates: Rates) -> str:
    verdicts = [x.verdict for x in records if x.series == "gemm"]
    tally = f"Over this sweep, {_timing.tally(verdicts, 'sizes')}."
    return _waves_finding(records, rates) or _dips_finding(rates) or tally


def _buffer_sizes(shapes: list[list[int]], dtype: DType, gpu: Gpu | None) -> list[int]:
    """Return the elements of a, b and c, which all sizes share, or refuse the sweep."""
    m, n, k = shapes[-1]
    what, counts = f"a sweep of {len(shapes)} sizes up to {m}x{n}x{k}", [m * k, k * n, m * n]
    _guards.fits(what, (sum(counts) + max(counts)) * dtype.itemsize)
    work = sum(2.0 * m * n * k for m, n, k in shapes) * dtype.itemsize / 4
    if gpu:
        gpu.check_fits(what, *(count * dtype.itemsize for count in counts))
    ours = 2 * work / gpu.flops if gpu else work / _guards.cpu_flops()
    _guards.ends(what, ours + work / _guards.cpu_flops() + 4 * len(shapes) * _timing.BURST_SECONDS)
    return counts


def _records(series: str, rates: Rates, shapes: dict[int, list[int]]) -> list[SweepRecord]:
    records = []
    for size, own in rates[series].items():
        (m, n, k), lead = shapes[size], _timing.compare(own, rates["numpy"][size])
        verdict = "baseline" if series == "numpy" else lead.verdict
        middle, spread = statistics.median(own), _timing.spread(own)
        records.append(SweepRecord(series, size, m, n, k, middle, spread, lead.speedup, verdict))
    return records


@_load.watched
@in_default_float_mode
def sweep(
    sizes: Iterable[int] | None = None,
    *,
    vary: str = "size",
    size: int = 1024,
    dtype: Any = "float32",
    backend: str | None = None,
    device: Any = None,
    progress: Progress = silent,
) -> Report[SweepRecord]:
    """Time `gemm` beside numpy at each of `sizes`: cubes, or with `vary` as "m", "n" or "k" that
    side alone, while the others are `size`.

    For float32 on the CPU, a plain loop joins them. On a device, so does gemm held to one tile.
    """
    vary, fixed = _options.choice(vary, AXES, "vary"), _guards.count(size, "size")
    element = np.dtype(_options.choice(_dtypes.named(dtype).name, TYPES, "dtype"))
    gpu = open_gpu(backend, device)
    if sizes is None:
        sizes = CPU_SIZES if not gpu else EMULATED_SIZES if gpu.is_cpu else GPU_SIZES
    shapes = {
        x: [x if vary in ("size", axis) else fixed for axis in "mnk"]
        for x in sorted(_guards.counts(sizes, "sizes"))
    }
    buffers = _steps.random_buffers(
        *_buffer_sizes(list(shapes.values()), element, gpu), dtype=element
    )
    on_host = {x: _steps.dense(m, n, k, buffers) for x, (m, n, k) in shapes.items()}
    ours, series = on_host, {}
    if gpu:
        resident = gpu.upload(buffers)
        ours = {x: product.on(resident) for x, product in on_host.items()}
        series = _gpu_series(gpu, ours[max(ours)])
        steps = {gpu.gemm_step(name, **overrides): ours for name, overrides in series.items()}
    else:
        steps = {_steps.GEMM: on_host}
    if not gpu and element == np.float32:
        steps[_steps.PLAIN] = {x: _slab(product) for x, product in on_host.items()}
    rates = _measure(steps | {_steps.NUMPY: on_host}, progress)

    records = []
    for name in rates:
        own = _records(name, rates, shapes)
        if gpu and name in series:
            with gpu.overridden(**series[name]):
                own = _with_waves(own, [plan(*x.views(), mode="standard") for x in ours.values()])
        records += own
    settings = {"vary": vary, "size": None if vary == "size" else fixed, "dtype": element.name}
    return Report("sweep", machine_name(gpu), settings, records, _finding(records, rates))


def _slab(product: Product) -> Product:
    rows = SLAB_TERMS // (product.b.rows * product.b.columns)
    return product.top(min(max(rows, 1), product.c.rows))


def _measure(steps: dict[Step, dict[int, Product]], progress: Progress) -> Rates:
    calls, operations = {}, {}
    for done, (step, products) in enumerate(steps.items()):
        for size, product in products.items():
            progress(f"checking {step.name}", 0.1 * done / len(steps))
            calls[step.name, size] = _steps.checked(step, product)
            operations[step.name, size] = product.operations
    rates: Rates = {step.name: {} for step in steps}
    for (name, size), times in _timing.interleave(calls, part(progress, 0.1, 1)).items():
        rates[name][size] = times.each(partial(truediv, operations[name, size] / 1e9))
    return rates
