"""float64 in mode "fast" as exact products of bytes, and the scan that guards them."""

import itertools
import math

import numpy as np
import pytest
from support import data

import cachegemm
from cachegemm import gemm
from cachegemm._backends.gpu import schemes
from cachegemm._backends.gpu.codegen import _moduli
from cachegemm._backends.gpu.plan import _choice
from cachegemm._backends.gpu.schemes import _residues
from cachegemm._base import _dtypes

from .helpers import H100, card, resident


@pytest.fixture
def fast(queue, pretend, monkeypatch):
    """Multiply by residues, at any size."""
    monkeypatch.setattr(_residues.Residues, "margin", 0)
    pretend()  # new traits, for which no choice is remembered

    def multiply(a, b, *out, **keywords):
        keywords |= {"mode": "fast", "device": queue}
        assert "residues" in cachegemm.plan(a, b, *out, **keywords).pack_a
        return gemm(a, b, *out, **keywords)

    return multiply


def test_the_moduli_are_coprime():
    assert {math.gcd(*pair) for pair in itertools.combinations(_moduli.MODULI, 2)} == {1}


@pytest.mark.slow
def test_small_integers_are_exact_at_any_size_and_layout(queue, fast):
    for (m, n, k), layout in [
        ((37, 21, 50), "range"),
        ((2, 70, 24), "C"),
        ((65, 3, 300), "reversed"),
    ]:
        a, b = data.operands(m, n, k, "d")
        a[1] = 0
        data.assert_equal(fast(resident(queue, a, layout), b).get(), data.exact(a, b))


@pytest.mark.slow
def test_complex_operands_conjugates_and_the_epilogue(fast):
    (a, b), old = data.operands(37, 21, 50, "D"), data.small((37, 21), "D")
    keywords = {"alpha": 2j, "beta": -1, "bias": old[0], "trans_a": "C"}
    expected = 2j * data.exact(a, b) - old + old[0]
    data.assert_equal(fast(a.conj().T.copy(), b, old.copy(), **keywords), expected)
    data.assert_equal(fast(a, b.conj().T.copy(), trans_b="C"), data.exact(a, b))


@pytest.mark.slow
def test_blocks_of_k_carry_their_sums(fast):
    a = np.full((2, 2 * _residues.LONGEST_K + 5), -3.0)
    assert (fast(a, a.T.copy()) == 9 * a.shape[1]).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["normal", "parallel", "scaled lines", "uneven", "cancelling"])
def test_the_error_bound(fast, kind):
    k, rng = 500, np.random.default_rng(0)
    a, b = rng.standard_normal((40, k)), rng.standard_normal((k, 40))
    if kind == "parallel":  # sums as large as the norms allow, of either sign
        a *= np.linspace(1, 2, 40)[:, None]
        b = a.T * (-1.0) ** np.arange(40)
    elif kind == "scaled lines":
        a, b = a * np.logspace(-100, 100, 40)[:, None], b * np.logspace(100, -100, 40)
    elif kind == "uneven":
        a, b = a * 2 ** rng.uniform(0, 8, a.shape), b * 2 ** rng.uniform(0, 8, b.shape)
    elif kind == "cancelling":
        a, b = np.c_[a, -a * (1 + 1e-9)], np.r_[b, b]
    b = np.ascontiguousarray(b)
    # Exactly, as Python's integers.
    whole = np.frompyfunc(lambda x: int(math.ldexp(x, 500)), 1, 1)
    true = whole(a) @ whole(b)
    result = fast(a, b)
    error = np.array(abs(np.frompyfunc(_times_2_to_1000, 1, 1)(result) - true) / 2**1000, float)
    (a1, a2), (b1, b2) = ([np.linalg.norm(x, p, axis=1) for p in (1, 2)] for x in (a, b.T))
    bound = 2.0**-58 * (np.outer(a2, b1) + np.outer(a1, b2)) + 2.0**-51 * abs(result)
    assert (error <= bound).all()
    assert np.median(error / np.outer(a2, b2)) < 2.0**-56  # which the ordinary sum is far from


def _times_2_to_1000(x):
    numerator, denominator = float(x).as_integer_ratio()
    return (numerator << 1000) // denominator


@pytest.mark.slow
@pytest.mark.parametrize("extreme", [np.nan, np.inf, 1e200, 1e-200, 1e9])
@pytest.mark.parametrize("side", [0, 1])
def test_extreme_or_widely_spread_values_take_the_standard_product(queue, fast, extreme, side):
    operands = [data.normal((70, 90), "d", 1), data.normal((90, 50), "d", 2)]
    assert not np.array_equal(fast(*operands), gemm(*operands, device=queue))
    operands[side][-1, -1] = extreme
    np.testing.assert_array_equal(fast(*operands), gemm(*operands, device=queue))


@pytest.mark.slow
def test_triangular_and_diagonal_operands_take_the_standard_product(queue, fast):
    a = data.normal((90, 90), "d")
    data.assert_same_bits(fast(a, np.eye(90)), a)
    data.assert_same_bits(fast(np.tril(a), np.triu(a)), gemm(np.tril(a), np.triu(a), device=queue))


def test_it_is_chosen_where_bytes_are_much_faster_and_its_scratch_is_bounded():
    types = _dtypes.resolve(np.dtype("d"), np.dtype("d"), None)

    def choose(traits, size, mode="fast"):
        return schemes.choose(
            traits, _choice.Task(_choice.Extent(1, size, size, size), types, mode)
        )

    graphics = card(capability=(8, 9), memory=8 << 30)
    for traits, size in [(H100, 8192), (H100, 30_000), (graphics, 1024), (graphics, 16384)]:
        choice = choose(traits, size)
        assert isinstance(choice.scheme, _residues.Residues)
        assert sum(_residues.scratch_bytes(choice.block, types)) < traits.memory / 16
    others = choose(H100, 512), choose(H100, 8192, "standard"), choose(card(capability=None), 8192)
    assert not any(isinstance(x.scheme, _residues.Residues) for x in others)
