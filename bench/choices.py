"""Checks what `accelerate` takes from numpy and scipy: `python -m bench.choices`.

It draws calls of every type, shape and layout, and times each in three ways: in the library alone,
under `accelerate`, and by cachegemm's own function. Where that is no stand-in, as for scipy and
torch, the third is the same call with every product taken.
"""

from __future__ import annotations

import argparse
import os
import statistics
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import version
from typing import NamedTuple

# As under `cachegemm run`. While OpenBLAS's idle threads spin, no threaded product is taken.
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "18"

import numpy as np
from threadpoolctl import threadpool_limits

import cachegemm
from cachegemm._backends import cpu
from cachegemm._integrations.accelerate import _hooks
from cachegemm.lab._timing import speedup, take_turns

from . import drawn, pages, records, report
from .records import Record
from .report import FLOOR

# Each kind of call, with its share of the cases.
DRAWS = {
    drawn.product: 0.48,
    drawn.large_product: 0.02,
    drawn.contraction: 0.35,
    drawn.tensordot: 0.05,
    drawn.distances: 0.05,
    drawn.blas_product: 0.05,
}
ROUNDS, CLIFF, LISTED = 5, 0.8, 5


class Outcome(NamedTuple):
    call: drawn.Call
    threads: int
    taken: bool
    gain: float  # over the library
    share: float  # of the speed of the faster of the library and our own function


def _outcome(call: drawn.Call, threads: int) -> Outcome:
    def turn(mode: str | None, everything: bool, function: drawn.Function) -> float:
        _hooks.switch(mode, everything=everything)
        return drawn.seconds(function)

    timers = {
        "library": partial(turn, None, False, call.theirs),
        "accelerated": partial(turn, "standard", False, call.theirs),
        "own": partial(turn, None, False, call.ours)
        if call.ours
        else partial(turn, "standard", True, call.theirs),
    }
    _hooks.switch("standard")
    before = cpu.products()
    call.theirs()
    taken = cpu.products() > before
    times = take_turns(timers, ROUNDS)
    gain = speedup(times["library"], times["accelerated"])
    return Outcome(
        call, threads, taken, gain, min(gain, speedup(times["own"], times["accelerated"]))
    )


def outcomes(draws: Mapping[drawn.Draw, float], cases: int, seed: int) -> list[Outcome]:
    calls = [
        x for draw, share in draws.items() for x in drawn.calls(draw, seed, round(cases * share))
    ]
    found = []
    for threads in sorted({1, cachegemm.get_num_threads()}):
        with cachegemm.accelerate(), threadpool_limits(threads), np.errstate(all="ignore"):
            found += (_outcome(call, threads) for call in calls)
    return found


def _row(kind: str, found: Sequence[Outcome]) -> records.Row:
    gains, shares = [x.gain for x in found if x.taken], [x.share for x in found]
    return {
        "kind": kind,
        "timings": str(len(found)),
        "taken": str(len(gains)),
        "mean": f"{statistics.geometric_mean(x.gain for x in found):.2f}",
        "losses": str(sum(x < FLOOR for x in gains)),
        "lowest taken": f"{min(gains):.2f}" if gains else "",
        "median": f"{statistics.median(shares):.2f}",
        "under floor": str(sum(x < FLOOR for x in shares)),
        "under cliff": str(sum(x < CLIFF for x in shares)),
        "lowest": f"{min(shares):.2f}",
    }


def summary(found: Sequence[Outcome], facts: dict[str, str], listed: int) -> tuple[Record, Record]:
    """Return the distribution by kind and by threads, and the worst cases."""
    groups = {
        kind: [x for x in found if x.call.kind == kind]
        for kind in sorted({x.call.kind for x in found})
    }
    for threads in sorted({x.threads for x in found}):
        groups[f"all, {report.on_threads(threads)}"] = [x for x in found if x.threads == threads]
    left = [x.gain for x in found if not x.taken] or [1.0]
    noise = (
        f"The {len(left)} that were left ran at a median of {statistics.median(left):.3f} of the "
        f"library's speed, and {sum(x < FLOOR for x in left)} of them under {FLOOR}."
    )
    losses = [(x.gain, "the library, taken", x) for x in found if x.taken and x.gain < FLOOR]
    misses = [
        (x.share, f"our own, {'taken' if x.taken else 'left'}", x)
        for x in found
        if x.share < min(x.gain, CLIFF)
    ]
    worst = [
        {
            "ratio": f"{ratio:.2f}",
            "against": against,
            "call": x.call.description,
            "threads": str(x.threads),
        }
        for some in (losses, misses)
        for ratio, against, x in sorted(some, key=lambda x: x[0])[:listed]
    ]
    return Record(facts | {"noise": noise}, [_row(*x) for x in groups.items()]), Record({}, worst)


def check(
    name: str,
    draws: Mapping[drawn.Draw, float],
    packages: Sequence[str],
    arguments: Sequence[str] | None,
) -> None:
    parser = argparse.ArgumentParser(
        prog=f"python -m bench.{name.replace('-', '_')}", description=__doc__
    )
    parser.add_argument("--cases", type=int, default=3000)
    parser.add_argument(
        "--seed", type=int, default=100, help="the prices were fitted on seeds under 100"
    )
    parser.add_argument(
        "--list", type=int, default=LISTED, help="so many of the worst of each sort"
    )
    parser.add_argument(
        "--write", action="store_true", help="record it, and rewrite the docs' table"
    )
    options = parser.parse_args(arguments)
    facts = {"libraries": ", ".join(f"{x} {version(x)}" for x in packages)}
    facts |= {"calls": str(options.cases), "seed": str(options.seed)}
    record, worst = summary(outcomes(draws, options.cases, options.seed), facts, options.list)
    print(report.choices(record, worst, by_kind=True))
    if options.write:
        records.add(name, record)
        records.add(f"{name}-worst", worst)
        pages.write_tables()


if __name__ == "__main__":
    check("choices", DRAWS, ["numpy", "scipy"], None)
