"""Switches the hooks in scipy's `cdist` and `pdist` on and off, once the program has imported them.

Both look up a record for their metric on each call, and call a function in it. Those functions are
replaced, so it does not matter when or how a program has imported `cdist` and `pdist` themselves.
"""

from __future__ import annotations

import sys
import warnings
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..._base import _options
from ..._base._problem import DISTANCES, Mode
from ..._machine import _native
from ..._ops import _distances

MODULE = "scipy.spatial.distance"
_UNSERVED = -2  # this and the -1 are as in csrc/python/accelerate/scipy.c
_NUMBERS = {name: number for number, name in enumerate(DISTANCES)} | {"minkowski": -1}


class Hook(NamedTuple):
    record: Any
    field: str
    original: Any
    replacement: Any
    serves: bool  # else it is there only to warn that promised bits are not given


def _agrees(original: Any, function: str, metric: str) -> bool:
    """Tell whether scipy means the same by a metric. Before 1.15, its "jaccard" compared values."""
    x = np.array([[0, 0, 0], [1, 2, 0], [1, 3, 5], [np.nan, 2, 1]])
    arrays = (x, x) if function == "cdist" else (x,)
    ours = getattr(_distances, function)(*arrays, metric.replace("minkowski", "euclidean"))
    return bool(np.allclose(original(*arrays, out=None), ours, equal_nan=True))


@cache
def _hooks(module: Any) -> list[Hook]:
    hooks = []
    try:
        for metric, record in module._METRICS.items():
            for function in "cdist", "pdist":
                original = getattr(record, f"{function}_func")
                serves = metric in _NUMBERS and _agrees(original, function, metric)
                number = _NUMBERS[metric] if serves else _UNSERVED
                hook = _native.scipy_hook(original, number, f"scipy.{function} {metric}")
                hooks.append(Hook(record, f"{function}_func", original, hook, serves))
    except (AttributeError, TypeError):  # scipy has moved or changed its records
        message = (
            f"cachegemm cannot reach cdist and pdist in scipy {sys.modules['scipy'].__version__}"
        )
        warnings.warn(f"{message}; scipy runs those", RuntimeWarning, stacklevel=2)
        return []
    return hooks


def switch(mode: Mode | None) -> None:
    """Where another's function has come on top, ours stays under it and passes every call on."""
    for record, field, original, replacement, serves in _hooks(sys.modules[MODULE]):
        on = mode is not None and (serves or _options.promises_bits(mode))
        if getattr(record, field) is (original if on else replacement):
            vars(record)[field] = replacement if on else original  # the records are frozen
