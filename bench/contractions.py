"""Tensor contractions for the scoreboard, and each library's call for them.

Every library allocates its result, and may give it in whichever memory order suits it.
"""

from __future__ import annotations

import importlib
import math
import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from .lab import WrongResultError
from .layers import Call
from .products import random_array

SAMPLES = 20  # elements of a result that are checked


@dataclass(frozen=True)
class Contraction:
    subscripts: str
    sides: tuple[int, ...]  # of the letters, in alphabetical order
    dtype: str
    form = "contraction"

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(sorted(set(self.subscripts) - set(",->")), self.sides, strict=True))

    @property
    def terms(self) -> list[str]:
        return self.subscripts.replace("->", ",").split(",")

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(self.sizes[letter] for letter in term) for term in self.terms]

    @property
    def operations(self) -> int:
        return 2 * math.prod(self.sides)

    @property
    def types(self) -> tuple[np.dtype, ...]:
        return (np.dtype(self.dtype),) * 3

    @property
    def nbytes(self) -> int:
        return sum(map(math.prod, self.shapes)) * self.types[0].itemsize

    @property
    def name(self) -> str:
        return f"`{self.subscripts}` {'x'.join(map(str, self.sides))}"

    def make_operands(self) -> list[np.ndarray]:
        return [random_array(self.shapes[which], self.types[0], which) for which in (0, 1)]

    def make_call(self, library: str, operands: list[np.ndarray]) -> Call:
        module = importlib.import_module("cachegemm" if library == "other build" else library)
        if library == "torch":
            operands = list(map(module.from_numpy, operands))
        keywords = {"optimize": True} if library == "numpy" else {}
        return partial(module.einsum, self.subscripts, *operands, **keywords)

    def run_checked(self, library: str, operands: list[np.ndarray], call: Call) -> float:
        began = time.perf_counter()
        result = np.asarray(call())
        seconds = time.perf_counter() - began
        if result.shape != self.shapes[2]:
            raise WrongResultError(f"{library} gave a wrong result for {self.name}")
        *inputs, output = self.terms
        summed = ",".join("".join(x for x in term if x not in output) for term in inputs) + "->"
        tolerance = np.finfo(self.dtype).eps * (math.sqrt(math.prod(self.sides) / result.size) + 4)
        for place in np.random.default_rng(0).integers(0, result.shape, (SAMPLES, result.ndim)):
            fixed = dict(zip(output, place, strict=True))
            parts = [
                x[tuple(fixed.get(letter, slice(None)) for letter in term)].astype(float)
                for term, x in zip(inputs, operands, strict=True)
            ]
            error = abs(result[tuple(place)] - np.einsum(summed, *parts))
            if not error <= tolerance * np.einsum(summed, *map(np.abs, parts)):
                raise WrongResultError(f"{library} gave a wrong result for {self.name}")
        return seconds


# From quantum chemistry, tensor decompositions, attention and finite elements.
SIDES = {
    "abcd,dbea->ec": (48, 40, 48, 48, 48),
    "abc,bd->adc": (160, 160, 160, 32),
    "aebf,dfce->abcd": (28, 28, 28, 28, 28, 28),
    "bqhd,bkhd->bhqk": (4, 64, 12, 256, 256),
    "eqi,eqj->eij": (8000, 20, 20, 27),
    "bda,dc->abc": (156, 156, 24, 156),
    "dca,bd->abc": (156, 24, 148, 156),
    "acd,dbc->ab": (130, 130, 130, 130),
    "cad,dcb->ab": (131, 127, 113, 149),
    "dbea,ec->abcd": (44, 44, 24, 44, 44),
    "ebad,ce->abcd": (44, 44, 24, 44, 44),
    "ea,ebcd->abcd": (44, 44, 44, 44, 44),
    "aecf,bfde->abcd": (30, 26, 30, 26, 30, 26),
    "efbad,cf->abcde": (24, 16, 24, 16, 24, 24),
    "dega,gfbc->abcdef": (12, 12, 12, 16, 12, 12, 24),
    "gdab,efgc->abcdef": (16, 12, 12, 12, 12, 12, 24),
    "ijab,kjcb->iakc": (70, 70, 70, 11, 11, 11),
}
CONTRACTIONS = [
    Contraction(subscripts, sides, dtype)
    for subscripts, sides in SIDES.items()
    for dtype in ("float32", "float64")
]
