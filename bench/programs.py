"""Times whole programs under `cachegemm run` against plain `python`."""

from __future__ import annotations

import compileall
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import _cachegemm_run
import cachegemm
from cachegemm.lab._timing import ratios, take_turns

from .records import Row
from .worker import UNSET

WORKLOADS = Path(__file__).with_name("workloads.py")
# What the installed command does. It may not be on the path.
COMMAND = ("-c", "import sys, _cachegemm_run; sys.exit(_cachegemm_run.main())", "run")
ROUNDS, QUICK_ROUNDS = 5, 3
CLEAR_RATIO = 2  # beyond this, a few rounds tell enough
SETTLING_SECONDS = 0.05  # in which OpenMP's idle threads stop spinning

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


Run = Callable[[], tuple[float, float]]  # gives a program's seconds, and its figure


def environment(threads: int) -> dict[str, str]:
    unset = (*UNSET, "OPENBLAS_THREAD_TIMEOUT")
    variables = {key: value for key, value in os.environ.items() if key not in unset}
    return variables | {"OMP_NUM_THREADS": str(threads)}


def _run(name: str, threads: int, under: Sequence[str], build: Path | None) -> tuple[float, float]:
    variables = environment(threads) | ({"PYTHONPATH": str(build)} if build else {})
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, *under, WORKLOADS, name], env=variables)
    return time.perf_counter() - start, float(printed)


def compare(name: str, threads: int, peer: Run, ours: Run, rounds: int, tolerance: float) -> Row:
    """Time two ways to run a program in turns, and check that each round gives both one figure."""
    figures: dict[Run, list[float]] = {peer: [], ours: []}

    def timer(run: Run) -> float:
        seconds, figure = run()
        figures[run].append(figure)
        for wanted, found in zip(*figures.values(), strict=False):
            if not math.isclose(found, wanted, rel_tol=tolerance):
                raise AssertionError(f"{name} gives {found}, and its peer {wanted}")
        return seconds

    def remaining(times: dict[str, list[float]]) -> Iterable[str]:
        paired = ratios(*times.values())
        return () if len(paired) >= QUICK_ROUNDS and min(paired) > CLEAR_RATIO else times

    timers = {"peer": partial(timer, peer), "ours": partial(timer, ours)}
    times = take_turns(timers, rounds, remaining)
    paired = ratios(*times.values())
    found = {key: statistics.median(x) for key, x in (times | {"ratio": paired}).items()}
    found |= {"lowest": min(paired), "highest": max(paired)}
    row = {"program": name, "threads": str(threads)} | {x: f"{y:.2f}" for x, y in found.items()}
    print(*row.values(), flush=True)
    return row


def measure(
    names: Sequence[str], thread_counts: Sequence[int], quick: bool, other_build: Path | None
) -> Iterator[Row]:
    """Time from start to exit, against plain `python` or another build's `cachegemm run`."""
    folders = [x.__path__[0] for x in (cachegemm, _cachegemm_run)] + [other_build] * bool(
        other_build
    )
    for folder in folders:  # as an installation would have
        compileall.compile_dir(folder, quiet=1)
    for name in names:
        for threads in thread_counts:
            peer = partial(_run, name, threads, COMMAND if other_build else (), other_build)
            ours, rounds = (
                partial(_run, name, threads, COMMAND, None),
                QUICK_ROUNDS if quick else ROUNDS,
            )
            yield compare(name, threads, peer, ours, rounds, PROGRAMS[name][1])


def _ask(process: subprocess.Popen[str], name: str) -> tuple[float, float]:
    time.sleep(SETTLING_SECONDS)
    print(name, file=process.stdin, flush=True)
    seconds, figure = map(float, process.stdout.readline().split())
    return seconds, figure


def measure_without_imports(
    workloads: Path, tolerances: dict[str, float], thread_counts: Sequence[int], rounds: int
) -> Iterator[Row]:
    """Each side is one process, which runs a program once before it is timed."""
    for threads in thread_counts:
        variables = environment(threads) | {"OPENBLAS_THREAD_TIMEOUT": "18"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with ExitStack() as stack:
            commands = ([sys.executable, *under, workloads] for under in ((), COMMAND))
            sides = [
                stack.enter_context(subprocess.Popen(x, env=variables, **pipes)) for x in commands
            ]
            for name, tolerance in tolerances.items():
                runs = [partial(_ask, side, name) for side in sides]
                for run in runs:
                    run()
                yield compare(name, threads, *runs, rounds, tolerance)
