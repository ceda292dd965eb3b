"""The constants of the kernels that multiply by residues (see schemes/_residues.py)."""

from __future__ import annotations

import math

# Pairwise coprime. Each gives about four more bits to both operands; 14 would barely match the
# error of an ordinary float64 sum, and leave nothing for uneven data.
MODULI = (256, 255, 253, 251, 247, 241, 239, 233, 229, 227, 223, 217, 211, 199, 197)

_PRODUCT = math.prod(MODULI)
_LIMB_BITS, _FRACTION_BITS = 30, 18


def _limbs(value: int) -> str:
    return (
        f"{{{', '.join(str(value >> _LIMB_BITS * i & (1 << _LIMB_BITS) - 1) for i in range(4))}}}"
    )


def _packed(values: tuple[int, ...]) -> str:
    return f"{int.from_bytes(bytes(x - 1 for x in values), 'little'):#x}UL"


def _defines() -> dict[str, object]:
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


DEFINES = tuple(_defines().items())
