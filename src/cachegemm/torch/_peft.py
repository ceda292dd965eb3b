"""Keeps what peft trains unpacked, since a packed weight is frozen. peft itself is not imported."""

from __future__ import annotations

from torch import nn

from ._layers import PackedLayer, give_back


def _trained_names(module: nn.Module) -> tuple[str, ...]:
    return getattr(type(module), "adapter_layer_names", ())


def adapters_in(model: nn.Module) -> set[str]:
    """Name the parts of peft's layers that are trained."""
    modules = model.named_modules(remove_duplicate=False)
    return {f"{name}.{x}".removeprefix(".") for name, each in modules for x in _trained_names(each)}


def unpack_module_to_save(parent: nn.Module, name: str, module: nn.Module | None) -> None:
    """A hook for each new submodule. peft wraps a module in this way, and then trains a copy."""
    if (
        name == "original_module"
        and module is not None
        and "modules_to_save" in _trained_names(parent)
    ):
        for layer in module.modules():
            if isinstance(layer, PackedLayer):
                weight = nn.Parameter(layer.weight.clone())
                give_back(layer)
                layer.weight = weight  # type: ignore[misc]
