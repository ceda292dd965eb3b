"""Reads a call of dot, tensordot or einsum, and returns its program, or None for numpy's turn."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ... import _checks
from ..._backends import cpu
from ..._base import _dtypes, _options
from ..._base._packed import PackedBase
from ..._base._placement import is_device_array, on_device
from ..._base._tracing import outside_compiler
from . import _host, _originals
from ._converting import has_a_say, is_cupys
from ._network import Network, from_axes, from_subscripts, sizes_of, spelled
from ._request import Program, Request, strides_by_label
from ._result import common_type
from ._steps import plan_of

_KEYWORDS = {"dtype": None, "order": None, "casting": "safe", "optimize": True}
_TYPES_BY_VALUE = np.lib.NumpyVersion(np.__version__) < "2.0.0"  # for arrays without axes


class _Call(NamedTuple):
    read: Callable[[tuple[int, ...]], Network | None]  # given each operand's number of axes
    # The same call of numpy's function. Its einsum must not put the operands in order, since its
    # steps would sum in their own types.
    numpys: Program
    keywords: dict[str, Any]
    mode: Any
    threads: Any
    scalars: bool  # a result without axes is a numpy scalar
    for_numpy: bool = False  # it came to numpy's own einsum, under `accelerate`


class _Refusal(NamedTuple):
    """Why the kernels do not compute a call."""

    reason: str
    is_fault: bool = True  # numpy will find it too, and has the words for it


_OBJECTS = _Refusal("Python's own arithmetic computes objects, and no mode speaks of those")


def _is_foreign(value: Any) -> bool:
    return has_a_say(value) and not isinstance(value, PackedBase) and not is_device_array(value)


def _array(value: Any) -> Any:
    """Return an operand as an array, or None if it is none."""
    if is_device_array(value):
        _checks.check_no_gradient(_checks.Call(value, None))
        return _checks.as_array(value, "an operand")
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        return None


@outside_compiler
def _program(call: _Call, operands: Sequence[Any], out: Any) -> Program | None:
    """Apply the rule of modes: a call that is promised bits gives them or raises."""
    cpu.machine()  # which the programs run on
    threads = None if call.threads is None else _options.thread_limit(call.threads)
    call = call._replace(mode=_options.mode(call.mode), threads=threads)
    promised = _options.promises_bits(call.mode) and not call.for_numpy
    for foreign in filter(_is_foreign, (*operands, out)):
        if promised or threads:
            raise _options.ignored_by(foreign, f'mode "{call.mode}"' if promised else "threads")
        return None
    if any(map(is_device_array, (*operands, out))):
        try:
            return _on_device(call, operands, out)
        except (TypeError, ValueError):
            if promised or threads or not is_cupys(*operands, out):
                raise
            return None
    found = _served(call, operands, out)
    if not isinstance(found, _Refusal):
        return found
    if not promised or found is _OBJECTS:
        return None
    if found.is_fault:
        call.numpys(operands, out)
    raise TypeError(f'mode "{call.mode}" cannot serve this call: {found.reason}')


def _on_device(call: _Call, operands: Sequence[Any], out: Any) -> Program:
    """numpy cannot read these operands, so it cannot say what is wrong with them."""
    from . import _device

    arrays, target = list(map(_array, operands)), None if out is None else _checks.as_output(out)
    if any(x is None for x in arrays):
        raise TypeError("an operand cannot be read as an array")
    if type(asked := call.keywords.get("dtype")).__module__ == "torch":
        call = call._replace(keywords=call.keywords | {"dtype": _dtypes.named(asked)})
    request = _request(call, arrays, target)
    if isinstance(request, _Refusal):
        shapes = ", ".join(f"{x.dtype} {tuple(x.shape)}" for x in arrays)
        raise ValueError(f"{request.reason}; the operands are {shapes}")
    program = _device.program_for(request, arrays, target)
    if all(type(x) is np.ndarray or is_device_array(x) for x in operands):
        return program
    given = [x if is_device_array(x) else y for x, y in zip(operands, arrays, strict=True)]
    return lambda *_: program(given, out)


def _served(call: _Call, operands: Sequence[Any], out: Any) -> Program | _Refusal | None:
    arrays = list(map(_array, operands))
    target = _array(out) if isinstance(out, np.ndarray) else None
    if any(x is None for x in arrays) or (target is None) != (out is None):
        return _Refusal("an operand or out is no array")
    by_value = _is_typed_by_value(call, arrays)
    any_cast = call._replace(keywords=call.keywords | {"casting": "unsafe"})
    request = _request(any_cast if by_value else call, arrays, target)
    if isinstance(request, _Refusal):
        return request
    if len(arrays) == 1 and not request.network.summed:  # a view, or a copy
        return None
    if by_value:
        network = request.network
        return partial(_typed_by_value, call._replace(read=lambda _: network))
    found = _on_host(call, request, arrays, target)
    if not callable(found) or all(type(x) is np.ndarray for x in operands):
        return found
    return lambda *_: found(arrays, out)


def _is_typed_by_value(call: _Call, arrays: Sequence[Any]) -> bool:
    """numpy 1's einsum, but not its dot, goes by the value of an operand without axes."""
    if not _TYPES_BY_VALUE or call.keywords.get("dtype") is not None or all(x.ndim for x in arrays):
        return False
    network = call.read(tuple(x.ndim for x in arrays))
    return network is not None and network.broadcasts


