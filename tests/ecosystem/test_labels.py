"""pandas and xarray operands whose labels are in another order are aligned, never misread."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support.children import python
from support.data import assert_equal, assert_same_bits, normal, small

from cachegemm import gemm, nearest, pack, plan, quantize

ROWS, TERMS, COLUMNS = list("rst"), list("abc"), list("xyz")
TURN = [1, 2, 0]  # not its own inverse
A, B, C = (small((3, 3), "float64", seed=seed) for seed in range(3))


def frame(values, rows, columns):
    return pd.DataFrame(values, rows, columns)


def data_array(values, rows, columns):
    names = {"r": "row", "a": "term", "x": "column"}
    return xr.DataArray(values, [(names[rows[0]], rows), (names[columns[0]], columns)])


def turned(table, *axes):
    """The same labelled values, stored in another order."""
    index = tuple(TURN if axis in axes else slice(None) for axis in range(table.ndim))
    if isinstance(table, xr.DataArray):
        return table[index]
    return table.iloc[index if table.ndim > 1 else index[0]]


def row_of(table):
    return table[0] if isinstance(table, xr.DataArray) else table.iloc[0]


libraries = pytest.mark.parametrize("table", [frame, data_array])


@libraries
@pytest.mark.parametrize("trans_a", [False, True, "C"])
@pytest.mark.parametrize("trans_b", [False, True])
def test_the_summed_axis(table, trans_a, trans_b):
    a, b = table(A, ROWS, TERMS), table(B, TERMS, COLUMNS)
    for x, y in (turned(a, 1), b), (a, turned(b, 0)):
        x, y = x.T if trans_a else x, y.T if trans_b else y
        assert_equal(gemm(x, y, trans_a=trans_a, trans_b=trans_b), A @ B)


@libraries
def test_vectors(table):
    a, b = table(A, ROWS, TERMS), table(B, TERMS, COLUMNS)
    v = turned(row_of(a), 0)
    assert_equal(gemm(v, b, trans_a=True), A[0] @ B)
    assert_equal(gemm(a, v, trans_b=True), A @ A[0])
    assert gemm(row_of(a), v) == A[0] @ A[0]


@pytest.mark.parametrize(
    "labels",
    [
        pd.RangeIndex(3),
        pd.Index([10, 20, 30]),
        pd.Index([0.5, np.nan, 2]),
        pd.Index(["a", 1, None]),
        pd.CategoricalIndex(TERMS),
        pd.date_range("2020", periods=3, tz="UTC"),
        pd.interval_range(0, 3),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
    ],
    ids=lambda x: f"{type(x).__name__}-{x.dtype}",
)
def test_every_kind_of_label(labels):
    a, b = frame(A, None, labels), frame(B, labels, None)
    assert_equal(gemm(turned(a, 1), b), A @ B)
    assert_equal(gemm(a, turned(b, 0)), A @ B)
    assert_equal(gemm(turned(a, 1), pickle.loads(pickle.dumps(pack(b)))), A @ B)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (TERMS, None),
        (TERMS, COLUMNS),
        (TERMS, list("abz")),  # one was renamed
        (list("aab"), list("aab")),
        (None, [0, 2, 5]),  # after a filter
        (None, [5, 0, 1]),  # after a random split
        ([0, 0, 1], None),  # after concat
        (None, pd.date_range("2020", periods=3)),
        (None, pd.MultiIndex.from_tuples([(0, 1), (0, 2), (1, 1)])),
    ],
    ids=str,
)
def test_labels_that_suggest_no_other_order_go_by_position(left, right):
    assert_equal(gemm(frame(A, None, left), frame(B, right, None)), A @ B)


@pytest.mark.parametrize(
    ("left", "right", "cause"),
    [("abc", "bcd", "share only some"), ("aab", "aba", "repeat"), ("aab", "abb", "repeat")],
)
def test_ambiguous_labels_are_refused(left, right, cause):
    a, b, out = frame(A, None, list(left)), frame(B, list(right), None), C.copy()
    for function in gemm, plan:
        with pytest.raises(
            ValueError, match=rf"^a and b have the label '[ab]' .*{cause}.*to_numpy"
        ):
            function(a, b, out)
    assert_equal(out, C)


def test_sizes_that_differ_get_the_usual_error():
    with pytest.raises(ValueError, match="3 columns and b 2 rows"):
        gemm(frame(A, ROWS, TERMS), frame(B[:2], list("ba"), COLUMNS))


@libraries
@pytest.mark.parametrize(("name", "apply"), [("bias", np.add), ("alpha", np.multiply)])
def test_bias_and_alpha_follow_the_results_labels(table, name, apply):
    a, b, c = table(A, ROWS, TERMS), table(B, TERMS, COLUMNS), table(C, ROWS, COLUMNS)
    for_columns, for_rows = turned(row_of(c), 0), turned(row_of(c.T), 0)
    assert_equal(gemm(a, b, **{name: turned(turned(c, 0), 1)}), apply(A @ B, C))
    assert_equal(gemm(a.T, b, trans_a=True, **{name: turned(c, 0)}), apply(A @ B, C))
    for left in A, A.tolist(), A[None], A[0]:
        assert_equal(gemm(left, b, **{name: for_columns}), apply(np.asarray(left) @ B, C[0]))
    assert_equal(gemm(a, B[0], **{name: for_rows}), apply(A @ B[0], C[:, 0]))
    lazy = gemm(da.from_array(A, 2), b, **{name: for_columns})
    assert_equal(lazy.compute(), apply(A @ B, C[0]))


def test_a_column_of_alphas_follows_the_rows_of_a_vector_too():
    alpha = turned(frame(C[:, :1], ROWS, ["factor"]), 0)
    assert_equal(gemm(frame(A, ROWS, TERMS), B[0], alpha=alpha), C[:, 0] * (A @ B[0]))


def test_frames_beside_a_dask_bias():
    a, b = turned(frame(A, ROWS, TERMS), 1), frame(B, TERMS, COLUMNS)
    assert_equal(gemm(a, b, bias=da.from_array(C, 2)).compute(), A @ B + C)


@libraries
@pytest.mark.parametrize("prepare", [pack, quantize])
def test_a_packed_keeps_its_labels(table, prepare):
    a, b, c = table(A, ROWS, TERMS), table(B, TERMS, COLUMNS), table(C, ROWS, COLUMNS)
    expected = gemm(A, prepare(B), bias=C[0])
    for packed in prepare(b), prepare(b.T, trans_b=True), pickle.loads(pickle.dumps(prepare(b))):
        assert_same_bits(gemm(turned(a, 1), packed, bias=turned(row_of(c), 0)), expected)
        assert_same_bits(gemm(A, packed, bias=C[0]), expected)


def test_a_packed_keeps_its_labels_on_each_backend(where):
    a, b = turned(frame(A, ROWS, TERMS), 1).astype("float32"), frame(B, TERMS, COLUMNS)
    integers = pack(b.astype("int8"), scale=np.ones((1, 3)), **where)
    for packed in pack(b.astype("float32"), **where), integers:
        assert_equal(gemm(a, packed), A @ B)


def test_terms_are_summed_in_bs_order_packed_or_not():
    a, b = pd.DataFrame(normal((4, 300))), pd.DataFrame(normal((300, 5), seed=1))
    expected = gemm(a.to_numpy(), b.to_numpy(), mode="reproducible")
    for right in b, pack(b):
        assert_same_bits(gemm(a.iloc[:, ::-1], right, mode="reproducible"), expected)


def test_the_pickle_of_a_packed_frame_opens_without_pandas():
    stored = pickle.dumps(pack(frame(B, TERMS, None)))
    code = f"import pickle, sys; sys.modules['pandas'] = None; print(pickle.loads({stored}).shape)"
    assert python(code) == "(3, 3)"


def test_a_pickle_whose_labels_do_not_fit_is_refused():
    with pytest.raises(ValueError, match=r"damaged.* 2 labels"):
        pack(B).__setstate__([(None, ["a", "b"]), (None, None)])


@pytest.mark.parametrize("trans", [False, True])
def test_scales_and_offsets_follow_the_columns(trans):
    q = frame(B.astype("int8"), TERMS, COLUMNS)
    scale, offset = (turned(frame(x[None], None, COLUMNS), 1) for x in C[:2])
    q, scale, offset = (x.T if trans else x for x in (q, scale, offset))
    assert_equal(np.asarray(pack(q, scale=scale, offset=offset, trans_b=trans)), B * C[0] + C[1])


@libraries
def test_nearest_aligns_the_columns(table):
    queries, points = table(A, ROWS, TERMS), table(B, COLUMNS, TERMS)
    for store in points, pack(points, trans_b=True):
        np.testing.assert_equal(nearest(turned(queries, 1), store, 3), nearest(A, B, 3))
        np.testing.assert_equal(nearest(turned(row_of(queries), 0), store), nearest(A[0], B))


def test_nearest_refuses_columns_that_are_partly_shared():
    with pytest.raises(ValueError, match=r"^queries and points have the label"):
        nearest(frame(A, None, TERMS), frame(B, None, list("bcd")))


def test_the_members_of_stacks():
    a, b, c = (small((3, 2, 2), seed=seed) for seed in range(3))
    x, y, z = (xr.DataArray(v, {"day": ROWS}, ["day", "dim_1", "dim_2"]) for v in (a, b, c))
    assert_equal(gemm(turned(x, 0), y, bias=turned(z, 0)), a @ b + c)
    assert_equal(gemm(x, y[:1], bias=turned(z, 0)), a @ b[:1] + c)


def test_named_axes_that_would_not_meet_are_refused():
    a, b = data_array(A, ROWS, TERMS), data_array(B, TERMS, COLUMNS)
    c = data_array(C, ROWS, COLUMNS)
    for call in (
        lambda: gemm(a, b.T),
        lambda: gemm(a.T, b),
        lambda: gemm(a, b, bias=c.T),
        lambda: gemm(a, b, alpha=c[:, 0]),
        lambda: nearest(a, b),
    ):
        with pytest.raises(ValueError, match=r"^the axis '\w+' of .* by position"):
            call()


def test_named_axes_that_suggest_nothing_else_go_by_position():
    a = xr.DataArray(A, dims=["from", "to"])
    assert_equal(gemm(a, a), A @ A)
    assert_equal(gemm(a, a, trans_a=True, bias=a[0]), A.T @ A + A[0])
    assert_equal(gemm(a, xr.DataArray(B, dims=["i", "j"])), A @ B)
    assert_equal(gemm(xr.DataArray(A), xr.DataArray(B[0])), A @ B[0])
