"""`accelerate`: sends numpy's and torch's own products, and scipy's distances, to the kernels."""

from __future__ import annotations

import sys
import threading
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, Self

from _cachegemm_run.imports import Watcher

from ..._base import _options
from ..._base._forks import at_fork
from ..._base._problem import Mode

_in_force: list[Acceleration] = []  # the last one decides
_lock = threading.RLock()
at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Acceleration:
    """What `accelerate` returns. It ends with its `with` block, or with `undo`."""

    def __init__(self, mode: Mode) -> None:
        self.mode: Mode = mode

    def undo(self) -> None:
        """Restore what was there. Others that are in force stay so; a second call does nothing."""
        with _lock:
            if self in _in_force:
                _put_in_force([x for x in _in_force if x is not self])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        return (
            f"<cachegemm.accelerate(mode={self.mode!r}){'' if self in _in_force else ', undone'}>"
        )


class _Promise(NamedTuple):
    """Puts a mode in force in the process that unpickles it."""

    mode: Mode

    def __reduce__(self) -> tuple[Any, ...]:
        return _keep, (self.mode,)


def _keep(mode: Mode) -> _Promise:
    accelerate(mode=mode)
    return _Promise(mode)


def _pass_on(mode: Mode | None) -> None:
    """Make multiprocessing's new processes keep this mode, however they are started.

    Each is sent a copy of its parent's settings. The environment would not do, since the children
    of a fork server have the server's.
    """
    if mode or "multiprocessing" in sys.modules:
        import multiprocessing

        settings = vars(multiprocessing.current_process())["_config"]
        settings["cachegemm"] = mode and _Promise(mode)


def _put_in_force(accelerations: list[Acceleration]) -> None:
    from . import _hooks

    mode = accelerations[-1].mode if accelerations else None
    _hooks.switch(mode)
    _pass_on(mode if _options.promises_bits(mode) else None)
    _in_force[:] = accelerations
    for watcher in _awaiting:
        if sys.modules.get(watcher.names[0]):
            watcher.then()
        else:
            (watcher.start if mode else watcher.stop)()


def _switch(hooks: str) -> None:
    module = import_module(hooks, __name__)
    with _lock:
        module.switch(_in_force[-1].mode if _in_force else None)


# Each library that is not imported yet, and our module with its hooks.
_AWAITED = {
    "torch": "._torch",
    "scipy.spatial.distance": "._scipy",
    "scipy.linalg": "._scipy_blas",
    "sklearn.metrics._pairwise_distances_reduction": "._sklearn",
}
_awaiting = [Watcher((name,), partial(_switch, hooks)) for name, hooks in _AWAITED.items()]


def accelerate(*, mode: str | None = None) -> Acceleration:
    """Send numpy's and torch's products to our kernels, from now on and in the whole process.

    This reaches `@`, `matmul`, `dot`, `inner`, `tensordot`, `einsum` and their kin, also inside
    other libraries, and scipy's `cdist`, `pdist` and calls of its BLAS. Apart from rounding,
    results, errors and warnings stay what they were.

    Args:
        mode: "standard" and "fast" leave to numpy what it does as fast. "reproducible" and
            "batch_invariant" take every product, and give it the bits that `gemm` does; they also
            become the default of cachegemm's own functions, and hold in multiprocessing's new
            processes. By default, the mode of an earlier call that is still in force, else
            `CACHEGEMM_MODE`.

    Returns:
        An object whose `undo()` ends it. It also serves in a `with` statement.
    """
    from . import _hooks

    with _lock:
        inherits = mode is None and _in_force
        acceleration = Acceleration(_in_force[-1].mode if inherits else _options.mode(mode))
        _hooks.check(acceleration.mode)
        try:
            _put_in_force([*_in_force, acceleration])
        except BaseException:
            acceleration.undo()
            raise
    return acceleration
