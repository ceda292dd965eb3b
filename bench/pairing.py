"""Times cachegemm against its rivals, each in its own process, and finds the closest rival."""

from __future__ import annotations

import statistics
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cachegemm.lab._timing import ratios, speedup, take_turns

from . import blis
from .cases import OTHER_BUILD, OURS, Case, Entrant
from .worker import Worker

LONG_SECONDS = 0.5  # calls above this get few rounds, and only the closest peer
# A rival is not the closest if it trails another by this factor in each of so many rounds, or by
# FAR both in its checked call and in the first round.
SCREENING_ROUNDS, TRAILING, FAR = 3, 1.15, 2
SLOW_ROUND_SECONDS = 0.25  # such rounds end with the screening, if each one's ratio is beyond FAR

Times = Mapping[Entrant, Sequence[float]]  # seconds for each operation, in each round


class Effort(NamedTuple):
    rounds: int
    long_rounds: int
    burst_seconds: float


FULL = Effort(15, 5, 0.02)
QUICK = Effort(8, 3, 0.01)


class Outcome(NamedTuple):
    """Median rates in operations a second, and the median of the paired ratios."""

    rate: float
    rival_rates: dict[str, float]
    closest: str
    ratio: float
    quartiles: tuple[float, float]


def _label(rival: Entrant) -> str:
    return rival.library if rival.library != OURS else f"{rival.product.m} {rival.product.dtype}"


def _outcome(case: Case, rivals: Sequence[Entrant], times: Times, first: Times) -> Outcome:
    rates = {x: 1 / statistics.median(times.get(x, first[x])) for x in (case.ours, *case.rivals)}
    closest = min(rivals, key=lambda rival: speedup(times[rival], times[case.ours]))
    paired = ratios(times[closest], times[case.ours])
    low, ratio, high = statistics.quantiles(paired, method="inclusive")
    shown = {_label(x): rates[x] for x in case.rivals}
    return Outcome(rates[case.ours], shown, _label(closest), ratio, (low, high))


def _contenders(rivals: Sequence[Entrant], times: Times, factor: float) -> list[Entrant]:
    """Leave out each rival that trails another by this factor in all of these times."""
    return [x for x in rivals if not any(min(ratios(times[x], times[y])) > factor for y in rivals)]


def _is_clear(ours: Entrant, rivals: Sequence[Entrant], times: Times) -> bool:
    paired = [x for rival in rivals for x in ratios(times[rival], times[ours])]
    return min(paired) > FAR or max(paired) < 1 / FAR


class Arena(ExitStack):
    """Keeps one worker per library for the length of a `with` block."""

    def __init__(self, other_build: Path | None = None) -> None:
        super().__init__()
        self.other_build = other_build
        self.workers: dict[str, Worker] = {}
        self._behind: dict[tuple[Case, Entrant], float] = {}  # the closest rival, on one thread

    def worker(self, library: str) -> Worker:
        if library not in self.workers:
            variables = blis.best_variables() if library == "blis" else {}
            if library == OTHER_BUILD:
                variables = {"PYTHONPATH": str(self.other_build)}
            self.workers[library] = self.enter_context(Worker(library, variables))
        return self.workers[library]

    def clear(self) -> None:
        """Free the operands, which otherwise stay for the next match."""
        for worker in self.workers.values():
            worker.ask("clear")

    def _time(self, entrant: Entrant, seconds: float) -> float:
        taken = self.worker(entrant.library).ask("time", entrant, seconds)
        return taken / entrant.product.operations

    def _without_hopeless(self, case: Case, threads: int) -> Case:
        """Leave out a rival that trailed on one thread by far more than threads can make up."""
        rivals = [x for x in case.rivals if self._behind.get((case, x), 1) < FAR**2 * threads]
        return case._replace(rivals=tuple(rivals))

    def _prepare(self, entrants: Collection[Entrant], threads: int) -> Times:
        workers = [self.worker(library) for library in dict.fromkeys(x.library for x in entrants)]
        for worker in workers:  # nothing is timed yet, so all may run at once
            products = [x.product for x in entrants if x.library == worker.library]
            worker.send("set_up", threads, products)
        for worker in workers:
            worker.receive()
        return {
            x: [self.worker(x.library).ask("prepare", x) / x.product.operations] for x in entrants
        }

    def match(self, cases: Sequence[Case], threads: int, effort: Effort) -> list[Outcome]:
        """Time cases in the same rounds, so that an entrant which they share is timed once."""
        cases = [self._without_hopeless(case, threads) for case in cases]
        entrants = dict.fromkeys(x for case in cases for x in (case.ours, *case.rivals))
        first = self._prepare(entrants, threads)
        seconds = {x: first[x][0] * x.product.operations for x in entrants}
        rivals, rounds = {case: list(case.rivals) for case in cases}, effort.rounds
        if all(seconds[x] > LONG_SECONDS for case in cases for x in case.rivals):
            rounds = effort.long_rounds
            rivals = {case: [min(case.rivals, key=first.get)] for case in cases}

        def needed() -> list[Entrant]:
            return [x for x in entrants if any(x in (y.ours, *rivals[y]) for y in cases)]

        def remaining(times: Times) -> list[Entrant]:
            done = len(times[cases[0].ours])
            if done == 1:
                both = {x: [*first[x], *times[x]] for x in times}
                rivals.update({x: _contenders(rivals[x], both, FAR) for x in cases})
            if done == SCREENING_ROUNDS:
                rivals.update({x: _contenders(rivals[x], times, TRAILING) for x in cases})
                slow = sum(map(seconds.get, needed())) > SLOW_ROUND_SECONDS
                if slow and all(_is_clear(x.ours, rivals[x], times) for x in cases):
                    return []
            return needed()

        timers = {x: partial(self._time, x, effort.burst_seconds) for x in needed()}
        times = take_turns(timers, rounds, remaining)
        if threads == 1:
            for case in cases:
                best = {x: min([*first[x], *times.get(x, ())]) for x in case.rivals}
                self._behind |= {(case, x): best[x] / min(best.values()) for x in best}
        return [_outcome(case, rivals[case], times, first) for case in cases]
