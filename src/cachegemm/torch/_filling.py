"""Puts tensors and packed weights into a model: all of them, or after an error none."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._base._problem import Mode
from .._ops._packed import Packed
from ._choice import Use, can_hold_packed, identity, uses_in
from ._convert import listed
from ._layers import (
    PackedLayer,
    check_fits,
    check_replaceable,
    give_back,
    home_of,
    is_transposed,
    packed_class,
    take_over,
)
from ._stored import _Form, _Stored
from ._weight import Weight, _weight_of


class Source(NamedTuple):
    """Values by name. The names of one object are tied."""

    values: dict[str, Tensor | Packed | _Stored]
    subject: str  # what a message calls it
    is_complete: bool  # it has every name of a tie, and its tensors are nobody else's

    @classmethod
    def of_mapping(cls, values: Mapping[str, Any]) -> Source:
        for name, value in values.items():
            if not isinstance(value, Tensor | Packed):
                raise TypeError(f"{name} must be a tensor or a Packed, not {type(value).__name__}")
        return cls({_bare(name): x for name, x in values.items()}, "the dict", is_complete=False)


def _bare(name: str) -> str:
    """Leave out what torch.compile's wrappers add to a name."""
    return name.replace("_orig_mod.", "")


def entries_of(model: nn.Module) -> list[Use]:
    return [x._replace(name=_bare(x.name)) for x in uses_in(model)]


def fill(model: nn.Module, source: Source, mode: Mode | None) -> None:
    made: dict[int, Tensor] = {}
    changes = []
    for use, value in _matched(entries_of(model), source):
        _check(use, value, source.subject)
        check_replaceable(use.module)
        if id(value) not in made:
            made[id(value)] = _made(use, value, source, mode)
        changes.append((use, made[id(value)]))
    if mode and not any(isinstance(x, Weight) for x in made.values()):
        raise ValueError(f"mode is for packed weights, and {source.subject} gives the model none")
    _commit(changes)


def _is_cache(use: Use) -> bool:
    """Tell a buffer that a `state_dict` leaves out. A model may make or resize such as it runs."""
    return use.key in use.module._non_persistent_buffers_set


def _matched(uses: list[Use], source: Source) -> list[tuple[Use, Any]]:
    """Find the value for each use."""
    values, names = dict(source.values), {x.name for x in uses}
    if not source.is_complete:  # a checkpoint holds a tied weight under one of its names
        known = {identity(x.tensor): values[x.name] for x in uses if x.name in values}
        values = {x.name: known[key] for x in uses if (key := identity(x.tensor)) in known} | {
            name: x for name, x in values.items() if isinstance(x, Packed) or name not in names
        }
    missing = [
        x.name for x in uses if x.name not in values and (x.tensor.is_meta or not _is_cache(x))
    ]
    faults = [f"it lacks {listed(missing)}"] if missing else []
    if unknown := [name for name in values if name not in names]:
        faults.append(f"the model lacks {listed(unknown)}")
    if faults:
        raise ValueError(f"{source.subject} is of another architecture: {'; '.join(faults)}")
    return [(x, values[x.name]) for x in uses if x.name in values]


def _check(use: Use, value: Any, subject: str) -> None:
    fault = f"{subject} is of another architecture: its {use.name}"
    if not isinstance(value, Tensor):
        transposed = is_transposed(use.module)
        if not can_hold_packed(use) or getattr(value, "transposed", transposed) != transposed:
            kind = type(use.module).__name__
            raise ValueError(f"{fault} is packed, which does not suit the model's {kind}")
        packed_class(type(use.module))  # if that fails, it fails now
        if isinstance(value, Packed):
            return check_fits(value, use.tensor, transposed, fault)
        value = value.oriented(value.handle)
    is_free = _is_cache(use) or nn.parameter.is_lazy(use.tensor)
    if not is_free and value.shape != use.tensor.shape:
        shapes = tuple(value.shape), tuple(use.tensor.shape)
        raise ValueError("{} has shape {}, and the model's {}".format(fault, *shapes))


def _made(use: Use, value: Any, source: Source, mode: Mode | None) -> Tensor:
    """Return what the model will hold. A file also decides its type, and a dict does not."""
    device = home_of(use.tensor)
    if isinstance(value, Tensor):
        if source.is_complete:
            return value.to(device)
        values = value.detach().to(device, use.tensor.dtype, copy=True)
        if not (isinstance(use.module, PackedLayer) and use.key == "weight"):
            return values
        value = copy.deepcopy(use.module._stored)  # a converted layer keeps its form
        value.move(values)
        value.replace(values)
    if isinstance(value, Packed):
        like = torch.empty(0, dtype=use.tensor.dtype, device=device)
        return _weight_of(_Stored(value, like, _Form.of(value), mode, is_transposed(use.module)))
    value.move(value.handle.new_empty(0, device=device))
    value.set_mode(mode or value.mode)
    return _weight_of(value)


def _commit(changes: list[tuple[Use, Tensor]]) -> None:
    parameters: dict[int, nn.Parameter] = {}
    reused: set[int] = set()
    for (_, module, key, old), new in changes:
        if isinstance(new, Weight):
            take_over(module, new)
            continue
        if key in module._buffers:
            module._buffers[key] = new
            continue
        if key == "weight" and isinstance(module, PackedLayer):
            give_back(module)
        if id(new) not in parameters:
            is_float = new.is_floating_point() or new.is_complex()
            if type(old) is nn.Parameter and is_float and not old.is_meta and id(old) not in reused:
                old.data, old.grad = new, None  # an optimiser may hold it
                reused.add(id(old))
                parameters[id(new)] = old
            else:
                parameters[id(new)] = nn.Parameter(new, old.requires_grad and is_float)
        module._parameters[key] = parameters[id(new)]
