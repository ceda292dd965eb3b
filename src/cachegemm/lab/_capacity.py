"""Finds how much memory this process may use: the machine's, or its container's limit."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace").strip()
    except OSError:  # not Linux, or no such controller
        return ""


def _limit_files() -> Iterator[Path]:
    """Name the limit of this process's cgroups (v1 or v2) and of each of their parents.

    A container may see its own cgroup as the root, under a path that exists only on the host.
    """
    for entry in _text(OWN_CGROUPS).splitlines():
        _, controllers, path = entry.split(":", 2)
        own = Path(path.lstrip("/"))
        for folder in (own, *own.parents):
            if not controllers:
                yield CGROUP_ROOT / folder / "memory.max"
            elif "memory" in controllers.split(","):
                yield CGROUP_ROOT / "memory" / folder / "memory.limit_in_bytes"


def memory() -> int:
    if sys.platform == "win32":
        from .._base import _windows

        return _windows.physical_memory()
    limits = [int(text) for text in map(_text, _limit_files()) if text.isdecimal()]  # not "max"
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])
