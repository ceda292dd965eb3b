"""Times things in turns, and tells a difference from noise."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

from . import _load
from ._burst import wall_burst
from ._report import Progress

Call: TypeAlias = Callable[[], object]
Timer: TypeAlias = Callable[[], float]  # takes one measurement, and returns its seconds
Key = TypeVar("Key", bound=Hashable)

BURST_SECONDS = 0.01  # a short call is repeated for this long
LEAST_ROUNDS = 6  # the fewest in which a sign test can reach CONFIDENCE
MOST_ROUNDS = 15
MOST_QUEUED = 20  # calls that may wait in a device's queue, far from where a driver would block
BUDGET_SECONDS = 15.0  # rounds beyond the least stop after this long
CONFIDENCE = 0.95
NOISE_FLOOR = 0.02  # where data happens to lie moves a time this much, the same in every round
DISAGREEMENT = 1.3  # the most by which the rounds' upper quartile may exceed their lower one
NO_DIFFERENCE, TOO_NOISY = "no difference", "too noisy to tell"


class Rounds(list[float]):
    """A figure for each round, and whether other programs were in the way."""

    def __init__(self, values: Iterable[float] = (), busy: bool = False) -> None:
        super().__init__(values)
        self.busy = busy

    def each(self, function: Callable[[float], float]) -> Rounds:
        return Rounds(map(function, self), self.busy)


@dataclass(frozen=True)
class DeviceCall:
    """A call that queues work on a device. A short one takes longer to queue than to run."""

    once: Call  # queues it, and waits
    device_seconds: Callable[[int], float]  # the time of so many, with the queueing left out

    def __call__(self) -> None:
        self.once()


def burst(call: Call, seconds: float) -> float:
    """Repeat the call for about `seconds`, at least once, and return the time of one."""
    if not isinstance(call, DeviceCall):
        return wall_burst(call, seconds)
    alone = wall_burst(call.once, 0)
    count = min(round(seconds / alone), MOST_QUEUED)
    return call.device_seconds(count) / count if count > 1 else alone


def sample(call: Call) -> float:
    """Return the time of a call. Unless it is long, a first call only warms the caches."""
    first = burst(call, 0)
    return first if first > 4 * BURST_SECONDS else burst(call, BURST_SECONDS)


def settle() -> None:
    """Wait for idle BLAS threads to stop spinning, which would slow whatever is timed next."""
    nap, longest = 1 / _load.TICKS, 0.4  # in less than a tick, a process's time may not move
    for _ in range(round(longest / nap)):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 4:
            return


def take_turns(
    timers: Mapping[Key, Timer],
    rounds: int,
    remaining: Callable[[dict[Key, Rounds]], Collection[Key]] | None = None,
) -> dict[Key, Rounds]:
    """Run each timer once a round, forwards and backwards by turns, and return its times.

    A change in the machine's speed then hits all alike, and so does any gain from going second.
    After each round, `remaining` gets the times of those that took part in it, and names those
    that go on. One that drops out has fewer times.
    """
    times = {key: Rounds() for key in timers}
    keys = list(timers)
    for done in range(rounds):
        for key in reversed(keys) if done % 2 else keys:
            times[key].append(timers[key]())
        if remaining:
            chosen = remaining({key: times[key] for key in keys})
            if not (keys := [key for key in keys if key in chosen]):
                break
    return times


def interleave(
    calls: Mapping[tuple[str, Key], Call], progress: Progress, seconds: float | None = None
) -> dict[tuple[str, Key], Rounds]:
    """Time an experiment's calls in turns. A key is a kernel's name and a variant."""
    budget = BUDGET_SECONDS if seconds is None else seconds
    watch, start, previous, turns = _load.Watch(), time.perf_counter(), "numpy", 0

    def turn(key: tuple[str, Key]) -> float:
        nonlocal previous, turns
        if previous == "numpy" != key[0]:
            settle()
        previous, turns, taken = key[0], turns + 1, sample(calls[key])
        rounds = turns / len(calls)
        by_clock = min((time.perf_counter() - start) / budget, rounds / LEAST_ROUNDS, 1)
        progress(f"round {math.ceil(rounds)}", max(rounds / MOST_ROUNDS, by_clock))
        return taken

    def remaining(times: dict[tuple[str, Key], Rounds]) -> Collection[tuple[str, Key]]:
        enough = turns >= LEAST_ROUNDS * len(calls) and time.perf_counter() - start > budget
        return () if enough else times

    times = take_turns({key: partial(turn, key) for key in calls}, MOST_ROUNDS, remaining)
    busy = bool(watch.crowding())
    for key, rounds_timed in times.items():
        rounds_timed.busy = busy and not isinstance(calls[key], DeviceCall)
    return times


def spread(values: Sequence[float]) -> float:
    """Return half the interquartile range, as a share of the median."""
    low, middle, high = statistics.quantiles(values, method="inclusive")
    return (high - low) / 2 / middle


def ratios(base: Sequence[float], other: Sequence[float]) -> list[float]:
    """Return how many times as fast as `base` the `other` was, in each round."""
    return [x / y for x, y in zip(base, other, strict=True)]


def speedup(base: Sequence[float], other: Sequence[float]) -> float:
    """Return the median of those ratios."""
    return statistics.median(ratios(base, other))


def gflops(operations: float, times: Sequence[float]) -> float:
    return operations / statistics.median(times) / 1e9


class Comparison(NamedTuple):
    """The median of paired ratios of speed, and its confidence interval."""

    speedup: float
    low: float
    high: float
    noisy: bool = False  # the rounds disagree, or the machine was busy

    @property
    def faster(self) -> bool:
        return self.low > 1 and self.speedup > 1 + NOISE_FLOOR

    @property
    def slower(self) -> bool:
        return self.high < 1 and self.speedup < 1 / (1 + NOISE_FLOOR)

    @property
    def verdict(self) -> str:
        if self.noisy:
            return TOO_NOISY
        if self.faster:
            return f"{_factor(self.speedup)} faster"
        return f"{_factor(1 / self.speedup)} slower" if self.slower else NO_DIFFERENCE


def _factor(ratio: float) -> str:
    return f"{ratio:,.{2 if ratio < 10 else 0}f}x"


def compare(base: Sequence[float], other: Sequence[float]) -> Comparison:
    """Say how much faster `other` is than `base`, from their times in the same rounds.

    The interval is the sign test's, which assumes nothing about the noise's distribution.
    """
    paired = sorted(ratios(base, other))
    count, outside, tail = len(paired), 0, 0.0
    while (tail := tail + math.comb(count, outside) / 2**count) <= (1 - CONFIDENCE) / 2:
        outside += 1
    low, high = (paired[outside - 1], paired[-outside]) if outside else (0, math.inf)
    lower, middle, upper = statistics.quantiles(paired, method="inclusive")
    busy = any(isinstance(x, Rounds) and x.busy for x in (base, other))
    return Comparison(middle, low, high, busy or upper > DISAGREEMENT * lower)


def tally(verdicts: Sequence[str], things: str) -> str:
    """Count the verdicts, as in "faster than numpy in 3 of 5 cases and slower in 1, ..."."""
    faster, slower, level, noisy = (
        sum(x.endswith(word) for x in verdicts)
        for word in ("faster", "slower", NO_DIFFERENCE, TOO_NOISY)
    )
    if noisy == len(verdicts):
        return f"it is {TOO_NOISY} whether cachegemm or numpy is faster"
    return (
        f"cachegemm is faster than numpy in {faster} of {len(verdicts)} {things} and slower in "
        f"{slower}, with {NO_DIFFERENCE} in {level}"
    ) + (f"; in {noisy} it is {TOO_NOISY}" if noisy else "")
