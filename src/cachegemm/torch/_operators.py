"""The torch operators on packed weights, and the way to them from a layer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _has_torch_function_unary,
    _is_tracing,
    _len_torch_dispatch_stack,
    is_grad_enabled,
)
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad, profiler
from torch.compiler import is_dynamo_compiling

from .._base import _options
from .._base._packed import unwrap
from .._integrations import _torch_library
from .._machine._native import run_layer, set_up_layers
from .._ops._gemm import gemm
from . import _cuda
from ._stored import _Stored, as_tensor, expanded, mode_code, packed_behind

# The backward pass expands about so many weights at a time, in whole blocks of quantised rows.
_EXPANDED_ELEMENTS, _EXPANDED_ON_CUDA, _BLOCK = 1 << 21, 1 << 26, 64

_gemm = _torch_library.gemm_on_its_threads()
_gemm_on_cuda: Any = gemm
set_up_layers(Tensor, torch.nn.Parameter, _torch_library.address(_torch_library.THREADS))

# `weight` is a handle: see _Stored. `linear` gives input @ weight.T + bias, or with `transposed`
# input @ weight + bias. `rows` gives weight[indices], or all of it.
_library = torch.library.Library("cachegemm", "DEF")
_library.define(
    "linear(Tensor input, Tensor weight, Tensor? bias, str? mode, bool transposed) -> Tensor",
    tags=torch.Tag.pt2_compliant_tag,
)
_library.define("rows(Tensor weight, Tensor? indices) -> Tensor", tags=torch.Tag.pt2_compliant_tag)
LINEAR, ROWS = torch.ops.cachegemm.linear.default, torch.ops.cachegemm.rows.default


def linear(input: Tensor, stored: _Stored, bias: Tensor | None) -> Any:
    """Call the operator; or its kernel, where torch's dispatcher would have nothing to add."""
    if not (is_dynamo_compiling() or _is_watched(input, bias)):
        result = run_layer(input, stored.contents, bias, stored.mode_code)
        if result is not None:
            return result
        is_plain = type(input) is Tensor and input.is_cuda and not input.is_nested
        if is_plain and stored.handle.is_cuda:
            _cuda.note_use(stored.handle)
            return _gemm_on_cuda(
                input, stored.packed, bias=bias, dtype=input.dtype, mode=stored.mode
            )
    return multiply(input, stored.handle, bias, stored.mode)


def multiply(input: Tensor, handle: Tensor, bias: Tensor | None, mode: str | None) -> Any:
    return _call(lambda x: LINEAR(x, handle, bias, mode, False), input)


def lookup(indices: Tensor, stored: _Stored) -> Any:
    return _call(lambda x: ROWS(stored.handle, x), indices)


def _is_watched(input: Tensor, bias: Tensor | None) -> bool:
    """Tell whether autograd, a transform, a tracer or the profiler has to see a product."""
    return bool(
        _has_torch_function_unary(input)
        or _len_torch_dispatch_stack()
        or _is_tracing()
        or profiler._is_profiler_enabled
        or _has_derivative(input, bias)
    )


def _has_derivative(input: Tensor, bias: Tensor | None) -> bool:
    return bool(
        (is_grad_enabled() and (input.requires_grad or (bias is not None and bias.requires_grad)))
        or forward_ad._current_level >= 0
        or _are_functorch_transforms_active()
    )


def _call(operator: Callable[[Tensor], Tensor], input: Any) -> Tensor:
    # In torch 2.11, `torch.compiler.is_exporting()` is true under torch.compile too.
    if torch.jit.is_tracing() or torch.compiler._is_exporting_flag:  # type: ignore[attr-defined]
        raise RuntimeError(
            "a converted layer cannot be traced or exported, since such a program would not hold "
            "its packed weight; use torch.compile, and cachegemm.torch.save"
        )
    if not (isinstance(input, Tensor) and input.is_nested):
        return operator(input)
    return (_over_jagged if input.layout is torch.jagged else _over_nested)(operator, input)


def _over_jagged(operator: Callable[[Tensor], Tensor], input: Any) -> Tensor:
    return torch.nested.nested_tensor_from_jagged(
        operator(input.values()),
        input.offsets(),
        input.lengths(),
        input._ragged_idx,
        input._maybe_min_seqlen,
        input._maybe_max_seqlen,
    )


def _over_nested(operator: Callable[[Tensor], Tensor], input: Any) -> Tensor:
    parts = input.unbind()
    if input.dim() > 2 and len({x.shape[1:] for x in parts}) == 1:  # then one product takes all
        results = operator(torch.cat(parts)).split([len(x) for x in parts])
    else:
        results = map(operator, parts)
    return torch.nested.as_nested_tensor(list(results))


def _new_product(
    input: Tensor, weight: Tensor, bias: Tensor | None, mode: str | None, transposed: bool
) -> Tensor:
    """Check the arguments of `linear`, and allocate its result."""
    outputs, inputs = weight.shape[::-1] if transposed else weight.shape
    if not (input.is_floating_point() or input.is_complex()):
        raise TypeError(f"a linear layer needs a float input, not {input.dtype}")
    if not input.dim() or input.shape[-1] != inputs:
        raise ValueError(f"the input has shape {tuple(input.shape)}, but the layer takes {inputs}")
    if input.device != weight.device:
        raise ValueError(f"the input is on {input.device}, but the layer on {weight.device}")
    return input.new_empty((*input.shape[:-1], outputs))


