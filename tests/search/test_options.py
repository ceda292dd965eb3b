"""Every metric, with `where`, `radius`, `queries=None` and a store in parts."""

import fuzz_search
import numpy as np
import pytest
from support.neighbours import METRICS, assert_same, bytes_at_any_size, directly, in_little_memory
from support.paths import instruction_sets

import cachegemm
from cachegemm import nearest
from cachegemm._backends import cpu

from .test_answers import AWKWARD, normal

each_metric = pytest.mark.parametrize("metric", METRICS)
NO_PRODUCTS = ("cityblock", "chebyshev", "hamming", "jaccard")


def vectors(metric, *shape, seed=0):
    """Return data on which the metric tells points apart, but not always."""
    x = normal(*shape, dtype="float64", seed=seed)
    if metric.startswith("bit_"):
        return (40 * x).astype(int).astype(np.uint8)
    return x.round() if metric in ("hamming", "jaccard") else x


def packed(points):
    return cachegemm.pack(points, trans_b=True)


def mask(n, share):
    return np.random.default_rng(n).random(n) < share


@each_metric
@pytest.mark.parametrize("isa", instruction_sets())
def test_every_metric(isa, metric):
    shapes = [
        (1, 1, 1, 1),
        (1, 600, 48, 5),
        (2, 99, 32, 3),
        (3, 300, 35, 300),
        (4, 300, 4, 2),
        (70, 270, 13, 3),
    ]
    shapes += [(1, 30, d, 2) for d in (8, 16, 64, 130)]
    with cpu.overridden(isa):
        for m, n, d, k in shapes:
            queries, points = vectors(metric, m, d), vectors(metric, n, d, seed=1)
            for dtype in [points.dtype] if metric.startswith("bit_") else ["float32", "float64"]:
                queries, points = queries.astype(dtype), points.astype(dtype)
                expected = directly(queries, points, k, metric)
                for store in (points, np.asfortranarray(points), packed(points)):
                    assert_same(nearest(queries, store, k, metric=metric), expected)


