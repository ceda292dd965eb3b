"""A complex operand and a real one, which take half of the multiplications."""

import itertools

import numpy as np
import pytest
from support.data import COMPLEXES, assert_equal, assert_same_bits, each, exact, normal, small
from support.paths import PRODUCTS, instruction_sets, product

from cachegemm import gemm, pack, plan
from cachegemm._backends import cpu


@pytest.fixture(params=instruction_sets(), autouse=True)
def isa(request):
    with cpu.overridden(request.param):
        yield request.param


def mixes(name, dtype, order="C", values=small):
    a, b = product(name, dtype, values, order)
    return [(a, b.real.copy("K")), (a.real.copy("K"), b)]


@each("dtype", COMPLEXES)
def test_every_path_in_either_order(dtype):
    for name, order in itertools.product(PRODUCTS, "CF"):
        for a, b in mixes(name, dtype, order):
            expected = exact(a, b)
            assert_equal(gemm(a, b), expected, (name, order))
            out = np.asarray(small(expected.shape, dtype), order=order)
            expected = 2 * expected - out
            assert_equal(gemm(a, b, out, alpha=2, beta=-1), expected, (name, order))


@each("dtype", COMPLEXES)
@pytest.mark.parametrize("name", ["row", "few rows", "blocked"])
def test_packing_conjugation_and_the_epilogue(dtype, name):
    for a, b in mixes(name, dtype):
        expected, bias = exact(a, b), small(b.shape[1], dtype)
        assert_equal(gemm(a, pack(b)), expected)
        assert_equal(gemm(a, b, alpha=1j, bias=bias), 1j * expected + bias)
        assert_equal(gemm(a.T, b.T, trans_a="C", trans_b="C"), expected.conj())


def test_no_complex_kernel_runs_unless_the_bits_are_prescribed(isa):
    for a, b in mixes("blocked", "complex64", values=normal):
        assert isa == "portable" or not plan(a, b).kernel.startswith("c64_")
        widened = [x.astype("complex64") for x in (a, b)]
        assert_same_bits(gemm(a, b, mode="reproducible"), gemm(*widened, mode="reproducible"))
