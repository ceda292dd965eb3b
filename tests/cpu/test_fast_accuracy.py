"""Mode "fast" keeps its promises on data that a fast method could spoil."""

import sys

import numpy as np
import pytest
from support.data import COMPLEXES, FLOATS, each, exact, normal, unit_roundoff

import cachegemm
from bench import accuracy
from cachegemm._backends import cpu

SIDE = 400
THRESHOLDS = {0: sys.maxsize, 2: SIDE // 2, 3: 8}


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("winograd_side", [1, sys.maxsize], ids=["Winograd", "plain"])
def test_no_error_passes_32_times_the_worst_of_standard(dtype, winograd_side):
    seen = {}
    for name, (a, b) in accuracy.data(SIDE, dtype).items():
        reference = accuracy.Reference(a, b)
        allowed = 32 * reference.worst(cachegemm.gemm(a, b, mode="standard"))
        for threshold in THRESHOLDS.values():
            with cpu.overridden(strassen_min=threshold, winograd_side=winograd_side):
                seen[name] = cachegemm.plan(a, b, mode="fast").strassen_levels
                assert reference.worst(cachegemm.gemm(a, b, mode="fast")) <= allowed, name
    in_threes = dtype == "complex64" and winograd_side == 1 and cpu.isa().startswith("avx")
    assert seen["normal"] == seen["the same, and columns of `b` too"] == 3 - in_threes
    assert seen["sparse, 80% filled"] == 2
    assert seen["triangular"] == seen["block-diagonal"] == seen["`a` is the identity"] == 0


@each("dtype", FLOATS + COMPLEXES)
@pytest.mark.parametrize("threshold", THRESHOLDS.values())
@pytest.mark.parametrize("order", "CF")
def test_the_scale_of_a_row_or_a_column_does_not_matter(dtype, threshold, order):
    a, b = (np.asarray(normal((SIDE, SIDE), dtype, seed), order=order) for seed in (1, 2))
    rng = np.random.default_rng(0)
    rows, columns = (2.0 ** rng.integers(-30, 30, (2, SIDE))).astype(a.real.dtype)
    rows[[3, -1]] = columns[5] = 0
    a, b = a * rows[:, None], b * columns
    with cpu.overridden(strassen_min=threshold, winograd_side=1):
        result = cachegemm.gemm(a, b, mode="fast")
        levels = cachegemm.plan(a, b, mode="fast").strassen_levels
    assert (levels > 0) == (threshold < SIDE)
    norms = np.outer(*(np.linalg.norm(x.astype("D"), axis=1) for x in (a, b.T)))
    assert (abs(result - exact(a, b)) <= 8 * 3**levels * unit_roundoff(dtype) * norms).all()


def test_one_awkward_member_of_a_stack_is_noticed():
    a, b = normal((3, 128, 128), seed=1), normal((3, 128, 128), seed=2)
    a[-1] = np.eye(128)
    with cpu.overridden(strassen_min=8, winograd_side=1):
        assert (cachegemm.gemm(a, b, mode="fast")[-1] == b[-1]).all()