@pytest.mark.parametrize("metric", [*NO_PRODUCTS, "sqeuclidean", "correlation"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data(name, metric):
    for dtype in ("float32", "float64"):
        data = AWKWARD[name](normal(706, 18, dtype=dtype))
        distances, indices = directly(data[:6], data[6:], 700, metric)
        for k in (1, 12, 700):
            found = nearest(data[:6], data[6:], k, metric=metric)
            assert_same(found, (distances[:, :k], indices[:, :k]))


@pytest.mark.parametrize("metric", NO_PRODUCTS)
def test_queries_are_not_rounded_to_the_points_type(metric):
    points = np.float32(1) + normal(300, 5).round() * np.finfo("float32").eps
    queries = points[:9].astype(float) + 1e-12 * normal(9, 5).round()
    assert_same(nearest(queries, points, 4, metric=metric), directly(queries, points, 4, metric))


@pytest.mark.parametrize("metric", [x for x in METRICS if x != "dot" and "bit" not in x])
def test_against_scikit_learn(metric):
    neighbors = pytest.importorskip("sklearn.neighbors")
    queries, points = vectors(metric, 30, 25), vectors(metric, 700, 25)
    if metric == "jaccard":
        queries, points = queries != 0, points != 0
    model = neighbors.NearestNeighbors(algorithm="brute", metric=metric).fit(points)
    for asked in (queries, None):
        distances, indices = nearest(asked, points, 4, metric=metric)
        theirs = model.kneighbors(asked, 4)
        np.testing.assert_allclose(distances, theirs[0], rtol=1e-12)
        if metric not in ("hamming", "jaccard"):  # whose ties it breaks in its own way
            np.testing.assert_array_equal(indices, theirs[1])
    radius = np.median(distances) * (1 + 1e-9)
    found = nearest(queries, points, len(points), metric=metric, radius=radius)[1]
    within = model.radius_neighbors(queries, radius, return_distance=False)
    assert [set(x) - {-1} for x in found] == [set(x) for x in within]


@each_metric
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_where(share, metric):
    queries, points = vectors(metric, 26, 33), vectors(metric, 900, 33)
    where = mask(len(points), share)
    distances, indices = directly(queries, points, 12, metric, where)
    for store in (points, packed(points)):
        for m, k in ((1, 12), (5, 12), (26, 1)):
            found = nearest(queries[:m], store, k, metric=metric, where=where)
            assert_same(found, (distances[:m, :k], indices[:m, :k]))


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
@pytest.mark.parametrize("share", [0.5, 0.99])
@bytes_at_any_size()
def test_where_with_the_filter_in_bytes(share, dtype):
    queries, points = (30 * normal(26, 32)).astype(dtype), (20 * normal(3000, 32)).astype(dtype)
    where = mask(len(points), share)
    distances, indices = directly(queries, points, 1, "euclidean", where)
    for store in (points, packed(points), np.asfortranarray(points)):
        for m in (1, 26):
            assert_same(nearest(queries[:m], store, where=where), (distances[:m], indices[:m]))


@pytest.mark.parametrize("name", ["duplicates", "all equal", "mostly NaN", "some zero"])
def test_points_that_are_left_out_do_not_count_as_copies(name):
    data = AWKWARD[name](normal(3006, 18))
    where = (np.arange(3000) > 40) & mask(3000, 0.97)
    for metric in ("euclidean", "cosine", "cityblock"):
        found = nearest(data[:6], data[6:], 9, metric=metric, where=where)
        assert_same(found, directly(data[:6], data[6:], 9, metric, where))


@each_metric
def test_radius(metric):
    queries, points = vectors(metric, 26, 17), vectors(metric, 1500, 17)
    if points.dtype.kind == "f":
        points[5], queries[3], queries[4] = np.nan, np.nan, 0
    best = directly(queries[:1], points, 90, metric)[0][0]
    for radius in (best[0], best[6], best[-1], np.inf, -np.inf, 0, -1):
        distances, indices = directly(queries, points, 1600, metric, radius=radius)
        for k in (1, 8, 70, 1600):
            found = nearest(queries, points, k, metric=metric, radius=radius)
            assert_same(found, (distances[:, :k], indices[:, :k]))
    found = in_little_memory(queries, points, 99, metric, 1, 1500, radius=best[-1])
    assert_same(found, directly(queries, points, 99, metric, radius=best[-1]))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot", "cityblock"])
def test_a_distance_serves_as_a_radius_before_and_after_it_is_rounded(metric):
    query, points = normal(9), normal(60, 9)
    rounded, indices = nearest(query, points, 60, metric=metric)
    exact = directly(query[None], points, 60, metric)[0][0]
    better = np.inf if metric == "dot" else -np.inf
    for i in range(60):
        short = np.nextafter(rounded[i], np.float32(better))
        for radius, count in ((rounded[i], i + 1), (exact[i], i + 1), (short, i)):
            found = nearest(query, points, 60, metric=metric, radius=radius)[1]
            assert found.tolist() == [*indices[:count], *[-1] * (60 - count)]


def test_a_radius_for_many_short_queries_and_at_the_ends_of_float64():
    queries, points = normal(300, 2, dtype="float64"), normal(20, 2, dtype="float64")
    for scale in (1, 2.0**-700, 2.0**700):
        arguments = scale * queries, scale * points, 1
        options = {"where": mask(20, 0.7), "radius": scale * 0.4}
        assert_same(nearest(*arguments, **options), directly(*arguments, "euclidean", **options))


@each_metric
def test_points_among_themselves(metric):
    points = vectors(metric, 130, 16)
    points[10:16] = points[3]  # so a point need not be the first of its own copies
    store = [packed(points[:50]), points[50:]]
    for k in (1, 3, 129):
        expected = directly(None, points, k, metric)
        assert_same(nearest(None, points, k, metric=metric), expected)
        assert_same(in_little_memory(None, store, k, metric, 2, 2000), expected)
    where = mask(130, 0.3)
    found = nearest(None, store, 140, metric=metric, where=where)
    assert_same(found, directly(None, points, 140, metric, where))


@bytes_at_any_size()
def test_points_among_themselves_in_bytes():
    points = normal(640, 16)
    assert_same(nearest(None, points, 2), directly(None, points, 2, "euclidean"))


@pytest.mark.parametrize("metric", [x for x in METRICS if "bit" not in x])
@pytest.mark.parametrize("threads", [1, 3])
def test_parts_of_every_kind(threads, metric):
    values = (vectors(metric, 9000, 32) * 9 + 5).round()
    parts = [
        packed(values[:3301].astype("float32")),
        values[3301:3302].astype(">f8"),
        values[:0],
        cachegemm.quantize(values[3302:3400].astype("float32"), 8, trans_b=True),
        values[3400:5000].astype("int8"),
        packed(values[5000:8500].astype("float16") - 5),
        values[8500:].tolist(),
    ]
    is_packed = [isinstance(x, cachegemm.Packed) for x in parts]
    points = np.concatenate(
        [np.transpose(x) if y else x for x, y in zip(parts, is_packed, strict=True)]
    )
    queries, where = points[::350] + 0.0, mask(9000, 0.6)
    with bytes_at_any_size(thread_work=1):
        for options in ({}, {"where": where}):
            distances, indices = directly(queries, points, 2, metric, **options)
            for m in (1, 26):
                found = nearest(queries[:m], parts, 2, metric=metric, threads=threads, **options)
                assert_same(found, (distances[:m], indices[:m]))


def test_a_store_grows_by_appending():
    points, store = normal(300, 8), []
    for first in range(0, 300, 30):
        store.append(packed(points[first : first + 30]))
        expected = directly(points[:4], points[: first + 30], 5, "euclidean")
        assert_same(nearest(points[:4], store, 5), expected)
    twice = nearest(points[0], (store[0], store[0]), 2)
    assert_same(twice, (np.zeros(2), [0, 30]))


@pytest.mark.parametrize("batch", range(2))
def test_random_searches(batch):
    for seed in range(200 * batch, 200 * (batch + 1)):
        fuzz_search.check(seed)
