"""numpy's products use a `Packed` as it is, and everything else sees its plain matrix."""

import functools
import operator

import numpy as np
import pytest
from support.data import ALL_TYPES, assert_equal, assert_same_bits, exact, operands, small

import cachegemm
from cachegemm import gemm

NARROW = ("bool", "int8", "uint8", "int16", "uint16")


@pytest.fixture
def pack(where):
    return functools.partial(cachegemm.pack, **where)


def sealed(packed):
    """Make it an error to unpack this."""
    packed._storage.to_numpy = lambda: pytest.fail("it was unpacked")
    return packed


@pytest.mark.parametrize("right", ALL_TYPES, ids=str)
def test_the_operator_has_gemms_types_and_numpys_functions_have_numpys(right):
    b = small((9, 4), right)
    packed = sealed(cachegemm.pack(b))
    for_matmul = cachegemm.pack(b) if right.name in NARROW else packed
    for left in ALL_TYPES:
        a = small((3, 9), left, 1)
        assert_same_bits(a @ packed, gemm(a, b), left)
        # Some versions of numpy give objects for bfloat16 beside another type; no kernel does.
        for_dot = cachegemm.pack(b) if np.dot(a, b).dtype == object else packed
        for result, expected in [
            (np.matmul(a, for_matmul), np.matmul(a, b)),
            (np.dot(a, for_dot), np.dot(a, b)),
        ]:
            assert result.dtype == expected.dtype, left
            assert_equal(result, expected, left)


def test_narrow_integers_are_widened_by_the_operator_under_any_name():
    a, packed = np.array([[30]], "int8"), cachegemm.pack(np.array([[5]], "int8"))
    assert (a @ packed).item() == operator.matmul(a, packed).item() == 150
    assert np.matmul(a, packed).item() == np.dot(a, packed).item() == -106


def test_uint64_with_a_signed_type_is_summed_in_floats():
    a, packed = np.array([2**63], "uint64"), cachegemm.pack(np.array([[4]], "int64"))
    assert (a @ packed).item() == np.matmul(a, packed).item() == 2.0**65


@pytest.mark.parametrize("function", [np.matmul, np.dot])
@pytest.mark.parametrize("shape", [(7,), (5, 7), (2, 3, 7), (0, 7)], ids=str)
def test_numpys_products_do_not_unpack(pack, function, shape):
    a, b = small(shape), small((7, 6), seed=1)
    packed, out = sealed(pack(b)), np.empty((*shape[:-1], 6), "float32")
    assert_equal(function(a, packed), exact(a, b))
    assert function(a, packed, out=out) is function(a, packed, out) is out
    assert_equal(out, exact(a, b))


@pytest.mark.parametrize("shape", [(6, 7), (6, 2, 7), (42,)], ids=str)
@pytest.mark.parametrize(
    ("left", "right"),
    [("float32", "float32"), ("float32", "float16"), ("float32", "int8"), ("int32", "int8")],
)
def test_the_augmented_operator_works_in_place(pack, shape, left, right):
    x, w = small(shape, left), small((7, 7), right, 1)
    part = slice(2, 9 if x.ndim == 1 else 5)
    expected, rows = x.copy(), x[part]
    expected[part] = exact(rows, w)
    same = rows
    rows @= sealed(pack(w))
    assert rows is same
    assert_equal(x, expected)


@pytest.mark.parametrize(
    ("left", "right", "n", "writeable"),
    [
        ("float32", "float32", 4, True),
        ("float32", "float64", 7, True),
        ("int8", "int8", 7, True),
        ("float32", "float32", 7, False),
    ],
)
def test_a_result_that_the_array_cannot_take_is_a_new_one(left, right, n, writeable):
    x, w = small((5, 7), left), small((7, n), right, 1)
    rows = kept = x.copy()
    rows.flags.writeable = writeable
    rows @= cachegemm.pack(w)
    assert_same_bits(rows, gemm(x, w))
    assert_same_bits(kept, x)


X = small((4, 4), "float64", 1)
USES = {
    "reflected sum": lambda w: w + X,
    "on the left": lambda w: w @ X,
    "ufunc": lambda w: np.maximum(X, w),
    "reduction": lambda w: np.add.reduce(w, axis=1),
    "sum": lambda w: np.sum(w, axis=0),
    "shape": lambda w: np.array([*np.shape(w), np.ndim(w), np.size(w)]),
    "concatenate": lambda w: np.concatenate([X, w]),
    "einsum": lambda w: np.einsum("ij,kj", X, w),
    "norm": lambda w: np.linalg.norm(w),
    "both": lambda w: np.matmul(w, w),
    "dot on the left": lambda w: np.dot(w, X),
    "dot with a scalar": lambda w: np.dot(np.array(2.0), w),
    "list": lambda w: np.matmul(X.tolist(), w),
    "objects": lambda w: np.matmul(X.astype(object), w),
    "masked": lambda w: np.matmul(np.ma.array(X), w),
    "axes": lambda w: np.matmul(X, w, axes=[(1, 0), (0, 1), (0, 1)]),
    "dtype": lambda w: np.matmul(X, w, dtype="complex128"),
    "wider out": lambda w: np.matmul(X, w, out=np.empty((2, 4, 4), complex)),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_everything_else_sees_the_plain_matrix(use, dtype):
    w = small((4, 4), dtype)
    result, expected = USES[use](cachegemm.pack(w)), USES[use](w)
    assert type(result) is type(expected)
    np.testing.assert_array_equal(result, expected, strict=True)


def test_it_is_never_written():
    packed = cachegemm.pack(X)
    for write in (
        lambda: np.add(X, X, out=packed),
        lambda: np.add.at(packed, 0, 1),
        lambda: np.copyto(packed, X),
    ):
        with pytest.raises(TypeError, match="Packed"):
            write()


def test_numpys_errors_stay():
    packed = cachegemm.pack(X)
    with pytest.raises(ValueError, match="not aligned"):
        np.dot(X[:, :3], packed)
    with pytest.raises(ValueError, match="output array is not acceptable"):
        np.dot(X, packed, np.empty((4, 4), order="F"))
    with pytest.raises(TypeError, match="masked"):
        np.ma.array(X) @ packed


@pytest.mark.parametrize("n", [1, 6])
def test_a_sparse_matrix_multiplies_it(n):
    sparse = pytest.importorskip("scipy.sparse")
    a, b = operands(5, n, 7)
    for kind in (sparse.csr_matrix, sparse.coo_array):
        assert_equal(kind(a) @ cachegemm.pack(b), exact(a, b))


def test_another_librarys_override_gets_the_plain_matrix():
    da = pytest.importorskip("dask.array")
    for function in (np.dot, np.matmul, lambda x, y: np.concatenate([x, y])):
        lazy = function(da.from_array(X, 2), cachegemm.pack(X))
        assert_equal(lazy.compute(scheduler="synchronous"), function(X, X))
