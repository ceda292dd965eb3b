"""The CPU backend: hands products to the C core."""

from ..._machine._native import address, ffi, lib
from ._distances import find_distances
from ._packing import Panels, QuantisedPanels
from ._product import Cpu, products
from ._search import find_nearest
from ._settings import (
    Kernel,
    default_tuning,
    get_num_threads,
    isa,
    kernels,
    machine,
    overridden,
    padded_bytes,
    promise_mode,
    reload,
    set_num_threads,
    thread_count,
)

__all__ = [
    "Cpu",
    "Kernel",
    "Panels",
    "QuantisedPanels",
    "address",
    "default_tuning",
    "ffi",
    "find_distances",
    "find_nearest",
    "get_num_threads",
    "isa",
    "kernels",
    "lib",
    "machine",
    "overridden",
    "padded_bytes",
    "products",
    "promise_mode",
    "reload",
    "set_num_threads",
    "thread_count",
]
