"""Multiplies .npy files through memory maps, piece by piece, so that progress can be shown."""

from __future__ import annotations

import errno
import gc
import math
import shutil
import sys
import traceback
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np
from numpy.lib.format import MAGIC_PREFIX

from .. import _checks
from .._base._dtypes import Array
from .._base._files import replacing
from .._base._problem import Operand, Problem
from .._machine import _native
from .._ops import _gemm

if TYPE_CHECKING:
    from ..lab._report import Progress

PIECE_WORK = 1 << 35  # multiply-adds between two reports of progress: about half a second
# Each piece reads one operand whole. With this many rows or columns that costs about 1%.
PIECE_SIDE = 2048
WHOLE = slice(None)
SHORT_FILE = 8  # Windows says "not enough memory" of a map that is longer than its file
# numpy parses a header as Python, and leaves an archive to zipfile.
_UNREADABLE = (
    ValueError, TypeError, OverflowError, SyntaxError, TokenError, EOFError, BadZipFile, zlib.error,
    RuntimeError,
)  # fmt: skip


def _maps_past_the_end(error: Exception) -> bool:
    return "greater than file size" in str(error) or getattr(error, "winerror", 0) == SHORT_FILE


def load(file: Path) -> Array:
    """Return the one array of numbers that a .npy or .npz file holds."""
    if file.is_dir():  # which Windows would call a lack of permission
        raise IsADirectoryError(errno.EISDIR, "Is a directory", str(file))
    if file.is_fifo() or file.is_char_device() or file.is_socket():
        raise ValueError(f"{file} is a pipe or a device, and cannot be mapped; save it to a file")
    try:
        stored = np.load(file, mmap_mode="r")
        array = _only_mapped(stored, file) if isinstance(stored, np.ndarray) else _only_in(stored)
    except (OSError, *_UNREADABLE) as error:
        if isinstance(error, OSError) and not _maps_past_the_end(error):
            raise
        raise ValueError(f"{file} cannot be read as a .npy array: {_cause(file, error)}") from None
    if array.dtype.names:
        raise ValueError(
            f"{file} holds records, with the fields {', '.join(array.dtype.names)}; make them "
            "columns with numpy.lib.recfunctions.structured_to_unstructured"
        )
    if array.dtype == "V2":
        raise ValueError(
            f"{file} holds 2-byte values of no named type, which is how numpy saves bfloat16; "
            'convert them with numpy.load(file).view(ml_dtypes.bfloat16).astype("float32")'
        )
    return array


def _bytes_at(file: Path, offset: int) -> bytes:
    with file.open("rb") as stream:
        stream.seek(offset)
        return stream.read(len(MAGIC_PREFIX))


def _only_mapped(array: Any, file: Path) -> Array:
    if _bytes_at(file, array.offset + array.nbytes) == MAGIC_PREFIX:
        raise ValueError("it holds several arrays, saved one after another; give each its own file")
    return np.asarray(array)


def _only_in(archive: Any) -> Array:
    with archive:
        if not all(name.endswith(".npy") for name in archive.zip.namelist()):
            raise ValueError("it is a zip file, but no .npz; save the array with numpy.save")
        if len(archive.files) != 1:
            raise ValueError(
                f"it holds {len(archive.files)} arrays, {archive.files}; save one with numpy.save"
            )
        return np.asarray(archive[archive.files[0]])


def _cause(file: Path, error: Exception) -> object:
    """numpy takes any file that it does not know for a pickle, and its message says so."""
    start = _bytes_at(file, 0)
    if not start:
        return "it is empty"
    if start != MAGIC_PREFIX and not start.startswith(b"PK"):
        return (
            "it is in another format; convert a CSV file with "
            'numpy.save("x.npy", numpy.loadtxt("x.csv", delimiter=","))'
        )
    is_short = isinstance(error, BadZipFile | EOFError) or _maps_past_the_end(error)
    return "it is truncated or damaged" if is_short else error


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
    _gemm.gemm_as(
        problem.types,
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


def _store(
    arguments: Mapping[str, Any], draft: Path, output: Path, progress: Progress
) -> tuple[tuple[int, ...], str]:
    call = _checks.Call(
        **{name: load(x) if isinstance(x, Path) else x for name, x in arguments.items()}
    )
    _gemm.plan(**call._asdict())  # raises for any fault that gemm would find
    problem = _checks.build(call)
    dtype = problem.types.result
    if dtype.name == "bfloat16":
        raise TypeError("a .npy file cannot name the type bfloat16; use --dtype float32 or float16")
    # A full disk under a memory map would end the process with a bus error.
    needed, free = math.prod(problem.shape) * dtype.itemsize, shutil.disk_usage(draft.parent).free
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
    return problem.shape, dtype.name


@contextmanager
def _unmapping() -> Iterator[None]:
    """Drop the arrays that errors and cycles hold. Windows cannot move or delete a mapped file."""
    try:
        yield
    except BaseException as failure:
        error: BaseException | None = failure
        while error:
            traceback.clear_frames(error.__traceback__)
            error = error.__context__
        raise
    finally:
        if sys.platform == "win32":
            gc.collect()


@_native.in_default_float_mode
def multiply(
    arguments: Mapping[str, Any], output: Path, progress: Progress
) -> tuple[tuple[int, ...], str]:
    """Store a product in `output`, whole or not at all, and return its shape and type.

    `arguments` are gemm's, with paths for the arrays. `output` may be one of those.
    """
    with replacing(output) as draft, _unmapping():
        return _store(arguments, draft, output, progress)
