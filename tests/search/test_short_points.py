"""Many queries for the best of a few short points, as in k-means, take a loop of their own."""

import numpy as np
import pytest
from support.neighbours import assert_same, directly
from support.paths import instruction_sets

from cachegemm import nearest
from cachegemm._backends import cpu

from .test_answers import AWKWARD, each_metric, normal


@each_metric
@pytest.mark.parametrize("name", ["normal", *AWKWARD])
def test_many_queries_among_few_short_points(name, metric):
    dtype = "float32" if len(name) % 2 else "float64"
    data = AWKWARD.get(name, lambda x: x)(normal(300, 3, dtype=dtype))
    for queries, points in ((data[37:], data[:37]), (data, normal(37, 3))):
        assert_same(nearest(queries, points, metric=metric), directly(queries, points, 1, metric))


@pytest.mark.parametrize("isa", instruction_sets())
def test_every_size_of_few_short_points(isa):
    with cpu.overridden(isa):
        for n, d in [(1, 1), (2, 2), (5, 16), (64, 17), (255, 7), (30, 64)]:
            queries, points = normal(401, d), normal(n, d)
            queries[::50] = (points[0] + points[-1]) / 2  # a few are in doubt
            queries[7], queries[8] = np.nan, 0
            for metric in ("euclidean", "cosine", "dot"):
                found = nearest(queries, points, metric=metric)
                assert_same(found, directly(queries, points, 1, metric))
