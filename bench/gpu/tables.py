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

Measured on {device}, by the wall clock, over bursts of calls that allocate their
results: 100 calls, or as many as take 20 ms. Each case gets 7 rounds in alternating order (3 where
a call takes over 80 ms), and its ratio is the median of the paired ratios. Bursts this short say
little about a card that is held at its power limit for minutes.

"OpenCL" is cachegemm on pyopencl arrays, and "CUDA" on torch tensors. Their times include any
re-laying, padding or splitting. torch calls cuBLAS, with TF32 off; for `int8` that is
`torch._int_mm`, which need not reach cuBLAS's best kernel. CLBlast is Debian's build, untuned. In
"numpy in and out", torch's time includes its copies. "standard" is our own default mode."""
_OURS = ("OpenCL", "CUDA")


def _rate(row: dict[str, Any], name: str) -> str:
    rate = row["operations"] / row["seconds"][name] / 1e12
    return f"{rate:.0f}" if rate >= 100 else f"{rate:.1f}"


def cells(row: dict[str, Any]) -> list[str]:
    """Return the type, the shape, each runtime's time and ratios, and the rivals' rates."""
    rivals, own = [name for name in row["seconds"] if name not in _OURS], []
    for name in _OURS:
        ratios = row["ratios"].get(name)
        own += [f"{row['seconds'][name] * 1e3:.3g}"] if ratios is not None else [""]
        own += [", ".join(f"{ratios[x]:.2f}" for x in rivals) if ratios else ""]
    return [row["dtype"], row["name"], *own, ", ".join(f"{x} {_rate(row, x)}" for x in rivals)]


def _spread(rows: list[dict[str, Any]], own: str, rival: str) -> str:
    ratios = [row["ratios"][own][rival] for row in rows if rival in row["ratios"].get(own, ())]
    return f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f})" if ratios else ""


def _summary(groups: dict[str, list[dict[str, Any]]]) -> str:
    lines = [
        [GROUPS[name].title, rival, *figures, _spread(rows, "CUDA", "OpenCL")]
        for name, rows in groups.items()
        for rival in GROUPS[name].rivals
        if any(figures := [_spread(rows, own, rival) for own in _OURS])
    ]
    header = ["Group: geometric mean (worst case)", "Against", *_OURS, "CUDA against OpenCL"]
    return table(header, lines)


def _auto(rows: list[dict[str, Any]]) -> str:
    sizes = list(dict.fromkeys(row["size"] for row in rows))
    lines: dict[str, list[str]] = {}
    for row in rows:
        choice = "CPU" if row["chosen"] == "cpu" else "GPU"
        lines.setdefault(row["dtype"], [row["dtype"]]).append(f"{row['ratio']:.2f} {choice}")
    return table(["Cube", *map(str, sizes)], lines.values())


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
    if "auto" in results:
        parts += [
            '### The choice of `backend="auto"`',
            "On numpy cubes: its speed against the better of the two backends, and its choice.",
            _auto(results["auto"]),
        ]
    columns = [f"{name}, {what}" for name in _OURS for what in ("ms", "ratio")]
    header = ["Group", "Type", "Shape", *columns, "Rival's TOP/s", "Error"]
    lines = [
        [name, *cells(row), f"{row['errors']['OpenCL']:.1e}"]
        for name, rows in groups.items()
        for row in rows
    ]
    return "\n\n".join([*parts, "### Every GPU case", table(header, lines)])
