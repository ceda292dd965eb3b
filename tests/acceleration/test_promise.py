"""Under `accelerate(mode="reproducible")`, a product that is reached has the mode's bits."""

import contextlib
import multiprocessing
import sys

import numpy as np
import pytest
from support.children import in_child
from support.data import assert_same_bits, mixed
from support.system import START_METHODS, address_space

import cachegemm

A, B = mixed((6, 900), "float32", 1), mixed((900, 6), "float32", 2)
BITS = cachegemm.gemm(A, B, mode="reproducible")


def test_it_is_the_default_of_our_own_calls_while_it_is_in_force():
    packed = cachegemm.pack(B)
    calls = [
        lambda: cachegemm.gemm(A, B),
        lambda: cachegemm.matmul(A, B),
        lambda: cachegemm.einsum("ij,jk", A, B),
        lambda: A @ packed,
        lambda: np.dot(A, packed),
    ]
    before = [call().tobytes() for call in calls]
    assert BITS.tobytes() not in before
    with cachegemm.accelerate(mode="reproducible"):
        assert {call().tobytes() for call in calls} == {BITS.tobytes()}
    with cachegemm.accelerate(mode="fast"):
        assert cachegemm.plan(A, B).mode == "standard"
    assert [call().tobytes() for call in calls] == before


def test_awkward_calls_are_not_left_to_numpy(tmp_path):
    mapped = np.memmap(tmp_path / "row", A.dtype, "w+", shape=900)
    mapped[:] = A[0]
    interleaved = np.lib.stride_tricks.as_strided(np.zeros(100, "float32"), (6, 6), (24, 28))
    with cachegemm.accelerate(mode="reproducible"):
        assert_same_bits(np.vdot(mapped, B[:, 0]), BITS[0, 0])
        assert_same_bits(np.matmul(A, B, interleaved), BITS)
        out = np.empty_like(BITS).view(np.recarray)
        assert np.einsum("ij,jk", A, B, out=out) is out
        assert_same_bits(np.asarray(out), BITS)
        assert_same_bits(np.einsum("ij->i", A), cachegemm.gemm(A, np.ones(900, "float32")))


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
@in_child
def test_the_bits_stay_when_memory_is_short():
    a, out = mixed((1200, 1200), "float32"), np.zeros((3, 1200, 1200), "float32")
    numpys = a @ a  # OpenBLAS takes its memory now, or it would end the process
    with cachegemm.accelerate(mode="reproducible"):
        with address_space(spare=0):
            hoard = []
            with contextlib.suppress(MemoryError):  # what the allocator still has in hand
                while True:
                    hoard.append(np.empty(1 << 16, "uint8"))
            del hoard[::2]
            with pytest.raises(MemoryError):
                cachegemm.gemm(a, a, out[0])
            np.matmul(a, a, out[1])
            np.dot(a, a, out[2])
        assert_same_bits(out[1:], np.stack([cachegemm.gemm(a, a)] * 2))
        assert out[1].tobytes() != numpys.tobytes()


def has_the_bits(_=None):
    return (A @ B).tobytes() == BITS.tobytes()


def ask_a_child(method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.apply(has_the_bits)


@pytest.mark.slow
@pytest.mark.parametrize("method", START_METHODS)
@in_child
def test_new_processes_keep_it_while_it_is_in_force(method):
    assert not ask_a_child(method)  # which also starts the fork server
    with cachegemm.accelerate(mode="reproducible"):
        assert ask_a_child(method)
    assert not ask_a_child(method)
