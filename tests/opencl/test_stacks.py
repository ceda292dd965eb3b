"""Long stacks of tiny matrices, and stacks whose axes do not merge."""

import numpy as np
import pytest
from support import data

import cachegemm
from cachegemm import gemm, to_device
from cachegemm._backends.gpu.schemes._tiny import Tiny

from .helpers import on_device, resident

pytestmark = pytest.mark.slow  # for the kernel builds


@pytest.fixture
def tiny(like_a_gpu, pretend, monkeypatch):
    monkeypatch.setattr(Tiny, "margin", 0)
    pretend(units=2)


@pytest.mark.parametrize(
    ("dtype", "m", "n", "k"),
    [
        ("f", 3, 3, 3),
        ("e", 3, 5, 3),
        (data.bfloat16, 16, 16, 16),
        ("d", 7, 10, 5),
        ("F", 5, 1, 9),
        ("q", 2, 30, 29),
    ],
)
def test_tiny_members_in_either_order(queue, tiny, dtype, m, n, k):
    a, b = data.small((614, m, k), dtype, 1), data.small((614, n, k), dtype, 2)
    old, bias = data.small((614, m, n), dtype, 3), data.small(n, dtype, 4)
    arrays = to_device(a, queue), to_device(b, queue), resident(queue, old, "C")
    keywords = {"trans_b": "C", "alpha": 2, "beta": -1, "bias": to_device(bias, queue)}
    assert cachegemm.plan(*arrays, **keywords).kernel.startswith("tiny")
    expected = 2 * data.exact(a, b.conj().swapaxes(1, 2)) - old + bias
    data.assert_equal(gemm(*arrays, **keywords).get(), expected)


@pytest.mark.parametrize(
    ("dtype", "members", "m", "n", "k", "order"),
    [("e", 1, 1301, 8, 6, "C"), ("e", 3, 777, 3, 3, "C"), ("F", 2, 601, 2, 7, "F")],
)
def test_a_tall_matrix_is_cut_into_slices(queue, tiny, dtype, members, m, n, k, order):
    a, b = data.small((members, m, k), dtype, 1), data.small((members, n, k), dtype, 2)
    old, bias = data.small((members, m, n), dtype, 3), data.small((m, 1), dtype, 4)
    arrays = on_device(queue, a.copy() if order == "C" else a.swapaxes(1, 2).copy().swapaxes(1, 2))
    arrays = arrays, to_device(b, queue), resident(queue, old, "C")
    keywords = {"trans_b": "C", "alpha": 2, "beta": -1, "bias": to_device(bias, queue)}
    assert cachegemm.plan(*arrays, **keywords).kernel.startswith("tiny")
    expected = 2 * data.exact(a, b.conj().swapaxes(1, 2)) - old + bias
    data.assert_equal(gemm(*arrays, **keywords).get(), expected)


def test_slices_serve_a_range_of_rows(queue, tiny, monkeypatch):
    a, b = data.small((1152, 3), "e", 1), data.small((3, 4), "e", 2)
    right = to_device(b, queue)
    assert cachegemm.plan(to_device(a, queue), right).kernel.startswith("tiny")
    for _ in range(2):
        gemm(to_device(a[:1100], queue), right)
    monkeypatch.setattr(cachegemm._checks, "build", None)
    for m in 1025, 1101, 1152:
        data.assert_equal(gemm(to_device(a[:m], queue), right).get(), data.exact(a[:m], b))


def test_tiny_members_with_gaps_keep_the_reproducible_bits(queue, tiny):
    poses = data.mixed((700, 4, 4), "f")
    a, b = poses[0, 1:, 1:], poses[::-1, :3, :3]
    arrays, keywords = (on_device(queue, a), on_device(queue, b)), {"mode": "reproducible"}
    assert cachegemm.plan(*arrays, **keywords).kernel.startswith("tiny")
    data.assert_same_bits(
        gemm(*arrays, alpha=0.3, **keywords).get(), gemm(a, b, alpha=0.3, **keywords)
    )


@pytest.mark.parametrize("groups", [1, 14])
def test_heads_of_attention_are_copied_to_take_one_launch(queue, groups):
    q = data.small((12, 9, 14, 8), seed=1).swapaxes(1, 2)
    k = data.small((12, 7, groups, 8), seed=2).transpose(0, 2, 3, 1)
    arrays = on_device(queue, q), on_device(queue, k)
    plan = cachegemm.plan(*arrays)
    assert (plan.path, plan.pack_a) == ("one launch", "packed")
    for _ in range(3):
        data.assert_equal(gemm(*arrays).get(), np.matmul(q, k))
