"""The caller's flush-to-zero or rounding mode changes no result, and is left as it was."""

import pickle

import numpy as np
import pytest
from support.data import assert_same_bits, mixed, normal
from support.float_modes import FLOAT_MODES, float_mode

import cachegemm
from cachegemm import matmul, pack, pad

A, B = mixed((9, 300), "float32", 1), mixed((300, 11), "float32", 2)
TINY, WIDE = mixed((300, 11), "float32", 3, tiny=True), normal((300, 11), "float64")
A64, ALPHAS, LARGE = A.astype("float64"), WIDE[0] * 1e-40, normal((150, 150))
SMALL_ALPHA, MIXED_LIST = np.float32(1e-40), [[*TINY[0], 0.5]]

# Each meets a denormal and a rounding, or one of them where it has no other.
CALLS = {
    "plain": lambda gemm, _: gemm(A, B),
    "denormal operand": lambda gemm, _: gemm(A, TINY),
    "threads": lambda gemm, _: gemm(LARGE, LARGE, alpha=SMALL_ALPHA, threads=3),
    "widened operand": lambda gemm, _: gemm(A64, TINY),
    "narrow result": lambda gemm, _: gemm(A, B, dtype="float16"),
    "list": lambda gemm, _: gemm(MIXED_LIST, MIXED_LIST, trans_a=True),
    "vector alpha": lambda gemm, _: gemm(A, B, alpha=ALPHAS),
    "beta and bias": lambda gemm, _: gemm(A, TINY, TINY[:9].copy(), beta=0.1, bias=ALPHAS),
    "widening pack": lambda gemm, where: gemm(A64, pack(TINY, dtype="float64", **where)),
    "narrowing pack": lambda _, where: np.asarray(pack(WIDE, dtype="float32", **where)),
    "widening unpack": lambda _, where: np.asarray(pack(TINY, **where), "float64"),
    "narrowing unpack": lambda _, where: np.asarray(pack(WIDE, **where), "float32"),
    "pickle": lambda _, where: np.asarray(pickle.loads(pickle.dumps(pack(TINY, **where)))),
    "operator": lambda _, where: A @ pack(TINY, **where),
    "numpy.dot": lambda _, where: np.dot(A, pack(TINY, **where)),
    "matmul": lambda *_: matmul(A, TINY),
    "pad": lambda *_: pad(MIXED_LIST),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_gives_the_default_modes_bits(gemm, where, name):
    expected = CALLS[name](gemm, where)
    for mode in FLOAT_MODES:
        with float_mode(mode):
            result = CALLS[name](gemm, where)
        assert_same_bits(result, expected, mode)


@pytest.mark.parametrize("mode", FLOAT_MODES)
def test_a_factor_first_seen_in_another_mode_is_not_remembered_wrongly(gemm, where, mode):
    for function in (gemm, lambda *x, **y: cachegemm.plan(*x, **y, **where)):
        alpha = 1e-40 * (1 + np.random.default_rng().random())  # one that no other call has used
        with float_mode(mode):
            function(A, B, alpha=alpha)
        assert_same_bits(gemm(A, B, alpha=alpha), gemm(A, B, alpha=np.float32(alpha)), alpha)


@pytest.mark.parametrize("mode", FLOAT_MODES)
def test_the_mode_is_restored_after_an_error(gemm, mode):
    for call in (lambda: gemm(A, A), lambda: pack(A[0])):
        with float_mode(mode), pytest.raises(ValueError, match="shape"):
            call()


def test_to_device_keeps_denormals(require):
    require(cachegemm.devices(), "an OpenCL platform")
    with float_mode("flush"):
        uploaded = cachegemm.to_device(MIXED_LIST)
    assert_same_bits(uploaded.get(), np.array(MIXED_LIST))
