"""Times random products on torch tensors for the cost model: `python -m bench.gpu.time_plans`.

`take FILE` times several tiles and schedules on each, for `python -m bench.gpu.fit`.
`try FILE` times the plans of the fit in that file against those of the present one.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import math
import multiprocessing
import random
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch

import cachegemm
from cachegemm import _checks
from cachegemm._backends.gpu import _tuning, schemes
from cachegemm._backends.gpu.plan import _choice, _cost, _routes, _schedule
from cachegemm._backends.gpu.plan._choice import Task
from cachegemm._backends.gpu.plan._fit import Fit
from cachegemm._backends.gpu.plan._schedule import Schedule
from cachegemm._backends.gpu.plan._traits import Traits
from cachegemm._backends.gpu.run._backend import task_of
from cachegemm._backends.gpu.runtime import cuda
from cachegemm.lab._timing import speedup, take_turns

from .. import report
from . import fit, sweep
from .cases import Case
from .contenders import wall_seconds

BEST_TILES, OTHER_TILES, WITHIN = 3, 2, 2.5  # the others are expected to take at most so much more
DEVICE_CALLS, LOOP_CALLS = 8, 30
HOST_BOUND_SECONDS = 6e-5  # only shorter calls are also timed in a loop

Setting = Callable[[], AbstractContextManager[None]]


def cases(count: int, seed: int) -> list[Case]:
    """Return the sweep's products, with some in bytes and some by the TF32 split."""
    found = []
    for number, case in enumerate(sweep.cases(count, seed)):
        if case.dtype == "bfloat16" and case.shape[2] < 100_000:  # so that sums fit int32
            case = case._replace(dtype="int8")
        elif case.dtype == "float32" and min(case.shape) >= 128 and number % 2:
            case = case._replace(mode="fast")
        rows = case.shape[0] if case.members > 1 else _schedule.top_of_range(case.shape[0])
        found.append(case._replace(shape=(rows, *case.shape[1:])))  # which it is planned for
    return found


def _prepared(case: Case) -> tuple[Callable[[], Any], Any, Task]:
    if case.dtype == "int8":
        a, b = ((25 * x).to(torch.int8) for x in sweep.operands(case._replace(dtype="float16")))
    else:
        a, b = sweep.operands(case)
    engine, task = task_of(cuda, _checks.build(_checks.Call(a, b, mode=case.mode)))
    return partial(cachegemm.gemm, a, b, mode=case.mode), engine, task


def _pick(wanted: Schedule, options: list[Schedule]) -> Schedule:
    return wanted if wanted in options else options[0]  # the other is the TF32 split's fallback


def _ways(traits: Traits, task: Task) -> Iterator[tuple[fit.Timing, Setting]]:
    """Give likely tiles their best schedules, and the likeliest two more. No time is filled in."""
    extent, types, mode, *_, accesses = task
    rng, tiles = random.Random(str(extent)), _choice.suitable(traits, task, frozenset())
    estimates = {
        x: _cost.best(traits, types, x, extent, "anywhere", accesses)
        for x in tiles
        if x.tf32 == (mode == "fast") and schemes.choose(traits, task, x.name).block == extent
    }
    ranked = sorted(estimates, key=estimates.get)
    limit = WITHIN * min((x.seconds for x in estimates.values()), default=0)
    others = [x for x in ranked[BEST_TILES:] if estimates[x].seconds < limit]
    for tile in ranked[:BEST_TILES] + rng.sample(others, min(OTHER_TILES, len(others))):
        schedules, packs = [estimates[tile].schedule], estimates[tile].reuses != _routes.NO_REUSE
        if tile is ranked[0]:
            options = _schedule.options(traits, types, tile, extent, "anywhere")
            schedules += [options[0], rng.choice(options)]
        for schedule in dict.fromkeys(schedules):
            setting = partial(_tuning.overridden, tile=tile.name, pick=partial(_pick, schedule))
            yield fit.Timing(task, tile, schedule, packs, math.nan, math.nan), setting


