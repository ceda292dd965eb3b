"""The CPU backend: the only importer of the compiled module."""

from ._core import address, ffi, lib, with_shortcut
from ._packing import Panels, pack
from ._product import expected_seconds, multiply, plan, products
from ._settings import (
    Kernel,
    default_tuning,
    get_num_threads,
    isa,
    kernels,
    overridden,
    padded_bytes,
    reload,
    set_num_threads,
    thread_count,
)

__all__ = [
    "Kernel",
    "Panels",
    "address",
    "default_tuning",
    "expected_seconds",
    "ffi",
    "get_num_threads",
    "isa",
    "kernels",
    "lib",
    "multiply",
    "overridden",
    "pack",
    "padded_bytes",
    "plan",
    "products",
    "reload",
    "set_num_threads",
    "thread_count",
    "with_shortcut",
]
