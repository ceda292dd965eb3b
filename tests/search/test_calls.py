"""The shapes and types of `nearest`'s results, and what it refuses."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from support.neighbours import assert_same

import cachegemm
from cachegemm import nearest

POINTS = np.arange(12.0).reshape(4, 3)
QUERY = np.ones(3)


@pytest.mark.parametrize(
    ("queries", "points", "result"),
    [
        ("float32", "float32", "float32"),
        ("float16", ml_dtypes.bfloat16, "float32"),
        ("float32", "int64", "float32"),
        ("int8", "float16", "float32"),
        ("float64", "int8", "float64"),
        ("float16", ">f8", "float64"),
        ("uint8", "int8", "float64"),
        ("bool", "bool", "float64"),
    ],
)
def test_result_types(queries, points, result):
    for store in (POINTS.astype(points), cachegemm.pack(POINTS.astype(points), trans_b=True)):
        distances, indices = nearest(QUERY.astype(queries), store)
        assert (distances.dtype, indices.dtype) == (result, np.int64)


@pytest.mark.parametrize(("shape", "result"), [((3,), (2,)), ((5, 3), (5, 2)), ((0, 3), (0, 2))])
def test_result_shapes(shape, result):
    assert [x.shape for x in nearest(np.ones(shape), POINTS, np.int8(2))] == [result, result]


@pytest.mark.parametrize(("metric", "distance"), [("euclidean", 0), ("cosine", 1), ("DOT", 0)])
def test_points_without_values_are_zero_vectors(metric, distance):
    for store in (np.ones((5, 0)), cachegemm.pack(np.ones((0, 5)))):
        found = nearest(np.ones((2, 0)), store, 3, metric=metric)
        assert_same(found, (np.full((2, 3), distance), [[0, 1, 2]] * 2))


def test_a_packed_is_a_snapshot_and_still_pickles_after_a_search():
    points = POINTS.copy()
    packed = cachegemm.pack(points, trans_b=True)
    before = nearest(QUERY, packed, 4)
    points[:] = 0
    for store in (packed, pickle.loads(pickle.dumps(packed))):
        assert_same(nearest(QUERY, store, 4), before)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"k": 5}, ValueError, "k must be from 1 to the number of points, 4, not 5"),
        ({"k": 0}, ValueError, "not 0"),
        ({"k": 2.0}, TypeError, "k must be an integer"),
        ({"k": True}, TypeError, "k must be an integer"),
        ({"points": np.ones((0, 3))}, ValueError, "number of points, 0"),
        ({"metric": "l1"}, ValueError, "metric must be one of 'euclidean', .*'dot', not 'l1'"),
        ({"threads": 0}, ValueError, "threads must be"),
        ({"queries": np.ones(4)}, ValueError, "queries have 4 values each, and points 3"),
        ({"points": cachegemm.pack(POINTS)}, ValueError, "trans_b=True"),
        ({"queries": np.ones((2, 2, 3))}, ValueError, r"queries must have shape \(d,\)"),
        ({"queries": 1.0}, ValueError, "queries must have shape"),
        ({"points": QUERY}, ValueError, r"points must have shape \(n, d\)"),
        ({"queries": QUERY + 0j}, TypeError, "queries has type complex128"),
        ({"points": cachegemm.pack(POINTS.T + 0j)}, TypeError, "points has type complex128"),
        ({"points": POINTS.astype(object)}, TypeError, "points has type object"),
        ({"points": np.ma.array(POINTS)}, TypeError, "points is or holds a masked array"),
        ({"queries": cachegemm.pack(POINTS)}, TypeError, "only points may be"),
    ],
)
def test_an_error_names_its_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        nearest(**{"queries": QUERY, "points": POINTS, **arguments})


def test_a_dask_array_is_not_computed_in_silence():
    lazy = pytest.importorskip("dask.array")
    with pytest.raises(TypeError, match="points is a dask array"):
        nearest(QUERY, lazy.ones((4, 3)))


@pytest.mark.parametrize("backend", ["opencl"], indirect=True)
def test_device_arrays_are_refused(where):
    resident = cachegemm.to_device(POINTS.astype("float32"), where.get("device"))
    with pytest.raises(TypeError, match="queries lives on a device"):
        nearest(resident, POINTS)
    with pytest.raises(TypeError, match="points lives on a device"):
        nearest(QUERY, cachegemm.pack(POINTS.T.astype("float32"), **where))
