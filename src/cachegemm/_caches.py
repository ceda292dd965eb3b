"""Finds the geometry of the CPU's data caches."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from . import _options

SYSFS_CPUS = "/sys/devices/system/cpu"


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

    `source` is "system" (sysfs or sysctl), "cpuinfo" or "default". `notes` name each figure that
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


class _Range(NamedTuple):
    low: int
    high: int
    default: int


_KIB, _MIB = 1 << 10, 1 << 20
_SIZES = {
    1: _Range(8 * _KIB, 256 * _KIB, 32 * _KIB),
    2: _Range(64 * _KIB, 64 * _MIB, 256 * _KIB),
    3: _Range(_MIB, 2048 * _MIB, 8 * _MIB),
}
_LINE = _Range(32, 256, 64)
_WAYS = _Range(2, 64, 8)


def system_text(path: str) -> str:
    """Return what one of the system's files says; nothing, if there is no such file."""
    try:
        with open(path) as file:
            return file.read().strip()
    except OSError:
        return ""


def _number(text: str) -> int | None:
    """Read sysfs's "64" or "32K"."""
    found = re.fullmatch(r"(\d+)([KM]?)", text)
    return int(found[1]) * {"": 1, "K": _KIB, "M": _MIB}[found[2]] if found else None


def _sysfs_report() -> Report:
    folder = f"{SYSFS_CPUS}/cpu{min(os.sched_getaffinity(0))}/cache"
    report = {}
    for index in range(8):
        entry = f"{folder}/index{index}"
        level = _number(system_text(f"{entry}/level"))
        if level and system_text(f"{entry}/type") != "Instruction":
            mask = re.findall("[0-9a-f]+", system_text(f"{entry}/shared_cpu_map"))
            report[level] = {
                "size": _number(system_text(f"{entry}/size")),
                "line": _number(system_text(f"{entry}/coherency_line_size")),
                "ways": _number(system_text(f"{entry}/ways_of_associativity")),
                "shared_by": sum(int(word, 16).bit_count() for word in mask),
            }
    return report


def _sysctl(name: str) -> int:
    import ctypes

    value, size = ctypes.c_int64(0), ctypes.c_size_t(8)
    ctypes.CDLL(None).sysctlbyname(name.encode(), ctypes.byref(value), ctypes.byref(size), None, 0)
    return value.value


def _sysctl_report() -> Report:
    # perflevel0 describes the performance cores of a Mac that has two kinds.
    return {
        level: {
            "size": _sysctl(f"hw.perflevel0.{name}cachesize") or _sysctl(f"hw.{name}cachesize"),
            "line": _sysctl("hw.cachelinesize"),
            "shared_by": _sysctl(f"hw.perflevel0.cpusper{name}"),
        }
        for level, name in ((1, "l1d"), (2, "l2"), (3, "l3"))
    }


def system_report() -> Report:
    return _sysctl_report() if sys.platform == "darwin" else _sysfs_report()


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


def cpu_name() -> str:
    return str(_cpuinfo().get("brand_raw") or os.uname().machine)


def _level(number: int, figures: Mapping[str, Any], notes: list[str]) -> CacheLevel:
    def sane(name: str, limits: _Range, fits: Callable[[int], bool]) -> int:
        value = figures.get(name)
        if isinstance(value, int) and limits.low <= value <= limits.high and fits(value):
            return value
        fault = f"{value!r} makes no sense" if value else "is missing"
        notes.append(f"L{number} {name} {fault}; assuming {limits.default}")
        return limits.default

    size = sane("size", _SIZES[number], lambda size: size % _KIB == 0)
    line = sane("line", _LINE, lambda line: line.bit_count() == 1)
    ways = sane("ways", _WAYS, lambda ways: size % (line * ways) == 0)
    return CacheLevel(size, line, ways, size // (line * ways), figures.get("shared_by") or 1)


def from_report(report: Report, source: str) -> CacheInfo:
    """Check a source's figures, and put a default in place of each that makes no sense."""
    notes: list[str] = []
    l1, l2 = (_level(number, report.get(number, {}), notes) for number in (1, 2))
    l3 = _level(3, report[3], notes) if report.get(3, {}).get("size") else None
    return CacheInfo(l1, l2, l3, source, tuple(notes))


def _has_sizes(report: Report) -> bool:
    return any(figures.get("size") for figures in report.values())


@cache
def cache_info() -> CacheInfo:
    """Describe the data caches: each level's size, line, ways, sets and sharing, and the source.

    The system's own tables come first. `cpuinfo` serves where they are missing, or where
    `CACHEGEMM_CACHES` asks for it.
    """
    sources = {"system": system_report, "cpuinfo": cpuinfo_report}
    asked = _options.environment_choice("CACHEGEMM_CACHES", tuple(sources))
    for source in (asked,) if asked else sources:
        report = sources[source]()
        if _has_sizes(report):
            return from_report(report, source)
    return from_report({}, "default")
