"""Shapes follow numpy.matmul: vectors, stacks, broadcasting and empty axes."""

import itertools

import numpy as np
import pytest
from support.data import assert_equal, each, exact, small
from support.layouts import laid_out

import cachegemm

PAIRS = [
    ((7,), (7,)),
    ((7,), (7, 5)),
    ((5, 7), (7,)),
    ((1, 1), (1, 1)),
    ((40, 1), (1, 50)),
    ((7,), (3, 7, 5)),
    ((3, 5, 7), (7,)),
    ((3, 5, 7), (3, 7, 4)),
    ((3, 5, 7), (7, 4)),
    ((5, 7), (3, 7, 4)),
    ((1, 5, 7), (3, 7, 4)),
    ((2, 1, 5, 7), (3, 7, 4)),
    ((2, 3, 1, 2, 5, 7), (3, 4, 1, 7, 4)),
    ((1000, 3, 3), (1000, 3, 3)),
    ((300, 4, 4), (300, 4, 4)),
    ((100, 9, 9), (100, 9, 9)),
    ((100, 16, 16), (100, 16, 16)),
    ((5, 70, 300), (5, 300, 65)),
    ((64, 64), (500, 64, 1)),
    ((500, 1, 64), (64, 64)),
    ((0,), (0,)),
    ((0, 3), (3, 4)),
    ((3, 4), (4, 0)),
    ((3, 0), (0, 4)),
    ((0, 3, 4), (4, 5)),
    ((0, 3, 4), (1, 4, 5)),
    ((2, 3, 0), (0,)),
]
pairs = pytest.mark.parametrize(("left", "right"), PAIRS, ids=str)


@pairs
@each(
    "dtype", ["float32", "float64", "complex64", "float16", "int8", "bool"], on_opencl=["float32"]
)
def test_the_result_has_numpys_shape(gemm, dtype, left, right):
    a, b = small(left, dtype, 1), small(right, dtype, 2)
    result = gemm(a, b)
    assert_equal(result, exact(a, b))
    assert result.flags.c_contiguous


@pairs
@pytest.mark.parametrize("layout", ["C", "F", "reversed"])
def test_out_is_updated_in_place(gemm, layout, left, right):
    a, b = small(left, seed=1), small(right, seed=2)
    product = exact(a, b)
    before = small(product.shape)
    out = laid_out(before, layout)
    assert gemm(laid_out(a, layout), laid_out(b, layout), out, alpha=2, beta=-1) is out
    assert_equal(out, 2 * product - before)


def test_two_vectors_give_a_scalar(gemm):
    result = gemm(np.ones(3, "float32"), np.ones(3, "float32"))
    assert type(result) is np.float32
    assert result == 3


def test_a_stack_may_have_as_many_axes_as_numpy_allows(gemm):
    a, b = small((2, *(1,) * 28, 2, 3, 4)), small((2, 4, 5))
    assert_equal(gemm(a, b), exact(a, b))


def test_a_result_from_fortran_operands_is_c_contiguous(gemm):
    a = np.asfortranarray(small((40, 40)))
    assert gemm(a, a).flags.c_contiguous


def _applied(x, flag):
    if flag in (False, "N", "n"):
        return x
    x = x.conj() if flag in ("C", "c") else x
    return x if x.ndim == 1 else x.swapaxes(-1, -2)


@pytest.mark.parametrize("flag", [False, True, "N", "T", "C", "n", "t", "c", np.True_])
@each("dtype", ["float32", "complex64"])
def test_every_spelling_of_a_transposition(gemm, dtype, flag):
    a, b = small((6, 6), dtype, 1), small((6, 6), dtype, 2)
    assert_equal(gemm(a, b, trans_a=flag), exact(_applied(a, flag), b))
    assert_equal(gemm(a, b, trans_b=flag), exact(a, _applied(b, flag)))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((300,), (300,)),
        ((300,), (300, 50)),
        ((50, 300), (300,)),
        ((3, 300), (300, 90)),
        ((70, 300), (300, 90)),
        ((50, 3, 4), (50, 4, 2)),
        ((4, 30, 40), (40, 20)),
    ],
    ids=str,
)
@each("dtype", ["complex64", "complex128"], on_opencl=["complex64"])
def test_transposition_takes_the_last_two_axes(gemm, dtype, left, right):
    a, b = small(left, dtype, 1), small(right, dtype, 2)
    for trans_a, trans_b in itertools.product("NTC", repeat=2):
        stored_a, stored_b = _applied(a, trans_a).copy(), _applied(b, trans_b).copy()
        result = gemm(stored_a, stored_b, trans_a=trans_a, trans_b=trans_b)
        assert_equal(result, exact(a, b), (trans_a, trans_b))


@pytest.mark.parametrize("n", [5, 90, 300])
def test_complex_gram_products(gemm, n):
    a = small((n + 7, n), "complex64")
    assert_equal(gemm(a, a, trans_a="C", alpha=1 + 2j), (1 + 2j) * exact(a.conj().T, a))
    assert_equal(gemm(a, a, trans_b="C"), exact(a, a.conj().T))
    assert_equal(gemm(a, a, trans_a="T"), exact(a.T, a))


@pytest.mark.slow_on_opencl
def test_whatever_asarray_takes_is_an_operand(gemm):
    class Wrapper:
        def __array__(self, dtype=None, copy=None):
            return np.eye(2)

    assert gemm([[1.0, 2.0]], ((3.0,), (4.0,))).tolist() == [[11]]
    assert gemm([1.0, 2.0], Wrapper()).tolist() == [1, 2]
    assert gemm(range(3), range(3)) == 5


def test_out_may_be_a_subclass(gemm):
    class Tagged(np.ndarray):
        pass

    a = small((5, 5)).view(Tagged)
    out = np.zeros((5, 5), "float32").view(Tagged)
    assert gemm(a, a, out) is out
    assert_equal(out, exact(a, a))


def test_plan_takes_gemms_arguments_and_computes_nothing(where):
    a, out = small((70, 70)), np.full((70, 70), 7, "float32")
    keywords = {"alpha": 2, "beta": 1, "trans_a": True, "bias": a[0], "activation": "relu"}
    plan = cachegemm.plan(a, a, out, mode="reproducible", threads=2, **keywords, **where)
    assert (plan.backend, plan.mode) == (where["backend"], "reproducible")
    assert plan.kernel in str(plan)
    assert (out == 7).all()
