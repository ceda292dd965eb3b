"""Lines up pandas and xarray operands whose labels are the same ones in another order.

Everything after this reads by position. Which axes meet is never decided by labels.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import starmap, zip_longest
from typing import Any

import numpy as np

from .._base import _options
from .._base._dtypes import Array
from .._base._packed import PackedBase, unwrap
from .._base._placement import is_instance
from .._base._problem import LabelledAxis, PackedStorage
from ._call import Call
from ._foreign import as_array

Axes = tuple[LabelledAxis, ...]
_BARE = LabelledAxis(None, None)


def axes_of(value: Any, trans: Any = False, argument: str = "b") -> Axes:
    """Describe an operand's axes, with `trans` applied; or return none if it has no labels."""
    if not _may_have_labels(type(value)):  # type: ignore[arg-type]
        return ()
    if is_instance(value, "pandas", "DataFrame", "Series"):
        axes = tuple(LabelledAxis(None, labels) for labels in value.axes)
    elif is_instance(value, "xarray", "DataArray"):
        # xarray calls the axes that were given no name dim_0, dim_1 and so on.
        names = (None if str(x).startswith("dim_") else x for x in value.dims)
        axes = tuple(map(LabelledAxis, names, map(value.indexes.get, value.dims)))
    else:
        storage = unwrap(value)
        axes = storage.axes if isinstance(storage, PackedStorage) else ()
    if len(axes) > 1 and _options.transposition(trans, f"trans_{argument}")[0]:
        return (*axes[:-2], axes[-1], axes[-2])
    return axes


@lru_cache(maxsize=256)
def _may_have_labels(kind: type) -> bool:
    """Spare arrays, tensors and lists the closer look."""
    return issubclass(kind, PackedBase) or hasattr(kind, "axes") or hasattr(kind, "dims")


def aligned(call: Call) -> Call:
    """Put a in the order of b's labels, and bias and alpha in that of the result's."""
    left, right = axes_of(call.a, call.trans_a, "a"), axes_of(call.b, call.trans_b, "b")
    if not (left or right):
        return call
    left, right = left or _bare(call.a, "a"), right or _bare(call.b, "b")
    if not (left and right):  # a scalar, which the later checks refuse
        return call
    stacks = [(-i, -i) for i in range(3, min(len(left), len(right)) + 1)]
    pairs = [(-1, -2 if len(right) > 1 else -1), *stacks]
    # A matrix times its like, as in a power, has no other reading than by position.
    if [x.name for x in left] != [x.name for x in right]:
        for i, j in pairs:
            _check_name(left[i], right[j], right, "a", "b")
            _check_name(right[j], left[i], left, "b", "a")
    a = call.a
    for i, j in pairs:
        swapped = i == -1 and len(left) > 1 and _options.transposition(call.trans_a, "trans_a")[0]
        a = _reordered(a, -2 if swapped else i, left[i], right[j], "a", "b")

    members = zip_longest(left[-3::-1], right[-3::-1], fillvalue=_BARE)
    stack = tuple(starmap(_merged, members))[::-1]
    rows, columns = left[-2:-1], right[-1:] if len(right) > 1 else ()
    result = stack + rows + columns
    # An alpha of two axes stands for rows and columns even where the result lacks one.
    matrix = (rows or (_BARE,)) + (columns or (_BARE,))
    for_alpha = matrix if len(axes_of(call.alpha)) == 2 > len(result) else result
    return call._replace(
        a=a,
        bias=like(call.bias, result, "bias", "the result"),
        alpha=like(call.alpha, for_alpha, "alpha", "the result"),
    )


def like(value: Any, wanted: Axes, argument: str, other: str) -> Any:
    """Put a value in the order of the axes that it is broadcast against."""
    own = axes_of(value)
    for i in range(-min(len(own), len(wanted)), 0):
        _check_name(own[i], wanted[i], wanted, argument, other)
        value = _reordered(value, i, own[i], wanted[i], argument, other)
    return value


def by_columns(value: Any, matrix: Axes, argument: str, other: str, trans: Any = False) -> Any:
    """Put a value's columns in the order of a matrix's. Their rows have nothing in common."""
    own = axes_of(value, trans)
    if not (own and matrix):
        return value
    _check_name(own[-1], matrix[-1], matrix, argument, other)
    _check_name(matrix[-1], own[-1], own, other, argument)
    swapped = len(own) > 1 and _options.transposition(trans, "trans_b")[0]
    return _reordered(value, -2 if swapped else -1, own[-1], matrix[-1], argument, other)


