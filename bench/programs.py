"""Times whole programs under `cachegemm run` against plain `python`, without their imports.

The command also sets OPENBLAS_THREAD_TIMEOUT, which is no merit of the kernels. So the peer gets
that setting too.
"""

from __future__ import annotations

import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from _cachegemm_run import spinning
from cachegemm.lab._timing import ratios, speedup, take_turns

from .records import Row
from .suites import Suite
from .worker import UNSET

# What the installed command does. It may not be on the path.
COMMAND = ("-c", "import sys, _cachegemm_run; sys.exit(_cachegemm_run.main())", "run")
QUICK_ROUNDS = 3
CLEAR_RATIO = 2  # beyond this, so few rounds tell enough
PEER, OURS, BARE = "peer", "ours", "bare"  # the last is `python` without the variable
# In which a side's idle threads stop spinning: OpenMP's, or without the variable OpenBLAS's.
SETTLING_SECONDS = {PEER: 0.05, OURS: 0.05, BARE: 0.15}

Run = Callable[[], tuple[float, float]]  # gives a program's seconds, and its figure


def environment(threads: int) -> dict[str, str]:
    unset = (*UNSET, spinning.VARIABLE)
    variables = {key: value for key, value in os.environ.items() if key not in unset}
    return variables | {"OMP_NUM_THREADS": str(threads)}


def compare(name: str, runs: dict[str, Run], rounds: int, tolerance: float) -> Row:
    """Time the ways to run a program in turns, and check each run's figure.

    A model in training goes on from its last run, so runs are compared with the peer's in order.
    """
    figures = {side: [run()[1]] for side, run in runs.items()}  # a first run is not timed

    def timer(side: str) -> float:
        seconds, figure = runs[side]()
        figures[side].append(figure)
        return seconds

    def remaining(times: dict[str, list[float]]) -> Sequence[str]:
        paired = ratios(times[PEER], times[OURS])
        if len(paired) < QUICK_ROUNDS:
            return list(times)
        return () if min(paired) > CLEAR_RATIO else (PEER, OURS)

    times = take_turns({x: partial(timer, x) for x in runs}, rounds, remaining)
    for own in figures.values():
        for figure, wanted in zip(own, figures[PEER], strict=False):
            if not math.isclose(figure, wanted, rel_tol=tolerance):
                raise AssertionError(f"{name} gives {figure}, and its peer {wanted}")
    paired = ratios(times[PEER], times[OURS])
    row = {x: f"{statistics.median(times[x]):.3f}" for x in (PEER, OURS)}
    found = {"ratio": statistics.median(paired), "lowest": min(paired), "highest": max(paired)}
    if BARE in times:
        found["variable"] = speedup(times[BARE], times[PEER][:QUICK_ROUNDS])
    return row | {key: f"{x:.2f}" for key, x in found.items()}


def _ask(process: subprocess.Popen[str], name: str, settling: float) -> tuple[float, float]:
    print(name, file=process.stdin, flush=True)
    seconds, figure = map(float, process.stdout.readline().split())
    time.sleep(settling)
    return seconds, figure


def measure(
    suite: Suite,
    names: Sequence[str],
    thread_counts: Sequence[int],
    quick: bool,
    other_build: Path | None,
) -> Iterator[Row]:
    """Each side is one process. With `other_build`, the peer is that one's `cachegemm run`."""
    workloads = Path(__file__).with_name(suite.workloads)
    for threads in thread_counts:
        sides = {PEER: ((), {spinning.VARIABLE: spinning.BRIEF}), OURS: (COMMAND, {})}
        if other_build:
            sides[PEER] = COMMAND, {"PYTHONPATH": str(other_build)}
        elif suite.shows_variable and threads > 1:
            sides[BARE] = (), {}
        with ExitStack() as stack:
            processes = {
                side: stack.enter_context(
                    subprocess.Popen(
                        [sys.executable, *under, workloads],
                        env=environment(threads) | variables,
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                        text=True,
                    )
                )
                for side, (under, variables) in sides.items()
            }
            for name in names:
                settling = {x: SETTLING_SECONDS[x] * (threads > 1) for x in sides}
                runs = {x: partial(_ask, processes[x], name, settling[x]) for x in sides}
                rounds = QUICK_ROUNDS if quick else suite.rounds
                row = {"program": name, "threads": str(threads)}
                row |= compare(name, runs, rounds, suite.programs[name][1])
                print(*row.values(), flush=True)
                yield row | {"variable": row.get("variable", "")} if suite.shows_variable else row
