"""Measures the prices by which `accelerate` chooses, and prints them for csrc/machine/rivals.c.

Random calls are timed in the other library and on the kernels. The core says what it has counted
for each, and the prices are those that explain the times best, above all their ratios near 1.
"""

from __future__ import annotations

import argparse
import json
import sys
import textwrap
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import cachegemm
from cachegemm._backends.cpu import ffi, lib
from cachegemm._integrations.accelerate import _blas, _hooks
from cachegemm._machine import _native
from cachegemm.lab._timing import take_turns

from .. import drawn
from .rows import WIDTH

WAYS = [ffi.typeof("cg_way").elements[x] for x in range(lib.CG_WAY_COUNT)]
COUNTS = [name for name, _ in ffi.typeof("cg_work").fields]
CALLS = [lib.CG_NUMPY_CALL, lib.CG_TORCH_CALL, lib.CG_SCIPY_CALL, lib.CG_SCIPY_BLAS_CALL]
# Each kind of call, the package that it needs, and its share of the cases.
DRAWS = [
    (drawn.product, "numpy", 1.0),
    (drawn.contraction, "numpy", 0.6),
    (drawn.distances, "scipy", 0.2),
    (drawn.torch_product, "torch", 0.7),
    (drawn.blas_product, "scipy", 0.15),
    (drawn.tensordot, "numpy", 0.1),
    (drawn.large_product, "numpy", 0.04),
    (drawn.large_torch_product, "torch", 0.025),
]
ROUNDS, LONG = 3, 1e5  # nanoseconds
# The fit: the weight of a ratio's error beside that of a time's; the factor within which a ratio
# counts as near 1; and the logarithm of the error from which a case counts as an outlier.
RATIO_WEIGHT, NEAR, OUTLIER = 6, 2.0, 0.15
ITERATIONS, NEGLIGIBLE = 48, 0.03  # a price is dropped if it is never this share of a time


class Sample(NamedTuple):
    name: str
    places: (
        np.ndarray
    )  # of its counts in the ledger, which goes by side (ours first), way and count
    counts: np.ndarray
    nanoseconds: Sequence[float]  # of both sides


def counts_of(call: drawn.Call) -> np.ndarray:
    ledger = np.zeros((2, len(WAYS), len(COUNTS)))
    _hooks.switch("standard", everything=True)
    _native.open_ledger(_native.address(ledger))
    try:
        call.theirs()
    finally:
        _native.open_ledger(0)
    return ledger


def nanoseconds(call: drawn.Call) -> list[float]:
    def turn(mode: str | None) -> float:
        _hooks.switch(mode, everything=True)
        return 1e9 * drawn.seconds(call.theirs)

    times = take_turns({mode: partial(turn, mode) for mode in ("standard", None)}, ROUNDS)
    return [min(x) for x in times.values()]


def samples(
    cases: int, seed: int, known: dict[str, list[float]], draws: Sequence = DRAWS
) -> Iterator[Sample]:
    """Give each call on one thread, and on all if either side uses them. Times go to `known`."""
    teams = COUNTS.index("teams")
    for draw, package, share in draws:
        if not find_spec(package):
            print(f"Without {package}, its prices are left out.", file=sys.stderr)
            continue
        calls = list(drawn.calls(draw, seed, round(cases * share)))
        for threads in sorted({1, cachegemm.get_num_threads()}):
            with cachegemm.accelerate(), threadpool_limits(threads), np.errstate(all="ignore"):
                for number, call in enumerate(calls):
                    name, counts = (
                        f"{seed}.{number} {call.description}, {threads} threads",
                        counts_of(call),
                    )
                    is_one_call = counts[0, CALLS, 0].sum() == 1  # numpy's loop may come many times
                    if is_one_call and (threads == 1 or counts[..., teams].any()):
                        known[name] = known.get(name) or nanoseconds(call)
                        yield Sample(name, np.flatnonzero(counts), counts[counts != 0], known[name])


