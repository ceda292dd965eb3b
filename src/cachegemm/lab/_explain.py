"""Explains a product's plan: the choices, the traffic that they cause, and the roofline bound."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import cache_info
from .._backends import cpu
from .._base import _dtypes
from .._base._dtypes import DType
from .._base._plan import Plan
from .._machine import _profile
from .._machine._native import in_default_float_mode
from .._ops import _gemm
from . import _ceilings, _guards, _load, _steps, _traffic
from ._gpu import Gpu, open_gpu
from ._report import Progress, Report, in_bytes, in_figures, machine_name, silent
from ._traffic import Loop

WAVE_SUGGESTIONS = 3
# Shares of its tiles that a size fills. Below, whole tiles are another product; above, no faster.
WORTH_FILLING = 0.25, 0.999
SLAB_ROWS = 6  # of b, that the streaming kernel takes at a time
CPU_PATHS = {
    "scale": "there is nothing to multiply, so only the epilogue runs",
    "small": "the operands fit in the near caches, so there are no blocks",
    "small-across": "there are no blocks, and each vector lane takes a member of the stack",
    "small-dot": "there are no blocks, and vector lanes run along k",
    "small-tall": "there are no blocks, and a vector holds several rows of b",
    "thin-stream": "with so few rows b is read once, as it lies, so there are no cache blocks",
    "thin": "with so few rows each panel of b is read once, so there are no cache blocks",
    "blocked": "blocks of a and b stay in the caches while they are reused",
    "blocked-gram": "the blocks of one triangle are computed, and the other is its mirror image",
    "blocked-dot": "with so few columns a is read once, and vector lanes run along k",
    "blocked-tall": "both operands are read once, and a vector holds several rows of b",
}
CPU_BODIES = {
    "none": "no kernel is called",
    "tile": "a tile of sums stays in registers while k passes",
    "lone": "the result is a few vectors, so each sum is split among several chains",
    "decode": "each vector of b is decoded in registers",
    "stream": "a few rows of b stay in registers while the sums pass",
    "dot": "each sum has a vector of its own, whose lanes are added up at the end",
    "points": "b is at most 4x4, and each vector lane takes a row of a",
    "tall": "a shuffle lines up a with the rows of b that a vector holds",
    "members": "tiles of one shape cover each member of the stack",
    "tiny": "a member's b, at most 4x4, stays in registers",
    "shallow": "k is short, so one vector's width of b stays in registers",
    "across": "each multiply-add serves as many members as a vector has lanes",
}


@dataclass(frozen=True)
class PlanRecord:
    section: str  # "choice", "traffic", "roofline", "sizes" or "capacity"
    name: str
    value: float | str
    unit: str = ""
    note: str = ""


class Shape(NamedTuple):
    m: int
    n: int
    k: int

    @property
    def elements(self) -> int:
        return self.k * (self.m + self.n) + self.m * self.n

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"


class Flow(NamedTuple):
    """The elements of a, b and c that one level of memory supplies to the level above it."""

    source: str
    target: str
    elements: dict[str, int]
    bandwidth: float | None  # bytes a second


def _is_dot(plan: Plan) -> bool:
    return plan.backend == "cpu" and plan.path.endswith("-dot")


def _is_one_tile(plan: Plan, shape: Shape) -> bool:
    return plan.path == "blocked" and shape.m <= plan.mr and shape.n <= plan.nr


def _kernel_choices(
    plan: Plan, shape: Shape, dtype: DType
) -> Iterator[tuple[str, float | str, str]]:
    tuned = _profile.gpu_tiles(plan.device) if plan.device else _profile.cpu_tuning()
    reuse = plan.mr * plan.nr / max(plan.mr + plan.nr, 1)
    note = f"holds {plan.mr}x{plan.nr} results, so a load serves {reuse:.3g} multiply-adds"
    if plan.path == "thin-stream":
        note = f"its streaming form adds {SLAB_ROWS} rows of b at a time to each row's sums"
    elif _is_dot(plan):
        note = f"its dot form takes {plan.mr} rows of a at a time, with a vector for each sum"
    yield "kernel", plan.kernel, note + ("; a profile is in force" if dtype.name in tuned else "")
    levels = f"Strassen's method, {plan.strassen_levels} deep, whose sub-products follow"
    splits = f"k is split {plan.k_splits} ways" if plan.k_splits > 1 else ""
    swap = "a and b swap roles below, as (b.T @ a.T).T" if plan.transposed else ""
    method = CPU_PATHS.get(plan.path, "") if plan.backend == "cpu" else ""
    if method and _is_one_tile(plan, shape):
        method = "the result is one tile, so both operands are read once, with no cache blocks"
    notes = (levels if plan.strassen_levels else "", method, splits, swap)
    yield "path", plan.path, "; ".join(filter(None, notes))
    if plan.body:
        yield "body", plan.body, CPU_BODIES[plan.body]
    for name, route, spacing in (
        ("a", plan.pack_a, plan.leading_dimension_a),
        ("b", plan.pack_b, plan.leading_dimension_b),
    ):
        note = ""
        if spacing and plan.device:
            note = f"leading dimension {spacing}"
        elif spacing and spacing * dtype.itemsize >= cache_info().l1.line:
            l1 = cache_info().l1
            lines = spacing * dtype.itemsize / l1.line
            sets = _traffic.sets_touched(l1, l1.sets, spacing * dtype.itemsize)
            note = f"spaced {lines:g} lines apart, over {sets} of L1's {l1.sets} sets"
        yield f"operand {name}", route or "in place", note


def _cpu_choices(plan: Plan, shape: Shape, dtype: DType) -> Iterator[tuple[str, float | str, str]]:
    caches = cache_info()

    kc, nc, mc = min(plan.kc, shape.k), min(plan.nc or 0, shape.n), min(plan.mc or 0, shape.m)

    def fills(what: str, rows: int, cols: int, level: str) -> str:
        nbytes, cache = rows * cols * dtype.itemsize, getattr(caches, level.lower())
        share = f", {nbytes / cache.size:.0%} of {level}" if cache else ""
        return f"a {what}, {rows}x{cols}, takes {in_bytes(nbytes)}{share}"

    blocked = plan.path == "blocked" and not _is_one_tile(plan, shape)
    if blocked and shape.n > plan.nr:  # else no strip is used twice
        yield "kc", kc, fills("strip of a", min(plan.mr, shape.m), kc, "L1")
    else:
        yield "kc", kc, "terms that are summed before the result is updated"
    if blocked:
        yield "nc", nc, fills("block of b", kc, nc, "L2")
        yield "mc", mc, fills("block of a", mc, kc, "L3")
    elif plan.path.startswith("thin"):
        yield "nc", nc, "columns whose sums a thread has in hand"
    threads, allowed = plan.threads or 1, cpu.get_num_threads()
    note = f"{math.prod(shape) / threads:,.0f} multiply-adds each"
    yield (
        "threads",
        threads,
        note + (f"; {allowed} would not pay" if threads < allowed else ""),
    )


def _gpu_choices(plan: Plan) -> Iterator[tuple[str, float | str, str]]:
    yield "kc", plan.kc, "terms staged at once"
    yield "tiles", plan.tiles or 0, f"in a launch of {plan.mc}x{plan.nc} results"
    yield "waves", plan.waves or 0, f"{plan.utilisation or 0:.0%} of the device is in use"


def cpu_loops(plan: Plan, shape: Shape) -> list[Loop]:
    """Describe the path's loops. A small product has the packed nest, with whole blocks."""
    if plan.path == "thin-stream":
        slabs = [Loop("n", plan.nc or shape.n), Loop("k", SLAB_ROWS)]
        return [*slabs, Loop("n", plan.nr), Loop("m", 1)]
    blocks = [Loop("m", plan.mc or shape.m), Loop("k", plan.kc), Loop("n", plan.nc or shape.n)]
    return [*blocks, Loop("m", plan.mr), Loop("n", plan.nr), Loop("k", 1)]


