"""`matmul` stands in for numpy.matmul: numpy's own tests, and where each call runs."""

import itertools

import numpy as np
import pytest
from numpy._core.tests import test_multiarray
from support.data import ALL_TYPES, assert_equal, full_range, small

import cachegemm
from cachegemm._backends import cpu

BUILT_IN = [dtype for dtype in ALL_TYPES if dtype.name != "bfloat16"]
# Of numpy's tests, these make only calls that are errors, are empty, or go back to numpy.
WITHOUT_KERNELS = ("exception", "object", "test_matmul_empty", "test_empty_out")


class TestNumpysOwn(test_multiarray.TestMatmul):
    matmul = staticmethod(cachegemm.matmul)

    @pytest.fixture(autouse=True)
    def _on_our_kernels(self, request, monkeypatch):
        monkeypatch.setattr(np, "matmul", cachegemm.matmul)
        before = cpu.products()
        yield
        arguments = getattr(request.node, "callspec", None) and request.node.callspec.params
        empty = arguments and any(x.size == 0 for x in arguments.get("args", ()))
        if not empty and not any(word in request.node.name for word in WITHOUT_KERNELS):
            assert cpu.products() > before


def on_our_kernels(*args, **kwargs):
    before = cpu.products()
    result = cachegemm.matmul(*args, **kwargs)
    assert cpu.products() > before
    return result


@pytest.mark.parametrize("left", BUILT_IN, ids=str)
def test_every_pair_of_types_has_numpys_result(left):
    for right, size in itertools.product(BUILT_IN, [3, 40]):
        a, b = small((size, size), left, 1), small((size, size), right, 2)
        if np.result_type(a, b).kind in "iu" and bool not in (left, right):
            a, b = full_range(a.shape, left, 1), full_range(b.shape, right, 2)
        result, expected = on_our_kernels(a, b), np.matmul(a, b)
        assert result.dtype == expected.dtype
        assert_equal(result, expected, right)


def test_narrow_integers_wrap_as_in_numpy():
    a, b = np.array([[30]], "int8"), np.array([[5]], "int8")
    assert on_our_kernels(a, b).item() == -106
    assert cachegemm.gemm(a, b).item() == 150


def test_uint64_with_a_signed_type_is_multiplied_as_floats():
    a, b = np.array([2**63], "uint64"), np.array([4], "int64")
    assert on_our_kernels(a, b) == np.matmul(a, b) == 2.0**65


def test_out_may_be_an_input():
    a = small((50, 50))
    expected = a @ a
    assert on_our_kernels(a, a, out=a) is a
    assert_equal(a, expected)


def test_a_packed_operand_follows_numpys_rules():
    a, b = full_range((5, 6), "int8", 1), full_range((6, 7), "int8", 2)
    assert on_our_kernels(a, cachegemm.pack(b)).tobytes() == (a @ b).tobytes()
    with pytest.raises(ValueError, match="mismatch in its core dimension"):
        cachegemm.matmul(b, cachegemm.pack(b))


class Overriding(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return ufunc.__name__


X = small((3, 3), "float64")


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((X.astype(object), X.astype(object)), {}),
        ((X.astype(np.longdouble), X.astype(np.longdouble)), {}),
        ((X, X), {"axes": [(1, 0), (0, 1), (0, 1)]}),
        ((X, X), {"dtype": "float32"}),
        ((X, X), {"out": np.zeros((2, 3, 3))}),
        ((X, X), {"out": np.zeros((3, 3), complex)}),
        ((X, X), {"out": (np.zeros((3, 3)),)}),
        ((X.view(Overriding), X), {}),
        ((np.ma.array(X), X), {}),
        ((X.tolist(), X.tolist()), {}),
    ],
)
def test_the_rest_goes_to_numpy(args, kwargs):
    result, expected = cachegemm.matmul(*args, **kwargs), np.matmul(*args, **kwargs)
    assert type(result) is type(expected)
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize(
    "args",
    [
        (X, X[:2]),
        (X, 2.0),
        (X, np.array(2.0)),
        (X, X, np.zeros((3, 2))),
        (X, X, np.zeros((3, 3), int)),
        (X, X, np.broadcast_to(0.0, (3, 3))),
        (X, X.astype(str)),
        (np.ones((2, 3, 3)), np.ones((4, 3, 3))),
    ],
)
def test_errors_are_numpys(args):
    with pytest.raises((TypeError, ValueError)) as numpys:
        np.matmul(*args)
    with pytest.raises(numpys.type) as ours:
        cachegemm.matmul(*args)
    assert str(ours.value) == str(numpys.value)
