"""The search: changes one setting at a time, and keeps only a gain that lasts.

A comparison takes a fraction of a second, and a machine can stay in one state for seconds. On a
virtual one, a second thread made a small product 1.3 times as fast for a while, and then as much
slower. All rounds of a brief comparison agree then, and no test on them can see that the gain will
pass. So brief comparisons only guide the search, and a long one decides what is stored.
"""

from __future__ import annotations

import math
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from .._machine._profile import Tuning
from . import _load, _steps, _timing
from ._spaces import Space, Trial
from ._timing import TOO_NOISY, Call, Comparison, Rounds
from ._verify import WrongResultError

SCREENING_ROUNDS, SCREENING_TRIALS = 2, 4
RERUN_ROUNDS = 10  # even, so that each side goes first as often
ROUT, ROUT_ROUNDS = 1.3, 3  # a lead this large in each of so many rounds needs no more of them
CRIPPLED = 1.5  # times slower than the defaults
DECISIVE = 3  # a gain too large for a passing state of the machine to explain
# A long comparison takes this share of the time, within these seconds.
LONG_SHARE, LONG_SECONDS = 0.4, (10, 60)
LEAST_SEARCH_SHARE = 0.25  # of the time; the rest may be kept for the long comparison
SEEMS = "seems "  # opens the verdict of a brief comparison

Key: TypeAlias = tuple[str, Trial]  # the settings, described, and a trial
Times: TypeAlias = dict[Key, Rounds]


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


class Match(NamedTuple):
    """Two settings, and the trials on which they are compared."""

    base: Tuning
    other: Tuning
    trials: Sequence[Trial]


class Duel(NamedTuple):
    """What came of a match."""

    overall: Comparison  # of the geometric mean over the trials
    spread: float
    harms: bool  # whether any one trial is slower beyond the noise
    best_trial: Trial  # on which the other settings gained most
    routed: bool

    def in_doubt(self) -> Duel:
        return self._replace(overall=self.overall._replace(noisy=True))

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


def _changes(base: Tuning, other: Tuning) -> dict[str, tuple[object, object]]:
    pairs = {key: (base.get(key), other.get(key)) for key in {*base, *other}}
    return {key: (x, y) for key, (x, y) in pairs.items() if x != y}


def _rounds_done(times: Times) -> int:
    return min(map(len, times.values()))


def _judge(match: Match, times: Times, *, brief: bool = True) -> Duel:
    base, other = ([times[describe(x), trial] for trial in match.trials] for x in match[:2])
    means = [list(map(statistics.geometric_mean, zip(*x, strict=True))) for x in (base, other)]
    ratios, overall = _timing.ratios(*means), _timing.compare(*means)
    routed = brief and len(ratios) >= ROUT_ROUNDS and (min(ratios) > ROUT or max(ratios) < 1 / ROUT)
    if routed:
        overall = overall._replace(low=min(ratios), high=max(ratios), noisy=False)
    each = dict(zip(match.trials, map(_timing.compare, base, other), strict=True))
    best_trial = max(each, key=lambda trial: each[trial].speedup)
    harms = any(x.slower for x in each.values())
    return Duel(overall, _timing.spread(ratios), harms, best_trial, routed)


