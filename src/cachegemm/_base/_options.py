"""Reads the keyword options and environment variables that choose among a few words or numbers."""

from __future__ import annotations

import operator
import os
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np

from ._compiled import lib
from ._problem import Activation, Mode

MODES: tuple[Mode, ...] = ("standard", "reproducible", "fast", "batch_invariant")
ACTIVATIONS: tuple[Activation, ...] = ("relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh")
BACKENDS = ("cpu", "opencl", "cuda", "auto")
MAX_THREADS: int = lib.CG_MAX_THREADS

_Word = TypeVar("_Word", bound=str)


def choice(value: Any, words: Sequence[_Word], argument: str) -> _Word:
    """Return the one of `words` that `value` spells, in either letter case."""
    if isinstance(value, str):
        for word in words:
            if word.lower() == value.lower():
                return word
    raise ValueError(f"{argument} must be one of {', '.join(map(repr, words))}, not {value!r}")


def environment(variable: str) -> str | None:
    """Return a variable's value; an empty one counts as unset."""
    return os.environ.get(variable, "").strip() or None


def environment_choice(variable: str, words: Sequence[_Word]) -> _Word | None:
    value = environment(variable)
    return None if value is None else choice(value, words, variable)


@cache
def mode_in_environment() -> Mode:
    return environment_choice("CACHEGEMM_MODE", MODES) or "standard"


def promises_bits(mode: str | None) -> bool:
    """Tell whether a call in this mode has to give certain bits, or else raise."""
    return mode in ("reproducible", "batch_invariant")


promised_mode: Mode | None = None  # that of an `accelerate` in force, if it promises bits


def default_mode() -> Mode:
    return promised_mode or mode_in_environment()


def ignored_by(array: Any, option: str) -> TypeError:
    """Return the error for an option that the library of this array would not obey."""
    return TypeError(
        f"{type(array).__module__.partition('.')[0]} would compute this, and ignore {option}; "
        "pass numpy arrays, or use gemm, which takes dask, pandas, torch and CuPy arrays"
    )


def mode(value: Any) -> Mode:
    return default_mode() if value is None else choice(value, MODES, "mode")


def activation(value: Any) -> Activation | None:
    return None if value is None else choice(value, ACTIVATIONS, "activation")


def transposition(value: Any, argument: str) -> tuple[bool, bool]:
    """Return whether to transpose, and whether to conjugate."""
    if isinstance(value, int | np.integer | np.bool_) and value in (0, 1):
        return bool(value), False
    if isinstance(value, str) and value.upper() in ("N", "T", "C"):
        return value.upper() != "N", value.upper() == "C"
    raise ValueError(f"{argument} must be False, True, 'N', 'T' or 'C', not {value!r}")


def whole_number(value: Any, argument: str) -> int:
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__"):
        raise TypeError(f"{argument} must be an integer, not {value!r}")
    return operator.index(value)


def thread_limit(value: Any) -> int:
    """Read the argument `threads`. It is an upper limit, so it may exceed what the pool has."""
    count = whole_number(value, "threads")
    if not 1 <= count <= sys.maxsize:
        raise ValueError(f"threads must be from 1 to sys.maxsize, not {count}")
    return min(count, MAX_THREADS)


def thread_count(value: Any, argument: str) -> int:
    count = whole_number(value, argument)
    if not 1 <= count <= MAX_THREADS:
        raise ValueError(f"{argument} must be from 1 to {MAX_THREADS}, not {count}")
    return count
