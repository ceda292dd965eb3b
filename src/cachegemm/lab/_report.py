"""What an experiment returns, and how it tells of its progress."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from .. import get_num_threads
from .._machine import _caches

Record = TypeVar("Record")
Progress: TypeAlias = Callable[[str, float], None]  # the stage, and the share of all that is done


@dataclass(frozen=True)
class Report(Generic[Record]):
    """An experiment's records, over which it iterates, and its finding in one sentence.

    The fields, and those of the records, are diagnostics: they may grow and change.
    """

    __module__ = "cachegemm.lab"

    experiment: str
    machine: str
    settings: dict[str, Any]
    records: list[Record]
    finding: str

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> Record:
        return self.records[index]


def silent(stage: str, share: float) -> None:
    """The `Progress` of a caller who wants none."""


def part(progress: Progress, start: float, end: float) -> Progress:
    """Return the `Progress` of a stage that takes the whole from `start` to `end`."""
    return lambda stage, share: progress(stage, start + (end - start) * share)


def machine_name(device: Any = None) -> str:
    threads = get_num_threads()
    host = f"{_caches.cpu_name()}, {threads} thread{'s' * (threads > 1)}"
    return host if device is None else f"{device.name} (host: {host})"


def in_bytes(count: float) -> str:
    """Spell 49152 as "48 KiB"."""
    units = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
    power = min(max(int(count).bit_length() - 1, 0) // 10, len(units) - 1)
    return f"{count / 1024**power:.4g} {units[power]}"


def in_figures(value: float) -> str:
    """Spell a number with three figures or more, and no exponent."""
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:#.3g}"


def listing(phrases: list[str]) -> str:
    """Join phrases as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))
