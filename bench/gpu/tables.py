"""Lays the GPU scoreboard's results out as Markdown."""

from __future__ import annotations

import statistics
from typing import Any

from ..report import table
from .cases import GROUPS

_METHOD = """\
```sh
python -m bench.gpu.scoreboard --write
```

Measured on {device}. cuBLAS is called through torch, with TF32 off; for `int8`
that is `torch._int_mm`, which need not reach cuBLAS's best kernel. CLBlast is Debian's build,
untuned. Each case gets 15 rounds in alternating order (5 where a call takes over 80 ms), each a
warm-up and a 20 ms burst, and its ratio is the median of the paired ratios. Bursts this short
say little about a card that is held at its power limit for minutes.

The times are the device's, with operands and results on it, and include any re-laying, padding
or splitting. The exception is "numpy in and out", which times whole calls from host to host, beside
torch's copy, product and copy back."""


def _rate(row: dict[str, Any], name: str) -> str:
    rate = row["operations"] / row["seconds"][name] / 1e12
    return f"{rate:.0f}" if rate >= 100 else f"{rate:.1f}"


def cells(row: dict[str, Any]) -> list[str]:
    rivals = [f"{ratio:.2f} ({name} {_rate(row, name)})" for name, ratio in row["ratios"].items()]
    milliseconds = f"{row['seconds']['ours'] * 1e3:.3g}"
    return [row["dtype"], row["name"], milliseconds, _rate(row, "ours"), ", ".join(rivals)]


def _summary(groups: dict[str, list[dict[str, Any]]]) -> str:
    lines = []
    for name, rows in groups.items():
        for rival in GROUPS[name].rivals:
            if ratios := [row["ratios"][rival] for row in rows if rival in row["ratios"]]:
                figures = (f"{x:.2f}" for x in (statistics.geometric_mean(ratios), min(ratios)))
                lines.append([GROUPS[name].title, rival, *figures])
    return table(["Group", "Against", "Geometric mean", "Worst case"], lines)


def _errors(rows: list[dict[str, Any]]) -> str:
    columns = [name for name in rows[0] if name != "name"]
    header = ["m x n x k", *('{} values, `"{}"`'.format(*name.split()) for name in columns)]
    return table(header, ([row["name"], *(f"{row[x]:.1e}" for x in columns)] for row in rows))


def markdown(results: dict[str, Any]) -> str:
    groups = results["groups"]
    parts = [_METHOD.format(device=results["device"]), _summary(groups)]
    if "errors" in results:
        parts += [
            '### Error of `float32` in mode `"fast"` on the GPU',
            "Relative error against `float64`, in the Frobenius norm over a sample of the result.",
            _errors(results["errors"]),
        ]
    if "calls" in results:
        costs = ([name, f"{seconds * 1e6:.0f}"] for name, seconds in results["calls"].items())
        parts += ["### Cost of one GPU call", table(["8x8 operands", "Microseconds"], costs)]
    header = ["Group", "Type", "Shape", "ms", "TOP/s", "Ratio (rival's TOP/s)", "Error"]
    lines = [
        [name, *cells(row), f"{row['errors']['ours']:.1e}"]
        for name, rows in groups.items()
        for row in rows
    ]
    return "\n\n".join([*parts, "### Every GPU case", table(header, lines)])