def _timed(call: Callable[[], Any], settings: list[Setting], rounds: int) -> list[list[Any]]:
    """Return each setting's times on the device, and then, for short calls, those in a loop."""

    def once(setting: Setting, seconds: Callable[[int], float], calls: int) -> float:
        with setting():
            call(), call()  # the second is a replay already
            torch.cuda.synchronize()
            return seconds(calls) / calls

    def in_turns(seconds: Callable[[int], float], calls: int) -> list[Any]:
        timers = {i: partial(once, x, seconds, calls) for i, x in enumerate(settings)}
        return list(take_turns(timers, rounds).values())

    device = in_turns(partial(sweep.device_seconds, call), DEVICE_CALLS)
    if min(map(min, device)) > HOST_BOUND_SECONDS:
        return [device]
    return [device, in_turns(wall_seconds(call, torch.cuda.synchronize), LOOP_CALLS)]


def take(case: Case, rounds: int) -> list[fit.Timing]:
    call, engine, task = _prepared(case)
    ways = dict(_ways(engine.traits, task))
    times = _timed(call, list(ways.values()), rounds) if ways else []
    return [
        way._replace(**dict(zip(("device", "loop"), map(min, own), strict=False)))
        for way, *own in zip(ways, *times, strict=True)
    ]


@contextmanager
def _planning_for(engine: Any, traits: Traits) -> Iterator[None]:
    before, engine.traits = engine.traits, traits
    try:
        yield
    finally:
        engine.traits = before


def tried(file: Path, case: Case, rounds: int) -> tuple[float, float] | None:
    """Return the new fit's gain on the device and in a loop; None if it plans as the present."""
    call, engine, task = _prepared(case)
    both = (
        engine.traits,
        dataclasses.replace(engine.traits, fit=Fit(**json.loads(file.read_text()))),
    )
    plans = set()
    for traits in both:
        choice = schemes.choose(traits, task)
        plans.add((*choice[:2], *choice.scheme.filling(traits, task, choice, choice.block)[:2]))
    if len(plans) == 1:
        return None
    times = _timed(call, [partial(_planning_for, engine, x) for x in both], rounds)
    return speedup(*times[0]), speedup(*times[-1])


def _compile(measure: Callable[..., Any], case: Case) -> None:
    measure(case, 1)
    torch.cuda.empty_cache()


def _measured(measure: Callable[..., Any], products: list[Case], rounds: int) -> list[Any]:
    """Let all cores fill the cache of kernels first, and then measure alone."""
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as workers:
        list(workers.map(partial(_compile, measure), products))
    return [measure(case, rounds) for case in products]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.time_plans", description=__doc__)
    parser.add_argument("command", choices=["take", "try"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--count", type=int, default=500, help="of products")
    parser.add_argument("--seed", type=int, help="by default, a different one for each command")
    options = parser.parse_args()
    seed = {"take": 1, "try": 2}[options.command] if options.seed is None else options.seed
    products = cases(options.count, seed)
    if options.command == "take":
        timings = [x for own in _measured(take, products, 2) for x in own]
        fit.store(options.file, _prepared(products[0])[1].traits, timings)
        return
    gains = [x for x in _measured(partial(tried, options.file), products, 4) if x]
    print(f"The new fit plans {len(gains)} of {len(products)} products differently.")
    rows = []
    for name, own in zip(("on the device", "in a loop"), zip(*gains, strict=True), strict=False):
        overall = statistics.geometric_mean(own) ** (len(own) / len(products))
        counts = sum(x > 1.05 for x in own), sum(x < 1 / 1.05 for x in own)
        rows.append([name, f"{overall:.3f}", f"{min(own):.2f}", *map(str, counts)])
    print(report.table(["Its speed", "Geometric mean of all", "Worst", "5% up", "5% down"], rows))


if __name__ == "__main__":
    main()
