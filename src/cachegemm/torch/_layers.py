"""What layers become. Each stays the same object, so its hooks and its owners stay too."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .._base import _options
from .._base._problem import Mode
from .._ops._packed import Packed
from ._cuda import check_uncaptured
from ._operators import linear, lookup
from ._stored import _Form, _Stored, packed_behind
from ._weight import FROZEN, Weight, _weight_of


class PackedLayer(nn.Module):
    """A module whose `weight` is packed. That is no parameter, so no optimiser or cast sees it."""

    original: type[nn.Module]  # the class that it had
    _stored: _Stored
    _weight: Weight

    @property
    def weight(self) -> Tensor:
        return self._weight if torch.compiler.is_dynamo_compiling() else self._refresh()

    def _refresh(self) -> Weight:
        if getattr(self._weight, "stored", None) is not self._stored:
            take_over(self, self._assigned(self._weight.detach()))  # after torch.utils.swap_tensors
        weight = vars(self)["_weight"] = self._weight.current()
        return weight

    @property
    def packed(self) -> Packed:
        return packed_behind(self._refresh().handle)

    @property
    def mode(self) -> Mode | None:
        return self._stored.mode

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "mode":
            self._stored.set_mode(None if value is None else _options.mode(value))
            self._refresh()
        elif name != "weight":
            super().__setattr__(name, value)
        elif "_stored" in vars(self):
            if (weight := self._assigned(value)).stored is not self._stored:
                check_replaceable(self)
            take_over(self, weight)
        else:  # `type(layer)(...)` is making a new layer
            self.__class__ = self.original  # type: ignore[assignment]
            setattr(self, name, value)

    def _assigned(self, value: Any) -> Weight:
        """Make the weight of an assignment, which unties this layer from others, as in torch."""
        now = self._stored
        if isinstance(value, Packed):
            check_fits(value, self.weight, now.transposed, "the assigned weight")
            like = torch.empty(0, dtype=now.handle.dtype, device=home_of(now.handle))
            return _weight_of(_Stored(value, like, _Form.of(value), now.mode, now.transposed))
        if not isinstance(value, Tensor) or value.dim() != 2:
            found = f"{value.dim()}-D" if isinstance(value, Tensor) else type(value).__name__
            raise TypeError(f"a weight must be a 2-D tensor or a Packed, not {found}")
        if value.requires_grad and value.is_leaf and not isinstance(value, nn.Parameter):
            raise RuntimeError(FROZEN)  # as from functional_call, whose caller awaits a gradient
        if isinstance(value, Weight):
            if value.is_whole() and value.whole.transposed == now.transposed:
                return value.current()
            value = value.clone()
        packed = now.form.pack(now.oriented(value.detach()))
        return _weight_of(_Stored(packed, value, now.form, now.mode, now.transposed))

    def register_parameter(self, name: str, param: nn.Parameter | None) -> None:
        if name == "weight" or isinstance(param, Weight):
            raise RuntimeError(
                "a packed weight cannot be a parameter, as pruning and the like would make it; "
                "do that before convert, or assign a new weight"
            )
        super().register_parameter(name, param)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        self._stored.move(fn(self._stored.handle.new_empty(0)))
        self._refresh()
        return super()._apply(fn, recurse)

    def extra_repr(self) -> str:
        packed = self._stored.packed
        form = self._stored.form if packed is None else _Form.of(packed)
        stored = f"bits={form.bits}, group={form.group}" if form.bits else f"dtype={form.dtype}"
        mode = self.mode and f"mode={self.mode!r}"
        return ", ".join(filter(None, [super().extra_repr(), stored, mode]))

    def __reduce_ex__(self, protocol: Any) -> Any:
        self._refresh()
        return _blank_layer, (self.original,), self.__getstate__()

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination[f"{prefix}weight"] = self.weight if keep_vars else self.weight.clone()
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(self, state: Any, prefix: str, *others: Any) -> None:
        metadata, strict, missing, _, errors = others
        # The hooks have to run before the weight is taken out, and so not again in torch's method.
        hooks, key = self._load_state_dict_pre_hooks, f"{prefix}weight"
        for hook in hooks.values():
            hook(state, prefix, *others)
        if key in state:
            try:
                self._load_weight(state[key], metadata.get("assign_to_params_buffers", False))
            except (TypeError, ValueError) as error:
                errors.append(f"{key} cannot be loaded: {error}")
        elif strict:
            missing.append(key)
        self._load_state_dict_pre_hooks = {}
        try:
            rest = {name: value for name, value in state.items() if name != key}
            super()._load_from_state_dict(rest, prefix, *others)
        finally:
            self._load_state_dict_pre_hooks = hooks

    def _load_weight(self, value: Any, assign: bool) -> None:
        if not isinstance(value, Tensor):
            raise TypeError(f"it is a {type(value).__name__}, and not a tensor")
        if value.shape != self.weight.shape:
            shapes = tuple(value.shape), tuple(self.weight.shape)
            raise ValueError("it has shape {}, but the layer has {}".format(*shapes))
        value = value.detach().clone() if isinstance(value, Weight) else value.detach()
        if assign:
            self._stored.move(value)
        self._stored.replace(value)
        self._refresh()


class _Multiplying(PackedLayer):
    def forward(self, input: Tensor) -> Any:
        if type(self._weight) is not Weight:
            self._refresh()
        bias: Any = self._parameters.get("bias", False)  # `self.bias` takes a microsecond
        return linear(input, self._stored, self.bias if bias is False else bias)  # type: ignore[arg-type]


class _PackedLinear(_Multiplying, nn.Linear):  # type: ignore[override]
    original = nn.Linear

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "weight_dtype" in state:  # as release 0.2.0 pickled it
            packed, dtype, form, mode = map(
                vars(self).pop, ("packed", "weight_dtype", "form", "mode")
            )
            like = torch.empty(0, dtype=dtype, device="cpu")
            take_over(self, _weight_of(_Stored(packed, like, form, mode, False)))


class _Convolving(_Multiplying):
    """For transformers' Conv1D, which is a linear layer with its weight transposed."""

    def forward(self, x: Tensor) -> Any:
        return super().forward(x)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(nf={self.nf}, nx={self.nx}, {self.extra_repr()})"


