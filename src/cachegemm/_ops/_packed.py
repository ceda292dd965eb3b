"""`Packed`: a right-hand operand prepared once for many products; and `pack` and `quantize`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _backends, _checks
from .._base import _dtypes, _options
from .._base._dtypes import Array, Kind
from .._base._placement import is_instance
from .._base._problem import LabelledAxis, PackedStorage, Quantised
from .._machine import _native
from ._packed_in_numpy import NumpyOperand

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike
    from pyopencl.array import Array as DeviceArray


class Packed(NumpyOperand):
    """A snapshot of a 2-D right-hand operand, in the kernels' own layout. `pack` makes one.

    Multiply with `gemm(x, packed)` or `x @ packed`; `numpy.asarray` gives the matrix back. It never
    changes, so threads may share it. Its pickle is the same everywhere, and opens on the CPU.
    """

    __module__ = "cachegemm"
    __slots__ = ()

    def __init__(self, storage: PackedStorage) -> None:
        if not isinstance(storage, PackedStorage):
            raise TypeError("a Packed is made by cachegemm.pack(b)")
        self._storage = storage

    @property
    def nbytes(self) -> int:
        """The memory that it holds, padding included."""
        return self._storage.nbytes

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a Packed cannot be seen as an array without a copy")
        matrix: Array = _unpack(self._storage, self.dtype if dtype is None else dtype)
        return matrix

    def __reduce__(self) -> tuple[Any, ...]:
        # A stored pickle names only one of these two functions, which every release keeps.
        axes = [(name, _without_pandas(labels)) for name, labels in self._storage.axes] or None
        if parts := self._storage.to_quantised():
            q, *others = parts
            return _restore_quantised, (squeezed(q, parts.bits), q.shape, *others), axes
        return pack, (self._storage.to_numpy(),), axes

    def __setstate__(self, axes: list[tuple[Any, Any]]) -> None:
        for (_, labels), size in zip(axes, self.shape, strict=True):
            if labels is not None and len(labels) != size:
                raise _damaged(f"an axis of size {size} has {len(labels)} labels")
        self._storage.axes = tuple(LabelledAxis(*axis) for axis in axes)

    def __repr__(self) -> str:
        own = self._storage
        form = f", bits={own.bits}, group={own.group}" if own.bits else ""
        return f"Packed(shape={self.shape}, dtype={self.dtype}{form}, backend={own.backend!r})"


def _without_pandas(labels: Any) -> Any:
    """Replace an Index with plain values, which open where pandas is missing or has changed."""
    if is_instance(labels, "pandas", "RangeIndex"):
        return range(labels.start, labels.stop, labels.step)
    return labels.tolist() if is_instance(labels, "pandas", "Index") else labels


def squeezed(q: Array, bits: int) -> Array:
    """Put two 4-bit rows in each byte: the first half of the rows low, and the second high."""
    if bits == 8:
        return q
    half = (len(q) + 1) // 2
    pairs: Array = q[:half] & 15
    pairs[: len(q) - half] |= q[half:] << 4
    return pairs


def _integers(data: Array, shape: tuple[int, int], bits: int) -> Array:
    k, n = shape
    if data.shape != ((k + 1) // 2 if bits == 4 else k, n) or k < 0:
        raise ValueError(f"its shape is {shape}, but its {bits}-bit data have {data.shape}")
    if bits != 4:
        return data
    if (data[k // 2 :] >> 4).any():
        raise ValueError(f"its shape is {shape}, but its data have one more row")
    return np.concatenate([data << 4 >> 4, data[: k // 2] >> 4])


class _Absent:
    """Hides an inherited attribute."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        raise AttributeError("__array_ufunc__")


class _NarrowPacked(Packed):
    """A `Packed` of bool or of 8- or 16-bit integers, which `numpy.matmul` has to unpack.

    With such operands `@` widens the result, and `numpy.matmul` wraps it. An override cannot tell
    `operator.matmul` from `numpy.matmul`, and a wrong guess would wrap sums in silence.
    """

    __slots__ = ()
    __array_ufunc__ = _Absent()


def _wrap(storage: PackedStorage, b: Any, trans_b: Any) -> Packed:
    storage.axes = _checks.axes_of(b, trans_b)
    narrow = _dtypes.kind(storage.dtype) <= Kind.INTEGER and storage.dtype.itemsize <= 2
    return _NarrowPacked(storage) if narrow else Packed(storage)


