"""Seeded random contractions give numpy's values, type and memory order."""

import numpy as np
import pytest
from support.data import ALL_TYPES, assert_equal, small, widened

import cachegemm
from cachegemm._backends import cpu

from .drawing import draw, laid_out

BUILT_IN = [dtype for dtype in ALL_TYPES if dtype.name != "bfloat16"]


def exact(subscripts, operands, **keywords):
    return np.einsum(subscripts, *map(widened, operands), **keywords)


def long_strides(x):
    return [stride for size, stride in zip(x.shape, x.strides, strict=True) if size > 1 and x.size]


@pytest.mark.parametrize("mode", ["standard", "reproducible"])
@pytest.mark.parametrize("dtype", BUILT_IN, ids=str)
def test_einsum_matches_numpy(dtype, mode):
    rng, before = np.random.default_rng([dtype.num, len(mode)]), cpu.products()
    for _ in range(60):
        subscripts, operands = draw(rng, [dtype, BUILT_IN[rng.integers(len(BUILT_IN))]])
        order = str(rng.choice(list("KKKCFA")))
        note = subscripts, order, [(x.shape, x.strides, x.dtype) for x in operands]
        numpys = np.einsum(subscripts, *operands, order=order)
        with np.errstate(over="ignore"):
            result = cachegemm.einsum(subscripts, *operands, order=order, mode=mode)
        assert (type(result), result.dtype) == (type(numpys), numpys.dtype), note
        assert long_strides(result) == long_strides(numpys), note
        rounds = numpys.dtype == "float16" and (
            mode == "reproducible" or abs(numpys).max(initial=0) > 2048
        )
        if not rounds or mode == "reproducible":
            assert_equal(result, exact(subscripts, operands) if rounds else numpys, note)
        out = laid_out(rng, np.ones_like(result))
        assert cachegemm.einsum(subscripts, *operands, out=out, mode=mode) is out
        if not rounds or mode == "reproducible":
            assert_equal(out, result, note)
    is_slow = mode == "standard" and cpu.isa() == "portable"  # so most calls go to numpy's loop
    assert cpu.products() > before + (0 if is_slow else 20)


@pytest.mark.parametrize(
    "tuning", [{}, {"thread_work": 1, "mc": 20, "kc": 24, "nc": 50}], ids=["derived", "tiny"]
)
@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_blocks_may_end_anywhere_in_a_tensor(dtype, tuning):
    rng = np.random.default_rng([dtype.num, len(tuning)])
    forms = ["abcd,dbea->ec", "aebf,dfce->abcd", "cad,dcb->ab", "bda,dc->abc", "abce,afeb->fac"]
    with cpu.overridden(**tuning):
        for subscripts in forms:
            sides = (2, 3, 7, 12, 17) if len(set(subscripts)) > 8 else (3, 7, 18, 33)
            sizes = {x: int(rng.choice(sides)) for x in subscripts}
            operands = [
                laid_out(rng, small(tuple(sizes[x] for x in term), dtype, seed))
                for seed, term in enumerate(subscripts.split("->")[0].split(","))
            ]
            expected = exact(subscripts, operands, optimize=True)
            for mode, threads in ("standard", 1), ("reproducible", 3), ("fast", 8):
                out = laid_out(rng, np.ones(expected.shape, dtype))
                cachegemm.einsum(subscripts, *operands, out=out, mode=mode, threads=threads)
                assert_equal(out, expected, (subscripts, sizes, mode))


@pytest.mark.parametrize("dtype", ["float32", "int16", "complex128"])
def test_dot_and_tensordot_match_numpy(dtype):
    rng = np.random.default_rng(0)
    for _ in range(100):
        shapes = [list(rng.choice([0, 1, 2, 3, 3, 5, 5, 8], rng.integers(1, 5))) for _ in "ab"]
        count = rng.integers(min(map(len, shapes)) + 1)
        left, right = (rng.permutation(len(x))[:count].tolist() for x in shapes)
        for i, j in zip(left, right, strict=True):
            shapes[1][j] = shapes[0][i]
        a, b = (laid_out(rng, small(tuple(x), dtype, len(x))) for x in shapes)
        axes = [i - a.ndim for i in left], right
        pairs = [(cachegemm.tensordot(a, b, axes), np.tensordot(a, b, axes))]
        shapes[1][max(b.ndim - 2, 0)] = shapes[0][-1]
        b = laid_out(rng, small(tuple(shapes[1]), dtype))
        for result, numpys in [*pairs, (cachegemm.dot(a, b), np.dot(a, b))]:
            assert (type(result), result.dtype) == (type(numpys), numpys.dtype)
            assert result.flags.c_contiguous
            assert_equal(result, numpys, (shapes, axes))
