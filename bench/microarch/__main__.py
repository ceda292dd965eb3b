"""Measures this CPU's row of csrc/machine/microarch.c, and prints it as C, with the evidence.

Run it on an idle machine with 2 GiB to spare. Each field is found in turn, under the values found
before it, and stays as it is unless another value is clearly faster. The group `prices` comes last:
it is what `accelerate` expects of the kernels and of the other libraries, as prices.py describes.
"""

from __future__ import annotations

import argparse
import os
import random
import subprocess
import sys
from collections.abc import Sequence

import cachegemm

from ..report import table
from . import rows
from .finding import Finder
from .probes import PROBES

PRICES = "prices"
LEGEND = (
    'In the evidence, "8: 1.05 (6)" says that the value 8 was 1.05 times as fast, as a geometric '
    "mean over the 6 cases whose plans it changed. A case's shape is m x n x k."
)


def _named(name: str) -> list[str]:
    if found := [x for x in [*rows.FIELDS, PRICES] if name in (x, *x.split("."))]:
        return found
    raise argparse.ArgumentTypeError(f"{name!r} is no field or group of csrc/machine/microarch.h")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.microarch", description=__doc__)
    add = parser.add_argument
    add("fields", nargs="*", type=_named, help="such as pack_rows, costs or prices; by default all")
    add("--from-usual", action="store_true", help="start from USUAL, not from this CPU's row")
    add("--seed", type=int, default=0, help="draws other cases")
    options = parser.parse_args(arguments)
    fields = list(dict.fromkeys(x for named in options.fields for x in named))
    fields = fields or [*rows.FIELDS, PRICES]
    if tuned := [x for x in fields if x != PRICES]:
        _find_row(tuned, options.from_usual, options.seed)
    if PRICES in fields:  # in a new process, since OpenBLAS reads the variable as it is loaded
        command = [sys.executable, "-m", f"{__package__}.prices", f"--seed={options.seed}"]
        subprocess.run(command, env=os.environ | {"OPENBLAS_THREAD_TIMEOUT": "18"}, check=True)


def _find_row(fields: Sequence[str], from_usual: bool, seed: int) -> None:
    name, start = ("USUAL", rows.usual()) if from_usual else rows.present()
    row, lines, threads = dict(start), [], cachegemm.get_num_threads()
    for done, field in enumerate(fields, 1):
        rng = random.Random(f"{seed} {field}")
        found = Finder(field, PROBES[field], row, threads, rng).find()
        row[field] = found.value
        values = rows.literal(start[field]), rows.literal(found.value)
        lines.append([f"`{field}`", *values, found.verdict, "; ".join(found.evidence)])
        print(f"{done}/{len(fields)} {field} = {values[1]}, {found.verdict}", file=sys.stderr)
    print(table(["Field", name, "Found", "Verdict", "Evidence"], lines), LEGEND, sep="\n\n")
    print(f"\nThe row for {threads} threads. Put it above any that matches this CPU too:\n")
    print(rows.as_c(row))


if __name__ == "__main__":
    main()
