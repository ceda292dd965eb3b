"""`dot`, `tensordot` and `einsum`, which stand in for numpy's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._machine import _native
from ..._machine._native import signature
from . import _originals
from ._converting import like_dots, plain_arrays

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# By the signature of a call: what computes it, or False where numpy does.
_programs: dict[bytes | None, Any] = {}
_MOST_PROGRAMS = 1024
_NAMED = slice(1, None)  # einsum's operands, after its subscripts


@_native.with_shortcut(like_numpy=True, is_dot=True)
def dot(
    a: ArrayLike,
    b: ArrayLike,
    out: Any = None,
    *,
    mode: str | None = None,
    threads: int | None = None,
) -> Any:
    """Stand in for `numpy.dot`, with its shapes, types and errors.

    `mode` and `threads` are as in `gemm`. Whatever the kernels do not serve goes to numpy.
    """
    key = signature("dot", a, b, out, mode, threads)
    program = _programs.get(key)
    if program is None and not (np.isscalar(a) or np.isscalar(b)):
        if arrays := plain_arrays((a, b)):
            result = dot(arrays[0], arrays[1], out, mode=mode, threads=threads)
            return like_dots(result, a, b) if out is None else result
        program = _remember(key, (a, b), _calls().dot(a, b, out, mode, threads))
    if program:
        return program((a, b), out)
    return _originals.dot(a, b) if out is None else _originals.dot(a, b, out=out)


def tensordot(
    a: ArrayLike,
    b: ArrayLike,
    axes: Any = 2,
    *,
    mode: str | None = None,
    threads: int | None = None,
) -> Any:
    """Stand in for `numpy.tensordot`, without its transposed copies of the operands.

    `mode` and `threads` are as in `gemm`. Whatever the kernels do not serve goes to numpy.
    """
    key = signature("tensordot", a, b, axes, mode, threads)
    program = _programs.get(key)
    if program is None:
        if arrays := plain_arrays((a, b)):
            return tensordot(arrays[0], arrays[1], axes, mode=mode, threads=threads)
        program = _remember(key, (a, b), _calls().tensordot(a, b, axes, mode, threads))
    return program((a, b), None) if program else _originals.tensordot(a, b, axes)


def einsum(
    *arguments: Any,
    out: Any = None,
    mode: str | None = None,
    threads: int | None = None,
    **keywords: Any,
) -> Any:
    """Stand in for `numpy.einsum(subscripts, *operands, out, dtype, order, casting, optimize)`.

    Products run on the kernels, without transposed copies. Three or more operands are put in a good
    order, unless `optimize` says otherwise. `mode` and `threads` are as in `gemm`. Whatever is not
    a product goes to numpy.
    """
    key = signature(arguments, out, mode, threads, keywords)
    program = _programs.get(key)
    if program is None:
        operands = arguments[_places(arguments)]
        if arrays := plain_arrays(operands):
            converted = list(arguments)
            converted[_places(arguments)] = arrays
            return einsum(*converted, out=out, mode=mode, threads=threads, **keywords)
        found = _calls().einsum(arguments, operands, out, mode, threads, keywords)
        program = _remember(key, operands, found)
    elif not program and not keywords and out is None:
        return _originals.plain_einsum(*arguments)
    if program:
        return program(arguments[_NAMED if type(arguments[0]) is str else _places(arguments)], out)
    if out is not None:  # another library may take the call, and may know no `out`
        keywords["out"] = out
    return _originals.einsum(*arguments, **keywords)


def _places(arguments: Sequence[Any]) -> slice:
    """Say where einsum's operands are. Without subscripts, each comes before its sublist."""
    named = arguments and isinstance(arguments[0], str | bytes)
    return _NAMED if named else slice(0, len(arguments) // 2 * 2, 2)


def _calls() -> Any:
    from . import _reading  # not at the top, to keep the package's import short

    return _reading


def _remember(key: bytes | None, operands: Sequence[Any], program: Any) -> Any:
    """A key tells arrays by their layout, but a list of numbers only by its values."""
    if key is not None and all(type(x) is np.ndarray for x in operands):
        if len(_programs) >= _MOST_PROGRAMS:
            _programs.clear()
        _programs[key] = program or False
    return program
