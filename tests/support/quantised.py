"""Random quantised matrices of every form, and the floats that they stand for."""

from typing import NamedTuple

import numpy as np


class Form(NamedTuple):
    bits: int
    signed: bool
    group: int | None
    has_offset: bool
    sides: str


FORMS = [
    Form(4, True, 32, False, "float16"),
    Form(4, False, 64, True, "float32"),
    Form(4, True, None, True, "float16"),
    Form(8, False, 96, True, "float16"),
    Form(8, True, 32, False, "float32"),
    Form(4, False, 16, True, "float32"),
    Form(8, True, 16, True, "float16"),
]


def parts(k, n, form, whole=False):
    """Return q, pack's keywords, and the matrix. With `whole`, that holds small whole numbers."""
    random = np.random.default_rng(k + n)
    low = -(2 ** (form.bits - 1)) * form.signed
    q = random.integers(low, low + 2**form.bits, (k, n)).astype("i1" if form.signed else "u1")
    shape = (2, -(-k // form.group) if form.group else 1, n)
    # These are multiples of 2**-23 below 4, so float64 computes the fused multiply-add exactly.
    sides = (
        random.integers(-2, 3, shape) if whole else random.integers(-(2**24), 2**24, shape) / 2**23
    )
    scale, offset = sides.astype(form.sides)
    rows = np.arange(k) // (form.group or k or 1)
    w = scale[rows].astype("float64") * q + (offset[rows] if form.has_offset else 0)
    keywords = {"scale": scale, "bits": form.bits, "group": form.group}
    return q, keywords | ({"offset": offset} if form.has_offset else {}), w.astype("float32")
