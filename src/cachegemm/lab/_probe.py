"""The probe: measures the caches and the FMA peak, beside what the system and cpuinfo report."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .. import cache_info, get_num_threads
from .._machine import _caches
from .._machine._native import in_default_float_mode
from . import _ceilings, _guards, _load, _memory, _timing
from ._memory import HUGE_PAGE, MOST_WAYS, Memory
from ._report import Progress, Report, in_bytes, listing, machine_name, part, silent

ROUNDS = 5
SMALLEST_SET = 4096
LARGEST_EVICTION = 2 << 20  # finding the ways by eviction takes the square of a cache's size
SIZE_TOLERANCE = 1.6  # working sets grow by factors of up to 1.5, so a size is no sharper than that
STRIDES = (8, 64, 128, 256, 512, 1024, 2048, 4096, 4160, 16384, 16448, 65536, 65600)
Samples = dict[tuple[str, int, int], list[float]]  # by pattern, number of places and stride


@dataclass(frozen=True)
class ProbeRecord:
    section: str  # "size", "ways", "latency", "bandwidth", "peak", "stride" or "curve"
    name: str
    value: float | None  # None where the measurement cannot tell
    unit: str
    spread: float | None = None
    system: int | None = None
    cpuinfo: int | None = None
    disagrees: str = ""  # the sources that the measurement contradicts
    nbytes: int | None = None  # the stride, or the working set


def _working_sets(largest: int) -> list[int]:
    powers = (SMALLEST_SET << x for x in range((largest // SMALLEST_SET).bit_length()))
    return [size for power in powers for size in (power, power * 3 // 2) if size <= largest]


def _way_stride(size: int) -> int:
    """Return a stride that keeps to one set of a cache this large, however many ways it has."""
    return min(1 << (size.bit_length() - 1), HUGE_PAGE)


def _measure(sizes: list[int], level_sizes: list[int], progress: Progress) -> Samples:
    line, memory = cache_info().l1.line, Memory(max(sizes[-1], MOST_WAYS * HUGE_PAGE))
    patterns = [
        *(("curve", size // line, line) for size in sizes),
        *(("ways", x, _way_stride(size)) for size in level_sizes for x in range(1, MOST_WAYS + 1)),
        *(("stride", 0, stride) for stride in STRIDES),
    ]
    samples: Samples = {pattern: [] for pattern in patterns}
    for done in range(ROUNDS):
        for pattern, count, stride in samples:
            progress(f"round {done + 1}", done / ROUNDS)
            nanoseconds = memory.latency(count, stride) if count else memory.stride_cost(stride)
            samples[pattern, count, stride].append(nanoseconds)
    return samples


def _beside_tables(figure: str, level: int, value: int | None, unit: str) -> ProbeRecord:
    tables = {"system": _caches.system_report(), "cpuinfo": _caches.cpuinfo_report()}
    said = {source: table.get(level, {}).get(figure) for source, table in tables.items()}
    numbers = {source: x if isinstance(x, int) and x > 0 else None for source, x in said.items()}
    tolerance = SIZE_TOLERANCE if figure == "size" else 1
    wrong = [
        name for name, x in numbers.items() if x and value and max(x / value, value / x) > tolerance
    ]
    system, cpuinfo = numbers.values()
    return ProbeRecord(figure, f"L{level}", value, unit, None, system, cpuinfo, listing(wrong))


def _rate(section: str, name: str, rates: Sequence[float], unit: str) -> ProbeRecord:
    return ProbeRecord(section, name, max(rates) / 1e9, unit, _timing.spread(rates))


def _level_records(samples: Samples, level_sizes: list[int]) -> Iterator[ProbeRecord]:
    """Read each level's size, latency and bandwidth off the curve, and its ways off one set."""
    points = [
        (count * stride, x) for (name, count, stride), x in samples.items() if name == "curve"
    ]
    # The least of the rounds: a neighbour that takes part of a cache can only add to a latency.
    stretches = _memory.plateaus([min(x) for _, x in points], len(level_sizes) + 1)
    typical = [points[x[len(x) // 2]] for x in stretches[:-1]] + points[-1:]
    latencies = [min(x) for _, x in typical]
    for index, (working_set, rounds) in enumerate(typical):
        name = f"L{index + 1}" if index < len(level_sizes) else "memory"
        if name != "memory":
            yield _beside_tables("size", index + 1, points[stretches[index][-1]][0], "B")
            stride = _way_stride(level_sizes[index])
            one_set = [statistics.median(samples["ways", x + 1, stride]) for x in range(MOST_WAYS)]
            ways = _memory.last_below(one_set, math.sqrt(latencies[index] * latencies[index + 1]))
            if ways is None and level_sizes[index] <= LARGEST_EVICTION:
                ways = Memory(8 * level_sizes[index]).ways_by_eviction(level_sizes[index])
            yield _beside_tables("ways", index + 1, ways, "")
        yield ProbeRecord("latency", name, min(rounds), "ns", _timing.spread(rounds))
        yield _rate("bandwidth", name, _ceilings.read_rates(working_set), "GB/s")


def _ceiling_records() -> Iterator[ProbeRecord]:
    threads = get_num_threads()
    if threads > 1:
        rates = _ceilings.read_rates(_ceilings.beyond_caches(), threads)
        yield _rate("bandwidth", f"memory, {threads} threads", rates, "GB/s")
    for count in sorted({1, threads}):
        for dtype in ("float32", "float64"):
            name = dtype + (f", {count} threads" if count > 1 else "")
            yield _rate("peak", name, _ceilings.fma_rates(dtype, count), "GFLOP/s")


def _finding(records: list[ProbeRecord]) -> str:
    sizes = [f"{in_bytes(x.value or 0)} of {x.name}" for x in records if x.section == "size"]
    faults = []
    for source in ("system", "cpuinfo"):
        wrong = [f"{x.name} {x.section}" for x in records if source in x.disagrees]
        faults += [f"{source} disagrees on {listing(wrong)}"] if wrong else []
    return f"One core can use {listing(sizes)}; {'; '.join(faults) or 'no table disagrees'}."


@_load.watched
@in_default_float_mode
def probe(*, progress: Progress = silent) -> Report[ProbeRecord]:
    """Measure each cache's size, ways, latency and bandwidth, DRAM's strides, and the FMA peak."""
    caches, largest = cache_info(), _ceilings.beyond_caches()
    _guards.fits("the probe", 2 * largest)
    level_sizes = [x.size for x in (caches.l1, caches.l2, caches.l3) if x]
    samples = _measure(_working_sets(largest), level_sizes, part(progress, 0, 0.7))
    progress("measuring ways, bandwidths and the FMA peak", 0.7)
    records = [*_level_records(samples, level_sizes), *_ceiling_records()]
    for (pattern, count, stride), rounds in samples.items():
        if pattern != "ways":
            nbytes, spread = max(count, 1) * stride, _timing.spread(rounds)
            name = in_bytes(nbytes) if count else f"{stride:,} B"
            value = min(rounds) if count else statistics.median(rounds)
            records.append(ProbeRecord(pattern, name, value, "ns", spread, nbytes=nbytes))
    order = ("size", "ways", "latency", "bandwidth", "peak", "stride", "curve")
    records.sort(key=lambda x: order.index(x.section))
    return Report("probe", machine_name(), {}, records, _finding(records))