def _typed_by_value(call: _Call, arrays: Sequence[Any], out: Any) -> Any:
    """Plan such a call afresh each time, since no program lasts."""
    stored = [*arrays, *[out] * (out is not None)]
    dtype, casting = np.result_type(*stored), call.keywords.get("casting", "safe")
    allowed = all(np.can_cast(x, dtype, casting) for x in stored)
    if not allowed or not (out is None or np.can_cast(dtype, out.dtype, casting)):
        return call.numpys(arrays, out)  # which raises
    typed = call._replace(keywords=call.keywords | {"dtype": dtype, "casting": "unsafe"})
    return (_program(typed, arrays, out) or call.numpys)(arrays, out)


def _on_host(
    call: _Call, request: Request, arrays: list[Any], out: Any
) -> Program | _Refusal | None:
    tensors = list(map(strides_by_label, request.network.inputs, arrays))
    plan = plan_of(request, tensors, pairs=request.is_promised)
    if plan is None:
        return _Refusal(f"optimize={request.optimize!r} gives no order for these operands", False)
    program = _host.program_for(request, plan, arrays, out)
    if program is None:
        if not request.is_promised:
            return call.numpys if "optimize" in call.keywords else None
        is_fault = out is None or not out.flags.writeable
        return _Refusal("order is not valid, or out overlaps itself", is_fault)
    numpys = call.numpys  # a program must not keep the call's arrays alive
    guarded = len(plan.steps) > 1 and request.as_one_loop and not request.is_promised
    to_scalar = call.scalars and not request.network.output

    def run(given: Sequence[Any], target: Any) -> Any:
        result = program(given, target)
        if result is None:
            return numpys(given, target)
        return result[()] if to_scalar else result

    return run if guarded or to_scalar else program


def _is_path(optimize: Any) -> bool:
    return isinstance(optimize, list | tuple) and len(optimize) > 0 and optimize[0] == "einsum_path"


def _request(call: _Call, arrays: Sequence[Any], out: Any) -> Request | _Refusal:
    keywords = _KEYWORDS | call.keywords
    if len(keywords) > len(_KEYWORDS):
        return _Refusal(f"there is no keyword {min(keywords.keys() - _KEYWORDS.keys())!r}")
    network = call.read(tuple(len(x.shape) for x in arrays))
    if network is None:
        return _Refusal("the subscripts or axes are not valid for so many operands and axes")
    sizes = sizes_of(network, (tuple(x.shape) for x in arrays))
    if sizes is None:
        return _Refusal("axes that belong together differ in size")
    out_type = None if out is None else out.dtype
    stored, asked, casting = [x.dtype for x in arrays], keywords["dtype"], keywords["casting"]
    # Where numpy must not compute, operands of any type are converted.
    converts = _options.promises_bits(call.mode) and not any(map(on_device, (*arrays, out)))
    dtype = common_type(stored, out_type, asked, casting, converts)
    if dtype is None:
        if any(np.dtype("O") == x for x in ([*stored, out_type] if asked is None else [asked])):
            return _OBJECTS
        dtype = common_type(stored, out_type, asked, "unsafe", converts)
        if dtype is None:
            types = ", ".join(map(str, dict.fromkeys(stored)))
            return _Refusal(
                f"the kernels have no common type for {types}, with dtype={asked!r}", False
            )
        return _Refusal(f"casting={casting!r} forbids computing in {dtype}")
    optimize = False if keywords["optimize"] is None else keywords["optimize"]
    order = "K" if keywords["order"] is None and optimize is False else keywords["order"]
    as_one_loop = call.for_numpy or optimize is False
    if call.mode == "batch_invariant" and len(arrays) > 2 and not _is_path(optimize):
        if not isinstance(optimize, bool):
            return _Refusal(f"optimize={optimize!r} would order the steps by their sizes", False)
        optimize = False  # from left to right, whatever the size of the batch
    if network.broadcasts:  # einsum obeys an order of steps that it is given
        may_loop = optimize is True or len(arrays) < 3
    else:  # dot and tensordot are faster than numpy's, unless they only scale
        may_loop = not all(len(x.shape) for x in arrays)
    options = order, optimize, call.mode, call.threads, as_one_loop, may_loop
    request = Request(network, sizes, dtype, *options)
    if out is not None and tuple(out.shape) != request.shape(network.output):
        shape = request.shape(network.output)
        return _Refusal(f"out has shape {tuple(out.shape)}, but the result {shape}")
    return request


