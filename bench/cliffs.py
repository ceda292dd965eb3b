"""Looks for slow spots among seeded random problems, beside numpy: `python -m bench.cliffs`."""

from __future__ import annotations

import argparse
import math
import random
import statistics
import sys
from pathlib import Path

import cachegemm
from cachegemm._base._dtypes import KINDS
from cachegemm._machine import _caches

from . import libraries, report
from .cases import OURS, Case, Entrant
from .pairing import FULL, Arena, Effort, Outcome
from .products import Product

LARGEST_SIDE = 8192
# Caps on m * n * k. numpy has no BLAS for the other types, and is 100 times slower there.
BLAS_WORK, OTHER_WORK = 1 << 29, 1 << 24
BLAS_TYPES = ("float32", "float64", "complex64", "complex128")
SCREENING = Effort(3, 2, 0.003)
SUSPECT, CLIFF = 1.0, 0.9  # a ratio under the first earns a full rerun; under the second, it fails


def random_product(seed: int, index: int) -> Product:
    """Return problem `index`, which does not depend on how many others are drawn."""
    draw = random.Random(f"{seed} {index}")
    dtype = draw.choice(BLAS_TYPES if index % 2 else [x for x in KINDS if x not in BLAS_TYPES])
    while True:
        sides = [round(LARGEST_SIDE ** draw.random()) for _ in "mnk"]
        if math.prod(sides) <= (BLAS_WORK if dtype in BLAS_TYPES else OTHER_WORK):
            break
    return Product(
        *sides,
        dtype,
        orders="".join(draw.choices("CF", k=3)),
        trans="".join(draw.choices("NTC" if dtype.startswith("complex") else "NT", k=2)),
        density=draw.choice((0.02, 0.5)),
    )


def _time(arena: Arena, product: Product, threads: int, effort: Effort) -> Outcome:
    case = Case("cliffs", Entrant(OURS, product), (Entrant("numpy", product),))
    return arena.match([case], threads, effort)[0]


def _line(index: int, product: Product, outcome: Outcome) -> str:
    ours, numpy = (
        product.operations / x * 1e6 for x in (outcome.rate, outcome.rival_rates["numpy"])
    )
    return (
        f"{index:4} {product.name:36} {product.dtype:10} {outcome.ratio:7.2f}"
        f"  ours {ours:9.1f} us  numpy {numpy:9.1f} us"
    )


def _summary(ratios: dict[Product, float], options: argparse.Namespace) -> str:
    by_type = {name: [r for x, r in ratios.items() if x.dtype == name] for name in KINDS}
    lines = [
        [name, len(found), f"{statistics.geometric_mean(found):.2f}", f"{min(found):.2f}"]
        for name, found in by_type.items()
        if found
    ]
    cliffs = [f"- {x.name}, {x.dtype}: {r:.2f}" for x, r in ratios.items() if r < CLIFF]
    verdict = (
        f"Measured on {_caches.cpu_name()}. "
        f"Of {len(ratios)} problems (seed {options.seed}, threads: {options.threads}), "
        f"{len(cliffs)} are under {CLIFF} of numpy on a paired rerun."
    )
    header = ["Type", "Problems", "Geometric mean", "Worst"]
    return "\n\n".join([report.table(header, lines), verdict, "\n".join(cliffs)]).rstrip()


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.cliffs", description=__doc__)
    parser.add_argument("--count", type=int, default=320)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=int, nargs="+", metavar="INDEX", help="just these problems")
    parser.add_argument("--threads", type=int, default=cachegemm.get_num_threads())
    parser.add_argument("--verbose", action="store_true", help="print the winners too")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    options = parser.parse_args(arguments)
    ratios = {}
    with Arena() as arena:
        for index in options.only or range(options.count):
            product = random_product(options.seed, index)
            if product.dtype == "bfloat16" and not libraries.installed("ml_dtypes"):
                continue
            outcome = _time(arena, product, options.threads, SCREENING)
            if outcome.ratio < SUSPECT:
                outcome = _time(arena, product, options.threads, FULL)
            if outcome.ratio < SUSPECT or options.verbose or options.only:
                print(_line(index, product, outcome), flush=True)
            ratios[product] = outcome.ratio
            arena.clear()
    print(summary := _summary(ratios, options))
    if options.write:
        report.write_section(
            Path(__file__).parent.parent / "docs/performance.md", "cliffs", summary
        )
    return int(min(ratios.values()) < CLIFF)


if __name__ == "__main__":
    sys.exit(main())
