"""A stand-in that is promised bits gives them or raises, and never lets another library compute."""

import dask.array
import numpy as np
import pandas as pd
import pytest
from support.data import assert_same_bits, mixed

import cachegemm
from cachegemm._backends import cpu

A, B = mixed((6, 900), "float32", 1), mixed((900, 5), "float32", 2)
BITS = cachegemm.gemm(A, B, mode="reproducible")


@pytest.fixture
def by_default(monkeypatch):
    monkeypatch.setenv("CACHEGEMM_MODE", "reproducible")
    cpu.reload()
    yield
    monkeypatch.undo()
    cpu.reload()


def test_the_data_tells_the_modes_bits_from_numpys():
    assert (A @ B).tobytes() != BITS.tobytes()


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "call",
    [
        lambda f: f(list(A), B),
        lambda f: f(A, B, order="F"),
        lambda f: f(A.view(np.recarray), B),
        lambda f: f(np.matrix(A), B),
        lambda f: f(A.astype("float64"), B, dtype="float32"),
        lambda f: f(A.T, B, axes=[(1, 0), (0, 1), (0, 1)]),
        lambda f: f(A, B, out=np.empty((6, 5))),
        lambda f: f(A, B, out=(np.empty((6, 5), "float32"),)),
        lambda f: f(list(A), cachegemm.pack(B)),
    ],
)
@pytest.mark.usefixtures("by_default")
def test_matmul_gives_the_bits_in_numpys_form(call):
    result, numpys = call(cachegemm.matmul), call(np.matmul)
    assert (type(result), result.dtype, result.strides) == (
        type(numpys),
        numpys.dtype,
        numpys.strides,
    )
    assert_same_bits(np.asarray(result, "float32"), BITS)


@pytest.mark.usefixtures("by_default")
def test_matmul_keeps_numpys_types_errors_and_empty_results():
    for left in "?bBhiIlLqefdFD":
        for right in "?bHlQefD":
            a, b = np.ones((2, 3), left), np.ones((3, 2), right)
            result = cachegemm.matmul(a, b, order="C")
            assert (result.dtype, result.tolist()) == ((a @ b).dtype, (a @ b).tolist())
    assert cachegemm.matmul([[], []], np.ones((0, 2))).tolist() == [[0, 0], [0, 0]]
    with pytest.raises(ValueError, match="mismatch in its core dimension"):
        cachegemm.matmul([[1.0, 2]], [[1.0, 2]])
    x = mixed((40, 40), "float64")
    expected = cachegemm.gemm(x, x)
    assert_same_bits(cachegemm.matmul(x, x, out=x, order="K"), expected)


@pytest.mark.usefixtures("by_default")
def test_numpys_functions_give_the_bits_with_a_packed():
    packed = cachegemm.pack(B)
    for result in np.matmul(list(A), packed), np.dot(list(A), packed), A @ packed:
        assert_same_bits(result, BITS)


STAND_INS = [
    cachegemm.matmul,
    cachegemm.dot,
    lambda a, b, **options: cachegemm.tensordot(a, b, 1, **options),
    lambda a, b, **options: cachegemm.einsum("ij,jk", a, b, **options),
]


@pytest.mark.parametrize("function", STAND_INS)
@pytest.mark.usefixtures("by_default")
def test_what_the_kernels_cannot_compute_is_refused(function):
    with pytest.raises(TypeError, match=r'dask would .* ignore mode "reproducible"'):
        function(dask.array.from_array(A), B)
    if np.longdouble().itemsize > 8:
        with pytest.raises(TypeError, match='mode "reproducible" cannot serve'):
            function(A.astype(np.longdouble), B)
    assert function(np.array([[10**30]]), np.array([[3]])) == 3 * 10**30  # objects are Python's


@pytest.mark.usefixtures("by_default")
def test_a_frame_gets_the_bits_unless_pandas_would_multiply():
    assert_same_bits(cachegemm.dot(pd.DataFrame(A), B), BITS)
    with pytest.raises(TypeError, match="pandas would compute"):
        cachegemm.matmul(pd.DataFrame(A), B)


@pytest.mark.parametrize("function", STAND_INS[1:])
@pytest.mark.parametrize("option", [{"mode": "reproducible"}, {"threads": 1}], ids=str)
def test_an_option_that_another_library_would_ignore_is_refused(function, option):
    with pytest.raises(TypeError, match=f"ignore {next(iter(option))}"):
        function(A, dask.array.from_array(B), **option)


def test_a_fault_keeps_numpys_words_and_a_view_stays_one():
    with pytest.raises(ValueError, match="could not be broadcast"):
        cachegemm.einsum("ij,jk", A, A, mode="reproducible")
    with pytest.raises(ValueError, match="not aligned"):
        cachegemm.dot(A, A, mode="reproducible")
    assert np.shares_memory(cachegemm.einsum("ij->ji", A, mode="reproducible"), A)
    assert cachegemm.dot(3, 4, mode="reproducible") == 12
    with pytest.raises(ValueError, match="mode must be"):
        cachegemm.dot(3, 4, mode="exact")
