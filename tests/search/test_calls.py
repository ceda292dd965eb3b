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


@pytest.mark.parametrize(
    ("metric", "distance"),
    [("euclidean", 0), ("cosine", 1), ("DOT", 0), ("jaccard", 0), ("correlation", 1)],
)
def test_points_without_values_are_zero_vectors(metric, distance):
    for store in (np.ones((5, 0)), cachegemm.pack(np.ones((0, 5)))):
        found = nearest(np.ones((2, 0)), store, 3, metric=metric)
        assert_same(found, (np.full((2, 3), distance), [[0, 1, 2]] * 2))


def test_places_that_are_left_over():
    found = nearest(POINTS[1], POINTS, 5, where=[True, False, True, True], radius=6)
    assert_same(found, (np.array([27**0.5] * 2 + [np.inf] * 3), [0, 2, -1, -1, -1]))
    assert_same(nearest(QUERY, POINTS, 2, metric="dot", radius=30), (np.r_[30, -np.inf], [3, -1]))
    for store in (POINTS[:0], [POINTS[:0]] * 2, cachegemm.pack(POINTS[:0], trans_b=True)):
        assert_same(nearest(QUERY, store, radius=1), (np.r_[np.inf], [-1]))
        assert nearest(None, store, 2, radius=1)[1].shape == (0, 2)
    assert_same(nearest(None, POINTS[:1], radius=9), (np.array([[np.inf]]), [[-1]]))


def test_a_mask_in_any_form():
    flags = np.array([0, 9, 2, 9, 0, 9, 255, 9], np.uint8).view(bool)
    for where in (flags[::2], flags[::2].copy(), (False, True, False, True)):
        assert nearest(QUERY, POINTS, 3, where=where)[1].tolist() == [1, 3, -1]


def test_a_list_of_rows_is_one_matrix():
    for store in (list(POINTS), POINTS.tolist(), [POINTS[:1].tolist(), POINTS[1:].tolist()]):
        assert nearest(POINTS[2], store)[1] == 2


def test_a_column_of_vectors():
    pd = pytest.importorskip("pandas")
    points = POINTS.astype("float32")
    column = pd.DataFrame({"vector": list(points)}, index=[9, 7, 8, 0])["vector"]
    expected = nearest(points[1:], points, 2)
    for store in (column, column.to_numpy(), column.array, [column.iloc[:1], column.iloc[1:]]):
        found = nearest(column.iloc[1:], store, 2)
        assert_same(found, expected)
        assert found[0].dtype == "float32"
    assert_same(nearest(None, column.map(list)), nearest(None, POINTS))
    shuffled = pd.Series([True, False, False, False], index=[8, 9, 0, 7])
    assert nearest(QUERY, column, where=shuffled)[1] == 2
    with pytest.raises(ValueError, match="row 1 of points has 2 values, and row 0 has 3"):
        nearest(QUERY, pd.Series([[1, 2, 3], [1, 2]]))
    with pytest.raises(ValueError, match="queries is a column of vectors, but its row 0 is None"):
        nearest(pd.Series([None, [1, 2, 3]]), POINTS)


def test_an_empty_column_of_vectors_takes_the_others_width():
    pd = pytest.importorskip("pandas")
    column = pd.Series(list(POINTS.astype("float32")))
    assert nearest(column[:0], column, 2)[1].shape == (0, 2)
    for store in ([column, column[:0]], [column[:0], column]):
        distances, indices = nearest(column[2], store)
        assert (distances.dtype, indices) == ("float32", 2)
    assert nearest(QUERY, column[:0], radius=1)[1] == -1
    assert nearest(None, column[:0], radius=1)[1].shape == (0, 1)
    with pytest.raises(TypeError, match="a column of vectors goes alone"):
        nearest(QUERY, column.to_frame())
    with pytest.raises(ValueError, match=r"numpy\.stack"):
        cachegemm.pack(column, trans_b=True)


