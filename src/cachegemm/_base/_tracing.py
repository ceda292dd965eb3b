"""Keeps cachegemm out of torch's tracers, transforms and compiler, without importing torch.

cachegemm reads and writes a tensor's memory, which torch does not see. A tracer would record the
result as a constant, and a transform would lose its batch axis or its tangent.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def may_be_traced(torch: Any) -> bool:
    """Tell quickly whether `check_eager` could refuse a plain tensor on this thread."""
    core = torch._C
    return bool(
        core._is_tracing()
        or core._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
        or ((core._len_torch_dispatch_stack() or core._len_torch_function_stack()) and _mode(torch))
    )


def check_eager(tensor: Any, argument: str) -> None:
    """Raise if torch needs to see what is computed from this tensor."""
    torch = sys.modules["torch"]
    if not may_be_traced(torch):
        return
    core = torch._C
    if tracer := "torch.jit.trace" if core._is_tracing() else _mode(torch):
        raise traced(argument, tracer)
    # A tensor from outside a transform is an ordinary one, but a result that torch allocates for it
    # would belong to the transform.
    if core._functorch.is_functorch_wrapped_tensor(tensor) or (
        tensor.is_cuda and core._are_functorch_transforms_active()
    ):
        raise traced(argument, "vmap or another transform of torch.func")
    # Inside an operator's kernel, autograd has had its turn, and cannot be asked.
    below = core._dispatch_tls_is_dispatch_key_excluded(core.DispatchKey.AutogradFunctionality)
    if not below and torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise TypeError(f"{argument} carries a forward tangent, which would be lost; use .detach()")


def traced(argument: str, tracer: str) -> TypeError:
    return TypeError(
        f"{argument} is a tensor under {tracer}, which cannot follow cachegemm's work; "
        "use torch's own operators there, or wrap the call in a torch.library.custom_op"
    )


def _mode(torch: Any) -> str | None:
    """Name the tracer among the active modes. Others, such as a FLOP counter, do no harm."""
    keys, active = torch._C._TorchDispatchModeKey, torch._C._get_dispatch_mode
    if active(keys.PROXY) or torch._ops._get_dispatch_mode_pre_dispatch(keys.PROXY):
        return "make_fx or torch.export"
    if active(keys.FAKE):
        return "FakeTensorMode"
    return "FunctionalTensorMode" if active(keys.FUNCTIONAL) else None


def outside_compiler(function: _Function) -> _Function:
    """Make a function run as plain Python under `torch.compile`, with all that it calls.

    The compiler would turn its numpy operations into torch's, whose types and memory differ.
    """

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        frames = sys.modules.get("torch._C._dynamo.eval_frame")
        # Unlike torch.compiler.is_compiling, this also answers between two compiled graphs.
        compiler = getattr(frames, "get_eval_frame_callback", None)
        if compiler and compiler():
            return sys.modules["torch"].compiler.disable(function)(*arguments, **keywords)
        return function(*arguments, **keywords)

    return cast(_Function, call)
