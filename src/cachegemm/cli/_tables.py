"""Lays out each experiment's records as a table, with a bar for each row."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

from rich.table import Table

from ..lab._charts import groups
from ..lab._report import Report, in_bytes, in_figures, listing
from ..lab._timing import TOO_NOISY
from ._output import bar, table


def _number(value: float | None) -> str:
    return "" if value is None else in_figures(value)


def _spread(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{_number(seconds * scale)} {unit}"


def _log_bar(value: float, values: list[float]) -> Any:
    """Return a bar on a logarithmic scale, for values that span several powers of ten."""
    floor = min(values) / 2
    return bar(math.log(value / floor), math.log(max(values) / floor))


def _bench(report: Report[Any]) -> Table:
    resident, speedups = report[0].resident_gops is not None, [x.speedup for x in report]
    header = ["m x n x k", "type", ">GOP/s", ">spread", ">numpy", "against numpy", "(log scale)"]
    rows = (
        [x.shape, x.dtype, _number(x.gops), _spread(x.spread), _number(x.numpy_gops), x.verdict]
        + ["" if x.verdict == TOO_NOISY else _log_bar(x.speedup, speedups)]
        + [_number(x.resident_gops)] * resident
        for x in report
    )
    return table(header + [">GOP/s, operands on the device"] * resident, [rows])


def _whole_time(record: Any, report: Report[Any]) -> str:
    mark = "~" if record.rows_timed < report.settings["size"] else ""
    return mark + _duration(record.seconds)


def _estimates(report: Report[Any], field: str) -> list[str]:
    """Explain the mark on times that were scaled up, if there are any."""
    size = report.settings["size"]
    rows = {getattr(x, field): x.rows_timed for x in report if x.rows_timed < size}
    timed = listing([f"{count:,} rows for {name}" for name, count in rows.items()])
    return [f"~ An estimate, scaled up to all {size:,} rows from the time of {timed}."] * bool(rows)


def _pad(report: Report[Any]) -> Table:
    totals = dict(zip(("L1", "L2", "L3"), report.settings["sets"], strict=False))

    def sets(record: Any) -> list[int | None]:
        return [record.l1_sets, record.l2_sets, record.l3_sets][: len(totals)]

    def rows(own: list[Any]) -> Iterator[list[Any]]:
        yield [f"{own[0].kernel}:"]
        for x in own:
            yield [
                x.layout,
                f"{'*' * x.recommended}{x.leading_dimension}",
                *sets(x),
                _whole_time(x, report),
                _spread(x.spread),
                _number(x.gflops),
                bar(x.gflops, max(y.gflops for y in own)),
                x.verdict,
            ]

    header = ["layout", ">ld", *(f">{level}\nsets" for level in totals)]
    header += [">time", ">spread", ">GFLOP/s", "", "against first"]
    result = table(header, map(rows, groups(report, "kernel").values()))
    shares = zip(sets(report[0]), totals.items(), strict=True)
    first = listing([f"{count} of {level}'s {total:,}" for count, (level, total) in shares])
    notes = [
        "ld: the leading dimension, in elements from one row to the next. * is recommended.",
        "sets: a cache keeps each line in one of its sets, which holds only a few. These are the "
        f"sets predicted for one column: with the first layout, {first}. More is better.",
        "spread: how much the rounds' times differ, as half of their interquartile range.",
    ]
    if any(x.layout == "misaligned" for x in report):
        notes.append("misaligned: the recommended ld, starting one element into a cache line.")
    result.caption = "\n".join(notes + _estimates(report, "kernel"))
    return result


def _ladder(report: Report[Any]) -> Table:
    header = [
        "step",
        ">rows timed",
        ">time",
        ">spread",
        ">GFLOP/s",
        "(log scale)",
        "against the step before",
    ]
    rates = [x.gflops for x in report]
    rows = (
        [
            x.step,
            x.rows_timed,
            _whole_time(x, report),
            _spread(x.spread),
            _number(x.gflops),
            _log_bar(x.gflops, rates),
            x.verdict,
        ]
        for x in report
    )
    result = table(header, [rows])
    result.caption = "\n".join(_estimates(report, "step"))
    return result


def _sweep(report: Report[Any]) -> Table:
    series = groups(report, "series")
    ours = series.pop("gemm")
    columns: dict[str, list[Any]] = {
        f">{report.settings['vary']}": [x.size for x in ours],
        ">gemm": [_number(x.gflops) for x in ours],
        ">spread": [_spread(x.spread) for x in ours],
        "": [bar(x.gflops, max(y.gflops for y in ours)) for x in ours],
        "against numpy": [x.verdict for x in ours],
    }
    for name, own in reversed(series.items()):
        columns[f">{name}"] = [_number(x.gflops) for x in own]
        if own[0].predicted_gflops:
            columns[">predicted"] = [_number(x.predicted_gflops) for x in own]
            columns[">waves"] = [f"{x.waves:.2f}" for x in own]
    result = table(list(columns), [zip(*columns.values(), strict=True)])
    result.caption = "Rates are in GFLOP/s."
    if "plain loop" in series:
        result.caption += " In a large product, the plain loop is timed on the first rows alone."
    return result


def _amount(value: Any, unit: str) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return in_bytes(value) if unit == "B" else f"{_number(value)} {unit}".strip()


def _by_section(
    report: Report[Any], header: list[str], titles: dict[str, str], more: Callable[[Any], list[Any]]
) -> Table:
    """Lay out records that have a section, a name, a value and a unit. A section has one scale."""

    def rows(own: list[Any]) -> Iterator[list[Any]]:
        drawn = own[0].section not in ("choice", "sizes")
        for x in own:
            yield [
                titles.get(x.section, x.section) if x is own[0] else "",
                x.name,
                "cannot tell" if x.value is None else _amount(x.value, x.unit),
                bar(x.value or 0, max(y.value or 0 for y in own)) if drawn else "",
                *more(x),
            ]

    sections = (own for name, own in groups(report, "section").items() if name != "curve")
    return table(header, map(rows, sections))


def _plan(report: Report[Any]) -> Table:
    return _by_section(report, ["", "", ">value", "", "why"], {}, lambda x: [x.note])


def _probe(report: Report[Any]) -> Table:
    def more(x: Any) -> list[Any]:
        sources = ("system", "cpuinfo")
        said = (
            _amount(getattr(x, y), x.unit) + (" !" if y in x.disagrees else "  ") for y in sources
        )
        return [_spread(x.spread), *said]

    header = ["", "", ">measured", "", ">spread", ">system", ">cpuinfo"]
    result = _by_section(report, header, {"peak": "FMA peak", "stride": "DRAM stride"}, more)
    result.caption = "! disagrees with the measurement."
    return result


TUNE_TERMS = {
    "screened out": "it showed no gain in a first, short timing",
    "the same plans": "the search ended on settings that change no product's plan",
    "followed up": "the search went on from there, but did not store it",
}


def _tune(report: Report[Any]) -> Table:
    largest = max((x.speedup or 0 for x in report), default=0)

    def rows(own: list[Any]) -> Iterator[list[Any]]:
        for x in own:
            first = x.dtype if x is own[0] else ""
            figures = [_number(x.speedup), _spread(x.spread), bar(x.speedup or 0, largest)]
            fate = "stored" if x.stored else "followed up" if x.kept else ""
            yield [first, x.stage, x.candidate, *figures, x.verdict, fate]

    header = ["type", "step", "best candidate", ">speed", ">spread", "", "verdict", ""]
    result = table(header, map(rows, groups(report, "dtype").values()))
    shown = {x.verdict for x in report} | {"followed up" for x in report if x.kept and not x.stored}
    notes = [f"{term}: {meaning}." for term, meaning in TUNE_TERMS.items() if term in shown]
    speed = "speed: against the settings that the search had reached; in a result, those in force."
    result.caption = "\n".join([speed, *notes])
    return result


TABLES: dict[str, Callable[[Report[Any]], Table]] = {
    "bench": _bench,
    "pad": _pad,
    "ladder": _ladder,
    "sweep": _sweep,
    "plan": _plan,
    "probe": _probe,
    "tune": _tune,
}
