"""Registers what has to happen around a `fork`, on the systems that have one."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable


def at_fork(**handlers: Callable[[], object]) -> None:
    """Take the keywords of `os.register_at_fork`."""
    if sys.platform != "win32":
        os.register_at_fork(**handlers)
