"""A contraction whose intermediates would be large runs in slices, and gives the same result."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from support.data import assert_equal, assert_same_bits, mixed, small, widened

import cachegemm
from cachegemm._backends import cpu
from cachegemm._machine import _native
from cachegemm._ops import einsum as contractions
from cachegemm._ops.einsum import _slices

from .drawing import draw, laid_out

# With a keyword, a call reaches Python, whose limit these tests lower.
einsum = partial(cachegemm.einsum, casting="safe")


@pytest.fixture
def limit(monkeypatch):
    weigh = _native.weigh_steps

    def set_limit(nbytes):
        # However slow the kernels are, the steps run, and every second one on them.
        monkeypatch.setattr(_native, "weigh_steps", lambda *x: (True, weigh(*x)[1] & 0b10101))
        monkeypatch.setattr(contractions, "_programs", {})
        monkeypatch.setattr(_slices, "_MOST_BYTES", nbytes)
        monkeypatch.setattr(_slices, "_MOST_WORK", np.inf)

    return set_limit


def peak_of(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("mode", ["standard", "reproducible"])
@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float16", "float32", "complex128"])
def test_random_contractions_in_tiny_slices(limit, dtype, mode):
    limit(100)
    rng, before, done = np.random.default_rng(len(dtype + mode)), cpu.products(), 0
    while done < 25:
        subscripts, operands = draw(rng, [np.dtype(dtype)], sides=(1, 2, 3, 5, 9), most_work=6000)
        if len(operands) > 2:
            done += 1
            exact = operands if dtype != "float16" else map(widened, operands)
            expected = np.einsum(subscripts, *exact)
            out = laid_out(rng, np.ones(expected.shape, dtype))
            assert_equal(einsum(subscripts, *operands, mode=mode), expected, subscripts)
            einsum(subscripts, *operands, out=out, mode=mode)
            assert_equal(out, expected, subscripts)
    assert cpu.products() > before + 10


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64"])
@pytest.mark.parametrize(
    "subscripts", ["ni,nj,nk->ijk", "ni,nj,ij->n", "ni,nj,nk,jk->i", "ni,nj,nk->", "in,jn,jk->ik"]
)
def test_slices_change_no_reproducible_bit(limit, subscripts, dtype):
    sizes = {"n": 1281, "i": 7, "j": 6, "k": 5}
    terms = subscripts.split("->")[0].split(",")
    operands = [mixed(tuple(map(sizes.get, x)), dtype, i) for i, x in enumerate(terms)]
    operands = [x / np.abs(x).max() for x in operands]
    whole = cachegemm.einsum(subscripts, *operands, mode="reproducible")
    for nbytes in 50_000, 3000, 8:
        limit(nbytes)
        assert_same_bits(cachegemm.einsum(subscripts, *operands, mode="reproducible"), whole)


@pytest.mark.parametrize("mode", ["standard", "reproducible"])
@pytest.mark.parametrize("module", [np, cachegemm], ids=["accelerated", "own"])
def test_third_moments_take_little_memory(module, mode):
    x = np.ones((9000, 48))  # its pairs of columns would take 166 MB
    with cachegemm.accelerate(mode=mode):
        moments, peak = peak_of(lambda: module.einsum("ni,nj,nk->ijk", x, x, x))
    assert (moments == len(x)).all()
    assert peak < 40 << 20


@pytest.mark.parametrize("dtype", ["float16", "int64"])
def test_slices_add_up_where_numpys_loop_takes_the_last_step(limit, dtype):
    limit(50)
    operands, subscripts = (
        [small((40, 3), dtype, seed) % 2 for seed in range(4)],
        "ni,nj,nk,nl->ijkl",
    )
    result = einsum(subscripts, *operands, optimize=["einsum_path", (0, 1), (0, 1, 2)])
    assert_equal(result, np.einsum(subscripts, *operands))


def test_a_narrower_dtype_converts_no_operand_whole():
    wide = np.broadcast_to(np.ones(100), (300_000, 100))
    keywords = {"dtype": "float32", "casting": "same_kind"}
    result, peak = peak_of(lambda: cachegemm.einsum("ni,nj->ij", wide, wide[:, :4], **keywords))
    assert (result == len(wide)).all()
    assert peak < 40 << 20


def test_our_own_einsum_takes_memory_rather_than_repeat_much_work(monkeypatch):
    """Each pair of these shares a label, so any slice leaves a step to be done again."""
    monkeypatch.setattr(contractions, "_programs", {})
    monkeypatch.setattr(_slices, "_MOST_BYTES", 64)
    before, x = cpu.products(), np.ones((12, 12))
    assert einsum("ab,bc,cd,de,ef,fg,ga", *[x] * 7) == 12**7
    assert cpu.products() < before + 100
