"""Lays the CPU's records out as Markdown."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Mapping, Sequence

from .cases import GROUPS, OTHER_BUILD
from .records import Record, Row
from .suites import Suite

FLOOR = 0.95  # a case under this ratio is listed as a loss; nearer to 1, it may be noise
CLIFF = 0.9  # the same for a random problem, whose rounds are few and short
MARKS = "†‡§¶"

Records = Mapping[str, Record]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def cells(header: Sequence[str], record: Record) -> str:
    """Lay out a record whose rows are a table's already."""
    return table(header, (row.values() for row in record.rows))


def ratio(row: Row) -> float:
    return float(row["ratio"])


def is_loss(row: Row) -> bool:
    return ratio(row) < FLOOR


def mean(rows: Iterable[Row]) -> float:
    return statistics.geometric_mean(map(ratio, rows))


def on_threads(count: int | str) -> str:
    return "1 thread" if int(count) == 1 else f"{count} threads"


def _thread_counts(rows: Iterable[Row]) -> list[str]:
    return sorted({row["threads"] for row in rows}, key=int)


def libraries(records: Records) -> str:
    named = (y for x in records.values() for y in x.facts.get("libraries", "").split(", "))
    return ", ".join(filter(None, dict.fromkeys(named)))


def remarks(records: Records) -> tuple[dict[str, str], list[str]]:
    """Return the mark of each record, and the remarks that the marks stand for."""
    texts = {name: record.facts.get("remark") for name, record in records.items()}
    marks = dict(zip(dict.fromkeys(filter(None, texts.values())), MARKS, strict=False))
    notes = [f"{mark} {text}" for text, mark in marks.items()]
    return {name: f" {marks[text]}" if text else "" for name, text in texts.items()}, notes


def _group_cell(name: str, rows: list[Row], threads: str, worst: bool) -> str:
    if not (rows := [row for row in rows if row["threads"] == threads]):
        return ""
    figure = min(map(ratio, rows)) if worst else mean(rows)
    expected = sum(case.runs_on(int(threads), 2) for case in GROUPS[name].cases)
    return f"{figure:.2f}" + f" ({len(rows)} of {expected} cases)" * (len(rows) < expected)


def summary(records: Records) -> str:
    counts = _thread_counts(row for record in records.values() for row in record.rows)
    lines, (marks, notes) = [], remarks(records)
    for name in filter(records.__contains__, GROUPS):
        group, rows = GROUPS[name], records[name].rows
        if rows[0]["closest"] == OTHER_BUILD:
            group = group._replace(against=OTHER_BUILD, each=False)
        figures = [_group_cell(name, rows, threads, group.each) for threads in counts]
        title = name + " (worst case)" * group.each + marks[name]
        lines.append([title, group.against, *figures, f"{min(map(ratio, rows)):.2f}"])
    header = ["Group", "Against", *map(on_threads, counts), "Worst case"]
    return "\n\n".join([table(header, lines), *notes])


def losses(records: Records) -> str:
    """List every case under the floor, the worst of each group first."""
    lines, (marks, notes) = [], remarks(records)
    for name, (_, rows) in records.items():
        lost = [
            f"{x['case']} `{x['type']}`, {on_threads(x['threads'])}: {x['ratio']} of {x['closest']}"
            for x in sorted(filter(is_loss, rows), key=ratio)
        ]
        if lost:
            lines.append([name + marks[name], f"{len(lost)} of {len(rows)}", "<br>".join(lost)])
    return "\n\n".join([table(["Group", "Losses", "Cases"], lines), *notes])


def limits(record: Record) -> str:
    """Give the import's costs, and of the memory only the least and the most."""
    (_, seconds), (_, started), *memory = (row.values() for row in record.rows)
    sizes = sorted((x for _, x in memory), key=lambda x: float(x.split()[0]))
    return (
        f"The import takes {seconds} beyond numpy's, and starts {started} threads or processes. "
        f"In {len(sizes)} cases, a call takes from {sizes[0]} to {sizes[-1]}."
    )


