"""The tuner: changes one setting at a time, and keeps only what wins a fresh paired rerun."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from .. import _cpu, _files, _operands, _options, _profile
from .._profile import Tuning
from . import _steps, _timing
from ._gpu import open_gpu
from ._report import Progress, Report, machine_name, silent
from ._spaces import CpuSpace, GpuSpace, Space, Trial
from ._timing import Call, Comparison
from ._verify import WrongResultError

TYPES = ("float32", "float64", "complex64", "complex128")
LONGEST_BUDGET = 86_400
SCREENING_ROUNDS, RERUN_ROUNDS = 2, 11
SEARCH_SHARE = 0.8  # of a type's time; the rest is for the last rerun
ROUT = 1.3  # a lead this large in each of ROUT_ROUNDS rounds needs no more of them
ROUT_ROUNDS = 3
SCREENING_TRIALS = 4


@dataclass(frozen=True)
class TuneRecord:
    dtype: str
    stage: str  # "profile", a setting's name, or "result"
    candidate: str
    against: str
    speedup: float | None
    spread: float | None
    verdict: str
    kept: bool


class Duel(NamedTuple):
    overall: Comparison  # of the geometric mean over the trials
    spread: float
    harms: bool  # whether any one trial is slower beyond the noise

    @property
    def won(self) -> bool:
        return self.overall.faster and not self.harms

    @property
    def verdict(self) -> str:
        return self.overall.verdict + (
            ", but slower on a shape" if self.overall.faster and self.harms else ""
        )


class OutOfTimeError(Exception):
    pass


def describe(settings: Tuning) -> str:
    return ",".join(f"{key}={value}" for key, value in settings.items()) or "defaults"


class Search:
    """The search for one type's settings. It stops at `deadline`, on the clock of `monotonic`."""

    def __init__(self, space: Space, deadline: float, tick: Callable[[str], None]) -> None:
        self.space, self.deadline, self.tick = space, deadline, tick
        self.records: list[TuneRecord] = []
        self._calls: dict[tuple[str, Trial], Call] = {}
        self._seconds: dict[Trial, float] = {}  # the least seen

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
            elif self._is_short(trial):
                self._calls[key]()
            seconds = _timing.burst(self._calls[key], _timing.BURST_SECONDS / 2)
        self._seconds[trial] = min(seconds, self._seconds.get(trial, math.inf))
        return seconds

    def _is_short(self, trial: Trial) -> bool:
        """Say whether a trial is so short that it needs a call to warm the caches first."""
        return self._seconds.get(trial, 0) < _timing.BURST_SECONDS / 2

    def affected(self, base: Tuning, other: Tuning) -> list[Trial]:
        """Return the trials that the two would compute differently."""
        plans = zip(self.space.trials, self.space.plans(base), self.space.plans(other), strict=True)
        return [trial for trial, x, y in plans if x != y]

    def duel(self, base: Tuning, other: Tuning, trials: list[Trial], rounds: int) -> Duel:
        times: list[list[list[float]]] = [[[] for _ in trials] for _ in range(2)]
        ratios: list[float] = []
        for done in range(rounds):
            for index, trial in enumerate(trials):
                for side in (0, 1)[:: -1 if done % 2 else 1]:
                    times[side][index].append(self.time((base, other)[side], trial))
            ratios.append(
                statistics.geometric_mean(x[-1] / y[-1] for x, y in zip(*times, strict=True))
            )
            everywhere = all(min(x) >= min(y) for x, y in zip(*times, strict=True))
            routed = (min(ratios) > ROUT and everywhere) or max(ratios) < 1 / ROUT
            if routed and len(ratios) >= ROUT_ROUNDS:
                overall = Comparison(statistics.median(ratios), min(ratios), max(ratios))
                break
        else:
            overall = _timing.compare(ratios, [1.0] * rounds)
        harms = any(_timing.compare(x, y).slower for x, y in zip(*times, strict=True))
        return Duel(overall, _timing.spread(ratios), harms)

    def rerun(self, base: Tuning, other: Tuning) -> Duel | None:
        """Compare afresh on every trial that differs. None if there is none."""
        trials = self.affected(base, other)
        return self.duel(base, other, trials, RERUN_ROUNDS) if trials else None

    def record(
        self, stage: str, base: Tuning, other: Tuning, outcome: Duel | str, kept: bool
    ) -> None:
        figures = (
            (None, None, outcome)
            if isinstance(outcome, str)
            else (outcome.overall.speedup, outcome.spread, outcome.verdict)
        )
        self.records.append(
            TuneRecord(self.space.dtype, stage, describe(other), describe(base), *figures, kept)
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
            trials = self.affected(settings, candidate)
            trials = [x for x in trials if x.mode == "standard"][-SCREENING_TRIALS:] or trials[:1]
            try:
                scored.append((candidate, self.duel(settings, candidate, trials, SCREENING_ROUNDS)))
            except WrongResultError:
                self.record(key, settings, candidate, "wrong result", kept=False)
        return max(scored, key=lambda x: x[1].overall.speedup, default=None)

    def improve(self, key: str, settings: Tuning) -> Tuning:
        if (screened := self.screen(key, settings)) is None:
            return settings
        candidate, duel = screened
        try:
            if duel.overall.speedup > 1 + _timing.NOISE_FLOOR:
                duel = self.rerun(settings, candidate) or duel
        except WrongResultError:
            self.record(key, settings, candidate, "wrong result", kept=False)
            return settings
        self.record(key, settings, candidate, duel, duel.won)
        return candidate if duel.won else settings

    def climb(self, settings: Tuning) -> Tuning:
        """Go round the settings until none improves or the time is up."""
        keys, idle, turn = self.space.keys, 0, 0
        try:
            while idle < len(keys):
                better = self.improve(keys[turn % len(keys)], settings)
                idle = 0 if better != settings else idle + 1
                settings, turn = better, turn + 1
        except OutOfTimeError:
            pass
        return settings

    def run(self, old: Tuning, start: Tuning) -> Tuning:
        """Return the settings to store: `old`, unless the defaults or the search beat it."""
        best, end, begun = old, self.deadline, time.monotonic()
        found: Tuning = best
        try:
            if duel := self.rerun(old, {}):
                self.record("profile", old, {}, duel, duel.overall.faster)
                found = best = {} if duel.overall.faster else old
            self.deadline = begun + SEARCH_SHARE * (end - begun)
            found, self.deadline = self.climb(start), end
            if duel := self.rerun(best, found):
                self.record("result", best, found, duel, duel.won)
                return found if duel.won else best
            self.record("result", best, found, "the same plans", kept=True)
        except OutOfTimeError:
            self.record("result", best, found, "out of time", kept=found == best)
        return best


def _profile_file() -> Path:
    """Return where the profile goes, once it is known that it can be written there."""
    file = _profile.path()
    if file is None:
        raise ValueError(f"{_profile.VARIABLE} is none, so there is no profile; unset it")
    file.parent.mkdir(parents=True, exist_ok=True)
    _files.check_writable(file)
    return file


def _reload() -> None:
    threads = _cpu.get_num_threads()  # which the caller may have set
    _cpu.reload()
    _cpu.set_num_threads(threads)


def tune(
    budget: float = 55,
    *,
    dtypes: Iterable[Any] = ("float32", "float64"),
    start: Tuning | None = None,
    backend: str | None = None,
    device: Any = None,
    progress: Progress = silent,
) -> Report[TuneRecord]:
    """Search for `budget` seconds at most, and store what beats the present settings.

    The search starts from the model's values, with those of `start` in their place. The profile
    is written once, at the end, so an interrupt leaves the old one.
    """
    if not isinstance(budget, Real) or not 0 < float(budget) <= LONGEST_BUDGET:
        raise ValueError(
            f"budget must be above 0 and at most {LONGEST_BUDGET} seconds, not {budget!r}"
        )
    begun = time.monotonic()
    names = [_options.choice(_operands.as_dtype(x).name, TYPES, "dtype") for x in dtypes]
    gpu, start = open_gpu(backend, device), dict(start or {})
    spaces = [GpuSpace(x, gpu) if gpu else CpuSpace(x) for x in dict.fromkeys(names)]
    for space in spaces:
        space.check(start)
    file, records, outcomes = _profile_file(), [], []
    _cpu.isa()  # loads the profile, and warns of one that cannot be used
    profile = _profile.current()

    def tick(stage: str) -> None:
        progress(stage, min((time.monotonic() - begun) / budget, 1))

    for done, space in enumerate(spaces):
        now = time.monotonic()
        search = Search(space, now + (begun + budget - now) / (len(spaces) - done), tick)
        old = space.stored(profile)
        best = search.run(old, start)
        profile, records = space.store(profile, best), records + search.records
        gain = next(
            (f" ({x.verdict})" for x in reversed(search.records) if x.kept and x.speedup), ""
        )
        change = f"keeps {describe(old)}" if best == old else f"now has {describe(best)}{gain}"
        outcomes.append(f"{space.dtype} {change}")
    _profile.write(profile, file)
    _reload()
    settings = {"budget": budget, "start": start, "profile": str(file)}
    finding = f"After {time.monotonic() - begun:.0f} s, {'; '.join(outcomes)}."
    return Report("tune", machine_name(gpu and gpu.name), settings, records, finding)