def _type_of_scaling(a: Any, b: Any) -> Any:
    """Return the type of a call that numpy's `dot` hands to `multiply`, or else None."""
    if not all(isinstance(x, np.ndarray | np.generic | int | float | complex) for x in (a, b)):
        return None
    a, b = np.asarray(a), np.asarray(b)
    dtype = None if a.ndim and b.ndim else common_type([a.dtype, b.dtype], None, None, "safe")
    by_blas = dtype is not None and dtype.char in "fdFD" and a.ndim + b.ndim <= 2
    return None if by_blas else dtype


def dot(a: Any, b: Any, out: Any, mode: Any, threads: Any) -> Program | None:
    scaled = _type_of_scaling(a, b)
    keywords: dict[str, Any] = {"order": "C" if scaled is None else "K"}
    if scaled is not None and isinstance(out, np.ndarray):
        fits = np.can_cast(scaled, out.dtype, "same_kind")
        keywords |= {"dtype": scaled, "casting": "unsafe" if fits else "no"}

    def read(ranks: tuple[int, ...]) -> Network | None:
        if isinstance(out, np.ndarray) and scaled is None:  # numpy is strict about it
            dtype = common_type([_array(a).dtype, _array(b).dtype], None, None, "safe")
            if dtype is not None and not (out.flags.carray and out.dtype == dtype):
                return None
        return from_axes(0 if 0 in ranks else (-1, max(ranks[1] - 2, 0)), (ranks[0], ranks[1]))

    def numpys(arrays: Sequence[Any], target: Any) -> Any:
        return _originals.dot(*arrays, target)

    return _program(_Call(read, numpys, keywords, mode, threads, True), (a, b), out)


def tensordot(a: Any, b: Any, axes: Any, mode: Any, threads: Any) -> Program | None:
    def read(ranks: tuple[int, ...]) -> Network | None:
        return from_axes(axes, (ranks[0], ranks[1]))

    def numpys(arrays: Sequence[Any], _: None) -> Any:
        return _originals.tensordot(*arrays, axes)

    return _program(_Call(read, numpys, {"order": "C"}, mode, threads, False), (a, b), None)


def einsum(
    form: Any,
    operands: Sequence[Any],
    out: Any,
    mode: Any,
    threads: Any,
    keywords: dict[str, Any],
    for_numpy: bool = False,
) -> Program | None:
    """`form` is the subscripts, or the tuple of the sublists."""
    subscripts = spelled(form, len(operands))
    others = {name: value for name, value in keywords.items() if name != "optimize"}

    def numpys(arrays: Sequence[Any], target: Any) -> Any:
        given = others if target is None else others | {"out": target}
        if subscripts is None:  # then nothing is remembered, and `form` is still the caller's
            pairs = chain(*zip(arrays, form, strict=False))
            return _originals.plain_einsum(*pairs, *form[len(arrays) :], **given)
        return _originals.plain_einsum(subscripts, *arrays, **given)

    def read(ranks: tuple[int, ...]) -> Network | None:
        return None if subscripts is None else from_subscripts(subscripts, ranks)

    call = _Call(read, numpys, keywords, mode, threads, out is None, for_numpy)
    return _program(call, operands, out) if operands else None
