"""The paired GPU scoreboard: `python -m bench.gpu.scoreboard [GROUP ...]`."""

from __future__ import annotations

import argparse
import functools
import json
import math
import statistics
import sys
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

import cachegemm
from cachegemm._backends.gpu import _tuning

from .. import report
from . import contenders, tables
from .cases import GROUPS, Case, Group

ROOT = Path(__file__).parents[2]
ROUNDS, BURST_SECONDS = 15, 0.02
LONG_ROUNDS, LONG_SECONDS = 5, 0.08  # for calls this long, and no warm-up in each round
MOST_CALLS = 200  # in a burst: a driver's queue is not endless
SAMPLES = 24  # rows and columns of a result that are checked
EXTRAS = ("errors", "calls")

_POOL = 8_000_009  # random values, repeated with a period that no row's length divides


@functools.cache
def _pool(dtype: str) -> np.ndarray:
    normal = np.random.default_rng(0).standard_normal((_POOL, 2))
    if dtype.startswith("complex"):
        return normal.view(complex).ravel().astype(dtype)
    return (normal[:, 0] * (25 if dtype == "int8" else 1)).astype(dtype)


def operands(case: Case) -> tuple[np.ndarray, np.ndarray]:
    (m, n, k), pool = case.shape, _pool(case.dtype)
    stack = (case.members,) * (case.members > 1)
    a, b = (
        np.resize(values, math.prod(stack + shape)).reshape(stack + shape, order=order)
        for values, shape, order in zip(
            (pool, pool[::-1]), ((m, k), (k, n)), case.orders, strict=True
        )
    )
    return a, b


def error(a: np.ndarray, b: np.ndarray, result: np.ndarray) -> float:
    """Return the relative error, in the Frobenius norm, of a sample of the last product."""
    a, b, result = (x[-1] if x.ndim == 3 else x for x in (a, b, result))
    rows, columns = (np.linspace(0, size - 1, SAMPLES).astype(int) for size in result.shape)
    wide = complex if a.dtype.kind == "c" else float
    true = a[rows].astype(wide) @ b[:, columns].astype(wide)
    return float(
        np.linalg.norm(result[np.ix_(rows, columns)].astype(wide) - true) / np.linalg.norm(true)
    )


def _check(name: str, case: Case, found: float) -> None:
    dtype = np.dtype(case.dtype)
    if dtype.kind == "i":
        allowed = 0.0
    else:  # one rounding of a half type, or the bound of a sum of k terms
        allowed = float(ml_dtypes.finfo(dtype).eps) * (1 if dtype.itemsize == 2 else case.shape[2])
    if not found <= allowed:
        raise AssertionError(f"{name} is wrong on {case}: relative error {found:.2g}")


def _paired(entrants: dict[str, contenders.Contender]) -> dict[str, list[float]]:
    """Return each entrant's seconds a call in every round."""
    once = {name: entrant.seconds(1) for name, entrant in entrants.items()}
    long = max(once.values()) > LONG_SECONDS
    times: dict[str, list[float]] = {name: [] for name in entrants}
    for turn in range(LONG_ROUNDS if long else ROUNDS):
        for name in list(entrants)[:: -1 if turn % 2 else 1]:
            if once[name] < LONG_SECONDS:
                entrants[name].seconds(1)
            each = times[name][-1] if turn else once[name]
            calls = min(math.ceil(BURST_SECONDS / each), MOST_CALLS)
            times[name].append(entrants[name].seconds(calls) / calls)
    return times


def measure(case: Case, group: Group, queue: Any) -> dict[str, Any]:
    a, b = operands(case)
    entrants = {"ours": contenders.ours(case, a, b, queue)}
    for rival in group.rivals:
        try:
            entrants[rival] = contenders.RIVALS[rival](case, a, b, queue)
        except (ImportError, OSError) as absence:
            print(f"no {rival}: {absence}", file=sys.stderr)
    errors = {}
    for name, entrant in entrants.items():
        entrant.seconds(1)
        errors[name] = error(a, b, entrant.result())
        _check(name, case, errors[name])
    times = _paired(entrants)
    own = times["ours"]
    return {
        "name": case.name,
        "dtype": case.dtype,
        "operations": case.operations,
        "seconds": {name: statistics.median(x) for name, x in times.items()},
        "ratios": {
            name: statistics.median(theirs / ours for theirs, ours in zip(x, own, strict=True))
            for name, x in times.items()
            if name != "ours"
        },
        "errors": errors,
    }


def fast_errors(queue: Any) -> list[dict[str, Any]]:
    """Measure float32's error in both modes as k grows, on signed and on positive values."""
    rows = []
    for size, k in ((4096, 512), (4096, 4096), (8192, 8192), (2048, 65536)):
        signed = operands(Case("float32", (size, size, k)))
        row: dict[str, Any] = {"name": f"{size}x{size}x{k}"}
        for data, (a, b) in (("normal", signed), ("positive", map(np.abs, signed))):
            resident = [cachegemm.to_device(x, queue) for x in (a, b)]
            for mode in ("standard", "fast"):
                row[f"{data} {mode}"] = error(a, b, cachegemm.gemm(*resident, mode=mode).get())
        rows.append(row)
    return rows


def call_costs(queue: Any) -> dict[str, float]:
    """Measure whole calls on tiny operands, Python included."""
    host = np.ones((8, 8), np.float32)
    a, out = (cachegemm.to_device(host, queue) for _ in range(2))
    calls = {
        "device arrays and `out`": lambda: cachegemm.gemm(a, a, out),
        "device arrays": lambda: cachegemm.gemm(a, a),
        "numpy arrays": lambda: cachegemm.gemm(host, host, device=queue),
    }
    timers = {name: contenders.wall_seconds(call, queue.finish) for name, call in calls.items()}
    return {
        name: statistics.median(x(50) / 50 for _ in range(ROUNDS)) for name, x in timers.items()
    }


def run(names: list[str], queue: Any) -> dict[str, Any]:
    device = queue.device
    results: dict[str, Any] = {
        "device": f"{device.name} (driver {device.driver_version})",
        "groups": {},
    }
    for name in (name for name in names if name in GROUPS):
        rows = results["groups"][name] = []
        for case in GROUPS[name].cases:
            rows.append(measure(case, GROUPS[name], queue))
            print(name, *tables.cells(rows[-1]), sep="  ", file=sys.stderr)
    if "errors" in names:
        results["errors"] = fast_errors(queue)
    if "calls" in names:
        results["calls"] = call_costs(queue)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.scoreboard", description=__doc__)
    add, names = parser.add_argument, [*GROUPS, *EXTRAS]
    add("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(names)}; by default all")
    add("--device", help="part of the device's name; by default the first")
    add("--results", type=Path, default=ROOT / "build" / "gpu.json", help="where they are kept")
    add("--stored", action="store_true", help="report the kept results, and measure nothing")
    add("--write", action="store_true", help="rewrite the GPU tables in docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(names):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    if not options.stored:
        results = run(options.groups or names, _tuning.queue(options.device))
        options.results.parent.mkdir(parents=True, exist_ok=True)
        options.results.write_text(json.dumps(results))
    text = tables.markdown(json.loads(options.results.read_text()))
    if options.write:
        report.write_section(ROOT / "docs" / "performance.md", "gpu", text)
    print(text)


if __name__ == "__main__":
    main()
