"""Tells where an operand lives, without importing the library that made it."""

from __future__ import annotations

import sys

import numpy as np

from ._problem import PackedStorage


def is_instance(value: object, module: str, *classes: str) -> bool:
    """Test against classes of an optional package, without importing it."""
    loaded = sys.modules.get(module)
    return loaded is not None and any(
        isinstance(value, getattr(loaded, name, ())) for name in classes
    )


def on_device(value: object) -> bool:
    if type(value) is np.ndarray:
        return False
    if isinstance(value, PackedStorage):
        return value.on_device
    return is_instance(value, "pyopencl.array", "Array")
