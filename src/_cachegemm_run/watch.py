"""Waits for the program to import numpy, and calls `accelerate` before that import returns."""

from __future__ import annotations

import os
import sys

from . import VARIABLE, interpreter, say
from .imports import Watcher

TYPE_CHECKING = False  # importing `typing` would slow every start
if TYPE_CHECKING:
    from .report import Tally

# The other two import numpy, and `accelerate` can be called only when they have finished.
WATCHED = ("numpy", "cachegemm", "torch")


def _accelerate(asked: str | None, tally: Tally | None, speaks: bool) -> None:
    """If this fails, the program can still run on numpy, unless it is promised bits."""
    import warnings

    mode = asked or os.environ.get("CACHEGEMM_MODE", "").strip().lower()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        try:
            import cachegemm

            acceleration = cachegemm.accelerate(mode=asked)
            if tally:
                from cachegemm._integrations.accelerate import _tally

                tally.start(_tally.start)
            if acceleration.mode == "reproducible":
                from . import unreached

                unreached.watch(speaks)
            remarks = [str(warning.message) for warning in caught]
        except Exception as error:
            if mode not in ("", "standard", "fast"):
                raise RuntimeError(
                    f"mode {mode!r} cannot be kept, since cachegemm failed to start: {error}"
                ) from error
            remarks = [f"numpy runs every product, since cachegemm failed to start: {error}"]
    for remark in remarks if speaks else ():
        say(f"cachegemm: warning: {remark}")


def start(mode: str, folder: str, first_process: str) -> None:
    if not first_process:
        first_process = str(os.getpid())
        os.environ[VARIABLE] = "\n".join([mode, folder, first_process, interpreter()])
    is_first = first_process == str(os.getpid())
    tally = None
    if folder:
        from .report import Tally

        tally = Tally(folder, is_first)
    watcher = Watcher(WATCHED, lambda: _accelerate(mode or None, tally, is_first))
    if "numpy" not in sys.modules:
        watcher.start()
        return
    try:  # a .pth file has imported it
        watcher.then()
    except RuntimeError as error:  # which `site` would print, and then go on
        raise SystemExit(f"cachegemm: error: {error}") from None
