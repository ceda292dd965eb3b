"""One packed weight, which tied layers share: how it is packed, replaced and moved."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._base import _options
from .._base._packed import unwrap
from .._base._problem import Mode
from .._ops._packed import Packed, pack, quantize
from . import _cuda

DEVICE_TYPES = ("cpu", "cuda")
# Rounding after a write may lose this share of the change, and move the other outputs' weights by
# this share of their norm. They move only if another tool quantised them; 8 bits are then enough.
_MOST_LOSS, _MOST_DRIFT = 1 / 4, 1 / 128


class _Form(NamedTuple):
    """How floats are packed: quantised if there are `bits`, else as `dtype` or as they are."""

    dtype: Any = None
    bits: int | None = None
    group: int | None = 32

    @classmethod
    def of(cls, packed: Packed) -> _Form:
        storage = unwrap(packed)
        return cls(None, storage.bits, storage.group) if storage.bits else cls(packed.dtype)

    def pack(self, values: Tensor) -> Packed:
        """Pack a matrix with a row for each output."""
        if self.bits is None:
            return pack(values, trans_b=True, dtype=self.dtype)
        return quantize(values, self.bits, group=self.group, trans_b=True)


def as_tensor(array: Any) -> Tensor:
    """Like `torch.as_tensor`, which lacks numpy's bfloat16, and obeys the default device."""
    if isinstance(array, Tensor):
        return array
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def expanded(packed: Packed) -> Tensor:
    """Return the values in their own type, with a row for each output."""
    if unwrap(packed).backend == "cuda":
        return _cuda.values(packed)
    return as_tensor(unwrap(packed).rows(0, packed.shape[0])).T


def placed(packed: Packed, device: torch.device) -> Packed:
    """Return the same matrix on this device."""
    if device.type not in DEVICE_TYPES:
        raise ValueError(f"packed weights cannot be on {device}, only on the CPU or a CUDA device")
    if _cuda.device_of(packed) == device:
        return packed
    return pack(packed) if device.type == "cpu" else _cuda.moved(packed, device)


def packed_behind(handle: Tensor) -> Packed:
    packed: Packed | None = getattr(handle.untyped_storage(), "packed", None)
    if packed is None:
        raise RuntimeError(
            "this packed weight has no values: it has been on the meta device, or is a copy in a "
            "traced graph; fill the model with cachegemm.torch.load or load_state_dict"
        )
    return packed


class Aliases:
    """Shared by a weight's views. If it gets new `data` they keep the `former`, as in torch."""

    former: _Stored | None = None


class _Stored:
    """A `Packed`, which is the b of `input @ b`, and what its layers need to know of it.

    Operators take only tensors, so `handle` stands for it there. That has the shape, type and
    device of a linear layer's weight, but only one element, and its storage refers to the `Packed`.
    So its views do too, and whatever holds one, such as autograd, keeps those very values alive.
    """

    def __init__(
        self, packed: Packed, like: Tensor, form: _Form, mode: Mode | None, transposed: bool
    ) -> None:
        self.form, self.aliases = form, Aliases()
        self.transposed = transposed  # the layer's weight is b itself, as Conv1D's is
        self.set_mode(mode)
        self.hold(packed, like)

    def set_mode(self, mode: Mode | None) -> None:
        self.mode, self.mode_code = mode, mode_code(mode)

    def hold(self, packed: Packed, like: Tensor) -> None:
        """Take these values, and the type and the device of `like`."""
        self._set(None if like.is_meta else placed(packed, like.device), packed.shape[::-1], like)

    def move(self, like: Tensor) -> None:
        """Take the type and the device of `like`. The stored values keep their own type."""
        if (like.dtype, like.device) == (self.handle.dtype, self.handle.device):
            return
        if self.packed is None:
            self._set(None, self.handle.shape, like)
        else:
            self.hold(self.packed, like)

    def _set(self, packed: Packed | None, shape: tuple[int, ...], like: Tensor) -> None:
        with torch.inference_mode(False):  # or autograd could not keep it for a backward pass
            handle = torch.empty_strided(shape, (0, 0), dtype=like.dtype, device=like.device)
        handle.untyped_storage().packed = packed  # type: ignore[attr-defined]
        self.contents = None if packed is None else unwrap(packed).for_shortcut
        self.packed, self.handle = packed, handle

    def oriented(self, values: Tensor) -> Tensor:
        """Turn a matrix from the weight's orientation to the handle's, or back."""
        return values.T if self.transposed else values

    def replace(self, weight: Tensor) -> None:
        """Pack a new weight in this form. The present one is not rounded a second time."""
        values = self.oriented(weight).to(self.handle.device, self.handle.dtype)
        if self.packed is None or not torch.equal(values, expanded(self.packed).to(values.dtype)):
            _cuda.check_uncaptured(self.handle)
            self.hold(self.form.pack(values), values)

    def update(self, weight: Tensor) -> None:
        """Take the result of a write in place, in enough bits for the change to survive.

        Quantised weights lie on a grid, and rounding would move them back after a small change.
        """
        values, before = self.oriented(weight), expanded(packed_behind(self.handle))
        changed = values != before.to(values.dtype)
        if not changed.any():
            return
        _cuda.check_uncaptured(self.handle)
        wanted = torch.where(changed, values, before)
        change, others = _distance(wanted, before), ~changed.any(1)
        forms = [self.form, self.form._replace(bits=8)] if self.form.bits == 4 else [self.form]
        for form in forms if change.isfinite() and self.form != _Form() else ():
            packed = form.pack(wanted)
            after = expanded(packed)
            is_kept = _distance(after, wanted) <= change * _MOST_LOSS
            drift = _distance(after[others], before[others])
            if is_kept and drift <= _distance(before[others], before.new_zeros(())) * _MOST_DRIFT:
                break
        else:
            packed = _Form().pack(values)
        self.hold(packed, self.handle)

    def leave_views(self) -> None:
        """Let the views that exist keep the present values, whatever happens to these."""
        self.aliases.former, self.aliases = copy.deepcopy(self), Aliases()

    def __deepcopy__(self, memo: Any) -> _Stored:
        twin = object.__new__(_Stored)
        vars(twin).update(vars(self), aliases=Aliases())  # a Packed never changes, so it is shared
        twin._set(self.packed, self.handle.shape, self.handle)  # a graph has only one of the two
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        like = self.handle.new_empty(0)  # as a tensor, it follows torch.load's map_location
        return _Stored, (packed_behind(self.handle), like, self.form, self.mode, self.transposed)


def mode_code(mode: str | None) -> int | None:
    """Return the core's number for a mode. None stays, for the default at the time of a call."""
    return None if mode is None else _options.MODES.index(mode)


def _distance(x: Tensor, y: Tensor) -> Tensor:
    wide = torch.promote_types(torch.result_type(x, y), torch.float32)
    distance: Tensor = torch.linalg.vector_norm(x.to(wide) - y)
    return distance


_Form.__module__ = _Stored.__module__ = "cachegemm.torch"
