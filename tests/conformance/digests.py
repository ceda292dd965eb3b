"""The products whose bits every release must keep, and their stored digests.

`python -m conformance.digests`, run in tests/, prints the digests of the scalar formula. A case may
be added to data/digests.json, but never changed.
"""

import hashlib
import json
from pathlib import Path

from support.data import INEXACT, mixed
from support.formula import reproducible

STORE = Path(__file__).parent / "data" / "digests.json"
SHAPES = {
    "dot": ((1, 3000), (3000, 1)),
    "row": ((1, 700), (700, 45)),
    "column": ((45, 700), (700, 1)),
    "thin": ((4, 520), (520, 70)),
    "blocked": ((67, 530), (530, 75)),
    "stack": ((30, 4, 4), (30, 4, 4)),
}
VARIANTS = ("gram", "denormal", "epilogue")
CASES = {
    f"{dtype.name} {name}": (dtype, name) for dtype in INEXACT for name in (*SHAPES, *VARIANTS)
}
CASES |= {f"{x.name} complex factors": (x, "complex factors") for x in INEXACT if x.kind == "c"}
CASES |= {f"{x.name} complex alphas": (x, "complex alphas") for x in INEXACT if x.kind == "c"}


def arguments(case):
    """Return gemm's keyword arguments for one case."""
    dtype, name = CASES[case]
    left, right = SHAPES.get(name, ((23, 600), (600, 35)))
    a, b = mixed(left, dtype, 1, tiny=name == "denormal"), mixed(right, dtype, 2)
    keywords = {"a": a, "b": a.T if name == "gram" else b, "dtype": dtype}
    if name == "epilogue":
        keywords |= {"out": mixed((23, 35), dtype, 3), "bias": mixed((35,), dtype, 4)}
        keywords |= {
            "alpha": 0.3,
            "beta": -1.7,
            "activation": None if dtype.kind == "c" else "relu",
        }
    if name.startswith("complex"):
        alpha = 0.3 - 1.1j if name == "complex factors" else mixed((35,), dtype, 5)
        keywords |= {"out": mixed((23, 35), dtype, 3), "alpha": alpha, "beta": -1.7 + 0.9j}
    return keywords


def digest(result):
    return hashlib.sha256(result.tobytes()).hexdigest()[:32]


if __name__ == "__main__":
    print(json.dumps({case: digest(reproducible(**arguments(case))) for case in CASES}, indent=2))
