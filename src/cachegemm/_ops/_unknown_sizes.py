"""Matches the axes of dask arrays whose sizes are unknown, as they are after a filter.

Such an axis cannot be cut anew. So the operands that share it have to be cut alike already: their
blocks are paired in order, and their sizes are compared when they are computed.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

import dask.array as da
import numpy as np

from .._base import _options
from .._base._dtypes import Array
from .._base._problem import Shape
from .._checks import Call

Role: TypeAlias = int | str  # an axis of the result's stack, or "m", "n" or "k"

_ADVICE = "call .compute_chunk_sizes()"
_MANY_TERMS = 1 << 31  # enough for a result type that holds any sum
ABOUT_STAND_INS = f"an unknown size counts as 1 here, or as {_MANY_TERMS} if summed; {_ADVICE}"


class Unknown(NamedTuple):
    chunks: dict[Role, Shape]  # of each axis whose size some operand does not know
    stand_ins: dict[str, Any]  # arrays that take no memory, for the checks of shapes and types


def find_unknown(call: Call) -> Unknown:
    """Take a call whose a, b and bias are dask or numpy arrays."""
    roles = _roles(call)
    chunks: dict[Role, Shape] = {}
    stand_ins = {}
    for name, own in roles.items():
        x = getattr(call, name)
        if isinstance(x, da.Array):
            shape = list(x.shape)
            for axis, role in enumerate(own):
                if math.isnan(shape[axis]):
                    chunks[role] = _paired_chunks(call, roles, role)
                    shape[axis] = sum(chunks[role])
                if math.isnan(shape[axis]):
                    shape[axis] = _MANY_TERMS if role == "k" else 1
            x = np.broadcast_to(np.zeros((), x.dtype), shape)
        stand_ins[name] = x
    return Unknown(chunks, stand_ins)


def _roles(call: Call) -> dict[str, tuple[Role, ...]]:
    """Say what each axis of each operand is to the product."""
    stack = tuple(range(max(call.a.ndim, call.b.ndim) - 2))

    def of_operand(x: Any, own: tuple[Role, ...], trans: Any, argument: str) -> tuple[Role, ...]:
        step = -1 if _options.transposition(trans, argument)[0] else 1
        return (stack + own[::step])[-x.ndim :] if x.ndim > 1 else ("k",) * x.ndim

    roles = {
        "a": of_operand(call.a, ("m", "k"), call.trans_a, "trans_a"),
        "b": of_operand(call.b, ("k", "n"), call.trans_b, "trans_b"),
    }
    if call.bias is not None:
        # A bias with too many axes gets roles of its own for them, and fails the later checks.
        extra = tuple(range(-call.bias.ndim, 0))
        result = extra + stack + ("m",) * (call.a.ndim > 1) + ("n",) * (call.b.ndim > 1)
        roles["bias"] = result[len(result) - call.bias.ndim :]
    return roles


def _paired_chunks(call: Call, roles: dict[str, tuple[Role, ...]], role: Role) -> Shape:
    """Return an axis's chunks: those of an operand that knows them, if there is one."""
    found = {}
    for name, own in roles.items():
        if role in own:
            x, axis = getattr(call, name), own.index(role)
            if x.shape[axis] != 1 or not (name == "bias" or isinstance(role, int)):  # or broadcast
                found[name] = x.chunks[axis] if isinstance(x, da.Array) else (x.shape[axis],)
    if list(found) == ["bias"]:
        found["the result"] = (1,)
    if len({len(x) for x in found.values()}) > 1:
        counts = " and ".join(f"{name} has {len(x)}" for name, x in found.items())
        raise ValueError(
            f"chunks of unknown size cannot be matched, since along one axis {counts}; {_ADVICE}"
        )
    chunks: Shape = min(found.values(), key=lambda x: math.isnan(sum(x)))
    return chunks


def check_blocks(result: Array, blocks: tuple[Array | None, ...], axes: tuple[Shape, ...]) -> None:
    """Raise if a block was broadcast along an axis on which it is only one of several."""
    for block, own in zip(blocks, axes, strict=True):
        if block is not None and any(block.shape[i] != result.shape[i] for i in own):
            raise ValueError(
                f"chunks of unknown size turn out to differ: a block of shape {block.shape} meets "
                f"one of shape {result.shape}; {_ADVICE}"
            )
