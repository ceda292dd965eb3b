"""Cache-aware matrix multiplication for every numpy type and shape, on CPUs and GPUs."""

import typing as _typing

from _cachegemm_run import spinning as _spinning

_spinning.shorten_for_load_ext()  # before numpy is imported

# ruff: noqa: E402
from ._backends.cpu import get_num_threads, set_num_threads
from ._base._errors import BackendUnavailableError
from ._integrations import _threadpoolctl
from ._integrations._ipython import load_ipython_extension as load_ipython_extension
from ._integrations._ipython import unload_ipython_extension as unload_ipython_extension
from ._integrations.accelerate import accelerate
from ._machine._caches import CacheInfo, cache_info
from ._ops._devices import devices, to_device
from ._ops._distances import cdist, pdist
from ._ops._gemm import gemm, plan
from ._ops._matmul import matmul
from ._ops._nearest import nearest
from ._ops._packed import Packed, pack, quantize
from ._ops._packed import _restore_quantised as _restore_quantised  # for pickles
from ._ops._padding import empty, leading_dimension, pad, zeros
from ._ops.einsum import dot, einsum, tensordot

__version__ = "0.3.0"  # the build reads it from here

if _typing.TYPE_CHECKING:
    from ._base._plan import Plan
else:  # Python takes a tenth of the package's import time to build this one class.

    def __getattr__(name: str) -> type:
        if name != "Plan":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._base._plan import Plan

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
    "cdist",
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
    "pdist",
    "plan",
    "quantize",
    "set_num_threads",
    "tensordot",
    "to_device",
    "zeros",
]

_threadpoolctl.register()
