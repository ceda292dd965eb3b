"""Prints tables, JSON and progress, and writes CSV."""

from __future__ import annotations

import csv
import dataclasses
import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import rich.box
import rich.progress
from rich.console import Console
from rich.progress_bar import ProgressBar
from rich.table import Table

from ..lab._report import Progress

BAR_WIDTH = 12
PIPE_WIDTH = 132  # where no terminal sets the width
ROOMY_WIDTH = 100  # from here up, columns stand two spaces apart
LOG_SECONDS = 5  # between lines of progress, where standard error is not a terminal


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


@contextmanager
def progress() -> Iterator[Progress]:
    """Show progress on standard error from the first report on, so that a refusal stands alone."""
    errors = Console(stderr=True)
    display = rich.progress.Progress(
        rich.progress.SpinnerColumn(),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeElapsedColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
        console=errors,
        transient=True,
        refresh_per_second=2,  # drawing takes a core from whatever is being timed
        redirect_stdout=False,
    )
    logged = -float("inf")

    def log(stage: str, share: float) -> None:
        nonlocal logged
        if time.monotonic() - logged > LOG_SECONDS:
            logged = time.monotonic()
            print(f"{share:4.0%} {stage}", file=sys.stderr, flush=True)

    with ExitStack() as stack:

        def draw(stage: str, share: float) -> None:
            if not display.tasks:
                stack.enter_context(display).add_task(stage, total=1)
            display.update(display.task_ids[0], description=stage, completed=share)

        yield draw if errors.is_terminal else log
