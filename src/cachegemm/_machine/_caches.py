"""Describes the CPU's data caches, as the C core finds them or as cpuinfo reports them."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeAlias

from .._base import _options
from ._native import ffi, lib

ROOT = ""  # goes before the paths of the system's files
_FIGURES = ("size", "line", "ways", "shared_by")  # as in a cg_cache


@dataclass(frozen=True)
class CacheLevel:
    """One data cache. `size` and `line` are bytes; `shared_by` counts logical CPUs."""

    size: int
    line: int
    ways: int
    sets: int
    shared_by: int


@dataclass(frozen=True)
class CacheInfo:
    """The data caches from which block sizes and padding are derived.

    `source` is "system" (its own tables), "cpuinfo" or "default". `notes` name each figure that
    was missing or made no sense, and what stands in for it. `l3` is None where there is none.
    """

    __module__ = "cachegemm"

    l1: CacheLevel
    l2: CacheLevel
    l3: CacheLevel | None
    source: str
    notes: tuple[str, ...] = ()


# What a source says of each level, unchecked: any of size, line, ways and shared_by.
Report: TypeAlias = Mapping[int, Mapping[str, Any]]


def system_report(*, tightest: bool = False) -> Report:
    """Where cores differ, report the first one, or those caches that leave the least room."""
    found = lib.cg_reported_caches(os.fsencode(ROOT), tightest)
    levels = enumerate((found.l1, found.l2, found.l3, found.l4), 1)
    report = {number: {x: getattr(level, x) for x in _FIGURES} for number, level in levels}
    return {number: figures for number, figures in report.items() if any(figures.values())}


@cache
def _cpuinfo() -> Mapping[str, Any]:
    import cpuinfo  # takes 0.3 s and starts subprocesses, so only on demand

    return dict(cpuinfo.get_cpu_info())


def cpuinfo_report() -> Report:
    info = _cpuinfo()
    line = info.get("l2_cache_line_size")
    return {
        1: {"size": info.get("l1_data_cache_size"), "line": line},
        2: {
            "size": info.get("l2_cache_size"),
            "line": line,
            "ways": info.get("l2_cache_associativity"),
        },
        3: {"size": info.get("l3_cache_size"), "line": line, "shared_by": info.get("count")},
    }


def architecture() -> str:
    if sys.platform == "win32":
        import sysconfig  # `platform` would ask WMI, which takes a tenth of a second

        return sysconfig.get_platform().removeprefix("win-")
    return os.uname().machine


def cpu_name() -> str:
    return str(_cpuinfo().get("brand_raw") or architecture())


def _for_core(figure: Any) -> int:
    """cpuinfo may give any kind of value. To the core, 0 is missing and -1 makes no sense."""
    return figure if isinstance(figure, int) and 0 < figure < 1 << 62 else -bool(figure)


def _level(number: int, given: Mapping[str, Any], checked: Any, notes: list[str]) -> CacheLevel:
    for name in ("size", "line", "ways"):
        value, assumed = given.get(name), getattr(checked, name)
        if value != assumed:
            fault = f"{value!r} makes no sense" if value else "is missing"
            notes.append(f"L{number} {name} {fault}; assuming {assumed}")
    sets = checked.size // (checked.line * checked.ways)
    return CacheLevel(checked.size, checked.line, checked.ways, sets, checked.shared_by)


def from_report(report: Report, source: str) -> CacheInfo:
    """Check a source's figures, and put a default in place of each that makes no sense."""
    given = {number: report.get(number, {}) for number in (1, 2, 3)}
    fields = [[_for_core(figures.get(x)) for x in _FIGURES] for figures in given.values()]
    checked = lib.cg_sensible_caches(ffi.new("cg_caches *", fields)[0])
    notes: list[str] = []
    l1, l2 = _level(1, given[1], checked.l1, notes), _level(2, given[2], checked.l2, notes)
    l3 = _level(3, given[3], checked.l3, notes) if checked.l3.size else None
    return CacheInfo(l1, l2, l3, source, tuple(notes))


def _has_sizes(report: Report) -> bool:
    return any(figures.get("size") for figures in report.values())


@cache
def cache_info() -> CacheInfo:
    """Describe the data caches: each level's size, line, ways, sets and sharing, and the source.

    The system's own tables come first. `cpuinfo` serves where they are missing, or where
    `CACHEGEMM_CACHES` asks for it.
    """
    sources: dict[str, Callable[[], Report]] = {
        "system": partial(system_report, tightest=True),
        "cpuinfo": cpuinfo_report,
    }
    asked = _options.environment_choice("CACHEGEMM_CACHES", tuple(sources))
    for source in (asked,) if asked else sources:
        report = sources[source]()
        if _has_sizes(report):
            return from_report(report, source)
    return from_report({}, "default")
