"""`%load_ext cachegemm` and `%unload_ext cachegemm`, for Jupyter and IPython."""

from __future__ import annotations

import os

from _cachegemm_run import say, spinning

from .._base import _options
from .accelerate import Acceleration, _in_force, accelerate

TOO_LATE = f"""\
cachegemm is on, but numpy was imported first, so its BLAS's idle threads keep the cores busy.
Most float32, float64 and complex products therefore stay with numpy. To speed those up too,
restart, and run %load_ext cachegemm before any import, or start with \
{spinning.VARIABLE}={spinning.BRIEF}."""

_loaded: list[Acceleration] = []


def load_ipython_extension(shell: object) -> None:
    """Put `accelerate` in force. IPython calls this for `%load_ext cachegemm`."""
    from .accelerate import _blas

    # The package reads the variable only once, but a notebook may have changed it since.
    asked = os.environ.get("CACHEGEMM_MODE", "").strip()
    mode = _options.choice(asked, _options.MODES, "CACHEGEMM_MODE") if asked else None
    _loaded.append(accelerate(mode=mode or (None if _in_force else "standard")))
    if not _options.promises_bits(_loaded[-1].mode) and _blas.holds_the_cores():
        say(TOO_LATE)


def unload_ipython_extension(shell: object) -> None:
    """End what `%load_ext cachegemm` began. IPython calls this for `%unload_ext cachegemm`."""
    while _loaded:
        _loaded.pop().undo()