class _PackedEmbedding(PackedLayer, nn.Embedding):  # type: ignore[override]
    original = nn.Embedding

    def forward(self, input: Tensor) -> Any:
        if type(self._weight) is not Weight:
            self._refresh()
        return lookup(input, self._stored)


_classes: dict[type, type] = {nn.Linear: _PackedLinear, nn.Embedding: _PackedEmbedding}


def _conv1d() -> Any:
    return getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", None)


def base_of(kind: type) -> type[nn.Module] | None:
    """Return the kind of layer that this class is, of those whose weight can be packed."""
    bases = nn.Linear, nn.Embedding, _conv1d()
    return next((base for base in bases if base and issubclass(kind, base)), None)


def is_transposed(layer: nn.Module) -> bool:
    return base_of(type(layer)) not in (nn.Linear, nn.Embedding)


def home_of(tensor: Tensor) -> torch.device:
    """Return the device for the values that fill this tensor."""
    return torch.device("cpu") if tensor.is_meta else tensor.device


def check_fits(packed: Packed, weight: Tensor, transposed: bool, subject: str) -> None:
    wanted = tuple(weight.shape)[:: 1 if transposed else -1]
    if packed.shape != wanted:
        raise ValueError(
            f"{subject} is a Packed of shape {packed.shape}, but the layer needs the b of "
            f"`input @ b`, of shape {wanted}"
        )


def packed_class(kind: Any) -> Any:
    """Return the class for layers of this kind. A subclass's methods still come before ours."""
    if issubclass(kind, PackedLayer):
        return kind
    if kind not in _classes:
        base, members = base_of(kind), {"original": kind, "__module__": __name__}
        parents: Any = (_Convolving, kind) if kind is base else (kind, packed_class(base))
        _classes[kind] = type(f"_Packed{kind.__name__}", parents, members)
    return _classes[kind]


def check_replaceable(layer: nn.Module) -> None:
    if isinstance(layer, PackedLayer):
        check_uncaptured(layer._stored.handle)


def take_over(layer: nn.Module, weight: Weight) -> None:
    layer.__class__ = packed_class(type(layer))
    layer._parameters.pop("weight", None)
    vars(layer).update(_stored=weight.stored, _weight=weight)


def give_back(layer: PackedLayer) -> None:
    """Make it a plain layer again, whose weight has yet to be set."""
    del vars(layer)["_stored"], vars(layer)["_weight"]
    layer.__class__ = layer.original  # type: ignore[assignment]
    layer._parameters = {"weight": None, **layer._parameters}


def _blank_layer(kind: type[nn.Module]) -> Any:
    return object.__new__(packed_class(kind))


_blank_layer.__module__ = "cachegemm.torch"
