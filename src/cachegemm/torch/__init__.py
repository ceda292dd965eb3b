"""Runs a torch model's linear layers on packed weights, for inference on the CPU."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeVar

import numpy as np

from .. import _checks
from .._base import _dtypes, _options
from .._integrations._torch_library import gemm_on_its_threads
from .._ops._packed import Packed, pack, quantize

try:
    import torch
    from torch import nn
    from torch.utils._pytree import tree_map_only
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'cachegemm.torch needs torch: pip install "cachegemm[torch]"', name=error.name
    ) from error

__all__ = ["convert"]

_Model = TypeVar("_Model", bound=nn.Module)
_UNCHANGEABLE = (
    "a packed weight cannot be changed in place; assign a new one, or use load_state_dict"
)


_gemm = gemm_on_its_threads()


def convert(
    model: _Model,
    *,
    dtype: Any = None,
    bits: int | None = None,
    group: int | None = 32,
    mode: str | None = None,
) -> _Model:
    """Give the model's `nn.Linear` layers packed weights, in place, and return it.

    Args:
        model: A module on the CPU. Subclasses of `nn.Linear`, and layers whose weight is computed
            by a hook, stay as they are. So does the layer inside `nn.MultiheadAttention`.
        dtype: The float type to store the weights as; by default their own.
        bits, group: Quantise them instead, as `cachegemm.quantize` does.
        mode: The mode of every product.

    Raises:
        ValueError, TypeError: An argument or a layer is at fault; the model is unchanged.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if dtype is not None and bits is not None:
        raise ValueError("give dtype or bits, not both: quantised weights stand for float32")
    form = _Form(None if dtype is None else _dtypes.named(dtype), bits, group)
    if dtype is not None and form.dtype.kind in "biu":
        raise TypeError(f"dtype must be a float type, not {form.dtype}; to quantise, give bits")
    mode = None if mode is None else _options.mode(mode)
    form.pack(torch.empty(0, 0))  # a bad argument shows here, and is not blamed on a layer
    layers = {
        f"layer {name!r}" if name else "the model": (layer, layer.weight)
        for name, layer in model.named_modules()
        if type(layer) is _PackedLinear
        or (type(layer) is nn.Linear and isinstance(layer.weight, nn.Parameter))
    }
    packed: dict[int, Packed] = {}  # layers that share a weight go on sharing it
    for name, (_, weight) in layers.items():
        if weight.device.type != "cpu":
            raise ValueError(f"{name} is on {weight.device}, but convert needs the CPU")
        try:
            if _identity(weight) not in packed:
                packed[_identity(weight)] = form.pack(weight)
        except (TypeError, ValueError) as error:
            raise type(error)(f"the weight of {name} cannot be packed: {error}") from error
    for layer, weight in layers.values():
        _PackedLinear.take_over(layer, packed[_identity(weight)], form, mode)
    return model


def _identity(weight: torch.Tensor) -> int:
    return id(weight.packed if isinstance(weight, _Weight) else weight)


class _Form(NamedTuple):
    """How weights are stored."""

    dtype: Any
    bits: int | None
    group: int | None

    def pack(self, weight: torch.Tensor) -> Packed:
        if isinstance(weight, _Weight):
            weight = weight.unpacked()
        if self.bits is None:
            return pack(weight, trans_b=True, dtype=self.dtype)
        return quantize(weight, self.bits, group=self.group, trans_b=True)


