"""Times gemm beside dask.array.matmul on a local cluster, with one process for each core."""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
from distributed import Client, wait

import cachegemm
from cachegemm.lab._timing import speedup, take_turns

from . import pages, records, report
from .records import Record, Row


class Case(NamedTuple):
    dtype: str
    shape: tuple[int, int, int]  # m, n and k
    chunks: tuple[int, int, int]
    rounds: int


# dask.array.matmul takes seconds over even a small product of the narrow types.
CASES = [
    Case("float32", (3600, 3600, 3600), (1200, 1200, 1200), 15),
    Case("float32", (500, 500, 120_000), (500, 500, 5000), 15),
    Case("float16", (1400, 1400, 1400), (700, 700, 700), 3),
    Case("int8", (2000, 2000, 2000), (1000, 1000, 1000), 3),
]


def _operand(case: Case, axes: tuple[int, int]) -> da.Array:
    shape, chunks = ([sizes[axis] for axis in axes] for sizes in (case.shape, case.chunks))
    values = da.random.default_rng(axes).integers(-3, 4, shape, np.int8, chunks=chunks)
    return values.astype(case.dtype).persist()


def _seconds(product: Callable[[], da.Array]) -> float:
    """Time building the graph and computing it; the result stays on the workers."""
    time.sleep(0.05)  # they free the last result, which must not be found again
    start = time.perf_counter()
    wait(product().persist())
    return time.perf_counter() - start


def _row(case: Case) -> Row:
    a, b = _operand(case, (0, 2)), _operand(case, (2, 1))
    result = np.int32 if case.dtype == "int8" else case.dtype
    products = {
        "ours": lambda: cachegemm.gemm(a, b),
        "dask": lambda: da.matmul(a, b),
        "cast": lambda: da.matmul(a.astype(np.float32), b.astype(np.float32)).astype(result),
    }
    assert (products["ours"]() == products["cast"]()).all().compute()
    if case.dtype == "float32":
        del products["cast"]
    times = take_turns({name: partial(_seconds, x) for name, x in products.items()}, case.rounds)
    ratios = {name: f"{speedup(seconds, times['ours']):.2f}" for name, seconds in times.items()}
    return {
        "type": case.dtype,
        "shape": "x".join(map(str, case.shape)),
        "chunks": "x".join(map(str, case.chunks)),
        **{name: f"{statistics.median(times[name]):.3f}" for name in ("ours", "dask")},
        "ratio": ratios["dask"],
        "cast": ratios.get("cast", ""),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="record it, and rewrite the docs")
    options = parser.parse_args()
    workers = cachegemm.get_num_threads()
    with Client(n_workers=workers, threads_per_worker=1, dashboard_address=None):
        rows = [_row(case) for case in CASES]
    record = Record({"libraries": f"dask {dask.__version__}, numpy {np.__version__}"}, rows)
    print(report.dask(record))
    if options.write:
        records.add("dask", record)
        pages.write_tables()


if __name__ == "__main__":
    main()
