"""Rewrites the docs' tables and the README's chart from the records: `python -m bench.pages`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from . import headlines, records, report
from .cases import GROUPS
from .gpu import tables as gpu
from .records import ROOT, Machine
from .suites import SUITES

README = ROOT / "README.md"
PERFORMANCE = [ROOT / "docs" / x for x in ("performance.md", "gpu-performance.md")]
CHART = ROOT / "docs" / "speed.png"
SECTION = re.compile(r"(<!-- ([\w-]+):start -->\n).*?(<!-- \2:end -->)", re.DOTALL)

Layout = Callable[[report.Records], str]


def _in_order(layout: Callable[..., str]) -> Layout:
    """Adapt a layout that takes its records one by one, and leaves their remarks to us."""
    return lambda found: "\n\n".join([layout(*found.values()), *_plain_remarks(found)])


def _plain_remarks(found: report.Records) -> Iterable[str]:
    return (x.facts["remark"] for x in found.values() if "remark" in x.facts)


def sections() -> dict[str, tuple[list[str], Layout]]:
    """Return the records that each section of the performance pages shows, and its layout."""
    singles = {"limits": report.limits}
    singles |= {"dask": report.dask, **gpu.LAYOUTS}
    singles |= {"distances": report.distances}
    singles |= {name: partial(report.programs, suite) for name, suite in SUITES.items()}
    singles |= dict.fromkeys(("windows", "windows-small-pages"), report.windows)
    return {
        "losses": (list(GROUPS), report.losses),
        "cpu": (list(GROUPS), report.summary),
        **{name: ([name], _in_order(layout)) for name, layout in singles.items()},
        "cliffs": (["cliffs", "cliffs-suspects"], _in_order(report.cliffs)),
        **{x: ([x, f"{x}-worst"], _in_order(report.choices)) for x in ("choices", "torch-choices")},
        "gpu": ([f"gpu-{name}" for name in gpu.GROUPS], gpu.summary),
        "gpu-sweep": (["gpu-sweep", "gpu-sweep-worst"], _in_order(gpu.sweep)),
    }


def _section(name: str, machines: dict[str, Machine]) -> str:
    if name == "headlines":
        return headlines.markdown(machines[headlines.MACHINE])
    (names, layout), parts = sections()[name], []
    for file, machine in machines.items():
        if found := {x: machine.records[x] for x in names if x in machine.records}:
            used = "" if name == "losses" else report.libraries(found)
            source = f"[{machine.title}](../bench/results/{file}.toml)"
            parts += [f"{source}{'; ' * bool(used)}{used}:", layout(found)]
    return "\n\n".join(parts)


def text(page: Path) -> str:
    """Return the page, with what stands between each `NAME:start` and `NAME:end` made afresh."""
    machines = records.machines()
    return SECTION.sub(
        lambda x: f"{x[1]}{_section(x[2], machines)}\n{x[3]}", page.read_text("utf-8")
    )


def write_tables() -> None:
    for page in README, *PERFORMANCE:
        page.write_text(text(page), "utf-8")


def write() -> None:
    write_tables()
    headlines.draw(records.machines()[headlines.MACHINE], CHART)


if __name__ == "__main__":
    write()
