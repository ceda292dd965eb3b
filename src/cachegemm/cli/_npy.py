"""Multiplies .npy files through memory maps, piece by piece, so that progress can be shown."""

from __future__ import annotations

import errno
import math
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from tokenize import TokenError

import numpy as np

from .. import _checks
from .._base._dtypes import Array
from .._base._files import replacing
from .._base._problem import Operand, Problem
from .._machine import _native
from .._ops import _gemm

PIECE_WORK = 1 << 35  # multiply-adds between two reports of progress: about half a second
# Each piece reads one operand whole. With this many rows or columns that costs about 1%.
PIECE_SIDE = 2048
WHOLE = slice(None)


def load(file: Path) -> Array:
    try:
        array: Array = np.lib.format.open_memmap(file, mode="r")
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        short = "greater than file size" in str(error)
        cause = "it is truncated" if short else error
        raise ValueError(f"{file} cannot be read as a .npy array of numbers: {cause}") from None
    return array


def _pieces(problem: Problem) -> Iterator[tuple[tuple[slice, ...], float]]:
    """Cut the result along one axis. Give each piece's index, and the share that it completes."""
    shape = (*problem.stack, problem.m, problem.n)
    least = [1] * len(problem.stack) + [PIECE_SIDE] * 2
    axis = max(range(len(shape)), key=lambda axis: shape[axis] / least[axis])
    work = math.prod(shape) * problem.k
    count = max(min(work // PIECE_WORK, shape[axis] // least[axis]), 1)
    for done in range(count):
        part = slice(shape[axis] * done // count, shape[axis] * (done + 1) // count)
        yield tuple(part if x == axis else WHOLE for x in range(len(shape))), (done + 1) / count


def _part(operand: Operand, index: tuple[slice, ...]) -> tuple[Array, str]:
    """Return part of an operand, and the transposition flag that gemm needs with it."""
    part = operand.view()[index]
    return (part.swapaxes(-1, -2), "C") if operand.conjugate else (part, "N")


def _multiply_piece(
    problem: Problem, index: tuple[slice, ...], out: Array, call: _checks.Call
) -> None:
    *stack, rows, columns = index
    a, trans_a = _part(problem.a, (*stack, rows, WHOLE))
    b, trans_b = _part(problem.b, (*stack, WHOLE, columns))
    _gemm.gemm(
        a,
        b,
        out[index],
        alpha=problem.alpha_part(index),
        bias=None if problem.bias is None else problem.bias.view()[index],
        activation=problem.activation,
        mode=problem.mode,
        trans_a=trans_a,
        trans_b=trans_b,
        backend=call.backend,
        device=call.device,
        threads=call.threads,
    )


@_native.in_default_float_mode
def multiply(call: _checks.Call, output: Path, progress: Callable[[str, float], None]) -> Problem:
    """Store the call's result in `output`, whole or not at all. That may be an input's file."""
    _gemm.plan(**call._asdict())  # raises for any fault that gemm would find
    problem = _checks.build(call)
    dtype = problem.types.result
    with replacing(output) as draft:
        # A full disk under a memory map would end the process with a bus error.
        needed, free = math.prod(problem.shape) * dtype.itemsize, shutil.disk_usage(draft).free
        if needed > free:
            cause = f"The result needs {needed:,} bytes, and the disk has {free:,} free"
            raise OSError(errno.ENOSPC, cause, str(output))
        result = np.lib.format.open_memmap(draft, "w+", dtype, problem.shape)
        out = result.reshape(*problem.stack, problem.m, problem.n)
        progress("multiplying", 0)
        for index, share in _pieces(problem):
            _multiply_piece(problem, index, out, call)
            progress("multiplying", share)
        result.flush()
    return problem
