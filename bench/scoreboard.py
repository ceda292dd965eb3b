"""The paired CPU scoreboard: `python -m bench.scoreboard [GROUP ...]`."""

from __future__ import annotations

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path

import cachegemm
from cachegemm.lab import _ceilings

from . import libraries, limits, pages, programs, records, report
from .cases import BLAS, GROUPS, OTHER_BUILD, OURS, Case
from .pairing import FULL, QUICK, Arena, Outcome
from .products import Product
from .records import Record, Row
from .suites import SUITES

PEERS = (*BLAS, "torch", "onnxruntime", "pytblis", "faiss", "xsmm", "scipy")
LIMITS = "limits"
MOST_QUICK_OPERATIONS = 2 * 4096**3  # a larger product takes seconds a call
NARROWING = ("case", "skip", "type", "threads", "peers", "against", "quick")
FURTHER_RUNS = 2  # of a case that was slower than the other build

Matches = dict[Product, dict[int, list[Case]]]  # cases that share a product and a thread count


def _build_folder(text: str) -> Path:
    """Return the folder to import a built cachegemm from, given it or its checkout."""
    for folder in Path(text, "src"), Path(text):
        if any(folder.glob("cachegemm/*.so")):
            return folder.resolve()
    raise argparse.ArgumentTypeError(f"{text} holds no built cachegemm")


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.scoreboard", description=__doc__)
    add, names = parser.add_argument, [*GROUPS, LIMITS, *SUITES]
    add("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(names)}; by default all")
    add("--case", nargs="+", metavar="TEXT", help="cases with any TEXT in their name")
    add("--skip", nargs="+", metavar="TEXT", help="no cases with TEXT in their name")
    add("--type", nargs="+", help="only these types, such as float32")
    add("--threads", nargs="+", type=int, help="by default one and all")
    add("--peers", nargs="+", choices=PEERS, help="by default all that are installed")
    add(
        "--against",
        type=_build_folder,
        metavar="PATH",
        help="time against this other build of cachegemm, in place of the peers",
    )
    add("--quick", action="store_true", help="fewer rounds, and none of the largest cases")
    add("--write", action="store_true", help="record whole groups, and rewrite the docs' tables")
    options = parser.parse_args(arguments)
    if unknown := set(options.groups) - set(names):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    narrowed = [name for name in NARROWING if getattr(options, name)]
    if options.write and narrowed:
        parser.error(f"--write records only whole groups in full, so it takes no --{narrowed[0]}")
    if options.against and (options.peers or LIMITS in options.groups):
        parser.error(f"--against takes neither --peers nor {LIMITS}")
    filtered = options.against or options.case or options.type
    options.groups = list(dict.fromkeys(options.groups or (GROUPS if filtered else names)))
    options.threads = sorted(set(options.threads or (1, cachegemm.get_num_threads())))
    return options


def _is_named(name: str, options: argparse.Namespace) -> bool:
    wanted = any(text in name for text in options.case or [""])
    return wanted and not any(text in name for text in options.skip or [])


def _matches(options: argparse.Namespace) -> Matches:
    present = {OURS, *filter(libraries.installed, options.peers or PEERS)}
    matches = defaultdict(lambda: defaultdict(list))
    for case in (x for name in options.groups if name in GROUPS for x in GROUPS[name].cases):
        product = case.ours.product
        rivals = tuple(x for x in case.rivals if x.library in present)
        if options.against:
            rivals = (case.ours._replace(library=OTHER_BUILD),)
        if (
            not rivals
            or not _is_named(product.name, options)
            or (options.quick and product.operations > MOST_QUICK_OPERATIONS)
            or product.dtype not in (options.type or [product.dtype])
            or (product.dtype == "bfloat16" and not libraries.installed("ml_dtypes"))
        ):
            continue
        for threads in options.threads:
            if case.runs_on(threads, cachegemm.get_num_threads()):
                matches[product][threads].append(case._replace(rivals=rivals))
    return matches


@cache
def _ceilings_on(threads: int) -> dict[str, float]:
    peaks = {name: _ceilings.peak_flops(name, threads) for name in ("float32", "float64")}
    return peaks | {"memory": _ceilings.read_bandwidth(_ceilings.beyond_caches(), threads)}


def _share(product: Product, rate: float, threads: int) -> str:
    """Return the share of the lower ceiling, and its name."""
    result, ceilings = product.types[2], _ceilings_on(threads)
    if result.kind in "biu" or getattr(product, "bits", 0):  # which may be summed in integers
        return ""
    peak = ceilings["float64" if result.name in ("float64", "complex128") else "float32"]
    shares = [(rate / peak / (2 if product.form == "gram" else 1), "FMA")]
    caches = cachegemm.cache_info()
    if product.nbytes > (caches.l3 or caches.l2).size:
        shares.append((rate / product.operations * product.nbytes / ceilings["memory"], "memory"))
    return "{:.0%} {}".format(*max(shares))


def _giga(rate: float) -> str:
    return f"{rate / 1e9:.0f}" if rate >= 1e11 else f"{rate / 1e9:.3g}"


def _row(case: Case, threads: int, outcome: Outcome) -> Row:
    product = case.ours.product
    return {
        "case": product.name,
        "type": product.dtype,
        "threads": str(threads),
        "gops": _giga(outcome.rate),
        "ceiling": _share(product, outcome.rate, threads),
        "closest": outcome.closest,
        "ratio": f"{outcome.ratio:.2f}",
        "quartiles": "{:.2f}-{:.2f}".format(*outcome.quartiles),
    }


