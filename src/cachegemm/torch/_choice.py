"""Finds a model's weight matrices, and decides which of them can be packed."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.utils._python_dispatch import TorchDispatchMode

from ._layers import PackedLayer, base_of, is_transposed
from ._weight import Weight

aten = torch.ops.aten

_HEAD_NAMES = ("lm_head", "head", "classifier", "score")
_PRODUCTS = [aten.mm], [aten.addmm], [aten.mm, aten.add], [aten.mm, aten.add_]


class Use(NamedTuple):
    """One name of a tensor in a model."""

    name: str
    module: nn.Module
    key: str  # the name's last part
    tensor: Tensor


def uses_in(model: nn.Module) -> Iterator[Use]:
    """Give every parameter, buffer and packed weight, under each of its names."""
    for prefix, module in model.named_modules(remove_duplicate=False):
        own: dict[str, Any] = {"weight": module.weight} if isinstance(module, PackedLayer) else {}
        for key, tensor in (own | module._parameters | module._buffers).items():
            if tensor is not None:
                yield Use(f"{prefix}.{key}".removeprefix("."), module, key, tensor)


def identity(tensor: Tensor) -> Any:
    """Return what is equal for tied tensors."""
    if isinstance(tensor, Weight):
        return tensor.stored if tensor.is_whole() else id(tensor)
    is_plain = type(tensor) in (Tensor, nn.Parameter) and tensor.layout is torch.strided
    if is_plain and not tensor.is_nested and tensor.data_ptr():
        return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
    return id(tensor)


def can_hold_packed(use: Use) -> bool:
    """Tell whether the layer would compute the same with this weight packed."""
    layer, weight = use.module, use.tensor
    if isinstance(layer, PackedLayer):
        return use.key == "weight"
    return (
        use.key == "weight"
        and base_of(type(layer)) is not None
        and (type(weight) is nn.Parameter or (isinstance(weight, Weight) and weight.is_whole()))
        and weight.dim() == 2
        and (weight.is_floating_point() or weight.is_complex())
        and weight.layout is torch.strided
        and getattr(layer, "max_norm", None) is None  # with which an embedding rescales its rows
        and not parametrize.is_parametrized(layer)
        and not any(hasattr(layer, name) for name in ("packed", "mode", "original"))
    )


def gains(layer: nn.Module) -> bool:
    """Tell whether a layer that can hold a packed weight would not just expand it in each call."""
    if isinstance(layer, nn.modules.linear.NonDynamicallyQuantizableLinear):
        return False  # MultiheadAttention hands its weight to a fused operator
    base: Any = base_of(type(layer))
    is_plain = type(layer).forward is base.forward
    return (
        is_plain
        or base is nn.Embedding
        or isinstance(layer, PackedLayer)
        or _only_multiplies(layer)
    )


class _Recorder(TorchDispatchMode):
    """Lists the operators that compute something."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[Any] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not func.is_view and func is not aten._unsafe_view.default:
            self.seen.append(func.overloadpacket)
        return func(*args, **kwargs or {})


def _only_multiplies(layer: Any) -> bool:
    """Try a subclass's own `forward`, on a copy that has no values."""
    width = layer.weight.shape[0 if is_transposed(layer) else 1]
    try:
        with torch.inference_mode(False), torch.no_grad():
            trial = copy.copy(layer)
            trial._parameters, trial._buffers = (
                {
                    key: x if x is None else torch.empty_like(x, device="meta")
                    for key, x in own.items()
                }
                for own in (layer._parameters, layer._buffers)
            )
            input = trial.weight.new_empty(2, width)
            with _Recorder() as recorder:
                type(layer).forward(trial, input)
    except Exception:  # it takes other arguments, or needs values
        return False
    return recorder.seen in _PRODUCTS


def heads_of(model: nn.Module) -> set[nn.Module]:
    """Find the layers that turn a model's last hidden state into its scores."""
    modules = list(model.modules())
    heads = {x for name, x in model.named_modules() if name.rpartition(".")[2] in _HEAD_NAMES}
    for module in modules:
        with suppress(AttributeError, NotImplementedError):  # it has none, or cannot tell
            heads.update(module.get_output_embeddings().modules())  # type: ignore[operator]
    words = max((x.num_embeddings for x in modules if isinstance(x, nn.Embedding)), default=None)
    last = [x for x in modules if isinstance(x, nn.Linear)][-1:]
    return heads | {x for x in last if x.out_features == words}
