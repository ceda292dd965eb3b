"""The paired CPU scoreboard: `python -m bench.scoreboard [GROUP ...]`."""

from __future__ import annotations

import argparse
import sys
import time
from collections import defaultdict
from pathlib import Path

import cachegemm
from cachegemm._machine import _caches
from cachegemm.lab import _ceilings

from . import libraries, limits, programs, report
from .cases import BLAS, GROUPS, OTHER_BUILD, OURS, Case
from .pairing import FULL, QUICK, Arena, Outcome
from .products import Product
from .report import Results, Row

ROOT = Path(__file__).parent.parent
PEERS = (*BLAS, "torch", "onnxruntime", "pytblis", "faiss", "xsmm")
LIMITS, PROGRAMS = "limits", "programs"
MOST_QUICK_OPERATIONS = 2 * 4096**3  # a larger product takes seconds a call


def _build_folder(text: str) -> Path:
    """Return the folder to import a built cachegemm from, given it or its checkout."""
    for folder in Path(text, "src"), Path(text):
        if any(folder.glob("cachegemm/*.so")):
            return folder.resolve()
    raise argparse.ArgumentTypeError(f"{text} holds no built cachegemm")


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.scoreboard", description=__doc__)
    add, names = parser.add_argument, [*GROUPS, LIMITS, PROGRAMS]
    add("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(names)}; by default all")
    add("--case", nargs="+", default=[""], metavar="TEXT", help="cases with any TEXT in their name")
    add("--skip", nargs="+", default=[], metavar="TEXT", help="no cases with TEXT in their name")
    add("--type", nargs="+", help="only these types, such as float32")
    add("--threads", nargs="+", type=int, help="by default one and all")
    add(
        "--peers", nargs="+", choices=PEERS, default=PEERS, help="by default all that are installed"
    )
    add(
        "--against",
        type=_build_folder,
        metavar="PATH",
        help="time against this other build of cachegemm, in place of the peers",
    )
    add("--losers", action="store_true", help=f"only cases stored as under {report.FLOOR}")
    add("--quick", action="store_true", help="fewer rounds, and none of the largest cases")
    add("--results", type=Path, help="where rows are kept; by default a file in build/")
    add("--stored", action="store_true", help="time nothing; report the stored rows")
    add("--write", action="store_true", help="put the stored rows in docs/performance.md")
    options = parser.parse_args(arguments)
    if unknown := set(options.groups) - set(names):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    if options.write and (options.against or options.quick):
        parser.error("--write takes only full runs against the peers")
    kind = "against" if options.against else "quick" if options.quick else "scoreboard"
    options.results = options.results or ROOT / "build" / f"{kind}.json"
    filtered = options.against or options.case != [""] or options.type or options.losers
    options.groups = options.groups or (list(GROUPS) if filtered else names)
    options.threads = options.threads or sorted({1, cachegemm.get_num_threads()})
    return options


def _matches(options: argparse.Namespace, stored: Results) -> dict[Product, dict[int, list[Case]]]:
    """Select cases, and gather those that share a product and a thread count."""
    present = {OURS, *filter(libraries.installed, options.peers)}
    matches = defaultdict(lambda: defaultdict(list))
    for case in (x for name in GROUPS if name in options.groups for x in GROUPS[name].cases):
        product = case.ours.product
        rivals = tuple(x for x in case.rivals if x.library in present)
        if options.against:
            rivals = (case.ours._replace(library=OTHER_BUILD),)
        named = any(text in product.name for text in options.case)
        skipped = any(text in product.name for text in options.skip) or (
            options.quick and product.operations > MOST_QUICK_OPERATIONS
        )
        if (
            not rivals
            or not named
            or skipped
            or product.dtype not in (options.type or [product.dtype])
        ):
            continue
        if product.dtype == "bfloat16" and not libraries.installed("ml_dtypes"):
            continue
        for threads in options.threads:
            if not case.runs_on(threads, cachegemm.get_num_threads()):
                continue
            row = stored.rows.get(report.key(case, threads))
            if not options.losers or (row and row.losing):
                matches[product][threads].append(case._replace(rivals=rivals))
    return matches