def test_a_labelled_mask_is_aligned_with_the_rows_of_all_parts():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(POINTS, index=[50, 40, 30, 20])
    in_order = pd.Series([True, False, False, False], index=table.index)
    packed, column = cachegemm.pack(table[2:], trans_b=True), pd.Series(list(POINTS), table.index)
    for store in (table, [table], [table[:2], packed], [column.iloc[:1], column.iloc[1:]]):
        for where in (in_order, in_order[::-1], in_order.reset_index(drop=True)):
            assert nearest(POINTS[2], store, where=where)[1] == 0
    partly_labelled = [table[:2], POINTS[2:]]
    assert nearest(POINTS[2], partly_labelled, where=in_order)[1] == 0
    with pytest.raises(ValueError, match="where and points have the label"):
        nearest(POINTS[2], partly_labelled, where=in_order[::-1])
    with pytest.raises(TypeError, match=r"where has type boolean, but .* no missing values"):
        nearest(QUERY, table, where=in_order.astype("boolean").shift())


def test_a_column_of_arrow_lists():
    pd, arrow = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    for kind in (arrow.list_(arrow.float32()), arrow.list_(arrow.float32(), 3)):
        column = pd.Series(POINTS.tolist(), dtype=pd.ArrowDtype(kind))
        assert nearest(column, column)[1].ravel().tolist() == [0, 1, 2, 3]


def test_parts_are_aligned_by_their_labels():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(POINTS, columns=["x", "y", "z"])
    turned = table[["z", "x", "y"]]
    assert_same(nearest(turned, [table[:2], turned[2:]], 2), nearest(POINTS, POINTS, 2))
    with pytest.raises(ValueError, match=r"points\[1\] has the column labels of an earlier part"):
        nearest(table, [table, cachegemm.pack(turned, trans_b=True)])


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
        ({"queries": None, "k": 4}, ValueError, "the number of other points, 3, not 4"),
        ({"k": 0, "radius": 1}, ValueError, "k must be at least 1, not 0"),
        ({"where": [True] * 3}, ValueError, r"where must have shape \(4,\).* not \(3,\)"),
        ({"where": np.ones((1, 4), bool)}, ValueError, "where must have shape"),
        ({"where": True}, ValueError, "where must have shape"),
        ({"where": np.array([0, 1, 2, 3])}, TypeError, "where has type int64, but must be a mask"),
        ({"radius": np.nan}, ValueError, "radius is NaN"),
        ({"radius": np.float32("nan")}, ValueError, "radius is NaN"),
        ({"radius": "1"}, TypeError, "radius must be one real number"),
        ({"radius": 1j}, TypeError, "radius must be one real number"),
        ({"radius": True}, TypeError, "radius must be one real number"),
        ({"radius": np.ones(1)}, TypeError, "radius must be one real number"),
        ({"points": [POINTS, POINTS.T]}, ValueError, r"points\[1\] have 4 values each.* 3"),
        ({"points": [POINTS, cachegemm.pack(POINTS)]}, ValueError, "trans_b=True"),
        ({"points": [POINTS, QUERY]}, ValueError, r"points\[1\] must have shape \(n, d\)"),
        ({"points": [POINTS, POINTS + 0j]}, TypeError, r"points\[1\] has type complex128"),
        ({"points": [QUERY, cachegemm.pack(POINTS.T)]}, ValueError, "points cannot be read"),
        ({"metric": "bit_hamming"}, TypeError, "points has type float64.*packbits"),
        ({"metric": "bit_jaccard", "points": POINTS.astype("u1")}, TypeError, "queries has type"),
    ],
)
def test_an_error_names_its_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        nearest(**{"queries": QUERY, "points": POINTS, **arguments})


def test_a_dask_array_is_not_computed_in_silence():
    lazy = pytest.importorskip("dask.array")
    with pytest.raises(TypeError, match="points is a dask array"):
        nearest(QUERY, lazy.ones((4, 3)))
