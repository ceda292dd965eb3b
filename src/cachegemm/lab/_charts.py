"""Draws an experiment's report with matplotlib, which is imported only here and on demand."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from ._report import Report, in_bytes, in_figures
from ._sweep import ONE_TILE

BLUE, ORANGE, GREY, GREEN = "#0072b2", "#d55e00", "#8c8c8c", "#009e73"  # apart for the colour-blind
WIDTH, DPI = 10, 110  # inches
RATE = "rate (GFLOP/s)"


def image_format(file: Path) -> str:
    """Return the format that the file's name asks for, or raise if it cannot be drawn."""
    try:
        from matplotlib.backend_bases import FigureCanvasBase
    except ImportError:
        raise ValueError('a chart needs matplotlib: pip install "cachegemm[plot]"') from None
    suffix = file.suffix.lower().removeprefix(".")
    if suffix not in FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"}:  # that needs TeX
        raise ValueError(f"{file} must end in an image format, such as .png, .svg or .pdf")
    return suffix


def groups(records: Iterable[Any], field: str) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for record in records:
        found.setdefault(getattr(record, field), []).append(record)
    return found


def _bars(
    axes: Any,
    labels: Sequence[str],
    values: Sequence[float],
    unit: str,
    spreads: Sequence[float] | None = None,
    marked: Sequence[bool] | None = None,
    text: Callable[[float], str] = in_figures,
) -> None:
    """Draw horizontal bars from the top down. Whiskers span the interquartile range."""
    errors = spreads and [x * y for x, y in zip(values, spreads, strict=True)]
    colours = [ORANGE if x else BLUE for x in marked or [False] * len(values)]
    bars = axes.barh(range(len(values)), values, xerr=errors, color=colours, ecolor="black")
    axes.bar_label(bars, [text(x) for x in values], padding=3, fontsize=8)
    axes.set_yticks(range(len(values)), labels, fontsize=9)
    axes.set(xlabel=unit, ylim=(len(values) - 0.4, -0.6))
    axes.margins(x=0.2)


