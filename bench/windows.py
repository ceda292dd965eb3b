"""Times the Windows build, under Wine, against the Linux build: `python -m bench.windows`.

`make windows` has to have installed it.
"""

from __future__ import annotations

import argparse
import ctypes
from collections.abc import Iterator

import cachegemm

from . import pages, records, report
from .cases import GROUPS, OTHER_BUILD, OURS
from .pairing import FULL, QUICK, Arena
from .records import ROOT, Record, Row
from .worker import Worker

TIMED, MEMORY_BOUND = ("large", "medium", "thin"), ("thin",)
PYTHON = (str(ROOT / "tests" / "windows" / "wine"), "python")
PR_SET_THP_DISABLE = 41


def _rows(options: argparse.Namespace) -> Iterator[Row]:
    cases = [x for name in options.groups for x in GROUPS[name].cases]
    cases = [x for x in cases if any(text in x.ours.product.name for text in options.case or [""])]
    with Arena() as arena:
        arena.workers[OURS] = arena.enter_context(Worker(OURS, python=PYTHON))
        arena.workers[OTHER_BUILD] = arena.enter_context(Worker(OTHER_BUILD))
        for case in cases:
            paired = case._replace(rivals=(case.ours._replace(library=OTHER_BUILD),))
            for threads in sorted({1, cachegemm.get_num_threads()}):
                (outcome,) = arena.match([paired], threads, QUICK if options.quick else FULL)
                row = {
                    "group": case.group,
                    "case": case.ours.product.name,
                    "type": case.ours.product.dtype,
                    "threads": str(threads),
                    "gops": f"{outcome.rate / 1e9:.3g}",
                    "ratio": f"{outcome.ratio:.2f}",
                    "quartiles": "{:.2f}-{:.2f}".format(*outcome.quartiles),
                }
                print(*row.values(), sep="\t", flush=True)
                yield row
            arena.clear()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.windows", description=__doc__)
    add = parser.add_argument
    add("--groups", nargs="+", choices=GROUPS, metavar="GROUP")
    add("--case", nargs="+", metavar="TEXT", help="cases with any TEXT in their name")
    add("--quick", action="store_true", help="fewer rounds")
    add("--small-pages", action="store_true", help="time thin products without huge pages")
    add("--write", action="store_true", help="record the run, and rewrite the docs' table")
    options = parser.parse_args()
    if options.write and (options.case or options.quick or options.groups):
        parser.error("--write records only a whole run")
    options.groups = options.groups or (MEMORY_BOUND if options.small_pages else TIMED)
    if options.small_pages:  # the workers inherit it
        ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    record = Record({}, list(_rows(options)))
    print(f"\n{report.windows(record)}")
    if options.write:
        records.add("windows-small-pages" if options.small_pages else "windows", record)
        pages.write_tables()


if __name__ == "__main__":
    main()
