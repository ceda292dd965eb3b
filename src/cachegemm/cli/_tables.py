"""Lays out each experiment's records as a table, with a bar for each row."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

from rich.table import Table

from ..lab._charts import groups
from ..lab._report import Report, in_bytes, in_figures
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
        + [_log_bar(x.speedup, speedups)]
        + [_number(x.resident_gops)] * resident
        for x in report
    )
    return table(header + [">GOP/s, operands on the device"] * resident, [rows])


def _pad(report: Report[Any]) -> Table:
    def rows(own: list[Any]) -> Iterator[list[Any]]:
        yield [f"{own[0].kernel}:"]
        for x in own:
            sets = "/".join(str(count) for count in (x.l1_sets, x.l2_sets, x.l3_sets) if count)
            yield [
                x.layout,
                f"{'*' * x.recommended}{x.leading_dimension}",
                sets,
                _duration(x.seconds),
                _spread(x.spread),
                _number(x.gflops),
                bar(x.gflops, max(y.gflops for y in own)),
                x.verdict,
            ]

    header = [
        "layout",
        ">ld",
        ">sets",
        ">time",
        ">spread",
        ">GFLOP/s",
        "",
        "against first",
    ]
    result = table(header, map(rows, groups(report, "kernel").values()))
    total = "/".join(map(str, report.settings["sets"]))
    result.caption = (
        f"* recommended. Sets: those of each cache level that a column touches, of {total}."
    )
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
            _duration(x.seconds),
            _spread(x.spread),
            _number(x.gflops),
            _log_bar(x.gflops, rates),
            x.verdict,
        ]
        for x in report
    )
    return table(header, [rows])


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


def _tune(report: Report[Any]) -> Table:
    largest = max((x.speedup or 0 for x in report), default=0)

    def rows(own: list[Any]) -> Iterator[list[Any]]:
        for x in own:
            first = x.dtype if x is own[0] else ""
            figures = [_number(x.speedup), _spread(x.spread), bar(x.speedup or 0, largest)]
            yield [first, x.stage, x.candidate, *figures, x.verdict, "kept" * x.kept]

    header = ["type", "step", "best candidate", ">speed", ">spread", "", "verdict", ""]
    return table(header, map(rows, groups(report, "dtype").values()))


TABLES: dict[str, Callable[[Report[Any]], Table]] = {
    "bench": _bench,
    "pad": _pad,
    "ladder": _ladder,
    "sweep": _sweep,
    "plan": _plan,
    "probe": _probe,
    "tune": _tune,
}