def _pad(figure: Any, report: Report[Any]) -> str:
    kernels = groups(report, "kernel")
    rows, layouts = -(-len(kernels) // 4), len(report) // len(kernels)
    figure.set_figheight(1.2 + rows * (1 + 0.28 * layouts))
    grid = figure.subplots(rows, 4, sharey=True, squeeze=False)
    labels = [
        f"{x.leading_dimension}: {x.layout} ({x.l1_sets})" for x in next(iter(kernels.values()))
    ]
    for axes, (kernel, own) in zip(grid.flat, kernels.items(), strict=True):
        marked = [x.recommended for x in own]
        _bars(axes, labels, [x.gflops for x in own], RATE, [x.spread for x in own], marked)
        axes.set_title(kernel, fontsize=10)
    for axes in grid[:, 0]:
        axes.set_ylabel("leading dimension, in elements\n(L1 sets that a column touches)")
    operand = {"all": "all matrices"}.get(report.settings["operand"], report.settings["operand"])
    return f"Padding {operand}: float32, size {report.settings['size']}; orange is recommended"


def _ladder(figure: Any, report: Report[Any]) -> str:
    axes = figure.subplots()
    axes.set(xscale="log", ylabel="step")
    rates = [x.gflops for x in report]
    _bars(axes, [x.step for x in report], rates, f"{RATE}, logarithmic", [x.spread for x in report])
    axes.set_xlim(min(rates) / 3, max(rates) * 2)
    return f"The ladder: float32, size {report.settings['size']}"


def _sweep(figure: Any, report: Report[Any]) -> str:
    series, vary = groups(report, "series"), report.settings["vary"]
    # The slowest series would lie flat on the axis, so it has a panel of its own.
    apart = "numpy" if ONE_TILE in series else "plain loop"
    figure.set_figheight(6.5 if apart in series else 4.5)
    heights = [2, 1][: 1 + (apart in series)]
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    colours = {"gemm": BLUE, "numpy": GREY, ONE_TILE: ORANGE, "plain loop": GREEN}
    for name, own in series.items():
        axes, sizes, colour = panels[int(name == apart)], [x.size for x in own], colours[name]
        axes.plot(sizes, [x.gflops for x in own], ".-", color=colour, label=name)
        edges = ([x.gflops * (1 + sign * x.spread) for x in own] for sign in (-1, 1))
        axes.fill_between(sizes, *edges, color=colour, alpha=0.2, linewidth=0)
        if own[0].predicted_gflops:
            predicted = [x.predicted_gflops for x in own]
            axes.plot(
                sizes, predicted, "--", color="black", linewidth=1, label=f"{name}, predicted"
            )
    for axes in panels:
        for size in (x.size for x in series["gemm"] if x.size.bit_count() == 1):
            axes.axvline(size, color=GREY, linestyle=":", linewidth=1)
        axes.set(ylabel=RATE, ylim=(0, None))
        axes.legend(loc="lower right")
    side = (
        "m = n = k" if vary == "size" else f"{vary}, with the other sides {report.settings['size']}"
    )
    panels[-1].set_xlabel(f"{side} (elements); dotted lines are powers of two")
    return f"Rate against {vary}: {report.settings['dtype']}"


def _plan(figure: Any, report: Report[Any]) -> str:
    sections = groups(report, "section")
    units = {
        "traffic": "predicted traffic (bytes)",
        "roofline": "bound on the rate (GOP/s)",
        "capacity": f"fetches, with room for {report.settings['capacity']} inputs",
    }
    shown = [name for name in units if name in sections]
    figure.set_figheight(1.2 + 1.9 * len(shown))
    for axes, name in zip(figure.subplots(len(shown)), shown, strict=True):
        labels, values = [x.name for x in sections[name]], [x.value for x in sections[name]]
        marked = [name != "traffic" and x == min(values) for x in values]
        text = in_bytes if name == "traffic" else "{:,.0f}".format
        axes.set(xscale="log", ylabel=name)
        _bars(axes, labels, values, f"{units[name]}, logarithmic", marked=marked, text=text)
        axes.set_xlim(min(values) / 3, max(values) * 2)
    return "The plan for {m}x{n}x{k} {dtype}".format(**report.settings)


def _probe(figure: Any, report: Report[Any]) -> str:
    sections = groups(report, "section")
    figure.set_figheight(5)
    curve, strides = figure.subplots(1, 2, width_ratios=[3, 2])
    sizes = [x.nbytes for x in sections["curve"]]
    curve.plot(sizes, [x.value for x in sections["curve"]], ".-", color=BLUE, label="measured")
    for source, colour, style in (("system", GREEN, "--"), ("cpuinfo", ORANGE, ":")):
        for index, size in enumerate(filter(None, (getattr(x, source) for x in sections["size"]))):
            label = None if index else f"cache sizes from {source}"
            curve.axvline(size, color=colour, linestyle=style, label=label)
    curve.set(xscale="log", yscale="log", xlabel="working set", ylabel="latency of a load (ns)")
    curve.set_xticks(sizes[::4], [in_bytes(x) for x in sizes[::4]], fontsize=8)
    curve.tick_params(axis="x", which="minor", bottom=False)
    curve.yaxis.set_major_formatter("{x:g}")
    curve.legend(loc="lower right", framealpha=1)
    own = sections["stride"]
    unit = "cost of a load from DRAM (ns)"
    _bars(strides, [x.name for x in own], [x.value for x in own], unit, [x.spread for x in own])
    strides.set_ylabel("stride")
    return "The caches, as one core sees them"


def _tune(figure: Any, report: Report[Any]) -> str:
    timed = [x for x in report if x.speedup]
    figure.set_figheight(2.2 + 0.28 * len(timed))
    axes = figure.subplots()
    labels = [
        f"{x.dtype}: {x.candidate if x.candidate.startswith(x.stage) else x.stage}" for x in timed
    ]
    unit = "speed, as a multiple of the settings before"
    _bars(
        axes,
        labels,
        [x.speedup for x in timed],
        unit,
        [x.spread for x in timed],
        [x.kept for x in timed],
    )
    axes.axvline(1, color=GREY, linestyle=":")
    axes.set_ylabel("candidate")
    return "Tuning: the best candidate of each step; the search went on from the orange ones"


_CHARTS = {
    "pad": _pad,
    "ladder": _ladder,
    "sweep": _sweep,
    "plan": _plan,
    "probe": _probe,
    "tune": _tune,
}


def draw(report: Report[Any], file: Path, file_format: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure((WIDTH, 4.5), DPI, layout="constrained")
    title = _CHARTS[report.experiment](figure, report)
    figure.suptitle(f"{title}\n{report.machine}", fontsize=11, parse_math=False)
    figure.supxlabel(textwrap.fill(report.finding, 135), fontsize=9, parse_math=False)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file, format=file_format)
