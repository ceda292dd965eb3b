"""Draws random contractions: subscripts, sizes, layouts and types."""

import math

import numpy as np
from support.data import small

LETTERS = list("abcdeXYZ")


def laid_out(rng, values):
    """Return the same values with the axes in any order in memory, some stepped or reversed."""
    order = rng.permutation(values.ndim) if rng.random() < 0.6 else np.arange(values.ndim)
    steps = rng.choice([1, -1, 2], values.ndim, p=[0.84, 0.08, 0.08])
    swapped = rng.random() < 0.08 and values.dtype.name != "bfloat16"
    dtype = values.dtype.newbyteorder() if swapped else values.dtype
    memory = np.zeros([values.shape[axis] * abs(steps[axis]) for axis in order], dtype)
    view = memory.transpose(np.argsort(order))[(*(slice(None, None, x) for x in steps), ...)]
    view[...] = values
    return view


def draw(rng, dtypes, *, sides=(1, 2, 2, 3, 4, 5, 9), most_operands=4, most_work=40_000):
    """Return subscripts and operands, whose sums are exact in any order."""
    sizes = {x: int(rng.choice(sides)) if rng.random() > 0.01 else 0 for x in LETTERS}
    letters = LETTERS[: rng.integers(2, len(LETTERS) + 1)]
    while math.prod(sizes[x] for x in letters) > most_work:
        letters.pop()
    stack = tuple(rng.integers(1, 4, rng.integers(3))) if rng.random() < 0.2 else None
    terms, operands = [], []
    for seed in range(2 if rng.random() < 0.7 else rng.integers(1, most_operands + 1)):
        rank = rng.integers(rng.random() > 0.05, min(len(letters), 5) + 1)
        term = list(rng.choice(letters, rank, replace=rng.random() < 0.1))
        own = {x: 1 if rng.random() < 0.04 else sizes[x] for x in term}
        shape = [own[x] for x in term]
        if stack is not None:
            place = rng.integers(rank + 1)
            shape[place:place] = [x if rng.random() < 0.8 else 1 for x in stack[rng.integers(2) :]]
            term.insert(place, "...")
        terms.append("".join(term))
        dtype = dtypes[0 if rng.random() < 0.8 else rng.integers(len(dtypes))]
        operands.append(laid_out(rng, small(tuple(shape), dtype, seed)))
    if rng.random() < 0.2:
        return ",".join(terms), operands
    uses = {x: "".join(terms).count(x) for x in rng.permutation(letters)}
    output = [
        x for x, count in uses.items() if count and rng.random() < (0.9 if count == 1 else 0.25)
    ]
    output.insert(rng.integers(len(output) + 1), "" if stack is None else "...")
    return f"{','.join(terms)}->{''.join(output)}", operands