def _timed(matches: Matches, arena: Arena, quick: bool) -> Iterator[tuple[Case, int, Row]]:
    for by_threads in matches.values():
        for threads, cases in by_threads.items():
            outcomes = arena.match(cases, threads, QUICK if quick else FULL)
            for case, outcome in zip(cases, outcomes, strict=True):
                row = _row(case, threads, outcome)
                rivals = "  ".join(f"{x} {_giga(rate)}" for x, rate in outcome.rival_rates.items())
                print(
                    f"{case.group:14} {row['case']:24} {row['type']:10} {threads:2}t "
                    f"{row['ratio']:>6}{'!' if report.is_loss(row) else ' '} ({row['quartiles']})  "
                    f"ours {row['gops']:>5} {row['ceiling']:12} {rivals}",
                    flush=True,
                )
                yield case, threads, row
        arena.clear()


def _groups(matches: Matches, options: argparse.Namespace) -> Iterator[tuple[str, Record]]:
    """Time the cases, and yield each group as soon as it is complete."""
    cases = defaultdict(list)
    for case in (x for by_threads in matches.values() for own in by_threads.values() for x in own):
        cases[case.group].append(case)
    rows = defaultdict(list)
    with Arena(options.against) as arena:
        for case, _, row in _timed(matches, arena, options.quick):
            rows[name := case.group].append(row)
            if len(rows[name]) == len(cases[name]):
                used = dict.fromkeys(x.library for y in cases[name] for x in (y.ours, *y.rivals))
                described = ", ".join(arena.worker(x).ask("describe") for x in used)
                yield name, Record({"libraries": described}, rows[name])


def _measure(matches: Matches, options: argparse.Namespace) -> Iterator[tuple[str, Record]]:
    yield from _groups(matches, options)
    if LIMITS in options.groups and sys.platform == "linux":
        rows = [*limits.import_limits(), *limits.memory_limits(max(options.threads))]
        yield LIMITS, Record({}, rows)
    for group, suite in SUITES.items():
        names = [x for x in suite.programs if _is_named(x, options)]
        if group in options.groups and names and libraries.installed(suite.needs):
            rows = programs.measure(suite, names, options.threads, options.quick, options.against)
            used = ", ".join(f"{x} {version(x)}" for x in suite.packages)
            yield group, Record({"libraries": used}, list(rows))


def _stays_slower(matches: Matches, found: dict[str, Record], build: Path) -> list[str]:
    """Time the losses to another build again, in new processes, and list those that stay so.

    Among hundreds of cases some lose by chance. The summary keeps the first figures.
    """
    ratios = {
        (name, row["case"], row["type"], row["threads"]): [row["ratio"]]
        for name, record in found.items()
        for row in record.rows
        if name in GROUPS and report.is_loss(row)
    }

    def key(case: Case, threads: int) -> tuple[str, ...]:
        return case.group, case.ours.product.name, case.ours.product.dtype, str(threads)

    for _ in range(FURTHER_RUNS):
        suspects = defaultdict(lambda: defaultdict(list))
        for product, by_threads in matches.items():
            for threads, case in ((x, y) for x, cases in by_threads.items() for y in cases):
                if key(case, threads) in ratios:
                    suspects[product][threads].append(case)
        with Arena(build) as arena:
            for case, threads, row in _timed(suspects, arena, quick=False):
                ratios[key(case, threads)].append(row["ratio"])
                if not report.is_loss(row):
                    del ratios[key(case, threads)]
    return ["- {}, {}, {}, threads: {}: ".format(*x) + ", ".join(y) for x, y in ratios.items()]


def _record_ceilings(thread_counts: list[int]) -> None:
    rows = [
        {"threads": str(threads), **{x: _giga(y) for x, y in _ceilings_on(threads).items()}}
        for threads in thread_counts
    ]
    records.add("ceilings", Record({}, rows))


def main(arguments: list[str] | None = None) -> int:
    options, start = _parse(arguments), time.perf_counter()
    if options.write:
        for name in filter(records.is_current, list(options.groups)):
            print(f"{name} is already recorded for this code, and is not timed again.")
            options.groups.remove(name)
    matches, found = _matches(options), {}
    for threads in options.threads if matches else ():
        _ceilings_on(threads)  # before any worker starts
    if options.write and matches and not records.is_current("ceilings"):
        _record_ceilings(options.threads)
    for name, record in _measure(matches, options):
        found[name] = record
        if options.write:
            records.add(name, record)
    if options.write:
        pages.write()
    elif not found:
        sys.exit("No case matches, or none of its peers is installed.")
    if groups := {name: x for name, x in found.items() if name in GROUPS}:
        print(f"\n{report.summary(groups)}\n\n{report.libraries(groups)}.\n")
    if LIMITS in found:
        print(f"\n{report.cells(['Cost', 'Measured'], found[LIMITS])}")
    for name in filter(found.get, SUITES):
        print(f"\n{report.programs(SUITES[name], found[name])}")
    slower = _stays_slower(matches, found, options.against) if options.against else []
    if options.against:
        print(f"{len(slower)} cases were under {report.FLOOR} in each of three runs.")
        print(*slower, sep="\n")
    print(f"Rates are in GOP/s. The run took {time.perf_counter() - start:.0f} s.")
    return int(bool(slower))


if __name__ == "__main__":
    sys.exit(main())
