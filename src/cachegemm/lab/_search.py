"""The search: changes one setting at a time, and keeps only what wins a fresh paired rerun."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from .._machine._profile import Tuning
from . import _load, _steps, _timing
from ._spaces import Space, Trial
from ._timing import Call, Comparison
from ._verify import WrongResultError

SCREENING_ROUNDS, SCREENING_TRIALS = 2, 4
RERUN_ROUNDS = 11
ROUT, ROUT_ROUNDS = 1.3, 3  # a lead this large in each of so many rounds needs no more of them
CRIPPLED = 1.5  # times slower than the defaults
LEAST_SEARCH_SHARE = 0.5  # of the time; the rest may be kept for the last rerun


@dataclass(frozen=True)
class TuneRecord:
    dtype: str
    stage: str  # "profile", a setting's name, or "result"
    candidate: str
    against: str
    verdict: str
    kept: bool  # the search went on from it
    speedup: float | None = None  # over the trials whose plans differ
    spread: float | None = None
    stored: bool = False  # it is part of what the search changes in the profile


class Duel(NamedTuple):
    overall: Comparison  # of the geometric mean over the trials
    spread: float
    harms: bool  # whether any one trial is slower beyond the noise

    @property
    def faster(self) -> bool:
        return self.overall.faster and not self.overall.noisy

    @property
    def won(self) -> bool:
        return self.faster and not self.harms

    @property
    def verdict(self) -> str:
        if self.overall.high == math.inf:  # too few rounds to judge
            return "screened out"
        mixed = self.faster and self.harms
        return self.overall.verdict + (", but slower on a shape" if mixed else "")


class OutOfTimeError(Exception):
    pass


def describe(settings: Tuning) -> str:
    return ",".join(f"{key}={value}" for key, value in settings.items()) or "defaults"


def _judge(base: list[list[float]], other: list[list[float]]) -> tuple[Duel, bool]:
    """Judge the rounds so far, each a list of the trials' times. Say too whether it is a rout."""
    means = [[statistics.geometric_mean(times) for times in side] for side in (base, other)]
    ratios = [x / y for x, y in zip(*means, strict=True)]
    trials = list(zip(zip(*base, strict=True), zip(*other, strict=True), strict=True))
    routed = len(ratios) >= ROUT_ROUNDS and (min(ratios) > ROUT or max(ratios) < 1 / ROUT)
    overall = _timing.compare(*means)
    if routed:
        overall = overall._replace(low=min(ratios), high=max(ratios), noisy=False)
    harms = any(_timing.compare(x, y).slower for x, y in trials)
    return Duel(overall, _timing.spread(ratios), harms), routed


def _cheaper(trials: list[Trial]) -> list[Trial]:
    """Leave the large trials of mode "fast" to the last rerun, unless there are no others."""
    return [x for x in trials if x.mode == "standard"] or trials[:1]


