"""Keeps the scoreboard's results from run to run, and lays them out as tables."""

from __future__ import annotations

import json
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from .cases import GROUPS, OTHER_BUILD, OURS, Case
from .limits import Limit
from .programs import PROGRAMS, Timing

FLOOR = 0.95  # a case under this ratio is listed as a loss; nearer to 1, it may be noise
KEPT_RUNS = 3  # a loss is printed with so many runs' ratios, which tell it from a disturbance


@dataclass
class Row:
    """One case on one number of threads. Rates are in operations a second."""

    group: str
    name: str
    dtype: str
    threads: int
    rate: float
    rival_rates: dict[str, float]
    closest: str
    ratio: float
    quartiles: Sequence[float]
    share: float | None  # of the ceiling that binds
    ceiling: str
    earlier: list[float] = field(default_factory=list)  # the ratios of the runs before

    @property
    def key(self) -> tuple[str, str, str, int]:
        return self.group, self.name, self.dtype, self.threads

    @property
    def losing(self) -> bool:
        return self.ratio < FLOOR

    @property
    def share_text(self) -> str:
        return "" if self.share is None else f"{self.share:.0%} {self.ceiling}"

    def __str__(self) -> str:
        rivals = "  ".join(f"{name} {_giga(rate)}" for name, rate in self.rival_rates.items())
        low, high = self.quartiles
        return (
            f"{self.group:14} {self.name:24} {self.dtype:10} {self.threads:2}t "
            f"{self.ratio:6.2f}{'!' if self.losing else ' '} ({low:.2f}-{high:.2f})  "
            f"ours {_giga(self.rate):>5} {self.share_text:12} {rivals}"
        )


def key(case: Case, threads: int) -> tuple[str, str, str, int]:
    return case.group, case.ours.product.name, case.ours.product.dtype, threads


@dataclass
class Results:
    """What has been measured on one machine."""

    machine: str = ""
    libraries: dict[str, str] = field(default_factory=dict)
    ceilings: dict[str, dict[str, float]] = field(default_factory=dict)  # by thread count
    rows: dict[tuple[str, str, str, int], Row] = field(default_factory=dict)
    limits: list[Limit] = field(default_factory=list)
    programs: dict[str, list] = field(default_factory=dict)  # the fields of each Timing

    @classmethod
    def load(cls, file: Path) -> Results:
        if not file.exists():
            return cls()
        stored = json.loads(file.read_text())
        rows = [Row(**row) for row in stored.pop("rows")]
        limits = [Limit(*limit) for limit in stored.pop("limits")]
        return cls(**stored, rows={row.key: row for row in rows}, limits=limits)

    def save(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(vars(self) | {"rows": list(map(asdict, self.rows.values()))}))

    def of_section(self, section: str) -> Results:
        """Return the part that goes in one section of the page."""
        groups = [group for group in GROUPS.values() if group.section == section]
        used = {OURS, *(x.library for group in groups for case in group.cases for x in case.rivals)}
        return replace(
            self,
            libraries={name: text for name, text in self.libraries.items() if name in used},
            rows={key: row for key, row in self.rows.items() if GROUPS[row.group] in groups},
            limits=self.limits if section == "cpu" else [],
        )

    def add(self, row: Row) -> None:
        if old := self.rows.get(row.key):
            row.earlier = [*old.earlier, old.ratio][1 - KEPT_RUNS :]
        self.rows[row.key] = row


def _giga(rate: float) -> str:
    return f"{rate / 1e9:.0f}" if rate >= 1e11 else f"{rate / 1e9:.3g}"


def _threads(count: int | str) -> str:
    return "1 thread" if int(count) == 1 else f"{count} threads"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def _group_cell(name: str, ratios: list[float], threads: int, worst: bool) -> str:
    if not ratios:
        return ""
    figure = min(ratios) if worst else statistics.geometric_mean(ratios)
    expected = sum(case.runs_on(threads, 2) for case in GROUPS[name].cases)
    note = f" ({len(ratios)} of {expected} cases)" if len(ratios) < expected else ""
    return f"{figure:.2f}{note}"


