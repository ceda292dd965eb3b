"""Prints tables and JSON, and writes CSV."""

from __future__ import annotations

import csv
import dataclasses
import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import rich.box
from rich.console import Console
from rich.progress_bar import ProgressBar
from rich.table import Table

BAR_WIDTH = 12
PIPE_WIDTH = 132  # where no terminal sets the width
ROOMY_WIDTH = 100  # from here up, columns stand two spaces apart


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with the status that stands for a fault


def console() -> Console:
    """Return a console that prints text as it is: a file's name may look like markup."""
    width = None if sys.stdout.isatty() else PIPE_WIDTH
    return _Console(width=width, markup=False, emoji=False, highlight=False)


def bar(value: float, largest: float) -> ProgressBar:
    style = "bar.complete"
    return ProgressBar(largest or 1, value, BAR_WIDTH, complete_style=style, finished_style=style)


def table(header: Sequence[str], sections: Iterable[Iterable[Sequence[Any]]]) -> Table:
    """Lay out sections of rows. A heading that starts with ">" has its column set to the right."""
    padding = (0, int(console().width >= ROOMY_WIDTH))
    result = Table(
        padding=padding,
        box=rich.box.SIMPLE_HEAD,
        caption_justify="left",
        pad_edge=False,
        collapse_padding=True,
        show_edge=False,
    )
    for title in header:
        justify: Any = "right" if title.startswith(">") else "left"
        result.add_column(
            title.removeprefix(">"), justify=justify, overflow="fold", no_wrap=justify == "right"
        )
    for index, rows in enumerate(sections):
        if index:
            result.add_row()
        for row in rows:
            cells = ("" if x is None else x if isinstance(x, ProgressBar) else str(x) for x in row)
            result.add_row(*cells)
    return result


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=dataclasses.asdict))


def write_csv(records: Sequence[Any], file: Path) -> None:
    rows = [dataclasses.asdict(record) for record in records]
    with file.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(rows[0]) if rows else [])
        writer.writeheader()
        writer.writerows(rows)
