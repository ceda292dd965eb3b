"""The constants with which a float64 product becomes exact products of bytes: Ozaki's scheme II.

Each row of `a` and column of `b` is scaled by a power of two, and rounded to integers. Their
product is computed modulo each of fifteen numbers whose residues fit a byte, and the Chinese
remainder theorem gives it back whole. kernels/residues.cl has the steps.
"""

from __future__ import annotations

import math

import numpy as np

from ..._base._dtypes import DType, Types
from . import _digits
from ._schedule import Extent, round_up
from ._tiles import parts

# Pairwise coprime. Each gives about four more bits to both operands; 14 would barely match the
# error of an ordinary float64 sum, and leave nothing for uneven data.
MODULI = (256, 255, 253, 251, 247, 241, 239, 233, 229, 227, 223, 217, 211, 199, 197)
LONGEST_K = 1 << 15  # twice this many products of bytes, for complex operands, still fit int32
BYTES = _digits.BYTES._replace(result=np.dtype(np.int16))  # sums are stored nearly reduced

_PRODUCT = math.prod(MODULI)
_LIMB_BITS, _FRACTION_BITS = 30, 18


def _limbs(value: int) -> str:
    return (
        f"{{{', '.join(str(value >> _LIMB_BITS * i & (1 << _LIMB_BITS) - 1) for i in range(4))}}}"
    )


def _packed(values: tuple[int, ...]) -> str:
    return f"{int.from_bytes(bytes(x - 1 for x in values), 'little'):#x}UL"


def defines() -> dict[str, object]:
    # Weight i is 1 modulo modulus i, and 0 modulo the others.
    weights = [_PRODUCT // p * pow(_PRODUCT // p, -1, p) for p in MODULI]
    return {
        "MODULI": len(MODULI),
        "MODULUS(i)": f"((int)(((i) < 8 ? {_packed(MODULI[:8])} : {_packed(MODULI[8:])})"
        " >> (i) % 8 * 8 & 255) + 1)",
        "LIMB_BITS": _LIMB_BITS,
        "FRACTION_BITS": _FRACTION_BITS,
        "WEIGHTS": ", ".join(map(_limbs, weights)),
        "FRACTIONS": ", ".join(str(round(x / _PRODUCT * 2**_FRACTION_BITS)) for x in weights),
        "PRODUCT_OF_MODULI": _limbs(_PRODUCT),
        # By Cauchy and Schwarz, no sum then comes so near half the product as to be in doubt.
        "LARGEST_NORM": math.sqrt(0.45 * _PRODUCT).hex(),
    }


def extent(block: Extent, total: DType) -> Extent:
    """Return the stack of byte products that stands for a block.

    A complex row is laid out as its real parts and then its imaginary ones. Each column of `b`
    comes twice, for the real part of the result and for the imaginary one.
    """
    both = parts(total)
    return Extent(len(MODULI), block.m, both * block.n, both * round_up(block.k, _digits.GROUP))


def scratch_bytes(block: Extent, types: Types) -> tuple[int, int, int]:
    """Count the bytes of both operands' residues, and of their products."""
    count, m, n, k = extent(block, types.sum)
    return count * m * k, count * n * k, count * m * n * BYTES.result.itemsize
