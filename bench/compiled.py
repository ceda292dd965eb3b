"""Builds and loads the benchmarks' loops in C."""

from __future__ import annotations

import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import cffi


@cache
def compiled(name: str, declarations: str, *flags: str) -> Any:
    ffi = cffi.FFI()
    ffi.cdef(declarations)
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name(name), f"{folder}/loop.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, *flags, "-o", built], check=True)
        return ffi.dlopen(built)