def summary(rows: Sequence[Row]) -> str:
    counts = sorted({row.threads for row in rows})
    lines = []
    for name, group in GROUPS.items():
        if own := [row for row in rows if row.group == name]:
            if own[0].closest == OTHER_BUILD:
                group = group._replace(against=OTHER_BUILD, each=False)
            cells = [
                _group_cell(name, [row.ratio for row in own if row.threads == n], n, group.each)
                for n in counts
            ]
            title = f"{name} (worst case)" if group.each else name
            lines.append([title, group.against, *cells, f"{min(row.ratio for row in own):.2f}"])
    return table(["Group", "Against", *map(_threads, counts), "Worst case"], lines)


def losers(rows: Iterable[Row]) -> str:
    """List each loss with its ratio in the latest runs."""
    return "\n".join(
        f"- {row.group}, {row.name}, {row.dtype}, {_threads(row.threads)}: "
        + ", ".join(f"{ratio:.2f}" for ratio in (*row.earlier, row.ratio))
        for row in rows
        if row.losing
    )


def limits_table(limits: Iterable[Limit]) -> str:
    lines = [[name, f"{value:.3g} {unit}".strip()] for name, value, unit in limits]
    return table(["Cost", "Measured"], lines)


def programs_table(results: Results) -> str:
    timings = {(x[0], x[1]): Timing(*x) for x in results.programs.values()}
    counts = sorted({threads for _, threads in timings}, reverse=True)
    lines = []
    for name, (title, _) in PROGRAMS.items():
        own = [timings.get((name, threads)) for threads in counts]
        if any(own):
            seconds = [f"{x:.2f} s" for x in (own[0].plain, own[0].ours)] if own[0] else ["", ""]
            ratios = [
                f"{x.ratio:.2f} ({x.lowest:.2f} to {x.highest:.2f})" if x else "" for x in own
            ]
            lines.append([title, *seconds, *ratios])
    header = ["Program", "`python`", "`cachegemm run`", *(f"Ratio, {_threads(n)}" for n in counts)]
    return table(header, lines)


def _cases_table(results: Results) -> str:
    counts = sorted({row.threads for row in results.rows.values()})
    lines = []
    for case in (case for group in GROUPS.values() for case in group.cases):
        rows = [results.rows.get(key(case, threads)) for threads in counts]
        if any(rows):
            lines.append(list(key(case, 0)[:3]))
            for row in rows:
                lines[-1] += (
                    [_giga(row.rate), row.share_text, f"{row.ratio:.2f} ({row.closest})"]
                    if row
                    else [""] * 3
                )
    header = ["Group", "m x n x k", "Type"]
    for threads in counts:
        header += [f"GOP/s, {_threads(threads)}", "Of ceiling", "Ratio (closest)"]
    return table(header, lines)


def _folded(title: str, text: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{text}\n\n</details>"


def markdown(results: Results) -> str:
    rows = list(results.rows.values())
    ceilings = [
        [threads, *(_giga(found[name]) for name in ("float32", "float64", "memory"))]
        for threads, found in sorted(results.ceilings.items(), key=lambda item: int(item[0]))
    ]
    header = ["Threads", "float32 FMA, GOP/s", "float64 FMA, GOP/s", "Memory, GB/s"]
    parts = [
        f"Measured on {results.machine}, with {', '.join(results.libraries.values())}.",
        summary(rows),
        f"Ratios under {FLOOR}: {sum(row.losing for row in rows)} of {len(rows)}.",
        _folded("Every case", _cases_table(results)),
        _folded("This machine's ceilings", table(header, ceilings)),
    ]
    if results.limits:
        parts.append(_folded("Memory and import", limits_table(results.limits)))
    return "\n\n".join(parts)


def write_section(page: Path, name: str, text: str) -> None:
    """Replace what stands between a page's `name:start` and `name:end` markers."""
    start, end = f"<!-- {name}:start -->", f"<!-- {name}:end -->"
    section = f"{start}\n{text}\n{end}"
    new, found = re.subn(f"{start}.*{end}", lambda _: section, page.read_text(), flags=re.DOTALL)
    if not found:
        raise ValueError(f"{page} lacks the markers {start} and {end}")
    page.write_text(new)


def write_results(page: Path, results: Results) -> None:
    """Rewrite the sections for which there are rows. The others keep their figures and machine."""
    for section in {GROUPS[row.group].section for row in results.rows.values()}:
        write_section(page, section, markdown(results.of_section(section)))
    if results.programs:
        text = f"Measured on {results.machine}.\n\n{programs_table(results)}"
        write_section(page, "programs", text)
