"""Random products on torch tensors against cuBLAS: `python -m bench.gpu.sweep`."""

from __future__ import annotations

import argparse
import random
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

import cachegemm
from cachegemm.lab._timing import speedup, take_turns

from .. import pages, records
from ..records import Record
from . import tables
from .cases import Case
from .contenders import wall_seconds

# Each type, with the operations a second that an H100 reaches. They only size the products.
RATES = {"float16": 6.5e14, "bfloat16": 6.5e14, "float32": 5e13, "float64": 5e13}
RATES |= {"complex64": 5e13, "complex128": 5e13}
WEIGHTS = (3, 1, 4, 2, 0.5, 0.5)
BANDWIDTH, SHORTEST, LONGEST = 3e12, 5e-6, 5e-4
ROUNDS, CALLS, SHOWN = 3, 20, 8
HOLD_CYCLES = 120_000  # for each call that the host queues meanwhile


class Result(NamedTuple):
    case: Case
    kernel: str
    microseconds: float
    device: float  # this and the next: torch's time over ours
    wall: float


def cases(count: int, seed: int) -> Iterator[Case]:
    rng = random.Random(seed)
    for dtype in rng.choices(list(RATES), WEIGHTS, k=count):
        size = getattr(torch, dtype).itemsize
        while True:
            grain = rng.choice([1, 8, 8, 64])
            sides = (int(2 ** rng.uniform(0, bits)) for bits in (15, 15, 17))
            m, n, k = (x if x <= 4 else -(-x // grain) * grain for x in sides)
            members = int(2 ** rng.uniform(1, 12)) if rng.random() < 1 / 8 else 1
            case = Case(dtype, (m, n, k), members, rng.choice(["CC", "CF", "FC", "FF"]))
            traffic = members * (m * k + k * n + m * n) * size
            if SHORTEST < max(case.operations / RATES[dtype], traffic / BANDWIDTH) < LONGEST:
                yield case
                break


def operands(case: Case) -> list[torch.Tensor]:
    (m, n, k), stack = case.shape, (case.members,) * (case.members > 1)
    make = partial(torch.randn, *stack, dtype=getattr(torch, case.dtype), device="cuda")
    return [
        make(rows, columns) if order == "C" else make(columns, rows).mT
        for (rows, columns), order in zip(((m, k), (k, n)), case.orders, strict=True)
    ]


def device_seconds(call: Callable[[], Any], calls: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(HOLD_CYCLES * calls)
    start.record()
    for _ in range(calls):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3


def _paired(own: Callable[[int], float], rival: Callable[[int], float]) -> tuple[float, float]:
    """Return our seconds a call, and the rival's time over ours."""
    times = take_turns({"own": partial(own, CALLS), "rival": partial(rival, CALLS)}, ROUNDS)
    return statistics.median(times["own"]) / CALLS, speedup(times["rival"], times["own"])


def measure(case: Case) -> Result:
    a, b = operands(case)
    calls = partial(cachegemm.gemm, a, b), partial(torch.matmul, a, b)
    wide = torch.promote_types(a.dtype, torch.float32)  # cuBLAS may round partial sums to halves
    found, expected = cachegemm.gemm(a, b), a.to(wide) @ b.to(wide)
    # A half type is rounded once; otherwise the errors of k terms add like random ones.
    allowed = 4 * torch.finfo(a.dtype).eps * (1 if a.itemsize == 2 else np.sqrt(case.shape[2]))
    if not (found - expected).abs().max() <= allowed * expected.abs().max():
        raise AssertionError(f"the result of {case} is wrong")
    seconds, device = _paired(*(partial(device_seconds, call) for call in calls))
    _, wall = _paired(*(wall_seconds(call, torch.cuda.synchronize) for call in calls))
    return Result(case, cachegemm.plan(a, b).kernel, seconds * 1e6, device, wall)


def _spread(ratios: list[float]) -> str:
    mean, low = statistics.geometric_mean(ratios), np.quantile(ratios, 0.1)
    return f"{mean:.2f}, {low:.2f}, {min(ratios):.2f}"


def _records(results: list[Result], seed: int, shown: int) -> dict[str, Record]:
    groups = {dtype: [x for x in results if x.case.dtype == dtype] for dtype in RATES}
    by_type = [
        {
            "type": name,
            "products": str(len(own)),
            "device": _spread([x.device for x in own]),
            "wall": _spread([x.wall for x in own]),
        }
        for name, own in (groups | {"all": results}).items()
        if own
    ]
    worst = [
        {
            "case": f"{x.case.dtype} {x.case.name}",
            "kernel": x.kernel,
            "microseconds": f"{x.microseconds:.0f}",
            "device": f"{x.device:.2f}",
            "wall": f"{x.wall:.2f}",
        }
        for x in sorted(results, key=lambda x: x.device)[:shown]
    ]
    return {"gpu-sweep": Record({"seed": str(seed)}, by_type), "gpu-sweep-worst": Record({}, worst)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.sweep", description=__doc__)
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--worst", type=int, default=SHOWN, help="how many of them to list")
    parser.add_argument("--write", action="store_true", help="record it, and rewrite the docs")
    options = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = False
    results = [measure(case) for case in cases(options.count, options.seed)]
    found = _records(results, options.seed, options.worst)
    print(tables.sweep(*found.values()))
    if options.write:
        for name, record in found.items():
            records.add(name, record, torch.cuda.get_device_name())
        pages.write_tables()


if __name__ == "__main__":
    main()
