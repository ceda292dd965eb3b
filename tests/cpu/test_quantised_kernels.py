"""Every way in which the CPU multiplies by quantised weights, at the edges of tiles and blocks."""

import itertools

import numpy as np
import pytest
from support.data import assert_equal, assert_same_bits, normal, small, unit_roundoff
from support.layouts import laid_out, only_writes
from support.paths import instruction_sets
from support.quantised import FORMS, parts

from cachegemm import gemm, nearest, pack, plan
from cachegemm._backends import cpu

forms = pytest.mark.parametrize("form", FORMS, ids=str)
ROWS = [*range(1, 10), 17, 25, 70]
SIZES = [(1, 1), (7, 15), (33, 17), (95, 64), (270, 83), (1100, 130)]  # k and n


@pytest.fixture(params=instruction_sets())
def isa(request):
    with cpu.overridden(request.param):
        yield request.param


def unrounded(shape):
    """Whole numbers that mode "fast" keeps as they are, since each block has 127 as its largest."""
    a = small(shape, "float32")
    a[..., ::32] = 127
    return a


@forms
def test_whole_numbers_are_exact(isa, form):
    used = set()
    for k, n in SIZES:
        q, keywords, w = parts(k, n, form, whole=True)
        packed = pack(q, **keywords)
        for m, mode in itertools.product(ROWS, ["standard", "fast"]):
            a, before = unrounded((m, k)), small((m, n), "float32")
            out = laid_out(before, "range")
            with only_writes(out):
                gemm(a, packed, out, alpha=-1, beta=2, mode=mode)
            assert_equal(out, 2 * before - a.astype("float64") @ w, (m, n, k, mode))
            used.add(plan(a, packed, mode=mode).kernel.split("_")[0])
    own = [x for x in cpu.kernels(special=True) if x.available and x.isa == isa]
    assert used == {"f32"} | {x.name.split("_")[0] for x in own if x.name[:2] == f"q{form.bits}"}


@forms
def test_the_reproducible_bits_are_those_of_the_expanded_matrix(isa, form):
    q, keywords, w = parts(555, 70, form)
    packed, a = pack(q, **keywords), normal((30, 555), "float32")
    for alpha in 0.3, normal((70,), "float32"):
        expected = gemm(a, w, alpha=alpha, mode="reproducible")
        for m in 1, 5, 13, 30:
            assert_same_bits(gemm(a[:m], packed, alpha=alpha, mode="reproducible"), expected[:m], m)


@forms
def test_the_error_bounds(isa, form):
    q, keywords, w = parts(320, 70, form)
    packed, w = pack(q, **keywords), w.astype("float64")
    a = normal((9, 10, 32), "float32") * np.logspace(-3, 3, 10, dtype="float32")[:, None]
    half_steps = np.repeat(np.abs(a).max(2) / 254, 32, 1)
    a = a.reshape(9, 320)
    bound = 320 * unit_roundoff("float32") * (np.abs(a) @ np.abs(w))
    assert (np.abs(gemm(a, packed) - a @ w) <= bound).all()
    assert (np.abs(gemm(a, packed, mode="fast") - a @ w) <= bound + half_steps @ np.abs(w)).all()


@pytest.mark.parametrize("bits", [4, 8])
def test_the_largest_integers_do_not_saturate(isa, bits):
    packed = pack(np.full((64, 20), 2**bits - 1, "uint8"), scale=np.ones((1, 20)), bits=bits)
    a = np.repeat(np.float32([[127], [-127]]), 64, 1)
    assert_equal(gemm(a, packed, mode="fast"), a @ np.asarray(packed))


@pytest.mark.parametrize("mode", ["standard", "fast"])
def test_a_value_that_is_not_finite_spoils_its_own_row(isa, mode):
    q, keywords, w = parts(70, 20, FORMS[0], whole=True)
    a = unrounded((4, 70))
    a[0, 69], a[2, 3], a[3] = np.nan, np.inf, 0
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * w).sum(axis=1)
    np.testing.assert_array_equal(gemm(a, pack(q, **keywords), mode=mode), expected)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(
    ("value", "q", "scale", "offset"),
    [
        pytest.param(2.0**124, 9, 2.0**-10, -(2.0**-7), id="a block's sum overflows"),
        pytest.param(2.0**100, 8, 2.0**25, -(2.0**28), id="both halves of a zero overflow"),
        pytest.param(2.0**100, 0, 2.0**60, None, id="the two scales overflow"),
        pytest.param(3 * 2.0**-149, 1, 2.0**60, None, id="a block's scale vanishes"),
        pytest.param(190 * 2.0**-149, 1, 2.0**60, 2.0**60, id="a block's scale has one digit"),
    ],
)
def test_rounding_a_keeps_the_range_of_the_terms(isa, bits, value, q, scale, offset):
    sides = {"scale": np.full((2, 8), scale, "float32")}
    if offset:
        sides["offset"] = np.full((2, 8), offset, "float32")
    packed = pack(np.full((64, 8), q, "uint8"), **sides, bits=bits, group=32)
    result = gemm(np.full((3, 64), value, "float32"), packed, mode="fast")
    assert_equal(result, np.full((3, 8), 64 * value * (q * scale + (offset or 0))))


@pytest.mark.parametrize("mode", ["standard", "fast"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "float64", "complex64"])
def test_any_left_operand(dtype, mode):
    q, keywords, w = parts(75, 50, FORMS[1], whole=True)
    packed = pack(q, **keywords)
    for shape, layout in itertools.product([(3, 75), (40, 75), (2, 3, 75)], ["C", "F", "range"]):
        a = laid_out(unrounded(shape).astype(dtype), layout)
        expected = a @ w
        assert_equal(gemm(a, packed, mode=mode), expected, (shape, layout))
        out = np.empty(expected.shape, expected.dtype, "F")
        assert_equal(gemm(a, packed, out, mode=mode), expected, (shape, layout))


@pytest.mark.parametrize("mode", ["standard", "fast"])
@pytest.mark.parametrize("blocks", [{}, {"kc": 40, "nc": 20, "mc": 10}], ids=["usual", "tiny"])
def test_threads_slices_and_blocks(mode, blocks):
    splits = set()
    for k, n in (6000, 60), (130, 300):
        q, keywords, w = parts(k, n, FORMS[1], whole=True)
        packed = pack(q, **keywords)
        with cpu.overridden(thread_work=1, **blocks):
            for m, threads in itertools.product([12, 30, 100], [1, 5]):
                a = unrounded((m, k))
                assert_equal(gemm(a, packed, mode=mode, threads=threads), a @ w, (m, k, threads))
                splits.add(plan(a, packed, mode=mode).k_splits > 1)
    assert splits == {False, True}


@forms
def test_quantised_points_have_the_neighbours_of_their_matrix(form):
    q, keywords, w = parts(70, 3000, form)
    packed = pack(q, **keywords)
    for count, metric in itertools.product([1, 40], ["euclidean", "dot"]):
        queries = normal((count, 70))
        found, expected = (nearest(queries, x, 5, metric=metric) for x in (packed, w.T))
        assert_equal(found[1], expected[1], (count, metric))
