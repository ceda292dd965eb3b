"""Runs a file's workloads one by one, for `programs.measure_without_imports`."""

import sys
import time
from functools import cache


def serve(prepare):
    """For each name on standard input, run `prepare(name)`, and print its seconds and figure."""
    prepare = cache(prepare)
    for line in sys.stdin:
        run, start = prepare(line.strip()), time.perf_counter()
        figure = float(run())
        print(time.perf_counter() - start, figure, flush=True)
