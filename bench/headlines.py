"""Chooses the README's few rows from one machine's records, and draws them."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from . import report
from .cases import GROUPS, OURS
from .records import Machine

MACHINE = "zen3"
BEST_BLAS, CAST = "best of OpenBLAS, MKL, BLIS", "a cast to `float32` for BLAS"
SHOWN = {
    "large": ("large `float32` and `float64`", BEST_BLAS),
    "fast": ('the same from 4096 on, in mode `"fast"`', BEST_BLAS),
    "thin": ("thin, such as 4x4096x4096", BEST_BLAS),
    "stacks": ("stacks of small matrices", "numpy, torch"),
    "half": ("`float16` and `bfloat16`", CAST),
    "contractions": ("`einsum` of tensors", "numpy, torch, TBLIS"),
    "search": ("exact nearest neighbours", "faiss's flat index"),
}
# These are no race: the rival is cachegemm itself, or does only a part of the work.
UNEQUAL = {"search-products", *(x for x, y in GROUPS.items() if y.cases[0].rivals[0][0] == OURS)}
PEER_NAMES = {"xsmm": "libxsmm", "mkl": "MKL", "blis": "BLIS", "onnxruntime": "ONNX Runtime"}
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#555555"


class Headline(NamedTuple):
    group: str
    title: str
    against: str
    ratio: float
    cases: list[float]


def choose(machine: Machine) -> list[Headline]:
    """Return some groups' means on all threads, and the worst case of any group."""
    lines = []
    for name, words in SHOWN.items():
        rows = machine.records[name].rows
        most = max(int(row["threads"]) for row in rows)
        rows = [row for row in rows if int(row["threads"]) == most]
        lines.append(Headline(name, *words, report.mean(rows), list(map(report.ratio, rows))))
    races = [name for name in GROUPS if name in machine.records and name not in UNEQUAL]
    every = ((name, row) for name in races for row in machine.records[name].rows)
    name, row = min(every, key=lambda x: report.ratio(x[1]))
    case = re.sub(r"^\d+ of", "a stack of", row["case"])
    title = f"the worst case: {case} `{row['type']}`, {report.on_threads(row['threads'])}"
    against = PEER_NAMES.get(row["closest"], row["closest"])
    return [*lines, Headline(name, title, against, report.ratio(row), [report.ratio(row)])]


def markdown(machine: Machine) -> str:
    lines = choose(machine)
    marks, notes = report.remarks({x.group: machine.records[x.group] for x in lines})
    rows = [
        [
            x.title,
            x.against,
            ("**{:.2f}**" if x.ratio < 0.995 else "{:.2f}").format(x.ratio) + marks[x.group],
        ]
        for x in lines
    ]
    header = [f"Product, on an {machine.title}", "Against", "Ratio"]
    return "\n\n".join([report.table(header, rows), *notes])


def caption(machine: Machine) -> str:
    """Spell out all that the chart shows. The image holds this text, so a test can compare them."""
    lines = (f"{x.title}, against {x.against}: {x.cases}" for x in choose(machine))
    return "\n".join([machine.title, *lines])


def draw(machine: Machine, file: Path) -> None:
    from matplotlib.figure import Figure

    lines = choose(machine)
    figure = Figure((8.6, 4), 110, layout="constrained")
    axes = figure.subplots()
    for place, line in enumerate(lines):
        colour = ORANGE if line.ratio < 0.995 else BLUE
        axes.barh(place, line.ratio - 1, 0.62, 1, color=colour, alpha=0.8)
        axes.plot(
            line.cases, [place] * len(line.cases), ".", color="black", alpha=0.5, markersize=4
        )
        where = axes.get_yaxis_transform()
        axes.text(1.01, place, f"{line.ratio:.2f}", transform=where, va="center", weight="bold")
    labels = [f"{x.title}\nagainst {x.against}".replace("`", "") for x in lines]
    axes.set_yticks(range(len(lines)), labels, fontsize=8.5)
    axes.set(xscale="log", ylim=(len(lines) - 0.5, -0.5))
    cases = [x for line in lines for x in line.cases]
    limits = min(0.5, 0.9 * min(cases)), 1.1 * max(cases)
    ticks = [0.25, 0.5, 1, 2, 4, 8, 16, 32]
    axes.set_xticks(ticks, [f"{x:g}x" for x in ticks])
    axes.set_xlim(limits)
    axes.minorticks_off()
    axes.axvline(1, color=GREY, linewidth=1)
    axes.set_xlabel("A bar is a group's geometric mean, and a dot is one case.", fontsize=8.5)
    axes.set_title(f"Speed against the fastest peer ({machine.title})", fontsize=10.5)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    figure.savefig(file, metadata={"Description": caption(machine)})
