"""Switches torch's hooks on and off, once the program has imported torch."""

from __future__ import annotations

import ctypes
import sys
import warnings
from functools import cache
from typing import Any

from ..._backends import cpu
from ..._base._options import promises_bits
from ..._base._problem import Mode
from ..._machine import _native
from .. import _torch_library
from . import _torch_cuda, _torch_operators

_IN_PARALLEL_REGION = "_ZN2at18in_parallel_regionEv"
# The pointers to torch's own loop, one for each instruction set, for the types that no BLAS has.
# The name spells out the loop's parameters, so it exists only while they are what the hook expects.
_LOOP = (
    "_ZN2at6native12DispatchStubIPFvN3c1010ScalarTypeENS0_13TransposeTypeES4_lllRKNS2_6ScalarE"
    "PKvlS9_lS7_PvlENS0_7cpublas31gemm_stub_DECLARE_DISPATCH_typeEE{}{}E"
)
_NOT_ON_WINDOWS = (
    "on Windows, torch runs its own products, unless the mode promises bits; "
    "cachegemm.torch.convert can speed up a model's layers"
)


def _loop_pointer(torch: Any) -> int:
    """Return the address of the one that torch uses, or 0. AVX2's also serves for AVX-512."""
    best = torch.backends.cpu.get_cpu_capability()
    for name in (best, "AVX2") if best.startswith("AVX") else ("DEFAULT",):
        found = _torch_library.address(_LOOP.format(len(name), name))
        if found and ctypes.c_void_p.from_address(found).value:
            return found
    return 0


def _loop_hook_holds(torch: Any) -> bool:
    before = cpu.products()
    with torch.utils._python_dispatch._disable_current_modes():
        x = torch.ones(52, 52, dtype=torch.int32, device="cpu")
        is_right = torch.equal(torch.addmm(x, x, x, alpha=3, beta=5), (3 * 52 + 5) * x)
    return bool(is_right) and cpu.products() > before


@cache
def _hooks_that_hold(torch: Any) -> tuple[bool, bool]:
    """Tell whether those in the BLAS hold, and the one in torch's loop. Name the others, once."""
    threads = [_torch_library.address(x) for x in (_torch_library.THREADS, _IN_PARALLEL_REGION)]
    blas = loop = False
    if all(threads):
        blas = _native.find_torch(*threads, _loop_pointer(torch))
        loop = _native.hook_torch(False, True, True) and _loop_hook_holds(torch)
    cuda = _torch_cuda.find(torch)
    kinds = {"float32 and float64": blas, "half types and integers": loop, "CUDA tensors": cuda}
    if missed := " or of ".join(kind for kind, holds in kinds.items() if not holds):
        message = f"cachegemm cannot reach the products of {missed} in torch {torch.__version__}"
        warnings.warn(f"{message}; torch runs those", RuntimeWarning, stacklevel=2)
    return blas, loop


@cache
def _say_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def switch(mode: Mode | None) -> None:
    torch = sys.modules["torch"]
    _torch_operators.switch(torch, mode if promises_bits(mode) else None)
    if sys.platform == "win32":
        if mode and not promises_bits(mode):
            _say_once(_NOT_ON_WINDOWS)
        return
    _native.hook_torch(*(_hooks_that_hold(torch) if mode else (False, False)))
    _native.hook_cublas(bool(mode) and not promises_bits(mode))