class Search:
    """The search for one type's settings. It stops at `deadline`, on the clock of `monotonic`."""

    def __init__(self, space: Space, deadline: float, tick: Callable[[str], None]) -> None:
        self.space, self.deadline, self.tick = space, deadline, tick
        self.records: list[TuneRecord] = []
        self._calls: dict[tuple[str, Trial], Call] = {}
        self._seconds: dict[Trial, float] = {}  # the least seen
        self._gauged = {describe({}): 1.0}
        self._watch = _load.Watch()  # a brief duel is over before its own watch can tell

    def time(self, settings: Tuning, trial: Trial) -> float:
        """Time one trial. The first time, its result is checked: WrongResultError if it fails."""
        if time.monotonic() > self.deadline:
            raise OutOfTimeError
        key = (describe(settings), trial)
        self.tick(f"{self.space.dtype}: {key[0]}")
        with self.space.applied(settings):
            if key not in self._calls:
                step = self.space.step(settings, trial)
                self._calls[key] = _steps.checked(step, self.space.product(trial))
            elif self._seconds[trial] < _timing.BURST_SECONDS:  # short, so cold caches would show
                self._calls[key]()
            seconds = _timing.burst(self._calls[key], _timing.BURST_SECONDS / 2)
        self._seconds[trial] = min(seconds, self._seconds.get(trial, math.inf))
        return seconds

    def differing(self, base: Tuning, other: Tuning) -> list[Trial]:
        """Return the trials that the two would compute differently."""
        plans = zip(self.space.trials, self.space.plans(base), self.space.plans(other), strict=True)
        return [trial for trial, x, y in plans if x != y]

    def affected(self, base: Tuning, other: Tuning) -> list[Trial]:
        """Return as many of the differing trials as the slower of the two can afford."""
        trials = self.differing(base, other)
        slowness = max(map(self._slowness, (base, other))) if trials else 1
        if slowness < CRIPPLED:
            return trials
        # Bad blocks can be a hundred times slower. Small trials show that, and spare the budget.
        limit = max(max(x.work for x in trials) / slowness**2, min(x.work for x in trials))
        return [x for x in trials if x.work <= limit]

    def _slowness(self, settings: Tuning) -> float:
        """Return roughly how many times slower than the defaults these settings are."""
        if describe(settings) not in self._gauged:
            own, defaults = (
                min(self.time(x, self.space.gauge) for _ in range(2)) for x in (settings, {})
            )
            self._gauged[describe(settings)] = own / defaults
        return self._gauged[describe(settings)]

    def duel(
        self, base: Tuning, other: Tuning, trials: list[Trial], rounds: int, *, last: bool = False
    ) -> Duel:
        """Compare in alternating rounds. A rout ends them early, but not the `last` rerun's: it
        takes them all to see harm to a single trial."""
        sides: tuple[list[list[float]], ...] = ([], [])
        watch = _load.Watch()
        for done in range(rounds):
            turns = [(base, sides[0]), (other, sides[1])][:: -1 if done % 2 else 1]
            try:
                pairs = [[self.time(settings, trial) for settings, _ in turns] for trial in trials]
            except OutOfTimeError:
                if done < _timing.LEAST_ROUNDS:
                    raise
                break
            for (_, side), times in zip(turns, zip(*pairs, strict=True), strict=True):
                side.append(list(times))
            if done and not last and _judge(*sides)[1]:
                break
        duel = _judge(*sides)[0]
        # What suits a busy machine need not suit an idle one.
        if watch.crowding() or self._watch.crowding():
            return duel._replace(overall=duel.overall._replace(noisy=True))
        return duel

    def rerun(self, base: Tuning, other: Tuning, *, last: bool = False) -> Duel | None:
        """Compare afresh on every trial that differs. None if there is none."""
        trials = self.differing(base, other) if last else self.affected(base, other)
        return self.duel(base, other, trials, RERUN_ROUNDS, last=last) if trials else None

    def _rerun_seconds(self, base: Tuning, other: Tuning) -> float:
        pace = min((seconds / x.work for x, seconds in self._seconds.items()), default=0)
        seconds = (self._seconds.get(x, pace * x.work) for x in self.differing(base, other))
        return 2 * RERUN_ROUNDS * sum(x + _timing.BURST_SECONDS for x in seconds)

    def record(self, stage: str, base: Tuning, other: Tuning, duel: Duel | str, kept: bool) -> None:
        changed = f"{stage}={other.get(stage, 'default')}"
        candidate = changed if stage in self.space.keys else describe(other)
        row = (self.space.dtype, stage, candidate, describe(base))
        if isinstance(duel, str):
            self.records.append(TuneRecord(*row, duel, kept))
        else:
            self.records.append(
                TuneRecord(*row, duel.verdict, kept, duel.overall.speedup, duel.spread)
            )

    def screen(self, key: str, settings: Tuning) -> tuple[Tuning, Duel] | None:
        """Return the most promising change of one setting, judged on few rounds of few trials."""
        rest = {name: value for name, value in settings.items() if name != key}
        candidates = [rest, *({**rest, key: value} for value in self.space.values(key, settings))]
        seen, scored = [self.space.plans(settings)], []
        for candidate in candidates:
            if (plans := self.space.plans(candidate)) in seen:
                continue
            seen.append(plans)
            try:
                few = _cheaper(self.affected(settings, candidate))[-SCREENING_TRIALS:]
                duel = self.duel(settings, candidate, few, SCREENING_ROUNDS)
            except WrongResultError:
                self.record(key, settings, candidate, "wrong result", kept=False)
                continue
            scored.append((candidate, duel))
            if duel.overall.speedup > ROUT:  # the present value is so bad that timing it is dear
                break
        return max(scored, key=lambda x: x[1].overall.speedup, default=None)

    def improve(self, key: str, settings: Tuning) -> Tuning:
        if (screened := self.screen(key, settings)) is None:
            return settings
        candidate, duel = screened
        try:
            if duel.overall.speedup > 1 + _timing.NOISE_FLOOR:
                trials = _cheaper(self.affected(settings, candidate))
                duel = self.duel(settings, candidate, trials, RERUN_ROUNDS)
        except WrongResultError:
            self.record(key, settings, candidate, "wrong result", kept=False)
            return settings
        self.record(key, settings, candidate, duel, duel.won)
        return candidate if duel.won else settings

    def climb(self, start: Tuning, best: Tuning) -> list[Tuning]:
        """Go round the settings until none improves, and return the path from `start` upward.

        Time is left to compare the path's end with `best`.
        """
        path, keys, idle, turn = [start], self.space.keys, 0, 0
        begun, end = time.monotonic(), self.deadline
        try:
            while idle < len(keys):
                least = begun + LEAST_SEARCH_SHARE * (end - begun)
                self.deadline = max(end - self._rerun_seconds(best, path[-1]), least)
                better = self.improve(keys[turn % len(keys)], path[-1])
                idle, turn = idle + 1, turn + 1
                if better != path[-1]:
                    path, idle = [*path, better], 0
        except OutOfTimeError:
            pass
        self.deadline = end
        return path

    def _confirm(self, best: Tuning, path: list[Tuning]) -> Tuning:
        """Return the last settings on the path that beat `best` afresh, or else `best`."""
        for found in reversed(path):
            try:
                if self._slowness(found) >= CRIPPLED:
                    self.record("result", best, found, "far slower than the defaults", kept=False)
                    break
                duel = self.rerun(best, found, last=True)
            except WrongResultError:
                self.record("result", best, found, "wrong result", kept=False)
                continue
            except OutOfTimeError:
                self.record("result", best, found, "out of time", kept=False)
                break
            if duel is None:
                self.record("result", best, found, "the same plans", kept=False)
                break
            self.record("result", best, found, duel, duel.won)
            if duel.won:
                return found
            if not duel.faster:  # then neither are the settings before these
                break
        return best

    def run(self, old: Tuning, start: Tuning) -> Tuning:
        """Return the settings to store: `old`, unless the defaults or the search beat it."""
        try:
            duel = self.rerun(old, {})
        except OutOfTimeError:
            self.record("profile", old, {}, "out of time", kept=False)
            return old
        best = {} if duel and duel.faster else old
        if duel:
            self.record("profile", old, {}, duel, duel.faster)
        chosen = self._confirm(best, self.climb(start, best))
        if chosen != old:
            parts = {describe(chosen), *(describe({key: x}) for key, x in chosen.items())}
            self.records = [
                replace(x, stored=x.kept and x.candidate in parts) for x in self.records
            ]
        return chosen
