"""Times whole programs under `cachegemm run` against plain `python`, from start to exit."""

from __future__ import annotations

import compileall
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import _cachegemm_run
import cachegemm

from .worker import UNSET

WORKLOADS = Path(__file__).with_name("workloads.py")
# What the installed command does. It may not be on the path.
COMMAND = ("-c", "import sys, _cachegemm_run; sys.exit(_cachegemm_run.main())", "run")
ROUNDS, QUICK_ROUNDS = 5, 3
CLEAR_RATIO = 2  # beyond this, a few rounds tell enough

# Each workload's title, and how far rounding may move its figure.
PROGRAMS = {
    "float16_layers": ("`float16` layers, 512 wide", 1e-3),
    "integer_matrix_power": ("`matrix_power` of a 700x700 `int64` matrix", 0),
    "einsum_contractions": ("plain `einsum` of 4-axis tensors, 36 a side", 1e-9),
    "stacks_of_3x3": ("stacks of 20,000 3x3 matrices", 1e-9),
    "nmf": ("scikit-learn's NMF (`mu`), 4000x1500, 10 components", 1e-9),
    "randomized_svd": ("scikit-learn's randomized SVD, 8000x2000, 10 components", 1e-9),
    "lobpcg": ("scipy's `lobpcg`, dense 3000x3000, 8 vectors", 1e-9),
    "mlp_training": ("training a 784-256-10 perceptron, `float32`", 1e-3),
    "between_factorisations": ("products between `solve`, `cholesky` and `qr`", 1e-9),
    "three_vectors": ("a loop of 3-vector `dot` and `@`", 0),
}


class Timing(NamedTuple):
    """Median seconds, and the median and extremes of the paired ratios."""

    name: str
    threads: int
    plain: float
    ours: float
    ratio: float
    lowest: float
    highest: float


def _run(name: str, threads: int, under: Sequence[str]) -> tuple[float, float]:
    unset = (*UNSET, "OPENBLAS_THREAD_TIMEOUT")
    variables = {key: value for key, value in os.environ.items() if key not in unset}
    variables["OMP_NUM_THREADS"] = str(threads)
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, *under, WORKLOADS, name], env=variables)
    return time.perf_counter() - start, float(printed)


def _time(name: str, threads: int, rounds: int) -> Timing:
    plain, ours, ratios = [], [], []
    for done in range(rounds):
        order = [(), COMMAND][:: -1 if done % 2 else 1]
        runs = {under: _run(name, threads, under) for under in order}
        (theirs, expected), (own, figure) = runs[()], runs[COMMAND]
        if not math.isclose(figure, expected, rel_tol=PROGRAMS[name][1]):
            raise AssertionError(f"{name} gives {figure} with cachegemm, and {expected} without")
        plain.append(theirs)
        ours.append(own)
        ratios.append(theirs / own)
        if len(ratios) >= QUICK_ROUNDS and min(ratios) > CLEAR_RATIO:
            break
    return Timing(
        name, threads, *map(statistics.median, (plain, ours, ratios)), min(ratios), max(ratios)
    )


def measure(names: Sequence[str], thread_counts: Sequence[int], quick: bool) -> Iterator[Timing]:
    for package in (cachegemm, _cachegemm_run):  # as an installation would have
        compileall.compile_dir(package.__path__[0], quiet=1)
    for name in names:
        for threads in thread_counts:
            yield _time(name, threads, QUICK_ROUNDS if quick else ROUNDS)
