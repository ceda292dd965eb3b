"""Refuses, before any timing, an experiment that is ill-formed, too large or too long."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .. import get_num_threads
from .._base import _options
from . import _capacity
from ._report import in_bytes
from ._timing import LEAST_ROUNDS

MEMORY_SHARE = 0.7
LONGEST_MINUTES = 30
CORE_FLOPS = 40e9  # a modest core, for estimates that must not time anything
GPU_FLOPS = 2e12
LARGEST = 1 << 31
LONGEST_LIST = 1000


def count(value: Any, argument: str, least: int = 1) -> int:
    number = _options.whole_number(value, argument)
    if not least <= number <= LARGEST:
        raise ValueError(f"{argument} must be from {least} to {LARGEST}, not {number}")
    return number


def counts(values: Any, argument: str, least: int = 1) -> list[int]:
    """Return a list's distinct numbers, in their order."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"{argument} must be a list of integers, not {values!r}")
    numbers = [
        count(x, argument, least) for _, x in zip(range(LONGEST_LIST + 1), values, strict=False)
    ]
    if not 1 <= len(numbers) <= LONGEST_LIST:
        raise ValueError(f"{argument} must list from 1 to {LONGEST_LIST} values")
    return list(dict.fromkeys(numbers))


def fits(what: str, nbytes: float, memory: int | None = None, place: str = "this machine") -> None:
    total = memory or _capacity.memory()
    if nbytes > MEMORY_SHARE * total:
        raise ValueError(
            f"{what} needs {in_bytes(nbytes)} of memory, and {place} has {in_bytes(total)}; "
            "choose a smaller size"
        )


def cpu_flops() -> float:
    return CORE_FLOPS * get_num_threads()


def ends(what: str, round_seconds: float) -> None:
    """Refuse an experiment with such rounds, if the checks and the fewest rounds take too long."""
    minutes = round_seconds * (LEAST_ROUNDS + 1) / 60
    if minutes > LONGEST_MINUTES:
        span = f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:,.0f} hours"
        raise ValueError(
            f"{what} would run for about {span}, and the limit is {LONGEST_MINUTES} minutes; "
            "choose a smaller size"
        )
