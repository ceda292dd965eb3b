"""Cache-aware matrix multiplication for every numpy type and shape, on CPUs and OpenCL GPUs."""

import typing as _typing

from . import _threadpoolctl
from ._api import _restore_quantised as _restore_quantised  # for pickles
from ._api import devices, gemm, matmul, pack, plan, quantize, to_device
from ._backends.cpu import get_num_threads, set_num_threads
from ._caches import CacheInfo, cache_info
from ._contractions import dot, einsum, tensordot
from ._errors import BackendUnavailableError
from ._nearest import nearest
from ._numpy import accelerate
from ._packed import Packed
from ._padding import empty, leading_dimension, pad, zeros

__version__ = "0.2.0"  # the build reads it from here

if _typing.TYPE_CHECKING:
    from ._plan import Plan
else:  # Python takes a tenth of the package's import time to build this one class.

    def __getattr__(name: str) -> type:
        if name != "Plan":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._plan import Plan

        return Plan

    def __dir__() -> list[str]:
        return [*globals(), "Plan"]


__all__ = [
    "BackendUnavailableError",
    "CacheInfo",
    "Packed",
    "Plan",
    "accelerate",
    "cache_info",
    "devices",
    "dot",
    "einsum",
    "empty",
    "gemm",
    "get_num_threads",
    "leading_dimension",
    "matmul",
    "nearest",
    "pack",
    "pad",
    "plan",
    "quantize",
    "set_num_threads",
    "tensordot",
    "to_device",
    "zeros",
]

_threadpoolctl.register()