def programs(suite: Suite, record: Record) -> str:
    rows = {(row["program"], row["threads"]): row for row in record.rows}
    counts = _thread_counts(record.rows)[::-1]
    header = ["Program", "`python`", "`cachegemm run`"]
    header += [f"Ratio, {on_threads(x)}" for x in counts]
    names = list(dict.fromkeys(row["program"] for row in record.rows))
    lines = [
        [
            suite.programs[name][0],
            *(f"{rows[name, counts[0]][x]} s" for x in ("peer", "ours")),
            *("{ratio} ({lowest} to {highest})".format(**rows[name, x]) for x in counts),
        ]
        for name in names
    ]
    if all(alone := [rows[name, counts[0]].get("variable") for name in names]):
        means = [mean(rows[name, x] for name in names) for x in counts]
        means.append(statistics.geometric_mean(map(float, alone)))
        header.append(f"The variable alone, {on_threads(counts[0])}")
        lines = [[*line, x] for line, x in zip(lines, alone, strict=True)]
        lines.append(["**geometric mean**", "", "", *(f"**{x:.2f}**" for x in means)])
    return table(header, lines)


def distances(record: Record) -> str:
    """Give each metric's ratio at each width, on each number of threads."""
    cells: dict[str, dict[str, list[str]]] = {}
    for row in record.rows:
        function, metric, shape = row["case"].split()
        column = f"`{function}`, {shape.partition('x')[2]} wide"
        cells.setdefault(metric, {}).setdefault(column, []).append(f"{ratio(row):.1f}")
    lines = [[metric, *map(" / ".join, x.values())] for metric, x in cells.items()]
    counts = " / ".join(_thread_counts(record.rows))
    return table([f"Ratio on {counts} threads", *next(iter(cells.values()))], lines)


def cliffs(record: Record, suspects: Record) -> str:
    count = sum(int(row["problems"]) for row in record.rows)
    seed, threads = record.facts["seed"], record.facts["threads"]
    lost = [
        f"{x['case']} `{x['type']}` ({', '.join(filter(None, (x['first'], x['again'])))})"
        for x in suspects.rows
        if float(x["again"]) <= CLIFF
    ]
    columns = {"problems": "Problems", "mean": "Geometric mean", "worst": "Worst"}
    lines = [[title, *(row[x] for row in record.rows)] for x, title in columns.items()]
    return (
        f"{table(['Type', *(row['type'] for row in record.rows)], lines)}\n\n"
        f"Of {count} problems (seed {seed}, {on_threads(threads)}), "
        f"{len(lost)} ran at {CLIFF} of numpy's speed or less when timed again"
        f"{': ' * bool(lost)}{'; '.join(lost)}."
    )


def windows(record: Record) -> str:
    """Give each group's mean and worst ratio of the Windows build to the Linux build."""
    counts, lines = _thread_counts(record.rows), []
    for name in dict.fromkeys(row["group"] for row in record.rows):
        rows = [row for row in record.rows if row["group"] == name]
        means = (mean(row for row in rows if row["threads"] == x) for x in counts)
        worst = "{ratio}: {case} `{type}`".format(**min(rows, key=ratio))
        lines.append([name, *(f"{x:.2f}" for x in means), worst])
    return table(["Group", *map(on_threads, counts), "Worst case"], lines)


def dask(record: Record) -> str:
    header = ["Type", "Shape", "Chunks", "cachegemm, s", "dask, s", "Ratio", "Against a cast"]
    return cells(header, record)


def choices(record: Record, worst: Record, *, by_kind: bool = False) -> str:
    header = ["Calls", "Timings", "Taken", "Mean gain", f"Taken, under {FLOOR}", "Lowest taken"]
    header += ["Median share", "Under 0.95", "Under 0.8", "Lowest share"]
    shown = [row.values() for row in record.rows if by_kind or row["kind"].startswith("all, ")]
    lines = [
        f"Of {record.facts['calls']} calls (seed {record.facts['seed']}), these fared worst:",
        "",
    ]
    lines += (
        f"- {x['ratio']} of {x['against']}: {x['call']}, {on_threads(x['threads'])}"
        for x in worst.rows
    )
    return "\n\n".join([table(header, shown), record.facts["noise"], "\n".join(lines)])