def _cpu_flows(plan: Plan, shape: Shape, dtype: DType, progress: Progress) -> Iterator[Flow]:
    caches, threads = cache_info(), plan.threads or 1
    levels = {"L1": caches.l1, "L2": caches.l2, "L3": caches.l3}
    target, capacity = "registers", plan.mr * plan.nr + plan.mr + plan.nr
    if plan.path == "thin-stream":  # a piece of a slab, and one row's terms and sums
        capacity = SLAB_ROWS * plan.nr + SLAB_ROWS + plan.nr
    for done, (source, cache) in enumerate(
        [*((x, y) for x, y in levels.items() if y), ("memory", None)]
    ):
        progress(f"measuring the bandwidth of {source}", done / 5)
        copies = -(-threads // cache.shared_by) if cache else 0
        working_set = cache.size * copies // 2 if cache else _ceilings.beyond_caches()
        elements = _traffic.fetches(shape, cpu_loops(plan, shape), capacity)
        # Operands that fit above this level come from it only once, in the first of many calls.
        binds = target == "registers" or shape.elements > capacity
        bandwidth = _ceilings.read_bandwidth(working_set, threads) if binds else None
        yield Flow(source, target, elements, bandwidth)
        target, capacity = source, cache.size // dtype.itemsize if cache else 0


def _gpu_flows(plan: Plan, shape: Shape, bandwidth: float) -> Iterator[Flow]:
    tiles = [Loop("m", plan.mr, cold=True), Loop("n", plan.nr, cold=True)]
    yield Flow("the device's cache", "work-groups", _traffic.fetches(shape, tiles, math.inf), None)
    yield Flow(
        "global memory", "its cache, at least", _traffic.fetches(shape, [], math.inf), bandwidth
    )


def _roofline(
    flows: list[Flow], peak: float | None, shape: Shape, dtype: DType
) -> list[PlanRecord]:
    operations = (8 if dtype.kind == "c" else 2) * math.prod(shape)
    traffic, bounds = [], []
    if peak:
        bounds.append(
            PlanRecord("roofline", "arithmetic", peak / 1e9, "GOP/s", "measured FMA peak")
        )
    for source, target, elements, bandwidth in flows:
        nbytes = sum(elements.values()) * dtype.itemsize
        note = ", ".join(f"{x} {in_bytes(count * dtype.itemsize)}" for x, count in elements.items())
        traffic.append(PlanRecord("traffic", f"{source} to {target}", nbytes, "B", note))
        if bandwidth:
            note = f"{operations / nbytes:.3g} operations/byte at {bandwidth / 1e9:,.0f} GB/s"
            bound = operations / nbytes * bandwidth / 1e9
            bounds.append(PlanRecord("roofline", source, bound, "GOP/s", note))
    return traffic + bounds


def _whole_tiles(plan: Plan, shape: Shape) -> Iterator[PlanRecord]:
    rows = 1 if plan.path == "thin-stream" else plan.mr  # that kernel takes any number

    def rounded(rounding: Any) -> Shape:
        sides = zip(shape[:2], (rows, plan.nr)[:: -1 if plan.transposed else 1], strict=True)
        m, n = (max(rounding(side / tile), 1) * tile for side, tile in sides)
        return Shape(m, n, shape.k)

    filled = math.prod(shape) / math.prod(rounded(math.ceil))
    if filled < 1 and not WORTH_FILLING[0] <= filled <= WORTH_FILLING[1]:
        return
    for near in dict.fromkeys([rounded(math.floor), rounded(math.ceil)]):
        note = "as asked" if near == shape else f"{shape} fills {filled:.1%} of its tiles"
        yield PlanRecord("sizes", "whole tiles", str(near), note=note)


def whole_waves(shape: Shape, tile: tuple[int, int], wave: int) -> list[Shape]:
    """Return the nearest shapes whose number of tiles is a multiple of `wave`."""
    (mr, nr), found = tile, set()
    for down in range(max(shape.m // mr - wave, 1), shape.m // mr + wave + 1):
        unit = wave // math.gcd(down, wave) * nr
        for units in (max(shape.n // unit, 1), shape.n // unit + 1):
            found.add(Shape(down * mr, units * unit, shape.k))

    def distance(x: Shape) -> tuple[float, Shape]:
        return abs(math.log(x.m / shape.m)) + abs(math.log(x.n / shape.n)), x

    return sorted(found, key=distance)[:WAVE_SUGGESTIONS]


def _wave_sizes(gpu: Gpu, plan: Plan, shape: Shape, dtype: DType) -> Iterator[PlanRecord]:
    with gpu.overridden(tile=plan.kernel, split_k=False):
        many = _steps.stand_ins(64 * plan.mr, 64 * plan.nr, plan.kc, dtype)
        uncut = _gemm.plan(*many, mode=plan.mode, device=gpu.queue)
    wave = round((uncut.tiles or 1) / (uncut.waves or 1))
    for near in whole_waves(shape, (plan.mr, plan.nr), wave):
        note = f"{near.m // plan.mr * (near.n // plan.nr) // wave} x {wave} tiles"
        yield PlanRecord("sizes", "whole waves", str(near), note=note)


def _capacity_records(shape: Shape, capacity: int, tile: Sequence[int] | None) -> list[PlanRecord]:
    """Count the inputs that a few schedules fetch into a fast memory of `capacity` elements."""
    sides = [_guards.count(side, "tile") for side in tile or [math.isqrt(capacity)] * 2]
    if len(sides) not in (2, 3):
        raise ValueError(f"tile has 2 sides, or 3 with k, not {len(sides)}")
    m, n, k = (min(x, y) for x, y in zip([*sides, shape.k], shape, strict=False))
    schedules = {
        "no reuse": ((1, 1, shape.k), "each result fetches its row and its column"),
        "keeping a row": ((1, shape.n, shape.k), f"needs room for {2 * shape.k:,}"),
        f"{m}x{n} tiles, k whole": (
            (m, n, shape.k),
            f"all reuse needs room for {_room(m, n) * shape.k:,}",
        ),
    }
    depth = k if len(sides) == 3 else max(capacity // _room(m, n), 1)
    if depth < shape.k:
        note = f"all reuse needs room for {_room(m, n) * depth:,}"
        schedules[f"{m}x{n} tiles, k in runs of {depth}"] = ((m, n, depth), note)
    return [
        PlanRecord("capacity", name, _traffic.tile_fetches(shape, own, capacity), "fetches", note)
        for name, (own, note) in schedules.items()
    ]


def _room(m: int, n: int) -> int:
    """Return the inputs for each term that must fit: a row of a, and the tile's columns of b."""
    return n + 1 if m > 1 else 2


def _finding(records: list[PlanRecord], shape: Shape, plan: Plan, capacity: int | None) -> str:
    if capacity:
        counts = [f"{x.value:,} for {x.name}" for x in records if x.section == "capacity"]
        return f"Fetches of {shape} with room for {capacity:,} inputs: {'; '.join(counts)}."
    bound = min((x for x in records if x.section == "roofline"), key=lambda x: x.value)
    tiles = [f"; {x.value} fills whole tiles" for x in records if x.name == "whole tiles"]
    waves = [f"; {x.value} fills whole waves" for x in records if x.name == "whole waves"]
    return (
        f"{shape} runs on {plan.kernel}, and {bound.name} bounds it at "
        f"{in_figures(float(bound.value))} GOP/s{''.join(tiles[-1:] + waves[:1])}."
    )


@_load.watched
@in_default_float_mode
def plan(
    m: int,
    n: int,
    k: int,
    *,
    dtype: Any = "float32",
    mode: str | None = None,
    capacity: int | None = None,
    tile: Sequence[int] | None = None,
    backend: str | None = None,
    device: Any = None,
    progress: Progress = silent,
) -> Report[PlanRecord]:
    """Explain how `gemm` would compute a C-ordered m x n x k product, without computing it.

    With `capacity`, also count what a few schedules fetch into a fast memory that holds so many
    inputs. One of them uses `tile`: rows and columns, and perhaps terms.
    """
    shape = Shape(*(_guards.count(x, name) for x, name in zip((m, n, k), "mnk", strict=True)))
    if tile is not None and capacity is None:
        raise ValueError("tile needs capacity, the number of inputs that fast memory holds")
    counted = (
        []
        if capacity is None
        else _capacity_records(shape, _guards.count(capacity, "capacity"), tile)
    )
    element, gpu = _dtypes.named(dtype), open_gpu(backend, device)
    _guards.fits(f"size {shape}", shape.elements * element.itemsize)
    operands = gpu.stand_ins(*shape, element) if gpu else _steps.stand_ins(*shape, element)
    chosen = _gemm.plan(*operands, mode=mode, device=gpu and gpu.queue)
    sizes = list(_whole_tiles(chosen, shape))
    run = Shape(shape.n, shape.m, shape.k) if chosen.transposed else shape
    if gpu:
        progress("measuring the device's ceilings", 0)
        flops, bandwidth = gpu.ceilings()
        peak = flops if element.char in "fF" and chosen.mode != "fast" else None
        choices, flows = _gpu_choices(chosen), list(_gpu_flows(chosen, shape, bandwidth))
        sizes += _wave_sizes(gpu, chosen, shape, element)
    else:
        choices = _cpu_choices(chosen, run, element)
        flows = list(_cpu_flows(chosen, run, element, progress))
        real = np.dtype("float64" if element.name in ("float64", "complex128") else "float32")
        peak = None if element.kind in "biu" else _ceilings.peak_flops(real, chosen.threads or 1)
    records = [
        *(
            PlanRecord("choice", x, y, note=z)
            for x, y, z in (*_kernel_choices(chosen, run, element), *choices)
        ),
        *_roofline(flows, peak, shape, element),
        *sizes,
        *counted,
    ]
    settings = {**shape._asdict(), "dtype": element.name, "mode": chosen.mode, "capacity": capacity}
    finding = _finding(records, shape, chosen, capacity)
    return Report("plan", machine_name(gpu), settings, records, finding)
