"""Runs a file's workloads one by one, for `programs.measure`."""

import sys
import time
from functools import lru_cache


def serve(prepare):
    """For each name on standard input, run `prepare(name)`, and print its seconds and figure."""
    prepare = lru_cache(maxsize=1)(prepare)
    for line in sys.stdin:
        run, start = prepare(line.strip()), time.perf_counter()
        figure = float(run())
        print(time.perf_counter() - start, figure, flush=True)
