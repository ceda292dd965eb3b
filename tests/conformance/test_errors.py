"""Bad input gets an error that names its cause, before `out` is touched."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import cachegemm


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def typed(dtype, out=None):
    return {
        "a": ones(3, 4, dtype=dtype),
        "b": ones(4, 5, dtype=dtype),
        "out": ones(3, 5, dtype=out or dtype),
    }


def read_only(x):
    x.flags.writeable = False
    return x


# The arguments that differ from a good 3x4 by 4x5 product, the error, and what it must say.
FAULTS = [
    ({"b": ones(6, 5)}, ValueError, r"a .*\(3, 4\).* b .*\(6, 5\)"),
    ({"a": ones(3)}, ValueError, r"\(3,\).*\(4, 5\)"),
    ({"trans_a": True}, ValueError, r"\(3, 4\).*\(4, 5\)"),
    ({"a": ones(2, 3, 4), "b": ones(3, 4, 5)}, ValueError, r"\(2, 3, 4\).*\(3, 4, 5\)"),
    ({"a": 2.0}, ValueError, "^a .*scalar"),
    ({"b": np.float32(2)}, ValueError, "^b .*scalar"),
    ({"a": [[1, 2], [3]]}, ValueError, "^a "),
    ({"a": None}, TypeError, "^a .*object"),
    ({"a": "text"}, TypeError, "^a .*U4"),
    ({"b": ones(4, 5, dtype=object)}, TypeError, "^b .*object.*astype"),
    ({"b": ones(4, 5, dtype="S3")}, TypeError, "^b .*S3"),
    ({"b": ones(4, 5, dtype="timedelta64[s]")}, TypeError, "^b .*timedelta"),
    ({"b": np.zeros((4, 5), "f4,f4")}, TypeError, "^b "),
    ({"a": np.ma.ones((3, 4), "float32")}, TypeError, "^a .*masked"),
    ({"out": np.ma.ones((3, 5), "float32")}, TypeError, "^out .*masked"),
    ({"bias": np.ma.ones(5, "float32")}, TypeError, "^bias .*masked"),
    ({"alpha": np.ma.ones(5, "float32")}, TypeError, "^alpha .*masked"),
    ({"a": list(np.ma.ones((3, 4), "float32"))}, TypeError, "^a .*holds a masked"),
    ({"a": ([ones(4), ones(4), np.ma.ones(4)],)}, TypeError, "^a .*holds a masked"),
    ({"bias": [1, 2, np.ma.masked, 4, 5]}, TypeError, "^bias .*holds a masked"),
    ({"out": ones(5, 3)}, ValueError, r"^out .*\(5, 3\).*\(3, 5\)"),
    ({"out": ones(1, 3, 5)}, ValueError, r"^out .*\(1, 3, 5\).*\(3, 5\)"),
    ({"out": ones(15)}, ValueError, r"^out .*\(15,\)"),
    ({"out": read_only(ones(3, 5))}, ValueError, "^out .*read-only"),
    ({"out": as_strided(ones(5), (3, 5), (0, 4))}, ValueError, "^out overlaps itself"),
    ({"out": as_strided(ones(15), (3, 5), (16, 4))}, ValueError, "^out overlaps itself"),
    ({"out": as_strided(ones(15), (3, 5), (20, 2))}, ValueError, "^out overlaps itself"),
    ({"out": [[1.0] * 5] * 3}, TypeError, "^out .*list"),
    ({"out": ones(3, 5, dtype="int32")}, TypeError, "^out .*int32.*float32"),
    ({"out": ones(3, 5, dtype=object)}, TypeError, "^out .*object"),
    (typed("complex64", "float64"), TypeError, "^out .*float64.*complex64"),
    (typed("int32", "int16"), TypeError, "^out .*int16.*int32"),
    (typed("int8", "bool"), TypeError, "^out .*bool.*int8"),
    ({"dtype": "float64"}, TypeError, "dtype .*float64.* out .*float32"),
    ({"dtype": "no such type"}, TypeError, "^dtype"),
    ({"dtype": str, "out": None}, TypeError, "^dtype"),
    ({"dtype": "int64", "out": None}, TypeError, "^dtype .*int64.*float32"),
    ({"beta": 1, "out": None}, ValueError, "^beta .*out"),
    ({"beta": 1e-60, "out": None}, ValueError, "^beta .*out"),
    ({"beta": ones(5)}, ValueError, r"^beta .*\(5,\)"),
    ({"beta": "1"}, TypeError, "^beta "),
    ({"beta": None}, TypeError, "^beta "),
    ({"alpha": ones(3)}, ValueError, r"^alpha .*\(3,\).*\(3, 5\)"),
    ({"alpha": ones(2, 3, 5)}, ValueError, r"^alpha .*\(2, 3, 5\).*\(3, 5\)"),
    ({"alpha": [[1], [2, 3]]}, ValueError, "^alpha "),
    ({"alpha": "2"}, TypeError, "^alpha "),
    ({"alpha": 1j}, TypeError, "^alpha .*complex.*float32"),
    ({"alpha": 1e300}, TypeError, "^alpha .*float32"),
    ({"alpha": 10**400}, TypeError, "^alpha .*float32"),
    ({**typed("int32"), "alpha": 0.5}, TypeError, "^alpha .*whole.*float dtype"),
    ({**typed("int32"), "alpha": np.nan}, TypeError, "^alpha .*whole"),
    ({**typed("int32"), "beta": np.inf}, TypeError, "^beta .*whole"),
    ({**typed("int32"), "bias": ones(5) / 2}, TypeError, "^bias .*whole"),
    ({**typed("bool"), "alpha": 2}, TypeError, "^alpha .*0 or 1"),
    ({**typed("bool"), "beta": -1}, TypeError, "^beta .*0 or 1"),
    ({**typed("bool"), "bias": 1}, TypeError, "^bias .*bool"),
    ({"bias": ones(5, dtype=bool)}, TypeError, "^bias .*bool"),
    ({"bias": ones(5, dtype="complex64")}, TypeError, "^bias .*complex64.*float32"),
    ({"bias": ones(3)}, ValueError, r"^bias .*\(3,\).*\(3, 5\)"),
    ({"bias": ones(2, 3, 5)}, ValueError, r"^bias .*\(2, 3, 5\)"),
    ({"activation": "elu"}, ValueError, "^activation .*relu.*gelu.*not 'elu'"),
    ({"activation": np.tanh}, ValueError, "^activation "),
    ({**typed("int32"), "activation": "relu"}, TypeError, "^activation .*int32"),
    ({**typed("complex64"), "activation": "relu"}, TypeError, "^activation .*complex64"),
    ({"trans_a": "X"}, ValueError, "^trans_a .*'X'"),
    ({"trans_b": 2}, ValueError, "^trans_b "),
    ({"trans_b": None}, ValueError, "^trans_b "),
    ({"trans_b": 0.0}, ValueError, "^trans_b "),
    ({"mode": "exact"}, ValueError, "^mode .*standard.*reproducible.*fast.*exact"),
    ({"mode": 1}, ValueError, "^mode "),
    ({"mode": "reproducible", "activation": "gelu"}, ValueError, "gelu.*reproducible"),
    ({"backend": "metal"}, ValueError, "^backend .*cpu.*opencl.*cuda.*auto.*metal"),
    ({"backend": "cpu", "device": 0}, ValueError, "^device.*cpu"),
    ({"threads": 0}, ValueError, "^threads "),
    ({"threads": -1}, ValueError, "^threads "),
    ({"threads": 2**70}, ValueError, "^threads "),
    ({"threads": 1.0}, TypeError, "^threads "),
    ({"threads": True}, TypeError, "^threads "),
    ({"threads": "2"}, TypeError, "^threads "),
    ({"transpose": True}, TypeError, r"^(gemm|plan)\(\).*transpose"),
]


@pytest.mark.parametrize("function", [cachegemm.gemm, cachegemm.plan], ids=["gemm", "plan"])
@pytest.mark.parametrize(("fault", "error", "message"), FAULTS, ids=[row[2] for row in FAULTS])
def test_a_fault_is_named_and_out_is_untouched(where, function, fault, error, message):
    arguments = {**typed("float32"), **where, **fault}
    before = np.array(arguments["out"])
    with pytest.raises(error, match=message):
        function(**arguments)
    np.testing.assert_array_equal(arguments["out"], before)


def test_sparse_matrices_are_refused_by_name(gemm):
    sparse = pytest.importorskip("scipy.sparse")
    for kind in (sparse.csr_matrix, sparse.coo_array):
        with pytest.raises(TypeError, match=r"^b is a sparse matrix"):
            gemm(ones(3, 4), kind(ones(4, 5)))


@pytest.mark.skipif(np.longdouble().itemsize == 8, reason="long double is double here")
def test_long_double_is_refused_and_never_narrowed(gemm):
    with pytest.raises(TypeError, match=r"^a .*no kernel.*astype"):
        gemm(ones(3, 4, dtype=np.longdouble), ones(4, 5))


@pytest.mark.parametrize(
    ("left", "right"),
    [((2**40, 1), (1, 2**40)), ((2**32, 1), (1, 2**32)), ((2**31, 1, 2, 2), (2**31, 2, 2))],
    ids=str,
)
def test_an_impossible_result_is_refused_at_once(gemm, left, right):
    a, b = np.broadcast_to(np.float32(1), left), np.broadcast_to(np.float32(1), right)
    with pytest.raises(ValueError, match=r"result .*shape.*too large"):
        gemm(a, b)


def test_a_result_beyond_the_address_space_is_a_memory_error(gemm):
    a = np.broadcast_to(np.float32(1), (2**29, 1))
    with pytest.raises(MemoryError):
        gemm(a, a.T)


def test_an_empty_result_of_huge_operands_is_returned_at_once(gemm):
    a = np.broadcast_to(np.float32(1), (2**30, 2**30))
    assert gemm(a, ones(2**30, 0)).shape == (2**30, 0)
    assert gemm(ones(2**40, 0, 3), ones(3, 5)).shape == (2**40, 0, 5)


def test_backend_unavailable_is_a_runtime_error():
    assert issubclass(cachegemm.BackendUnavailableError, RuntimeError)