def _measure_ceilings(threads: int) -> dict[str, float]:
    peaks = {name: _ceilings.peak_flops(name, threads) for name in ("float32", "float64")}
    return peaks | {"memory": _ceilings.read_bandwidth(_ceilings.beyond_caches(), threads)}


def _share(product: Product, rate: float, ceilings: dict[str, float]) -> tuple[float | None, str]:
    """Return the share of the lower ceiling, and its name."""
    result = product.types[2]
    if result.kind in "biu" or getattr(product, "bits", 0):  # which may be summed in integers
        return None, ""
    peak = ceilings["float64" if result.name in ("float64", "complex128") else "float32"]
    shares = [(rate / peak / (2 if product.form == "gram" else 1), "FMA")]
    caches = cachegemm.cache_info()
    if product.nbytes > (caches.l3 or caches.l2).size:
        shares.append((rate / product.operations * product.nbytes / ceilings["memory"], "memory"))
    return max(shares)


def _row(case: Case, threads: int, outcome: Outcome, results: Results) -> Row:
    share = _share(case.ours.product, outcome.rate, results.ceilings[str(threads)])
    return Row(*report.key(case, threads), *outcome, *share)


def _run_matches(options: argparse.Namespace, results: Results) -> list[Row]:
    matches, rows = _matches(options, results), []
    for threads in options.threads if matches else ():
        best = results.ceilings.setdefault(str(threads), {})  # over all runs: noise only lowers it
        if not (options.quick and best):
            best |= {x: max(y, best.get(x, 0)) for x, y in _measure_ceilings(threads).items()}
    with Arena(options.against) as arena:
        for by_threads in matches.values():
            for threads, cases in by_threads.items():
                outcomes = arena.match(cases, threads, QUICK if options.quick else FULL)
                for case, outcome in zip(cases, outcomes, strict=True):
                    rows.append(_row(case, threads, outcome, results))
                    print(rows[-1], flush=True)
                    results.add(rows[-1])
            arena.clear()
            results.save(options.results)
        for library, worker in arena.workers.items():
            results.libraries[library] = worker.ask("describe")
    return rows


def _measure(options: argparse.Namespace, results: Results) -> None:
    start = time.perf_counter()
    machine = f"{_caches.cpu_name()}, {cachegemm.get_num_threads()} cores"
    if results.machine != machine:  # a table names one machine, so another's rows cannot join
        results = Results(machine)
    if rows := _run_matches(options, results):
        print(f"\n{report.summary(rows)}\n{report.losers(rows)}")
    if LIMITS in options.groups and sys.platform == "linux":
        results.limits = [*limits.import_limits(), *limits.memory_limits(max(options.threads))]
        print(f"\n{report.limits_table(results.limits)}")
    if PROGRAMS in options.groups:
        names = [x for x in programs.PROGRAMS if any(text in x for text in options.case)]
        for timing in programs.measure(names, options.threads, options.quick):
            print(timing, flush=True)
            results.programs[f"{timing.name} {timing.threads}"] = list(timing)
        print(f"\n{report.programs_table(results)}")
    results.save(options.results)
    print(f"Rates are in GOP/s. The run took {time.perf_counter() - start:.0f} s.")


def main(arguments: list[str] | None = None) -> None:
    options = _parse(arguments)
    if not options.stored:
        _measure(options, Results.load(options.results))
    stored = Results.load(options.results)
    if (options.stored or options.write) and not (stored.rows or stored.programs):
        sys.exit(f"{options.results} holds no results")
    if options.stored:
        rows = list(stored.rows.values())
        print(f"{report.summary(rows)}\n{report.losers(rows)}")
    if options.write:
        report.write_results(ROOT / "docs/performance.md", stored)


if __name__ == "__main__":
    main()