def _pooled(rounds: Rounds) -> Rounds:
    """Cut many rounds into a few stretches of time, and return the median of each.

    The sign test takes its samples to be independent, which neighbouring rounds are not.
    """
    count = min(len(rounds), RERUN_ROUNDS)
    ends = (len(rounds) * x // count for x in range(count + 1))
    return Rounds(statistics.median(rounds[start:end]) for start, end in pairwise(ends))


def _cheaper(trials: list[Trial]) -> list[Trial]:
    """Leave the large trials of mode "fast" to the last rerun, unless there are no others."""
    return [x for x in trials if x.mode == "standard"] or trials[:1]


class Search:
    """The search for one type's settings. It stops at `deadline`, on the clock of `monotonic`."""

    def __init__(self, space: Space, deadline: float, tick: Callable[[str], None]) -> None:
        self.space, self.deadline, self.tick = space, deadline, tick
        self.records: list[TuneRecord] = []
        shortest, longest = LONG_SECONDS
        self._long = min(max(LONG_SHARE * (deadline - time.monotonic()), shortest), longest)
        # Each verdict of faster or slower, by its record's index, as a match that `other` won.
        self._claims: dict[int, Match] = {}
        self._undecided: set[str] = set()  # the settings on which comparisons have disagreed
        self._calls: dict[Key, Call] = {}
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

    def _take_turns(
        self, matches: list[Match], rounds: int, enough: Callable[[Times], bool]
    ) -> Times:
        timers = {
            (describe(settings), trial): partial(self.time, settings, trial)
            for base, other, trials in matches
            for trial in trials
            for settings in (base, other)
        }
        return _timing.take_turns(timers, rounds, lambda times: () if enough(times) else times)

    def _unless_busy(self, duel: Duel, watch: _load.Watch) -> Duel:
        """What suits a busy machine need not suit an idle one."""
        return duel.in_doubt() if watch.crowding() or self._watch.crowding() else duel

    def duel(self, match: Match, rounds: int = RERUN_ROUNDS) -> Duel:
        """Compare briefly. A rout ends the rounds early."""

        def routed(times: Times) -> bool:
            return _rounds_done(times) >= ROUT_ROUNDS and _judge(match, times).routed

        watch = _load.Watch()
        return self._unless_busy(_judge(match, self._take_turns([match], rounds, routed)), watch)

    def long_duels(self, matches: list[Match]) -> list[Duel]:
        """Compare for long enough to see the machine in more than one state."""
        watch, start = _load.Watch(), time.monotonic()
        if start + self._long > self.deadline:
            raise OutOfTimeError

        def enough(times: Times) -> bool:
            now, done = time.monotonic(), _rounds_done(times)
            last = now + 2 * (now - start) / done > self.deadline  # another might not end in time
            least = _timing.LEAST_ROUNDS if last else RERUN_ROUNDS
            return done >= least and (last or now - start >= self._long)

        times = self._take_turns(matches, sys.maxsize, enough)
        pooled = {key: _pooled(rounds) for key, rounds in times.items()}
        return [self._unless_busy(_judge(x, pooled, brief=False), watch) for x in matches]

    def _rerun_seconds(self, base: Tuning, other: Tuning) -> float:
        pace = min((seconds / x.work for x, seconds in self._seconds.items()), default=0)
        seconds = (self._seconds.get(x, pace * x.work) for x in self.differing(base, other))
        return 2 * RERUN_ROUNDS * sum(x + _timing.BURST_SECONDS for x in seconds)

    def note(self, stage: str, base: Tuning, other: Tuning, verdict: str) -> None:
        changed = f"{stage}={other.get(stage, 'default')}"
        candidate = changed if stage in self.space.keys else describe(other)
        self.records.append(
            TuneRecord(self.space.dtype, stage, candidate, describe(base), verdict, kept=False)
        )

    def record(self, stage: str, match: Match, duel: Duel, kept: bool, *, sure: bool) -> None:
        """Add a row. If an earlier one found the opposite, both say that they cannot tell."""
        base, other, row = *match[:2], len(self.records)
        differ = (duel.overall.faster or duel.overall.slower) and not duel.overall.noisy
        self.note(stage, base, other, SEEMS * (differ and not sure) + duel.verdict)
        self.records[row] = replace(
            self.records[row], kept=kept, speedup=duel.overall.speedup, spread=duel.spread
        )
        if not differ:
            return
        loser, winner = (base, other) if duel.faster else (other, base)
        self._claims[row] = Match(loser, winner, [duel.best_trial])
        if any(_changes(*x[:2]) == _changes(winner, loser) for x in self._claims.values()):
            self._doubt(row)

    def _doubt(self, row: int) -> None:
        """Withdraw this verdict and all others on the same values, and leave those settings be."""
        loser, winner, _ = self._claims[row]
        self._undecided |= _changes(loser, winner).keys()
        for index, claim in self._claims.items():
            if _changes(*claim[:2]) in (_changes(loser, winner), _changes(winner, loser)):
                self.records[index] = replace(self.records[index], verdict=TOO_NOISY, kept=False)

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
                duel = self.duel(Match(settings, candidate, few), SCREENING_ROUNDS)
            except WrongResultError:
                self.note(key, settings, candidate, "wrong result")
                continue
            scored.append((candidate, duel))
            if duel.overall.speedup > ROUT:  # the present value is so bad that timing it is dear
                break
        return max(scored, key=lambda x: x[1].overall.speedup, default=None)

    def improve(self, key: str, settings: Tuning) -> Tuning:
        if key in self._undecided or (screened := self.screen(key, settings)) is None:
            return settings
        candidate, duel = screened
        match = Match(settings, candidate, _cheaper(self.affected(settings, candidate)))
        try:
            if duel.overall.speedup > 1 + _timing.NOISE_FLOOR:  # the best of several is flattered
                duel = self.duel(match)
        except WrongResultError:
            self.note(key, settings, candidate, "wrong result")
            return settings
        self.record(key, match, duel, duel.won, sure=duel.overall.speedup > DECISIVE)
        return candidate if duel.won else settings

    def climb(self, start: Tuning, best: Tuning) -> list[Tuning]:
        """Go round the settings until none improves, and return the path from `start` upward.

        Time is left to compare the path's end with `best`.
        """
        path, keys, idle, turn = [start], self.space.keys, 0, 0
        begun, end = time.monotonic(), self.deadline
        least = begun + LEAST_SEARCH_SHARE * (end - begun)
        try:
            while idle < len(keys):
                rerun = min(self._rerun_seconds(best, path[-1]), (end - begun) / 2)
                self.deadline = max(end - max(rerun, self._long + 1), least)
                better = self.improve(keys[turn % len(keys)], path[-1])
                idle, turn = idle + 1, turn + 1
                if better != path[-1]:
                    path, idle = [*path, better], 0
        except OutOfTimeError:
            pass
        self.deadline = end
        return path

    def _steps_to(self, best: Tuning, found: Tuning) -> list[int]:
        """Return the rows of the steps that gave `found` the values in which it differs."""
        changed = _changes(best, found)
        steps = {
            key: row
            for row, claim in self._claims.items()
            if self.records[row].kept
            and (key := self.records[row].stage) in changed
            and claim.other.get(key) == found.get(key)
        }
        return list(steps.values())

    def _try(self, best: Tuning, found: Tuning) -> Duel | None:
        """Compare at length, on every trial that differs. None if there is none.

        Each step is timed again in the same rounds, on the trial where it gained most. Otherwise
        a passing gain could be stored along with a lasting one.
        """
        if not (trials := self.differing(best, found)):
            self.note("result", best, found, "the same plans")
            return None
        match, rows = Match(best, found, trials), self._steps_to(best, found)
        duel, *steps = self.long_duels([match, *(self._claims[row] for row in rows)])
        for row, step in zip(rows, steps, strict=True):
            if step.faster:
                verdict = self.records[row].verdict.removeprefix(SEEMS)
                self.records[row] = replace(self.records[row], verdict=verdict)
            else:
                self._doubt(row)
                duel = duel.in_doubt()
        self.record("result", match, duel, duel.won, sure=True)
        return duel

    def _confirm(self, best: Tuning, path: list[Tuning]) -> Tuning:
        """Return the last settings on the path that beat `best` afresh, or else `best`."""
        while path:
            undecided = set(self._undecided)
            found = {key: x for key, x in path[-1].items() if key not in undecided}
            found |= {key: x for key, x in best.items() if key in undecided}
            try:
                if self._slowness(found) >= CRIPPLED:
                    self.note("result", best, found, "far slower than the defaults")
                    break
                duel = self._try(best, found)
            except WrongResultError:
                self.note("result", best, found, "wrong result")
                path.pop()
                continue
            except OutOfTimeError:
                self.note("result", best, found, "out of time")
                break
            if self._undecided != undecided:  # try again without those settings
                continue
            if duel and duel.won:
                return found
            if not (duel and duel.faster):  # then neither are the settings before these
                break
            path.pop()
        return best

    def _defaults_beat(self, old: Tuning) -> bool:
        if not (trials := self.affected(old, {})):
            return False
        duel = self.duel(match := Match(old, {}, trials))
        sure = duel.overall.speedup > DECISIVE
        if duel.faster and not sure:
            sure, (duel,) = True, self.long_duels([match])
            duel = duel if duel.faster else duel.in_doubt()
        self.record("profile", match, duel, duel.faster, sure=sure)
        return duel.faster

    def run(self, old: Tuning, start: Tuning) -> Tuning:
        """Return the settings to store: `old`, unless the defaults or the search beat it."""
        try:
            best = {} if self._defaults_beat(old) else old
        except OutOfTimeError:
            self.note("profile", old, {}, "out of time")
            return old
        chosen = self._confirm(best, self.climb(start, best))
        if best != old and not self.records[0].kept:  # a later comparison found the opposite
            chosen = old
        if chosen != old:
            parts = {describe(chosen), *(describe({key: x}) for key, x in chosen.items())}
            self.records = [
                replace(x, stored=x.kept and x.candidate in parts) for x in self.records
            ]
        return chosen
