"""Looks for slow spots among seeded random problems, beside numpy: `python -m bench.cliffs`."""

from __future__ import annotations

import argparse
import math
import random
import statistics
import sys

import cachegemm
from cachegemm._base._dtypes import KINDS

from . import libraries, pages, records, report
from .cases import OURS, Case, Entrant
from .pairing import FULL, Arena, Effort, Outcome
from .products import Product
from .records import Record
from .report import CLIFF

LARGEST_SIDE = 8192
# Caps on m * n * k. numpy has no BLAS for the other types, and is 100 times slower there.
BLAS_WORK, OTHER_WORK = 1 << 29, 1 << 24
BLAS_TYPES = ("float32", "float64", "complex64", "complex128")
BRIEF = Effort(6, 2, 0.003)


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


def _by_type(ratios: dict[Product, float]) -> list[records.Row]:
    by_type = {name: [r for x, r in ratios.items() if x.dtype == name] for name in KINDS}
    return [
        {
            "type": name,
            "problems": str(len(found)),
            "mean": f"{statistics.geometric_mean(found):.2f}",
            "worst": f"{min(found):.2f}",
        }
        for name, found in by_type.items()
        if found
    ]


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.cliffs", description=__doc__)
    parser.add_argument("--count", type=int, default=320)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=int, nargs="+", metavar="INDEX", help="just these problems")
    parser.add_argument("--threads", type=int, default=cachegemm.get_num_threads())
    parser.add_argument("--verbose", action="store_true", help="print the winners too")
    parser.add_argument("--write", action="store_true", help="record it, and rewrite the docs")
    options = parser.parse_args(arguments)
    if options.write and options.only:
        parser.error("--write records only whole runs, so it takes no --only")
    ratios, suspects = {}, []
    with Arena() as arena:
        for index in options.only or range(options.count):
            product = random_product(options.seed, index)
            if product.dtype == "bfloat16" and not libraries.installed("ml_dtypes"):
                continue
            outcome = _time(arena, product, options.threads, BRIEF)
            ratios[product] = outcome.ratio
            if outcome.ratio < 1 or options.verbose or options.only:
                print(_line(index, product, outcome), flush=True)
            if outcome.ratio < CLIFF:  # chance or a cliff? The table keeps the first figure
                again = _time(arena, product, options.threads, FULL).ratio
                figures = {"first": f"{outcome.ratio:.2f}", "again": f"{again:.2f}"}
                suspects.append({"case": product.name, "type": product.dtype} | figures)
            arena.clear()
        used = ", ".join(arena.worker(x).ask("describe") for x in (OURS, "numpy"))
    facts = {"libraries": used, "seed": str(options.seed), "threads": str(options.threads)}
    found = {"cliffs": Record(facts, _by_type(ratios)), "cliffs-suspects": Record({}, suspects)}
    print(report.cliffs(*found.values()))
    if options.write:
        for name, record in found.items():
            records.add(name, record)
        pages.write_tables()
    return int(any(float(row["again"]) <= CLIFF for row in suspects))


if __name__ == "__main__":
    sys.exit(main())
