"""Keeps numpy from warning of overflow and the like in cachegemm's own use of it."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import copy_context
from typing import Any, TypeVar

import numpy as np

_Result = TypeVar("_Result")


def quietly(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Call a function with numpy's floating-point errors ignored.

    Ctrl-C can keep a `with` block from being undone. numpy holds its settings in the context, so in
    a copy of that the caller's stay as they are.
    """

    def call() -> _Result:
        with np.errstate(all="ignore"):
            return function(*arguments)

    return copy_context().run(call)
