"""`dot`, `tensordot` and `einsum`, which stand in for numpy's."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._backends import cpu
from ..._base._cuda_arrays import library_of
from ..._base._options import default_mode
from ..._base._tracing import outside_compiler
from ..._machine import _native
from ..._machine._native import signature
from .._gemm import like_numpy
from . import _originals
from ._converting import device_signature, like_dots, plain_arrays

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# By the signature of a call that is not plain: what computes it, or False where numpy does.
_programs: dict[Hashable, Any] = {}
_MOST_PROGRAMS = 1024
_TEXTS = (str, bytes)


@_native.with_shortcut
def dot(
    a: ArrayLike,
    b: ArrayLike,
    out: Any = None,
    *,
    mode: str | None = None,
    threads: int | None = None,
) -> Any:
    """Stand in for `numpy.dot`, with its shapes, types and errors.

    `mode` and `threads` are as in `gemm`. Whatever the kernels do not serve goes to numpy,
    but in a mode that promises bits it is refused.
    """
    mode = default_mode() if mode is None else mode
    if library_of(a) and library_of(b) and np.ndim(a) and 0 < np.ndim(b) <= 2 and out is None:
        return like_numpy(a, b, None, mode, threads)  # whose plans serve any rows
    options = "dot", mode, threads
    key = signature((a, b), out, *options) or device_signature((a, b), out, *options)
    program = _programs.get(key)
    if program is None:
        if arrays := plain_arrays((a, b)):
            result = dot(arrays[0], arrays[1], out, mode=mode, threads=threads)
            return like_dots(result, a, b) if out is None else result
        program = _remember(key, _readers().dot(a, b, out, mode, threads))
    if program:
        return program((a, b), out)
    return _originals.dot(a, b) if out is None else _originals.dot(a, b, out=out)


@_native.with_shortcut
def tensordot(
    a: ArrayLike,
    b: ArrayLike,
    axes: Any = 2,
    *,
    mode: str | None = None,
    threads: int | None = None,
) -> Any:
    """Stand in for `numpy.tensordot`, without its transposed copies of the operands.

    `mode` and `threads` are as in `gemm`. Whatever the kernels do not serve goes to numpy,
    but in a mode that promises bits it is refused.
    """
    mode = default_mode() if mode is None else mode
    options = "tensordot", axes, mode, threads
    key = signature((a, b), None, *options) or device_signature((a, b), None, *options)
    program = _programs.get(key)
    if program is None:
        if arrays := plain_arrays((a, b)):
            return tensordot(arrays[0], arrays[1], axes, mode=mode, threads=threads)
        program = _remember(key, _readers().tensordot(a, b, axes, mode, threads))
    return program((a, b), None) if program else _originals.tensordot(a, b, axes)


@_native.with_shortcut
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
    a product goes to numpy, but a mode that promises bits refuses what the kernels do not serve.
    """
    form, operands = _parted(arguments)
    mode = default_mode() if mode is None else mode
    options = "einsum", form, mode, threads, keywords
    key = signature(operands, out, *options) or device_signature(operands, out, *options)
    program = _programs.get(key)
    if program is None:
        operands = plain_arrays(operands) or operands
        key = signature(tuple(operands), out, *options) or device_signature(operands, out, *options)
        program = _programs.get(key)
        if program is None:
            program = _remember(
                key, _readers().einsum(form, operands, out, mode, threads, keywords)
            )
    elif not program and not keywords and out is None:
        return _originals.plain_einsum(*arguments)
    if program:
        return program(operands, out)
    if out is not None:  # another library may take the call, and may know no `out`
        keywords["out"] = out
    return _originals.einsum(*arguments, **keywords)


def as_one_loop(mode: str, /, *arguments: Any, **keywords: Any) -> Any:
    """Stand in for the loop behind `numpy.einsum`, which knows fewer keywords, and never warns.

    Overrides have had their turn, so from here on every operand counts as a plain array.
    """
    out, options = keywords.get("out"), {"order": "K"} | keywords
    options.pop("out", None)
    form, given = _parted(arguments)
    if options.keys() <= {"dtype", "order", "casting"} and isinstance(out, np.ndarray | None):
        operands, target = tuple(map(np.asarray, given)), None if out is None else np.asarray(out)
        key = signature(operands, target, "loop", form, mode, options)
        program = _programs.get(key)
        if program is None:
            found = _readers().einsum(form, operands, target, mode, None, options, for_numpy=True)
            program = _remember(key, found)
        if program:
            result = program(operands, target)
            return result if out is None else out
    return _originals.plain_einsum(*arguments, **keywords)


def _parted(arguments: tuple[Any, ...]) -> tuple[Any, Any]:
    """Return einsum's subscripts, or the sublist that follows each operand; and the operands."""
    if arguments and isinstance(arguments[0], _TEXTS):
        return arguments[0], arguments[1:]
    paired = len(arguments) // 2 * 2
    return arguments[1::2] + arguments[paired:], arguments[:paired:2]


@cache
def _readers() -> Any:
    """Import what plans a call. It waits for the first, to keep the package's import short."""
    from . import _reading

    return _reading


@outside_compiler
def _for_shortcut() -> tuple[Any, Any]:
    """Return what the core needs for plain calls of einsum. It asks at the first of them."""
    from ._network import numbered

    cpu.machine()
    return numbered, _originals.plain_einsum


_native.set_up_einsum(_for_shortcut)


def _remember(key: Hashable, program: Any) -> Any:
    if isinstance(key, bytes) or (key and program):  # numpy's own loop cannot take a device's
        if len(_programs) >= _MOST_PROGRAMS:
            _programs.clear()
        _programs[key] = program or False
    return program