@_native.in_default_float_mode
def pack(
    b: ArrayLike | DeviceArray,
    *,
    trans_b: bool | str = False,
    dtype: DTypeLike | None = None,
    backend: str | None = None,
    device: Any = None,
    scale: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    zero_point: ArrayLike | None = None,
    bits: int | None = None,
    group: int | None = None,
) -> Packed:
    """Copy a 2-D right-hand operand into the kernels' layout, for use in many products.

    The copy has `trans_b` applied and is stored as `dtype`, by default the type of `b`. With
    a GPU `backend`, a `device` or a device array, it lives on the device. A value that overflows
    `dtype` warns, as in `astype`.

    With `scale`, `b` holds integers of 4 or (by default) 8 `bits`, and the result stands for the
    float32 matrix `scale[p // group, j] * b[p, j] + offset[p // group, j]`. `group` is 16, a
    multiple of 32, or None for whole columns. `zero_point` stands for an `offset` of
    `-scale * zero_point`. All three broadcast, and `trans_b` transposes them too.

    `b` may be a `gguf.ReaderTensor`. The result is then the `b` of its layer, quantised as it is.
    A quantised `Packed` stays so too, unless a `dtype` expands it; `trans_b` needs that.
    """
    has_form = any(x is not None for x in (offset, zero_point, bits, group))
    parts: Any = None
    if _checks.is_gguf(b):
        if has_form or scale is not None or _options.transposition(trans_b, "trans_b")[0]:
            raise ValueError(
                "a GGUF tensor says itself how it is stored, so trans_b, scale, offset, "
                "zero_point, bits and group do not go with it"
            )
        parts = _checks.from_gguf(b)
        b = parts.q if isinstance(parts, Quantised) else parts
    elif scale is not None:
        parts = _checks.quantised(b, trans_b, scale, offset, zero_point, bits, group)
    elif has_form:
        raise ValueError(
            "offset, zero_point, bits and group need a scale; quantize finds one for floats"
        )
    elif isinstance(b, Packed) and dtype is None:
        if b._storage.bits and _options.transposition(trans_b, "trans_b")[0]:
            raise ValueError(
                "the transpose of a quantised Packed cannot stay quantised, since its groups run "
                "down the columns; give a dtype to expand it, or quantize it again with trans_b"
            )
        parts = b._storage.to_quantised()
    if isinstance(parts, Quantised):
        if dtype is not None:
            raise ValueError("dtype does not go with scales: a quantised matrix stands for float32")
        return _wrap(
            _backends.for_operands(backend, device, None).pack_quantised(parts), b, trans_b
        )
    matrix, stored = _checks.packable(b, trans_b, dtype)
    chosen = _backends.for_operands(backend, device, None, matrix)
    values, own = matrix.source, _dtypes.supported(matrix.source.dtype, "b")
    if _checks.may_overflow(own, stored):
        on_host = values if isinstance(values, np.ndarray) else chosen.pack(matrix, own).to_numpy()
        _checks.report_overflow(on_host, stored)
    return _wrap(chosen.pack(matrix, stored), b, trans_b)


@_native.in_default_float_mode
def quantize(
    b: ArrayLike | DeviceArray,
    bits: int = 8,
    *,
    group: int | None = 32,
    trans_b: bool | str = False,
) -> Packed:
    """Round a 2-D matrix of finite floats to 4 or 8 bits, and pack it.

    Every `group` values down a column (16, a multiple of 32, or None for all) share a scale.
    `numpy.asarray` of the result gives the float32 matrix that it stands for. A device array is
    rounded on its device, and the result stays there.
    """
    matrix, bits, group = _checks.roundable(b, trans_b, bits, group)
    if card := _backends.for_arrays(matrix.source):
        return _wrap(card.quantize(matrix, bits, group), b, trans_b)
    parts = _checks.rounded(matrix.view(), bits, group)
    return _wrap(_backends.cpu.QuantisedPanels(parts), b, trans_b)


def unsqueezed(
    data: Any, shape: tuple[int, int], scale: Any, offset: Any, bits: int, group: int | None
) -> Packed:
    """Pack what was stored of a quantised matrix. Its parts have to agree exactly."""
    if not (_is_matrix(data, "int8", "uint8") and _is_matrix(scale, "float16", "float32")):
        raise ValueError("its integers or its scales are no matrix of their type")
    if offset is not None and not _is_matrix(offset, scale.dtype.name):
        raise ValueError("its offsets are no matrix of the scales' type")
    q = _integers(data, shape, bits)
    wanted = _checks.sides_shape(q.shape, _checks.bits_and_group(bits, group)[1])
    if any(x is not None and x.shape != wanted for x in (scale, offset)):
        raise ValueError(f"its scales or its offsets do not have the shape {wanted}")
    return pack(q, scale=scale, offset=offset, bits=bits, group=group)


def _restore_quantised(*parts: Any) -> Packed:
    try:
        return unsqueezed(*parts)
    except (TypeError, ValueError) as error:
        raise _damaged(error) from None


def _is_matrix(value: Any, *types: str) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype.name in types


def _damaged(cause: object) -> ValueError:
    return ValueError(f"the pickle of this Packed is damaged: {cause}")


# The name under which pickles of a Packed find them.
pack.__module__ = _restore_quantised.__module__ = "cachegemm"


@_native.in_default_float_mode
def _unpack(storage: PackedStorage, dtype: DTypeLike) -> Any:
    return storage.to_numpy().astype(dtype, copy=False)
