"""`plan` names the loop of the kernel that takes a product, and the lab can explain each."""

import numpy as np
import pytest
from support.paths import instruction_sets

from cachegemm import plan, quantize
from cachegemm._backends import cpu
from cachegemm.lab._explain import CPU_BODIES, CPU_PATHS


def ones(*shape, order="C"):
    return np.ones(shape, "float32", order)


def plans():
    square, narrow = ones(300, 300), ones(9000, 3)
    return {
        "none": plan(ones(4, 0), ones(0, 4)),
        "tile": plan(square, square.copy()),
        "lone": plan(ones(1, 100), ones(100, 16)),
        "stream": plan(ones(4, 3000), ones(3000, 512)),
        "dot": plan(square, ones(300, 1)),
        "points": plan(narrow, ones(3, 1)),
        "tall": plan(narrow.T, narrow.copy()),
        "members": plan(ones(50, 30, 30), ones(50, 30, 30)),
        "tiny": plan(ones(50, 3, 3), ones(50, 3, 3)),
        "shallow": plan(ones(50, 12, 12), ones(50, 12, 12)),
        "across": plan(ones(64, 3, 3, order="F"), ones(64, 3, 3, order="F")),
        "decode": plan(ones(1, 300), quantize(square)),
    }


@pytest.mark.parametrize("isa", instruction_sets())
def test_each_body_is_reported_where_it_runs(isa):
    only = {"tall": ["avx2", "avx512"], "shallow": ["avx512"], "decode": ["avx2", "avx512", "neon"]}
    with cpu.overridden(isa):
        found = plans()
    assert found.keys() == CPU_BODIES.keys()
    for body, described in found.items():
        assert (described.body == body) == (isa in only.get(body, [isa])), (body, described.body)
        assert described.path in CPU_PATHS


def test_an_update_in_place_cannot_take_the_bodies_that_overwrite():
    stack = ones(50, 30, 30)
    assert plan(stack, stack.copy(), stack.copy(), beta=1).body == "tile"


def test_the_lab_knows_a_gram_product():
    a = ones(300, 300)
    assert plan(a.T, a).path == "blocked-gram" in CPU_PATHS
