"""The paired GPU scoreboard: `python -m bench.gpu.scoreboard [GROUP ...]`."""

from __future__ import annotations

import argparse
import functools
import math
import statistics
import sys
from typing import Any

import ml_dtypes
import numpy as np

import cachegemm
from cachegemm._backends.gpu import _tuning
from cachegemm.lab._timing import speedup, take_turns

from .. import pages, records
from . import contenders, tables
from .cases import AUTO, GROUPS, Case, Group

ROUNDS, BURST_SECONDS = 7, 0.02
LONG_ROUNDS, LONG_SECONDS = 3, 0.08  # for calls this long, and no warm-up in each round
MOST_CALLS = 100  # in a burst
SAMPLES = 24  # rows and columns of a result that are checked
USUAL_TERMS = 100  # roundings by which a workload's result may differ from torch's
EXTRAS = ("errors", "calls", "auto")

_POOL = 8_000_009  # random values, repeated with a period that no row's length divides


@functools.cache
def _pool(dtype: str) -> np.ndarray:
    normal = np.random.default_rng(0).standard_normal((_POOL, 2))
    if dtype.startswith("complex"):
        return normal.view(complex).ravel().astype(dtype)
    if dtype == "bool":  # so few that a result is not all true
        return normal[:, 0] > 2.3
    return (normal[:, 0] * (25 if dtype.startswith("int") else 1)).astype(dtype)


def operands(case: Case) -> tuple[np.ndarray, np.ndarray]:
    (m, n, k), pool = case.shape, _pool(case.dtype)
    if case.all_bits:
        pool = np.frombuffer(np.random.default_rng(0).bytes(pool.nbytes), pool.dtype)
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
    if result.dtype.kind == "i":  # the share of wrong elements, since such sums may wrap
        true = a[rows].astype(result.dtype) @ b[:, columns].astype(result.dtype)
        return float(np.mean(result[np.ix_(rows, columns)] != true))
    wide = complex if a.dtype.kind == "c" else float
    true = a[rows].astype(wide) @ b[:, columns].astype(wide)
    true = true.astype(bool).astype(float) if a.dtype == bool else true
    return float(
        np.linalg.norm(result[np.ix_(rows, columns)].astype(wide) - true) / np.linalg.norm(true)
    )


def _check(name: str, case: Any, found: float) -> None:
    dtype, terms = np.dtype(case.dtype), case.shape[2] if isinstance(case, Case) else USUAL_TERMS
    if dtype.kind in "ib":
        allowed = 0.0
    else:  # one rounding of a half type, or the bound of a sum of k terms
        allowed = float(ml_dtypes.finfo(dtype).eps) * (1 if dtype.itemsize == 2 else terms)
    if not found <= allowed:
        raise AssertionError(f"{name} is wrong on {case}: relative error {found:.2g}")


def _paired(entrants: dict[str, contenders.Contender]) -> dict[str, list[float]]:
    """Return each entrant's seconds a call in every round."""
    once = {name: entrant.seconds(1) for name, entrant in entrants.items()}
    each = {name: entrants[name].seconds(5) / 5 if x < 1e-3 else x for name, x in once.items()}

    def burst(name: str) -> float:
        if once[name] < LONG_SECONDS:
            entrants[name].seconds(1)
        calls = min(math.ceil(BURST_SECONDS / each[name]), MOST_CALLS)
        return entrants[name].seconds(calls) / calls

    rounds = LONG_ROUNDS if max(once.values()) > LONG_SECONDS else ROUNDS
    return take_turns({name: functools.partial(burst, name) for name in entrants}, rounds)


def _entrants(case: Case, a: Any, b: Any, queue: Any, rivals: list[str]) -> dict[str, Any]:
    entrants = {}
    for name, make in (contenders.OURS | {x: contenders.RIVALS[x] for x in rivals}).items():
        try:
            entrants[name] = make(case, a, b, queue)
        except (ImportError, OSError) as absence:
            print(f"no {name}: {absence}", file=sys.stderr)
    return entrants


