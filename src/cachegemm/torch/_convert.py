"""`convert`: gives a model's linear layers packed weights."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from .. import _checks
from .._base import _dtypes, _options
from .._base._problem import Mode
from .._ops._packed import Packed
from ._choice import Use, can_hold_packed, gains, heads_of, identity, uses_in
from ._layers import check_replaceable, is_transposed, packed_class, take_over
from ._peft import adapters_in
from ._stored import DEVICE_TYPES, _Form, _Stored, expanded, packed_behind
from ._weight import Weight, _weight_of

_Model = TypeVar("_Model", bound=nn.Module)
_TOLERATED_SHARE = 0.1  # of the weights may stay as they are without a warning
_MOST_NAMES = 6  # in a message


def convert(
    model: _Model,
    *,
    dtype: Any = None,
    bits: int | None = None,
    group: int | None = 32,
    mode: str | None = None,
    skip: str | Iterable[str] = (),
) -> _Model:
    """Give the model's linear layers packed weights, in place, and return it.

    It takes `nn.Linear`, its subclasses that only multiply, transformers' `Conv1D`, and embeddings
    that are tied to one of those. If over a tenth of the weights are in other layers, it warns.

    Args:
        dtype: The float type to store the weights as; by default their own.
        bits, group: Quantise them instead, as `cachegemm.quantize` does. A head gets 8 bits.
        mode: The mode of every product.
        skip: Glob patterns for the names of modules that stay as they are, with all that they hold.

    Raises:
        ValueError, TypeError: An argument or a layer is at fault; the model is unchanged.
    """
    check_model(model)
    form = checked_form(dtype, bits, group)
    chosen_mode = None if mode is None else _options.mode(mode)
    taken, left = _sort(model, _skipped(model, skip))
    heads = heads_of(model) if bits == 4 else set()
    weights = []
    for uses in taken:
        is_head = any(x.module in heads or isinstance(x.module, nn.Embedding) for x in uses)
        weights.append(
            _packed(uses, form._replace(bits=8) if bits and is_head else form, chosen_mode)
        )
    _report(left, sum(uses[0].tensor.numel() for uses in taken))
    for uses, weight in zip(taken, weights, strict=True):
        for use in uses:
            take_over(use.module, weight)
    return model


def check_model(model: Any) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")


def checked_form(dtype: Any, bits: Any, group: Any) -> _Form:
    if bits is not None:
        if dtype is not None:
            raise ValueError("give dtype or bits, not both: quantised weights stand for float32")
        return _Form(None, *_checks.bits_and_group(bits, group))
    if group != _Form().group:
        raise ValueError(f"group={group!r} needs bits: only quantised weights have groups")
    form = _Form(None if dtype is None else _dtypes.named(dtype))
    if dtype is not None and form.dtype.kind in "biu":
        raise TypeError(f"dtype must be a float type, not {form.dtype}; to quantise, give bits")
    return form


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(repr, names[:_MOST_NAMES])) + more


def _skipped(model: nn.Module, skip: Any) -> set[str]:
    """Name the tensors that match a pattern, or lie in a module that does or in an adapter."""
    skip = () if skip is None else skip
    patterns = list(skip) if isinstance(skip, Iterable) and not isinstance(skip, str) else [skip]
    if not all(isinstance(x, str) for x in patterns):
        raise TypeError(f"skip must hold patterns of names, such as '*.attn', not {skip!r}")
    paths = {x.name: list(accumulate(x.name.split("."), "{}.{}".format)) for x in uses_in(model)}
    modules = [name for name, _ in model.named_modules(remove_duplicate=False)]
    names = {*paths, *modules}
    matches = {pattern: {x for x in names if fnmatchcase(x, pattern)} for pattern in patterns}
    if unused := [pattern for pattern, found in matches.items() if not found]:
        warnings.warn(
            f"skip has {listed(unused)}, which no module's whole name matches; "
            "for a name's end, begin with '*.'",
            stacklevel=3,
        )
    matched = adapters_in(model).union(*matches.values())
    return {name for name, path in paths.items() if matched.intersection(path)}


def _sort(model: nn.Module, skipped: set[str]) -> tuple[list[list[Use]], list[Use]]:
    """Return the uses of each matrix that will be packed, and one of each that cannot be.

    A matrix is packed for all of its uses or for none, so that ties hold.
    """
    matrices: dict[Any, list[Use]] = {}
    for use in uses_in(model):
        matrices.setdefault(identity(use.tensor), []).append(use)
    taken, left = [], []
    for uses in matrices.values():
        spared = {(x.module, x.key) for x in uses if x.name in skipped}
        asked = [x for x in uses if (x.module, x.key) not in spared and _is_weight_matrix(x)]
        if not asked:
            continue
        can = not spared and all(can_hold_packed(x) and gains(x.module) for x in uses)
        if can and len({is_transposed(x.module) for x in uses}) == 1:
            taken.append(uses)
        else:
            left.append(asked[0])
    return taken, left


def _is_weight_matrix(use: Use) -> bool:
    is_table = isinstance(use.module, nn.Embedding | nn.EmbeddingBag) or "embed" in use.key
    if is_table or use.key in use.module._buffers or nn.parameter.is_lazy(use.tensor):
        return False
    return use.tensor.dim() >= 2


def _packed(uses: list[Use], form: _Form, mode: Mode | None) -> Weight:
    name, layer, _, weight = next(filter(_is_weight_matrix, uses))
    subject = f"layer {name.removesuffix('.weight')!r}" if "." in name else "the model"
    if weight.device.type not in DEVICE_TYPES:
        advice = "; cachegemm.torch.load fills such a model" if weight.is_meta else ""
        raise ValueError(
            f"{subject} is on {weight.device}, but convert needs the CPU or CUDA{advice}"
        )
    for use in uses:
        packed_class(type(use.module))  # if that fails, it fails now
        check_replaceable(use.module)
    try:
        packed = _pack(weight, is_transposed(layer), form)
    except (TypeError, ValueError) as error:
        raise type(error)(f"the weight of {subject} cannot be packed: {error}") from error
    return _weight_of(_Stored(packed, weight, form, mode, is_transposed(layer)))


def _pack(weight: Tensor, transposed: bool, form: _Form) -> Packed:
    if not isinstance(weight, Weight):
        return form.pack(weight.detach().T if transposed else weight)
    packed = packed_behind(weight.handle)
    if _Form.of(packed) == form:
        return packed
    return form.pack(expanded(packed).to(torch.float32 if form.bits else weight.dtype))


def _report(left: list[Use], taken: int) -> None:
    size = sum(x.tensor.numel() for x in left)
    if size > _TOLERATED_SHARE * (size + taken):
        largest = sorted(left, key=lambda x: -x.tensor.numel())
        kinds = ", ".join(dict.fromkeys(type(x.module).__name__ for x in largest))
        warnings.warn(
            f"convert left {size / (size + taken):.0%} of the weights as they were, since their "
            f"layers ({kinds}) are not plain products, or are tied to one that stays: "
            f"{listed([x.name for x in largest])}; name them in `skip` if that is meant",
            stacklevel=3,
        )