def shares_of(found: Sequence[Sample]) -> list[sparse.csr_array]:
    """Return each side's counts, as a matrix that takes prices to shares of the measured times."""
    rows = np.repeat(np.arange(len(found)), [len(x.places) for x in found])
    places, counts = (np.concatenate([x[field] for x in found]) for field in (1, 2))
    size, times = len(WAYS) * len(COUNTS), np.array([x.nanoseconds for x in found])
    both = sparse.csr_array(
        (counts / times[rows, places // size], (rows, places)), (len(found), 2 * size)
    )
    return [both[:, :size], both[:, size:]]


def fit(found: Sequence[Sample]) -> np.ndarray:
    """Return the prices, by way and count. Gauss and Newton's method finds their logarithms."""
    sides = shares_of(found)
    gain = np.log([theirs / ours for ours, theirs in (x.nanoseconds for x in found)])
    # A long call matters more, and there are fewer of them.
    weight = np.maximum([x.nanoseconds[0] / LONG for x in found], 1) ** 0.5
    largest = sparse.vstack(sides).max(0).toarray().ravel()
    prices = np.divide(0.5, largest, np.zeros_like(largest), where=largest > 0)
    for done in range(ITERATIONS):
        if done == ITERATIONS * 3 // 4:
            prices *= prices * largest >= NEGLIGIBLE
        expected = [x @ prices for x in sides]
        ours, theirs = (x * prices / y[:, None] for x, y in zip(sides, expected, strict=True))
        miss = np.log(expected[1] / expected[0])
        distance = np.minimum(abs(gain), abs(gain + miss)) / np.log(NEAR)
        # A loss that would be taken is worse than a gain that would be left.
        stress = np.where((gain < 0) & (miss > 0), 2, 1) * RATIO_WEIGHT / (1 + distance**2)
        errors = np.concatenate([*np.log(expected), miss])
        slopes = sparse.vstack([ours, theirs, theirs - ours], "csr")
        weights = np.concatenate([weight, weight, weight * stress**2]) / np.hypot(
            1, errors / OUTLIER
        )
        normal = (slopes.T @ (slopes * weights[:, None])).toarray()
        normal += np.diag(0.01 * np.diag(normal) + 1e-3)
        prices *= np.exp(-np.linalg.solve(normal, slopes.T @ (weights * errors)).clip(-0.5, 0.5))
    return prices.reshape(len(WAYS), len(COUNTS))


def as_c(prices: np.ndarray) -> str:
    lines = []
    for way, row in zip(WAYS, prices, strict=True):
        named = (f".{x}~=~{float(f'{y:.3g}'):g}" for x, y in zip(COUNTS, row, strict=True) if y)
        entry = f"[{way}] = {{{', '.join(named)}}}," if row.any() else ""
        lines += textwrap.wrap(
            entry, WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False
        )
    return "\n".join(lines).replace("~", " ")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.microarch.prices", description=__doc__)
    parser.add_argument("--cases", type=int, default=8000, help="of numpy's products")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timings", type=Path, help="keeps them, so that another fit needs none")
    options = parser.parse_args(arguments)
    if not _blas.numpys().rests:
        parser.error(f"this needs numpy with OpenBLAS, and {_blas.VARIABLE}=18")
    file = options.timings
    known = json.loads(file.read_text()) if file and file.exists() else {}
    found = list(samples(options.cases, options.seed, known))
    if file:
        file.write_text(json.dumps(known))
    prices = fit(found)
    ours, theirs = (x @ prices.ravel() for x in shares_of(found))
    errors = np.expm1(np.quantile(abs(np.log(theirs / ours)), [0.5, 0.9]))
    print(
        f"Of {len(found)} ratios, half are expected within {errors[0]:.0%}, "
        f"and nine in ten within {errors[1]:.0%}."
    )
    print("The prices, for a list in csrc/machine/rivals.c to which this CPU's row refers:\n")
    print(as_c(prices))


if __name__ == "__main__":
    main()
