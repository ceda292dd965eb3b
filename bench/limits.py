"""Measures a call's own memory and the cost of the import, each in a fresh process (Linux)."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from .cases import OURS, Entrant
from .products import Product
from .records import Row
from .search import Search
from .worker import Worker

MIB = 1 << 20
IMPORTS = 11

# Each has a large operand, so a full-size copy or a full-size scratch would show.
HUNGRY = [
    Product(512, 40_000, 512, "float64"),
    Product(40_000, 512, 512, "float64", orders="FFF"),
    Product(32, 32, 1_000_000, "float32"),
    Product(64, 4096, 4096, "float64", "stepped"),
    Product(4096, 4096, 64, "float64", "update"),
    Product(100, 100, 500_000, "float32", "gram"),
    Product(6000, 6000, 300, "float16"),
    Product(16, 100_000, 768, "int8", "store", trans="NT"),
    Product(64, 6000, 6000, "int8", result="int32"),
    Product(64, 4096, 4096, "int64", limit=100),
    Product(64, 4096, 4096, "complex64", trans="NC"),
    Product(64, 12_000, 12_000, "bool"),
    Product(16, 16, 16, "float64", stacks=(0, 100_000)),
    Search(1000, 100_000, 128, 10),
    Search(1000, 20_000, 16, 500),
]

_IMPORT = """
import os, sys, time, numpy
started = []
sys.addaudithook(lambda event, _: event in ("subprocess.Popen", "os.fork") and started.append(1))
threads, start = len(os.listdir("/proc/self/task")), time.perf_counter()
import cachegemm
print(time.perf_counter() - start, len(os.listdir("/proc/self/task")) - threads + len(started))
"""


def import_limits() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:  # an installed package has its bytecode ready
        compiled = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", _IMPORT]
        runs = [subprocess.check_output(command, env=compiled).split() for _ in range(IMPORTS)]
    milliseconds = 1e3 * statistics.median(float(seconds) for seconds, _ in runs)
    yield {"cost": "import, beyond numpy's", "measured": f"{milliseconds:.3g} ms"}
    started = max(int(count) for _, count in runs)
    yield {"cost": "threads and processes that the import starts", "measured": str(started)}


def memory_limits(threads: int) -> Iterator[Row]:
    for product in HUNGRY:
        with Worker(OURS) as worker:
            worker.ask("set_up", threads)
            used = worker.ask("memory", Entrant(OURS, product))
        name = f"memory, {product.name} {product.dtype}"
        yield {"cost": name, "measured": f"{used / MIB:.3g} MiB"}
