"""Shows a command's progress on standard error."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..lab._report import Progress

LOG_SECONDS = 5  # between lines of progress, where standard error is not a terminal


def _in_lines() -> Progress:
    logged = -float("inf")

    def log(stage: str, share: float) -> None:
        nonlocal logged
        if time.monotonic() - logged > LOG_SECONDS:
            logged = time.monotonic()
            print(f"{share:4.0%} {stage}", file=sys.stderr, flush=True)

    return log


def _in_a_bar(stack: ExitStack) -> Progress:
    import rich.progress
    from rich.console import Console

    display = rich.progress.Progress(
        rich.progress.SpinnerColumn(),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeElapsedColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=2,  # drawing takes a core from whatever is being timed
        redirect_stdout=False,
    )

    def draw(stage: str, share: float) -> None:
        if not display.tasks:
            stack.enter_context(display).add_task(stage, total=1)
        display.update(display.task_ids[0], description=stage, completed=share)

    return draw


@contextmanager
def progress() -> Iterator[Progress]:
    """Show progress from the first report on, so that a refusal stands alone."""
    with ExitStack() as stack:
        yield _in_a_bar(stack) if sys.stderr.isatty() else _in_lines()
