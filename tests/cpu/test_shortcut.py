"""The front in C gives what the Python function behind it gives, and passes for that function."""

import copy
import inspect
import itertools
import pickle
import sys
import weakref

import ml_dtypes
import numpy as np
import pytest
from support.data import assert_same_bits, normal
from support.formula import reproducible

import cachegemm
from cachegemm import gemm, matmul


def without_python(function, *arguments, **keywords):
    """Return the result of a call that must not enter any Python function."""
    entered = []
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code.co_name))
    try:
        result = function(*arguments, **keywords)
    finally:
        sys.setprofile(None)
    assert not entered
    return result


def check(function, a, b, out=None, **keywords):
    outs = [None if out is None else out.copy(order="K") for _ in range(3)]
    expected = function.__wrapped__(a, b, outs[0], **keywords)
    function(a, b, outs[1], **keywords)  # the first call has Python describe the machine
    result = without_python(function, a, b, outs[2], **keywords)
    assert (type(result), result.dtype.char) == (type(expected), expected.dtype.char)
    assert out is None or result is outs[2]
    assert_same_bits(result, expected, keywords)


SHAPES = [(5,), (5, 5), (1, 5, 5), (3, 5, 5), (2, 1, 5, 5), (2, 3, 5, 5)]


@pytest.mark.parametrize("function", [gemm, matmul])
def test_vectors_matrices_and_broadcast_stacks(function):
    for left, right in itertools.product(SHAPES, repeat=2):
        a, b = normal(left, seed=1), normal(right, seed=2)
        check(function, a, b)
        for order in "CF" if a.ndim + b.ndim > 2 else "":
            check(function, a, b, np.empty(np.matmul(a, b).shape, a.dtype, order))


def test_a_bias_of_every_shape_that_broadcasts():
    for left, right in itertools.product([(5,), (4, 5), (3, 4, 5)], [(5,), (5, 6), (3, 5, 6)]):
        a, b = normal(left, seed=1), normal(right, seed=2)
        shape = np.matmul(a, b).shape
        for dropped in range(len(shape) + 1):
            for own in itertools.product(*[(1, size) for size in shape[dropped:]]):
                check(gemm, a, b, bias=np.asarray(normal(own, seed=3)), activation="relu")


@pytest.mark.parametrize(
    "keywords",
    [
        {"alpha": -2.5, "beta": 3},
        {"trans_a": True, "trans_b": "C"},
        {"trans_a": "N", "trans_b": "T"},
        {"dtype": "float64"},
        {"dtype": np.float64},
        {"dtype": np.dtype("d")},
        {"bias": np.arange(6), "activation": "gelu"},
        *({"activation": name} for name in ("gelu_tanh", "silu", "sigmoid", "tanh")),
        {"alpha": np.float32(0.1), "beta": np.float64(0.1)},
        {"alpha": np.int64(-3), "beta": np.int32(2)},
        {"alpha": np.arange(12.0)[::-2], "bias": np.arange(6), "activation": "relu"},
        {"alpha": np.arange(6.0)[None], "beta": 2},
        {"alpha": np.arange(6.0)[:, None], "mode": "reproducible"},
        {"mode": "reproducible", "backend": "cpu", "threads": 3},
        dict.fromkeys(["dtype", "bias", "activation", "mode", "backend", "device", "threads"]),
        {"".join(["al", "pha"]): 2},  # a name that is not interned
    ],
    ids=lambda keywords: "-".join(keywords),
)
def test_keywords(keywords):
    a, b, out = (normal((2, 6, 6), seed=seed) for seed in (1, 2, 3))
    check(gemm, a, b, out.astype("d"), **keywords)


def test_an_alpha_that_is_part_of_out_is_read_first():
    a, b, out = (normal((70, 70), seed=seed) for seed in (1, 2, 3))
    expected = gemm(a, b, alpha=out[0].copy())
    assert_same_bits(gemm(a, b, out, alpha=out[0]), expected, "alpha")


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_a_packed_operand(dtype):
    packed = cachegemm.pack((normal((9, 40), seed=1) * 9).astype(dtype))
    for shape in [(9,), (3, 9), (2, 3, 9)]:
        check(gemm, normal(shape, seed=2), packed, bias=normal((40,), seed=3))
        check(matmul, normal(shape, seed=2), packed)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_product_that_needs_no_plan_keeps_the_formula(dtype):
    for m, n, k in itertools.product(range(1, 21), (11, 16, 33), (1, 9)):
        a, b = normal((m, k), dtype, seed=1), normal((k, n), dtype, seed=2)
        result = gemm(a, b, alpha=0.3, mode="reproducible")
        assert_same_bits(result, reproducible(a, b, alpha=0.3, dtype=dtype), (m, n, k))


def test_every_pair_of_types_gives_numpys_or_gemms_own():
    for left, right in itertools.product([*"?bBhHiIlLqQefdFD", ml_dtypes.bfloat16], repeat=2):
        a, b = np.full((2, 3), 2, left), np.full((3, 2), 3, right)
        if {a.dtype.kind, b.dtype.kind} != {"i", "u"} or (a @ b).dtype != "float64":
            check(gemm, a, b)  # uint64 with a signed type is left to Python
        if "V" not in (a.dtype.kind, b.dtype.kind):
            check(matmul, a, b)
            assert matmul(a, b).dtype.char == np.matmul(a, b).dtype.char


def test_no_call_gets_the_type_of_an_earlier_one_that_equals_it():
    labelled = np.dtype("l", metadata={"unit": "cents"})
    for function in gemm, gemm.__wrapped__:
        for dtype in labelled, *map(np.dtype, "qlq"):
            a = np.ones((2, 2), dtype)
            for result in function(a, a), function(a.astype("b"), a.astype("b"), dtype=dtype):
                assert (result.dtype.char, result.dtype.metadata) == (dtype.char, None)


def test_disjoint_blocks_of_one_array():
    x = normal((9, 9), seed=1)
    expected = gemm(x[3:, :3].copy(), x[:3, 3:].copy(), x[3:, 3:].copy(), alpha=-1, beta=1)
    without_python(gemm, x[3:, :3], x[:3, 3:], x[3:, 3:], alpha=-1, beta=1)
    assert_same_bits(x[3:, 3:], expected)


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32", "int64"])
def test_bytes_with_a_bias(dtype):
    a = np.full((3, 3), -128, "int8")
    check(gemm, a, a, bias=np.arange(3, dtype=dtype))


@pytest.mark.parametrize(
    ("function", "count", "keywords", "message"),
    [
        (gemm, 1, {}, "missing 1 required"),
        (gemm, 4, {}, "from 2 to 3 positional"),
        (gemm, 2, {"a": np.ones(2)}, "multiple values"),
        (gemm, 2, {"gamma": 1}, "unexpected keyword"),
        (matmul, 1, {"b": np.ones(2)}, "missing 1 required"),
        (matmul, 2, {"alpha": 2}, "unexpected keyword"),
    ],
)
def test_a_call_that_does_not_fit_gets_pythons_error(function, count, keywords, message):
    gemm([1], [1])
    with pytest.raises(TypeError, match=message):
        function(*np.ones((count, 2, 2)), **keywords)


@pytest.mark.parametrize("function", [gemm, matmul])
def test_it_passes_for_a_function(function):
    assert pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is function
    assert weakref.ref(function)() is function
    assert inspect.isroutine(function)
    assert f"def {function.__name__}(" in inspect.getsource(function)
    assert function.__defaults__ == (None,)
    method = type("Matrix", (np.ndarray,), {"times": function})
    assert np.full(3, 2).view(method).times(np.full(3, 4)) == 24
