"""The tensor that a converted layer shows as its `weight`."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from ._cuda import check_uncaptured
from ._operators import LINEAR, ROWS, multiply
from ._stored import Aliases, _Stored

aten = torch.ops.aten
_NO_MEMORY = "a packed weight has no memory to share; use .clone()"
FROZEN = "a packed weight is frozen; to train a layer, name it in `skip`"


class _Whole(NamedTuple):
    """The weight that a view is of."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    transposed: bool
    mode: str | None

    @classmethod
    def of(cls, stored: _Stored) -> _Whole:
        shape = tuple(stored.handle.shape)[:: -1 if stored.transposed else 1]
        return cls(shape, stored.handle.dtype, stored.transposed, stored.mode)


class Weight(Tensor):
    """A packed weight, or a view of one. It has strides as if the whole were a contiguous matrix.

    A read expands it, and a write packs it again. A product with all of it does neither. Under
    `torch.compile` it has only a handle, and nothing that could be written.
    """

    _source: _Stored | None
    _aliases: Aliases | None = None
    _is_param = False  # it is a layer's own weight, and no view of that
    whole: _Whole
    _traced_handle: Tensor
    _last_read: list[Tensor]  # a handle and its values, shared by the views that one call made
    _successor: Weight | None = None

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __new__(cls, like: Tensor, whole: _Whole, source: _Stored | Tensor) -> Weight:
        device = source.device if isinstance(source, Tensor) else source.handle.device
        with torch.inference_mode(False):  # or torch could not make it a view of an ordinary tensor
            weight: Weight = cls._make_wrapper_subclass(
                cls,
                like.shape,
                like.stride(),
                like.storage_offset(),
                dtype=like.dtype,
                device=device,
            )
        torch._C._set_conj(weight, like.is_conj())
        torch._C._set_throw_on_mutable_data_ptr(weight)  # or torch would write to address 0
        weight.whole, weight._last_read = whole, []
        if isinstance(source, Tensor):
            weight._source, weight._traced_handle = None, source
        else:
            weight._source, weight._aliases = source, source.aliases
        return weight

    @property
    def stored(self) -> _Stored | None:
        if self._is_param or self._aliases is None:
            return self._source
        return self._aliases.former or self._source

    @property
    def handle(self) -> Tensor:
        return self._traced_handle if self.stored is None else self.stored.handle

    def is_whole(self) -> bool:
        return (
            self._is_matrix(self.whole.shape, (max(self.whole.shape[1], 1), 1)) and self.dim() == 2
        )

    def _is_matrix(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
        return (
            (self.shape[-2:], self.stride()[-2:], self.dtype) == (shape, strides, self.whole.dtype)
            and not any(self.stride()[:-2])
            and not (self.storage_offset() or self.is_conj())
        )

    def current(self) -> Weight:
        """Return the whole weight, with the shape, type, device and mode that it has by now."""
        assert self.stored is not None
        if self.whole == _Whole.of(self.stored) and self.device == self.stored.handle.device:
            return self
        self._successor = _weight_of(self.stored) if self._successor is None else self._successor
        return self._successor.current()

    # These would otherwise reach for memory, which it does not have.

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, values: Tensor) -> None:
        stored = self.stored
        if not (self._is_param and self.is_whole()) or stored is None:
            raise RuntimeError("only a whole packed weight can be given new data")
        other = values.stored if isinstance(values, Weight) and values.is_whole() else None
        if other is stored:
            return  # the end of `weight.data += change`
        check_uncaptured(stored.handle)
        values = values.detach().clone()
        stored.leave_views()
        if other and other.packed is not None and other.transposed == stored.transposed:
            stored.hold(other.packed, values)
        elif (values.shape, values.dtype, values.device) == (self.shape, self.dtype, self.device):
            self.detach().copy_(values)
        else:
            stored.hold(stored.form.pack(stored.oriented(values)), values)

    def numpy(self, *, force: bool = False) -> Any:
        values = self.clone().numpy(force=force)
        values.flags.writeable = False  # it is a copy, so a write would be lost
        return values

    def tolist(self) -> Any:
        return self.clone().tolist()

    def __format__(self, format_spec: str) -> str:
        return format(self.clone(), format_spec)

    def data_ptr(self) -> int:
        return 0

    def _refuse(self, *_: Any) -> Any:
        raise RuntimeError(_NO_MEMORY)

    apply_ = map_ = map2_ = share_memory_ = _refuse  # type: ignore[assignment]

    def __dlpack__(self, **_: Any) -> Any:
        raise BufferError(_NO_MEMORY)

    @property
    def requires_grad(self) -> bool:
        return False

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted:
            raise RuntimeError(FROZEN)

    def requires_grad_(self, requires_grad: bool = True) -> Weight:
        self.requires_grad = requires_grad
        return self

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"Weight({'traced' if self.stored is None else self.clone()!r})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self.is_whole():
            return _weight_of, (self.stored,)
        return self.clone().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        if self.is_whole() and self.stored is not None:
            return _weight_of(copy.deepcopy(self.stored, memo))
        return self.clone()

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        return ["handle"], (self.whole, self.storage_offset(), self.dtype)

    @staticmethod
    def __tensor_unflatten__(inner: Any, context: Any, shape: Any, strides: Any) -> Weight:
        whole, offset, dtype = context
        with _disable_current_modes():
            like = torch.empty(0, dtype=dtype, device="meta").as_strided(shape, strides, offset)
        return Weight(like, whole, inner["handle"])

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        # Under inference_mode, operators such as `reshape` and `linear` arrive in one piece.
        result = func.decompose(*args, **kwargs)
        if result is NotImplemented and func in _KEEPING_PACKED and not kwargs:
            result = _KEEPING_PACKED[func](*args)
        if result is not NotImplemented:
            return result
        if func.is_view and isinstance(args[0], Weight):
            return args[0]._view(func, args[1:], kwargs)
        if func.overloadpacket is aten.set_ and not isinstance(args[0], Weight):
            raise RuntimeError(_NO_MEMORY)
        written = _written_by(func, args, kwargs)
        if written:
            return _write(written, func, args, kwargs)
        args, kwargs = tree_map_only(Weight, Weight._read, (args, kwargs))
        return func(*args, **kwargs)

    def _view(self, func: Any, args: Any, kwargs: Any) -> Any:
        with _disable_current_modes():
            outline = torch.empty(self.whole.shape, dtype=self.whole.dtype, device="meta")
            outlines = func(self._within(outline), *args, **kwargs)
        last_read = [] if self.is_whole() else self._last_read

        def view(like: Tensor) -> Weight:
            if like.is_neg():
                raise RuntimeError(f"{func} cannot give a view of a packed weight; use .clone()")
            made = Weight(like, self.whole, self.stored or self.handle)
            made._last_read = last_read
            return made

        return tree_map_only(Tensor, view, outlines)

    def _within(self, whole: Tensor) -> Tensor:
        """Return the same view of a plain matrix."""
        if self.dtype != whole.dtype:
            whole = whole.view(-1).view(self.dtype)
        view = whole.as_strided(self.shape, self.stride(), self.storage_offset())
        return view.conj() if self.is_conj() else view

    def _expand(self) -> Tensor:
        values: Tensor = ROWS(self.handle, None)
        values = values.T.contiguous() if self.whole.transposed else values
        if values.shape != self.whole.shape:
            raise RuntimeError("this weight has been resized since; read it from its layer again")
        return values.to(self.device, self.whole.dtype)

    def _read(self) -> Tensor:
        """The whole is not kept expanded, but a part is: a loop over rows would take for ever."""
        if self.is_whole() or self.stored is None:
            return self._within(self._expand())
        if not self._last_read or self._last_read[0] is not self.handle:
            self._last_read[:] = self.handle, self._expand()
        return self._within(self._last_read[1])