class _Weight(torch.Tensor):
    """Stands in for a converted layer's weight, which is unpacked only when its values are used.

    Models often read a weight's type or shape. And torch's fused transformer layers, which would
    bypass ours, stand back from a tensor subclass.
    """

    packed: Packed

    def __new__(cls, packed: Packed, dtype: torch.dtype) -> _Weight:
        weight: _Weight = cls._make_wrapper_subclass(cls, packed.shape[::-1], dtype=dtype)
        weight.packed = packed
        return weight

    @property
    def data(self) -> torch.Tensor:
        return self

    @data.setter
    def data(self, _: torch.Tensor) -> None:
        raise RuntimeError(_UNCHANGEABLE)

    def __setitem__(self, *_: Any) -> None:
        raise RuntimeError(_UNCHANGEABLE)

    def numpy(self, *, force: bool = False) -> Any:
        return self.unpacked().numpy()

    def unpacked(self) -> torch.Tensor:
        values = np.asarray(self.packed)
        if values.dtype.name == "bfloat16":
            values = values.astype(np.float32)
        return torch.from_numpy(values).T.to(self.dtype).contiguous()

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():  # so that results are plain tensors
            return func(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        names = [x.name for x in func._schema.arguments]
        given = dict(zip(names, args, strict=False)) | (kwargs or {})
        for x in func._schema.arguments:
            if x.alias_info and x.alias_info.is_write and isinstance(given.get(x.name), cls):
                raise RuntimeError(_UNCHANGEABLE)
        args, kwargs = tree_map_only(cls, cls.unpacked, (args, kwargs or {}))
        return func(*args, **kwargs)


class _PackedLinear(nn.Linear):
    """What an `nn.Linear` becomes. It is the same object, so its hooks and its owners stay."""

    packed: Packed
    form: _Form
    mode: str | None
    weight_dtype: torch.dtype

    @classmethod
    def take_over(cls, layer: Any, packed: Packed, form: _Form, mode: str | None) -> None:
        vars(layer).update(packed=packed, form=form, mode=mode, weight_dtype=layer.weight.dtype)
        layer._parameters.pop("weight", None)
        layer.__class__ = cls

    @property
    def weight(self) -> torch.Tensor:  # type: ignore[override]
        return _Weight(self.packed, self.weight_dtype)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            self.packed = self.form.pack(value)
            self.weight_dtype = value.dtype
        else:
            super().__setattr__(name, value)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if input.requires_grad and torch.is_grad_enabled():
            raise RuntimeError(
                "a converted layer computes no gradients, but its input requires one; "
                "call the model under torch.no_grad() or torch.inference_mode()"
            )
        if torch._C._get_tracing_state() or torch.compiler.is_exporting():
            raise RuntimeError(
                "a converted layer cannot be traced or exported, since torch does not compute it"
            )
        if not (input.is_floating_point() or input.is_complex()):
            raise TypeError(f"a linear layer needs a float input, not {input.dtype}")
        x, bias = _view(input, "input"), self._parameters["bias"]
        y = _gemm(
            x,
            self.packed,
            dtype=x.dtype,
            bias=None if bias is None else _view(bias, "bias"),
            mode=self.mode,
            threads=min(torch.get_num_threads(), _options.MAX_THREADS),
        )
        if input.dtype is torch.bfloat16:
            return torch.from_numpy(y.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(y)

    def extra_repr(self) -> str:
        stored = f"bits={self.form.bits}" if self.form.bits else f"dtype={self.packed.dtype}"
        return f"{super().extra_repr()}, {stored}"

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination[f"{prefix}weight"] = _Weight(self.packed, self.weight_dtype).unpacked()
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self,
        state: Any,
        prefix: str,
        metadata: Any,
        strict: bool,
        missing: Any,
        unexpected: Any,
        errors: Any,
    ) -> None:
        key, shape = f"{prefix}weight", self.packed.shape[::-1]
        if key not in state:
            missing.append(key)
        elif state[key].shape != shape:
            errors.append(f"{key} has shape {tuple(state[key].shape)}, but the layer has {shape}")
        else:
            try:
                self.packed = self.form.pack(state[key].to("cpu", self.weight_dtype))
            except ValueError as error:
                errors.append(f"{key} cannot be packed: {error}")
        others = {name: value for name, value in state.items() if name != key}
        super()._load_from_state_dict(others, prefix, metadata, strict, missing, unexpected, errors)


def _view(tensor: torch.Tensor, argument: str) -> Any:
    """See a tensor as a numpy array, with which gemm takes its short path."""
    if tensor.dtype is torch.float32 and tensor.is_cpu:
        return tensor.numpy(force=tensor.requires_grad or tensor.is_neg())
    return _checks.as_array(tensor, argument)
