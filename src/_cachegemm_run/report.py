"""`--report`: gathers the products of the program and its children, and prints the costliest."""

from __future__ import annotations

import atexit
import contextlib
import marshal
import os
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from . import say

ROWS = 15
STORING_SHARE = 0.02  # of a child's time in products, at most, goes to storing its tally
PROMPT_STORES = 200  # but so many times, it stores after each product
LONGEST_PLACE = 48

# In the order of cg_verdict.
RUNNERS = ("cachegemm", "{} (as fast)", "{} (its BLAS)", "{} (not served)")
UNREACHED, NOT_REACHED = -1, " (not reached)"  # in a verdict's place, as in tally.c
OTHERS = ("torch", "scipy")  # the libraries beside numpy, with which their functions' names start


class Product(NamedTuple):
    place: str
    function: str
    shapes: str
    types: str
    runner: str


Row = tuple[Product, int, float]  # with its calls and seconds


def _shortened(place: str, directory: str) -> str:
    place = place.rpartition(f"site-packages{os.sep}")[2]
    place = place.removeprefix(directory + os.sep)
    return place if len(place) <= LONGEST_PLACE else f"...{place[3 - LONGEST_PLACE :]}"


def _type_name(given: Any) -> str:
    """It is given as a dtype, as the core's number for it, or by name."""
    names = sys.modules["cachegemm._base._dtypes"].TYPES
    return str(names[given] if type(given) is int else getattr(given, "name", given))


def _product(file: str | None, line: int, function: str, operands: Any, verdict: int) -> Product:
    shapes = ", ".join("x".join(map(str, shape)) or "scalar" for shape, _ in operands)
    types = ", ".join(dict.fromkeys(_type_name(x) for _, x in operands))
    if verdict == UNREACHED:
        work, function = function.split(": ")
        runner = work + NOT_REACHED
    else:
        library = next((x for x in OTHERS if function.startswith(x)), "numpy")
        runner = RUNNERS[verdict].format(library)
    place = f"{file}:{line}" if file else "?"
    return Product(place, function.strip(), shapes or "other", types, runner)


class Tally:
    """One process's products. Children leave theirs in `folder`, for the first process to print."""

    def __init__(self, folder: str, is_first: bool) -> None:
        self.folder, self.is_first = folder, is_first
        self.began, self.stores = time.monotonic(), 0
        self.directory = os.curdir
        with contextlib.suppress(OSError):  # it may have been removed
            self.directory = os.getcwd()
        self.entries: dict[Any, tuple[int, float]] = {}
        self.start_counting: Callable[..., None] | None = None
        atexit.register(self.finish)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self.become_child)

    def start(self, start_counting: Callable[..., None]) -> None:
        self.start_counting = start_counting
        start_counting(self.entries, None if self.is_first else self.store)

    def become_child(self) -> None:
        self.is_first, self.entries, self.began = False, {}, time.monotonic()
        if self.start_counting:
            self.start(self.start_counting)

    def rows(self) -> list[Row]:
        return [(_product(*key), *sums) for key, sums in self.entries.copy().items()]

    def store(self) -> float:
        start = time.thread_time()
        file = os.path.join(self.folder, f"{os.getpid()}-{self.began}")
        with contextlib.suppress(OSError):  # the first process has ended, and taken the folder
            with open(f"{file}.draft", "wb") as draft:
                marshal.dump([(tuple(product), *sums) for product, *sums in self.rows()], draft)
            os.replace(f"{file}.draft", f"{file}.tally")
        self.stores += 1
        return 0 if self.stores < PROMPT_STORES else (time.thread_time() - start) / STORING_SHARE

    def finish(self) -> None:
        if not self.is_first:
            if self.entries:
                self.store()
            return
        import glob
        import shutil

        rows = self.rows()
        for name in glob.glob("*.tally", root_dir=self.folder):
            # Windows denies access while a child that is still running replaces its tally.
            path = os.path.join(self.folder, name)
            with contextlib.suppress(PermissionError), open(path, "rb") as file:
                rows += [(Product(*x), calls, seconds) for x, calls, seconds in marshal.load(file)]
        shutil.rmtree(self.folder, ignore_errors=True)
        rows = [(x._replace(place=_shortened(x.place, self.directory)), n, s) for x, n, s in rows]
        say(report(rows, time.monotonic() - self.began))


def _merged(rows: Iterable[Row]) -> list[Row]:
    sums: dict[Product, tuple[int, float]] = {}
    for product, calls, seconds in rows:
        earlier = sums.get(product, (0, 0.0))
        sums[product] = earlier[0] + calls, earlier[1] + seconds
    return sorted(((product, *x) for product, x in sums.items()), key=lambda row: -row[2])


def _summary(rows: list[Row], run_seconds: float) -> list[str]:
    products: dict[bool, float] = {}  # by whether they were ours
    unreached: dict[str, float] = {}
    for (*_, runner), _, seconds in rows:
        if (work := runner.removesuffix(NOT_REACHED)) != runner:
            unreached[work] = unreached.get(work, 0) + seconds
        else:
            products[runner == RUNNERS[0]] = products.get(runner == RUNNERS[0], 0) + seconds
    ran = f"cachegemm: the program ran for {run_seconds:.2f} s"
    lines = [
        f"{ran}. Products took {sum(products.values()):.2f} s: {products.get(True, 0):.2f} s on"
        f" cachegemm and {products.get(False, 0):.2f} s elsewhere."
        if products
        else f"{ran}, and made no product that cachegemm reaches."
    ]
    if unreached:
        parts = (f"{y:.2f} s in {x}" for x, y in sorted(unreached.items(), key=lambda x: -x[1]))
        lines.append(f"Not reached: {', '.join(parts)}.")
    if not products:
        lines.append("What other compiled code asks of LAPACK, or of its own BLAS, is not timed.")
    return lines


def report(rows: list[Row], run_seconds: float) -> str:
    rows = _merged(rows)
    if not rows:
        return "\n".join(_summary(rows, run_seconds))
    table = [("seconds", "calls", "ran on", "line", "function", "types", "shapes")]
    table += [
        (f"{seconds:.4f}", str(calls), x.runner, x.place, x.function, x.types, x.shapes)
        for x, calls, seconds in rows[:ROWS]
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        *_summary(rows, run_seconds),
        *("  ".join(map(format, row, map("{}{}".format, ">><<<<<", widths))) for row in table),
    ]
    if rest := rows[ROWS:]:
        lines.append(f"and {len(rest)} more, which took {sum(x[2] for x in rest):.4f} s.")
    return "\n".join(line.rstrip() for line in lines)