def _weight_of(stored: _Stored) -> Weight:
    whole = _Whole.of(stored)
    weight = Weight(torch.empty(whole.shape, dtype=whole.dtype, device="meta"), whole, stored)
    weight._is_param = True  # which also makes it an nn.Parameter, for tools that tie weights
    return weight


_weight_of.__module__ = "cachegemm.torch"


def _written_by(func: Any, args: Any, kwargs: Any) -> list[Weight]:
    declared = func._schema.arguments
    given = dict(zip((x.name for x in declared), args, strict=False)) | kwargs
    targets = [given.get(x.name) for x in declared if x.alias_info and x.alias_info.is_write]
    return [x for x in tree_leaves(targets) if isinstance(x, Weight)]


def _write(written: list[Weight], func: Any, args: Any, kwargs: Any) -> Any:
    """Run an operator on expanded copies, and pack those that it writes to."""
    wholes: dict[_Stored, Tensor] = {}
    for weight in written:
        if weight.stored is None:
            raise RuntimeError("a packed weight cannot be written under torch.compile")
        if weight.stored not in wholes:
            wholes[weight.stored] = weight._expand()
    plain = {id(x): x._within(wholes[x.stored]) for x in written if x.stored}
    args, kwargs = tree_map_only(
        Weight, lambda x: plain[id(x)] if id(x) in plain else x._read(), (args, kwargs)
    )
    result = func(*args, **kwargs)
    if torch.Tag.inplace_view in func.tags or any(plain[id(x)].shape != x.shape for x in written):
        raise RuntimeError(f"{func} would reshape a packed weight in place; assign a new one")
    for stored, values in wholes.items():
        stored.update(values)
    originals = {id(plain[id(x)]): x for x in written}
    return tree_map_only(Tensor, lambda x: originals.get(id(x), x), result)