def _compute_product(
    input: Tensor, weight: Tensor, bias: Tensor | None, mode: str | None, transposed: bool
) -> Tensor:
    packed = packed_behind(weight)
    storage = unwrap(packed)
    if not transposed:
        result: Tensor | None = run_layer(input, storage.for_shortcut, bias, mode_code(mode))
        if result is not None:
            return result
    result = _new_product(input, weight, bias, mode, transposed)
    options: dict[str, Any] = {"mode": mode}
    if input.is_cuda:
        _cuda.note_use(weight)
    else:
        options["threads"] = min(torch.get_num_threads(), _options.MAX_THREADS)
    with torch.no_grad():
        count = input.shape[:-1].numel()
        rows, out = input.reshape(count, input.shape[-1]), result.view(count, result.shape[-1])
        if not transposed:
            _gemm(rows, packed, out, bias=bias, **options)
            return result
        # A Packed has no transpose, so its rows are expanded a few at a time.
        k, n = packed.shape
        elements = _EXPANDED_ON_CUDA if input.is_cuda else _EXPANDED_ELEMENTS
        step = max(elements // (_BLOCK * max(n, 1)), 1) * _BLOCK
        for top in range(0, k, step):
            if input.is_cuda:  # in the gradient's type, which keeps it on the tensor cores
                block = _cuda.values(packed, input.dtype, inputs=slice(top, top + step)).T
            else:
                block = storage.rows(top, min(top + step, k))
            _gemm(rows, block, out[:, top : top + step], trans_b=True, **options)
        return result if bias is None else result.add_(bias)


class _Product(torch.autograd.function._SingleLevelFunction):
    """The derivatives of `linear`.

    `torch.library.register_autograd` has no tangents, and fails under `torch.func.grad`. A function
    of a single level acts as the derivative of a built-in operator does.
    """

    @staticmethod
    def forward(*arguments: Any) -> Any:
        # Both modes were switched off for this call, but outer transforms need them.
        with (
            torch.enable_grad(),
            forward_ad._set_fwd_grad_enabled(True),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            return LINEAR(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _, ctx.weight, bias, ctx.mode, ctx.transposed = inputs
        ctx.bias_shape = None if bias is None else bias.shape

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        (gradient,) = gradients
        of_input = of_bias = None
        if ctx.needs_input_grad[0]:
            of_input = LINEAR(
                gradient.conj(), ctx.weight, None, ctx.mode, not ctx.transposed
            ).conj()
        if ctx.needs_input_grad[2]:
            of_bias = gradient.sum_to_size(ctx.bias_shape)
        return of_input, None, of_bias, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        return LINEAR(tangents[0], ctx.weight, tangents[2], ctx.mode, ctx.transposed)


def _differentiate(
    input: Tensor, weight: Tensor, bias: Tensor | None, mode: str | None, transposed: bool
) -> Any:
    arguments = input, weight, bias, mode, transposed
    # A compiled graph comes here for each layer, and need not pass the dispatcher twice.
    is_plain = type(input) is type(weight) is Tensor and weight.is_cpu and not transposed
    if is_plain and not _is_watched(input, bias):
        contents = unwrap(packed_behind(weight)).for_shortcut
        if (result := run_layer(input, contents, bias, mode_code(mode))) is not None:
            return result
    if _has_derivative(input, bias):
        with enable_single_level_autograd_function():
            return _Product.apply(*arguments)  # type: ignore[attr-defined]
    with torch._C._AutoDispatchBelowAutograd():
        return LINEAR(*arguments)


def _map_linear(
    info: Any, axes: tuple[Any, ...], input: Tensor, weight: Tensor, bias: Any, *options: Any
) -> tuple[Tensor, int]:
    input = input[None] if axes[0] is None else input.movedim(axes[0], 0)
    if axes[2] is None:
        return LINEAR(input, weight, bias, *options), 0
    result = LINEAR(input, weight, None, *options)
    biases = bias.movedim(axes[2], 0).reshape(info.batch_size, *[1] * (result.dim() - 2), -1)
    return (result + biases).to(result.dtype), 0


def _new_rows(weight: Tensor, indices: Tensor | None) -> Tensor:
    """Check the arguments of `rows`, and allocate its result."""
    if indices is None:
        return weight.new_empty(weight.shape)
    if indices.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"an embedding needs indices of int32 or int64, not {indices.dtype}")
    return weight.new_empty((*indices.shape, weight.shape[1]))


def _read_rows(weight: Tensor, indices: Tensor | None) -> Tensor:
    packed, result = packed_behind(weight), _new_rows(weight, indices)
    if weight.is_cuda:
        _cuda.note_use(weight)
    if indices is None:
        return result.copy_(expanded(packed))
    if indices.device != weight.device:
        raise ValueError(
            f"the indices are on {indices.device}, but the embedding on {weight.device}"
        )
    if weight.is_cuda:
        return result.copy_(
            _cuda.values(packed, result.dtype, indices.flatten()).reshape(result.shape)
        )
    wanted = indices.flatten().clone().numpy()  # numpy() would pin the caller's storage for good
    for index in wanted.min(initial=0), wanted.max(initial=0):
        if wanted.size and not 0 <= index < len(weight):
            raise IndexError(f"index {index} is out of range for {len(weight)} embeddings")
    return result.copy_(as_tensor(unwrap(packed).columns(wanted)).view(result.shape))


def _map_rows(info: Any, axes: tuple[Any, ...], weight: Tensor, indices: Tensor) -> Any:
    return ROWS(weight, indices), axes[1]


_library.impl("linear", _compute_product, "CompositeExplicitAutograd")
_library.impl("linear", _differentiate, "Autograd")
torch.library.register_fake("cachegemm::linear", _new_product, lib=_library)
torch.library.register_vmap("cachegemm::linear", _map_linear, lib=_library)
_library.impl("rows", _read_rows, "CompositeExplicitAutograd")
torch.library.register_fake("cachegemm::rows", _new_rows, lib=_library)
torch.library.register_vmap("cachegemm::rows", _map_rows, lib=_library)
