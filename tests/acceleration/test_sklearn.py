"""scikit-learn's exhaustive search for neighbours, under `accelerate`."""

import re

import numpy as np
import pytest

import cachegemm
from cachegemm._backends import cpu
from cachegemm._integrations.accelerate import _sklearn

from .helpers import RUN, seen, taking_all

sklearn = pytest.importorskip("sklearn")
from sklearn.metrics import pairwise_distances_argmin_min  # noqa: E402
from sklearn.metrics._pairwise_distances_reduction import ArgKmin  # noqa: E402
from sklearn.neighbors import NearestNeighbors  # noqa: E402
from threadpoolctl import threadpool_limits  # noqa: E402


@pytest.fixture
def searches(monkeypatch):
    """List the number of queries in each of our searches, but for the trial of the hook."""
    found, original = [], cpu.find_nearest

    def find_nearest(search, threads):
        found.extend([len(search.queries)] * (search.n > 5))
        return original(search, threads)

    monkeypatch.setattr(cpu, "find_nearest", find_nearest)
    return found


@pytest.fixture(autouse=True)
def _same_threads():
    with threadpool_limits(2):
        yield


def points(*shape, dtype=np.float64):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def assert_alike(found, expected, tolerance):
    assert [(x.dtype, x.strides) for x in found] == [(x.dtype, x.strides) for x in expected]
    assert np.array_equal(found[1], expected[1])
    np.testing.assert_allclose(found[0], expected[0], rtol=tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", _sklearn._METRICS)
@pytest.mark.parametrize("k", [1, 4, 40])
def test_it_finds_scikit_learns_neighbours(searches, metric, dtype, k):
    x, y = points(260, 7, dtype=dtype), points(40, 7, dtype=dtype)
    expected = ArgKmin.compute(x, y, k, metric, return_distance=True)
    with taking_all():
        found = ArgKmin.compute(x, y, k, metric, return_distance=True)
        assert np.array_equal(ArgKmin.compute(x, y, k, metric), found[1])
    assert searches.count(260) == 2
    assert_alike(found, expected, 2**10 * np.finfo(dtype).eps)


@pytest.mark.parametrize("queries", [300, 2500])  # which scikit-learn shares out in its two ways
@pytest.mark.parametrize(("values", "is_ours"), [(3, False), (200, True)])
def test_ties_fall_as_they_do_in_scikit_learn(searches, queries, values, is_ours):
    rng = np.random.default_rng(0)
    x, y = (rng.integers(values, size=(n, 4)).astype(float) for n in (queries, 2600))
    y[2520:] = y[:80]
    model = NearestNeighbors(n_neighbors=3, algorithm="brute").fit(y)
    expected = model.kneighbors(x), pairwise_distances_argmin_min(x, y)[::-1]
    assert (np.diff(expected[0][0]) == 0).any(1).sum() > 10
    with taking_all():
        assert_alike(model.kneighbors(x), expected[0], 1e-15)
        assert (queries in searches) == is_ours
        assert_alike(pairwise_distances_argmin_min(x, y)[::-1], expected[1], 1e-15)
        assert searches[-1] == queries


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances_that_only_rounding_parts_count_as_ties(metric, dtype):
    rng = np.random.default_rng(0)
    x, y = (rng.integers(17, size=(n, 30)) for n in (300, 900))
    exact = cachegemm.nearest(x, y, 6, metric=_sklearn._METRICS[metric])[0]
    x, y = (z.astype(dtype) / (256 if dtype is np.float32 else 255) for z in (x, y))
    tied = _sklearn._tied(x, _sklearn._nearest(x, y, 6, metric)[0], metric)
    assert 20 < len(tied) < 300
    assert np.array_equal(tied, np.flatnonzero((np.diff(exact) == 0).any(1)))


def test_promised_bits_are_those_of_nearest_also_for_one_query_and_with_ties():
    x, y = points(20, 3).round(), points(300, 3).round()
    model = NearestNeighbors(n_neighbors=6, algorithm="brute").fit(y)
    expected = cachegemm.nearest(x, y, 6)
    with cachegemm.accelerate(mode="reproducible"):
        assert_alike(model.kneighbors(x), expected, 0)
        assert_alike(model.kneighbors(x[:1]), [z[:1] for z in expected], 0)


@pytest.mark.parametrize(
    "change",
    [
        {"k": 0},
        {"k": 1.5},
        {"metric": "cosine"},
        {"metric": "minkowski", "metric_kwargs": {"p": 3}},
        {"strategy": "sideways"},
        {"chunk_size": 3},
        {"X": np.ones((300, 3), np.float32)},
        {"X": np.ones((300, 3), order="F")},
        {"X": [[1.0, 2, 3]]},
        {"unknown": 1},
    ],
    ids=lambda change: next(iter(change)),
)
def test_other_calls_stay_with_scikit_learn(searches, change):
    def call():
        return ArgKmin.compute(**{"X": points(300, 3), "Y": points(9, 3), "k": 2} | change)

    expected = seen(call)
    with taking_all():
        assert seen(call) == expected
    assert searches == []


def test_only_large_searches_of_checked_data_are_taken_and_only_while_in_force(
    searches, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")  # or scikit-learn takes no more than there are cores
    x, y, method = points(300, 20), points(3000, 20), vars(ArgKmin)["compute"]
    with cachegemm.accelerate():
        ArgKmin.compute(x, y[:100], 5), ArgKmin.compute(x[:10], y, 5), ArgKmin.compute(x, y, 500)
        with sklearn.config_context(assume_finite=True):
            ArgKmin.compute(x, y, 5)
        with threadpool_limits({"blas": 1, "openmp": 4}):
            ArgKmin.compute(x, y, 5)
        assert searches == []
        with threadpool_limits(1):
            ArgKmin.compute(x, y, 5)
    assert (300 in searches) == cpu.isa().startswith("avx")
    assert vars(ArgKmin)["compute"] is method


def test_a_search_that_means_something_else_is_left_alone():
    def farthest(**call):
        return tuple(z[:, ::-1] for z in ArgKmin.compute(**call))

    assert _sklearn._holds(ArgKmin.compute)
    with pytest.warns(RuntimeWarning, match="cannot reach the search for neighbours"):
        assert not _sklearn._holds(farthest)


def test_the_report_lists_it(start):
    code = """from sklearn.metrics import pairwise_distances_argmin as f; import numpy as np
f(np.eye(3, 4), np.eye(9, 4))"""
    report = start(*RUN, "--mode=batch_invariant", "--report", "-c", code)[2]
    assert re.search(r" 1  cachegemm .* sklearn.ArgKmin euclidean +float64 +3x4, 9x4\n", report)
