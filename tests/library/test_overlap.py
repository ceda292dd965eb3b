"""The tests of overlap against a list of every byte, and an `out` that shares an input's memory."""

import ctypes
import itertools

import numpy as np
import pytest
from support.children import ROOT, run
from support.data import assert_equal, exact, small

from cachegemm._base import _overlap

from .calling import lib, matrix, options


class Strided(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("element", ctypes.c_ssize_t),
        ("axes", ctypes.c_int),
        ("sizes", ctypes.POINTER(ctypes.c_ssize_t)),
        ("strides", ctypes.POINTER(ctypes.c_ssize_t)),
    )


def strided(x):
    return Strided(x.ctypes.data, x.itemsize, x.ndim, x.ctypes.shape, x.ctypes.strides)


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    """core/overlap.c on its own, since the library does not export it."""
    folder = tmp_path_factory.mktemp("overlap")
    source, built = folder / "whole.c", folder / "overlap.so"
    wrapper = "bool overlaps_itself(cg_strided x) { return cg_overlaps_itself(x); }"
    source.write_text(f'#include "core/overlap.c"\n{wrapper}\n')
    run(["cc", "-O1", "-shared", "-fPIC", f"-I{ROOT}/csrc", source, "-o", built])
    loaded = ctypes.CDLL(built)
    loaded.cg_overlap.restype = loaded.overlaps_itself.restype = ctypes.c_bool
    return loaded


def bytes_of(x):
    starts = [x.ctypes.data + int(np.dot(index, x.strides)) for index in np.ndindex(x.shape)]
    return [start + byte for start in starts for byte in range(x.itemsize)]


@pytest.mark.posix("needs cc")
def test_any_strides_against_a_list_of_the_bytes(core):
    rng, seen = np.random.default_rng(0), set()

    def draw():
        axes = rng.integers(0, 4)
        shape, strides = rng.choice([0, *[1, 2, 3, 4] * 5], axes), rng.integers(-40, 41, axes)
        size = rng.choice([1, 2, 4, 8])
        return _overlap.stand_in(int(rng.integers(60)), shape.tolist(), strides.tolist(), size)

    for _ in range(2000):
        x, y = draw(), draw()
        own = bytes_of(x)
        shared, repeated = not set(own).isdisjoint(bytes_of(y)), len(set(own)) < len(own)
        assert core.cg_overlap(strided(x), strided(y)) == _overlap.share(x, y) == shared
        assert core.overlaps_itself(strided(x)) == _overlap.overlaps_itself(x) == repeated
        ends = (min(own) - x.ctypes.data, max(own) + 1 - x.ctypes.data) if own else (0, 0)
        assert _overlap.span(x.shape, x.strides, x.itemsize) == ends
        seen.add((shared, repeated))
    assert len(seen) == 4


@pytest.mark.posix("needs cc")
def test_blocks_of_a_large_array_are_proved_apart(core):
    x = _overlap.stand_in(0, (50, 100_000, 100_000), (8 * 10**10, 8 * 10**5, 8), 8)
    for left, right in [
        (x[:, 7:, :7], x[:, 7:, 7:]),
        (x[::2], x[::-2]),
        (x[:, ::2], x[:, 1::4]),
        (x[..., ::2].T, x[..., ::-2]),
    ]:
        assert not core.cg_overlap(strided(left), strided(right))
        assert not core.overlaps_itself(strided(left))
        assert not _overlap.overlaps_itself(left)


def windows(x, side):
    """Stacks of two square matrices within x, which overlap each other in many ways."""
    first, later, spaced = slice(side), slice(1, side + 1), slice(None, 2 * side, 2)
    yield x[:2, first, first]
    yield x[:2, later, first]
    yield x[1:, first, later].swapaxes(1, 2)
    yield x[:2, first, side : 2 * side]
    yield x[:0:-1, later, later][:, ::-1, ::-1]
    yield x[::2, spaced, spaced]


@pytest.mark.parametrize("side", [3, 70])
@pytest.mark.parametrize("role", ["a", "b", "bias", "alphas"])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_an_input_that_overlaps_out_is_read_as_it_was(role, side, dtype):
    start = small((3, 2 * side, 2 * side), dtype)
    x = start.copy()
    given = dict(zip(["a", "b", "bias", "alphas"], small((4, 2, side, side), dtype), strict=True))
    for out, whole in itertools.product(windows(x, side), repeat=2):
        repeated = [whole[:, :1], whole[:, :, 1:2]] if role in ("bias", "alphas") else []
        for given[role] in (whole, whole[1], *repeated):
            x[...] = start
            a, b, bias, alphas = given.values()
            expected = alphas * exact(a.conj(), b) + 2 * out + bias
            sides = {"alphas": matrix(alphas), "bias": matrix(bias)}
            settings = options(**sides, beta=(2, 0), stack=2, threads=4)
            status = lib.cachegemm_gemm(matrix(a, conjugate=True), matrix(b), matrix(out), settings)
            assert status == lib.CACHEGEMM_OK
            assert_equal(out, expected)


def test_out_may_have_any_strides_that_keep_its_elements_apart():
    a, b, memory = small((3, 4)), small((4, 2)), np.zeros(20, "float32")
    for strides, status in ((8, 12), lib.CACHEGEMM_OK), ((8, 16), lib.CACHEGEMM_OVERLAP):
        memory[:] = 0
        out = np.lib.stride_tricks.as_strided(memory, (3, 2), strides)
        assert lib.cachegemm_gemm(matrix(a), matrix(b), matrix(out), options()) == status
        assert_equal(out, exact(a, b) * (status == lib.CACHEGEMM_OK))