def rows_of(parts: list[Any]) -> Axes:
    """Describe the rows of matrices that follow each other. A `Packed` has them in its columns."""
    packed = [isinstance(unwrap(x), PackedStorage) for x in parts]
    rows = [(axes_of(x, trans) or (_BARE,))[0] for x, trans in zip(parts, packed, strict=True)]
    if len(rows) == 1 or all(x.labels is None for x in rows):
        return (rows[0],)
    import pandas as pd  # type: ignore[import-untyped]  # whoever made the labels has loaded it

    unknown = object()  # equals no label, so a mask in another order is refused
    first, *others = (
        pd.Index(
            [unknown] * (x.shape[1] if trans else len(x)) if own.labels is None else own.labels
        )
        for x, trans, own in zip(parts, packed, rows, strict=True)
    )
    return (LabelledAxis(rows[0].name, first.append(others)),)


def check_columns(packed: PackedStorage, matrix: Axes, argument: str, other: str) -> None:
    """Raise if `by_columns` would have to reorder a `Packed`, which cannot be done."""
    own, wanted = (axes_of(packed, True) or (_BARE,))[-1].labels, (matrix or (_BARE,))[-1].labels
    if own is None or wanted is None or len(own) != len(wanted):
        return
    if _order(own, wanted, argument, other) is not None:
        raise ValueError(
            f"{argument} has the column labels of {other} in another order; align them, then pack"
        )


def _bare(value: Any, argument: str) -> Axes:
    shape = value.shape if hasattr(value, "shape") else as_array(value, argument).shape
    return (_BARE,) * len(shape)


def _merged(of_a: LabelledAxis, of_b: LabelledAxis) -> LabelledAxis:
    """Describe an axis of the result's stack. One label is broadcast, and so says nothing."""
    labels = of_b.labels if of_b.labels is not None and len(of_b.labels) > 1 else of_a.labels
    return LabelledAxis(of_a.name if of_b.name is None else of_b.name, labels)


def _check_name(own: LabelledAxis, met: LabelledAxis, axes: Axes, mine: str, other: str) -> None:
    """Raise if an axis meets one of another name, although the other array has its namesake."""
    if own.name is not None and own.name != met.name and own.name in [x.name for x in axes]:
        raise ValueError(
            f"the axis {own.name!r} of {mine} would not meet that of {other}, since axes are taken "
            "by position; transpose one, or use .to_numpy() if that is meant"
        )


def _reordered(
    value: Any, axis: int, own: LabelledAxis, wanted: LabelledAxis, argument: str, other: str
) -> Any:
    if own.labels is None or wanted.labels is None or len(own.labels) != len(wanted.labels):
        return value  # the later checks deal with sizes that differ
    order = _order(own.labels, wanted.labels, argument, other)
    return value if order is None else as_array(value, argument).take(order, axis)


def _order(own: Any, wanted: Any, argument: str, other: str) -> Array | None:
    """Return where each wanted label is among `own`, or None to read by position."""
    if own is wanted:
        return None
    import pandas as pd  # whoever made the labels has loaded it

    own, wanted = (x if isinstance(x, pd.Index) else pd.Index(x) for x in (own, wanted))
    if own.equals(wanted):
        return None
    count = len(own)
    has_default = any(x.equals(pd.RangeIndex(count)) for x in (own, wanted))
    # Against 0, 1, 2... only a shuffle of those counts. Most others show without a search.
    is_sorted = has_default and own.is_monotonic_increasing and wanted.is_monotonic_increasing
    if is_sorted or (has_default and not (0 in own and 0 in wanted)):
        return None
    # Labels are numbered as they first appear, so distinct wanted ones get 0, 1, 2 and so on.
    codes, labels = wanted.append(own).factorize(use_na_sentinel=False)
    theirs, ours = codes[:count], codes[count:]
    if np.array_equal(np.sort(ours), theirs) and theirs[-1] == count - 1:
        return np.argsort(ours)
    if has_default:
        return None
    moved = ours != theirs
    shared = np.intersect1d(ours, theirs)
    misplaced = np.intersect1d(shared, [ours[moved], theirs[moved]])
    if not misplaced.size:
        return None
    cause = "some labels repeat" if len(shared) == len(labels) else "they share only some labels"
    raise ValueError(
        f"{argument} and {other} have the label {labels[misplaced[:1]].tolist()[0]!r} in different "
        f"places, and cannot be aligned, since {cause}; use .reindex(), or .to_numpy() to go by "
        "position"
    )