def _product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Any:
    """Multiply by b where it lies, if it is a whole weight or its transpose."""
    if not isinstance(b, Weight) or isinstance(a, Weight) or a.dtype != b.dtype:
        return NotImplemented
    rows, columns = b.whole.shape
    upright = b._is_matrix((rows, columns), (columns, 1))
    fits = a.shape[-1] == b.shape[-2] and a.dim() == b.dim() and a.shape[:-2] == b.shape[:-2]
    if not (upright or b._is_matrix((columns, rows), (1, columns))) or not fits:
        return NotImplemented
    if bias is not None and (isinstance(bias, Weight) or bias.shape != b.shape[-1:]):
        return NotImplemented
    return LINEAR(a, b.handle, bias, b.whole.mode, upright != b.whole.transposed)


def _embedding(weight: Tensor, indices: Tensor, *_: Any) -> Any:
    is_table = isinstance(weight, Weight) and weight.is_whole() and not weight.whole.transposed
    return ROWS(weight.handle, indices) if is_table else NotImplemented  # type: ignore[attr-defined]


def _encoder_layer(x: Tensor, width: int, heads: int, *others: Any) -> Tensor:
    """Take apart the fused form of `nn.TransformerEncoderLayer`, which would expand its weights."""
    attention, (use_gelu, norm_first, eps) = others[:4], others[4:7]
    norms, first, second = (others[7:9], others[9:11]), others[11:13], others[13:15]
    mask, mask_type = (*others[15:], None, None)[:2]

    def attend(x: Tensor) -> Any:
        arguments = (x, x, x, width, heads, *attention, mask, False, True, mask_type)
        return aten._native_multi_head_attention(*arguments)[0]

    def feed(x: Tensor) -> Any:
        hidden = (functional.gelu if use_gelu else functional.relu)(_linear(x, *first))
        return _linear(hidden, *second)

    for block, (scale, shift) in zip((attend, feed), norms, strict=True):
        if norm_first:
            x = x + block(functional.layer_norm(x, (width,), scale, shift, eps))
        else:
            x = functional.layer_norm(x + block(x), (width,), scale, shift, eps)
    return x


def _linear(x: Tensor, weight: Tensor, bias: Tensor) -> Any:
    if isinstance(weight, Weight):
        return multiply(x, weight.handle, bias, weight.whole.mode)
    return functional.linear(x, weight, bias)


_KEEPING_PACKED: dict[Any, Any] = {
    aten.mm.default: _product,
    aten.bmm.default: _product,
    aten.addmm.default: lambda bias, a, b: _product(a, b, bias),
    aten.embedding.default: _embedding,
    aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