def measure(case: Any, group: Group, queue: Any) -> dict[str, Any]:
    errors = {}
    if isinstance(case, Case):
        a, b = operands(case)
        entrants = _entrants(case, a, b, queue, group.rivals)
        for name, entrant in entrants.items():
            if (result := entrant.result()) is not None:
                errors[name] = error(a, b, result)
        times = _paired(entrants)
    else:
        times, errors["CUDA"] = case.run(_paired, queue)
    for name, found in errors.items():
        _check(name, case, found)
    return {
        "name": case.name,
        "dtype": case.dtype,
        "operations": case.operations,
        "seconds": {name: statistics.median(x) for name, x in times.items()},
        "ratios": {
            own: {name: speedup(x, times[own]) for name, x in times.items() if name != own}
            for own in contenders.OURS
            if own in times
        },
        "errors": errors,
    }


def auto_choice(dtype: str, size: int) -> dict[str, Any]:
    """Time `backend="auto"` on numpy arrays beside both backends, unless one is far behind."""
    a, b = operands(Case(dtype, (size,) * 3))
    entrants, once = {}, {}
    for name in ("auto", "opencl", "cpu"):
        call = functools.partial(cachegemm.gemm, a, b, backend=name)
        entrants[name] = contenders.Contender(contenders.wall_seconds(call, lambda: None), call)
        once[name] = entrants[name].seconds(1)
        if once[name] < LONG_SECONDS or name != "cpu":  # a first call may build kernels
            once[name] = entrants[name].seconds(1)
    close = {x: entrants[x] for x in once if x == "auto" or once[x] < 3 * once["auto"]}
    times = _paired(close)
    seconds = once | {name: statistics.median(x) for name, x in times.items()}
    ratios = [
        speedup(times[x], times["auto"]) if x in times else once[x] / seconds["auto"]
        for x in ("opencl", "cpu")
    ]
    chosen = cachegemm.plan(a, b, backend="auto").backend
    return {
        "dtype": dtype,
        "size": size,
        "chosen": chosen,
        "seconds": seconds,
        "ratio": min(ratios),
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
    case = Case("float32", (8, 8, 8))
    labels = {"OpenCL": "pyopencl arrays", "CUDA": "torch tensors", "torch": "torch's own product"}
    entrants = _entrants(case, *operands(case), queue, ["torch"])
    named = {labels[name]: x for name, x in entrants.items()}
    named["numpy arrays"] = contenders.opencl(case._replace(on_host=True), *operands(case), queue)
    for entrant in named.values():
        entrant.result()
    return {name: statistics.median(x) for name, x in _paired(named).items()}


def run(names: list[str], queue: Any) -> dict[str, Any]:
    device = queue.device
    results: dict[str, Any] = {"driver": f"driver {device.driver_version}", "groups": {}}
    for name in (name for name in names if name in GROUPS):
        rows = results["groups"][name] = []
        for case in GROUPS[name].cases:
            rows.append(measure(case, GROUPS[name], queue))
            for row in tables.rows(rows[-1]):
                print(name, *row.values(), sep="  ", file=sys.stderr)
    if "errors" in names:
        results["errors"] = fast_errors(queue)
    if "calls" in names:
        results["calls"] = call_costs(queue)
    if "auto" in names:
        results["auto"] = [auto_choice(dtype, size) for dtype, size in AUTO]
    return results


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.scoreboard", description=__doc__)
    add, names = parser.add_argument, [*GROUPS, *EXTRAS]
    add("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(names)}; by default all")
    add("--device", help="part of the device's name; by default the first")
    add("--write", action="store_true", help="record the groups, and rewrite the docs' tables")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(names):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    queue = _tuning.queue(options.device)
    found = tables.records(run(options.groups or names, queue))
    others = (layout(found[name]) for name, layout in tables.LAYOUTS.items() if name in found)
    print(tables.summary(found), *others, sep="\n\n")
    if options.write:
        for name, record in found.items():
            records.add(name, record, queue.device.name)
        pages.write_tables()


if __name__ == "__main__":
    main()
