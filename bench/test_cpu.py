"""The scoreboard's cases under pytest-benchmark: `pytest bench/test_cpu.py -k medium`.

All libraries share one process here and run one after the other, so this is for a quick look and
for pytest-benchmark's histories. The scoreboard's paired ratios are the figures to quote.
"""

import pytest

import cachegemm

from . import libraries
from .cases import GROUPS, OURS
from .products import make_operands

ENTRANTS = [
    pytest.param(
        title := f"{case.group} {case.ours.product.name} {case.ours.product.dtype}",
        entrant,
        id=f"{title} {entrant.library}".replace(" ", "-"),
    )
    for group in GROUPS.values()
    for case in group.cases
    if case.rivals[0].library != OURS
    for entrant in (case.ours, *case.rivals)
    if entrant.library != "torch" and libraries.installed(entrant.library)  # torch has its own MKL
]


@pytest.mark.benchmark(max_time=0.25, min_rounds=3)
@pytest.mark.parametrize(("title", "entrant"), ENTRANTS)
def test_product(benchmark, title, entrant):
    if entrant.product.dtype == "bfloat16":
        pytest.importorskip("ml_dtypes")
    libraries.set_threads(entrant.library, cachegemm.get_num_threads())
    operands = make_operands(entrant.product)
    call = libraries.make_call(entrant, operands)
    libraries.run_checked(entrant, operands, call)
    benchmark.group = title
    benchmark.extra_info["operations"] = entrant.product.operations
    benchmark(call)
