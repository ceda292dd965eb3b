"""Puts the faults of csrc/core/rules.h into words."""

from __future__ import annotations

from typing import Any

from .._base._compiled import lib
from .._base._dtypes import Types

_WORDS = {
    lib.CG_BIAS_WITH_BOOL: (
        "bias has type {given} and the result {result}, but neither may be bool where there is a "
        "bias; use an integer type"
    ),
    lib.CG_BIAS_OF_HIGHER_KIND: (
        "bias has type {given}, which a result of type {result} cannot hold; convert bias, or pass "
        "a dtype of its kind"
    ),
    lib.CG_ACTIVATION_NEEDS_FLOATS: (
        "activation needs a real float result, not {result}; pass a float dtype"
    ),
    lib.CG_ACTIVATION_NOT_REPRODUCIBLE: (
        'activation "{given}" is refused in mode "reproducible": its last bits differ between '
        "machines"
    ),
    lib.CG_VALUE_NOT_REAL: (
        "{argument} is complex, but the result is {result}; pass a complex dtype"
    ),
    lib.CG_VALUE_NOT_0_OR_1: "{argument} must be 0 or 1 for a bool result; pass an integer dtype",
    lib.CG_VALUE_NOT_WHOLE: (
        "{argument} must have whole values (below 2**63) for a result of type {result}; pass a "
        "float dtype to scale or shift by fractions"
    ),
    lib.CG_VALUE_TOO_LARGE: "{argument} is too large for {scale}; pass a wider dtype",
}


def check(fault: int, argument: str, given: Any, types: Types) -> None:
    """Raise unless `fault` is CG_ALLOWED. `given` is the argument's type, or its word."""
    if fault != lib.CG_ALLOWED:
        error = ValueError if fault == lib.CG_ACTIVATION_NOT_REPRODUCIBLE else TypeError
        raise error(_WORDS[fault].format(argument=argument, given=given, **types._asdict()))
