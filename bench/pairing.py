"""Times entrants in alternating rounds, so that a change in the machine's speed hits all alike."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from .cases import OTHER_BUILD, OURS, Case, Entrant
from .worker import Worker

LONG_SECONDS = 0.5  # calls above this get few rounds, and only the closest peer
# A rival that trails another by this factor in every one of the first rounds is not the closest.
SCREENING_ROUNDS, TRAILING = 3, 1.15


class Effort(NamedTuple):
    rounds: int
    long_rounds: int
    burst_seconds: float


FULL = Effort(15, 5, 0.02)
QUICK = Effort(9, 3, 0.01)


class Outcome(NamedTuple):
    """Median rates in operations a second, and the median of the paired ratios."""

    rate: float
    rival_rates: dict[str, float]
    closest: str
    ratio: float
    quartiles: tuple[float, float]


def _label(rival: Entrant) -> str:
    return rival.library if rival.library != OURS else f"{rival.product.m} {rival.product.dtype}"


def _outcome(ours: Entrant, rivals: Sequence[Entrant], shown: dict, rates: dict) -> Outcome:
    ratios = {
        rival: [x / y for x, y in zip(rates[ours], rates[rival], strict=True)] for rival in rivals
    }
    closest = min(rivals, key=lambda rival: statistics.median(ratios[rival]))
    low, ratio, high = statistics.quantiles(ratios[closest], method="inclusive")
    return Outcome(statistics.median(rates[ours]), shown, _label(closest), ratio, (low, high))


def _contenders(rivals: Sequence[Entrant], rates: dict[Entrant, list[float]]) -> list[Entrant]:
    def trails(slow: Entrant, fast: Entrant) -> bool:
        return all(x * TRAILING < y for x, y in zip(rates[slow], rates[fast], strict=True))

    return [x for x in rivals if not any(trails(x, other) for other in rivals)]


class Arena(ExitStack):
    """Keeps one worker per library for the length of a `with` block."""

    def __init__(self, other_build: Path | None = None) -> None:
        super().__init__()
        self.other_build = other_build
        self.workers: dict[str, Worker] = {}

    def worker(self, library: str) -> Worker:
        if library not in self.workers:
            build = self.other_build if library == OTHER_BUILD else None
            self.workers[library] = self.enter_context(Worker(library, build))
        return self.workers[library]

    def clear(self) -> None:
        """Free the operands, which otherwise stay for the next match."""
        for worker in self.workers.values():
            worker.ask("clear")

    def match(self, cases: Sequence[Case], threads: int, effort: Effort) -> list[Outcome]:
        """Time cases in the same rounds, so that an entrant which they share is timed once."""
        entrants = dict.fromkeys(x for case in cases for x in (case.ours, *case.rivals))
        for library in {x.library for x in entrants}:
            self.worker(library).ask("set_threads", threads)
        first = {x: self.worker(x.library).ask("prepare", x) for x in entrants}
        rivals = {case: list(case.rivals) for case in cases}
        rounds = effort.rounds
        if all(min(first[x] for x in case.rivals) > LONG_SECONDS for case in cases):
            rounds = effort.long_rounds
            rivals = {case: [min(case.rivals, key=first.get)] for case in cases}
        rates: dict[Entrant, list[float]] = {x: [] for x in entrants}
        for done in range(rounds):
            if done == SCREENING_ROUNDS:
                rivals = {case: _contenders(rivals[case], rates) for case in cases}
            needed = {x for case in cases for x in (case.ours, *rivals[case])}
            for x in [x for x in entrants if x in needed][:: -1 if done % 2 else 1]:
                seconds = self.worker(x.library).ask("time", x, effort.burst_seconds)
                rates[x].append(x.product.operations / seconds)
        typical = {
            x: statistics.median(rates[x] or [x.product.operations / first[x]]) for x in rates
        }
        return [
            _outcome(case.ours, rivals[case], {_label(x): typical[x] for x in case.rivals}, rates)
            for case in cases
        ]
