"""Reads a call of dot, tensordot or einsum, and returns its program, or None for numpy's turn."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import _checks
from ..._backends import cpu
from ..._base import _options
from ..._base._placement import on_device
from ..._machine import _native
from .._packed import Packed
from . import _device, _host, _originals
from ._converting import has_a_say
from ._host import Program
from ._network import Network, from_axes, from_subscripts, sizes_of, spelled
from ._request import Request
from ._result import common_type

_KEYWORDS = {"dtype": None, "order": None, "casting": "safe", "optimize": True}
_TYPES_BY_VALUE = np.lib.NumpyVersion(np.__version__) < "2.0.0"  # for arrays without axes


def _array(value: Any) -> Any:
    """Return an operand as an array, or None if its own class has a say in numpy's functions."""
    if on_device(value):
        _checks.check_no_gradient(_checks.Call(value, None))
        return _checks.as_array(value, "an operand")
    if has_a_say(value) and not isinstance(value, Packed):
        return None
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        return None


def _program(
    read: Callable[[tuple[int, ...]], Network | None],
    operands: Sequence[Any],
    out: Any,
    mode: Any,
    threads: Any,
    keywords: dict[str, Any],
    *,
    scalars: bool,
    one_loop: Program | None = None,
) -> Program | None:
    """`read` makes the network, from the number of axes that each operand has.

    With `scalars`, a result without axes is a numpy scalar. `one_loop` is returned for a valid call
    that is left to numpy, which must not order it: its steps would sum in the operands' own types.
    """
    cpu.machine()  # reads the defaults, which are part of a call's signature
    mode = _options.mode(mode)
    threads = None if threads is None else _options.thread_limit(threads)
    arrays = list(map(_array, operands))
    target = _array(out) if isinstance(out, np.ndarray) or on_device(out) else None
    if any(x is None for x in arrays) or (target is None) != (out is None):
        return None
    resident = any(map(on_device, (*operands, out)))
    request = _request(read, arrays, target, _KEYWORDS | keywords, mode, threads)
    if isinstance(request, str):
        if resident:  # numpy cannot read these, so it cannot say what is wrong either
            shapes = ", ".join(f"{x.dtype} {tuple(x.shape)}" for x in arrays)
            raise ValueError(f"{request}; the operands are {shapes}")
        return None
    if resident:
        contract = _native.in_default_float_mode(_device.contract)
        return lambda *_: contract(
            request, [x if on_device(x) else y for x, y in zip(operands, arrays, strict=True)], out
        )
    if _TYPES_BY_VALUE and not all(x.ndim for x in arrays):
        return None
    program = _host.program_for(request, arrays, target)
    if program is None:
        return one_loop if _host.steps_for(request, arrays) else None
    run = (
        (lambda *given: program(*given)[()]) if scalars and not request.network.output else program
    )
    return run if all(type(x) is np.ndarray for x in operands) else lambda *_: run(arrays, out)


def _request(
    read: Callable[[tuple[int, ...]], Network | None],
    arrays: Sequence[Any],
    out: Any,
    keywords: dict[str, Any],
    mode: Any,
    threads: int | None,
) -> Request | str:
    """Return the request, or what stands in its way."""
    if len(keywords) > len(_KEYWORDS):
        return f"there is no keyword {min(keywords.keys() - _KEYWORDS.keys())!r}"
    network = read(tuple(len(x.shape) for x in arrays))
    if network is None:
        return "the subscripts or axes are not valid for so many operands and axes"
    sizes = sizes_of(network, (tuple(x.shape) for x in arrays))
    if sizes is None:
        return "axes that belong together differ in size"
    out_type = None if out is None else out.dtype
    stored, asked, casting = [x.dtype for x in arrays], keywords["dtype"], keywords["casting"]
    dtype = common_type(stored, out_type, asked, casting)
    if dtype is None:
        dtype = common_type(stored, out_type, asked, "unsafe")
        if dtype is None:
            return f"the kernels have no common type for these, with dtype={asked!r}"
        return f"casting={casting!r} forbids computing in {dtype}"
    optimize = False if keywords["optimize"] is None else keywords["optimize"]
    order = "K" if keywords["order"] is None and optimize is False else keywords["order"]
    request = Request(network, sizes, dtype, order, optimize, mode, threads)
    if out is not None and tuple(out.shape) != request.shape(network.output):
        return f"out has shape {tuple(out.shape)}, but the result {request.shape(network.output)}"
    return request


def dot(a: Any, b: Any, out: Any, mode: Any, threads: Any) -> Program | None:
    def read(ranks: tuple[int, ...]) -> Network | None:
        if 0 in ranks and not any(map(on_device, (a, b))):
            return None
        return from_axes(0 if 0 in ranks else (-1, max(ranks[1] - 2, 0)), (ranks[0], ranks[1]))

    if isinstance(out, np.ndarray):  # numpy is strict about it
        arrays = [_array(a), _array(b)]
        dtypes = [x.dtype for x in arrays if x is not None]
        if not (out.flags.carray and out.dtype == common_type(dtypes, None, None, "safe")):
            return None
    return _program(read, (a, b), out, mode, threads, {"order": "C"}, scalars=True)


def tensordot(a: Any, b: Any, axes: Any, mode: Any, threads: Any) -> Program | None:
    def read(ranks: tuple[int, ...]) -> Network | None:
        return from_axes(axes, (ranks[0], ranks[1]))

    return _program(read, (a, b), None, mode, threads, {"order": "C"}, scalars=False)


def einsum(
    arguments: Sequence[Any],
    operands: Sequence[Any],
    out: Any,
    mode: Any,
    threads: Any,
    keywords: dict[str, Any],
) -> Program | None:
    if not operands:
        return None
    subscripts = arguments[0].decode("latin-1") if isinstance(arguments[0], bytes) else arguments[0]
    if not isinstance(subscripts, str):
        output = arguments[2 * len(operands) :]
        subscripts = spelled([*arguments[1::2], *output], bool(output))

    def read(ranks: tuple[int, ...]) -> Network | None:
        network = None if subscripts is None else from_subscripts(subscripts, ranks)
        is_view = network and len(ranks) == 1 and not network.summed and not on_device(operands[0])
        return None if is_view else network

    others = {name: value for name, value in keywords.items() if name != "optimize"}

    def one_loop(arrays: Sequence[Any], target: Any) -> Any:
        given = others if target is None else others | {"out": target}
        return _originals.plain_einsum(subscripts, *arrays, **given)

    loop = one_loop if "optimize" in keywords else None
    return _program(
        read, operands, out, mode, threads, keywords, scalars=out is None, one_loop=loop
    )
