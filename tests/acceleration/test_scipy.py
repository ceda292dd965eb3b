"""scipy's cdist and pdist run on our kernels, and a program sees no other difference."""

from functools import partial

import numpy as np
import pytest
from support import data
from support.children import python
from support.distances import SCIPYS, check, points

import cachegemm
from cachegemm._integrations.accelerate import _scipy

from .helpers import assert_unchanged, runs_on_our_kernels, seen

distance = pytest.importorskip("scipy.spatial.distance")
X, Y = data.small((60, 20), "float64", 1), data.small((50, 20), "float64", 2)


@pytest.mark.parametrize("metric", SCIPYS)
def test_each_metric_is_taken_until_that_is_undone(metric):
    x, y = points(metric, (60, 20), seed=1), points(metric, (50, 20), "float32", 2)
    calls = [lambda others=others: check(distance, x, others, metric) for others in (y, None)]
    before = dict(vars(distance._METRIC_ALIAS[metric]))
    with cachegemm.accelerate():
        with cachegemm.accelerate(mode="fast"):
            assert all(map(runs_on_our_kernels, calls))
        assert all(map(runs_on_our_kernels, calls))
    assert not any(map(runs_on_our_kernels, calls))
    assert vars(distance._METRIC_ALIAS[metric]) == before


def test_a_few_points_stay_with_scipy_unless_bits_are_promised():
    for mode, taken in ("standard", False), ("reproducible", True), ("batch_invariant", True):
        with cachegemm.accelerate(mode=mode):
            assert runs_on_our_kernels(lambda: distance.cdist(X[:2], Y[:2])) == taken


@pytest.mark.parametrize(
    "call",
    [
        lambda: distance.cdist(X, Y, "CB"),
        lambda: distance.cdist(XA=X.tolist(), XB=Y.astype(">i2"), metric="sqeuclid"),
        lambda: distance.cdist(X, Y, "chebyshev", w=None, out=np.empty((60, 50))),
        lambda: distance.cdist(X, Y, "minkowski"),
        lambda: distance.pdist(X, "minkowski", p=1),
        lambda: distance.cdist(X, Y, "minkowski", p=np.inf),
        lambda: distance.cdist(X > 0, Y, "matching"),
        lambda: distance.pdist(X[::-2, ::3].astype("float16")),
        lambda: distance.pdist(np.asfortranarray(X), "jaccard", out=np.empty(60 * 59 // 2)),
        lambda: distance.pdist(X[:, :0], "hamming"),
    ],
)
def test_calls_that_are_served(call):
    assert_unchanged(call)


@pytest.mark.parametrize(
    "call",
    [
        lambda: distance.cdist(X, Y[:, :3]),
        lambda: distance.cdist(X, Y + 1j),
        lambda: distance.cdist(X, Y, p=3),
        lambda: distance.cdist(X, Y, "cosine", out=np.empty((50, 60))),
        lambda: distance.cdist(X, Y, out=np.empty((60, 50), "float32")),
        lambda: distance.cdist(X, Y, out=np.empty((50, 60)).T),
        lambda: distance.cdist(X, Y, out=[]),
        lambda: distance.cdist(X, Y, "bit_hamming"),
        lambda: distance.cdist(X, Y, "minkowski", p=10**400),
        lambda: distance.pdist(X[:5], distance.euclidean),
        lambda: distance.pdist(X[0]),
    ],
)
def test_errors_and_functions_are_scipys(call):
    assert_unchanged(call, served=False)


@pytest.mark.parametrize(
    "call",
    [
        lambda: distance.cdist(X, Y, "cityblock", w=np.arange(20.0)),
        lambda: distance.cdist(X, Y, "canberra"),
        lambda: distance.cdist(X, Y, "minkowski", p=3),
        pytest.param(
            lambda: distance.pdist(X.astype("longdouble"), "cityblock"),
            marks=pytest.mark.skipif(np.longdouble().itemsize == 8, reason="it is double here"),
        ),
    ],
)
def test_a_call_that_is_not_served_says_so_where_bits_are_promised(call):
    assert_unchanged(call, served=False, modes=["standard"])
    with cachegemm.accelerate(mode="reproducible"):
        outcome, [(category, message, *_)] = seen(call)
    assert outcome == seen(call)[0]
    assert category is RuntimeWarning
    assert "so its bits are scipy's own" in message


@pytest.mark.parametrize("dtype", ["<f8", ">f8"])
def test_a_constant_point_keeps_whatever_correlation_scipys_rounding_gives_it(dtype):
    x = data.normal((60, 30), "float64").astype(dtype)
    for value in 0.1, 0.07, -1e9 / 3:
        x[59] = value
        for sets in (x, x[:40]), (x[:40], x):
            assert_unchanged(partial(distance.cdist, *sets, "co"), served=False, modes=["standard"])
        assert_unchanged(partial(distance.pdist, x, "co"), served=False, modes=["standard"])
    x[58], x[59] = 0, 2.5  # whose means are exact, so that both give NaN
    expected = distance.pdist(x, "correlation")
    with cachegemm.accelerate():
        assert runs_on_our_kernels(partial(distance.pdist, x, "correlation"))
        np.testing.assert_allclose(distance.pdist(x, "correlation"), expected, 0, 1e-14)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_a_few_wide_points_stay_with_scipy(metric):
    x = data.normal((3, 50_000), "float64")
    with cachegemm.accelerate():
        assert not runs_on_our_kernels(lambda: distance.pdist(x, metric))
        assert not runs_on_our_kernels(lambda: distance.cdist(x[:1], x[1:2], metric))


def test_a_scipy_that_means_something_else_by_a_metric_keeps_it(monkeypatch):
    record = distance._METRIC_ALIAS["jaccard"]
    monkeypatch.setitem(vars(record), "cdist_func", distance._METRIC_ALIAS["hamming"].cdist_func)
    monkeypatch.setattr(_scipy, "_hooks", _scipy.cache(_scipy._hooks.__wrapped__))
    assert_unchanged(lambda: distance.cdist(X, Y, "jaccard"), served=False, modes=["standard"])
    assert_unchanged(lambda: distance.pdist(X, "jaccard"))


def test_a_scipy_that_cannot_be_reached_gets_one_warning(monkeypatch):
    monkeypatch.delattr(distance, "_METRICS")
    monkeypatch.setattr(_scipy, "_hooks", _scipy.cache(_scipy._hooks.__wrapped__))
    with pytest.warns(RuntimeWarning, match="cannot reach cdist and pdist") as caught:
        cachegemm.accelerate().undo()
    assert len(caught) == 1


def test_scikit_learn_and_scipys_clustering_are_reached():
    metrics = pytest.importorskip("sklearn.metrics")
    from scipy.cluster.hierarchy import linkage
    from sklearn.gaussian_process.kernels import RBF

    assert_unchanged(lambda: metrics.pairwise_distances(X, Y, "manhattan"))
    assert_unchanged(lambda: metrics.pairwise_distances(X, metric="chebyshev"))
    assert_unchanged(lambda: RBF(4.0)(X, Y))
    assert_unchanged(lambda: linkage(X, "ward"))


def test_scipy_may_be_imported_later_and_is_not_imported_for_us():
    code = """import sys, numpy as np, cachegemm
from acceleration.helpers import runs_on_our_kernels
with cachegemm.accelerate():
    assert "scipy" not in sys.modules
    from scipy.spatial.distance import pdist
    print(runs_on_our_kernels(lambda: pdist(np.eye(99))))
print(runs_on_our_kernels(lambda: pdist(np.eye(99))))
"""
    assert python(code).split() == ["True", "False"]
