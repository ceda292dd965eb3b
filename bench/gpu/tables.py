"""Turns the GPU's results into records, and lays those out as Markdown."""

from __future__ import annotations

import statistics
from typing import Any

from ..records import Record, Row
from ..report import Records, cells, table
from .cases import GROUPS

_OURS = ("OpenCL", "CUDA")


def rows(found: dict[str, Any]) -> list[Row]:
    """Return one case's row for each rival."""
    seconds, ratios, result = found["seconds"], found["ratios"], []
    for rival in (name for name in seconds if name not in _OURS):
        rate = found["operations"] / seconds[rival] / 1e12
        row = {"case": found["name"], "type": found["dtype"], "rival": rival}
        row["rival_tops"] = f"{rate:.0f}" if rate >= 100 else f"{rate:.1f}"
        for own in _OURS:
            row[f"{own.lower()}_ms"] = f"{seconds[own] * 1e3:.3g}" if own in ratios else ""
            row[f"{own.lower()}_ratio"] = f"{ratios[own][rival]:.2f}" if own in ratios else ""
        error = max(x for name, x in found["errors"].items() if name in _OURS)
        result.append(row | {"error": f"{error:.1e}"})
    return result


def records(results: dict[str, Any]) -> dict[str, Record]:
    found = {name: [y for x in own for y in rows(x)] for name, own in results["groups"].items()}
    found["errors"] = [
        {key: x if key == "name" else f"{x:.1e}" for key, x in row.items()}
        for row in results.get("errors", ())
    ]
    found["calls"] = [
        {"operands": name, "microseconds": f"{seconds * 1e6:.0f}"}
        for name, seconds in results.get("calls", {}).items()
    ]
    found["auto"] = [
        {
            "type": row["dtype"],
            "size": str(row["size"]),
            "ratio": f"{row['ratio']:.2f}",
            "chosen": "CPU" if row["chosen"] == "cpu" else "GPU",
        }
        for row in results.get("auto", ())
    ]
    facts = {"libraries": results["driver"]}
    return {f"gpu-{name}": Record(facts, own) for name, own in found.items() if own}


def _spread(own: list[Row], rival: str, runtime: str) -> str:
    figures = (row[f"{runtime.lower()}_ratio"] for row in own if row["rival"] == rival)
    ratios = [float(x) for x in figures if x]
    return f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f})" if ratios else ""


def summary(found: Records) -> str:
    lines = [
        [group.title, rival, *figures]
        for name, group in GROUPS.items()
        if (record := found.get(f"gpu-{name}"))
        for rival in group.rivals
        if any(figures := [_spread(record.rows, rival, own) for own in _OURS])
    ]
    return table(["Group: geometric mean (worst case)", "Against", *_OURS], lines)


def errors(record: Record) -> str:
    columns = ('{} values, `"{}"`'.format(*x.split()) for x in record.rows[0] if x != "name")
    return cells(["m x n x k", *columns], record)


def calls(record: Record) -> str:
    names, times = zip(*(row.values() for row in record.rows), strict=True)
    return table(["8x8 operands", *names], [["Microseconds", *times]])


def auto(record: Record) -> str:
    lines: dict[str, list[str]] = {}
    for row in record.rows:
        lines.setdefault(row["type"], [row["type"]]).append(f"{row['ratio']} {row['chosen']}")
    return table(["Cube", *dict.fromkeys(row["size"] for row in record.rows)], lines.values())


def sweep(by_type: Record, worst: Record) -> str:
    spreads = ["Device's time: geometric mean, lowest tenth, worst", "Wall clock"]
    header = [f"Type (seed {by_type.facts['seed']})", "Products", *spreads]
    line = "{case} (`{kernel}`, {microseconds} µs): {device}, {wall}"
    listed = "; ".join(line.format(**row) for row in worst.rows)
    return (
        f"{cells(header, by_type)}\n\nThe worst, by the device's time and the wall clock: {listed}."
    )


def pairs(record: Record) -> str:
    header = [f"Mode (cubes of {record.facts['side']})", "Pairs", "Geometric mean", "Under 0.7"]
    return cells([*header, "Worst"], record)


def llama(record: Record) -> str:
    return cells(
        ["Setting", "Weights", "A token, in a graph", "A token, eager", "A prompt"], record
    )


LAYOUTS = {
    "gpu-llama": llama,
    "gpu-pairs": pairs,
    "gpu-errors": errors,
    "gpu-calls": calls,
    "gpu-auto": auto,
}
