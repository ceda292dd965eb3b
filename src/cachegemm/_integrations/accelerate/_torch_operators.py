"""Takes the place of torch's product operators, on the CPU and on CUDA, while bits are promised.

The hooks below torch do not see every product: it has loops of its own for small ones, and oneDNN
and cuBLAS for others. These kernels see all, at the price of some microseconds for each call. They
stand below autograd, autocast and vmap, which work as before.
"""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from ..._base._dtypes import TYPES
from ..._base._problem import Mode
from ..._base._tracing import outside_compiler
from ..._checks import memory_of
from ..._machine import _native
from .. import _torch_library


class _Operator(NamedTuple):
    ranks: tuple[int, int]  # of the two factors
    adds: bool = False  # a tensor comes before them, and beta scales it
    forms: tuple[str, ...] = ("", ".out")
    widens: bool = False
    trans_a: str = "N"


_UPDATING = ("", ".out", "_")
_WIDENING = (".dtype", ".dtype_out")  # on CUDA, these take `out_dtype` after the tensors
# torch builds mv, matmul, linear, einsum, addbmm and their gradients on these.
_OPERATORS = {
    "mm": _Operator((2, 2), widens=True),
    "bmm": _Operator((3, 3), widens=True),
    "addmm": _Operator((2, 2), True, _UPDATING, widens=True),
    "_addmm_activation": _Operator((2, 2), True),  # of the fused transformer layers
    "baddbmm": _Operator((3, 3), True, _UPDATING, widens=True),
    "addmv": _Operator((2, 1), True, _UPDATING),
    "dot": _Operator((1, 1), forms=("",)),
    "vdot": _Operator((1, 1), forms=("",), trans_a="C"),
}
_INEXACT = ("float16", "bfloat16", "float32", "float64", "complex64", "complex128")

_libraries: list[Any] = []  # the one that holds our kernels, while they are in place
_mode: Mode | None = None  # with None they pass every call on


def _is_void(tensor: Any) -> bool:
    """Tell whether it is empty, or stands for zeros without holding them, as a tangent may."""
    return bool(not tensor.numel() or tensor._is_zerotensor())


def _result_shape(operator: _Operator, tensors: Any, dtype: Any) -> tuple[int, ...] | None:
    """Return None unless torch would plainly accept these."""
    *addend, a, b = tensors
    if (a.ndim, b.ndim) != operator.ranks or a.dtype != b.dtype or a.device != b.device:
        return None
    if a.shape[-1] != b.shape[-min(b.ndim, 2)] or a.shape[:-2] != b.shape[:-2]:
        return None
    shape = (*a.shape[:-1], *b.shape[1:][-1:])
    for x in addend:
        pairs = zip(reversed(x.shape), reversed(shape), strict=False)
        if x.ndim > len(shape) or any(own not in (1, size) for own, size in pairs):
            return None
        if x.dtype not in (a.dtype, dtype) or x.device != a.device:
            return None
    return shape


def _compute(operator: _Operator, tensors: Any, result: Any, alpha: Any, beta: Any) -> None:
    *addend, a, b, out = map(memory_of, (*tensors, result))
    options = {"alpha": alpha, "trans_a": operator.trans_a, "mode": _mode}
    if addend and beta == 1:
        options["bias"] = addend[0]
    elif addend and beta != 0:
        result.copy_(tensors[0])
        options["beta"] = beta
    if result.is_cpu:
        options["threads"] = sys.modules["torch"].get_num_threads()
    _torch_library.gemm_on_its_threads()(a, b, out, **options)


def _kernel(torch: Any, name: str, form: str, original: Any) -> Callable[..., Any]:
    operator, types = _OPERATORS[name], {getattr(torch, x): TYPES.index(x) for x in _INEXACT}
    widens = form in _WIDENING

    @outside_compiler
    def kernel(keys: Any, *arguments: Any, **keywords: Any) -> Any:
        *tensors, dtype = arguments if widens else (*arguments, arguments[-1].dtype)
        a, b = tensors[-2:]
        # No sum of another type is rounded, and nor is an empty one.
        if not _mode or a.dtype not in types or _is_void(a) or _is_void(b):
            return original.call_boxed(keys, *arguments, **keywords)
        alpha, beta = keywords.get("alpha", 1), keywords.get("beta", 1)
        shape = _result_shape(operator, tensors, dtype)
        is_usual = dtype == a.dtype or (dtype == torch.float32 and a.dtype.itemsize == 2)
        has_factors = a.is_complex() or complex(alpha).imag == complex(beta).imag == 0
        if shape is None or not is_usual or not has_factors:
            original.call_boxed(keys, *arguments, **keywords)  # which has the words for a fault
            raise RuntimeError(f'cachegemm cannot give this {name} the bits of mode "{_mode}"')
        start, result = time.perf_counter(), torch.empty(shape, dtype=dtype, device=a.device)
        _compute(operator, tensors, result, alpha, beta)
        operands = (a.shape, types[a.dtype]), (b.shape, types[a.dtype])
        _native.tally(f"torch.{name}", operands, time.perf_counter() - start)
        if name == "_addmm_activation":
            result = (
                torch.nn.functional.gelu(result) if keywords.get("use_gelu") else result.relu_()
            )
        if form in ("", ".dtype"):
            return result
        out = keywords.get("out", tensors[0])
        if (out.shape, out.dtype, out.device) != (shape, dtype, a.device):
            original.call_boxed(keys, *arguments, **keywords)  # which resizes it, or refuses it
        return out.copy_(result)

    return kernel


@outside_compiler
def _linear(x: Any, weight: Any, bias: Any = None) -> Any:
    """Fuse the bias always. torch does for a contiguous x, which a slice is in a batch of one."""
    torch = sys.modules["torch"]
    if _mode and bias is not None and x.ndim != 2 and x.layout is torch.strided:
        x = x.contiguous()
    return torch.ops.aten.linear.default.decompose(x, weight, bias)


def switch(torch: Any, mode: Mode | None) -> None:
    global _mode
    if mode and not _libraries:
        _libraries.append(_registered(torch, mode))
    _mode = mode
    # torch frees a kernel even while a thread is in it, so beside other threads they have to stay.
    if not mode and _libraries and len(sys._current_frames()) == 1:
        _libraries.pop()._destroy()


def _registered(torch: Any, mode: Mode) -> Any:
    if not hasattr(torch.library, "get_kernel"):
        raise RuntimeError(
            f"cachegemm cannot reach the products of torch {torch.__version__}, so it cannot give "
            f'the bits of mode "{mode}"; it needs torch 2.9 or later'
        )
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for device in ("CPU", "CUDA")[: 1 + torch.backends.cuda.is_built()]:
            for key in (device, f"Autograd{device}"):
                library.impl("linear", _linear, key)
            for name, operator in _OPERATORS.items():
                for form in operator.forms + _WIDENING * (operator.widens and device == "CUDA"):
                    original = torch.library.get_kernel(f"aten::{name}{form}", device)
                    kernel = _kernel(torch, name, form, original)
                    library.impl(name + form, kernel, device, with_keyset=True)
    torch.ops.aten.linear.default._dispatch_cache.clear()  # or torch.compile would pass ours by
    return library
