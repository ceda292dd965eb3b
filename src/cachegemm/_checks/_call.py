"""The record in which gemm's arguments travel until they are checked."""

from __future__ import annotations

from typing import Any, NamedTuple


class Call(NamedTuple):
    """The arguments as the caller gave them, in the order of gemm's signature."""

    a: Any
    b: Any
    out: Any = None
    alpha: Any = 1
    beta: Any = 0
    trans_a: Any = False
    trans_b: Any = False
    dtype: Any = None
    bias: Any = None
    activation: Any = None
    mode: Any = None
    backend: Any = None
    device: Any = None
    threads: Any = None
