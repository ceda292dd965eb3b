"""`%load_ext cachegemm` and `%unload_ext cachegemm`, for Jupyter and IPython."""

from __future__ import annotations

from _cachegemm_run import say, spinning

from .accelerate import Acceleration, accelerate

TOO_LATE = f"""\
cachegemm is on, but numpy was imported first, so its BLAS's idle threads keep the cores busy.
Most float32, float64 and complex products therefore stay with numpy. To speed those up too,
restart, and run %load_ext cachegemm before any import, or start with \
{spinning.VARIABLE}={spinning.BRIEF}."""

_loaded: list[Acceleration] = []


def load_ipython_extension(shell: object) -> None:
    """Put `accelerate` in force. IPython calls this for `%load_ext cachegemm`."""
    from .accelerate import _blas

    _loaded.append(accelerate())
    if _loaded[-1].mode in ("standard", "fast") and _blas.holds_the_cores():
        say(TOO_LATE)


def unload_ipython_extension(shell: object) -> None:
    """End what `%load_ext cachegemm` began. IPython calls this for `%unload_ext cachegemm`."""
    while _loaded:
        _loaded.pop().undo()
