"""`accelerate`: sends numpy's own products to the kernels, through csrc/python/accelerate."""

from __future__ import annotations

import os
import threading
from typing import Self

from ..._base import _options
from ..._base._problem import Mode

_in_force: list[Acceleration] = []  # the last one decides
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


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


def _put_in_force(accelerations: list[Acceleration]) -> None:
    from . import _hooks

    _hooks.switch(accelerations[-1].mode if accelerations else None)
    _in_force[:] = accelerations


def accelerate(*, mode: str | None = None) -> Acceleration:
    """Send numpy's products to cachegemm's kernels, from now on and in the whole process.

    This reaches `@`, `matmul`, `dot`, `inner`, `tensordot`, `einsum` and their kin, also inside
    other libraries. Apart from rounding, results, errors and warnings stay numpy's.

    Args:
        mode: "standard" and "fast" leave to numpy what it does as fast. "reproducible" takes every
            product, and gives the same bits on every machine. By default, the mode of an earlier
            call that is still in force, else `CACHEGEMM_MODE`.

    Returns:
        An object whose `undo()` ends it. It also serves in a `with` statement.
    """
    from . import _hooks

    with _lock:
        inherits = mode is None and _in_force
        acceleration = Acceleration(_in_force[-1].mode if inherits else _options.mode(mode))
        _hooks.try_out()
        _put_in_force([*_in_force, acceleration])
    return acceleration
