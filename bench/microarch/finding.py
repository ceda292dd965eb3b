"""Finds one field's value, by timing the engine under rows that differ in that field alone.

All candidates are timed on one sample of cases. Whichever leads there may lead by luck, so it
replaces the present value only if it wins again on other cases.
"""

from __future__ import annotations

import math
import random
import statistics
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cachegemm.lab._load import Watch
from cachegemm.lab._timing import TOO_NOISY, Comparison, Rounds, burst, compare, speedup, take_turns
from cachegemm.lab._verify import WrongResultError

from .families import Case, Family
from .probes import EVERYDAY, Probe
from .rows import Row, in_force, literal

DRAWS = 3000  # at most, in search of cases whose plans depend on the field
BATCH = 100
BURST_SECONDS = 0.002
SCREEN_CASES, SCREEN_ROUNDS = 6, 6  # the cases are for each candidate
CHECK_CASES, CHECK_ROUNDS = 16, 10
MOST_STEPS = 3  # from a value that won to a better one near it
NOTABLE = 1.03  # a case's gain or loss from this ratio on


class Trial(NamedTuple):
    """A case, and a label of its plan for each value. Values with one plan share their times."""

    case: Case
    plans: dict[float, Hashable]


class Score(NamedTuple):
    """A candidate against the present value, on the cases whose plans it changes."""

    rounds: Comparison  # of the cases' geometric mean
    cases: dict[str, float]  # each one's speedup

    @property
    def gain(self) -> float:
        return sum(map(math.log, self.cases.values()))

    @property
    def wins(self) -> int:
        return sum(x > NOTABLE for x in self.cases.values())

    @property
    def losses(self) -> int:
        return sum(x < 1 / NOTABLE for x in self.cases.values())

    @property
    def is_better(self) -> bool:
        """The rounds have to agree, and so do the cases: a few lucky shapes are not enough."""
        agree = self.wins >= max(3, 3 * self.losses)
        return agree and self.rounds.faster and not self.rounds.noisy

    @property
    def summary(self) -> str:
        worst, rounds = min(self.cases, key=self.cases.get), self.rounds
        return (
            f"on {len(self.cases)} new cases: {rounds.speedup:.2f} ({rounds.low:.2f} to "
            f"{rounds.high:.2f}), {self.wins} faster and {self.losses} slower, at worst "
            f"{self.cases[worst]:.2f} on {worst}"
        )


class Finding(NamedTuple):
    value: float
    verdict: str
    evidence: list[str]


@dataclass(frozen=True)
class Finder:
    field: str
    probe: Probe
    row: Row
    threads: int
    rng: random.Random

    def find(self) -> Finding:
        value, verdict, evidence = self.row[self.field], "", []
        for _ in range(1 if self.probe.values else MOST_STEPS):
            better, why = self._step(value, evidence)
            verdict = verdict or why
            if better is None:
                break
            value = better
        return Finding(value, verdict, evidence)

    def _step(self, present: float, evidence: list[str]) -> tuple[float | None, str]:
        candidates = self.probe.candidates(present)
        trials = self._sample(self.probe.families, present, candidates, SCREEN_CASES)
        if not trials:
            needs = f" (it needs {self.probe.needs})" if self.probe.needs else ""
            return None, f"kept: no plan depends on it here{needs}"
        scores = self._scores(trials, present, SCREEN_ROUNDS)
        shown = (
            f"{literal(x)}: {y.rounds.speedup:.2f} ({len(y.cases)})" for x, y in scores.items()
        )
        evidence.append(f"against {literal(present)}: {', '.join(shown)}")
        leaders = [x for x, score in scores.items() if score.rounds.faster]
        if not leaders:
            return None, _kept(scores, "no value is faster")
        # The greatest gain may come with losses elsewhere, which a shorter step avoids.
        nearest = min(leaders, key=lambda x: abs(x - present))
        finalists = sorted({max(leaders, key=lambda x: scores[x].gain), nearest})
        trials = self._sample(self.probe.families, present, finalists, CHECK_CASES)
        if self.probe.reported:
            trials += self._sample(EVERYDAY, present, finalists, CHECK_CASES // 2)
        checks = self._scores(trials, present, CHECK_ROUNDS) if trials else {}
        evidence += (f"{literal(x)} {check.summary}" for x, check in checks.items())
        if winners := [x for x, check in checks.items() if check.is_better]:
            return max(winners, key=lambda x: checks[x].gain), "changed"
        return None, _kept(checks, "no win on new cases")

    def trials(self, families: Sequence[Family], values: Sequence[float]) -> Iterator[Trial]:
        """Draw cases, and plan each under every value."""
        for _ in range(DRAWS // BATCH):
            cases = [self.rng.choice(families).draw(self.rng, self.threads) for _ in range(BATCH)]
            plans = []
            for value in values:
                with in_force({**self.row, self.field: value}):
                    plans.append([x.plan() if self.probe.reported else value for x in cases])
            for case, *own in zip(cases, *plans, strict=True):
                yield Trial(case, dict(zip(values, own, strict=True)))

    def _sample(
        self, families: Sequence[Family], present: float, candidates: Sequence[float], count: int
    ) -> list[Trial]:
        """Find up to `count` cases for each candidate whose plans it changes."""
        found, lacking = [], dict.fromkeys(candidates, count)
        for trial in self.trials(families, [present, *candidates]):
            changers = [x for x in candidates if trial.plans[x] != trial.plans[present]]
            if any(lacking[x] > 0 for x in changers):
                found.append(trial)
                lacking.update({x: lacking[x] - 1 for x in changers})
            if max(lacking.values()) <= 0:
                break
        return found

    def _scores(self, trials: Sequence[Trial], present: float, rounds: int) -> dict[float, Score]:
        timers = {}
        for number, (case, plans) in enumerate(trials):
            distinct = {plan: {**self.row, self.field: value} for value, plan in plans.items()}
            check_results(case, list(distinct.values()), self.field)
            timers |= {(number, x): partial(seconds, case, row) for x, row in distinct.items()}
        watch = Watch()
        times = take_turns(timers, rounds)
        busy, scores = bool(watch.crowding()), {}
        for value in trials[0].plans:
            pairs = {
                case.name: (times[number, plans[present]], times[number, plans[value]])
                for number, (case, plans) in enumerate(trials)
                if plans[value] != plans[present]
            }
            if pairs:
                before, after = (
                    Rounds(map(statistics.geometric_mean, zip(*side, strict=True)), busy)
                    for side in zip(*pairs.values(), strict=True)
                )
                each = {name: speedup(*pair) for name, pair in pairs.items()}
                scores[value] = Score(compare(before, after), each)
        return scores


def _kept(scores: dict[float, Score], reason: str) -> str:
    return f"kept: {TOO_NOISY if any(x.rounds.noisy for x in scores.values()) else reason}"


def seconds(case: Case, row: Row) -> float:
    with in_force(row):
        first = burst(case.run, 0)  # warms the caches, which a long call does for itself
        return first if first > 10 * BURST_SECONDS else burst(case.run, BURST_SECONDS)


def check_results(case: Case, rows: Sequence[Row], field: str) -> None:
    expected = None
    for row in rows:
        with in_force(row):
            got = case.run()
            result = np.array(got, np.float64)
            got.fill(1)  # so that the next run cannot pass on what this one wrote
        expected = result if expected is None else expected
        if not np.abs(result - expected).max() <= case.tolerance * np.abs(expected).max():
            raise WrongResultError(f"{field} = {row[field]} changes the result of {case.name}")
